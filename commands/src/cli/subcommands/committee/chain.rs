//! The committee in effect, and an edited file as its successor.

use std::path::{Path, PathBuf};

use crate::cli::support::client::{Client, ClientError};
use crate::cli::support::failure::{Failure, Result, SubcommandError};
use crate::cli::support::node_args::NodeArgs;
use crate::cli::support::output;
use crate::config::{self, KeyConfig, NodeConfig};
use crate::http::json::CurrentCommittee;
use crate::kv::Approval;
use crate::{BoxError, Committee, CommitteeSpec, Epoch, Shard};

#[derive(clap::Args)]
pub struct Edited {
    /// The next committee: an exported file, edited
    pub file: PathBuf,
    #[command(flatten)]
    pub node: NodeArgs,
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

impl SubcommandError for ChangeError {}

/// What a home's node says about its committee.
pub struct Chain {
    pub config: NodeConfig,
    pub client: Client,
    pub committee: Committee,
    pub answer: CurrentCommittee,
}

impl Chain {
    pub fn ask(node: &NodeArgs, usual: Option<Shard>) -> Result<Self> {
        let config = NodeConfig::load(&node.home)?;
        let shard = config.shard(node.shard.map(Shard).or(usual)).map_err(Failure::ShardOption)?;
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

    /// That of the home's keys which the committee in effect lists, or else its present one.
    pub fn own_key(&self) -> &KeyConfig {
        let is_listed = |key: &&KeyConfig| self.committee.index_of(&key.public_key).is_some();
        self.config.keys().find(is_listed).unwrap_or(&self.config.present_key)
    }
}

impl Edited {
    /// The chain, and the file as its next committee, unless the file is the one in effect.
    pub fn read(&self) -> Result<(Chain, Option<Committee>)> {
        let file = config::read_committee(&self.file)?;
        let chain = Chain::ask(&self.node, Some(file.spec().shard))?;
        let next =
            successor(&chain.committee, chain.answer.decided.is_some(), file.spec(), &self.file)?;
        Ok((chain, next))
    }
}

/// A file's epoch is the one that it was exported in or, if someone raised it, the next. Once a
/// change `is_decided`, the committee in effect may be approved in its place.
fn successor(
    current: &Committee,
    is_decided: bool,
    edited: &CommitteeSpec,
    file: &Path,
) -> Result<Option<Committee>, ChangeError> {
    let (found, now) = (edited.epoch, current.epoch());
    let in_epoch = |epoch| CommitteeSpec { epoch, ..edited.clone() };
    // As it is for a member who approves after the quorum did.
    if (found < now || (found == now && !is_decided)) && in_epoch(now) == *current.spec() {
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
