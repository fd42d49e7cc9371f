//! Rate and latency over a stretch of a run.

use std::ops::Range;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::cli::subcommands::bench::record::{Answer, Outcome, Pace, Record};

/// Transactions that were due within this many seconds, in one request, are timed together.
const GRAIN: f64 = 0.0001;

/// From when a transaction was due until its commit was acknowledged.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    pub mean: f64,
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

impl Latency {
    pub fn of(micros: &Histogram<u64>) -> Option<Self> {
        let quantile = |share| micros.value_at_quantile(share) as f64 / 1e3;
        (!micros.is_empty()).then(|| Self {
            mean: micros.mean() / 1e3,
            p50: quantile(0.5),
            p99: quantile(0.99),
            max: quantile(1.0),
        })
    }
}

#[derive(Serialize)]
pub struct Window {
    /// Commits acknowledged in the window, a second.
    pub rate: f64,
    /// This and the counts are of the transactions due in the window, whenever they were answered.
    pub latency_ms: Option<Latency>,
    pub committed: u64,
    pub pushed_back: u64,
    /// Never sent, lost with a connection, or not answered in time.
    pub unanswered: u64,
}

impl Window {
    pub fn new(record: &Record, time: Range<f64>) -> Self {
        let due = record.pace.count_before(time.start)..record.pace.count_before(time.end);
        let with = |outcome| {
            let answers = record.answers.iter().filter(move |answer| answer.outcome == outcome);
            answers.map(|Answer { numbers, at, .. }| {
                (numbers.start.max(due.start)..numbers.end.min(due.end), *at)
            })
        };
        let count =
            |outcome| with(outcome).map(|(n, _)| n.end.saturating_sub(n.start)).sum::<u64>();
        let (committed, pushed_back) = (count(Outcome::Committed), count(Outcome::PushedBack));
        Self {
            rate: rate(record, time),
            latency_ms: latency(record.pace, with(Outcome::Committed)),
            committed,
            pushed_back,
            unanswered: due.end - due.start - committed - pushed_back,
        }
    }
}

/// The commits acknowledged in `time`: their numbers, and when.
pub fn commits(record: &Record, time: Range<f64>) -> impl Iterator<Item = (Range<u64>, f64)> {
    let place = |time| record.answers.partition_point(|answer| answer.at < time);
    let answers = record.answers[place(time.start)..place(time.end)].iter();
    answers.filter(|one| one.outcome == Outcome::Committed).map(|one| (one.numbers.clone(), one.at))
}

pub fn rate(record: &Record, time: Range<f64>) -> f64 {
    let count: u64 = commits(record, time.clone()).map(|(n, _)| n.end - n.start).sum();
    count as f64 / (time.end - time.start)
}

pub fn latency(pace: Pace, commits: impl Iterator<Item = (Range<u64>, f64)>) -> Option<Latency> {
    let mut micros = Histogram::<u64>::new(3).expect("it can keep 3 digits");
    let group = ((pace.rate * GRAIN) as u64).max(1);
    for (numbers, at) in commits {
        for first in numbers.clone().step_by(group as usize) {
            let count = group.min(numbers.end - first);
            let waited = (at - pace.due(first + count / 2)) * 1e6;
            micros.record_n(waited.round() as u64, count).expect("it grows as needed");
        }
    }
    Latency::of(&micros)
}
