//! What every file of the store needs from the system.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::error::{Context, Result};

pub fn sync_dir(dir: &Path) -> Result<()> {
    File::open(dir).and_then(|dir| dir.sync_all()).on("sync", dir)
}

pub fn random(purpose: &Path) -> Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| io::Error::other(error.to_string()))
        .on("get random bytes for", purpose)?;
    Ok(bytes)
}
