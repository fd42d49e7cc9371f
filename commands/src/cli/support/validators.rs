//! The table of validators in a node's status.

use std::collections::BTreeMap;

use super::output;
use crate::http::json::{Status, Validator};

/// `round_trips` are in milliseconds, by name.
pub fn table(status: &Status, round_trips: &BTreeMap<String, f64>) -> String {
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
