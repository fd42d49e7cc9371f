//! One shard of a node's config.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rota_engine::{Committee, Place, Shard, Validator, ValidatorIndex};

use super::backup::origin::Origin;
use super::committee::TimingTable;
use super::document::Document;
use super::error::ConfigError;

/// The directory in a node's home that holds the data of all its shards.
pub(crate) const DATA_DIR: &str = "data";

/// What a node's home says about one of its shards.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShardConfig {
    /// The committee as its file has it. The chain may have gone on to a later epoch. If the shard
    /// was restored from a backup, the network's name [says so](super::Backup::committee).
    pub committee: Committee,
    /// The same with this node's overrides of timeouts and addresses, for showing.
    pub in_effect: Committee,
    /// The file that it was read from.
    pub committee_file: PathBuf,
    /// This node's place in it. A follower has none.
    pub index: Option<ValidatorIndex>,
    /// The shard's data directory. Loading a config does not touch it.
    pub data: PathBuf,
    pub(crate) origin: Option<Origin>,
}

impl ShardConfig {
    /// The [`Backup`](super::Backup) that `rota restore` has put in the home, if any.
    pub fn backup_file(&self) -> Option<&Path> {
        self.origin.as_ref().map(|origin| &*origin.path)
    }

    /// This node's entry in the committee, if it is a member.
    pub fn validator(&self) -> Option<&Validator> {
        self.index.map(|index| self.in_effect.validator(index))
    }
}

/// Where the data directory of `shard` lies in a node's `home`.
pub fn data_path(home: impl AsRef<Path>, shard: Shard) -> PathBuf {
    home.as_ref().join(DATA_DIR).join(format!("shard-{shard}"))
}

pub(super) fn overridden(
    committee: &Committee,
    timing: TimingTable,
    addresses: &BTreeMap<String, String>,
    document: &Document,
) -> Result<Committee, ConfigError> {
    let mut spec = committee.spec().clone();
    spec.timing = timing.over(spec.timing);
    for validator in &mut spec.validators {
        if let Some(address) = addresses.get(&validator.name) {
            validator.address = address.trim().into();
        }
    }
    Committee::new(spec).map_err(|error| match error.place {
        Place::Setting(setting) => document.refuse_setting(setting, &error.cause),
        Place::Validator(index, _) => {
            // Of two validators at one address, the one that this file moved may be the earlier.
            let Validator { name, address, .. } = &committee.spec().validators[index];
            let moved = addresses.get_key_value(name);
            let moved = moved.or_else(|| addresses.iter().find(|(_, to)| *to == address));
            let name = moved.map_or(name, |(name, _)| name);
            document.refuse(&format!("addresses.{name}"), &error.cause)
        }
        Place::Validators => document.refuse("addresses", &error.cause),
    })
}
