//! `rota inspect verify`.

use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use super::error::InspectError;
use crate::cli::support::failure::Result;
use crate::cli::support::home::KV_DIR;
use crate::cli::support::output;
use crate::config::ShardConfig;
use crate::inspect::{Audit, StoredChain};
use crate::{DataDir, DiskStore, Height, StorageError, kv};

/// How often the key-value store of a running node is read before it counts as too busy.
const STATE_TRIES: usize = 3;
/// Longer than a tick of the clock that stamps files, so that a later write shows.
const STAMP_TICK: Duration = Duration::from_millis(20);

/// What came of the check of the key-value store.
enum State {
    /// With its height, if there is one.
    Sound(Option<Height>),
    /// Its node wrote to it during each try.
    Busy,
}

pub fn run(shard: &ShardConfig, json: bool) -> Result {
    let path = DataDir::store_path(&shard.data);
    let (store, is_running) = match DiskStore::open_read_only(&path) {
        Err(StorageError::Locked { .. }) => (DiskStore::open_beside_writer(&path), true),
        store => (store, false),
    };
    let (Audit { blocks, batches, transactions, epoch_changes, snapshot }, chain) =
        check_chain(store.map_err(InspectError::from)?, shard)?;
    let (oldest, height) = (chain.oldest(), chain.height());
    // While the chain of a stopped node is open, it cannot start.
    let state = check_state(&shard.data.join(KV_DIR), is_running)?;
    if json {
        return output::print_json(&serde_json::json!({
            "oldest": oldest.0,
            "height": height.0,
            "blocks": blocks,
            "batches": batches,
            "transactions": transactions,
            "epoch_changes": epoch_changes,
            "snapshot": snapshot.map(|height| height.0),
            "state": match state {
                State::Sound(height) => height.map(|height| height.0),
                State::Busy => None,
            },
            "state_checked": matches!(state, State::Sound(_)),
            "running": is_running,
        }));
    }
    let snapshot = snapshot.map(|height| format!(", and the snapshot at height {height}"));
    let state = match state {
        State::Sound(at) => at.map(|at| format!(". So is the key-value store, at height {at}")),
        State::Busy => Some(
            ". The key-value store changes too fast to be checked from outside; the running node \
             checks it by itself"
                .into(),
        ),
    };
    output::print(format!(
        "the store is sound up to height {height}: {blocks} blocks from height {oldest}, {batches} \
         batches, {transactions} transactions, {epoch_changes} changes of committee{}{}",
        snapshot.unwrap_or_default(),
        state.unwrap_or_default()
    ))
}

fn check_chain(
    store: DiskStore,
    shard: &ShardConfig,
) -> Result<(Audit, StoredChain<DiskStore>), InspectError> {
    store.verify()?;
    let chain = StoredChain::open(store, &shard.committee)?;
    Ok((chain.verify()?, chain))
}

/// A write during the check can look like damage. So beside a running node, a failure counts only if
/// no file has changed meanwhile.
fn check_state(dir: &Path, is_running: bool) -> Result<State, InspectError> {
    if !is_running {
        return Ok(State::Sound(kv::verify(dir)?));
    }
    for _ in 0..STATE_TRIES {
        let before = last_change(dir);
        thread::sleep(STAMP_TICK);
        match kv::verify(dir) {
            Err(_) if last_change(dir) != before => {}
            outcome => return Ok(State::Sound(outcome?)),
        }
    }
    Ok(State::Busy)
}

/// Of `path` or anything under it.
fn last_change(path: &Path) -> Option<SystemTime> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let own = fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
    entries.map(|entry| last_change(&entry.path())).fold(own, Option::max)
}
