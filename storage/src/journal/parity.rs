//! The file beside each segment from which any one sector of a group can be worked out again.
//!
//! It has a slot for each group. A slot is written after the sync of the bytes that it covers, so it
//! also shows how far the segment was synced. No sync waits for it: one that a power cut has left
//! behind covers less, and one that is wrong restores nothing.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::frame::{Checksum, Codec};
use crate::error::{Context, Result, StorageError};

pub const EXTENSION: &str = ".parity";
pub const SECTOR_BYTES: usize = 4 << 10;
pub const GROUP_BYTES: usize = 64 * SECTOR_BYTES;
const SLOT_BYTES: usize = size_of::<Checksum>() + 2 * size_of::<u32>() + SECTOR_BYTES;

/// What is kept of the first `len` bytes of a group.
#[derive(Clone, PartialEq, Eq)]
pub struct Slot {
    pub len: usize,
    /// Tells which sector is the bad one. The frames' own checksums have the last word.
    crc: u32,
    /// Of all the sectors.
    xor: Vec<u8>,
}

impl Slot {
    pub fn of(bytes: &[u8]) -> Self {
        let mut slot = Self { len: 0, crc: 0, xor: vec![0; SECTOR_BYTES] };
        slot.add(bytes);
        slot
    }

    fn add(&mut self, bytes: &[u8]) {
        let mut crc = crc32fast::Hasher::new_with_initial(self.crc);
        crc.update(bytes);
        self.crc = crc.finalize();
        let start = self.len % SECTOR_BYTES;
        let (first, rest) = bytes.split_at(bytes.len().min(SECTOR_BYTES - start));
        xor_into(&mut self.xor[start..], first);
        rest.chunks(SECTOR_BYTES).for_each(|sector| xor_into(&mut self.xor, sector));
        self.len += bytes.len();
    }

    /// Whether `group`, which has at least `len` bytes, is as it was written.
    pub fn matches(&self, group: &[u8]) -> bool {
        crc32fast::hash(&group[..self.len]) == self.crc
    }

    /// Puts right the one sector that keeps `group` from matching, and tells which that was. If there
    /// is no such sector, `group` stays as it is.
    pub fn restore(&self, group: &mut [u8]) -> Option<usize> {
        let group = &mut group[..self.len];
        let mut error = Self::of(group).xor;
        xor_into(&mut error, &self.xor);
        let flip =
            |group: &mut [u8], sector: usize| xor_into(&mut group[sector * SECTOR_BYTES..], &error);
        (0..self.len.div_ceil(SECTOR_BYTES)).find(|&sector| {
            flip(group, sector);
            self.matches(group) || {
                flip(group, sector);
                false
            }
        })
    }

    /// `None` if the file has no intact slot for `group`.
    pub fn read(file: &File, codec: Codec, group: usize) -> Option<Self> {
        let mut bytes = vec![0; SLOT_BYTES];
        #[cfg(test)]
        crate::tests::faults::check(file, group * SLOT_BYTES, SLOT_BYTES).ok()?;
        file.read_exact_at(&mut bytes, (group * SLOT_BYTES) as u64).ok()?;
        let xor = bytes.split_off(SLOT_BYTES - SECTOR_BYTES);
        let (len, crc, _) = borsh::from_slice::<(u32, u32, Checksum)>(&bytes).ok()?;
        let slot = Self { len: len as usize, crc, xor };
        (slot.len <= GROUP_BYTES && slot.header(codec, group) == bytes).then_some(slot)
    }

    fn header(&self, codec: Codec, group: usize) -> Vec<u8> {
        let fields = [self.len as u32, self.crc].map(u32::to_le_bytes);
        let checksum = codec.checksum(&[fields.as_flattened(), &(group as u64).to_le_bytes()]);
        [fields.as_flattened(), &checksum].concat()
    }
}

/// As far as the shorter of the two goes.
fn xor_into(target: &mut [u8], source: &[u8]) {
    let len = target.len().min(source.len());
    let (words, rest) = target[..len].as_chunks_mut();
    let (others, other_rest) = source[..len].as_chunks();
    for (word, other) in words.iter_mut().zip(others) {
        *word = (u128::from_ne_bytes(*word) ^ u128::from_ne_bytes(*other)).to_ne_bytes();
    }
    rest.iter_mut().zip(other_rest).for_each(|(byte, other)| *byte ^= other);
}

/// How much of its segment the last intact slot of `file` shows to have been synced.
pub fn synced(file: &File, codec: Codec) -> u32 {
    let slots = file.metadata().map_or(0, |file| file.len()) / SLOT_BYTES as u64;
    let end = |group| Some(group * GROUP_BYTES + Slot::read(file, codec, group)?.len);
    // No segment has more groups than this.
    let groups = 0..slots.min(u64::from(u32::MAX) / GROUP_BYTES as u64) as usize;
    groups.rev().find_map(end).unwrap_or(0) as u32
}

/// Whether a write of parity has worked. It stays an error if a new file would not help.
pub fn has_worked(outcome: Result<()>) -> Result<bool> {
    match &outcome {
        Err(StorageError::Io { cause, .. })
            if !matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
        {
            Ok(false)
        }
        _ => outcome.map(|()| true),
    }
}

/// Keeps the parity of a segment's bytes, from the start of some group on.
pub struct ParityWriter {
    file: File,
    path: PathBuf,
    codec: Codec,
    /// The group of the first of `slots`.
    first: usize,
    /// Those that are not written in full. There is always one.
    slots: Vec<Slot>,
}

impl ParityWriter {
    pub fn open(path: PathBuf, codec: Codec, first: usize) -> Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        Ok(Self { file: file.on("open", &path)?, path, codec, first, slots: vec![Slot::of(&[])] })
    }

    pub fn add(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match self.slots.last_mut().filter(|slot| slot.len < GROUP_BYTES) {
                Some(slot) => {
                    let (now, later) = bytes.split_at(bytes.len().min(GROUP_BYTES - slot.len));
                    slot.add(now);
                    bytes = later;
                }
                None => self.slots.push(Slot::of(&[])),
            }
        }
    }

    /// All that was added must be synced by now.
    pub fn write(&mut self) -> Result<()> {
        let mut bytes = Vec::with_capacity(self.slots.len() * SLOT_BYTES);
        for (group, slot) in (self.first..).zip(&self.slots) {
            bytes.extend(slot.header(self.codec, group));
            bytes.extend(&slot.xor);
        }
        let offset = (self.first * SLOT_BYTES) as u64;
        #[cfg(test)]
        crate::tests::faults::check(&self.file, offset as usize, bytes.len())
            .on("write", &self.path)?;
        self.file.write_all_at(&bytes, offset).on("write", &self.path)?;
        self.first += self.slots.drain(..self.slots.len() - 1).len();
        Ok(())
    }

    /// Writes to a new file in place of the old. Nothing must have been written yet.
    pub fn replace_file(&mut self) -> Result<()> {
        fs::remove_file(&self.path).on("remove", &self.path)?;
        self.file = Self::open(self.path.clone(), self.codec, self.first)?.file;
        self.write()?;
        self.settle()
    }

    /// Makes what is written durable, and drops any slots after it.
    pub fn settle(&self) -> Result<()> {
        self.file.set_len(((self.first + 1) * SLOT_BYTES) as u64).on("truncate", &self.path)?;
        self.file.sync_data().on("sync", &self.path)
    }
}
