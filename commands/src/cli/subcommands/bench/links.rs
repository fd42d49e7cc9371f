//! Far, lossy and thin links between the benchmark's own validators.

use std::fs;
use std::time::Duration;

use rota_transport::relay::{Conditions, Relay};
use serde::Serialize;

use crate::cli::support::cluster::Cluster;
use crate::cli::support::failure::{Attempt, Result};
use crate::cli::support::units;
use crate::config::NODE_FILE;

// Beyond these, validators with default settings may never link or commit.
const MOST_DELAY: Duration = Duration::from_millis(500);
const MOST_LOSS: f64 = 0.2;
const LEAST_BITS_PER_SECOND: u64 = 100_000;

/// Each applies to both directions of every link.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct LinkArgs {
    /// The one-way delay of each link between validators, such as 50ms
    #[arg(long, value_name = "TIME", value_parser = delay)]
    delay: Option<Duration>,
    /// The share of packets that each link loses at random, such as 1%
    #[arg(long, value_name = "PERCENT", value_parser = loss)]
    loss: Option<f64>,
    /// The capacity of each direction of each link, such as 20Mbit. It has a queue of 100ms
    #[arg(long, value_name = "RATE", value_parser = bandwidth)]
    bandwidth: Option<u64>,
}

/// The links, as the report states them.
#[derive(Clone, Copy, Serialize)]
pub struct Links {
    pub delay_ms: f64,
    pub loss_percent: f64,
    pub bits_per_second: Option<u64>,
}

impl LinkArgs {
    /// `None` if validators are to reach each other directly.
    fn conditions(self) -> Option<Conditions> {
        (self.delay.is_some() || self.loss.is_some() || self.bandwidth.is_some()).then(|| {
            Conditions {
                delay: self.delay.unwrap_or_default(),
                loss: self.loss.unwrap_or_default(),
                bits_per_second: self.bandwidth,
                ..Conditions::default()
            }
        })
    }

    pub fn summary(self) -> Option<Links> {
        self.conditions().map(|Conditions { delay, loss, bits_per_second, .. }| Links {
            delay_ms: delay.as_micros() as f64 / 1e3,
            loss_percent: (loss * 1e8).round() / 1e6,
            bits_per_second,
        })
    }

    /// Starts a relay if one is asked for, and has the `count` validators of `cluster` use it.
    pub fn install(self, cluster: &Cluster, count: usize) -> Result<Option<Relay>> {
        let Some(conditions) = self.conditions() else { return Ok(None) };
        let members: Vec<_> = (0..count).map(|node| cluster.member(node)).collect();
        let addresses: Vec<_> = members.iter().map(|member| member.address).collect();
        let relay = Relay::start(&addresses, |_, _| conditions).to("start the relay")?;
        for (me, member) in members.iter().enumerate() {
            let path = member.home.join(NODE_FILE);
            let mut text = fs::read_to_string(&path).to("read a validator's settings")?;
            text += "\n[addresses]\n";
            for (node, other) in members.iter().enumerate().filter(|(node, _)| *node != me) {
                text += &format!("{} = \"{}\"\n", other.name, relay.address(node));
            }
            fs::write(&path, text).to("write a validator's settings")?;
        }
        Ok(Some(relay))
    }
}

fn delay(text: &str) -> Result<Duration, String> {
    let delay = units::time(text)?;
    (delay <= MOST_DELAY).then_some(delay).ok_or(format!("the most is {MOST_DELAY:?}"))
}

fn loss(text: &str) -> Result<f64, String> {
    let loss = units::share(text)?;
    (loss <= MOST_LOSS).then_some(loss).ok_or(format!("the most is {}%", MOST_LOSS * 100.0))
}

fn bandwidth(text: &str) -> Result<u64, String> {
    let rate = units::bits_per_second(text)?;
    let least = || format!("the least is {}kbit", LEAST_BITS_PER_SECOND / 1000);
    (rate >= LEAST_BITS_PER_SECOND).then_some(rate).ok_or_else(least)
}
