//! Where records and segments are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};

pub const EXTENSION: &str = ".journal";

pub fn segment_path(dir: &Path, segment: u64) -> PathBuf {
    dir.join(format!("{segment:010}{EXTENSION}"))
}

/// Where a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Location {
    pub segment: u64,
    pub offset: u32,
    pub len: u32,
}

/// The latest record under each key of one segment.
pub type Keys = BTreeMap<Vec<u8>, Location>;

/// Tells a sealed segment from any other, even one of the same number in a copy of the store.
pub type SealId = [u8; 32];
