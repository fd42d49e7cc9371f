//! The shards that `rota run` serves, which follow `node.toml`.

use std::collections::BTreeMap;
use std::future::pending;

use tokio::task::{self, JoinSet, block_in_place};
use tracing::{error, info, warn};

use super::descriptors::Descriptors;
use super::disk_space;
use super::repair::{Ending, Supervisor};
use crate::cli::support::failure::{Failure, Result};
use crate::cli::support::home::{KV_DIR, require_wholly_lost};
use crate::cli::support::origin;
use crate::config::{NodeConfig, ShardConfig};
use crate::http::FullDisks;
use crate::kv::{KvReaders, KvStore};
use crate::{DataDir, DataError, Host, HostError, Options, Peer, PublicKey, Shard};

/// The key-value stores get this part of the memory budget between them.
const STORES_DIVISOR: usize = 8;

/// A shard whose files are open, and which has not started.
pub struct Opened {
    config: ShardConfig,
    options: Options,
    data: DataDir,
    store: KvStore,
}

impl Opened {
    pub fn new(config: &ShardConfig, options: &Options) -> Result<Self> {
        let kv = config.data.join(KV_DIR);
        // Opening either store writes to it, so both formats must be known to be readable first.
        KvStore::check_format(&kv)?;
        origin::require(config)?;
        if options.retain.is_some() {
            disk_space::release_reserve(&config.data);
        }
        let data = match DataDir::open(&config.data) {
            Err(DataError::Missing(_)) => {
                require_wholly_lost(config)?;
                warn!(
                    event = "data_lost",
                    shard = config.committee.spec().shard.0,
                    "{} is gone: the node starts empty, fetches the chain, and signs nothing until \
                     that is safe",
                    config.data.display()
                );
                DataDir::replace_lost(&config.data)?
            }
            other => other?,
        };
        let mut store = KvStore::open(&kv)?;
        origin::seed(config, &mut store)?;
        Ok(Self { config: config.clone(), options: options.clone(), data, store })
    }

    pub fn owner(&self) -> Option<PublicKey> {
        self.data.owner()
    }
}

pub struct Shards {
    pub host: Host,
    pub readers: KvReaders,
    pub full_disks: FullDisks,
    pub key: PublicKey,
    /// The key that it holds in order to go on under it.
    pub next_key: Option<PublicKey>,
    sign_without_record: bool,
    descriptors: Descriptors,
    /// What each key-value store may keep of its changes in memory.
    store_memory: usize,
    /// How many shards `node.toml` lists.
    listed: u64,
    running: BTreeMap<Shard, Running>,
    endings: JoinSet<Ending>,
}

struct Running {
    config: ShardConfig,
    options: Options,
    /// Its task in `endings`.
    task: task::Id,
}

/// A shard whose node has stopped although nobody asked it to.
pub struct Ended(Shard, Ending);

impl Shards {
    pub fn new(
        host: Host,
        key: PublicKey,
        sign_without_record: bool,
        descriptors: Descriptors,
    ) -> Self {
        Self {
            host,
            readers: KvReaders::default(),
            full_disks: FullDisks::default(),
            key,
            next_key: None,
            sign_without_record,
            descriptors,
            store_memory: usize::MAX,
            listed: 1,
            running: BTreeMap::new(),
            endings: JoinSet::new(),
        }
    }

    /// Divides the memory and the disk's reserve among the shards of `config`.
    pub fn divide(&mut self, config: &NodeConfig) {
        self.listed = config.shards.len() as u64;
        self.host.set_memory(config.memory);
        self.store_memory = config.memory / STORES_DIVISOR / config.shards.len();
        let readers = self.running.keys().filter_map(|shard| self.readers.get(*shard).ok());
        block_in_place(|| readers.for_each(|reader| reader.limit_memory(self.store_memory)));
    }

    pub async fn start(&mut self, mut opened: Opened) -> Result {
        opened.options.sign_without_record = self.sign_without_record;
        self.add(opened).await
    }

    /// Waits until the node of a shard stops by itself. Cancel-safe.
    pub async fn next_ended(&mut self) -> Ended {
        while let Some(joined) = self.endings.join_next_with_id().await {
            let Ok((task, ending)) = joined else { continue };
            // It may have been removed meanwhile.
            if let Some((&shard, _)) = self.running.iter().find(|(_, one)| one.task == task) {
                return Ended(shard, ending);
            }
        }
        pending().await
    }

