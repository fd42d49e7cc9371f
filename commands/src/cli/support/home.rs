//! A validator's home, the shards in it, and the node that runs on it.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use super::client::Client;
use super::failure::{Attempt, Failure, Result};
use crate::config::{
    DATA_DIR, KEY_FILE, NODE_FILE, NodeConfig, NodeTemplate, ShardConfig, TOKEN_FILE, Token,
    create_key, data_path,
};
use crate::http::json::Status;
use crate::{DataDir, DiskStore, PublicKey, Shard, Signer, StorageError};

/// Where the key-value store lies in a shard's data directory.
pub const KV_DIR: &str = "kv";

/// Has an empty file for each shard that was ever given a voting record. It lies beside the key, so
/// that it outlasts a lost data directory.
const MARKS_DIR: &str = "shards";

/// Refuses a shard that has lost its voting record and chain, but not its key-value store.
pub fn require_wholly_lost(shard: &ShardConfig) -> Result {
    let is_partial = shard.data.join(KV_DIR).exists();
    if is_partial { Err(Failure::PartlyLost(shard.data.clone())) } else { Ok(()) }
}

/// The journal as far as it is synced, and whether a node has it open.
pub fn open_journal(shard: &ShardConfig) -> Result<(DiskStore, bool), StorageError> {
    let path = DataDir::store_path(&shard.data);
    match DiskStore::open_read_only(&path) {
        Err(StorageError::Locked { .. }) => Ok((DiskStore::open_beside_writer(&path)?, true)),
        store => Ok((store?, false)),
    }
}

/// Refuses a path that is taken, if only by a link that leads nowhere.
pub fn require_absent(path: PathBuf) -> Result {
    if path.symlink_metadata().is_ok() { Err(Failure::Exists(path)) } else { Ok(()) }
}

/// The usual name of `shard`'s committee file.
pub fn committee_file(shard: Shard) -> String {
    if shard == Shard(0) { "committee.toml".into() } else { format!("committee-{shard}.toml") }
}

/// Where a new node listens, and whom it serves.
pub enum Listening {
    /// At its address in the committee file or, for a follower, at this one. HTTP needs a token.
    Private(Option<SocketAddr>),
    /// At this loopback address, where HTTP is open to every user.
    Testnet(SocketAddr),
}

/// Makes a key, any token, `node.toml`, and the first voting record of each shard, which comes with
/// the path of its committee file.
pub fn create(home: &Path, shards: &[(Shard, String)], listening: Listening) -> Result<PublicKey> {
    [KEY_FILE, NODE_FILE].into_iter().try_for_each(|name| require_absent(home.join(name)))?;
    shards.iter().try_for_each(|(shard, _)| require_new(home, *shard))?;
    fs::create_dir_all(home).to(format!("create {}", home.display()))?;
    let key = create_key(home.join(KEY_FILE))?.public_key();
    shards.iter().try_for_each(|(shard, _)| create_record(home, *shard))?;
    let committees: Vec<_> = shards.iter().map(|(_, file)| file.clone()).collect();
    let (listen, http_listen, is_open) = match listening {
        Listening::Private(listen) => (listen, None, false),
        Listening::Testnet(address) => (None, Some(address), true),
    };
    if !is_open && require_absent(home.join(TOKEN_FILE)).is_ok() {
        Token::create(&home.join(TOKEN_FILE))?;
    }
    // Last, so that a home with this file is whole.
    NodeTemplate { committees: &committees, key, listen, http_listen }
        .write_with(&home.join(NODE_FILE), is_open)?;
    Ok(key)
}

/// Makes the first voting record for `shard`, unless this home has ever had one (S6).
pub fn create_record(home: &Path, shard: Shard) -> Result {
    require_new(home, shard)?;
    DataDir::create(data_path(home, shard))?;
    let mark = || {
        fs::create_dir_all(home.join(MARKS_DIR))?;
        File::create_new(mark_path(home, shard))?.sync_all()?;
        File::open(home.join(MARKS_DIR))?.sync_all()?;
        File::open(home)?.sync_all()
    };
    mark().to(format!("create {}", mark_path(home, shard).display()))
}

fn require_new(home: &Path, shard: Shard) -> Result {
    require_absent(mark_path(home, shard)).map_err(|_| Failure::ShardKnown(shard))?;
    let data = data_path(home, shard);
    [DataDir::store_path(&data), data.join(KV_DIR)].into_iter().try_for_each(require_absent)
}

/// The data of a shard that `config` does not list.
pub fn unlisted_data(home: &Path, config: &NodeConfig) -> Option<PathBuf> {
    let is_listed = |data: &PathBuf| config.shards.keys().any(|one| data_path(home, *one) == *data);
    let all = fs::read_dir(home.join(DATA_DIR)).into_iter().flatten().flatten();
    all.map(|entry| entry.path())
        .find(|data| !is_listed(data) && DataDir::store_path(data).exists())
}

fn mark_path(home: &Path, shard: Shard) -> PathBuf {
    home.join(MARKS_DIR).join(shard.to_string())
}

/// A client of this home's node, which has been seen to be no other.
pub fn connect(config: &NodeConfig, shard: &ShardConfig) -> Result<(Client, Status)> {
    let spec = shard.committee.spec();
    let expected = shard.validator().map_or("follower", |one| &one.name);
    let client = Client::new(config.http.listen, config.http.token.clone()).for_shard(spec.shard);
    let status = client.status()?;
    // In another epoch it may have another name, or none.
    let is_misnamed = status.epoch == spec.epoch.0 && status.name != expected;
    if is_misnamed || status.network != spec.network {
        let (address, expected) = (config.http.listen, expected.into());
        return Err(Failure::OtherNode { address, expected, found: status.name });
    }
    Ok((client, status))
}
