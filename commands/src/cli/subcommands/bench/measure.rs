//! One run: the load on one thread, and the schedule and the samples on another.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, panic, process, thread};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::args::Args;
use super::committee::{Own, Target};
use super::load::{Generator, Payload};
use super::record::{Clock, Event, Pace, Record, Sample};
use super::usage;
use super::watch::Shared;
use crate::cli::support::failure::{Failure, Result};

/// The seconds between samples.
const STEP: f64 = 0.1;

pub fn run(args: &Args, interrupted: &AtomicBool) -> Result<Record> {
    let running = Target::running(args)?;
    let mut own = running.is_empty().then(|| Own::start(args)).transpose()?;
    let targets = own.as_ref().map_or(running, Own::targets);
    let statuses = targets.iter().map(|target| target.client().status());
    let first = statuses.collect::<Result<Vec<_>, _>>()?.swap_remove(0);
    let validators = first.validators.len();

    let payload = Payload::random(args.size)?;
    let pace = Pace { start: -f64::from(args.warmup), rate: args.rate.into() };
    let shared = &Shared::new(Clock::with_zero_in(args.warmup), targets.len());
    let generator = Generator::new(&targets, &payload, pace, shared);
    let (samples, answers) = thread::scope(|scope| {
        let load = scope.spawn(|| generator.run(args.seconds.into()));
        // Answering ten times a second would be a good part of an idle validator's work.
        let step = if args.rate == 0 && args.kill.is_empty() { 1.0 } else { STEP };
        let witness = targets[0].client();
        scope.spawn(move || shared.follow_chain(&witness, first, step));
        for node in victims(args) {
            let client = targets[node].client();
            scope.spawn(move || shared.follow_victim(node, &client, STEP));
        }
        let samples = conduct(args, &mut own, shared, interrupted, || load.is_finished());
        shared.state().is_over = true;
        (samples, load.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    });
    let (samples, answers) = (samples?, answers?);
    own.map(Own::close).transpose()?;
    let state = mem::take(&mut *shared.state());
    Ok(Record { validators, pace, answers, marks: state.marks, progress: state.progress, samples })
}

fn victims(args: &Args) -> Range<usize> {
    let count = if args.kill.is_empty() { 0 } else { args.victims };
    (args.validators - count).into()..args.validators.into()
}

/// Keeps to the schedule and takes samples until the load ends.
fn conduct(
    args: &Args,
    own: &mut Option<Own>,
    shared: &Shared,
    interrupted: &AtomicBool,
    is_finished: impl Fn() -> bool,
) -> Result<Vec<Sample>> {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} s  {msg}");
    let bar = ProgressBar::new(args.seconds.into())
        .with_style(style.expect("the template is fixed"))
        .with_finish(ProgressFinish::AndClear);
    let events = [Event::Kill, Event::Restart].into_iter().cycle();
    let mut schedule = args.schedule().into_iter().zip(events).peekable();
    let mut samples = Vec::new();
    loop {
        if interrupted.load(Ordering::Relaxed) {
            return Err(Failure::Interrupted);
        }
        let (is_last, at) = (is_finished(), shared.clock.now());
        let validators = own.as_ref().and_then(Own::usage);
        let (generator, traffic) =
            (usage::of_process(process::id()), own.as_ref().and_then(Own::traffic));
        samples.push(Sample { at, validators, generator, traffic });
        if let Some(own) = own {
            own.check()?;
            while let Some((_, event)) = schedule.next_if(|(second, _)| f64::from(*second) <= at) {
                // All marks first, so that no load goes to one that is about to die.
                victims(args).for_each(|node| shared.mark(event, node));
                match event {
                    Event::Kill => victims(args).for_each(|node| own.kill(node)),
                    _ => victims(args).try_for_each(|node| own.restart(node))?,
                }
            }
        }
        if is_last {
            return Ok(samples);
        }
        let committed = shared.state().committed;
        bar.set_position((at as u64).min(args.seconds.into()));
        bar.set_message(format!("{} tx/s offered, {committed} committed", args.rate));
        thread::sleep(shared.clock.until_next(STEP));
    }
}
