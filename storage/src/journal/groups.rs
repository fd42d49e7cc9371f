//! A segment as it was written: each group of its sectors, checked against its parity and restored.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use super::parity::{self, GROUP_BYTES, ParityWriter, SECTOR_BYTES, Slot};
use super::reader::Journal;
use crate::error::{Context, Result};

#[derive(Default)]
pub struct Group {
    pub bytes: Vec<u8>,
    slot: Option<Slot>,
    /// The sectors that are right here and wrong on the disk.
    restored: Vec<usize>,
    /// Those that the system could not read, and why. They are zeros here unless they are restored.
    unreadable: Vec<(usize, io::Error)>,
}

impl Group {
    /// `read` fills a buffer from an offset in the group, or tells how far it got before the end.
    fn read(read: impl Fn(&mut [u8], usize) -> io::Result<usize>, slot: Option<Slot>) -> Self {
        let mut group = Self { bytes: vec![0; GROUP_BYTES], ..Self::default() };
        let len = read(&mut group.bytes, 0).unwrap_or_else(|_| {
            let sectors = group.bytes.chunks_mut(SECTOR_BYTES).enumerate();
            let read = sectors.map(|(sector, bytes)| {
                read(bytes, sector * SECTOR_BYTES).unwrap_or_else(|error| {
                    bytes.fill(0);
                    group.unreadable.push((sector, error));
                    SECTOR_BYTES
                })
            });
            read.sum()
        });
        group.bytes.truncate(len.max(slot.as_ref().map_or(0, |slot| slot.len)));
        if let Some(slot) = &slot {
            let is_whole = slot.matches(&group.bytes) || {
                group.restored.extend(slot.restore(&mut group.bytes));
                !group.restored.is_empty()
            };
            // What is missing may have been zeros, and then no sector seems wrong.
            let missing = (len < slot.len).then_some(len / SECTOR_BYTES);
            let missing = missing.into_iter().flat_map(|first| first..);
            let covered = |sector: &usize| is_whole && sector * SECTOR_BYTES < slot.len;
            let unreadable = group.unreadable.iter().map(|(sector, _)| *sector);
            group.restored.extend(unreadable.filter(covered).chain(missing.take_while(covered)));
            group.restored.sort_unstable();
            group.restored.dedup();
        }
        Self { slot, ..group }
    }

    fn is_lost(&self, sector: usize) -> bool {
        !self.restored.contains(&sector)
    }

    /// Its first `len` bytes, if they are sound as far as anything shows and its slot is not theirs.
    fn without_parity(&self, len: usize) -> Option<&[u8]> {
        let bytes = self.bytes.get(..len)?;
        let is_sound = self.slot.as_ref().is_none_or(|slot| slot.matches(&self.bytes))
            && !self.unreadable.iter().any(|(sector, _)| self.is_lost(*sector));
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
    /// The offsets of the sectors that read as zeros because the system failed, and why it did.
    pub lost: Vec<(u64, io::Error)>,
}

impl<'a> Groups<'a> {
    pub fn open(journal: &'a Journal, segment: u64) -> Result<Self> {
        let (file, parity) = (journal.open(segment)?, File::open(journal.parity(segment)).ok());
        let (position, held, lost) = Default::default();
        Ok(Self { journal, segment, file, parity, position, held, limit: u64::MAX, lost })
    }

    /// How much of the segment its parity shows to have been synced.
    pub fn synced(&self) -> u32 {
        let codec = self.journal.codec(self.segment);
        self.parity.as_ref().map_or(0, |file| parity::synced(file, codec))
    }

    pub fn group(&self, number: usize) -> Group {
        // The slot comes first, since a writer may be adding to both.
        let codec = self.journal.codec(self.segment);
        let slot = self.parity.as_ref().and_then(|file| Slot::read(file, codec, number));
        let read = |bytes: &mut [u8], at| fill(&self.file, bytes, number * GROUP_BYTES + at);
        Group::read(read, slot)
    }

    /// Writes a group's restored sectors back, and its slot anew if that is wrong, missing or behind.
    /// The segment is synced up to `synced`, and nothing may be appended to it meanwhile.
    pub fn heal(&self, number: usize, synced: usize) -> Result<()> {
        let (group, start) = (self.group(number), number * GROUP_BYTES);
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
        for sector in &group.restored {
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

    fn load(&mut self, number: usize) -> Group {
        let mut group = self.group(number);
        let offset = |sector| (number * GROUP_BYTES + sector * SECTOR_BYTES) as u64;
        if let Some(sector) = group.restored.first() {
            self.journal.note_damage(self.segment, offset(*sector));
        }
        for (sector, error) in std::mem::take(&mut group.unreadable) {
            if group.is_lost(sector) && self.lost.iter().all(|(at, _)| *at != offset(sector)) {
                self.lost.push((offset(sector), error));
            }
        }
        group
    }
}

impl Read for Groups<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (number, at) =
            (self.position as usize / GROUP_BYTES, self.position as usize % GROUP_BYTES);
        let held = self.held.take().filter(|(held, _)| *held == number);
        let group = held.map_or_else(|| self.load(number), |(_, group)| group);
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
            written.get(at..).unwrap_or_default().read(bytes)
        };
        Group::read(read, Some(Slot::of(written)))
    }

    #[test]
    fn one_sector_that_the_system_cannot_read_is_restored_and_two_are_not() {
        let mut written = vec![0; 3 * SECTOR_BYTES + 100];
        blake3::Hasher::new().finalize_xof().fill(&mut written[SECTOR_BYTES..]);
        for sector in 0..4 {
            let group = read(&written, &[sector]);
            assert!(group.bytes.starts_with(&written) && group.restored == [sector]);
        }
        let group = read(&written, &[1, 2]);
        assert!(group.restored.is_empty() && group.without_parity(written.len()).is_none());
    }
}
