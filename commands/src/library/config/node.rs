//! Reading `node.toml` and the files that it names.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rota_engine::{Committee, Options, PublicKey, QueueSpace, SecretKey, Shard};
use rota_transport::MAX_SHARDS;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::backup::origin::{self, Origin};
use super::committee::{TimingTable, read_committee};
use super::document::Document;
use super::error::ConfigError;
use super::http::{HttpConfig, HttpTable};
use super::keys::{KeyConfig, KeySettings, SignerTable};
use super::listen::{listen_for, loopback_ip};
use super::peers::{self, PeerTable};
use super::shard::{ShardConfig, data_path, overridden};
use super::values::{Listen, Size, Time, Value, Whole};
use crate::library::nodes::{self, ShardError};

/// The name of a node's config file in its home.
pub const NODE_FILE: &str = "node.toml";

/// All that a node's home says, checked, with defaults and overrides applied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeConfig {
    /// The shards that it serves: at least one.
    pub shards: BTreeMap<Shard, ShardConfig>,
    /// Where its key is.
    pub present_key: KeyConfig,
    /// The key that it goes on under once the committee has put that in the place of the present one.
    pub next_key: Option<KeyConfig>,
    /// The [`secret`](KeyConfig::secret) of `present_key`: what this node signs with, unless it has a
    /// remote signer.
    pub key: SecretKey,
    /// The file that the key was read from.
    pub key_file: PathBuf,
    /// The UDP address for peers.
    pub listen: SocketAddr,
    /// Its own settings, the same in every shard.
    pub options: Options,
    /// The memory budget of the process in bytes, for [`Host::set_memory`](crate::Host::set_memory).
    pub memory: usize,
    /// The settings of the HTTP API.
    pub http: HttpConfig,
}

impl NodeConfig {
    /// Reads `node.toml` in `home`, and the committee, key and token files that it names.
    ///
    /// # Errors
    /// The first fault found in any of them.
    pub fn load(home: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let home = home.as_ref();
        let document = Document::read(&home.join(NODE_FILE))?;
        let file: NodeFile = document.parse()?;

        if !(1..=MAX_SHARDS).contains(&file.committees.len()) {
            let count = file.committees.len();
            let cause = format!("committees must list 1 to {MAX_SHARDS} files, not {count}");
            return Err(document.refuse("committees", cause));
        }
        let committees =
            file.committees.iter().map(|path| listed_committee(home.join(path), &document));
        let committees = committees.collect::<Result<Vec<_>, _>>()?;
        let present_key =
            KeySettings(file.key_file.as_deref(), file.signer.as_ref()).present(home, &document)?;
        let next_key = KeySettings(file.next_key_file.as_deref(), file.next_signer.as_ref()).next(
            &present_key,
            home,
            &document,
        )?;
        let key = present_key.public_key;

        let options = file.options(key, &document)?;

        let memory = file.memory(&document)?;

        let mut shards = BTreeMap::new();
        for (mut committee, committee_file) in committees {
            let origin = Origin::find(home, committee.spec().shard)?;
            if let Some(Origin { id, .. }) = origin {
                let too_long = |error| format!("committees: with the id of its backup, {error}");
                committee = origin::bind(committee, id)
                    .map_err(|error| document.refuse("committees", too_long(error)))?;
            }
            let in_effect = overridden(&committee, file.timing, &file.addresses, &document)?;
            let index = committee
                .index_of(&key)
                .or_else(|| committee.index_of(&next_key.as_ref()?.public_key));
            let (shard, second) = (committee.spec().shard, committee_file.clone());
            let config = ShardConfig {
                committee,
                in_effect,
                committee_file,
                index,
                data: data_path(home, shard),
                origin,
            };
            if let Some(ShardConfig { committee_file, .. }) = shards.insert(shard, config) {
                let (first, second) = (committee_file.display(), second.display());
                let cause = format!("committees: {first} and {second} are both for shard {shard}");
                return Err(document.refuse("committees", cause));
            }
        }

        let usual = usual_listen(&shards, file.listen.is_some(), &document)?;
        let usual = usual.or(file.listen.as_ref().map(|listen| listen.0)).ok_or_else(|| {
            let cause = format!(
                "this node is not in the committee, and to follow it needs listen: no validator in \
                 {} has its public key, {key}",
                home.join(&file.committees[0]).display(),
            );
            document.refuse(if file.signer.is_some() { "signer.key" } else { "key_file" }, cause)
        })?;
        let listen = file.listen.map_or(usual, |listen| listen.0);
        let http = file.http.resolve(usual, home, &document)?;
        let (key, key_file) = (present_key.secret.clone(), present_key.file.clone());
        Ok(Self { shards, present_key, next_key, key, key_file, listen, options, memory, http })
    }

    /// The present key, and then any next one.
    pub fn keys(&self) -> impl Iterator<Item = &KeyConfig> {
        [&self.present_key].into_iter().chain(&self.next_key)
    }

    /// The key to start with, given the `owners` of its stores. That is the next one once a store has
    /// passed to it, or once a committee file has it in the place of the present one.
    pub fn key_for(&self, owners: impl IntoIterator<Item = PublicKey>) -> &KeyConfig {
        let is_due = |next: &&KeyConfig| {
            let mut listed = self.shards.values().filter_map(ShardConfig::validator);
            listed.any(|own| own.key == next.public_key)
                || owners.into_iter().any(|owner| owner == next.public_key)
        };
        self.next_key.as_ref().filter(is_due).unwrap_or(&self.present_key)
    }

