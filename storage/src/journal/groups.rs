//! A segment as it was written: each group of its sectors, checked against its parity and restored.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use super::parity::{self, GROUP_BYTES, ParityWriter, SECTOR_BYTES, Slot};
use super::reader::Journal;
use crate::error::{Context, Result};

/// What an unreadable sector reads as. Zeros would pass for a part that was never written.
const GARBAGE: u8 = 0xa5;

#[derive(Default)]
pub struct Group {
    pub bytes: Vec<u8>,
    slot: Option<Slot>,
    /// The sector that is right here and wrong on the disk.
    restored: Option<usize>,
    /// Those that the system could not read.
    unreadable: Vec<usize>,
}

impl Group {
    /// The file holds `len` bytes of the group, and `read` fills a buffer from an offset in those.
    fn read(
        read: impl Fn(&mut [u8], usize) -> io::Result<()>,
        len: usize,
        slot: Option<Slot>,
    ) -> Self {
        let mut group = Self { bytes: vec![0; len], ..Self::default() };
        if read(&mut group.bytes, 0).is_err() {
            for (sector, bytes) in group.bytes.chunks_mut(SECTOR_BYTES).enumerate() {
                if read(bytes, sector * SECTOR_BYTES).is_err() {
                    bytes.fill(GARBAGE);
                    group.unreadable.push(sector);
                }
            }
        }
        if let Some(slot) = &slot {
            group.bytes.resize(len.max(slot.len), GARBAGE);
            if !slot.matches(&group.bytes) {
                group.restored = slot.restore(&mut group.bytes);
            }
        }
        Self { slot, ..group }
    }

    /// Its first `len` bytes, if they are sound as far as anything shows and its slot is not theirs.
    fn without_parity(&self, len: usize) -> Option<&[u8]> {
        let bytes = self.bytes.get(..len)?;
        let is_sound = self.slot.as_ref().is_none_or(|slot| slot.matches(&self.bytes))
            && self.unreadable.iter().all(|sector| self.restored == Some(*sector));
        (is_sound && self.slot != Some(Slot::of(bytes))).then_some(bytes)
    }
}

/// Reads a segment through its parity. Only [`heal`](Self::heal) writes.
pub struct Groups<'a> {
    journal: &'a Journal,
    segment: u64,
    file: File,
    parity: Option<File>,
    position: u64,
    /// The group that was read last, with its number.
    held: Option<(usize, Group)>,
    /// Where reading ends, if that is before the end of the file.
    pub limit: u64,
}

impl<'a> Groups<'a> {
    pub fn open(journal: &'a Journal, segment: u64) -> Result<Self> {
        let (file, parity) = (journal.open(segment)?, File::open(journal.parity(segment)).ok());
        Ok(Self { journal, segment, file, parity, position: 0, held: None, limit: u64::MAX })
    }

    /// How much of the segment its parity shows to have been synced.
    pub fn synced(&self) -> u32 {
        let codec = self.journal.codec(self.segment);
        self.parity.as_ref().map_or(0, |file| parity::synced(file, codec))
    }

    pub fn group(&self, number: usize) -> Result<Group> {
        // The slot comes first, since a writer may be adding to both.
        let codec = self.journal.codec(self.segment);
        let slot = self.parity.as_ref().and_then(|file| Slot::read(file, codec, number));
        let (start, path) = (number * GROUP_BYTES, self.journal.path(self.segment));
        let len = (self.file.metadata().on("read", &path)?.len() as usize).saturating_sub(start);
        let read = |bytes: &mut [u8], at| fill(&self.file, bytes, start + at).map(drop);
        Ok(Group::read(read, len.min(GROUP_BYTES), slot))
    }

