//! `rota bench`. A run only records what happens, and all figures are worked out after it.

mod args;
mod committee;
mod error;
mod kv;
mod links;
mod load;
mod measure;
mod picture;
mod record;
mod report;
mod response;
mod search;
mod table;
#[cfg(test)]
mod tests;
mod usage;
mod watch;

use std::fs;

use self::report::Report;
use crate::cli::support::failure::{Attempt, Result};
use crate::cli::support::{cluster, output};

pub use args::{Args, EXAMPLES};

pub fn run(args: &Args) -> Result {
    args.check()?;
    if cfg!(debug_assertions) {
        output::note("warning: this is a debug build, which is far slower than a release build");
    }
    // One flag for all runs, so that a signal between two of them is not lost.
    let interrupted = cluster::watch_signals()?;
    if let Some(workload) = args.kv {
        return kv::run(args, workload, &interrupted);
    }
    let measure = |args: &Args| measure::run(args, &interrupted).map(|run| Report::new(args, &run));

    let mut report = if args.saturate {
        search::highest_sustained(
            search::first_rate(args.rate, args.size),
            args.seconds,
            |rate, seconds| {
                let report = measure(&Args { rate, seconds, ..args.clone() })?;
                output::note(table::verdict(&report));
                Ok(report.sustained.then_some(report))
            },
        )?
    } else {
        measure(args)?
    };
    if args.svg.is_some() && !args.kill.is_empty() && !args.no_suspension {
        let other = measure(&Args { no_suspension: true, ..args.clone() })?;
        report.without_suspension = Some(Box::new(other));
    }
    if args.json { output::print_json(&report) } else { output::print(table::text(&report)) }?;
    let Some(path) = &args.svg else { return Ok(()) };
    fs::write(path, picture::draw(&report)).to(format!("write {}", path.display()))
}
