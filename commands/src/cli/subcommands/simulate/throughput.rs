//! What became of the load, and how full the links were.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::load::Clients;
use super::network::Network;
use crate::cli::support::output;
use crate::sim::Simulation;
use crate::{Lane, SubmitError};

#[derive(Default, Serialize)]
pub struct Throughput {
    offered_rate: u64,
    /// Receipts a second, without the first fifth of the run, in which the queues fill.
    rate: f64,
    /// From a submission to its receipt.
    latency: Option<Latency>,
    committed: u64,
    /// Those that found the validator's queue full.
    refused: u64,
    /// Those whose outcome an outage hid, or for which no validator was up.
    failed: u64,
    /// Those that still waited at the end.
    unanswered: u64,
}

/// In seconds.
#[derive(Serialize)]
struct Latency {
    p50: f64,
    p99: f64,
    max: f64,
}

impl Throughput {
    pub fn new(simulation: &Simulation, clients: &Clients, offered_rate: u64) -> Self {
        let mut figures = Self { offered_rate, ..Self::default() };
        let mut millis = Histogram::<u64>::new(3).expect("it can keep 3 digits");
        let (warm, mut counted) = (simulation.now() / 5, 0);
        for one in &clients.submitted {
            match simulation.outcome(one.id) {
                Some((at, Ok(_))) => {
                    let waited = (*at - one.at).as_millis() as u64;
                    millis.record_n(waited, one.count).expect("it grows as needed");
                    counted += one.count * u64::from(*at > warm);
                    figures.committed += one.count;
                }
                Some((_, Err(SubmitError::QueueFull))) => figures.refused += one.count,
                Some(_) => {}
                None => figures.unanswered += one.count,
            }
        }
        figures.failed = clients.offered - figures.committed - figures.refused - figures.unanswered;
        figures.rate = (per_second(counted, simulation.now() - warm) * 10.0).round() / 10.0;
        let quantile = |share| millis.value_at_quantile(share) as f64 / 1e3;
        figures.latency = (!millis.is_empty()).then(|| Latency {
            p50: quantile(0.5),
            p99: quantile(0.99),
            max: quantile(1.0),
        });
        figures
    }

    pub fn text(&self) -> String {
        let Self { offered_rate, rate, committed, refused, failed, unanswered, .. } = self;
        let latency = self.latency.as_ref().map_or("none".into(), |Latency { p50, p99, max }| {
            format!("median {p50} s, 99th percentile {p99} s, longest {max} s")
        });
        format!(
            "rate: {rate} of {offered_rate} transactions a second\nlatency: {latency}\n\
             transactions: {committed} committed, {refused} refused, {failed} failed, \
             {unanswered} unanswered"
        )
    }
}

/// What one validator sent, over the whole run.
#[derive(Serialize)]
pub struct LinkUse {
    validator: String,
    bits_per_second: u64,
    percent_of_uplink: Option<u64>,
    busiest_link_to: String,
    busiest_link_bits_per_second: u64,
    percent_of_bandwidth: Option<u64>,
}

impl LinkUse {
    pub fn of_all(simulation: &Simulation, network: &Network) -> Vec<Self> {
        let validators = &simulation.committee().spec().validators;
        // What still waits in a queue has not used the link.
        let bytes = match network.capacity() {
            Some(_) => Simulation::bytes_arrived,
            None => Simulation::bytes_sent,
        };
        let percent = |bits: u64, limit: Option<u64>| limit.map(|limit| bits * 100 / limit);
        let of = |from: usize| {
            let links = (0..validators.len()).filter(|to| *to != from).map(|to| {
                let sent = Lane::ALL.map(|lane| bytes(simulation, from, to, lane));
                (per_second(sent.iter().sum::<u64>() * 8, simulation.now()) as u64, to)
            });
            let (total, (most, to)) = (links.clone().map(|(bits, _)| bits).sum(), links.max()?);
            Some(Self {
                validator: validators[from].name.clone(),
                bits_per_second: total,
                percent_of_uplink: percent(total, network.uplink),
                busiest_link_to: validators[to].name.clone(),
                busiest_link_bits_per_second: most,
                percent_of_bandwidth: percent(most, network.bandwidth),
            })
        };
        (0..validators.len()).filter_map(of).collect()
    }

    pub fn table(all: &[Self]) -> String {
        let rate = |bits: u64, percent: Option<u64>| {
            let share = percent.map(|percent| format!(" ({percent}%)")).unwrap_or_default();
            format!("{:.2} Mbit/s{share}", bits as f64 / 1e6)
        };
        let rows = all.iter().map(|one| {
            [
                one.validator.clone(),
                rate(one.bits_per_second, one.percent_of_uplink),
                one.busiest_link_to.clone(),
                rate(one.busiest_link_bits_per_second, one.percent_of_bandwidth),
            ]
        });
        let header = ["VALIDATOR", "SENDS", "BUSIEST LINK TO", "CARRIES"].map(String::from);
        output::table([header].into_iter().chain(rows))
    }
}

fn per_second(count: u64, time: Duration) -> f64 {
    if time.is_zero() { 0.0 } else { count as f64 / time.as_secs_f64() }
}
