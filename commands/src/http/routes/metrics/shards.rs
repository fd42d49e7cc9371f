//! The series of one shard.

use std::collections::BTreeMap;

use rota_engine::{PendingChange, Shard, Status, Topic};

use super::page::{Labels, Page};
use crate::http::monitor::Process;

/// Their counts are shown from zero, since Prometheus sees no rise in a series' first sample.
const ALARMS: [&str; 13] = [
    "record_damaged",
    "record_repaired",
    "results_differ",
    "signer_failed",
    "slow_application",
    "slow_disk",
    "snapshot_failed",
    "snapshot_too_large",
    "snapshot_unendorsed",
    "stalled",
    "timeout_too_short",
    "unknown_signature",
    "wrong_clock",
];
const VALIDATOR_ALARMS: [&str; 5] =
    ["equivocation", "peer_lost", "proposal_missed", "resumed", "suspended"];

/// What a node says of itself.
pub struct Reading {
    pub status: Status,
    pub counts: BTreeMap<Topic, u64>,
    pub change: Option<PendingChange>,
}

/// `read` is `None` if the node did not answer.
pub fn add(page: &mut Page, shard: Shard, read: Option<Reading>, process: &Process) {
    page.gauge(
        "up",
        "Whether the shard's node answers",
        &labels(shard, []),
        u8::from(read.is_some()),
    );
    if let Some(Reading { status, counts, change }) = read {
        let help = "Whether a change of committee has yet to take effect";
        page.gauge("change_waiting", help, &labels(shard, []), u8::from(change.is_some()));
        add_node(page, shard, &status);
        add_validators(page, shard, &status, process);
        add_events(page, shard, &status, counts);
    }
}

fn labels<const N: usize>(shard: Shard, more: [(&'static str, Option<&str>); N]) -> Labels {
    let more = more.into_iter().filter_map(|(name, value)| Some((name, value?.to_owned())));
    [("shard", shard.to_string())].into_iter().chain(more).collect()
}

fn add_node(page: &mut Page, shard: Shard, status: &Status) {
    let (at, committee) = (&labels(shard, []), &status.committee);
    let members = committee.spec().validators.iter().zip(&status.validators);
    let linked = members.filter(|(_, seen)| seen.connected).map(|(one, _)| one.weight.0).sum();
    let is_suspended =
        status.index.is_some_and(|me| status.validators[me.get()].standing.suspended);
    for (name, help, value) in [
        ("epoch", "The committee's term", committee.epoch().0),
        ("view", "The view that the node is in", status.view.0),
        ("height", "The last committed block", status.height.0),
        ("applied_height", "The last block that the application has run", status.applied.0),
        ("oldest_height", "The first block that is still held", status.oldest.0),
        ("healthy", "Whether it can serve clients", status.healthy.into()),
        ("catching_up", "Whether it is well behind", status.catching_up.into()),
        ("member", "Whether it is in the committee", status.index.is_some().into()),
        ("signing", "Whether it is a member that may sign", status.signing.into()),
        ("suspended", "Whether this node's own turns are skipped", is_suspended.into()),
        ("linked_weight", "The weight of the validators with a link, itself included", linked),
        ("quorum_weight", "The weight that a quorum needs", committee.quorum().0),
    ] {
        page.gauge(name, help, at, value as f64);
    }
    if let Some(since) = status.since_commit {
        page.gauge(
            "since_commit_seconds",
            "The time since the last commit",
            at,
            since.as_secs_f64(),
        );
    }
    page.count("transactions", "Transactions in committed blocks", at, status.transactions);
}

fn add_validators(page: &mut Page, shard: Shard, status: &Status, process: &Process) {
    for (member, seen) in status.committee.spec().validators.iter().zip(&status.validators) {
        let (at, row) = (&labels(shard, [("validator", Some(&member.name))]), seen.standing);
        // While it is suspended, `missed` counts down the votes that it owes (L3).
        let (missed, owed) = if row.suspended { (0, row.missed) } else { (row.missed, 0) };
        for (name, help, value) in [
            ("validator_connected", "Whether there is a link to it", seen.connected.into()),
            ("validator_suspended", "Whether its turns are skipped", row.suspended.into()),
            ("validator_misses", "The misses that count towards its suspension", missed),
            ("validator_votes_owed", "The votes that will end its suspension", owed),
        ] {
            page.gauge(name, help, at, value);
        }
        if let Some(time) = process.round_trip(member) {
            let help = "The round-trip time of the link to it";
            page.gauge("validator_round_trip_seconds", help, at, time.as_secs_f64());
        }
        let help = "Its messages that were dropped as malformed or false";
        page.count("validator_bad_messages", help, at, seen.bad_messages);
    }
}

fn add_events(page: &mut Page, shard: Shard, status: &Status, counts: BTreeMap<Topic, u64>) {
    let zero = |event, validator| (Topic { event, validator, reason: None }, 0);
    let members = status.committee.spec().validators.iter();
    let zeros = members
        .flat_map(|one| VALIDATOR_ALARMS.map(|event| zero(event, Some(one.name.clone()))))
        .chain(ALARMS.map(|event| zero(event, None)));
    for (Topic { event, validator, reason }, count) in zeros.chain(counts) {
        let at = [("event", Some(event)), ("validator", validator.as_deref()), ("reason", reason)];
        page.count("events", "Events, named as in the log", &labels(shard, at), count);
    }
}
