//! Whether `rota run` could use what is on the disk.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::cli::support::client::Client;
use crate::cli::support::failure::{Attempt, Failure, Result, SubcommandError};
use crate::cli::support::home::{KV_DIR, require_wholly_lost};
use crate::cli::support::origin;
use crate::cli::support::rehearsal::{self, Halted};
use crate::config::{ConfigError, HttpAccess, NodeConfig, ShardConfig};
use crate::kv::{self, Directory, KvError, KvStore};
use crate::{DataDir, DataError, DiskStore, Height, StorageError};

#[derive(Debug, thiserror::Error)]
#[error(
    "{} is not the committee that the running node has for that epoch, so it would not start again: \
     change a committee with rota committee approve", .0.display()
)]
struct OtherCommittee(PathBuf);

impl SubcommandError for OtherCommittee {}

/// Fails if the node would have to make its token, and could not.
pub fn check_token(config: &NodeConfig) -> Result {
    let (HttpAccess::DefaultToken(path), None) = (&config.http.access, &config.http.token) else {
        return Ok(());
    };
    let refusal = |error| Failure::NoToken(ConfigError::Create { path: path.clone(), error });
    writable(path).map_err(refusal)
}

/// Fails where a start of `shard` would. It gives a warning if a start would mend something.
pub fn check(config: &NodeConfig, shard: &ShardConfig) -> Result<Option<String>> {
    let (consensus, state) = (DataDir::store_path(&shard.data), shard.data.join(KV_DIR));
    KvStore::check_format(&state)?;
    origin::require(shard)?;
    if Directory::is_in_use(&state)? {
        return compare_with_running(config, shard).map(|()| None);
    }
    let store = match DiskStore::open_read_only(&consensus) {
        Err(StorageError::Missing { dir }) => Err(DataError::Missing(dir)),
        store => Ok(store.map_err(DataError::Storage)?),
    };
    for dir in [&consensus, &state] {
        writable(dir).to(format!("write to {}", dir.display()))?;
    }
    let store = match store {
        Ok(store) => store,
        Err(missing) => {
            require_wholly_lost(shard)?;
            origin::needed_at(shard, Height(0))?;
            let outlook = "Otherwise rota run fetches the chain, and signs once that is safe";
            return Ok(Some(format!("{missing}. {outlook}")));
        }
    };
    let (applied, warning) = match kv::last_checkpoint(&state) {
        Err(damage @ KvError::Damaged(_)) => {
            (Default::default(), Some(format!("{damage}. rota run rebuilds it from the chain")))
        }
        checkpoint => (checkpoint?, None),
    };
    origin::needed_at(shard, applied.0)?;
    rehearsal::start(config, shard, store, Halted(applied))?;
    Ok(warning)
}

/// A running node holds the data, but can say whether the committee file is still its own.
fn compare_with_running(config: &NodeConfig, shard: &ShardConfig) -> Result {
    let (file, http) = (&shard.committee, &config.http);
    let client = Client::new(http.listen, http.token.clone()).for_shard(file.spec().shard);
    match client.committee() {
        Ok((running, _)) if running.epoch() == file.epoch() && running.id() != file.id() => {
            Err(OtherCommittee(shard.committee_file.clone()).into())
        }
        // Its port or its token may be what was edited.
        _ => Ok(()),
    }
}

/// Whether this user can write to `path` or, if it is missing, create it.
fn writable(path: &Path) -> io::Result<()> {
    let nearest = path.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    Ok(access(nearest, Access::WRITE_OK)?)
}
