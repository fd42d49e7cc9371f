//! The backup of a node that is not running.
//!
//! After a crash its store lacks the last blocks that it applied. So the engine replays the chain
//! into a scratch copy of the store, and the node's own files stay as they are.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tempfile::TempDir;
use tokio::time::timeout;

use crate::cli::support::failure::{Attempt, Failure, Result, SubcommandError};
use crate::cli::support::home::KV_DIR;
use crate::cli::support::{origin, output, rehearsal};
use crate::config::{Backup, NodeConfig, ShardConfig};
use crate::inspect::StoredChain;
use crate::kv::{self, Directory, KvStore};
use crate::{
    Application, Applied, BoxError, CommittedBlock, Committee, Context, DataDir, DataError, Digest,
    DiskStore, Export, Height, HostError, Node, NodeError, Snapshots, StorageError,
};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A replay that applies nothing for a minute waits for something that only a peer could give it.
const IDLE_POLLS: u32 = 6000;

#[derive(Debug, thiserror::Error)]
#[error(
    "the replay of {} cannot go on after height {reached} of {goal}: rota inspect verify may say \
     why. Start the node so that its peers repair it, or back up another", data.display()
)]
struct Stuck {
    data: PathBuf,
    reached: Height,
    goal: Height,
}

impl SubcommandError for Stuck {}

pub fn back_up(config: &NodeConfig, shard: &ShardConfig, file: &Path) -> Result<Backup> {
    let state = shard.data.join(KV_DIR);
    let _held = Directory::hold(&state)?;
    let (goal, committee) = last_block(shard, &state)?;

    let attempt = |store: &Arc<Mutex<KvStore>>| -> Result<Backup> {
        origin::seed(shard, &mut lock(store))?;
        if lock(store).last_applied().0 != goal {
            let replay = Replay { store: store.clone(), goal, has_begun: false };
            rehearsal::run(config, shard, journal(shard)?, replay, async |node| {
                wait(node, store, goal, shard).await
            })?;
        }
        let (height, export) = lock(store).freeze()?;
        Ok(Backup::save(
            file,
            |out| Backup::write(out, &committee, height, export),
            origin::is_store,
        )?)
    };
    let beside = std::path::absolute(file).to(format!("find {}", file.display()))?;
    let scratch = || {
        let dir = beside.parent().unwrap_or(&beside);
        TempDir::with_suffix_in(".partial", dir).to(format!("write to {}", dir.display()))
    };
    let (copy, empty) = (scratch()?, scratch()?);
    let store = Arc::new(Mutex::new(KvStore::open_copy(&state, copy.path())?));
    match attempt(&store) {
        Err(_) if lock(&store).reader().is_damaged() => {
            output::note(
                "warning: the key-value store is damaged, so the state is built from the chain",
            );
            attempt(&Arc::new(Mutex::new(KvStore::open(empty.path())?)))
        }
        outcome => outcome,
    }
}

/// The height to back up, and its committee. Without a journal, that is as far as the store got.
fn last_block(shard: &ShardConfig, state: &Path) -> Result<(Height, Committee)> {
    match journal(shard) {
        Err(missing @ DataError::Missing(_)) => {
            let (height, _) = kv::last_checkpoint(state)?;
            if height == Height(0) {
                return Err(missing.into());
            }
            let gap = match kv::is_rebuilding(state) {
                true => "The store was still being rebuilt, so keep state.damaged: this",
                false => "Unless the node stopped cleanly, it",
            };
            output::note(format_args!(
                "warning: the chain is missing, so this is the store's last checkpoint, at height \
                 {height}. {gap} lacks the writes after that"
            ));
            Ok((height, shard.committee.clone()))
        }
        journal => {
            let chain = StoredChain::open(journal?, &shard.committee).map_err(failed(shard))?;
            Ok((chain.height(), chain.committee().clone()))
        }
    }
}

fn journal(shard: &ShardConfig) -> Result<DiskStore, DataError> {
    DiskStore::open_read_only(&DataDir::store_path(&shard.data)).map_err(|error| match error {
        StorageError::Missing { dir } => DataError::Missing(dir),
        other => DataError::Storage(other),
    })
}

fn failed(shard: &ShardConfig) -> impl Fn(NodeError) -> Failure {
    |error| HostError::Node { shard: shard.committee.spec().shard, error }.into()
}

async fn wait(node: &Node, store: &Mutex<KvStore>, goal: Height, shard: &ShardConfig) -> Result {
    let (mut reached, mut idle_polls) = (Height(0), 0);
    while idle_polls < IDLE_POLLS {
        let end = timeout(POLL_INTERVAL, node.stopped()).await;
        // This waits out an import, however long.
        let height = lock(store).last_applied().0;
        match end {
            _ if height == goal => return Ok(()),
            Ok(end) => return Err(failed(shard)(end.err().unwrap_or(NodeError::Stopped))),
            Err(_) if height == reached => idle_polls += 1,
            Err(_) => (reached, idle_polls) = (height, 0),
        }
    }
    Err(Stuck { data: shard.data.clone(), reached, goal }.into())
}

fn lock(store: &Mutex<KvStore>) -> MutexGuard<'_, KvStore> {
    store.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The store, up to the last block that the node had committed.
struct Replay {
    store: Arc<Mutex<KvStore>>,
    goal: Height,
    has_begun: bool,
}

impl Application for Replay {
    fn last_applied(&self) -> (Height, Digest) {
        lock(&self.store).last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        if block.summary.height > self.goal {
            return Err("the replay is over".into());
        }
        self.has_begun = true;
        lock(&self.store).apply(block, context)
    }

    /// It may begin from a snapshot, but takes none on the way.
    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        if self.has_begun { None } else { Some(self) }
    }
}

impl Snapshots for Replay {
    fn export(&mut self) -> Result<Export, BoxError> {
        lock(&self.store).export()
    }

    fn import(&mut self, height: Height, bytes: &mut dyn Read) -> Result<(), BoxError> {
        lock(&self.store).import(height, bytes)
    }
}
