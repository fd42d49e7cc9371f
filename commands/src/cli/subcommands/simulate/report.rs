//! What a simulation showed. All times are in seconds.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::network::Network;
use super::outage::Outage;
use super::throughput::{LinkUse, Throughput};
use crate::cli::support::output;
use crate::sim::Simulation;
use crate::{Command, DummyReason, Event, Height, View};

#[derive(Serialize)]
pub struct Report {
    seconds: f64,
    blocks: usize,
    /// Between the timestamps of two blocks in a row, or from the last to the end.
    longest_pause: f64,
    /// Views on which any validator gave up.
    timeouts: usize,
    /// Those of them whose leader was up.
    timeouts_of_live_leaders: usize,
    /// The longest delay for which a validator warned that `view_timeout` is too short.
    view_timeout_too_short_for: Option<f64>,
    outages: Vec<Effect>,
    wrongly_suspended: Vec<Wrong>,
    /// Present if a rate was given.
    load: Option<Throughput>,
    /// Present if a rate or a capacity was.
    links: Option<Vec<LinkUse>>,
}

#[derive(Serialize)]
struct Effect {
    validator: String,
    start: f64,
    end: Option<f64>,
    /// The views of its own that timed out.
    timeouts: usize,
    /// From the start. `None` if this outage did not get it suspended.
    time_to_suspend: Option<f64>,
    /// From the end. `None` if it was not resumed before its next outage or the end of the run.
    time_to_resume: Option<f64>,
}

#[derive(Serialize)]
struct Wrong {
    validator: String,
    at: f64,
}

/// When each thing first happened on any host.
#[derive(Default)]
struct Firsts {
    /// With the leader.
    timeouts: BTreeMap<View, (Duration, usize)>,
    commands: BTreeMap<Height, Duration>,
    too_short_for: Option<Duration>,
}

impl Firsts {
    fn of(simulation: &Simulation) -> Self {
        let mut events: Vec<_> =
            (0..simulation.hosts()).flat_map(|host| simulation.events(host)).collect();
        events.sort_by_key(|(at, _)| *at);
        let mut firsts = Self::default();
        for (at, event) in events {
            match *event {
                Event::ViewTimedOut { view, leader, .. } => {
                    firsts.timeouts.entry(view).or_insert((*at, leader.get()));
                }
                Event::Suspended { height, .. } | Event::Resumed { height, .. } => {
                    firsts.commands.entry(height).or_insert(*at);
                }
                Event::TimeoutTooShort { delay, .. } => {
                    firsts.too_short_for = firsts.too_short_for.max(Some(delay));
                }
                _ => {}
            }
        }
        firsts
    }
}

fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}

