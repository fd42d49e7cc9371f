//! `rota demo`. All that it shows comes from the validators' own logs and API.

mod agreement;
mod load;

use std::fmt::Display;
use std::time::{Duration, Instant};

use serde_json::Value;

use self::load::Load;
use crate::cli::support::cluster::Cluster;
use crate::cli::support::failure::Result;
use crate::cli::support::{output, validators};
use crate::http::json::Status;

const VALIDATORS: usize = 4;
/// The validator whose log is shown.
const WITNESS: usize = 0;
/// The one that is killed. Clients write through the others.
const VICTIM: usize = 3;
const CLIENTS: usize = 12;
/// How long each rate is measured for.
const SAMPLE: Duration = Duration::from_secs(2);

struct Demo {
    cluster: Cluster,
    victim: String,
    started: Instant,
    /// How many lines of the witness's log have been looked at.
    seen: usize,
}

pub fn run() -> Result {
    let started = Instant::now();
    let cluster = Cluster::create(VALIDATORS as u16)?;
    let victim = cluster.member(VICTIM).name.clone();
    let mut demo = Demo { cluster, victim, started, seen: 0 };

    demo.start()?;
    let load = Load::start((0..CLIENTS).map(|client| demo.cluster.client(client % VICTIM)));
    demo.say(format_args!("{CLIENTS} clients write to the key-value store."))?;
    demo.measure(&load, "All up")?;
    demo.kill()?;
    demo.measure(&load, "One down, its turns skipped")?;
    demo.restart()?;
    demo.measure(&load, "All up again")?;
    demo.compare(&load)?;

    demo.cluster.close()?;
    output::print("The demo passed. Its processes and files are gone.")
}

impl Demo {
    fn start(&mut self) -> Result {
        self.say(format_args!(
            "Starting {VALIDATORS} validators in {}",
            self.cluster.dir().display()
        ))?;
        for node in 0..VALIDATORS {
            let pid = self.cluster.start(node)?;
            let member = self.cluster.member(node);
            self.say(format_args!("  {} on {}, process {pid}", member.name, member.address))?;
        }
        self.cluster.wait_for("the first commit on every validator", |cluster| {
            let is_ready = |node| {
                cluster.client(node).status().is_ok_and(|status| {
                    status.height > 0 && status.validators.iter().all(|one| one.connected)
                })
            };
            Ok((0..VALIDATORS).all(is_ready).then_some(()))
        })
    }

    fn measure(&mut self, load: &Load, title: &str) -> Result {
        let (before, writes, since) = (self.status()?, load.acknowledged(), Instant::now());
        self.cluster.wait_for("writes to be committed", |_| {
            Ok((since.elapsed() >= SAMPLE && load.acknowledged() > writes).then_some(()))
        })?;
        let (after, seconds) = (self.status()?, since.elapsed().as_secs_f64());
        self.say(format_args!(
            "{title}: {:.0} blocks/s, {:.0} writes/s, {} timeouts.",
            (after.height - before.height) as f64 / seconds,
            (load.acknowledged() - writes) as f64 / seconds,
            after.timeouts - before.timeouts,
        ))
    }

    fn kill(&mut self) -> Result {
        // A validator that started late may be suspended already, with nothing left to show.
        self.cluster.wait_for("every validator to be active", |cluster| {
            let status = cluster.client(WITNESS).status()?;
            Ok(status.validators.iter().all(|one| !one.suspended).then_some(()))
        })?;
        self.seen = self.cluster.log(WITNESS)?.len();
        self.cluster.kill(VICTIM);
        let witness = &self.cluster.member(WITNESS).name;
        self.say(format_args!("Killed {} with SIGKILL. From the log of {witness}:", self.victim))?;
        self.follow_until("proposal_missed")?;
        self.follow_until("suspended")?;
        self.show_standings()
    }

    fn restart(&mut self) -> Result {
        self.seen = self.cluster.log(WITNESS)?.len();
        let pid = self.cluster.start(VICTIM)?;
        self.say(format_args!("Started {} again, process {pid}.", self.victim))?;
        self.follow_until("resumed")?;
        let (client, victim) = (self.cluster.client(WITNESS), &self.victim);
        let mut next = client.status()?.height;
        let height = self.cluster.wait_for(&format!("a block from {victim}"), |_| {
            let committed = client.status()?.height;
            while next <= committed {
                if client.block(next)?.proposer == *victim {
                    return Ok(Some(next));
                }
                next += 1;
            }
            Ok(None)
        })?;
        self.say(format_args!("{victim} proposed block {height}."))?;
        self.show_standings()
    }

    fn compare(&mut self, load: &Load) -> Result {
        let last_writes = load.stop()?;
        let height = self.status()?.height;
        let node = |node| (self.cluster.member(node).name.clone(), self.cluster.client(node));
        let nodes: Vec<_> = (0..VALIDATORS).map(node).collect();
        for (name, client) in &nodes {
            self.cluster.wait_for(&format!("{name} to reach height {height}"), |_| {
                Ok((client.status()?.height >= height).then_some(()))
            })?;
        }
        let id = agreement::common_block(&nodes, height)?;
        self.say(format_args!("The chains agree: on all {VALIDATORS}, block {height} is {id}."))?;
        agreement::read_back(&nodes, &last_writes)?;
        self.say(format_args!(
            "{} writes were acknowledged, and every validator holds each client's last.",
            load.acknowledged()
        ))
    }

    /// Shows the witness's log as it grows, up to the line with `event` for the victim.
    fn follow_until(&mut self, event: &str) -> Result {
        let Self { cluster, victim, started, seen } = self;
        cluster.wait_for(&format!("the event {event} for {victim}"), |cluster| {
            for line in cluster.log(WITNESS)?.iter().skip(*seen) {
                *seen += 1;
                if let Some(text) = retell(line) {
                    say(*started, format_args!("  {text}"))?;
                }
                if line["event"] == event && line["validator"] == **victim {
                    return Ok(Some(()));
                }
            }
            Ok(None)
        })
    }

    fn show_standings(&self) -> Result {
        let table = validators::table(&self.status()?, &Default::default());
        output::print(format_args!("\n{:11}{}\n", "", table.replace('\n', "\n           ")))
    }

    fn status(&self) -> Result<Status> {
        Ok(self.cluster.client(WITNESS).status()?)
    }

    fn say(&self, text: impl Display) -> Result {
        say(self.started, text)
    }
}

fn say(started: Instant, text: impl Display) -> Result {
    output::print(format_args!("{:5.1} s  {text}", started.elapsed().as_secs_f64()))
}

/// A line of the log, if it is part of the story.
fn retell(line: &Value) -> Option<String> {
    const STORY: [&str; 6] = [
        "peer_lost",
        "view_timed_out",
        "proposal_missed",
        "suspended",
        "peer_connected",
        "resumed",
    ];
    let event = line["event"].as_str().filter(|event| STORY.contains(event))?;
    Some(format!("{event:<15}  {}", line["message"].as_str()?))
}
