//! A report for people.

use bytesize::ByteSize;

use super::links::Links;
use super::report::{Latency, Report, Window, Wire};
use crate::cli::support::output::table;

pub fn text(report: &Report) -> String {
    let Report { validators, transaction_bytes, offered_rate, seconds, .. } = report;
    let shards = match report.shards {
        1 => String::new(),
        count => format!(" in {count} shards (blocks, timeouts and suspensions are shard 0's)"),
    };
    let mut text = format!(
        "{validators} validators{shards}, {offered_rate} tx/s of {transaction_bytes} bytes offered \
         for {seconds} s{}\n\n{}",
        report.wire.as_ref().map(|wire| links(wire.links)).unwrap_or_default(),
        figures(report)
    );
    if let Some(other) = &report.without_suspension {
        text += &format!("\n\nThe same with suspension off\n\n{}", figures(other));
    }
    text
}

/// One step of the search for the highest rate.
pub fn verdict(report: &Report) -> String {
    let Report { offered_rate, seconds, whole: Window { rate, pushed_back, .. }, .. } = report;
    let verdict = if report.sustained { "sustained" } else { "not sustained" };
    format!(
        "{offered_rate} tx/s for {seconds} s: {verdict} ({rate:.0} tx/s committed, {pushed_back} \
         pushed back)"
    )
}

fn figures(report: &Report) -> String {
    let whole = &report.whole;
    let [mean, p50, p99] = latencies(whole.latency_ms);
    let mut rows = vec![
        ("rate", format!("{:.0} tx/s", whole.rate)),
        ("latency, mean", mean),
        ("latency, p50", p50),
        ("latency, p99", p99),
        ("pushed back", whole.pushed_back.to_string()),
        ("unanswered", whole.unanswered.to_string()),
        ("blocks a second", number(report.blocks_per_second, "")),
        ("timeouts", report.timeouts.map_or("-".into(), |count| count.to_string())),
        ("suspensions", report.suspensions.to_string()),
        ("CPU a transaction, validators", number(report.cpu_us_per_transaction, " µs")),
        ("CPU a transaction, generator", number(report.generator_cpu_us_per_transaction, " µs")),
        ("CPU a validator", number(report.cpu_percent_per_validator, "% of a core")),
        ("peak memory of a validator", bytes(report.peak_memory_bytes)),
        ("memory of a validator at the end", bytes(report.memory_bytes)),
        ("written by all validators", bytes(report.written_bytes)),
    ];
    if let Some(Wire {
        sent_bytes_per_second,
        sent_per_payload,
        capacity_percent,
        dropped_percent,
        ..
    }) = report.wire
    {
        rows.extend([
            ("on the wire, all links", number(Some(sent_bytes_per_second * 8e-6), " Mbit/s")),
            ("on the wire, against payload", number(sent_per_payload, " times")),
            ("payload, against capacity", number(capacity_percent, "%")),
            ("dropped on the links", number(dropped_percent, "%")),
        ]);
    }
    for outage in &report.outages {
        rows.push(("kill to full rate", number(outage.seconds_to_full_rate, " s")));
        rows.push(("restart to caught up", number(outage.seconds_to_catch_up, " s")));
        rows.push(("catch-up speed", number(outage.catch_up_speed, " times the load")));
    }
    let summary = table(rows.into_iter().map(|(name, value)| [name.into(), value]));
    if report.phases.len() < 2 {
        return summary;
    }
    let header = ["SECONDS", "AFTER", "TX/S", "MEAN", "P50", "P99"].map(String::from);
    let phases = report.phases.iter().map(|phase| {
        let [mean, p50, p99] = latencies(phase.window.latency_ms);
        let time = format!("{:.1} to {:.1}", phase.from_second, phase.to_second);
        let after = phase.after.map_or("warm-up", |event| event.label());
        [time, after.into(), format!("{:.0}", phase.window.rate), mean, p50, p99]
    });
    format!("{summary}\n\n{}", table([header].into_iter().chain(phases)))
}

fn links(Links { delay_ms, loss_percent, bits_per_second }: Links) -> String {
    let capacity = bits_per_second.map(|bits| format!("{} Mbit/s each way", bits as f64 / 1e6));
    let capacity = capacity.unwrap_or("no limit".into());
    format!("\nlinks of {delay_ms} ms one way, with {loss_percent}% loss and {capacity}")
}

pub fn latencies(latency_ms: Option<Latency>) -> [String; 3] {
    let values = latency_ms.map_or([None; 3], |ms| [ms.mean, ms.p50, ms.p99].map(Some));
    values.map(|value| number(value, " ms"))
}

pub fn bytes(bytes: Option<u64>) -> String {
    bytes.map_or("-".into(), |bytes| ByteSize(bytes).to_string())
}

pub fn number(value: Option<f64>, unit: &str) -> String {
    value.map_or("-".into(), |value| format!("{value:.2}{unit}"))
}
