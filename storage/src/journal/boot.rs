//! Whether the machine may have lost power since the store was last opened for writing.

use std::fs;
use std::path::Path;

use crate::error::{Context, Result};

pub const NAME: &str = "boot";

fn current() -> Option<Vec<u8>> {
    fs::read("/proc/sys/kernel/random/boot_id").ok()
}

/// If so, all that the last writer wrote is there, synced or not, and its parity is not behind.
pub fn is_same(dir: &Path) -> bool {
    current().is_some_and(|id| fs::read(dir.join(NAME)).is_ok_and(|noted| noted == id))
}

/// It needs no sync, since anything else in the file reads as another boot.
pub fn note(dir: &Path) -> Result<()> {
    let path = dir.join(NAME);
    fs::write(&path, current().unwrap_or_default()).on("write", &path)
}
