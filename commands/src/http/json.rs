//! The answers of the API. Validators appear by name.

use hex::FromHex;
use rota_engine::{BlockSummary, Committee, ValidatorIndex};
use serde::{Deserialize, Serialize};

use crate::kv::Approvals;

/// The answer to a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Committed {
    /// The block that holds it, or its last transaction.
    pub height: u64,
}

/// The answer to `GET /v1/keys`. Keys are percent-encoded, and go into a path or a query as they are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Keys {
    /// The block after which they were read.
    pub height: u64,
    /// In the order of their bytes.
    pub keys: Vec<String>,
    /// The `after` of the next page, if there are more.
    pub next: Option<String>,
}

/// Every error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// What went wrong.
    pub error: String,
    /// The block in which a condition failed, or a key had no value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub height: Option<u64>,
}

/// The answer to `GET /health`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    /// Always true: otherwise the answer is a [`Failure`].
    pub healthy: bool,
}

/// The answer to `GET /v1/shards`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shards {
    /// The shards that the node serves, in order.
    pub shards: Vec<u32>,
}

/// The answer to `GET /v1/status`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// This validator, or `follower`.
    pub name: String,
    /// Its place in `validators`.
    pub index: Option<u16>,
    /// Whether it is in the committee.
    pub role: Role,
    /// Whether it is a validator whose voting record lets it sign.
    pub signing: bool,
    /// The network's name.
    pub network: String,
    /// Which of the network's chains this is.
    pub shard: u32,
    /// The committee's term.
    pub epoch: u64,
    /// The view that the node is in.
    pub view: u64,
    /// The last committed block.
    pub height: u64,
    /// The last block that the application has run.
    pub applied: u64,
    /// The first block that it still holds.
    pub oldest: u64,
    /// How many views this process gave up on.
    pub timeouts: u64,
    /// How many new-view messages it has sent.
    pub newviews_sent: u64,
    /// Milliseconds since the last commit, if this process has seen one.
    pub since_commit_ms: Option<u64>,
    /// Whether `/health` answers 200.
    pub healthy: bool,
    /// Whether it is fetching blocks that it missed.
    pub catching_up: bool,
    /// Who leads the coming views.
    pub next_leaders: Vec<String>,
    /// The committee, in its order.
    pub validators: Vec<Validator>,
}

/// What a node is to the committee of its epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A member.
    Validator,
    /// It verifies the chain and serves reads.
    Follower,
}

/// One member of the committee, as this node sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Validator {
    /// Its name.
    pub name: String,
    /// Its voting power.
    pub weight: u64,
    /// Whether its turns are skipped.
    pub suspended: bool,
    /// Its missed turns or, while it is suspended, the votes that it still owes.
    pub missed: u32,
    /// The votes that its last suspension cost. With any debt, one miss suspends it again.
    pub debt: u32,
    /// The view of its last vote that counted towards a return, or of its suspension.
    pub credited: u64,
    /// Its proposals in a row, towards cancelling a miss.
    pub clean: u32,
    /// Whether this node has a link to it. True for the node itself.
    pub connected: bool,
    /// How many invalid messages it has sent to this process.
    pub bad_messages: u64,
}

/// The answer to `GET /v1/blocks/{height}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// Its place in the chain, from 1.
    pub height: u64,
    /// Its hash, in hex.
    pub id: String,
    /// The term of the committee that made it.
    pub epoch: u64,
    /// The view in which it was proposed.
    pub view: u64,
    /// Who proposed it.
    pub proposer: String,
    /// Milliseconds since the Unix epoch.
    pub timestamp: u64,
    /// How many transactions it orders.
    pub transactions: u64,
    /// The views between its parent and it.
    pub dummies: Vec<Dummy>,
    /// The changes of standing that it makes.
    pub commands: Vec<Command>,
}

/// A view without a block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dummy {
    /// The view.
    pub view: u64,
    /// Whose turn it was.
    pub leader: String,
    /// Why it has no block.
    pub reason: DummyReason,
}

/// Why a view has no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DummyReason {
    /// Its leader had the turn and did not use it.
    Missed,
    /// Its leader was suspended.
    Skipped,
}

/// A change of standing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Command {
    /// A validator loses its turns.
    Suspend {
        /// Which one.
        validator: String,
    },
    /// A validator regains its turns.
    Resume {
        /// Which one.
        validator: String,
    },
    /// The block is the last of its epoch.
    EndEpoch,
}

