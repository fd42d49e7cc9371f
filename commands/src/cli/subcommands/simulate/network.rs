//! The links between the simulated validators.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::delays::{self, Delays};
use super::error::SimulateError;
use crate::Committee;
use crate::cli::support::units::{bits_per_second, time};
use crate::sim::{Link, Simulation};

/// Room for a list of every pair in the largest committee.
const MAX_TABLE_BYTES: u64 = 8 << 20;

#[derive(clap::Args)]
pub struct NetworkArgs {
    /// The one-way delay between any two validators, at least 1ms
    #[arg(long, value_name = "TIME", default_value = "25ms", value_parser = time)]
    delay: Duration,
    /// A CSV table of one-way delays by validator name: a grid, or a list under from,to,delay
    #[arg(long, value_name = "FILE", conflicts_with = "delay")]
    delays: Option<PathBuf>,
    /// The most that is added to a message's delay at random
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = time)]
    jitter: Duration,
    /// The capacity of each direction of each link, such as 20Mbit
    #[arg(long, value_name = "RATE", value_parser = capacity)]
    bandwidth: Option<u64>,
    /// The capacity of all links from one validator together
    #[arg(long, value_name = "RATE", value_parser = capacity)]
    uplink: Option<u64>,
}

fn capacity(text: &str) -> Result<u64, String> {
    Some(bits_per_second(text)?).filter(|bits| *bits >= 1000).ok_or("the least is 1kbit".into())
}

pub struct Network {
    delays: Delays,
    jitter: Duration,
    /// The median over all links.
    pub typical_delay: Duration,
    /// The longest that a message can take on an empty link.
    pub longest_delay: Duration,
    pub bandwidth: Option<u64>,
    pub uplink: Option<u64>,
}

impl Network {
    pub fn new(args: &NetworkArgs, committee: &Committee) -> Result<Self, SimulateError> {
        let NetworkArgs { delay, jitter, bandwidth, uplink, .. } = *args;
        let names: Vec<_> = committee.spec().validators.iter().map(|one| &*one.name).collect();
        let delays = match &args.delays {
            Some(path) => (read(path).and_then(|text| delays::parse(&text, &names)))
                .map_err(|cause| SimulateError::Table { path: path.clone(), cause })?,
            None => vec![vec![delay; names.len()]; names.len()],
        };
        let mut sorted = delays.concat();
        sorted.sort_unstable();
        // The shortest are those from each validator to itself.
        let between = &sorted[names.len()..];
        let typical_delay = between.get(between.len() / 2).copied().unwrap_or(delay);
        if typical_delay < Duration::from_millis(1) {
            return Err(SimulateError::NoDelay);
        }
        let longest_delay = between.last().copied().unwrap_or(delay) + jitter;
        Ok(Self { delays, jitter, typical_delay, longest_delay, bandwidth, uplink })
    }

    pub fn install(&self, simulation: &mut Simulation) {
        for (from, delays) in self.delays.iter().enumerate() {
            simulation.set_uplink(from, self.uplink);
            for (to, delay) in delays.iter().enumerate() {
                *simulation.link(from, to) =
                    Link { jitter: self.jitter, ..Link::with_delay(*delay) };
                if self.bandwidth.is_some() {
                    simulation.set_bandwidth(from, to, self.bandwidth);
                }
            }
        }
    }

    /// The bits a second that one validator can send to each of the others at once.
    pub fn capacity(&self) -> Option<u64> {
        let peers = self.delays.len() as u64 - 1;
        let share = self.uplink.and_then(|uplink| uplink.checked_div(peers));
        self.bandwidth.into_iter().chain(share).min().filter(|_| peers > 0)
    }
}

fn read(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(MAX_TABLE_BYTES).read_to_string(&mut text)) {
        Ok(length) if length as u64 == MAX_TABLE_BYTES => Err("it must be under 8 MiB".into()),
        Ok(_) => Ok(text),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err("this is not UTF-8 text: save it as CSV in UTF-8".into())
        }
        Err(error) => Err(error.to_string()),
    }
}
