//! The validators under load: the benchmark's own, or ones that were running already.

use std::fs;
use std::net::SocketAddr;

use bytesize::ByteSize;
use rota_transport::relay::{Relay, Traffic};

use super::args::Args;
use super::error::BenchError;
use super::record::Usage;
use super::usage;
use crate::cli::support::client::Client;
use crate::cli::support::cluster::Cluster;
use crate::cli::support::failure::{Attempt, Result};
use crate::cli::support::home::{KV_DIR, committee_file};
use crate::config::{NodeConfig, Token, data_path, read_committee, write_committee};
use crate::{Committee, Shard, system};

/// The space that is left alone: several times what a fast disk takes between two checks.
const RESERVE: ByteSize = ByteSize::gib(1);

/// One shard in a validator's HTTP API.
pub struct Target {
    pub address: SocketAddr,
    pub token: Option<Token>,
    /// `None` for its only one.
    pub shard: Option<Shard>,
}

impl Target {
    /// Those that the user named.
    pub fn running(args: &Args) -> Result<Vec<Self>> {
        let homes = args.home.iter().map(|home| {
            let http = NodeConfig::load(home)?.http;
            Ok(Self { address: http.listen, token: http.token, shard: None })
        });
        homes
            .chain(args.node.iter().map(|&address| Ok(Self { address, token: None, shard: None })))
            .collect()
    }

    /// All of a request that comes after its path and before the length of its body.
    pub fn head(&self) -> String {
        let query = self.shard.map(|shard| format!("?shard={shard}")).unwrap_or_default();
        let token = self
            .token
            .as_ref()
            .map(|token| format!("authorization: Bearer {}\r\n", token.reveal()));
        format!(
            "{query} HTTP/1.1\r\nhost: {}\r\n{}content-length: ",
            self.address,
            token.unwrap_or_default()
        )
    }

    pub fn client(&self) -> Client {
        self.shard
            .into_iter()
            .fold(Client::new(self.address, self.token.clone()), Client::for_shard)
    }
}

/// Validators that the benchmark started.
pub struct Own {
    cluster: Cluster,
    relay: Option<Relay>,
    pids: Vec<Option<u32>>,
    shards: u16,
    /// What the killed ones had used.
    spent: Usage,
}

impl Own {
    /// Returns once all are connected and have committed.
    pub fn start(args: &Args) -> Result<Self> {
        require_room(args)?;
        let mut cluster =
            Cluster::create_in(&args.dir, args.validators, args.shards, args.binary.as_deref())?;
        for shard in (0..args.shards.into()).map(Shard).filter(|_| args.no_suspension) {
            let path = cluster.dir().join(committee_file(shard));
            let mut spec = read_committee(&path)?.spec().clone();
            spec.suspension.enabled = false;
            fs::remove_file(&path).to("replace the committee file")?;
            write_committee(&path, &Committee::new(spec)?)?;
        }
        let relay = args.links.install(&cluster, args.validators.into())?;
        let nodes = 0..usize::from(args.validators);
        let pids = nodes.map(|node| cluster.start(node).map(Some)).collect::<Result<_>>()?;
        let mut own = Self { cluster, relay, pids, shards: args.shards, spent: Usage::default() };
        own.targets().iter().try_for_each(|target| {
            let client = target.client();
            own.cluster.wait_for("the first commit on every validator", |_| {
                let status = client.status().ok().filter(|status| status.height > 0);
                Ok(status
                    .filter(|status| status.validators.iter().all(|one| one.connected))
                    .map(drop))
            })
        })?;
        Ok(own)
    }

    /// Shard by shard, so that the first of them are in the order of the committee.
    pub fn targets(&self) -> Vec<Target> {
        let addresses = (0..self.pids.len()).map(|node| self.cluster.member(node).address);
        let of_shard = |shard| {
            addresses.clone().map(move |address| Target {
                address,
                token: None,
                shard: Some(shard),
            })
        };
        (0..self.shards.into()).map(Shard).flat_map(of_shard).collect()
    }

    pub fn kill(&mut self, node: usize) {
        if let Some(last) = self.pids[node].take().and_then(usage::of_process) {
            self.spent = usage::together(self.spent, Usage { memory_bytes: 0, ..last });
        }
        self.cluster.kill(node);
    }

    pub fn restart(&mut self, node: usize) -> Result {
        self.pids[node] = Some(self.cluster.start(node)?);
        Ok(())
    }

    pub fn usage(&self) -> Option<Usage> {
        let add = |sum, pid: &u32| Some(usage::together(sum, usage::of_process(*pid)?));
        self.pids.iter().flatten().try_fold(self.spent, add)
    }

    /// What the first validator's key-value store takes on disk.
    pub fn store_bytes(&self) -> u64 {
        system::bytes_under(&data_path(&self.cluster.member(0).home, Shard(0)).join(KV_DIR))
    }

    pub fn traffic(&self) -> Option<Traffic> {
        self.relay.as_ref().map(Relay::traffic)
    }

    /// Fails if a validator has stopped by itself, or the disk is nearly full.
    pub fn check(&mut self) -> Result {
        self.cluster.check_running()?;
        let free = usage::free_space(self.cluster.dir())?;
        if free < RESERVE {
            return Err(BenchError::DiskFilling { dir: self.cluster.dir().into(), free }.into());
        }
        Ok(())
    }

    pub fn close(self) -> Result {
        self.cluster.close()
    }
}

/// Every validator stores every transaction, after its length.
fn require_room(args: &Args) -> Result {
    let count = match args.kv {
        // In the journal and in the store. How many more will come is not known.
        Some(_) => args.keys.unwrap_or(0).saturating_mul(2),
        None => u64::from(args.rate) * u64::from(args.warmup + args.seconds),
    };
    let bytes = count.saturating_mul(u64::from(args.size + 4) * u64::from(args.validators));
    let (needed, free) = (ByteSize(bytes.saturating_add(RESERVE.0)), usage::free_space(&args.dir)?);
    if needed > free {
        return Err(BenchError::NoRoom { dir: args.dir.clone(), needed, free }.into());
    }
    Ok(())
}
