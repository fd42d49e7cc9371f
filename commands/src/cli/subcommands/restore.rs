//! `rota restore`. It only puts the backup in the home: each start from height 0 imports it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::cli::support::failure::{Attempt, Failure, Result, SubcommandError};
use crate::cli::support::home::{KV_DIR, require_wholly_lost};
use crate::cli::support::rehearsal::{self, Halted};
use crate::cli::support::{origin, output};
use crate::config::backup::origin::Origin;
use crate::config::{Backup, NodeConfig, ShardConfig};
use crate::kv::{self, Directory};
use crate::{DataDir, DataError, DiskStore, Height, Shard, StorageError};

pub const EXAMPLES: &str = "Examples:
  rota restore --home new/node0 state.backup    # and with the same file on every other node
  rota restore --home new/node0 --shard 2 state.backup";

#[derive(clap::Args)]
pub struct Args {
    /// The home of a node of the new committee, whose file has a new network name
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
    /// What rota backup wrote
    file: PathBuf,
    /// The shard that is to begin from it [default: the one that it was taken from]
    #[arg(long, value_name = "N")]
    shard: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, thiserror::Error)]
enum RestoreError {
    #[error("this shard has been restored already, from {}, and nothing is overwritten", .0.display())]
    Restored(PathBuf),
    #[error("{} holds a chain already, and nothing is overwritten: restore into a new home", .0.display())]
    Used(PathBuf),
    #[error("the node of this home is running: stop it first")]
    Running,
}

impl SubcommandError for RestoreError {}

pub fn run(args: &Args) -> Result {
    let config = NodeConfig::load(&args.home)?;
    let backup = Backup::read(&args.file, origin::is_store)?;
    let number = args.shard.map_or(backup.shard(), Shard);
    let mut shard = config.shard(number).map_err(Failure::ShardOption)?.clone();
    if let Some(origin) = shard.origin {
        return Err(RestoreError::Restored(origin.path).into());
    }
    shard.committee = backup.committee(&shard.committee)?;
    require_unused(&config, &shard)?;

    let Origin { id, path } = Origin::new(&args.home, number, backup.id());
    create_parents(&path)?;
    let copy = |out: &mut dyn io::Write| Ok(io::copy(&mut File::open(&args.file)?, out).map(drop)?);
    Backup::save(&path, copy, |_| Ok(()))?;

    let network = &shard.committee.spec().network;
    if args.json {
        return output::print_json(&json!({
            "id": id.to_string(),
            "network": network,
            "shard": number.0,
            "committee_id": shard.committee.id().to_string(),
        }));
    }
    output::print(format!(
        "restored the state of {:?} at height {}. The new chain's network is {network:?}",
        backup.network(),
        backup.height()
    ))?;
    output::note(format_args!(
        "Restore the same file on every node, and keep {} with the key. Then: rota run --home {}",
        path.display(),
        args.home.display()
    ));
    Ok(())
}

/// Refuses data with which the restored shard would not start, or would not start from the backup.
fn require_unused(config: &NodeConfig, shard: &ShardConfig) -> Result {
    let state = shard.data.join(KV_DIR);
    if Directory::is_in_use(&state)? {
        return Err(RestoreError::Running.into());
    }
    let store = match DiskStore::open_read_only(&DataDir::store_path(&shard.data)) {
        Err(StorageError::Missing { .. }) => return require_wholly_lost(shard),
        store => store.map_err(DataError::Storage)?,
    };
    let applied = kv::last_checkpoint(&state)?;
    if applied.0 > Height(0) {
        return Err(RestoreError::Used(shard.data.clone()).into());
    }
    let started = rehearsal::run(config, shard, store, Halted(applied), async |_| Ok(()));
    started.map_err(|failure| match failure {
        Failure::Start(crate::HostError::Node {
            error: crate::NodeError::ForeignData { .. },
            ..
        }) => RestoreError::Used(shard.data.clone()).into(),
        other => other,
    })
}

/// Makes the two directories between the home and `file`, durably and closed to other users.
fn create_parents(file: &Path) -> Result {
    let dirs: Vec<_> = file.ancestors().skip(1).take(2).collect();
    dirs.into_iter().rev().try_for_each(|dir| {
        let create = || {
            rota_storage::create_private_dir(dir)?;
            File::open(dir.join(".."))?.sync_all()
        };
        create().to(format!("create {}", dir.display()))
    })
}
