//! The figures of a run. This is also the JSON, in which a figure that is not known is `null`.

mod outages;
mod window;
mod wire;

use serde::Serialize;

use self::outages::{Outage, Phase};
use super::args::Args;
use super::record::{Event, Mark, Record, Sample, Usage};
pub use window::{Latency, Window};
pub use wire::Wire;

/// The share of the offered rate that counts as keeping up. The rest allows for what is in flight.
const KEEPING_UP: f64 = 0.97;
const POINTS_A_SECOND: u32 = 4;

#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub validators: usize,
    /// Rates are of all together. Blocks, timeouts and suspensions are those of the first.
    pub shards: u16,
    pub transaction_bytes: u32,
    pub seconds: u32,
    pub offered_rate: u32,
    /// Whether it kept up, and committed every transaction.
    pub sustained: bool,
    #[serde(flatten)]
    pub whole: Window,
    pub blocks_per_second: Option<f64>,
    /// The views that the first validator gave up on.
    pub timeouts: Option<u64>,
    pub suspensions: usize,
    /// Of all validators together.
    pub cpu_us_per_transaction: Option<f64>,
    pub generator_cpu_us_per_transaction: Option<f64>,
    /// Their mean, in percent of one core.
    pub cpu_percent_per_validator: Option<f64>,
    /// Of the validator that had the most.
    pub peak_memory_bytes: Option<u64>,
    /// Resident at the end, in the validator that had the most.
    pub memory_bytes: Option<u64>,
    /// Of all validators together.
    pub written_bytes: Option<u64>,
    /// Known only with `--delay`, `--loss` or `--bandwidth`.
    pub wire: Option<Wire>,
    pub outages: Vec<Outage>,
    pub phases: Vec<Phase>,
    pub events: Vec<Mark>,
    pub timeline: Vec<Point>,
    pub without_suspension: Option<Box<Report>>,
}

/// The commits acknowledged since the point before.
#[derive(Serialize)]
pub struct Point {
    pub second: f64,
    pub rate: f64,
    pub latency_ms: Option<Latency>,
    /// Of the validator that has the most.
    pub memory_bytes: Option<u64>,
}

impl Report {
    pub fn new(args: &Args, record: &Record) -> Self {
        let end = f64::from(args.seconds);
        let whole = Window::new(record, 0.0..end);
        let progress = ends(&record.progress, |seen| seen.at, end);
        let samples = ends(&record.samples, |sample| sample.at, end);
        let cores = |of: fn(&Sample) -> Option<Usage>| {
            let (a, b) = samples?;
            Some((of(b)?.cpu_seconds - of(a)?.cpu_seconds) / (b.at - a.at))
        };
        let per_transaction = |cores: f64| (whole.rate > 0.0).then(|| cores * 1e6 / whole.rate);
        let validators = cores(|sample| sample.validators);
        let used = samples.and_then(|(a, b)| a.validators.zip(b.validators));
        Self {
            version: 1,
            validators: record.validators,
            shards: args.shards,
            transaction_bytes: args.size,
            seconds: args.seconds,
            offered_rate: args.rate,
            sustained: whole.pushed_back + whole.unanswered == 0
                // One that ends just after the window is much of a low rate.
                && whole.rate + 1.0 / end >= KEEPING_UP * record.pace.rate,
            blocks_per_second: progress
                .map(|(a, b)| b.height.saturating_sub(a.height) as f64 / (b.at - a.at)),
            timeouts: progress.map(|(a, b)| b.timeouts.saturating_sub(a.timeouts)),
            suspensions: record.marks.iter().filter(|mark| mark.event == Event::Suspend).count(),
            cpu_us_per_transaction: validators.and_then(per_transaction),
            generator_cpu_us_per_transaction: cores(|one| one.generator).and_then(per_transaction),
            cpu_percent_per_validator: validators.map(|all| 100.0 * all / record.validators as f64),
            peak_memory_bytes: used.map(|(_, b)| b.peak_memory_bytes),
            memory_bytes: used.map(|(_, b)| b.memory_bytes),
            written_bytes: used.map(|(a, b)| b.written_bytes.saturating_sub(a.written_bytes)),
            wire: args.links.summary().zip(samples).and_then(|(links, samples)| {
                Wire::new(links, samples, record.validators, whole.rate * f64::from(args.size))
            }),
            outages: outages::outages(record, args.victims.into(), end),
            phases: outages::phases(record, end),
            events: record.marks.clone(),
            timeline: (1..=args.seconds * POINTS_A_SECOND).map(|n| Point::new(record, n)).collect(),
            without_suspension: None,
            whole,
        }
    }
}

impl Point {
    fn new(record: &Record, number: u32) -> Self {
        let [from, to] = [number - 1, number].map(|n| f64::from(n) / f64::from(POINTS_A_SECOND));
        let earlier = &record.samples[..record.samples.partition_point(|sample| sample.at <= to)];
        Self {
            second: to,
            rate: window::rate(record, from..to),
            latency_ms: window::latency(record.pace, window::commits(record, from..to)),
            memory_bytes: earlier.last().and_then(|sample| Some(sample.validators?.memory_bytes)),
        }
    }
}

/// The two samples nearest to the start and to the end of the measurement, if they differ.
fn ends<T>(samples: &[T], at: impl Fn(&T) -> f64, end: f64) -> Option<(&T, &T)> {
    let nearest = |time: f64| {
        samples.iter().min_by(|a, b| (at(a) - time).abs().total_cmp(&(at(b) - time).abs()))
    };
    nearest(0.0).zip(nearest(end)).filter(|(a, b)| at(a) < at(b))
}
