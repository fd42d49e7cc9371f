//! What every file of the store needs from the system.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::error::{Context, Result};

pub fn sync_dir(dir: &Path) -> Result<()> {
    File::open(dir).and_then(|dir| dir.sync_all()).on("sync", dir)
}

/// The bytes of a disk.
pub struct Space {
    pub free: u64,
    pub size: u64,
}

/// Gives nothing if the system does not say.
pub fn space(dir: &Path) -> Option<Space> {
    let disk = rustix::fs::statvfs(dir).ok().filter(|disk| disk.f_blocks > 0)?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
    Some(Space { free: bytes(disk.f_bavail), size: bytes(disk.f_blocks) })
}

pub fn random(purpose: &Path) -> Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| io::Error::other(error.to_string()))
        .on("get random bytes for", purpose)?;
    Ok(bytes)
}
