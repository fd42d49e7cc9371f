//! Reading `committee.toml`.

use std::path::Path;
use std::time::Duration;

use rota_engine::{
    Committee, CommitteeSpec, Epoch, Limits, Options, Place, PublicKey, Shard, Suspension, Timing,
    Validator, Weight,
};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::document::Document;
use super::error::ConfigError;
use super::values::{Key, Size, Time, Whole};

/// Reads and checks a committee file.
///
/// # Errors
/// The first fault found, with its line.
pub fn read_committee(path: impl AsRef<Path>) -> Result<Committee, ConfigError> {
    let document = Document::read(path.as_ref())?;
    let file = document.parse::<CommitteeFile>()?;
    if file.timing.turn_increment.is_some() {
        let cause =
            "timing.turn_increment belongs in node.toml, since each node keeps its own clocks";
        return Err(document.refuse("timing.turn_increment", cause));
    }
    Committee::new(file.into_spec()).map_err(|error| match error.place {
        Place::Setting(setting) => document.refuse_setting(setting, &error.cause),
        Place::Validators => document.refuse("validator", &error.cause),
        Place::Validator(index, field) => {
            document.refuse(&format!("validator.{index}.{field}"), &error.cause)
        }
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CommitteeFile {
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
    network: String,
    shard: Option<Whole<u32>>,
    epoch: Option<Whole<u64>>,
    #[serde(default)]
    timing: TimingTable,
    #[serde(default)]
    suspension: SuspensionTable,
    #[serde(default)]
    limits: LimitsTable,
    #[serde(default)]
    validator: Vec<ValidatorTable>,
}

impl CommitteeFile {
    fn into_spec(self) -> CommitteeSpec {
        CommitteeSpec {
            network: self.network,
            shard: Shard(self.shard.map_or(0, |shard| shard.0)),
            epoch: Epoch(self.epoch.map_or(0, |epoch| epoch.0)),
            timing: self.timing.over(Timing::default()),
            suspension: self.suspension.over(Suspension::default()),
            limits: self.limits.over(Limits::default()),
            previous_keys: self.validator.iter().filter_map(ValidatorTable::rotation).collect(),
            validators: self.validator.into_iter().map(ValidatorTable::into_validator).collect(),
        }
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [timing] table")]
pub(super) struct TimingTable {
    view_timeout: Option<Time>,
    max_view_timeout: Option<Time>,
    idle_interval: Option<Time>,
    max_clock_drift: Option<Time>,
    snapshot_interval: Option<Time>,
    turn_increment: Option<Time>,
}

impl TimingTable {
    /// The table of a `node.toml`, as the options that it sets.
    pub(super) fn into_options(self, document: &Document) -> Result<Options, ConfigError> {
        if self.snapshot_interval.is_some() {
            let cause = "timing.snapshot_interval belongs in the committee file, since all nodes \
                         must take the same snapshots";
            return Err(document.refuse("timing.snapshot_interval", cause));
        }
        let turn_increment = self.turn_increment.map(|set| set.0);
        let sane = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
        if turn_increment.is_some_and(|increment| !sane.contains(&increment)) {
            let cause = "timing.turn_increment must be from 1ms to 24h";
            return Err(document.refuse("timing.turn_increment", cause));
        }
        Ok(Options {
            turn_increment,
            view_timeout: self.view_timeout.map(|set| set.0),
            max_view_timeout: self.max_view_timeout.map(|set| set.0),
            idle_interval: self.idle_interval.map(|set| set.0),
            max_clock_drift: self.max_clock_drift.map(|set| set.0),
            ..Options::default()
        })
    }

    pub(super) fn over(self, base: Timing) -> Timing {
        Timing {
            view_timeout: self.view_timeout.map_or(base.view_timeout, |set| set.0),
            max_view_timeout: self.max_view_timeout.map_or(base.max_view_timeout, |set| set.0),
            idle_interval: self.idle_interval.map_or(base.idle_interval, |set| set.0),
            max_clock_drift: self.max_clock_drift.map_or(base.max_clock_drift, |set| set.0),
            snapshot_interval: self.snapshot_interval.map_or(base.snapshot_interval, |set| set.0),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [suspension] table")]
struct SuspensionTable {
    enabled: Option<bool>,
    suspend_after: Option<Whole<u32>>,
    resume_votes: Option<Whole<u32>>,
    max_resume_votes: Option<Whole<u32>>,
    forgive_after: Option<Whole<u32>>,
}

impl SuspensionTable {
    fn over(self, base: Suspension) -> Suspension {
        Suspension {
            enabled: self.enabled.unwrap_or(base.enabled),
            suspend_after: self.suspend_after.map_or(base.suspend_after, |set| set.0),
            resume_votes: self.resume_votes.map_or(base.resume_votes, |set| set.0),
            max_resume_votes: self.max_resume_votes.map_or(base.max_resume_votes, |set| set.0),
            forgive_after: self.forgive_after.map_or(base.forgive_after, |set| set.0),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [limits] table")]
struct LimitsTable {
    max_transaction_bytes: Option<Size>,
    max_block_bytes: Option<Size>,
    max_execution_lag: Option<Whole<u64>>,
}

impl LimitsTable {
    fn over(self, base: Limits) -> Limits {
        let Limits { max_transaction_bytes, max_block_bytes, max_execution_lag } = base;
        Limits {
            max_transaction_bytes: self
                .max_transaction_bytes
                .map_or(max_transaction_bytes, |set| set.0),
            max_block_bytes: self.max_block_bytes.map_or(max_block_bytes, |set| set.0),
            max_execution_lag: self.max_execution_lag.map_or(max_execution_lag, |set| set.0),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[validator]] table")]
struct ValidatorTable {
    name: String,
    key: Key,
    previous_key: Option<Key>,
    address: String,
    weight: Option<Whole<u64>>,
}

impl ValidatorTable {
    fn rotation(&self) -> Option<(PublicKey, PublicKey)> {
        Some((self.key.0, self.previous_key.as_ref()?.0))
    }

    fn into_validator(self) -> Validator {
        Validator {
            name: self.name,
            key: self.key.0,
            address: self.address.trim().into(),
            weight: Weight(self.weight.map_or(1, |weight| weight.0)),
        }
    }
}
