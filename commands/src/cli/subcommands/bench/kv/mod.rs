//! `rota bench --kv`: puts of new keys, or gets, through the HTTP API.

mod connection;
mod load;
mod report;

use std::process;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::sleep;

use self::connection::Connection;
use self::load::Load;
use self::report::Report;
use super::args::{Args, Workload};
use super::committee::{Own, Target};
use super::record::{Clock, Sample};
use super::usage;
use crate::cli::support::failure::{Attempt, Failure, Result};
use crate::cli::support::output;

/// Gets need something to find.
const KEYS_TO_GET: u64 = 10_000;
/// The first keys are put through this many at least, however few the measurement has.
const FILLING_CONNECTIONS: u16 = 512;
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub fn run(args: &Args, workload: Workload, interrupted: &AtomicBool) -> Result {
    let running = Target::running(args)?;
    let mut own = running.is_empty().then(|| Own::start(args)).transpose()?;
    let targets = own.as_ref().map_or(running, Own::targets);
    let connect = |count: u16| -> Vec<_> {
        targets.iter().cycle().take(count.into()).map(Connection::new).collect()
    };
    let (load, clock) = (Load::new(args.size)?, Clock::with_zero_in(0));

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let samples = runtime.to("start the runtime")?.block_on(async {
        let mut watch = Watch { own: &mut own, interrupted, clock };
        let keys = args.keys.unwrap_or(if workload == Workload::Get { KEYS_TO_GET } else { 0 });
        let mut connections = connect(args.connections.max(FILLING_CONNECTIONS));
        tokio::select! {
            filled = load.fill(&mut connections, keys) => filled?,
            watched = watch.sample_in(u32::MAX) => watched.map(drop)?,
        }
        connections = connect(args.connections);
        let measure = async {
            let first = watch.sample_in(args.warmup).await?;
            load.tally.take();
            Ok([first, watch.sample_in(args.seconds).await?])
        };
        tokio::select! {
            Err(failure) = load.run(&mut connections, workload) => Err(failure),
            samples = measure => samples,
        }
    })?;

    let store_bytes = own.as_ref().map(Own::store_bytes);
    own.map(Own::close).transpose()?;
    let report =
        Report::new(args, workload, &load.tally.take(), samples, load.keys.get(), store_bytes);
    if args.json { output::print_json(&report) } else { output::print(report.text()) }
}

struct Watch<'a> {
    own: &'a mut Option<Own>,
    interrupted: &'a AtomicBool,
    clock: Clock,
}

impl Watch<'_> {
    /// Fails as soon as the run cannot go on.
    async fn sample_in(&mut self, seconds: u32) -> Result<Sample> {
        let end = self.clock.now() + f64::from(seconds);
        while self.clock.now() < end {
            sleep(self.clock.until(end).min(CHECK_INTERVAL)).await;
            if self.interrupted.load(Ordering::Relaxed) {
                return Err(Failure::Interrupted);
            }
            self.own.as_mut().map(Own::check).transpose()?;
        }
        let (validators, generator) =
            (self.own.as_ref().and_then(Own::usage), usage::of_process(process::id()));
        Ok(Sample { at: self.clock.now(), validators, generator, traffic: None })
    }
}