impl Report {
    /// Each of `outages` comes with its host.
    pub fn new(
        simulation: &Simulation,
        mut outages: Vec<(&Outage, usize)>,
        network: &Network,
        load: Option<Throughput>,
    ) -> Self {
        outages.sort_by_key(|(outage, _)| outage.start);
        let (spec, firsts) = (simulation.committee().spec(), Firsts::of(simulation));
        // A turn that began before its leader was back and level is still the outage's fault.
        let grace =
            spec.timing.idle_interval + spec.timing.view_timeout + network.longest_delay * 4;
        let latest =
            |host, at| outages.iter().rposition(|(one, of)| *of == host && one.start <= at);
        let to_blame = |(at, leader): (Duration, usize)| {
            latest(leader, at)
                .filter(|place| outages[*place].0.end.is_none_or(|end| at <= end + grace))
        };
        let mut effects: Vec<_> = outages.iter().map(|(outage, _)| Effect::new(outage)).collect();
        for place in firsts.timeouts.values().copied().filter_map(to_blame) {
            effects[place].timeouts += 1;
        }

        // By validator, the outage that caused its last miss, and the one that caused its suspension.
        let mut missed_in = vec![None; spec.validators.len()];
        let (mut suspended_in, mut wrongly_suspended) = (missed_in.clone(), Vec::new());
        for block in simulation.chain() {
            for dummy in block.dummies.iter().filter(|dummy| dummy.reason == DummyReason::Missed) {
                if let Some(timeout) = firsts.timeouts.get(&dummy.view) {
                    missed_in[dummy.leader.get()] = to_blame(*timeout);
                }
            }
            let Some(&at) = firsts.commands.get(&block.height) else { continue };
            for command in &block.commands {
                let Some(host) = command.validator().map(|index| index.get()) else { continue };
                match (command, missed_in[host]) {
                    (Command::Suspend(_), Some(place)) => {
                        suspended_in[host] = Some(place);
                        effects[place]
                            .time_to_suspend
                            .get_or_insert(seconds(at - outages[place].0.start));
                    }
                    (Command::Suspend(_), None) => {
                        let validator = spec.validators[host].name.clone();
                        wrongly_suspended.push(Wrong { validator, at: seconds(at) });
                    }
                    _ => {
                        let back = suspended_in[host].take().and_then(|_| latest(host, at));
                        if let Some((place, end)) =
                            back.and_then(|place| Some((place, outages[place].0.end?)))
                        {
                            effects[place].time_to_resume = at.checked_sub(end).map(seconds);
                        }
                    }
                }
            }
        }
        let excused: usize = effects.iter().map(|effect| effect.timeouts).sum();
        Self {
            seconds: seconds(simulation.now()),
            blocks: simulation.chain().len(),
            longest_pause: seconds(longest_pause(simulation)),
            timeouts: firsts.timeouts.len(),
            timeouts_of_live_leaders: firsts.timeouts.len() - excused,
            view_timeout_too_short_for: firsts.too_short_for.map(seconds),
            outages: effects,
            wrongly_suspended,
            links: (load.is_some() || network.capacity().is_some())
                .then(|| LinkUse::of_all(simulation, network)),
            load,
        }
    }

    pub fn text(&self) -> String {
        let Self { seconds, blocks, longest_pause, timeouts, timeouts_of_live_leaders, .. } = self;
        let wrong = self
            .wrongly_suspended
            .iter()
            .map(|Wrong { validator, at }| format!("{validator} at {at} s"));
        let wrong = wrong.reduce(|all, one| all + ", " + &one).unwrap_or("none".into());
        let mut lines = vec![
            format!("{blocks} blocks in {seconds} s; the longest pause was {longest_pause} s"),
            format!("timeouts: {timeouts}, of which {timeouts_of_live_leaders} had a live leader"),
            format!("live validators wrongly suspended: {}", output::one_line(&wrong)),
        ];
        lines.extend(self.view_timeout_too_short_for.map(|delay| {
            format!("view_timeout is too short for this network: proposals took {delay} s")
        }));
        lines.extend(self.load.as_ref().map(Throughput::text));
        if let Some(links) = self.links.as_ref().filter(|links| !links.is_empty()) {
            lines.extend([String::new(), LinkUse::table(links)]);
        }
        if !self.outages.is_empty() {
            let header =
                ["OUTAGE OF", "FROM", "UNTIL", "TIMEOUTS", "TIME TO SUSPEND", "TIME TO RESUME"];
            let rows =
                [header.map(String::from)].into_iter().chain(self.outages.iter().map(Effect::row));
            lines.extend([String::new(), output::table(rows)]);
        }
        lines.join("\n")
    }
}

impl Effect {
    fn new(outage: &Outage) -> Self {
        Self {
            validator: outage.validator.clone(),
            start: seconds(outage.start),
            end: outage.end.map(seconds),
            timeouts: 0,
            time_to_suspend: None,
            time_to_resume: None,
        }
    }

    fn row(&self) -> [String; 6] {
        let time = |time: Option<f64>| time.map_or("-".into(), |seconds| format!("{seconds} s"));
        [
            self.validator.clone(),
            time(Some(self.start)),
            time(self.end),
            self.timeouts.to_string(),
            time(self.time_to_suspend),
            time(self.time_to_resume),
        ]
    }
}

fn longest_pause(simulation: &Simulation) -> Duration {
    let blocks = simulation.chain().iter().map(|block| simulation.time_of(block.timestamp));
    let times: Vec<_> =
        [Duration::ZERO].into_iter().chain(blocks).chain([simulation.now()]).collect();
    times.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).max().unwrap_or_default()
}
