//! `rota inspect`.

mod blocks;
mod source;
mod standings;
mod verify;

use clap::{Subcommand, value_parser};
use source::Source;

use crate::cli::args::Target;
use crate::cli::failure::{Failure, Result};
use crate::config::NodeConfig;
use crate::inspect::AuditError;
use crate::{NodeError, Shard, StorageError};

pub const EXAMPLES: &str = "Examples:
  rota inspect chain --home net/node0
  rota inspect block --home net/node0 120
  rota inspect standings --home net/node0
  rota inspect verify --home net/node0";

#[derive(Subcommand)]
pub enum Command {
    /// List blocks, with the views between them and their commands
    #[command(after_help = "Examples:
  rota inspect chain --home net/node0
  rota inspect chain --home net/node0 --from 1 --limit 100 --json | jq '.[].proposer'")]
    Chain {
        #[command(flatten)]
        target: Target,
        /// The first block [default: so that the list ends with the last]
        #[arg(long, value_name = "HEIGHT", value_parser = value_parser!(u64).range(1..))]
        from: Option<u64>,
        /// How many blocks
        #[arg(long, value_name = "N", default_value_t = 20)]
        #[arg(value_parser = value_parser!(u64).range(1..=100_000))]
        limit: u64,
    },

    /// Show one block
    #[command(after_help = "Examples:
  rota inspect block --home net/node0 120
  rota inspect block --home net/node0 --json | jq .id")]
    Block {
        #[command(flatten)]
        target: Target,
        /// Which one [default: the last]
        #[arg(value_parser = value_parser!(u64).range(1..))]
        height: Option<u64>,
    },

    /// Show each validator's standing, and its history of misses and suspensions
    #[command(after_help = "Examples:
  rota inspect standings --home net/node0
  rota inspect standings --home net/node0 --validator node3 --limit 1000 --json")]
    Standings {
        #[command(flatten)]
        target: Target,
        /// Only this validator, which may have left the committee
        #[arg(long, value_name = "NAME")]
        validator: Option<String>,
        /// How many of each validator's latest entries to list. The totals cover all
        #[arg(long, value_name = "N", default_value_t = 10)]
        limit: usize,
    },

    /// Check a stopped validator's stored chain from end to end
    #[command(after_help = "Examples:
  rota inspect verify --home net/node0
  rota inspect verify --home net/node0 --shard 1 --json | jq .blocks")]
    Verify(Target),
}

#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Read(#[from] NodeError),
    #[error(transparent)]
    Audit(#[from] AuditError),
    #[error("{0}: stop the node first, since only a store at rest can be checked")]
    Running(StorageError),
    #[error("block {0} is not committed yet")]
    NoBlock(u64),
    #[error("neither the committee nor its history has a validator called {0:?}")]
    NoValidator(String),
}

pub fn run(command: &Command) -> Result {
    let (Command::Chain { target, .. }
    | Command::Block { target, .. }
    | Command::Standings { target, .. }
    | Command::Verify(target)) = command;
    let config = NodeConfig::load(&target.home)?;
    let shard = config.shard(target.shard.map(Shard)).map_err(Failure::ShardOption)?;
    let (source, json) = (|| Source::open(&config, shard), target.json);
    match command {
        Command::Chain { from, limit, .. } => blocks::list(&source()?, *from, *limit, json),
        Command::Block { height, .. } => blocks::show(&source()?, *height, json),
        Command::Standings { validator, limit, .. } => {
            standings::show(&source()?, validator.as_deref(), *limit, json)
        }
        Command::Verify(_) => verify::run(shard, json),
    }
}

/// A block's time, which its proposer chose, and so may lie beyond any calendar.
fn time(millis: u64) -> String {
    const YEAR_10000: u64 = 253_402_300_800_000;
    let time = std::time::UNIX_EPOCH + std::time::Duration::from_millis(millis.min(YEAR_10000 - 1));
    humantime::format_rfc3339_millis(time).to_string()
}
