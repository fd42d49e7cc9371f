//! The closed-loop load: each connection sends its next request when it has its answer.

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Instant;

use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use hdrhistogram::Histogram;

use super::connection::Connection;
use crate::cli::subcommands::bench::args::Workload;
use crate::cli::subcommands::bench::error::BenchError;
use crate::cli::subcommands::bench::load::Payload;
use crate::cli::support::failure::{Attempt, Result};

/// Odd, so that multiplying by it scatters numbers and keeps them distinct.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The requests that have ended since it was last taken.
pub struct Tally {
    /// Of those that succeeded.
    pub micros: Histogram<u64>,
    /// Those that got a 429, a 503 or a 504. They are sent again.
    pub refused: u64,
}

impl Default for Tally {
    fn default() -> Self {
        Self { micros: Histogram::new(3).expect("it can keep 3 digits"), refused: 0 }
    }
}

pub struct Load {
    payload: Payload,
    /// So that the keys are new to a committee that has had a run before.
    salt: u64,
    /// How many keys have been given out to put.
    pub keys: Cell<u64>,
    gets: Cell<u64>,
    pub tally: RefCell<Tally>,
}

impl Load {
    pub fn new(size: u32) -> Result<Self> {
        let salt = getrandom::u64().map_err(|error| io::Error::other(error.to_string()));
        let (keys, gets, tally) = Default::default();
        Ok(Self { payload: Payload::random(size)?, salt: salt.to("make keys")?, keys, gets, tally })
    }

    /// Puts new keys until there are `total`.
    pub async fn fill(&self, connections: &mut [Connection], total: u64) -> Result {
        let fill = async |connection: &mut Connection| {
            while self.keys.get() < total {
                self.ask(connection, Workload::Put).await?;
            }
            Ok(())
        };
        connections.iter_mut().map(fill).collect::<FuturesUnordered<_>>().try_collect().await
    }

    /// Goes on until a request fails.
    pub async fn run(&self, connections: &mut [Connection], workload: Workload) -> Result {
        let run = async |connection: &mut Connection| -> Result {
            loop {
                self.ask(connection, workload).await?;
            }
        };
        connections.iter_mut().map(run).collect::<FuturesUnordered<_>>().try_collect().await
    }

    async fn ask(&self, connection: &mut Connection, workload: Workload) -> Result {
        let next = |count: &Cell<u64>| count.replace(count.get() + 1);
        let number = match workload {
            Workload::Put => next(&self.keys),
            Workload::Get => (next(&self.gets).wrapping_mul(SCATTER) >> 16) % self.keys.get(),
        };
        let (key, value) =
            (number.wrapping_add(self.salt).wrapping_mul(SCATTER), self.payload.one(number));
        let start = Instant::now();
        loop {
            let response =
                connection.ask(key, (workload == Workload::Put).then_some(value)).await?;
            match response.status {
                200 if workload == Workload::Get && response.body != value => {
                    return Err(BenchError::WrongValue(key).into());
                }
                200 => break,
                429 | 503 | 504 => self.tally.borrow_mut().refused += 1,
                _ => return Err(response.refusal(connection.address).into()),
            }
        }
        let micros = start.elapsed().as_micros() as u64;
        self.tally.borrow_mut().micros.record(micros).expect("it grows as needed");
        Ok(())
    }
}
