//! `rota inspect`.

mod blocks;
mod error;
mod source;
mod standings;
mod time;
mod verify;

use clap::{Subcommand, value_parser};

use self::source::Source;
use crate::Shard;
use crate::cli::support::failure::{Failure, Result};
use crate::cli::support::node_args::NodeArgs;
use crate::config::NodeConfig;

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
        node: NodeArgs,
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
        node: NodeArgs,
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
        node: NodeArgs,
        /// Only this validator, which may have left the committee
        #[arg(long, value_name = "NAME")]
        validator: Option<String>,
        /// How many of each validator's latest entries to list. The totals cover all
        #[arg(long, value_name = "N", default_value_t = 10)]
        limit: usize,
    },

    /// Check a validator's stored chain from end to end, whether or not it runs
    #[command(after_help = "Examples:
  rota inspect verify --home net/node0
  rota inspect verify --home net/node0 --shard 1 --json | jq .blocks")]
    Verify(NodeArgs),
}

pub fn run(command: &Command) -> Result {
    let (Command::Chain { node, .. }
    | Command::Block { node, .. }
    | Command::Standings { node, .. }
    | Command::Verify(node)) = command;
    let config = NodeConfig::load(&node.home)?;
    let shard = config.shard(node.shard.map(Shard)).map_err(Failure::ShardOption)?;
    let (source, json) = (|| Source::open(&config, shard), node.json);
    match command {
        Command::Chain { from, limit, .. } => blocks::list(&source()?, *from, *limit, json),
        Command::Block { height, .. } => blocks::show(&source()?, *height, json),
        Command::Standings { validator, limit, .. } => {
            standings::show(&source()?, validator.as_deref(), *limit, json)
        }
        Command::Verify(_) => verify::run(shard, json),
    }
}
