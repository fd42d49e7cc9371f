//! `rota committee`: changing the committee with files.

mod approve;
mod chain;
mod diff;
mod rotate;
mod signing;
mod tally;

use std::path::{Path, PathBuf};

use serde_json::json;

use self::chain::{Chain, Edited};
use crate::cli::support::failure::Result;
use crate::cli::support::node_args::NodeArgs;
use crate::cli::support::output;
use crate::config;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the file of the committee in effect, as the running node knows it
    #[command(after_help = "Examples:
  rota committee export --home net/node0 > next.toml
  rota committee export --home net/node0 --shard 1 --out next-1.toml
  rota committee export --home net/node0 --json | jq .epoch")]
    Export {
        #[command(flatten)]
        node: NodeArgs,
        /// Create this file, in place of writing it to standard output
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },

    /// Make this validator's next key unless it has one, and write the committee file that rotates to it
    #[command(after_help = "Examples:
  rota committee rotate --home net/node3 > next.toml    # then SIGHUP, and approve the file
  rota committee rotate --home net/node3 --json | jq .key")]
    Rotate(NodeArgs),

    /// Show what an edited committee file would change, and who has approved it
    #[command(after_help = "Examples:
  rota committee diff next.toml --home net/node0
  rota committee diff next.toml --home net/node0 --json | jq .tolerates")]
    Diff(Edited),

    /// Sign and submit an edited committee file. It takes effect once a quorum has done so
    #[command(after_help = "Leave the file's epoch line as it was exported. A member has one \
approval, so a later one replaces it.

Examples:
  rota committee approve next.toml --home net/node0    # and likewise on the others
  rota committee approve next.toml --home net/node1 --json | jq .missing_weight")]
    Approve(Edited),
}

pub const EXAMPLES: &str = "Examples:
  rota committee export --home net/node0 > next.toml    # then edit it
  rota committee diff next.toml --home net/node0
  rota committee approve next.toml --home net/node0     # on a quorum of the members";

pub fn run(command: &Command) -> Result {
    match command {
        Command::Export { node, out } => export(node, out.as_deref()),
        Command::Rotate(node) => rotate::run(node),
        Command::Diff(edited) => diff::run(edited),
        Command::Approve(edited) => approve::run(edited),
    }
}

fn export(node: &NodeArgs, out: Option<&Path>) -> Result {
    let chain = Chain::ask(node, None)?;
    if let Some(out) = out {
        config::write_committee(out, &chain.committee)?;
    }
    let text = config::committee_text(&chain.committee);
    match (node.json, out) {
        (true, _) => {
            let mut report = json!(chain.answer);
            report["file"] = text.into();
            output::print_json(&report)
        }
        (false, None) => output::print(text.trim_end()),
        (false, Some(_)) => Ok(()),
    }
}
