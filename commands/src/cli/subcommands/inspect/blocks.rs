//! `rota inspect chain` and `rota inspect block`.

use super::source::Source;
use super::time::time;
use crate::cli::support::failure::Result;
use crate::cli::support::output;
use crate::http::json::{Block, Command, Dummy, DummyReason};

pub fn list(source: &Source, from: Option<u64>, limit: u64, json: bool) -> Result {
    let last = source.height();
    let from = match from {
        Some(from) => from,
        None => (last.saturating_sub(limit) + 1).max(source.oldest()),
    };
    let heights = from..=last.min(from.saturating_add(limit - 1));
    let blocks = heights.map(|height| source.block(height)).collect::<Result<Vec<_>>>()?;
    if json {
        return output::print_json(&blocks);
    }
    let header = ["HEIGHT", "EPOCH", "VIEW", "LEADER", "TIME", "TRANSACTIONS", "NOTE"];
    let mut rows = vec![header.map(String::from)];
    for block in &blocks {
        let (epoch, none) = (|| block.epoch.to_string(), || String::from("-"));
        rows.extend(block.dummies.iter().map(|dummy| {
            let (view, leader) = (dummy.view.to_string(), dummy.leader.clone());
            [none(), epoch(), view, leader, none(), none(), reason(dummy).into()]
        }));
        rows.push([
            block.height.to_string(),
            epoch(),
            block.view.to_string(),
            block.proposer.clone(),
            time(block.timestamp),
            block.transactions.to_string(),
            block.commands.iter().map(command).collect::<Vec<_>>().join(", "),
        ]);
    }
    output::print(output::table(rows))
}

pub fn show(source: &Source, height: Option<u64>, json: bool) -> Result {
    let block = source.block(height.unwrap_or(source.height().max(1)))?;
    if json {
        return output::print_json(&block);
    }
    let Block { height, id, epoch, view, proposer, timestamp, transactions, .. } = &block;
    let fields = [
        ("height", height.to_string()),
        ("id", id.clone()),
        ("epoch", epoch.to_string()),
        ("view", view.to_string()),
        ("proposer", proposer.clone()),
        ("time", time(*timestamp)),
        ("transactions", transactions.to_string()),
    ];
    let dummies = block.dummies.iter().map(|dummy| {
        ("dummy", format!("view {} of {}, {}", dummy.view, dummy.leader, reason(dummy)))
    });
    let commands = block.commands.iter().map(|one| ("command", command(one)));
    let rows = fields.into_iter().chain(dummies).chain(commands);
    output::print(output::table(rows.map(|(name, value)| [name.into(), value])))
}

fn reason(dummy: &Dummy) -> &'static str {
    match dummy.reason {
        DummyReason::Missed => "missed",
        DummyReason::Skipped => "skipped",
    }
}

fn command(command: &Command) -> String {
    match command {
        Command::Suspend { validator } => format!("suspend {validator}"),
        Command::Resume { validator } => format!("resume {validator}"),
        _ => "end the epoch".into(),
    }
}
