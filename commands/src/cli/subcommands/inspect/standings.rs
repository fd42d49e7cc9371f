//! `rota inspect standings`.

use std::collections::VecDeque;

use serde::Serialize;

use super::error::InspectError;
use super::source::{Row, Source};
use super::time::time;
use crate::cli::support::failure::Result;
use crate::cli::support::output;
use crate::http::monitor::{Entry, Kind};

#[derive(Default, Serialize)]
struct Record {
    name: String,
    /// `None` if it has left the committee.
    standing: Option<Row>,
    total_misses: u64,
    total_suspensions: u64,
    history: VecDeque<Entry>,
}

pub fn show(source: &Source, only: Option<&str>, limit: usize, json: bool) -> Result {
    let mut validators = records(source, limit)?;
    if let Some(name) = only {
        validators.retain(|record| record.name == name);
        validators.first().ok_or_else(|| InspectError::NoValidator(name.into()))?;
    }
    let height = source.height();
    if json {
        return output::print_json(
            &serde_json::json!({ "height": height, "validators": validators }),
        );
    }
    let header = ["VALIDATOR", "STANDING", "ALL MISSES", "SUSPENSIONS"].map(String::from);
    let rows = validators.iter().map(|record| {
        let standing = match record.standing {
            None => "has left".into(),
            Some(Row { suspended: true, votes_owed, debt, .. }) => {
                format!("suspended, owes {votes_owed} of {debt} votes")
            }
            Some(Row { misses: 0, .. }) => "active".into(),
            Some(Row { misses, .. }) => format!("active, missed {misses}"),
        };
        let Record { name, total_misses, total_suspensions, .. } = record;
        [name.clone(), standing, total_misses.to_string(), total_suspensions.to_string()]
    });
    output::print(format!(
        "at height {height}\n\n{}",
        output::table([header].into_iter().chain(rows))
    ))?;

    let header = ["VALIDATOR", "HEIGHT", "EPOCH", "TIME", "WHAT"].map(String::from);
    let mut rows = validators.iter().flat_map(|record| &record.history).map(history_row).peekable();
    if rows.peek().is_some() {
        output::print(format!("\n{}", output::table([header].into_iter().chain(rows))))?;
    }
    Ok(())
}

fn history_row(Entry { validator, kind, height, epoch, timestamp, view }: &Entry) -> [String; 5] {
    let what = match kind {
        Kind::Missed => format!("missed view {}", view.unwrap_or_default()),
        Kind::Suspended => "suspended".into(),
        Kind::Resumed => "resumed".into(),
    };
    [validator.clone(), height.to_string(), epoch.to_string(), time(*timestamp), what]
}

fn records(source: &Source, limit: usize) -> Result<Vec<Record>> {
    let member = |(name, row)| Record { name, standing: Some(row), ..Record::default() };
    let mut records: Vec<_> = source.standings().into_iter().map(member).collect();
    let mut next = Some(1);
    while let Some(from) = next {
        let page = source.history(from)?;
        next = page.next;
        // A running node may have moved on since it gave its standings.
        for entry in page.entries.into_iter().filter(|entry| entry.height <= source.height()) {
            let known = records.iter().position(|record| record.name == entry.validator);
            let place = known.unwrap_or_else(|| {
                records.push(Record { name: entry.validator.clone(), ..Record::default() });
                records.len() - 1
            });
            let record = &mut records[place];
            record.total_misses += u64::from(entry.kind == Kind::Missed);
            record.total_suspensions += u64::from(entry.kind == Kind::Suspended);
            record.history.push_back(entry);
            if record.history.len() > limit {
                record.history.pop_front();
            }
        }
    }
    Ok(records)
}
