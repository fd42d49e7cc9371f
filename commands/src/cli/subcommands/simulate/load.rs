//! The clients of a simulated committee.

use std::time::Duration;

use clap::value_parser;

use super::error::SimulateError;
use super::network::Network;
use crate::sim::{Simulation, SubmissionId};
use crate::{Committee, Transactions};

/// How often each validator is given the transactions that are due.
const TICK: Duration = Duration::from_millis(5);
const MAX_BYTES_PER_SECOND: u64 = 1_000_000_000;
/// The memory that a run may fill with transactions.
const MAX_KEPT_BYTES: u128 = 2 << 30;

#[derive(Clone, Copy, clap::Args)]
pub struct LoadArgs {
    /// Submit no transactions. Without this or --rate there is one for every block
    #[arg(long)]
    pub idle: bool,
    /// Transactions a second, spread over the validators that are up
    #[arg(long, value_name = "N", conflicts_with = "idle")]
    #[arg(value_parser = value_parser!(u64).range(1..=10_000_000))]
    pub rate: Option<u64>,
    /// The bytes in each of them
    #[arg(long, value_name = "BYTES", default_value_t = 512, requires = "rate")]
    #[arg(value_parser = value_parser!(u64).range(1..=1 << 26))]
    pub size: u64,
}

impl LoadArgs {
    pub fn check(
        self,
        committee: &Committee,
        network: &Network,
        duration: Duration,
    ) -> Result<(), SimulateError> {
        let Some(rate) = self.rate else { return Ok(()) };
        let (limit, hosts) =
            (committee.spec().limits.max_transaction_bytes, committee.size() as u64);
        if self.size > limit {
            return Err(SimulateError::TooLarge(limit));
        }
        if rate * self.size > MAX_BYTES_PER_SECOND {
            return Err(SimulateError::TooFast);
        }
        // Every validator stores what is committed, and the simulator keeps two more copies and a
        // record of each submission.
        let carried = network.capacity().map_or(u64::MAX, |bits| (bits / 8).saturating_mul(hosts));
        let submissions = rate.min(hosts * (1000 / TICK.as_millis() as u64));
        let kept = (rate * (self.size + 16)).min(carried) * (hosts + 2) + submissions * 1000;
        let longest = MAX_KEPT_BYTES * 1000 / u128::from(kept);
        if duration.as_millis() > longest { Err(SimulateError::TooMuch(longest)) } else { Ok(()) }
    }
}

pub struct Submitted {
    pub id: SubmissionId,
    pub at: Duration,
    pub count: u64,
}

pub struct Clients {
    args: LoadArgs,
    /// The pause between transactions when no rate is given.
    pause: Duration,
    next_host: usize,
    /// The transactions that have come due, with those for which no validator was up.
    pub offered: u64,
    pub submitted: Vec<Submitted>,
}

impl Clients {
    pub fn new(args: LoadArgs, pause: Duration) -> Self {
        Self { args, pause, next_host: 0, offered: 0, submitted: Vec::new() }
    }

    /// Submits what is due, and tells how soon more may be.
    pub fn submit(&mut self, simulation: &mut Simulation) -> Option<Duration> {
        if self.args.idle {
            return None;
        }
        let (now, hosts) = (simulation.now(), simulation.hosts());
        let (total, size, pause) = match self.args.rate {
            Some(rate) => {
                let total = now.as_nanos() * u128::from(rate) / 1_000_000_000;
                (total as u64 + 1, self.args.size, TICK)
            }
            None => (self.offered + 1, 16, self.pause),
        };
        let due = total - std::mem::replace(&mut self.offered, total);
        let turn = (0..hosts).map(|place| (self.next_host + place) % hosts);
        let up: Vec<_> = turn.filter(|host| simulation.is_up(*host)).collect();
        let mut transaction = now.as_nanos().to_le_bytes().to_vec();
        transaction.resize(size as usize, 0);
        for (place, host) in (0..due).zip(&up) {
            let count = (due - place).div_ceil(up.len() as u64);
            let transactions =
                Transactions::new(std::iter::repeat_n(&*transaction, count as usize));
            let id = simulation.submit(*host, transactions.expect("their size was checked"));
            self.submitted.push(Submitted { id, at: now, count });
            if place == (due - 1) % up.len() as u64 {
                self.next_host = host + 1;
            }
        }
        Some(pause)
    }
}
