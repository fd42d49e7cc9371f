//! `rota inspect verify`.

use super::error::InspectError;
use crate::cli::support::failure::Result;
use crate::cli::support::home::KV_DIR;
use crate::cli::support::output;
use crate::config::ShardConfig;
use crate::inspect::{Audit, StoredChain};
use crate::{DataDir, DiskStore, StorageError, kv};

pub fn run(shard: &ShardConfig, json: bool) -> Result {
    let (Audit { blocks, batches, transactions, epoch_changes, snapshot }, chain) = check(shard)?;
    let (oldest, height) = (chain.oldest(), chain.height());
    // While the chain is open, no node can start.
    let state = kv::verify(&shard.data.join(KV_DIR)).map_err(InspectError::from)?;
    if json {
        return output::print_json(&serde_json::json!({
            "oldest": oldest.0,
            "height": height.0,
            "blocks": blocks,
            "batches": batches,
            "transactions": transactions,
            "epoch_changes": epoch_changes,
            "snapshot": snapshot.map(|height| height.0),
            "state": state.map(|height| height.0),
        }));
    }
    let snapshot = snapshot.map(|height| format!(", and the snapshot at height {height}"));
    let state = state.map(|height| format!(". So is the key-value store, at height {height}"));
    output::print(format!(
        "the store is sound up to height {height}: {blocks} blocks from height {oldest}, {batches} \
         batches, {transactions} transactions, {epoch_changes} changes of committee{}{}",
        snapshot.unwrap_or_default(),
        state.unwrap_or_default()
    ))
}

fn check(shard: &ShardConfig) -> Result<(Audit, StoredChain<DiskStore>), InspectError> {
    let store = match DiskStore::open_read_only(&DataDir::store_path(&shard.data)) {
        Err(error @ StorageError::Locked { .. }) => return Err(InspectError::Running(error)),
        store => store?,
    };
    store.verify()?;
    let chain = StoredChain::open(store, &shard.committee)?;
    Ok((chain.verify()?, chain))
}
