//! The key file and the token file.

use std::fs::Metadata;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::{fmt, io};

use rota_engine::SecretKey;
use rustix::process::{getegid, geteuid, getgroups};

use super::error::ConfigError;
use super::files;

/// The default name of a node's key file in its home.
pub const KEY_FILE: &str = "node.key";

/// The name of the token file that a node makes in its home, unless `node.toml` says otherwise.
pub const TOKEN_FILE: &str = "http.token";

/// Too many to guess over a network, even if they are only hex digits.
const MIN_TOKEN_CHARS: usize = 16;
const MAX_TOKEN_CHARS: usize = 1024;

/// Makes a key and stores it in a new file that only its owner can read.
///
/// # Errors
/// If the file exists or cannot be written.
pub fn create_key(path: impl AsRef<Path>) -> Result<SecretKey, ConfigError> {
    let path = path.as_ref();
    let seed = random(path)?;
    files::create(path, 0o600, &format!("{}\n", hex::encode(seed)))?;
    Ok(SecretKey::from_seed(seed))
}

/// Reads a key file: the Ed25519 seed as 64 hex digits.
///
/// # Errors
/// If it holds anything else, or is open to other users. A file that belongs to root may be
/// readable by one of this process's groups.
pub fn read_key(path: impl AsRef<Path>) -> Result<SecretKey, ConfigError> {
    let path = path.as_ref();
    let text = read_secret(path)?;
    text.parse().map_err(|_| malformed(path, "a key file holds 64 hex digits and nothing else"))
}

/// What a client of the HTTP API must present. `Debug` does not show it.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// The secret itself.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// Makes a token, in a file that only its owner can read. A crash leaves it whole or absent.
    pub(crate) fn create(path: &Path) -> Result<Self, ConfigError> {
        let token = hex::encode(random(path)?);
        files::create_whole(path, 0o600, &format!("{token}\n"))?;
        Ok(Self(token))
    }

    pub(super) fn read(path: &Path) -> Result<Self, ConfigError> {
        let text = read_secret(path)?;
        let fits = (MIN_TOKEN_CHARS..=MAX_TOKEN_CHARS).contains(&text.len());
        if !fits || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            let demand = format!(
                "a token file holds {MIN_TOKEN_CHARS} to {MAX_TOKEN_CHARS} ASCII characters on \
                 one line, without spaces"
            );
            return Err(malformed(path, &demand));
        }
        Ok(Self(text))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

fn random(path: &Path) -> Result<[u8; 32], ConfigError> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| ConfigError::Create {
        path: path.into(),
        error: io::Error::other(format!("the system gives no randomness: {error}")),
    })?;
    Ok(bytes)
}

fn read_secret(path: &Path) -> Result<String, ConfigError> {
    let file = files::open(path)?;
    let text = files::read_text(&file, path)?;
    let metadata =
        file.metadata().map_err(|error| ConfigError::Read { path: path.into(), error })?;
    let mode = metadata.permissions().mode() & 0o777;
    if mode & !(0o700 | group_bits(&metadata)) != 0 {
        return Err(ConfigError::Exposed { path: path.into(), mode });
    }
    Ok(text.trim().into())
}

/// What a secret's group may do. An orchestrator that mounts one leaves it to root, and lets the
/// node read it through a group of the node's own.
fn group_bits(file: &Metadata) -> u32 {
    let groups = getgroups().unwrap_or_default().into_iter().chain([getegid()]);
    let is_member = groups.map(|group| group.as_raw()).any(|group| group == file.gid());
    // Root needs no group, so for root, root's own group is no sign of a mount.
    let is_mounted = file.uid() == 0 && is_member && (file.gid() != 0 || !geteuid().is_root());
    if is_mounted { 0o040 } else { 0 }
}

fn malformed(path: &Path, cause: &str) -> ConfigError {
    ConfigError::Invalid { path: path.into(), line: 1, cause: cause.into() }
}
