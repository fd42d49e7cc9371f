//! Making a validator's home, for `init` and `testnet`.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use rota::config::{DATA_DIR, KEY_FILE, NODE_FILE, NodeTemplate, create_key};
use rota::{DataDir, PublicKey, Signer};

use crate::failure::{Attempt, Failure, Result};

/// Where the key-value store lies in the data directory.
pub const KV_DIR: &str = "kv";

/// Refuses a path that is taken, if only by a link that leads nowhere.
pub fn require_absent(path: PathBuf) -> Result {
    if path.symlink_metadata().is_ok() { Err(Failure::Exists(path)) } else { Ok(()) }
}

/// Makes a key, `node.toml` and the first voting record. The record is only ever made together
/// with a new key, which cannot have signed anything (S6).
pub fn create(home: &Path, committee: &str, http_listen: Option<SocketAddr>) -> Result<PublicKey> {
    let data = home.join(DATA_DIR);
    [home.join(KEY_FILE), home.join(NODE_FILE), DataDir::store_path(&data), data.join(KV_DIR)]
        .into_iter()
        .try_for_each(require_absent)?;
    fs::create_dir_all(home).to(format!("create {}", home.display()))?;
    let key = create_key(home.join(KEY_FILE))?.public_key();
    DataDir::create(&data)?;
    // Last, so that a home with this file is whole.
    NodeTemplate { committee, key, http_listen }.write(home.join(NODE_FILE))?;
    Ok(key)
}
