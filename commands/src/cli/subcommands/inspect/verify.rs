//! `rota inspect verify`.

use std::path::Path;

use super::error::InspectError;
use crate::cli::support::failure::Result;
use crate::cli::support::home::{KV_DIR, open_journal};
use crate::cli::support::output;
use crate::config::ShardConfig;
use crate::inspect::{Audit, StoredChain};
use crate::{DiskStore, Height, kv};

pub fn run(shard: &ShardConfig, json: bool) -> Result {
    let (store, is_running) = open_journal(shard).map_err(InspectError::from)?;
    let (Audit { blocks, batches, transactions, epoch_changes, snapshot }, chain) =
        check_chain(store, shard)?;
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
            "state": state.flatten().map(|height| height.0),
            "state_checked": state.is_some(),
            "running": is_running,
        }));
    }
    let snapshot = snapshot.map(|height| format!(", and the snapshot at height {height}"));
    let state = match state {
        Some(at) => at.map(|at| format!(". So is the key-value store, at height {at}")),
        None => Some(". The key-value store has format 1, and can be checked only at rest".into()),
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

/// `None` if the key-value store cannot be checked now, and otherwise its height if there is one.
fn check_state(dir: &Path, is_running: bool) -> Result<Option<Option<Height>>, InspectError> {
    let is_readable = !is_running || !kv::changes_in_place(dir)?;
    Ok(is_readable.then(|| kv::verify(dir)).transpose()?)
}
