//! The file that makes a directory a store, and says which segments it must hold.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use super::files::sync_dir;
use super::groups::fill;
use super::parity::SECTOR_BYTES;
use crate::error::{Context, Result, StorageError};

pub const NAME: &str = "manifest";
/// Every version starts with this and its number, whatever follows.
const MAGIC: [u8; 8] = *b"rotastor";
/// Version 2 adds two kinds of frame, parity and a second copy of the manifest to version 1. It keeps
/// older releases from the engine's newer records.
pub const VERSION: u32 = 2;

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
    /// Either copy will do, since they are replaced together.
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(NAME);
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.on("read", &path)?,
        };
        let [first, second] = [0, SECTOR_BYTES].map(|offset| {
            let mut bytes = vec![0; SECTOR_BYTES];
            let len = fill(&file, &mut bytes, offset).on("read", &path)?;
            Self::decode(&bytes[..len], dir)
        });
        first.or_else(|error| second.map_err(|_| error)).map(Some)
    }

    fn decode(bytes: &[u8], dir: &Path) -> Result<Self> {
        type Fields = ([u8; 8], Manifest, [u8; 32]);
        // A checksum that fits a known version shows that only the number has changed.
        let is_known = Fields::try_from_slice(bytes).is_ok_and(|(_, manifest, checksum)| {
            (1..=VERSION).any(|version| Self { version, ..manifest }.encode().ends_with(&checksum))
        });
        if let Ok((MAGIC, found)) = <([u8; 8], u32)>::deserialize(&mut &bytes[..])
            && found > VERSION
            && !is_known
        {
            return Err(StorageError::NewerFormat { dir: dir.into(), found, supported: VERSION });
        }
        let is_padding = |rest: &[u8]| rest.iter().all(|byte| *byte == 0);
        match Fields::deserialize(&mut &bytes[..]) {
            Ok((_, manifest, _))
                if bytes.strip_prefix(&manifest.encode()[..]).is_some_and(is_padding) =>
            {
                Ok(manifest)
            }
            _ => Err(StorageError::Damaged { file: dir.join(NAME), offset: 0 }),
        }
    }

    /// Replaces the manifest, atomically and durably.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let draft = dir.join(NAME).with_extension("new");
        let mut file = File::create(&draft).on("create", &draft)?;
        file.write_all(&self.both_copies()).on("write", &draft)?;
        file.sync_all().on("sync", &draft)?;
        fs::rename(&draft, dir.join(NAME)).on("rename", &draft)?;
        sync_dir(dir)
    }

    /// Writes the manifest again unless both copies are intact. Version 1 has only one.
    pub fn mend(&self, dir: &Path) -> Result<()> {
        let file = dir.join(NAME);
        if fs::read(&file).is_ok_and(|bytes| bytes == self.both_copies()) {
            return Ok(());
        }
        self.write(dir)?;
        tracing::error!(
            event = "sector_restored",
            ?file,
            offset = 0,
            "a damaged copy of the journal's manifest has been restored from the other; check the disk"
        );
        Ok(())
    }

    /// Each in a sector of its own.
    fn both_copies(&self) -> Vec<u8> {
        let mut bytes = self.encode();
        bytes.resize(SECTOR_BYTES, 0);
        bytes.extend(self.encode());
        bytes
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = borsh::to_vec(&(MAGIC, self)).expect("a Vec takes any write");
        bytes.extend(blake3::hash(&bytes).as_bytes());
        bytes
    }
}
