//! The settings of `node.toml` that say where the node's key is, and where its next one is.

use std::path::{Path, PathBuf};

use rota_engine::{PublicKey, SecretKey, Signer};
use serde::Deserialize;

use super::document::Document;
use super::error::ConfigError;
use super::peers;
use super::secrets::{KEY_FILE, read_key};
use super::values::Key;

/// The default name of the file with the key that a node rotates to.
pub const NEXT_KEY_FILE: &str = "next.key";

const CLIENT_KEY_FILE: &str = "client.key";

/// Where a node's key is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeyConfig {
    /// The key by which committees and peers know the node.
    pub public_key: PublicKey,
    /// The `host:port` of the signer that holds that key, if the node does not.
    pub signer: Option<String>,
    /// The secret of `public_key` or, with a `signer`, the client key by which that admits the node.
    pub secret: SecretKey,
    /// The file that `secret` was read from.
    pub file: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with the signer's address and key")]
pub(super) struct SignerTable {
    address: String,
    key: Key,
    client_key_file: Option<String>,
}

/// The two ways to give one key, of which a file uses at most one.
pub(super) struct KeySettings<'a>(pub Option<&'a str>, pub Option<&'a SignerTable>);

impl KeySettings<'_> {
    /// From `key_file` or `[signer]`.
    pub fn present(self, home: &Path, document: &Document) -> Result<KeyConfig, ConfigError> {
        self.load(["key_file", "signer"], KEY_FILE, home, document)
    }

    /// From `next_key_file` or `[next_signer]`, or from the default file if that exists.
    pub fn next(
        self,
        present: &KeyConfig,
        home: &Path,
        document: &Document,
    ) -> Result<Option<KeyConfig>, ConfigError> {
        let (default, is_set) = (home.join(NEXT_KEY_FILE), self.0.is_some() || self.1.is_some());
        if !is_set && !default.exists() {
            return Ok(None);
        }
        let next = self.load(["next_key_file", "next_signer"], NEXT_KEY_FILE, home, document)?;
        // The rotation is over, as when `key_file` has been pointed at the new key.
        Ok(Some(next).filter(|next| next.public_key != present.public_key))
    }

    fn load(
        self,
        [setting, table]: [&str; 2],
        default: &str,
        home: &Path,
        document: &Document,
    ) -> Result<KeyConfig, ConfigError> {
        let read = |setting: &str, given: Option<&str>, default| {
            let file = home.join(given.unwrap_or(default));
            let secret = read_key(&file).map_err(|error| {
                let is_pasted_key = given.is_some_and(|text| text.parse::<SecretKey>().is_ok());
                if is_pasted_key { document.without_path(error, setting) } else { error }
            })?;
            Ok(KeyConfig { public_key: secret.public_key(), signer: None, secret, file })
        };
        let Some(SignerTable { address, key: Key(key), client_key_file }) = self.1 else {
            return read(setting, self.0, default);
        };
        if self.0.is_some() {
            let cause = format!("{setting}: the key is at the [{table}], so remove this line");
            return Err(document.refuse(setting, cause));
        }
        peers::check(table, *key, Some(address.trim())).map_err(|(field, cause)| {
            let cause = cause.replacen(&format!("{table:?}"), table, 1);
            document.refuse(&format!("{table}.{field}"), cause)
        })?;
        let client_setting = format!("{table}.client_key_file");
        let client = read(&client_setting, client_key_file.as_deref(), CLIENT_KEY_FILE)?;
        if client.public_key == *key {
            let cause = format!(
                "{table}: its key is that of {}, but must be the validator's, which only the signer \
                 holds",
                client.file.display()
            );
            return Err(document.refuse(&format!("{table}.key"), cause));
        }
        Ok(KeyConfig { public_key: *key, signer: Some(address.trim().into()), ..client })
    }
}
