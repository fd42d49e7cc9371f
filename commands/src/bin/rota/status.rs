//! `rota status`.

use rota::config::NodeConfig;
use rota::http::json::{Status, Validator};

use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::{args, output};

pub fn run(args: &args::Report) -> Result {
    let config = NodeConfig::load(&args.home)?;
    let status = Client::new(config.http.listen, config.http.token.clone()).status()?;
    let expected = &config.validator().name;
    if status.name != *expected || status.network != config.committee.spec().network {
        let (address, expected) = (config.http.listen, expected.clone());
        return Err(Failure::OtherNode { address, expected, found: status.name });
    }
    if args.json { output::print_json(&status) } else { output::print(as_text(&status)) }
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
