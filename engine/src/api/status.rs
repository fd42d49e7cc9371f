//! A node's view of itself and its committee.

use std::time::Duration;

use super::event::Event;
use crate::chain::Standing;
use crate::committee::Committee;
use crate::primitives::{Height, Members, ValidatorIndex, View, Weight};

/// A node's state at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// The committee of the epoch that its chain is in.
    pub committee: Committee,
    /// Its own place in that committee. A follower has none.
    pub index: Option<ValidatorIndex>,
    /// Whether it is a member and its voting record lets it sign (S6).
    pub signing: bool,
    /// The first block that it still holds.
    pub oldest: Height,
    /// The view that it is in.
    pub view: View,
    /// Its last committed block that is safe on its disk.
    pub height: Height,
    /// The last block that its application has applied.
    pub applied: Height,
    /// The transactions in the blocks that it has committed since it started.
    pub transactions: u64,
    /// The views that it gave up on since it started.
    pub timeouts: u64,
    /// The NEWVIEWs that it broadcast since it started, repeats included.
    pub newviews_sent: u64,
    /// The time since its last commit, if it has had one since it started.
    pub since_commit: Option<Duration>,
    /// Whether it can serve clients: within the last 10 seconds it has committed a block or has had none
    /// to wait for, neither it nor its application is far behind, and its links reach a quorum.
    pub healthy: bool,
    /// Whether it is well behind the committee.
    pub catching_up: bool,
    /// The leaders of this view and of the next few, if the standings stay as they are.
    pub next_leaders: Vec<ValidatorIndex>,
    /// Every member, in committee order.
    pub validators: Vec<ValidatorStatus>,
}

/// What a node knows of one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValidatorStatus {
    /// Its row of the standings at the node's height.
    pub standing: Standing,
    /// Whether there is a link to it. True for the node itself.
    pub connected: bool,
    /// How many of its messages were dropped as malformed or false.
    pub bad_messages: u64,
}

/// A change of committee that has been named and has yet to take effect (E6).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PendingChange {
    /// The next committee, to which the indexes here refer.
    pub committee: Committee,
    /// Its members that have not told this node that they are ready.
    pub unready: Members,
    /// How much weight the others lack for a quorum of it.
    pub lacking: Weight,
    /// Its members that do not answer at their new addresses.
    pub unanswered: Members,
}

impl std::fmt::Display for PendingChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = |member| self.committee.validator(member).name.as_str();
        let names = |set: Members| set.iter().map(name).collect::<Vec<_>>().join(", ");
        write!(f, "epoch {} waits until ", self.committee.epoch())?;
        match self.lacking.0 {
            0 => write!(f, "the present committee agrees on it and has seen it ready")?,
            weight => write!(f, "weight {weight} more is ready, of {}", names(self.unready))?,
        }
        if !self.unanswered.is_empty() {
            write!(f, " (no answer at the new address of {})", names(self.unanswered))?;
        }
        Ok(())
    }
}

/// What a node counts its events by, and folds their log lines by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic {
    /// The [name](Event::name) of the event.
    pub event: &'static str,
    /// The name of the leader, validator or peer that it is about, if any.
    pub validator: Option<String>,
    /// The [name](crate::TimeoutReason::name) of a timeout's reason.
    pub reason: Option<&'static str>,
}

impl Topic {
    pub(crate) fn of(event: &Event, committee: &Committee) -> Self {
        let member = |index: &ValidatorIndex| Some(committee.validator(*index).name.clone());
        let validator = match event {
            Event::ViewTimedOut { leader: one, .. }
            | Event::ProposalMissed { validator: one, .. }
            | Event::Suspended { validator: one, .. }
            | Event::Resumed { validator: one, .. }
            | Event::PeerConnected(one)
            | Event::PeerLost(one)
            | Event::BadMessage { peer: one, .. } => member(one),
            Event::Equivocation(evidence) => member(&evidence.offender),
            Event::LateEquivocation { committee, evidence } => {
                Some(committee.validator(evidence.offender).name.clone())
            }
            Event::Guest { name, .. } | Event::BadGuestMessage { name, .. } => Some(name.clone()),
            _ => None,
        };
        let reason = match event {
            Event::ViewTimedOut { reason, .. } => Some(reason.name()),
            _ => None,
        };
        Self { event: event.name(), validator, reason }
    }
}
