//! Whether `rota run` could use what is on the disk.

use std::path::Path;

use crate::cli::support::failure::{Attempt, Result};
use crate::cli::support::home::{KV_DIR, open_journal, require_wholly_lost};
use crate::cli::support::origin;
use crate::cli::support::rehearsal::{self, Halted};
use crate::config::{NodeConfig, ShardConfig};
use crate::kv::{self, KvError, KvStore};
use crate::{DataError, Digest, DiskStore, Height, PublicKey, StorageError, store_owner};

/// The key that a start would take. It is one for all shards, whichever of them are checked.
pub fn key(config: &NodeConfig) -> PublicKey {
    let owner = |shard| store_owner(&open_journal(shard).ok()?.0);
    config.key_for(config.shards.values().filter_map(owner)).public_key
}

/// Fails where a start of `shard` under `key` would. It gives a warning if a start would mend
/// something.
pub fn check(config: &NodeConfig, shard: &ShardConfig, key: PublicKey) -> Result<Option<String>> {
    let state = shard.data.join(KV_DIR);
    KvStore::check_format(&state)?;
    origin::require(shard)?;
    let start = |store, applied: (Height, Digest)| {
        origin::needed_at(shard, applied)?;
        rehearsal::run_under(key, config, shard, store, Halted(applied), async |_| Ok(()))
    };
    let (mut store, is_running) = match open_journal(shard) {
        Err(StorageError::Missing { dir }) => {
            require_wholly_lost(shard)?;
            let scratch = tempfile::tempdir().to("make a temporary directory")?;
            let empty = DiskStore::create(scratch.path()).map_err(DataError::Storage)?;
            start(empty, Default::default())?;
            let outlook = "Otherwise rota run fetches the chain, and signs once that is safe";
            return Ok(Some(format!("{}. {outlook}", DataError::Missing(dir))));
        }
        opened => opened.map_err(DataError::Storage)?,
    };
    let (applied, warning) = checkpoint(&state, is_running)?;
    if is_running {
        // The checkpoint may be later than this view of the journal. Nothing is pruned while a view
        // is held, so the next has both its block and all that follow.
        (store, _) = open_journal(shard).map_err(DataError::Storage)?;
    }
    start(store, applied)?;
    Ok(warning)
}

/// Where the key-value store in `dir` would start, and any warning about that.
fn checkpoint(dir: &Path, is_running: bool) -> Result<((Height, Digest), Option<String>)> {
    let from_nothing = |warning| Ok((Default::default(), Some(warning)));
    match kv::changes_in_place(dir) {
        Ok(true) if is_running => from_nothing(format!(
            "the key-value store in {} has format 1, and can be checked only at rest",
            dir.display()
        )),
        _ => match kv::last_checkpoint(dir) {
            Err(damage @ KvError::Damaged(_)) => {
                from_nothing(format!("{damage}. rota run rebuilds it from the chain"))
            }
            checkpoint => Ok((checkpoint?, None)),
        },
    }
}
