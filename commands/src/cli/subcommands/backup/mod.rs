//! `rota backup`.

mod stopped;

use std::io;
use std::path::PathBuf;

use serde_json::json;

use crate::Shard;
use crate::cli::support::failure::{Failure, Result};
use crate::cli::support::home::{self, KV_DIR};
use crate::cli::support::node_args::NodeArgs;
use crate::cli::support::{origin, output};
use crate::config::{Backup, BackupError, NodeConfig};
use crate::kv::Directory;

pub const EXAMPLES: &str = "Examples:
  rota backup --home net/node0 state.backup
  rota backup --home net/node0 --shard 2 --json shard-2.backup | jq .height";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// Where to write it. The file must not exist
    file: PathBuf,
}

pub fn run(Args { node, file }: &Args) -> Result {
    let config = NodeConfig::load(&node.home)?;
    let shard = config.shard(node.shard.map(Shard)).map_err(Failure::ShardOption)?;
    // Before a replay, which may take long.
    if file.symlink_metadata().is_ok() {
        return Err(BackupError::Exists(file.clone()).into());
    }
    let backup = if Directory::is_in_use(&shard.data.join(KV_DIR))? {
        let mut bytes = home::connect(&config, shard)?.0.download("backup")?;
        let broke = |error| format!("{error}. If the node broke off, its log says why");
        Backup::save(
            file,
            |out| Ok(io::copy(&mut bytes, out).map(drop).map_err(broke)?),
            origin::is_store,
        )?
    } else {
        stopped::back_up(&config, shard, file)?
    };
    let (id, network, height) = (backup.id().to_string(), backup.network(), backup.height().0);
    if node.json {
        let shard = backup.shard().0;
        return output::print_json(
            &json!({"id": id, "network": network, "shard": shard, "height": height}),
        );
    }
    output::print(format!("wrote the state of {network:?} at height {height}, with the id {id}"))
}
