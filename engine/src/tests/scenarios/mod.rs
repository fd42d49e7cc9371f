//! Scripted runs, each the story of one rule or of one fault that consensus engines have shipped.
//!
//! A [`Run`] is a whole committee, and a [`Stage`] is one validator among puppets. The simulator's
//! monitors watch both, so every scenario also checks safety, and that nobody honest is accused.

mod applications;
mod audit;
mod bank;
mod block_rules;
mod changes;
mod clocks;
mod committees;
mod culprits;
mod damage;
mod endorsements;
mod epochs;
mod evidence;
mod extremes;
mod faulty_authors;
mod faulty_gatherers;
mod figures;
mod fork;
mod forwarding;
mod gathering;
mod guests;
mod hidden_qcs;
mod histories;
mod idling;
mod keeping_in_step;
mod late_leaders;
mod leavers;
mod ledger;
#[cfg(feature = "driver")]
mod logs;
mod lost_disks;
mod old_keys;
mod payload;
mod policies;
mod proofs;
mod reasons;
mod restarts;
mod rotation;
mod run;
mod settings;
mod snapshots;
mod stage;
mod standings;
mod suspension;
mod thin_links;
mod validation;

use std::time::Duration;

pub(super) use ledger::Ledger;
use run::{DELAY, Run};
use stage::Stage;

use crate::primitives::{Members, Transactions, ValidatorIndex};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn index(host: usize) -> ValidatorIndex {
    ValidatorIndex(host as u16)
}

fn members(hosts: impl IntoIterator<Item = usize>) -> Members {
    hosts.into_iter().map(index).collect()
}

/// `count` transactions of `bytes` each.
fn transactions(count: usize, bytes: usize) -> Transactions {
    Transactions::new(std::iter::repeat_n(&vec![7; bytes][..], count)).unwrap()
}
