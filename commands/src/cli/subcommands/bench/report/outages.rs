//! How a committee came through its kills and restarts.

use serde::Serialize;

use super::window::{Window, rate};
use crate::cli::subcommands::bench::record::{Event, Record};

/// The rate is full once it is this share of what it was before the first kill, for `HOLD` seconds
/// without a stall. That is longer than the gap between two turns of a dead leader.
const FULL: f64 = 0.9;
const HOLD: f64 = 2.0;
/// A stall is `SPAN` seconds below this share, which mere jitter does not reach.
const STALLED: f64 = 0.5;
const SPAN: f64 = 0.5;
const STEP: f64 = 0.05;

/// Each figure is absent if the run, or the outage, ended first.
#[derive(Serialize)]
pub struct Outage {
    pub kill_second: f64,
    pub seconds_to_full_rate: Option<f64>,
    /// From the restart, for the last of the victims.
    pub seconds_to_catch_up: Option<f64>,
    /// How many times faster than the load it took in what it had missed.
    pub catch_up_speed: Option<f64>,
}

/// The time from one event to the next.
#[derive(Serialize)]
pub struct Phase {
    pub after: Option<Event>,
    pub from_second: f64,
    pub to_second: f64,
    #[serde(flatten)]
    pub window: Window,
}

pub fn outages(record: &Record, victims: usize, end: f64) -> Vec<Outage> {
    let times = |event| record.marks.iter().filter(move |m| m.event == event).map(|m| m.second);
    let kills: Vec<_> = times(Event::Kill).step_by(victims).collect();
    let outage = |(index, &kill): (usize, &f64)| {
        let next_kill = kills.get(index + 1).copied().unwrap_or(end);
        let during = |event| times(event).filter(move |time| (kill..next_kill).contains(time));
        let restart = during(Event::Restart).next();
        let catching_up = restart.zip(during(Event::CaughtUp).nth(victims - 1));
        let healthy = rate(record, 0.0..kills[0]).min(record.pace.rate);
        let full = full_rate_at(record, healthy, kill, restart.unwrap_or(next_kill));
        Outage {
            kill_second: kill,
            seconds_to_full_rate: full.map(|time| time - kill),
            seconds_to_catch_up: catching_up.map(|(from, to)| to - from),
            catch_up_speed: catching_up.map(|(from, to)| (to - kill) / (to - from)),
        }
    };
    kills.iter().enumerate().map(outage).collect()
}

/// No earlier than the end of the last stall, so that the burst after it cannot hide part of it.
fn full_rate_at(record: &Record, healthy: f64, kill: f64, end: f64) -> Option<f64> {
    let mut since = kill;
    let times = (0..).map(|step| kill + SPAN + f64::from(step) * STEP);
    for time in times.take_while(|time| healthy > 0.0 && *time <= end) {
        if rate(record, time - SPAN..time) < STALLED * healthy {
            since = time;
        } else if time - since >= HOLD && rate(record, time - HOLD..time) >= FULL * healthy {
            return Some(time - HOLD);
        }
    }
    None
}

/// Leaves out those too short to have a rate.
pub fn phases(record: &Record, end: f64) -> Vec<Phase> {
    let marks = record.marks.iter().filter(|mark| (0.0..end).contains(&mark.second));
    let marks = marks.map(|mark| (mark.second, Some(mark.event)));
    let edges: Vec<_> = [(0.0, None)].into_iter().chain(marks).chain([(end, None)]).collect();
    let pairs = edges.iter().zip(&edges[1..]).filter(|(from, to)| to.0 - from.0 >= SPAN);
    let phase = |(&(from, after), &(to, _)): (&(f64, _), &(f64, _))| Phase {
        after,
        from_second: from,
        to_second: to,
        window: Window::new(record, from..to),
    };
    pairs.map(phase).collect()
}
