//! `rota committee diff`.

use serde::Serialize;
use serde_json::json;

use super::chain::Edited;
use super::tally::Tally;
use crate::cli::support::failure::Result;
use crate::cli::support::output;
use crate::cli::support::tolerance::Tolerance;
use crate::config::{Value, settings};
use crate::{Committee, Validator};

/// One difference. Validators are matched by key, or by previous key.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    Setting { setting: &'static str, from: Value, to: Value },
    Removed { validator: String, key: String },
    Added { validator: String, key: String, address: String, weight: u64 },
    Changed { validator: String, field: &'static str, from: Value, to: Value },
    Reordered { order: Vec<String> },
}

pub fn run(edited: &Edited) -> Result {
    let (chain, next) = edited.read()?;
    let current = &chain.committee;
    let tally = Tally::of(&chain.answer, next.as_ref());
    let next = next.as_ref().unwrap_or(current);
    if edited.node.json {
        let mut report = json!(tally);
        report["changes"] = json!(changes(current, next));
        report["tolerates"] = json!({"from": Tolerance::of(current), "to": Tolerance::of(next)});
        return output::print_json(&report);
    }
    if next != current {
        output::print(describe(current, next))?;
    }
    output::print(tally.as_text())
}

pub fn changes(current: &Committee, next: &Committee) -> Vec<Change> {
    let pairs = settings(current.spec()).into_iter().zip(settings(next.spec()));
    let mut changes: Vec<_> = pairs
        .filter(|(old, new)| old.value != new.value && old.path != "epoch")
        .map(|(old, new)| Change::Setting { setting: old.path, from: old.value, to: new.value })
        .collect();
    let members = &next.spec().validators;
    let before = |one: &Validator| current.index_before(next, &one.key);
    let staying: Vec<_> = members.iter().filter_map(before).collect();
    for old in current.indexes().filter(|old| !staying.contains(old)) {
        let old = current.validator(old);
        changes.push(Change::Removed { validator: old.name.clone(), key: old.key.to_string() });
    }
    for new in members {
        let Some(index) = before(new) else {
            let Validator { name: validator, key, address, weight } = new.clone();
            changes.push(Change::Added {
                validator,
                key: key.to_string(),
                address,
                weight: weight.0,
            });
            continue;
        };
        let old = current.validator(index);
        for ((field, from), (_, to)) in fields(old).into_iter().zip(fields(new)) {
            if from != to {
                changes.push(Change::Changed { validator: old.name.clone(), field, from, to });
            }
        }
    }
    if !staying.is_sorted() {
        changes
            .push(Change::Reordered { order: members.iter().map(|it| it.name.clone()).collect() });
    }
    changes
}

fn fields(Validator { name, key, address, weight }: &Validator) -> [(&'static str, Value); 4] {
    [
        ("name", Value::Text(name.clone())),
        ("key", Value::Text(key.to_string())),
        ("address", Value::Text(address.clone())),
        ("weight", Value::Number(weight.0)),
    ]
}

/// The changes and what they mean for safety, with a blank line after.
pub fn describe(current: &Committee, next: &Committee) -> String {
    let mut text = format!("From epoch {} to epoch {}:\n", current.epoch(), next.epoch());
    for change in changes(current, next) {
        text += &match change {
            Change::Setting { setting, from, to } => format!("  ~ {setting}: {from} -> {to}\n"),
            Change::Removed { validator, key } => format!("  - {validator}: key {key}\n"),
            Change::Added { validator, key, address, weight } => {
                format!("  + {validator}: weight {weight}, at {address}, key {key}\n")
            }
            Change::Changed { validator, field, from, to } => {
                format!("  ~ {validator}: {field} {from} -> {to}\n")
            }
            Change::Reordered { order } => format!("  ~ order: {}\n", order.join(", ")),
        };
    }
    let newcomers = next.spec().validators.iter();
    for new in newcomers.filter(|new| current.index_before(next, &new.key).is_none()) {
        if current.spec().validators.iter().any(|old| old.name == new.name) {
            text += &format!(
                "  ! {}: without previous_key it is a newcomer, with a clean standing and no use for its data\n",
                new.name
            );
        }
    }
    let row = |label: &str, of: fn(&Committee) -> u64| {
        [label.into(), of(current).to_string(), of(next).to_string()]
    };
    let rows = [
        ["", "NOW", "NEXT"].map(String::from),
        row("validators", |it| it.size() as u64),
        row("failures borne", |it| Tolerance::of(it).validators as u64),
        row("total weight", |it| it.total_weight().0),
        row("quorum", |it| it.quorum().0),
    ];
    format!("{text}\n{}\n", output::table(rows))
}
