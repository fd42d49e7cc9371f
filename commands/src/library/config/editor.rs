//! Adding a committee file to `node.toml`, with its comments and layout kept.

use std::path::{Path, PathBuf};

use rota_engine::PublicKey;
use serde::Deserialize;
use toml::Spanned;

use super::document::Document;
use super::error::ConfigError;
use super::files;
use super::keys::{KeySettings, SignerTable};
use super::node::NODE_FILE;
use super::values::Value;

/// A `node.toml` whose committee files need not exist yet.
#[derive(Debug)]
pub struct NodeEditor {
    /// The committee files that it lists.
    pub committees: Vec<PathBuf>,
    /// The node's public key.
    pub key: PublicKey,
    path: PathBuf,
    text: String,
    /// Where in `text` the next committee file goes.
    end: usize,
}

#[derive(Deserialize)]
struct Listing {
    committees: Spanned<Vec<Spanned<PathBuf>>>,
    key_file: Option<String>,
    signer: Option<SignerTable>,
}

impl NodeEditor {
    /// Reads `node.toml` in `home`, and the key that it names.
    ///
    /// # Errors
    /// If either cannot be read.
    pub fn open(home: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let (home, path) = (home.as_ref(), home.as_ref().join(NODE_FILE));
        let document = Document::read(&path)?;
        let Listing { committees, key_file, signer } = document.parse()?;
        let last = committees.get_ref().last();
        Ok(Self {
            end: last.map_or(committees.span().start + "[".len(), |last| last.span().end),
            committees: committees.get_ref().iter().map(|one| home.join(one.get_ref())).collect(),
            key: KeySettings(key_file.as_deref(), signer.as_ref())
                .present(home, &document)?
                .public_key,
            path,
            text: document.text().into(),
        })
    }

    /// Adds `file`, which is absolute or relative to `node.toml`, to `committees`.
    ///
    /// # Errors
    /// If `node.toml` cannot be written.
    pub fn add_committee(mut self, file: &str) -> Result<(), ConfigError> {
        let comma = if self.committees.is_empty() { "" } else { ", " };
        self.text.insert_str(self.end, &format!("{comma}{}", Value::Text(file.into())));
        files::replace(&self.path, &self.text)
    }
}
