//! The backup that a shard's chain began from, which is the state of its store at height 0.

use std::io::Read;
use std::path::PathBuf;

use super::failure::{Result, SubcommandError};
use super::home::KV_DIR;
use crate::config::backup::origin::{Origin, split};
use crate::config::{Backup, BackupError, ShardConfig};
use crate::kv::{self, KvStore};
use crate::{Application, BoxError, Digest, Height};

#[derive(Debug, thiserror::Error)]
enum OriginError {
    #[error(
        "the chain of {} began from the backup {id}, and this home has {found}. A node needs that \
         file: copy it from the origin directory of any member, and give it to rota restore",
        file.display()
    )]
    Lacking { file: PathBuf, id: Digest, found: String },
    #[error(
        "{0}. The chain began from this backup, and the key-value store must be built from it: \
         replace it with a copy from any member"
    )]
    Unusable(BackupError),
    #[error(
        "{} holds the state of a backup that this home lacks. If the chain began from that backup, \
         copy it from the origin directory of any member, and give it to rota restore. Otherwise \
         remove that directory",
        .0.display()
    )]
    LeftOver(PathBuf),
}

impl SubcommandError for OriginError {}
impl SubcommandError for BackupError {}

/// For [`Backup::read`], so that it takes only a whole key-value store.
pub fn is_store(state: &mut dyn Read) -> Result<(), BoxError> {
    Ok(kv::check_snapshot(state)?)
}

/// The shard's origin if it has one. Fails if its committee file names another.
pub fn require(shard: &ShardConfig) -> Result<Option<&Origin>> {
    let found = shard.origin.as_ref();
    match split(&shard.committee.spec().network).1 {
        Some(id) if found.is_none_or(|found| found.id != id) => {
            let found = found.map_or("none".into(), |found| found.path.display().to_string());
            Err(OriginError::Lacking { file: shard.committee_file.clone(), id, found }.into())
        }
        _ => Ok(found),
    }
}

/// Gives `store` its first state, unless it has gone on from there.
pub fn seed(shard: &ShardConfig, store: &mut KvStore) -> Result {
    if let Some(backup) = needed_at(shard, store.last_applied())? {
        backup.restore(&shard.committee, store)?;
    }
    Ok(())
}

/// The backup that a store at `height` must import, once it is known to be sound.
pub fn needed_at(shard: &ShardConfig, (height, root): (Height, Digest)) -> Result<Option<Backup>> {
    let origin = match require(shard)? {
        _ if height > Height(0) => return Ok(None),
        Some(origin) => origin,
        None if kv::is_blank(root) => return Ok(None),
        None => return Err(OriginError::LeftOver(shard.data.join(KV_DIR)).into()),
    };
    let backup = Backup::read(&origin.path, is_store);
    let backup = backup.and_then(|backup| backup.committee(&shard.committee).map(|_| backup));
    Ok(Some(backup.map_err(OriginError::Unusable)?))
}
