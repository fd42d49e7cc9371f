//! The file that makes a directory a store, and says which segments it must hold.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use super::files::sync_dir;
use crate::error::{Context, Result, StorageError};

pub const NAME: &str = "manifest";
/// Every version starts with this and its number, whatever follows.
const MAGIC: [u8; 8] = *b"rotastor";
/// Version 2 adds a kind of frame to version 1, and keeps older releases from the engine's newer records.
pub const VERSION: u32 = 2;
/// Far more than a manifest takes.
const MAX_BYTES: u64 = 4096;

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Manifest {
    pub version: u32,
    /// Keys every checksum in the journal, so that no value can imitate a frame.
    pub salt: [u8; 32],
    /// The oldest segment. Those before it were pruned, and any other that is absent was lost.
    pub first: u64,
    /// The segment being written. Those before it are sealed.
    pub last: u64,
}

impl Manifest {
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        let file = dir.join(NAME);
        let mut bytes = Vec::new();
        match File::open(&file).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.on("read", &file)?,
        };
        let parsed = <([u8; 8], Self, [u8; 32])>::try_from_slice(&bytes).ok();
        // A checksum that fits a known version shows that only the number has changed.
        let is_known = parsed.is_some_and(|(_, manifest, checksum)| {
            (1..=VERSION).any(|version| Self { version, ..manifest }.encode().ends_with(&checksum))
        });
        if let Ok((MAGIC, found)) = <([u8; 8], u32)>::deserialize(&mut &bytes[..])
            && found > VERSION
            && !is_known
        {
            return Err(StorageError::NewerFormat { dir: dir.into(), found, supported: VERSION });
        }
        match parsed {
            Some((_, manifest, _)) if manifest.encode() == bytes => Ok(Some(manifest)),
            _ => Err(StorageError::Damaged { file, offset: 0 }),
        }
    }

    /// Replaces the manifest, atomically and durably.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let draft = dir.join(NAME).with_extension("new");
        let mut file = File::create(&draft).on("create", &draft)?;
        file.write_all(&self.encode()).on("write", &draft)?;
        file.sync_all().on("sync", &draft)?;
        fs::rename(&draft, dir.join(NAME)).on("rename", &draft)?;
        sync_dir(dir)
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = borsh::to_vec(&(MAGIC, self)).expect("a Vec takes any write");
        bytes.extend(blake3::hash(&bytes).as_bytes());
        bytes
    }
}
