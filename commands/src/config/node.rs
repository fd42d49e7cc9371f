//! Reading `node.toml` and the files that it names.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use rota_engine::{Committee, Place, SecretKey, Signer, Validator, ValidatorIndex};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::committee::TimingTable;
use super::document::Document;
use super::listen::{default_listen, loopback_ip};
use super::values::{Listen, Size};
use super::{ConfigError, KEY_FILE, Token, read_committee, read_key};

/// The name of a node's config file in its home.
pub const NODE_FILE: &str = "node.toml";
/// The name of a node's data directory in its home.
pub const DATA_DIR: &str = "data";
/// The default of `http.max_body_bytes`.
pub const DEFAULT_MAX_BODY_BYTES: usize = 4 << 20;
/// A body is held in memory, and no block can hold more than this.
const MAX_BODY_BYTES: u64 = 256 << 20;

/// All that a node's home says, checked, with defaults and overrides applied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeConfig {
    /// The committee, with this node's overrides of timeouts and addresses.
    pub committee: Committee,
    /// The file that it was read from.
    pub committee_file: PathBuf,
    /// This node's place in it.
    pub index: ValidatorIndex,
    /// What this node signs with.
    pub key: SecretKey,
    /// The file that the key was read from.
    pub key_file: PathBuf,
    /// The UDP address for peers.
    pub listen: SocketAddr,
    /// The settings of the HTTP API.
    pub http: HttpConfig,
    /// The data directory. Loading a config does not touch it.
    pub data: PathBuf,
}

/// The `[http]` table of `node.toml`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HttpConfig {
    /// The TCP address. Without a token it is a loopback address.
    pub listen: SocketAddr,
    /// The largest request body.
    pub max_body_bytes: usize,
    /// What clients must present, if anything.
    pub token: Option<Token>,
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

        let [committee_file] = &file.committees[..] else {
            let cause = format!("committees must list one file, not {}", file.committees.len());
            return Err(document.refuse("committees", cause));
        };
        let committee_file = home.join(committee_file);
        let committee = read_committee(&committee_file).map_err(|error| match error {
            ConfigError::Read { .. } => {
                document.refuse("committees", format!("committees: {error}"))
            }
            other => other,
        })?;
        let committee = overridden(&committee, file.timing, file.addresses, &document)?;

        let key_file = home.join(file.key_file.as_deref().unwrap_or(KEY_FILE));
        let key = read_key(&key_file).map_err(|error| {
            let is_pasted_key = file.key_file.is_some_and(|text| text.parse::<SecretKey>().is_ok());
            if is_pasted_key { without_path(error, "key_file", &document) } else { error }
        })?;
        let index = committee.index_of(&key.public_key()).ok_or_else(|| {
            let cause = format!(
                "this node is not in the committee: no validator in {} has its public key, {}",
                committee_file.display(),
                key.public_key()
            );
            document.refuse("key_file", cause)
        })?;

        let usual = default_listen(&committee, index);
        let listen = file.listen.map_or(usual, |listen| listen.0);
        let http = file.http.resolve(usual, home, &document)?;
        let data = home.join(DATA_DIR);
        Ok(Self { committee, committee_file, index, key, key_file, listen, http, data })
    }

    /// This node's entry in the committee.
    pub fn validator(&self) -> &Validator {
        self.committee.validator(self.index)
    }

    /// What is allowed but probably a mistake.
    pub fn warnings(&self) -> Vec<String> {
        let validators = &self.committee.spec().validators;
        let remote = validators.iter().find(|one| loopback_ip(&one.address).is_none());
        let cut_off = remote.filter(|_| self.listen.ip().is_loopback()).map(|remote| {
            format!(
                "this node listens on {}, which no other host can reach, but validator {:?} is \
                 at {}: correct this node's address in the committee file, or set listen",
                self.listen, remote.name, remote.address
            )
        });
        cut_off.into_iter().collect()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeFile {
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
    committees: Vec<PathBuf>,
    key_file: Option<String>,
    listen: Option<Listen>,
    #[serde(default)]
    http: HttpTable,
    #[serde(default)]
    timing: TimingTable,
    #[serde(default)]
    addresses: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [http] table")]
struct HttpTable {
    listen: Option<Listen>,
    max_body_bytes: Option<Size>,
    token_file: Option<PathBuf>,
}

impl HttpTable {
    fn resolve(
        self,
        peers: SocketAddr,
        home: &Path,
        document: &Document,
    ) -> Result<HttpConfig, ConfigError> {
        let local = if peers.ip().is_loopback() { peers.ip() } else { Ipv4Addr::LOCALHOST.into() };
        let listen = self.listen.map_or(SocketAddr::new(local, peers.port()), |listen| listen.0);
        if !listen.ip().to_canonical().is_loopback() && self.token_file.is_none() {
            let cause = format!(
                "http.listen is {listen}, where other hosts could write to the chain: \
                 set http.token_file, or listen on loopback"
            );
            return Err(document.refuse("http.listen", cause));
        }
        let max_body_bytes = self.max_body_bytes.map_or(DEFAULT_MAX_BODY_BYTES as u64, |set| set.0);
        if !(1..=MAX_BODY_BYTES).contains(&max_body_bytes) {
            let cause = "http.max_body_bytes must be from 1 B to 256 MiB";
            return Err(document.refuse("http.max_body_bytes", cause));
        }
        let token = self.token_file.map(|path| Token::read(&home.join(path))).transpose();
        let token = token.map_err(|error| without_path(error, "http.token_file", document))?;
        Ok(HttpConfig { listen, max_body_bytes: max_body_bytes as usize, token })
    }
}

/// Points at the setting in place of a path that leads nowhere, which may be the secret itself.
fn without_path(error: ConfigError, setting: &str, document: &Document) -> ConfigError {
    let ConfigError::Read { error, .. } = error else { return error };
    document.refuse(setting, format!("{setting}: cannot read the file that it names: {error}"))
}

fn overridden(
    committee: &Committee,
    timing: TimingTable,
    addresses: BTreeMap<String, String>,
    document: &Document,
) -> Result<Committee, ConfigError> {
    let mut spec = committee.spec().clone();
    spec.timing = timing.over(spec.timing);
    for (name, address) in &addresses {
        let Some(validator) = spec.validators.iter_mut().find(|one| one.name == *name) else {
            let cause = format!("addresses: the committee has no validator named {name:?}");
            return Err(document.refuse(&format!("addresses.{name}"), cause));
        };
        validator.address = address.trim().into();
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
