//! What the links carried, against what they had to.

use serde::Serialize;

use crate::cli::subcommands::bench::links::Links;
use crate::cli::subcommands::bench::record::Sample;

/// Bytes are UDP payload, of all links together.
#[derive(Serialize)]
pub struct Wire {
    #[serde(flatten)]
    pub links: Links,
    pub sent_bytes_per_second: f64,
    /// The committed transactions, once for each validator but their author.
    pub payload_bytes_per_second: f64,
    pub sent_per_payload: Option<f64>,
    /// The payload, in percent of the capacity of all links.
    pub capacity_percent: Option<f64>,
    /// Lost at random or at a full queue, in percent of what was sent.
    pub dropped_percent: Option<f64>,
}

impl Wire {
    /// Between two samples, in which `committed` bytes a second were committed.
    pub fn new(
        links: Links,
        (first, last): (&Sample, &Sample),
        validators: usize,
        committed: f64,
    ) -> Option<Self> {
        let (before, after) = (first.traffic?, last.traffic?);
        let sent = (after.sent_bytes - before.sent_bytes) as f64;
        let dropped = (after.dropped_bytes - before.dropped_bytes) as f64;
        let (rate, payload) = (sent / (last.at - first.at), committed * (validators - 1) as f64);
        let ratio = |part: f64, whole: f64| (whole > 0.0).then(|| part / whole);
        let directions = (validators * (validators - 1)) as f64;
        Some(Self {
            links,
            sent_bytes_per_second: rate,
            payload_bytes_per_second: payload,
            sent_per_payload: ratio(rate, payload),
            capacity_percent: links
                .bits_per_second
                .and_then(|bits| ratio(100.0 * payload, directions * bits as f64 / 8.0)),
            dropped_percent: ratio(100.0 * dropped, sent),
        })
    }
}
