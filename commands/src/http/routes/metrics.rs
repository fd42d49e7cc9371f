//! `GET /metrics`. Each scrape reads the nodes' own status and counts, so nothing here can lag.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use rota_engine::{NodeError, Shard, Status, Topic, Validator};

use crate::http::monitor::Process;
use crate::http::support::api::Api;

/// Their counts are shown from zero, since Prometheus sees no rise in a series' first sample.
const ALARMS: [&str; 7] = [
    "slow_application",
    "slow_disk",
    "snapshot_too_large",
    "stalled",
    "timeout_too_short",
    "unknown_signature",
    "wrong_clock",
];
const VALIDATOR_ALARMS: [&str; 5] =
    ["equivocation", "peer_lost", "proposal_missed", "resumed", "suspended"];

type Labels = Vec<(&'static str, String)>;

pub(super) async fn get(State(api): State<Arc<Api>>) -> impl IntoResponse {
    let (mut page, mut peers) = (Page::default(), BTreeMap::new());
    for (shard, node) in api.nodes.all() {
        let read = async { Ok::<_, NodeError>((api.status(&node).await?, node.counts().await?)) };
        let read = api.in_time(read).await.ok();
        page.gauge(
            "up",
            "Whether the shard's node answers",
            &labels(shard, []),
            u8::from(read.is_some()),
        );
        if let Some((status, counts)) = read {
            page.add_node(shard, &status);
            page.add_validators(shard, &status, &api.process);
            page.add_events(shard, &status, counts);
            for member in &status.committee.spec().validators {
                peers.entry(member.key).or_insert_with(|| member.clone());
            }
        }
    }
    peers.values().for_each(|peer| page.add_link(peer, &api.process));
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], page.text())
}

/// The encoder writes a label's value as it is given.
fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

fn labels<const N: usize>(shard: Shard, more: [(&'static str, Option<&str>); N]) -> Labels {
    let more = more.into_iter().filter_map(|(name, value)| Some((name, escape(value?))));
    [("shard", shard.to_string())].into_iter().chain(more).collect()
}

/// Families by name and help.
#[derive(Default)]
struct Page {
    gauges: BTreeMap<[&'static str; 2], Family<Labels, Gauge<f64, AtomicU64>>>,
    counters: BTreeMap<[&'static str; 2], Family<Labels, Counter>>,
}

impl Page {
    fn gauge(
        &mut self,
        name: &'static str,
        help: &'static str,
        at: &Labels,
        value: impl Into<f64>,
    ) {
        self.gauges.entry([name, help]).or_default().get_or_create(at).set(value.into());
    }

    fn count(&mut self, name: &'static str, help: &'static str, at: &Labels, value: u64) {
        self.counters.entry([name, help]).or_default().get_or_create(at).inc_by(value);
    }

    fn add_node(&mut self, shard: Shard, status: &Status) {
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
            ("healthy", "Whether it has committed lately", status.healthy.into()),
            ("catching_up", "Whether it is well behind", status.catching_up.into()),
            ("member", "Whether it is in the committee", status.index.is_some().into()),
            ("signing", "Whether it is a member that may sign", status.signing.into()),
            ("suspended", "Whether this node's own turns are skipped", is_suspended.into()),
            ("linked_weight", "The weight of the validators with a link, itself included", linked),
            ("quorum_weight", "The weight that a quorum needs", committee.quorum().0),
        ] {
            self.gauge(name, help, at, value as f64);
        }
        if let Some(since) = status.since_commit {
            self.gauge(
                "since_commit_seconds",
                "The time since the last commit",
                at,
                since.as_secs_f64(),
            );
        }
        self.count("transactions", "Transactions in committed blocks", at, status.transactions);
    }

    fn add_validators(&mut self, shard: Shard, status: &Status, process: &Process) {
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
                self.gauge(name, help, at, value);
            }
            if let Some(time) = process.round_trip(member) {
                let help = "The round-trip time of the link to it";
                self.gauge("validator_round_trip_seconds", help, at, time.as_secs_f64());
            }
            let help = "Its messages that were dropped as malformed or false";
            self.count("validator_bad_messages", help, at, seen.bad_messages);
        }
    }

    /// All shards share a link. Its key is a label, since two shards may give one name to two keys.
    fn add_link(&mut self, peer: &Validator, process: &Process) {
        let Some(link) = process.link_stats(peer) else { return };
        let at = &vec![("validator", escape(&peer.name)), ("key", peer.key.to_string())];
        for (name, help, value) in [
            ("link_round_trip_seconds", "The smoothed round trip", link.round_trip.as_secs_f64()),
            (
                "link_min_round_trip_seconds",
                "The shortest round trip",
                link.min_round_trip.as_secs_f64(),
            ),
            ("link_loss_ratio", "The share of sent packets that was lost lately", link.loss),
            ("link_bytes_per_second", "What was delivered lately", link.bytes_per_second as f64),
            (
                "link_queued_bytes",
                "What waits to be sent or acknowledged",
                link.queued_bytes as f64,
            ),
            (
                "link_window_bytes",
                "What congestion control lets be in flight",
                link.window_bytes as f64,
            ),
        ] {
            self.gauge(name, help, at, value);
        }
        self.count("link_sent_bytes", "UDP payload sent", at, link.sent_bytes);
        self.count("link_received_bytes", "UDP payload received", at, link.received_bytes);
        self.count("link_lost_bytes", "UDP payload sent and lost", at, link.lost_bytes);
    }

    fn add_events(&mut self, shard: Shard, status: &Status, counts: BTreeMap<Topic, u64>) {
        let zero = |event, validator| (Topic { event, validator, reason: None }, 0);
        let members = status.committee.spec().validators.iter();
        let zeros = members
            .flat_map(|one| VALIDATOR_ALARMS.map(|event| zero(event, Some(one.name.clone()))))
            .chain(ALARMS.map(|event| zero(event, None)));
        for (Topic { event, validator, reason }, count) in zeros.chain(counts) {
            let at =
                [("event", Some(event)), ("validator", validator.as_deref()), ("reason", reason)];
            self.count("events", "Events, named as in the log", &labels(shard, at), count);
        }
    }

    fn text(self) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("rota"), String::new());
        self.gauges.into_iter().for_each(|([name, help], all)| registry.register(name, help, all));
        self.counters
            .into_iter()
            .for_each(|([name, help], all)| registry.register(name, help, all));
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("a string takes any text");
        text
    }
}
