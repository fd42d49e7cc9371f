//! The options of `rota bench`.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::value_parser;

use super::error::BenchError;
use super::links::LinkArgs;
use crate::{MAX_SHARDS, MAX_VALIDATORS};

pub const EXAMPLES: &str = "Examples:
  rota bench --rate 1000
  rota bench --saturate --dir /mnt/fast
  rota bench --saturate --shards 16
  rota bench --rate 20000 --seconds 24 --kill 5 --restart 15 --svg kill.svg
  rota bench --rate 25000 --delay 50ms --loss 1% --bandwidth 20Mbit
  rota bench --kv put --size 100 --keys 1000000
  rota bench --kv get --connections 1 --binary /opt/rota-0.1.0/rota
  rota bench --rate 0 --json | jq .cpu_percent_per_validator
  rota bench --home net/node0 --home net/node1    # its chain keeps all that is sent";

/// The options that need validators of the benchmark's own.
const OWN: [&str; 11] = [
    "validators",
    "shards",
    "dir",
    "binary",
    "kill",
    "restart",
    "victims",
    "no_suspension",
    "delay",
    "loss",
    "bandwidth",
];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Workload {
    /// Puts of new keys, in no order
    Put,
    /// Gets of the keys that were put first
    Get,
}

#[derive(Clone, clap::Args)]
pub struct Args {
    /// How many validators to start
    #[arg(long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = value_parser!(u16).range(1..=MAX_VALIDATORS as i64))]
    pub validators: u16,
    /// How many shards each of them serves. The load is spread over all
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "kill")]
    #[arg(value_parser = value_parser!(u16).range(1..=MAX_SHARDS as i64))]
    pub shards: u16,
    /// Where to keep their files, in a directory that is removed afterwards
    #[arg(long, default_value = ".")]
    pub dir: PathBuf,
    /// The rota that they run, such as another release [default: this one]
    #[arg(long, value_name = "FILE")]
    pub binary: Option<PathBuf>,
    /// Start none, and load the running validator with this home (may be repeated)
    #[arg(long, value_name = "DIR", conflicts_with_all = OWN)]
    pub home: Vec<PathBuf>,
    /// Likewise for a validator whose HTTP API needs no token (may be repeated)
    #[arg(long, value_name = "IP:PORT", conflicts_with_all = OWN)]
    pub node: Vec<SocketAddr>,
    /// Transactions a second, to all validators together; 0 measures an idle committee
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = value_parser!(u32).range(..=100_000_000))]
    pub rate: u32,
    /// Search from --rate, or from 16 MiB/s if that is less, for the highest rate that is sustained, and report on that
    #[arg(long, conflicts_with = "kill")]
    pub saturate: bool,
    /// Load the key-value store as fast as it answers, in place of transactions at a rate
    #[arg(long, value_name = "WORKLOAD", conflicts_with_all = ["rate", "saturate", "kill", "svg", "shards"])]
    pub kv: Option<Workload>,
    /// How many clients it has, each with one request under way
    #[arg(long, value_name = "N", default_value_t = 512, requires = "kv")]
    #[arg(value_parser = value_parser!(u16).range(1..=720))]
    pub connections: u16,
    /// How many keys to put before the warm-up [default: 0 for put, 10000 for get]
    #[arg(long, value_name = "N", requires = "kv")]
    pub keys: Option<u64>,
    /// The bytes in a transaction, or in a value
    #[arg(long, value_name = "BYTES", default_value_t = 512)]
    #[arg(value_parser = value_parser!(u32).range(1..=1 << 20))]
    pub size: u32,
    /// How long to measure for
    #[arg(long, default_value_t = 15, value_parser = value_parser!(u32).range(1..=3600))]
    pub seconds: u32,
    /// How long the load runs before that
    #[arg(long, value_name = "SECONDS", default_value_t = 2)]
    #[arg(value_parser = value_parser!(u32).range(..=600))]
    pub warmup: u32,
    #[command(flatten)]
    pub links: LinkArgs,
    /// Send SIGKILL to the victims at these seconds of the measurement
    #[arg(long, value_name = "SECOND,...", value_delimiter = ',')]
    pub kill: Vec<u32>,
    /// Start them again at these seconds
    #[arg(long, value_name = "SECOND,...", value_delimiter = ',', requires = "kill")]
    pub restart: Vec<u32>,
    /// How many validators to kill, from the end of the committee
    #[arg(long, value_name = "N", default_value_t = 1, requires = "kill")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub victims: u16,
    /// Let leaders keep their turns whatever they miss
    #[arg(long)]
    pub no_suspension: bool,
    /// Draw rate and latency over time; with --kill, beside a second run with suspension off
    #[arg(long, value_name = "FILE")]
    pub svg: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Args {
    /// The seconds of the kills and restarts. They alternate, a kill first.
    pub fn schedule(&self) -> Vec<u32> {
        let pairs = self.kill.iter().enumerate().map(|(i, kill)| [Some(kill), self.restart.get(i)]);
        pairs.flatten().flatten().copied().collect()
    }

    pub fn check(&self) -> Result<(), BenchError> {
        let (kills, restarts) = (self.kill.len(), self.restart.len());
        let times = [vec![0], self.schedule(), vec![self.seconds]].concat();
        if !(restarts..=restarts + 1).contains(&kills) || !times.is_sorted_by(|a, b| a < b) {
            return Err(BenchError::Schedule(self.seconds));
        }
        if self.kv == Some(Workload::Get) && self.keys == Some(0) {
            return Err(BenchError::NoKeys);
        }
        let tolerated = (self.validators - 1) / 3;
        if kills > 0 && self.victims > tolerated {
            return Err(BenchError::NoQuorum { validators: self.validators, tolerated });
        }
        Ok(())
    }
}
