//! `rota status`.

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::Duration;

use serde::Serialize;
use ureq::http::Method;

use crate::cli::support::failure::{Attempt, Result};
use crate::cli::support::node_args::NodeArgs;
use crate::cli::support::{home, output, validators};
use crate::config::{NodeConfig, ShardConfig};
use crate::http::json::Status;
use crate::http::monitor::{Change, Links};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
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
    change: Option<Change>,
}

pub fn run(Args { node, watch }: &Args) -> Result {
    let config = NodeConfig::load(&node.home)?;
    let shards = node.shards(&config)?;
    if *watch {
        return keep_showing(&config, &shards, node.json);
    }
    let (mut texts, mut outcome) = (Vec::new(), Ok(()));
    for shard in shards {
        match fetch(&config, shard) {
            Ok(shown) if node.json => return output::print_json(&shown),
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
    let (client, status) = home::connect(config, shard)?;
    let links = client.ask(Method::GET, "links", &[])?;
    Ok(Shown { status, links, change: client.ask(Method::GET, "committee/change", &[])? })
}

fn as_text(Shown { status, links, change }: &Shown) -> String {
    let Status { name, network, shard, epoch, view, height, applied, timeouts, .. } = status;
    let condition = match (status.catching_up, status.healthy) {
        (true, _) => "catching up",
        (false, true) => "healthy",
        (false, false) => "not serving",
    };
    let last_commit = match status.since_commit_ms {
        Some(ms) => format!("last commit {:.1} s ago", ms as f64 / 1000.0),
        None => "no commit since it started".into(),
    };
    let mut summary = vec![
        format!("{name} of {network}, shard {shard}, epoch {epoch}: {condition}, {last_commit}"),
        format!("view {view}, height {height}, applied {applied}, timeouts {timeouts}"),
        format!("next leaders: {}", status.next_leaders.join(", ")),
    ];
    summary.extend(change.as_ref().map(|change| change.summary.clone()));
    format!(
        "{}\n\n{}",
        summary.iter().map(|line| output::one_line(line)).collect::<Vec<_>>().join("\n"),
        validators::table(status, &links.round_trip_ms)
    )
}
