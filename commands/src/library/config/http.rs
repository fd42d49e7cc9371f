//! The `[http]` table of `node.toml`.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::document::Document;
use super::error::ConfigError;
use super::secrets::{TOKEN_FILE, Token};
use super::values::{Listen, Size};

/// The default of `http.max_body_bytes`.
pub const DEFAULT_MAX_BODY_BYTES: usize = 4 << 20;
/// A body is held in memory, and no block can hold more than this.
const MAX_BODY_BYTES: u64 = 256 << 20;

/// The `[http]` table of `node.toml`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HttpConfig {
    /// The TCP address. Without `http.token_file` it is a loopback address.
    pub listen: SocketAddr,
    /// The largest request body.
    pub max_body_bytes: usize,
    /// Who is served.
    pub access: HttpAccess,
    /// What clients must present. There is none with [`HttpAccess::Open`], nor before the default
    /// token has been [created](Self::create_missing_token).
    pub token: Option<Token>,
    /// Whether `http.open` is set, although `http.token_file` overrides it.
    pub(super) is_open_overridden: bool,
}

/// Who may use the HTTP API.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HttpAccess {
    /// The default: loopback clients with the token in this file. Monitoring needs no token.
    DefaultToken(PathBuf),
    /// `http.token_file` is set: clients on any host that have that token.
    TokenFile,
    /// `http.open` is set: every loopback client.
    Open,
}

impl HttpConfig {
    /// Creates the default token, if it is needed and is not there yet. Call it with the node's
    /// data directories open, so that no other process is doing the same.
    ///
    /// # Errors
    /// If its file cannot be written.
    pub fn create_missing_token(&mut self) -> Result<(), ConfigError> {
        if let (HttpAccess::DefaultToken(path), None) = (&self.access, &self.token) {
            self.token = Some(Token::create(path)?);
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [http] table")]
pub(super) struct HttpTable {
    listen: Option<Listen>,
    max_body_bytes: Option<Size>,
    token_file: Option<PathBuf>,
    #[serde(default)]
    open: bool,
}

impl HttpTable {
    pub(super) fn resolve(
        self,
        peers: SocketAddr,
        home: &Path,
        document: &Document,
    ) -> Result<HttpConfig, ConfigError> {
        let local = if peers.ip().is_loopback() { peers.ip() } else { Ipv4Addr::LOCALHOST.into() };
        let listen =
            self.listen.as_ref().map_or(SocketAddr::new(local, peers.port()), |listen| listen.0);
        if !listen.ip().to_canonical().is_loopback() && self.token_file.is_none() {
            let cause = format!(
                "http.listen is {listen}, where other hosts could write to the chain: \
                 set http.token_file, or listen on loopback"
            );
            return Err(document.refuse("http.listen", cause));
        }
        let max_body_bytes =
            self.max_body_bytes.as_ref().map_or(DEFAULT_MAX_BODY_BYTES as u64, |set| set.0);
        if !(1..=MAX_BODY_BYTES).contains(&max_body_bytes) {
            let cause = "http.max_body_bytes must be from 1 B to 256 MiB";
            return Err(document.refuse("http.max_body_bytes", cause));
        }
        let (access, token) = self.access(home, document)?;
        let is_open_overridden = self.open && access != HttpAccess::Open;
        let max_body_bytes = max_body_bytes as usize;
        Ok(HttpConfig { listen, max_body_bytes, access, token, is_open_overridden })
    }

    fn access(
        &self,
        home: &Path,
        document: &Document,
    ) -> Result<(HttpAccess, Option<Token>), ConfigError> {
        if let Some(path) = &self.token_file {
            let token = Token::read(&home.join(path));
            let token = token.map_err(|error| document.without_path(error, "http.token_file"))?;
            return Ok((HttpAccess::TokenFile, Some(token)));
        } else if self.open {
            return Ok((HttpAccess::Open, None));
        }
        let path = home.join(TOKEN_FILE);
        let token = match Token::read(&path) {
            Err(ConfigError::Read { error, .. }) if error.kind() == ErrorKind::NotFound => None,
            token => Some(token?),
        };
        Ok((HttpAccess::DefaultToken(path), token))
    }
}
