//! `rota committee`: changing the committee with files.

mod approve;
mod diff;

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::cli::args::Target;
use crate::cli::client::{Client, ClientError};
use crate::cli::failure::{Failure, Result};
use crate::cli::output;
use crate::config::{self, NodeConfig};
use crate::http::json::CurrentCommittee;
use crate::kv::Approval;
use crate::{BoxError, Committee, CommitteeSpec, Epoch, Shard};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the file of the committee in effect, as the running node knows it
    #[command(after_help = "Examples:
  rota committee export --home net/node0 > next.toml
  rota committee export --home net/node0 --shard 1 --out next-1.toml
  rota committee export --home net/node0 --json | jq .epoch")]
    Export {
        #[command(flatten)]
        target: Target,
        /// Create this file, in place of writing it to standard output
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },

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

#[derive(clap::Args)]
pub struct Edited {
    /// The next committee: an exported file, edited
    file: PathBuf,
    #[command(flatten)]
    target: Target,
}

#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error("only a running node knows the committee in effect, and there is {0}")]
    NotRunning(ClientError),
    #[error("the node that answers serves the network {found:?}, and this home {expected:?}")]
    OtherNetwork { expected: String, found: String },
    #[error(
        "{} has epoch = {found}, but the chain is in epoch {current}. Export the committee again \
         and edit that, so that no change made meanwhile is undone", .file.display()
    )]
    OtherEpoch { file: PathBuf, found: Epoch, current: Epoch },
    #[error("{}: {cause}", .file.display())]
    Refused { file: PathBuf, cause: BoxError },
}

pub fn run(command: &Command) -> Result {
    match command {
        Command::Export { target, out } => export(target, out.as_deref()),
        Command::Diff(edited) => diff::run(edited),
        Command::Approve(edited) => approve::run(edited),
    }
}

fn export(target: &Target, out: Option<&Path>) -> Result {
    let chain = Chain::ask(target, None)?;
    if let Some(out) = out {
        config::write_committee(out, &chain.committee)?;
    }
    let text = config::committee_text(&chain.committee);
    match (target.json, out) {
        (true, _) => {
            let mut report = json!(chain.answer);
            report["file"] = text.into();
            output::print_json(&report)
        }
        (false, None) => output::print(text.trim_end()),
        (false, Some(_)) => Ok(()),
    }
}

/// What a home's node says about its committee.
struct Chain {
    config: NodeConfig,
    client: Client,
    committee: Committee,
    answer: CurrentCommittee,
}

impl Chain {
    fn ask(target: &Target, usual: Option<Shard>) -> Result<Self> {
        let config = NodeConfig::load(&target.home)?;
        let shard =
            config.shard(target.shard.map(Shard).or(usual)).map_err(Failure::ShardOption)?;
        let CommitteeSpec { network, shard, .. } = shard.committee.spec().clone();
        let client = Client::new(config.http.listen, config.http.token.clone()).for_shard(shard);
        let status = client.status().map_err(|error| match error {
            ClientError::Unreachable { .. } => ChangeError::NotRunning(error).into(),
            _ => Failure::from(error),
        })?;
        if status.network != network {
            let found = status.network;
            return Err(ChangeError::OtherNetwork { expected: network, found }.into());
        }
        if status.catching_up || !status.healthy {
            output::note("warning: the node may be behind, and know only an earlier committee");
        }
        let (committee, answer) = client.committee()?;
        Ok(Self { config, client, committee, answer })
    }
}

impl Edited {
    /// The chain, and the file as its next committee, unless the file is the one in effect.
    fn read(&self) -> Result<(Chain, Option<Committee>)> {
        let file = config::read_committee(&self.file)?;
        let chain = Chain::ask(&self.target, Some(file.spec().shard))?;
        let next = successor(&chain.committee, file.spec(), &self.file)?;
        Ok((chain, next))
    }
}

/// A file's epoch is the one that it was exported in or, if someone raised it, the next.
fn successor(
    current: &Committee,
    edited: &CommitteeSpec,
    file: &Path,
) -> Result<Option<Committee>, ChangeError> {
    let (found, now) = (edited.epoch, current.epoch());
    let in_epoch = |epoch| CommitteeSpec { epoch, ..edited.clone() };
    // As it is for a member who approves after the quorum did.
    if found <= now && in_epoch(now) == *current.spec() {
        return Ok(None);
    }
    let next = Epoch(now.0.saturating_add(1));
    if found != now && found != next {
        return Err(ChangeError::OtherEpoch { file: file.into(), found, current: now });
    }
    let checked = Approval::check(current, &in_epoch(next));
    checked
        .map(Some)
        .map_err(|cause| ChangeError::Refused { file: file.into(), cause: cause.into() })
}