    /// Restarts a shard whose store was damaged, and logs any other's failure.
    ///
    /// Fails if no shard is left.
    pub async fn handle(&mut self, Ended(shard, ending): Ended) -> Result {
        let Some(Running { config, options, .. }) = self.running.remove(&shard) else {
            return Ok(());
        };
        let outcome = match ending {
            Ending::Damaged => {
                // The operator's override was for the record as it was at the first start.
                let options = Options { sign_without_record: false, ..options };
                async { self.add(block_in_place(|| Opened::new(&config, &options))?).await }.await
            }
            Ending::Stopped(outcome) => {
                outcome.map_err(|error| HostError::Node { shard, error }.into())
            }
        };
        match outcome {
            Err(failure) if self.running.is_empty() => return Err(failure),
            Err(Failure::Start(HostError::Node { error, .. })) => log_failure(shard, &error),
            Err(failure) => log_failure(shard, &failure),
            Ok(()) => {}
        }
        Ok(())
    }

    async fn add(&mut self, Opened { config, options, data, store }: Opened) -> Result {
        let (committee, reader) = (config.committee.clone(), store.reader());
        let shard = committee.spec().shard;
        let supervisor = Supervisor::new(reader.clone(), &config.data.join(KV_DIR));
        reader.limit_memory(self.store_memory);
        self.readers.insert(shard, reader);
        let node = self.host.add_shard_with(committee, data, store, options.clone()).await?;
        // A node that has stopped is dealt with as one that has ended.
        let _ = node.set_next_key(self.next_key).await;
        let watch =
            disk_space::watch(shard, config.data.clone(), self.listed, self.full_disks.clone());
        let run = async {
            tokio::select! {
                ending = supervisor.run(node) => ending,
                never = watch => match never {},
            }
        };
        let task = self.endings.spawn(run).id();
        self.running.insert(shard, Running { config, options, task });
        Ok(())
    }

    pub async fn set_peers(&mut self, peers: &[Peer]) {
        for (shard, running) in &mut self.running {
            running.options.peers = peers.to_vec();
            if let Ok(node) = self.host.nodes().get(*shard) {
                // The list has been checked, so this fails only if the node has stopped.
                let _ = node.set_peers(peers.to_vec()).await;
            }
        }
    }

    pub async fn expect_next_key(&mut self, config: &NodeConfig) {
        let next_key = config.next_key.as_ref().map(|next| next.public_key);
        self.next_key = next_key.filter(|next| *next != self.key);
        for node in self.host.nodes().all().into_values() {
            let _ = node.set_next_key(self.next_key).await;
        }
    }

    /// Waits until the next key has taken over in all the shards that are running now, since a host has one
    /// key for all.
    pub fn rotated(&self) -> impl Future<Output = PublicKey> + use<> {
        let nodes = self.running.keys().filter_map(|shard| self.host.nodes().get(*shard).ok());
        let (nodes, next_key) = (nodes.collect::<Vec<_>>(), self.next_key);
        async move {
            let Some(key) = next_key.filter(|_| !nodes.is_empty()) else { return pending().await };
            for node in nodes {
                if node.key_replaced().await.ok() != Some(key) {
                    return pending().await;
                }
            }
            key
        }
    }

    /// Stops the shards that are no longer listed, and starts the listed ones that are not running.
    pub async fn follow(&mut self, config: &NodeConfig) {
        for shard in self.host.nodes().all().into_keys() {
            if !config.shards.contains_key(&shard) {
                let outcome = self.host.remove_shard(shard).await;
                // An earlier failure has been logged already.
                if let (Some(_), Err(error)) = (self.running.remove(&shard), outcome) {
                    log_failure(shard, &error);
                }
                info!(event = "shard_removed", shard = shard.0, "no longer serving the shard");
            }
        }
        for (&shard, listed) in &config.shards {
            if !self.running.contains_key(&shard) {
                let open = || Opened::new(listed, &config.options);
                let start = async {
                    self.descriptors.require_room_for(self.running.len() + 1)?;
                    self.start(block_in_place(open)?).await
                };
                match start.await {
                    Ok(()) => info!(event = "shard_added", shard = shard.0, "serving the shard"),
                    Err(failure) => log_failure(shard, &failure),
                }
            }
        }
    }
}

fn log_failure(shard: Shard, cause: &dyn std::error::Error) {
    error!(event = "shard_failed", shard = shard.0, "{cause}");
}
