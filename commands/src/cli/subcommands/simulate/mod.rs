//! `rota simulate`: the real engine on a virtual clock and network.

mod outage;
mod report;

use std::path::PathBuf;
use std::time::Duration;

use self::outage::Outage;
use self::report::Report;
use crate::cli::support::failure::{Result, SubcommandError};
use crate::cli::support::output;
use crate::cli::support::units::time;
use crate::config::read_committee;
use crate::sim::{Link, Setup, Simulation, Violation};
use crate::{Committee, Transactions};

/// Every validator keeps every block in memory, at a few kilobytes each.
const MAX_STORED_BLOCKS: u128 = 300_000;
/// What follows the last outage, unless a duration is given.
const AFTERMATH: Duration = Duration::from_secs(30);

pub const EXAMPLES: &str = "Examples:
  rota simulate --committee net/committee.toml --delay 40ms --outage node3@10s..40s
  rota simulate --committee net/committee.toml --delay 700ms --jitter 500ms --duration 10m
  rota simulate --committee net/committee.toml --idle --outage node1@5s.. --json | jq .outages";

#[derive(clap::Args)]
pub struct Args {
    /// The committee file whose settings are tried. No key is needed
    #[arg(long, value_name = "FILE")]
    committee: PathBuf,
    /// The one-way delay between any two validators, at least 1ms
    #[arg(long, value_name = "TIME", default_value = "25ms", value_parser = time)]
    delay: Duration,
    /// The most that is added to a message's delay at random
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = time)]
    jitter: Duration,
    /// A validator is down in this span. Without an end it never returns. May be repeated
    #[arg(long = "outage", value_name = "NAME@START..END")]
    outages: Vec<Outage>,
    /// How much time to simulate [default: until 30s after the last start or end of an outage]
    #[arg(long, value_name = "TIME", value_parser = time)]
    duration: Option<Duration>,
    /// Submit no transactions. Otherwise there is one for every block
    #[arg(long)]
    idle: bool,
    /// Decides every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SimulateError {
    #[error("--delay must be at least 1ms")]
    NoDelay,
    #[error("the committee has no validator called {0:?}")]
    NoValidator(String),
    #[error("two outages of {0} overlap")]
    Overlap(String),
    #[error("an outage of {0} reaches past --duration")]
    TooLate(String),
    #[error(
        "that is too many blocks to keep in memory: give a --duration of at most {0}s, or a longer --delay"
    )]
    TooLong(u128),
    #[error("the engine broke a promise, which is a bug to report: {0}")]
    Violation(#[from] Violation),
}

impl SubcommandError for SimulateError {}

pub fn run(args: &Args) -> Result {
    let committee = read_committee(&args.committee)?;
    let (hosts, duration) = plan(args, &committee)?;
    let link = Link { jitter: args.jitter, ..Link::with_delay(args.delay) };
    let setup = Setup { seed: args.seed, spec: committee.spec().clone(), link, ..Setup::equal(0) };
    let mut simulation = Simulation::new(setup)?;
    play(&mut simulation, args, &hosts, duration).map_err(SimulateError::from)?;
    let report = Report::new(&simulation, args.outages.iter().zip(hosts).collect(), link);
    if args.json { output::print_json(&report) } else { output::print(report.text()) }
}

/// The host of each outage, and the length of the run.
fn plan(args: &Args, committee: &Committee) -> Result<(Vec<usize>, Duration), SimulateError> {
    if args.delay < Duration::from_millis(1) {
        return Err(SimulateError::NoDelay);
    }
    let last = args.outages.iter().map(Outage::last_moment).max();
    let duration = args.duration.unwrap_or(last.unwrap_or_default() + AFTERMATH);
    let idle = if args.idle { committee.spec().timing.idle_interval } else { Duration::ZERO };
    let block_time = (args.delay * 2 + idle).as_millis();
    let longest = MAX_STORED_BLOCKS / committee.size() as u128 * block_time;
    if duration.as_millis() > longest {
        return Err(SimulateError::TooLong(longest / 1000));
    }
    let host = |(place, outage): (usize, &Outage)| {
        let name = outage.validator.clone();
        let host = committee.spec().validators.iter().position(|one| one.name == name);
        if outage.last_moment() > duration {
            Err(SimulateError::TooLate(name))
        } else if args.outages[..place].iter().any(|earlier| earlier.overlaps(outage)) {
            Err(SimulateError::Overlap(name))
        } else {
            host.ok_or(SimulateError::NoValidator(name))
        }
    };
    Ok((args.outages.iter().enumerate().map(host).collect::<Result<_, _>>()?, duration))
}

fn play(
    simulation: &mut Simulation,
    args: &Args,
    hosts: &[usize],
    duration: Duration,
) -> Result<(), Violation> {
    let mut switches = Vec::new();
    for (outage, host) in args.outages.iter().zip(hosts) {
        switches.push((outage.start, true, *host));
        switches.extend(outage.end.map(|end| (end, false, *host)));
    }
    switches.sort();
    let mut switches = switches.into_iter().peekable();
    let mut clients = (0..simulation.hosts()).cycle();
    while simulation.now() < duration {
        let now = simulation.now();
        while let Some((_, is_down, host)) = switches.next_if(|(at, ..)| *at <= now) {
            if is_down { simulation.crash(host) } else { simulation.start(host) }
        }
        let mut next = switches.peek().map_or(duration, |(at, ..)| *at);
        if !args.idle {
            let mut turn = clients.by_ref().take(simulation.hosts());
            if let Some(host) = turn.find(|host| simulation.is_up(*host)) {
                let unique = Transactions::new([&now.as_nanos().to_le_bytes()[..]]);
                simulation.submit(host, unique.expect("it is short"));
            }
            next = next.min(now + args.delay);
        }
        simulation.run_for(next - now)?;
    }
    Ok(())
}
