//! Phrases for log lines.

use std::time::Duration;

use crate::api::TimeoutReason;
use crate::chain::Standing;
use crate::committee::Committee;
use crate::primitives::{Height, Members, ValidatorIndex};
use crate::types::EvidenceKind;

pub(super) fn seconds(time: Duration) -> String {
    match time.as_millis() {
        millis @ ..1000 => format!("{millis} ms"),
        _ => format!("{:.1} s", time.as_secs_f64()),
    }
}

pub(super) fn cause(reason: &TimeoutReason, names: impl Fn(&Members) -> String) -> String {
    match reason {
        TimeoutReason::NoProposal => "no proposal came".into(),
        TimeoutReason::InvalidProposal(rule) => format!("the proposal breaks a rule: {rule}"),
        TimeoutReason::MissingParent => "this node lacks the block before it".into(),
        TimeoutReason::MissingBatches => "the proposal names batches that did not come".into(),
        TimeoutReason::UnconfirmedResult => {
            "too few reached the proposal's execution result".into()
        }
        TimeoutReason::TimestampAhead => "the proposal's time is ahead of this node's clock".into(),
        TimeoutReason::TimestampBehind => "the proposal's time is far behind the clocks".into(),
        TimeoutReason::LeaderSilent => "the leader is silent, so no proposal will come".into(),
        TimeoutReason::LeaderStopped => "the leader has stopped, so no proposal will come".into(),
        TimeoutReason::LeaderSlow => "the leader is too slow: it has used up its time".into(),
        TimeoutReason::TooFewVotes(silent) => format!("no vote came from {}", names(silent)),
    }
}

/// A clause for each suspended validator.
pub(super) fn standings(
    committee: &Committee,
    me: Option<ValidatorIndex>,
    suspended: &[(ValidatorIndex, Standing)],
) -> String {
    let clause = |(validator, Standing { missed, debt, .. }): &(ValidatorIndex, Standing)| {
        let name = &committee.validator(*validator).name;
        let own = if Some(*validator) == me { " (this node)" } else { "" };
        format!("; {name}{own} is suspended and owes {missed} of {debt} votes")
    };
    suspended.iter().map(clause).collect()
}

pub(super) fn role(kind: EvidenceKind) -> &'static str {
    match kind {
        EvidenceKind::Proposals => "proposals",
        EvidenceKind::Votes => "votes",
    }
}

pub(super) fn stored(height: Height, chunk: Option<u32>) -> String {
    match chunk {
        Some(index) => format!("chunk {index} of the snapshot at height {height}"),
        None => format!("the block at height {height}"),
    }
}
