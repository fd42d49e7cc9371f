//! The shards that `rota run` serves, which follow `node.toml`.

use std::collections::BTreeSet;
use std::future::pending;
use std::path::Path;

use tokio::task::{JoinSet, block_in_place};
use tracing::{error, info, warn};

use crate::cli::support::failure::{Failure, Result};
use crate::cli::support::home::KV_DIR;
use crate::config::{NodeConfig, ShardConfig};
use crate::kv::{KvReaders, KvStore};
use crate::{
    Committee, DataDir, DataError, Host, HostError, NodeError, Options, PublicKey, Shard, Signer,
};

/// A shard whose files are open, and which has not started.
pub struct Opened(Committee, DataDir, KvStore, Options);

impl Opened {
    pub fn new(config: &ShardConfig, options: &Options) -> Result<Self> {
        let kv = config.data.join(KV_DIR);
        // Opening either store writes to it, so both formats must be known to be readable first.
        KvStore::check_format(&kv)?;
        let data = match DataDir::open(&config.data) {
            Err(DataError::Missing(_)) if kv.exists() => {
                return Err(Failure::PartlyLost(config.data.clone()));
            }
            Err(DataError::Missing(_)) => {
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
        Ok(Self(config.committee.clone(), data, KvStore::open(&kv)?, options.clone()))
    }
}

pub struct Shards {
    pub host: Host,
    pub readers: KvReaders,
    key: PublicKey,
    sign_without_record: bool,
    running: BTreeSet<Shard>,
    endings: JoinSet<(Shard, Result<(), NodeError>)>,
}

impl Shards {
    pub fn new(host: Host, key: PublicKey, sign_without_record: bool) -> Self {
        Self {
            host,
            readers: KvReaders::default(),
            key,
            sign_without_record,
            running: BTreeSet::new(),
            endings: JoinSet::new(),
        }
    }

    pub async fn start(&mut self, opened: Opened) -> Result {
        let Opened(committee, data, application, options) = opened;
        let options = Options { sign_without_record: self.sign_without_record, ..options };
        let shard = committee.spec().shard;
        self.readers.insert(shard, application.reader());
        let node = self.host.add_shard_with(committee, data, application, options).await?;
        self.running.insert(shard);
        self.endings.spawn(async move { (shard, node.stopped().await) });
        Ok(())
    }

    /// Logs each shard that fails, and returns only when the last one has. Cancel-safe.
    pub async fn last_failure(&mut self) -> Failure {
        while let Some(ending) = self.endings.join_next().await {
            let Ok((shard, Err(error))) = ending else { continue };
            // It may have been removed meanwhile.
            if !self.running.remove(&shard) {
                continue;
            } else if self.running.is_empty() {
                return HostError::Node { shard, error }.into();
            }
            log_failure(shard, &error);
        }
        pending().await
    }

    /// Starts the listed shards that are not running, and stops those that are no longer listed.
    pub async fn reload(&mut self, home: &Path) {
        let config = match self.load(home) {
            Ok(config) => config,
            Err(failure) => return warn!(event = "reload_refused", "{failure}"),
        };
        for (&shard, listed) in &config.shards {
            if !self.running.contains(&shard) {
                let open = || Opened::new(listed, &config.options);
                let start = async { self.start(block_in_place(open)?).await };
                match start.await {
                    Ok(()) => info!(event = "shard_added", shard = shard.0, "serving the shard"),
                    Err(failure) => log_failure(shard, &failure),
                }
            }
        }
        for shard in self.host.nodes().all().into_keys() {
            if !config.shards.contains_key(&shard) {
                let outcome = self.host.remove_shard(shard).await;
                // An earlier failure has been logged already.
                if let (true, Err(error)) = (self.running.remove(&shard), outcome) {
                    log_failure(shard, &error);
                }
                info!(event = "shard_removed", shard = shard.0, "no longer serving the shard");
            }
        }
    }

    fn load(&self, home: &Path) -> Result<NodeConfig> {
        let config = NodeConfig::load(home)?;
        if config.key.public_key() == self.key { Ok(config) } else { Err(Failure::OtherKey) }
    }
}

fn log_failure(shard: Shard, cause: &dyn std::error::Error) {
    error!(event = "shard_failed", shard = shard.0, "{cause}");
}
