//! Which backup a chain began from.
//!
//! The network's name ends with the backup's id. So the committee's id and every signature cover it,
//! and nodes that began from different states refuse each other before they exchange a block.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rota_engine::{Committee, CommitteeError, CommitteeSpec, Digest, Shard};

use crate::library::config::error::ConfigError;

const JOINT: &str = " from backup ";
/// It lies beside the key, so that it outlasts a lost data directory.
const ORIGIN_DIR: &str = "origin";

/// The backup that a shard's chain began from, as its node's home keeps it.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub id: Digest,
    pub path: PathBuf,
}

impl Origin {
    /// The id is in the file's name, so that damage within it stops no node that does not need it.
    pub fn new(home: &Path, shard: Shard, id: Digest) -> Self {
        Self { id, path: dir(home, shard).join(format!("{id}.backup")) }
    }

    pub fn find(home: &Path, shard: Shard) -> Result<Option<Self>, ConfigError> {
        let path = dir(home, shard);
        let list = || -> io::Result<_> {
            let names = fs::read_dir(&path)?.map(|entry| Ok(entry?.file_name()));
            let names = names.collect::<io::Result<Vec<_>>>()?;
            let mut ids =
                names.iter().filter_map(|name| parse(name.to_str()?.strip_suffix(".backup")?));
            match (ids.next(), ids.next()) {
                (id, None) => Ok(id.map(|id| Self::new(home, shard, id))),
                _ => Err(io::Error::other("it holds several backups, and a chain begins from one")),
            }
        };
        match list() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map_err(|error| ConfigError::Read { path, error }),
        }
    }
}

fn dir(home: &Path, shard: Shard) -> PathBuf {
    home.join(ORIGIN_DIR).join(format!("shard-{shard}"))
}

/// The name that its operators gave a network, and the backup that it began from.
pub(crate) fn split(network: &str) -> (&str, Option<Digest>) {
    let parts = network.rsplit_once(JOINT).and_then(|(name, id)| Some((name, Some(parse(id)?))));
    parts.unwrap_or((network, None))
}

/// `committee` for a chain that began from the backup `id`, unless it names a backup already.
pub(crate) fn bind(committee: Committee, id: Digest) -> Result<Committee, CommitteeError> {
    let (name, None) = split(&committee.spec().network) else { return Ok(committee) };
    Committee::new(CommitteeSpec {
        network: format!("{name}{JOINT}{id}"),
        ..committee.spec().clone()
    })
}

fn parse(id: &str) -> Option<Digest> {
    hex::FromHex::from_hex(id).ok().map(Digest)
}
