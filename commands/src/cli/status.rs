//! `rota status`.

use crate::config::{NodeConfig, ShardConfig};
use crate::http::json::{Status, Validator};

use crate::cli::client::Client;
use crate::cli::failure::{Failure, Result};
use crate::cli::{args, home, output};

pub fn run(args: &args::Report) -> Result {
    let config = NodeConfig::load(&args.home)?;
    let (mut texts, mut outcome) = (Vec::new(), Ok(()));
    for shard in home::reported(&config, args)? {
        match fetch(&config, shard) {
            Ok(status) if args.json => return output::print_json(&status),
            Ok(status) => texts.push(as_text(&status)),
            // One shard that has failed must not hide the others.
            Err(failure) => outcome = outcome.and(Err(failure)),
        }
    }
    if !texts.is_empty() {
        output::print(texts.join("\n\n"))?;
    }
    outcome
}

fn fetch(config: &NodeConfig, shard: &ShardConfig) -> Result<Status> {
    let spec = shard.committee.spec();
    let expected = shard.validator().map_or("follower", |one| &one.name);
    let client = Client::new(config.http.listen, config.http.token.clone());
    let status = client.for_shard(spec.shard).status()?;
    // In another epoch it may have another name, or none.
    let is_misnamed = status.epoch == spec.epoch.0 && status.name != expected;
    if is_misnamed || status.network != spec.network {
        let (address, expected) = (config.http.listen, expected.into());
        return Err(Failure::OtherNode { address, expected, found: status.name });
    }
    Ok(status)
}

fn as_text(status: &Status) -> String {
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
    format!("{}\n\n{}", summary.map(|line| output::one_line(&line)).join("\n"), standings(status))
}

pub fn standings(status: &Status) -> String {
    let header = ["VALIDATOR", "WEIGHT", "LINK", "MISSED", "STANDING"].map(String::from);
    let rows = status.validators.iter().map(|one| {
        let Validator { name, weight, missed, .. } = one;
        let link = match (*name == status.name, one.connected) {
            (true, _) => "self",
            (false, true) => "up",
            (false, false) => "down",
        };
        // While it is suspended, `missed` counts down the votes that it owes (L3).
        let (missed, standing) = match one.suspended {
            true => ("-".into(), format!("suspended, owes {missed} of {} votes", one.debt)),
            false => (missed.to_string(), "active".into()),
        };
        [name.clone(), weight.to_string(), link.into(), missed, standing]
    });
    output::table([header].into_iter().chain(rows))
}