    /// The config of `shard` or, given `None`, of the only one.
    ///
    /// # Errors
    /// If there is no such shard.
    pub fn shard(&self, shard: impl Into<Option<Shard>>) -> Result<&ShardConfig, ShardError> {
        nodes::choose(&self.shards, shard.into())
    }

    /// What is allowed but probably a mistake.
    pub fn warnings(&self) -> Vec<String> {
        let validators = || self.shards.values().flat_map(|one| &one.in_effect.spec().validators);
        let remote = validators().find(|one| loopback_ip(&one.address).is_none());
        let cut_off = remote.filter(|_| self.listen.ip().is_loopback()).map(|remote| {
            format!(
                "this node listens on {}, which no other host can reach, but validator {:?} is \
                 at {}: correct this node's address in the committee file, or set listen",
                self.listen, remote.name, remote.address
            )
        });
        let is_unknown = |name: &&String| validators().all(|one| one.name != **name);
        let unknown = self.options.addresses.keys().filter(is_unknown).map(|name| {
            format!(
                "addresses: no committee file has a validator named {name:?}, so this counts only \
                 if another epoch has one"
            )
        });
        let overridden = self.http.is_open_overridden.then(|| {
            "http.token_file is set, so clients need the token: remove http.open".to_owned()
        });
        cut_off.into_iter().chain(unknown).chain(overridden).collect()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeFile {
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
    committees: Vec<PathBuf>,
    key_file: Option<String>,
    signer: Option<SignerTable>,
    next_key_file: Option<String>,
    next_signer: Option<SignerTable>,
    listen: Option<Listen>,
    memory: Option<Size>,
    retain: Option<Time>,
    snapshot_distance: Option<Whole<u64>>,
    #[serde(default)]
    peer: Vec<PeerTable>,
    #[serde(default)]
    http: HttpTable,
    #[serde(default)]
    timing: TimingTable,
    #[serde(default)]
    addresses: BTreeMap<String, String>,
}

impl NodeFile {
    fn memory(&self, document: &Document) -> Result<usize, ConfigError> {
        let shards = self.committees.len();
        let Some(Size(set)) = self.memory else { return Ok(QueueSpace::default_memory(shards)) };
        let least = QueueSpace::least_memory(shards) as u64;
        let cause = || {
            let least = Value::Size(least);
            format!("memory must be from {least} to \"1 TiB\": each shard needs 4 MiB of it")
        };
        let fits = usize::try_from(set).ok().filter(|_| (least..=1 << 40).contains(&set));
        fits.ok_or_else(|| document.refuse("memory", cause()))
    }

    fn options(&self, key: PublicKey, document: &Document) -> Result<Options, ConfigError> {
        let mut options = self.timing.into_options(document)?;
        options.peers = peers::read(&self.peer, document)?;
        for (name, address) in &self.addresses {
            peers::check(name, key, Some(address.trim())).map_err(|(_, cause)| {
                document.refuse(&format!("addresses.{name}"), format!("validator {cause}"))
            })?;
            options.addresses.insert(name.clone(), address.trim().into());
        }
        options.retain = self.retain.map(|set| set.0);
        if options.retain.is_some_and(|retain| retain < Duration::from_secs(1)) {
            let cause = "retain must be at least 1s: leave it out to keep every block";
            return Err(document.refuse("retain", cause));
        }
        match self.snapshot_distance {
            Some(Whole(0)) => {
                Err(document.refuse("snapshot_distance", "snapshot_distance must be at least 1"))
            }
            Some(Whole(snapshot_distance)) => Ok(Options { snapshot_distance, ..options }),
            None => Ok(options),
        }
    }
}

fn listed_committee(
    path: PathBuf,
    document: &Document,
) -> Result<(Committee, PathBuf), ConfigError> {
    let committee = read_committee(&path).map_err(|error| match error {
        ConfigError::Read { .. } => document.refuse("committees", format!("committees: {error}")),
        other => other,
    })?;
    Ok((committee, path))
}

/// The one address that receives for all `shards` that list this node. If `listen` is set, they need not agree.
fn usual_listen(
    shards: &BTreeMap<Shard, ShardConfig>,
    is_set: bool,
    document: &Document,
) -> Result<Option<SocketAddr>, ConfigError> {
    let mut each = shards.values().filter_map(|one| {
        let address = &one.validator()?.address;
        Some(((address, &one.committee_file), listen_for(address, &one.in_effect)))
    });
    let Some((first, mut usual)) = each.next() else { return Ok(None) };
    for (other, listen) in each {
        let everywhere = usual.ip().is_unspecified() && listen.ip().is_unspecified();
        if everywhere && usual.port() == listen.port() {
            // `[::]` sorts last, and takes both IP versions.
            usual = usual.max(listen);
        } else if usual != listen && !is_set {
            let [first, other] =
                [first, other].map(|(address, file)| format!("{address} in {}", file.display()));
            let cause = format!(
                "committees: this node has one port, but its address is {first} and {other}: \
                 make them agree, or set listen"
            );
            return Err(document.refuse("committees", cause));
        }
    }
    Ok(Some(usual))
}