impl Status {
    pub(super) fn new(status: &rota_engine::Status) -> Self {
        let committee = &status.committee;
        let spec = committee.spec();
        let validators =
            spec.validators.iter().zip(&status.validators).map(|(member, seen)| Validator {
                name: member.name.clone(),
                weight: member.weight.0,
                suspended: seen.standing.suspended,
                missed: seen.standing.missed,
                debt: seen.standing.debt,
                credited: seen.standing.credited.0,
                clean: seen.standing.clean,
                connected: seen.connected,
                bad_messages: seen.bad_messages,
            });
        Self {
            name: status.index.map_or("follower".into(), |index| name(committee, index)),
            index: status.index.map(|index| index.0),
            role: status.index.map_or(Role::Follower, |_| Role::Validator),
            signing: status.signing,
            oldest: status.oldest.0,
            network: spec.network.clone(),
            shard: spec.shard.0,
            epoch: spec.epoch.0,
            view: status.view.0,
            height: status.height.0,
            applied: status.applied.0,
            timeouts: status.timeouts,
            newviews_sent: status.newviews_sent,
            since_commit_ms: status.since_commit.map(|time| time.as_millis() as u64),
            healthy: status.healthy,
            catching_up: status.catching_up,
            next_leaders: status.next_leaders.iter().map(|one| name(committee, *one)).collect(),
            validators: validators.collect(),
        }
    }
}

impl Block {
    pub(crate) fn new(block: &BlockSummary, committee: &Committee) -> Self {
        let dummies = block.dummies.iter().map(|dummy| Dummy {
            view: dummy.view.0,
            leader: name(committee, dummy.leader),
            reason: match dummy.reason {
                rota_engine::DummyReason::Missed => DummyReason::Missed,
                rota_engine::DummyReason::Skipped => DummyReason::Skipped,
            },
        });
        let commands = block.commands.iter().map(|command| match *command {
            rota_engine::Command::Suspend(index) => {
                Command::Suspend { validator: name(committee, index) }
            }
            rota_engine::Command::EndEpoch(_) => Command::EndEpoch,
            rota_engine::Command::Resume(index) => {
                Command::Resume { validator: name(committee, index) }
            }
        });
        Self {
            height: block.height.0,
            id: block.id.to_string(),
            epoch: block.epoch.0,
            view: block.view.0,
            proposer: name(committee, block.proposer),
            timestamp: block.timestamp.0,
            transactions: block.transactions,
            dummies: dummies.collect(),
            commands: commands.collect(),
        }
    }
}

fn name(committee: &Committee, index: ValidatorIndex) -> String {
    committee.validator(index).name.clone()
}

/// The answer to `GET /v1/committee`, and to an approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CurrentCommittee {
    /// Its term.
    pub epoch: u64,
    /// Its id, in hex.
    pub id: String,
    /// The weight that must approve the next one.
    pub quorum: u64,
    /// Its members, in order.
    pub validators: Vec<Member>,
    /// The digest of the next committee, in hex, once a quorum has approved it.
    pub decided: Option<String>,
    /// All of it, as a borsh `CommitteeSpec` in hex.
    pub encoded: String,
}

/// One member of a [`CurrentCommittee`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Its name.
    pub name: String,
    /// Its public key, in hex.
    pub key: String,
    /// Where its peers reach it.
    pub address: String,
    /// Its voting power.
    pub weight: u64,
    /// The digest of the committee that it approves, in hex.
    pub approves: Option<String>,
    /// The sequence number of that approval.
    pub sequence: Option<u64>,
}

impl CurrentCommittee {
    pub(super) fn new(committee: &Committee, approvals: &Approvals) -> Self {
        let validators = committee.spec().validators.iter().map(|member| {
            let choice = approvals.choices.get(&member.key);
            Member {
                name: member.name.clone(),
                key: member.key.to_string(),
                address: member.address.clone(),
                weight: member.weight.0,
                approves: choice.map(|choice| choice.next.to_string()),
                sequence: choice.map(|choice| choice.sequence),
            }
        });
        Self {
            epoch: committee.epoch().0,
            id: committee.id().to_string(),
            quorum: committee.quorum().0,
            validators: validators.collect(),
            decided: approvals.decided.map(|digest| digest.to_string()),
            encoded: hex::encode(borsh::to_vec(committee.spec()).expect("a committee is short")),
        }
    }

    /// The committee in `encoded`, if that is a valid one.
    pub fn decode(&self) -> Option<Committee> {
        Committee::new(borsh::from_slice(&Vec::from_hex(&self.encoded).ok()?).ok()?).ok()
    }
}
