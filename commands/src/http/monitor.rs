//! The answers of the routes for operators and their tools. `docs/monitoring.md` is their reference.

use std::collections::BTreeMap;
use std::time::Duration;

use rota_engine::{Command, Committee, Epoch, Incident, NodeError, PendingChange, Validator};
use rota_transport::{LinkStats, Transport};
use serde::{Deserialize, Serialize};
use tracing_subscriber::{EnvFilter, Registry, reload};

/// How many blocks one page of the history covers.
pub(crate) const HISTORY_PAGE: usize = 256;

/// What the API can show of the process, besides its nodes.
#[derive(Clone, Default)]
pub struct Process {
    /// Without it, nothing is shown of links.
    pub transport: Option<Transport>,
    /// Without it, there is no `/v1/log-level`.
    pub log_filter: Option<reload::Handle<EnvFilter, Registry>>,
}

impl Process {
    pub(super) fn round_trip(&self, peer: &Validator) -> Option<Duration> {
        self.transport.as_ref()?.round_trip(&peer.key)
    }

    pub(super) fn link_stats(&self, peer: &Validator) -> Option<LinkStats> {
        self.transport.as_ref()?.link_stats(&peer.key)
    }
}

/// The answer of `/v1/log-level`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLevel {
    /// The filter in effect, as in `RUST_LOG`.
    pub filter: String,
}

/// The answer to `GET /v1/links`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Links {
    /// By name, for each validator with a connection.
    pub round_trip_ms: BTreeMap<String, f64>,
}

/// The answer to `GET /v1/committee/change`, which is `null` unless a change has yet to take effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// The epoch that it would begin.
    pub epoch: u64,
    /// The members of the next committee that have not said that they are ready.
    pub unready: Vec<String>,
    /// How much weight the others lack for a quorum.
    pub lacking_weight: u64,
    /// The members that do not answer at their new addresses.
    pub unanswered: Vec<String>,
    /// All that in a sentence.
    pub summary: String,
}

impl Change {
    pub(super) fn new(change: &PendingChange) -> Self {
        let name = |member| change.committee.validator(member).name.clone();
        Self {
            epoch: change.committee.epoch().0,
            unready: change.unready.iter().map(name).collect(),
            lacking_weight: change.lacking.0,
            unanswered: change.unanswered.iter().map(name).collect(),
            summary: change.to_string(),
        }
    }
}

/// The answer to `GET /v1/history/{from}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// The height from which to ask for more, if there may be any.
    pub next: Option<u64>,
}

/// One thing that happened to a validator's standing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// To whom.
    pub validator: String,
    /// What.
    pub kind: Kind,
    /// The block that shows it.
    pub height: u64,
    /// That block's epoch.
    pub epoch: u64,
    /// That block's time, in milliseconds since the Unix epoch.
    pub timestamp: u64,
    /// The turn, if one was missed.
    pub view: Option<u64>,
}

/// What can happen to a standing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It had a turn and did not use it.
    Missed,
    /// It lost its turns.
    Suspended,
    /// It regained them.
    Resumed,
}

impl History {
    pub(crate) fn new(
        page: &[Incident],
        committee_of: impl Fn(Epoch) -> Option<Committee>,
    ) -> Result<Self, NodeError> {
        let mut entries = Vec::new();
        for Incident { height, epoch, timestamp, missed, commands } in page {
            let unknown = || NodeError::Internal(format!("epoch {epoch} has no known committee"));
            let committee = committee_of(*epoch).ok_or_else(unknown)?;
            let missed =
                missed.iter().map(|dummy| (dummy.leader, Kind::Missed, Some(dummy.view.0)));
            let changes = commands.iter().filter_map(|command| match *command {
                Command::Suspend(validator) => Some((validator, Kind::Suspended, None)),
                Command::Resume(validator) => Some((validator, Kind::Resumed, None)),
                Command::EndEpoch(_) => None,
            });
            entries.extend(missed.chain(changes).map(|(validator, kind, view)| Entry {
                validator: committee.validator(validator).name.clone(),
                kind,
                height: height.0,
                epoch: epoch.0,
                timestamp: timestamp.0,
                view,
            }));
        }
        let next = page.get(HISTORY_PAGE - 1).map(|last| last.height.next().0);
        Ok(Self { entries, next })
    }
}
