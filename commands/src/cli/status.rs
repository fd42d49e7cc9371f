//! `rota status`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::Duration;

use serde::Serialize;
use ureq::http::Method;

use crate::cli::client::Client;
use crate::cli::failure::{Attempt, Failure, Result};
use crate::cli::{args, home, output};
use crate::config::{NodeConfig, ShardConfig};
use crate::http::json::{Status, Validator};
use crate::http::monitor::Links;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    report: args::Report,
    /// Show it again every second, also while the node is down. With --json, one object a line
    #[arg(long)]
    watch: bool,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    status: Status,
    #[serde(flatten)]
    links: Links,
}

pub fn run(Args { report, watch }: &Args) -> Result {
    let config = NodeConfig::load(&report.home)?;
    let shards = home::reported(&config, report)?;
    if *watch {
        return keep_showing(&config, &shards, report.json);
    }
    let (mut texts, mut outcome) = (Vec::new(), Ok(()));
    for shard in shards {
        match fetch(&config, shard) {
            Ok(shown) if report.json => return output::print_json(&shown),
            Ok(shown) => texts.push(as_text(&shown)),
            // One shard that has failed must not hide the others.
            Err(failure) => outcome = outcome.and(Err(failure)),
        }
    }
    if !texts.is_empty() {
        output::print(texts.join("\n\n"))?;
    }
    outcome
}

/// Ends when nobody reads any more.
fn keep_showing(config: &NodeConfig, shards: &[&ShardConfig], json: bool) -> Result {
    let text = |shard: &&ShardConfig| match (fetch(config, shard), json) {
        (Ok(shown), true) => serde_json::json!(shown).to_string(),
        (Ok(shown), false) => as_text(&shown) + "\n",
        (Err(failure), true) => serde_json::json!({ "error": failure.to_string() }).to_string(),
        (Err(failure), false) => output::one_line(&failure.to_string()) + "\n",
    };
    let clear = if io::stdout().is_terminal() && !json { CLEAR_SCREEN } else { "" };
    loop {
        let texts: Vec<_> = shards.iter().map(text).collect();
        match writeln!(io::stdout(), "{clear}{}", texts.join("\n")) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            outcome => outcome.to("write to standard output")?,
        }
        thread::sleep(WATCH_INTERVAL);
    }
}

fn fetch(config: &NodeConfig, shard: &ShardConfig) -> Result<Shown> {
    let (client, status) = connect(config, shard)?;
    Ok(Shown { status, links: client.ask(Method::GET, "links", &[])? })
}

/// A client of this home's node, which has been seen to be no other.
pub fn connect(config: &NodeConfig, shard: &ShardConfig) -> Result<(Client, Status)> {
    let spec = shard.committee.spec();
    let expected = shard.validator().map_or("follower", |one| &one.name);
    let client = Client::new(config.http.listen, config.http.token.clone()).for_shard(spec.shard);
    let status = client.status()?;
    // In another epoch it may have another name, or none.
    let is_misnamed = status.epoch == spec.epoch.0 && status.name != expected;
    if is_misnamed || status.network != spec.network {
        let (address, expected) = (config.http.listen, expected.into());
        return Err(Failure::OtherNode { address, expected, found: status.name });
    }
    Ok((client, status))
}

fn as_text(Shown { status, links }: &Shown) -> String {
    let Status { name, network, shard, epoch, view, height, applied, timeouts, .. } = status;
    let condition = match (status.catching_up, status.healthy) {
        (true, _) => "catching up",
        (false, true) => "healthy",
        (false, false) => "not committing",
    };
    let last_commit = match status.since_commit_ms {
        Some(ms) => format!("last commit {:.1} s ago", ms as f64 / 1000.0),
        None => "no commit since it started".into(),
    };
    let summary = [
        format!("{name} of {network}, shard {shard}, epoch {epoch}: {condition}, {last_commit}"),
        format!("view {view}, height {height}, applied {applied}, timeouts {timeouts}"),
        format!("next leaders: {}", status.next_leaders.join(", ")),
    ];
    format!(
        "{}\n\n{}",
        summary.map(|line| output::one_line(&line)).join("\n"),
        table(status, &links.round_trip_ms)
    )
}

pub fn standings(status: &Status) -> String {
    table(status, &BTreeMap::new())
}

fn table(status: &Status, round_trips: &BTreeMap<String, f64>) -> String {
    let header = ["VALIDATOR", "WEIGHT", "LINK", "MISSED", "STANDING"].map(String::from);
    let rows = status.validators.iter().map(|one| {
        let Validator { name, weight, missed, .. } = one;
        let link = match (*name == status.name, one.connected, round_trips.get(name)) {
            (true, ..) => "self".into(),
            (false, true, Some(ms)) => format!("up, {ms:.1} ms"),
            (false, true, None) => "up".into(),
            (false, false, _) => "down".into(),
        };
        // While it is suspended, `missed` counts down the votes that it owes (L3).
        let (missed, standing) = match one.suspended {
            true => ("-".into(), format!("suspended, owes {missed} of {} votes", one.debt)),
            false => (missed.to_string(), "active".into()),
        };
        [name.clone(), weight.to_string(), link, missed, standing]
    });
    output::table([header].into_iter().chain(rows))
}
