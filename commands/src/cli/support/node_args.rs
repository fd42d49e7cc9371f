//! The options of every subcommand that looks at one node.

use std::path::PathBuf;

use super::failure::{Failure, Result};
use crate::Shard;
use crate::config::{NodeConfig, ShardConfig};

#[derive(clap::Args)]
pub struct NodeArgs {
    /// The directory that holds the node's node.toml
    #[arg(long, value_name = "DIR")]
    pub home: PathBuf,
    /// Which shard. Needed only on a node that serves several, unless a committee file says
    /// or the output has room for all
    #[arg(long, value_name = "N")]
    pub shard: Option<u32>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl NodeArgs {
    /// The shards to report on. JSON has room for one.
    pub fn shards<'a>(&self, config: &'a NodeConfig) -> Result<Vec<&'a ShardConfig>> {
        match self.shard {
            None if !self.json => Ok(config.shards.values().collect()),
            shard => Ok(vec![config.shard(shard.map(Shard)).map_err(Failure::ShardOption)?]),
        }
    }
}