    /// Writes a group's restored sector back, and its slot anew if that is wrong, missing or behind.
    /// The segment is synced up to `synced`, and nothing may be appended to it meanwhile.
    pub fn heal(&self, number: usize, synced: usize) -> Result<()> {
        let (group, start) = (self.group(number)?, number * GROUP_BYTES);
        self.write_back(number, &group)?;
        let len = synced.saturating_sub(start).min(GROUP_BYTES);
        if let Some(bytes) = group.without_parity(len).filter(|_| len > 0) {
            let (path, codec) =
                (self.journal.parity(self.segment), self.journal.codec(self.segment));
            let mut parity = ParityWriter::open(path, codec, number)?;
            parity.add(bytes);
            parity.write()?;
        }
        Ok(())
    }

    pub fn write_back(&self, number: usize, group: &Group) -> Result<()> {
        let path = self.journal.path(self.segment);
        if let Some(sector) = group.restored {
            let offset = (number * GROUP_BYTES + sector * SECTOR_BYTES) as u64;
            let file = File::options().write(true).open(&path).on("open", &path)?;
            let covered = number * GROUP_BYTES + group.slot.as_ref().map_or(0, |slot| slot.len);
            let len = file.metadata().on("read", &path)?.len().max(covered as u64);
            // To write part of a sector, the system would first have to read it.
            let mut bytes = group.bytes[sector * SECTOR_BYTES..].to_vec();
            bytes.resize(SECTOR_BYTES, 0);
            file.write_all_at(&bytes, offset).on("write", &path)?;
            // Only where the file ends in this sector, so never behind a writer's back.
            if len < offset + SECTOR_BYTES as u64 {
                file.set_len(len).on("truncate", &path)?;
            }
            file.sync_data().on("sync", &path)?;
            tracing::error!(event = "sector_restored", file = ?path, offset, "a damaged sector of the journal has been restored from its parity; check the disk");
        }
        Ok(())
    }

    fn load(&self, number: usize) -> io::Result<Group> {
        let group = self.group(number).map_err(io::Error::other)?;
        if let Some(sector) = group.restored {
            let offset = number * GROUP_BYTES + sector * SECTOR_BYTES;
            self.journal.note_damage(self.segment, offset as u64);
        }
        Ok(group)
    }
}

impl Read for Groups<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (number, at) =
            (self.position as usize / GROUP_BYTES, self.position as usize % GROUP_BYTES);
        let held = self.held.take().filter(|(held, _)| *held == number);
        let group = held.map_or_else(|| self.load(number), |(_, group)| Ok(group))?;
        let rest = group.bytes.get(at..).unwrap_or_default();
        let len = rest.take(self.limit.saturating_sub(self.position)).read(buffer)?;
        self.position += len as u64;
        self.held = Some((number, group));
        Ok(len)
    }
}

impl Seek for Groups<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(position) = to else { return Err(ErrorKind::Unsupported.into()) };
        self.position = position;
        Ok(position)
    }
}

/// Reads until `bytes` is full or the file ends, and tells how far it got.
pub fn fill(file: &File, bytes: &mut [u8], offset: usize) -> io::Result<usize> {
    let mut len = 0;
    while len < bytes.len() {
        match file.read_at(&mut bytes[len..], (offset + len) as u64) {
            Ok(0) => break,
            Ok(read) => len += read,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(len)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads `written` from a disk that fails on the `bad` sectors.
    fn read(written: &[u8], bad: &[usize]) -> Group {
        let read = |bytes: &mut [u8], at: usize| {
            if bad.iter().any(|sector| (at..at + bytes.len()).contains(&(sector * SECTOR_BYTES))) {
                return Err(io::Error::other("a bad sector"));
            }
            (&written[at..]).read_exact(bytes)
        };
        Group::read(read, written.len(), Some(Slot::of(written)))
    }

    #[test]
    fn one_sector_that_the_system_cannot_read_is_restored_and_two_are_not() {
        let mut written = vec![0; 3 * SECTOR_BYTES + 100];
        blake3::Hasher::new().finalize_xof().fill(&mut written[SECTOR_BYTES..]);
        for sector in 0..4 {
            let group = read(&written, &[sector]);
            assert!(group.bytes.starts_with(&written) && group.restored == Some(sector));
        }
        let group = read(&written, &[1, 2]);
        assert!(group.restored.is_none() && group.without_parity(written.len()).is_none());
    }
}
