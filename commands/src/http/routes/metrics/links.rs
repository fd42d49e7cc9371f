//! The series of the links to validators.

use rota_engine::Validator;

use super::page::Page;
use crate::http::monitor::Process;

/// All shards share a link. Its key is a label, since two shards may give one name to two keys.
pub fn add(page: &mut Page, peer: &Validator, process: &Process) {
    let Some(link) = process.link_stats(peer) else { return };
    let at = &vec![("validator", peer.name.clone()), ("key", peer.key.to_string())];
    for (name, help, value) in [
        ("link_round_trip_seconds", "The smoothed round trip", link.round_trip.as_secs_f64()),
        (
            "link_min_round_trip_seconds",
            "The shortest round trip",
            link.min_round_trip.as_secs_f64(),
        ),
        ("link_loss_ratio", "The share of sent packets that was lost lately", link.loss),
        ("link_bytes_per_second", "What was delivered lately", link.bytes_per_second as f64),
        ("link_queued_bytes", "What waits to be sent or acknowledged", link.queued_bytes as f64),
        (
            "link_window_bytes",
            "What congestion control lets be in flight",
            link.window_bytes as f64,
        ),
    ] {
        page.gauge(name, help, at, value);
    }
    page.count("link_sent_bytes", "UDP payload sent", at, link.sent_bytes);
    page.count("link_received_bytes", "UDP payload received", at, link.received_bytes);
    page.count("link_lost_bytes", "UDP payload sent and lost", at, link.lost_bytes);
}
