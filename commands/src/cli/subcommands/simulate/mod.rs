//! `rota simulate`: the real engine on a virtual clock and network.

mod delays;
mod error;
mod load;
mod network;
mod outage;
mod report;
mod throughput;

use std::path::PathBuf;
use std::time::Duration;

use self::error::SimulateError;
use self::load::{Clients, LoadArgs};
use self::network::{Network, NetworkArgs};
use self::outage::Outage;
use self::report::Report;
use self::throughput::Throughput;
use crate::Committee;
use crate::cli::support::failure::Result;
use crate::cli::support::output;
use crate::cli::support::units::time;
use crate::config::read_committee;
use crate::sim::{Link, Setup, Simulation, Violation};

/// Every validator keeps every block in memory, at a few kilobytes each.
const MAX_STORED_BLOCKS: u128 = 300_000;
/// What follows the last outage, unless a duration is given.
const AFTERMATH: Duration = Duration::from_secs(30);
/// The same under a given rate, which costs memory for every second.
const LOADED_AFTERMATH: Duration = Duration::from_secs(10);

pub const EXAMPLES: &str = "Examples:
  rota simulate --committee net/committee.toml --delay 40ms --outage node3@10s..40s
  rota simulate --committee net/committee.toml --delay 700ms --jitter 500ms --duration 10m
  rota simulate --committee net/committee.toml --delays map.csv --bandwidth 20Mbit --rate 10000
  rota simulate --committee net/committee.toml --idle --outage node1@5s.. --json | jq .outages";

#[derive(clap::Args)]
pub struct Args {
    /// The committee file whose settings are tried. No key is needed
    #[arg(long, value_name = "FILE")]
    committee: PathBuf,
    #[command(flatten)]
    network: NetworkArgs,
    #[command(flatten)]
    load: LoadArgs,
    /// A validator is down in this span. Without an end it never returns. May be repeated
    #[arg(long = "outage", value_name = "NAME@START..END")]
    outages: Vec<Outage>,
    /// How much time to simulate [default: until 30s after the last start or end of an outage,
    /// or 10s with --rate]
    #[arg(long, value_name = "TIME", value_parser = time)]
    duration: Option<Duration>,
    /// Decides every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    let committee = read_committee(&args.committee)?;
    let network = Network::new(&args.network, &committee)?;
    let (hosts, duration) = plan(args, &committee, &network)?;
    args.load.check(&committee, &network, duration)?;
    let link = Link::with_delay(network.typical_delay);
    let setup = Setup { seed: args.seed, spec: committee.spec().clone(), link, ..Setup::equal(0) };
    let mut simulation = Simulation::new(setup)?;
    network.install(&mut simulation);
    let mut clients = Clients::new(args.load, network.typical_delay);
    play(&mut simulation, &mut clients, args, &hosts, duration).map_err(SimulateError::from)?;
    let load = args.load.rate.map(|rate| Throughput::new(&simulation, &clients, rate));
    let report = Report::new(&simulation, args.outages.iter().zip(hosts).collect(), &network, load);
    if args.json { output::print_json(&report) } else { output::print(report.text()) }
}

/// The host of each outage, and the length of the run.
fn plan(
    args: &Args,
    committee: &Committee,
    network: &Network,
) -> Result<(Vec<usize>, Duration), SimulateError> {
    let last = args.outages.iter().map(Outage::last_moment).max();
    let aftermath = if args.load.rate.is_some() { LOADED_AFTERMATH } else { AFTERMATH };
    let duration = args.duration.unwrap_or(last.unwrap_or_default() + aftermath);
    let idle = committee.spec().timing.idle_interval * u32::from(args.load.idle);
    let block_time = (network.typical_delay * 2 + idle).as_millis();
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
    clients: &mut Clients,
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
    while simulation.now() < duration {
        let now = simulation.now();
        while let Some((_, is_down, host)) = switches.next_if(|(at, ..)| *at <= now) {
            if is_down { simulation.crash(host) } else { simulation.start(host) }
        }
        let quiet = switches.peek().map_or(duration, |(at, ..)| *at) - now;
        let pause = clients.submit(simulation);
        simulation.run_for(pause.map_or(quiet, |pause| pause.min(quiet)))?;
    }
    Ok(())
}
