//! The figures of a key-value run. This is also the JSON, in which an unknown figure is `null`.

use serde::Serialize;

use super::load::Tally;
use crate::cli::subcommands::bench::args::{Args, Workload};
use crate::cli::subcommands::bench::record::Sample;
use crate::cli::subcommands::bench::report::Latency;
use crate::cli::subcommands::bench::table::{bytes, latencies, number};
use crate::cli::support::output::table;

const KEY_BYTES: u64 = 16;

#[derive(Serialize)]
pub struct Report {
    version: u32,
    workload: Workload,
    connections: u16,
    value_bytes: u32,
    seconds: u32,
    /// How many had been put by the end.
    keys: u64,
    /// Successful requests a second.
    rate: f64,
    latency_ms: Option<Latency>,
    refused: u64,
    /// Of all validators together.
    cpu_us_per_request: Option<f64>,
    generator_cpu_us_per_request: Option<f64>,
    /// By all validators together, to their journals and their stores.
    written_bytes_per_request: Option<f64>,
    /// Of the validator that had the most.
    peak_memory_bytes: Option<u64>,
    /// The keys and values.
    live_bytes: u64,
    /// What the first validator's store holds on disk.
    store_bytes: Option<u64>,
}

impl Report {
    pub fn new(
        args: &Args,
        workload: Workload,
        tally: &Tally,
        [first, last]: [Sample; 2],
        keys: u64,
        store_bytes: Option<u64>,
    ) -> Self {
        let count = tally.micros.len() as f64;
        let each = |amount: f64| (count > 0.0).then(|| amount / count);
        let (validators, generator) =
            (first.validators.zip(last.validators), first.generator.zip(last.generator));
        let [cpu_us_per_request, generator_cpu_us_per_request] = [validators, generator]
            .map(|used| used.and_then(|(a, b)| each((b.cpu_seconds - a.cpu_seconds) * 1e6)));
        Self {
            version: 1,
            workload,
            connections: args.connections,
            value_bytes: args.size,
            seconds: args.seconds,
            keys,
            rate: count / (last.at - first.at),
            latency_ms: Latency::of(&tally.micros),
            refused: tally.refused,
            cpu_us_per_request,
            generator_cpu_us_per_request,
            written_bytes_per_request: validators
                .and_then(|(a, b)| each(b.written_bytes.saturating_sub(a.written_bytes) as f64)),
            peak_memory_bytes: last.validators.map(|used| used.peak_memory_bytes),
            live_bytes: keys * (KEY_BYTES + u64::from(args.size)),
            store_bytes,
        }
    }

    pub fn text(&self) -> String {
        let Self { connections, value_bytes, seconds, keys, .. } = self;
        let [mean, p50, p99] = latencies(self.latency_ms);
        let rows = [
            ("rate", format!("{:.0} a second", self.rate)),
            ("latency, mean", mean),
            ("latency, p50", p50),
            ("latency, p99", p99),
            ("refused", self.refused.to_string()),
            ("CPU a request, validators", number(self.cpu_us_per_request, " µs")),
            ("CPU a request, generator", number(self.generator_cpu_us_per_request, " µs")),
            ("written a request, validators", number(self.written_bytes_per_request, " B")),
            ("peak memory of a validator", bytes(self.peak_memory_bytes)),
            ("keys and values", format!("{} in {keys} keys", bytes(Some(self.live_bytes)))),
            ("a validator's store on disk", bytes(self.store_bytes)),
        ];
        format!(
            "{} of {value_bytes} bytes on {connections} connections for {seconds} s\n\n{}",
            if self.workload == Workload::Put { "puts" } else { "gets" },
            table(rows.map(|(name, value)| [name.into(), value]))
        )
    }
}
