//! A segment as it was written: each group of its sectors, checked against its parity and restored.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use rustix::io::Errno;

use super::parity::{self, GROUP_BYTES, ParityWriter, SECTOR_BYTES, Slot};
use super::reader::Journal;
use crate::error::{Context, Result};

/// What an unreadable sector reads as. Zeros would pass for a part that was never written.
pub(super) const GARBAGE: u8 = 0xa5;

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
    ) -> io::Result<Self> {
        let is_bad = |outcome: io::Result<()>| match outcome {
            Err(error) if !is_bad_sector(&error) => Err(error),
            outcome => Ok(outcome.is_err()),
        };
        let mut group = Self { bytes: vec![0; len], ..Self::default() };
        if is_bad(read(&mut group.bytes, 0))? {
            for (sector, bytes) in group.bytes.chunks_mut(SECTOR_BYTES).enumerate() {
                if is_bad(read(bytes, sector * SECTOR_BYTES))? {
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
        Ok(Self { slot, ..group })
    }

    /// Whether each of its first `len` bytes was read or restored.
    fn is_known(&self, len: usize) -> bool {
        let covered = self.slot.as_ref().map_or(0, |slot| slot.len);
        self.unreadable.iter().all(|&sector| {
            let end = len.min((sector + 1) * SECTOR_BYTES);
            len <= sector * SECTOR_BYTES || (self.restored == Some(sector) && end <= covered)
        })
    }

    /// Its first `len` bytes, if they are sound as far as anything shows and its slot is not theirs.
    fn without_parity(&self, len: usize) -> Option<&[u8]> {
        let bytes = self.bytes.get(..len)?;
        let is_sound =
            self.slot.as_ref().is_none_or(|slot| slot.matches(&self.bytes)) && self.is_known(len);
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
    /// Whether reading has met a sector that the system could not read.
    pub has_failed: bool,
}

impl<'a> Groups<'a> {
    pub fn open(journal: &'a Journal, segment: u64) -> Result<Self> {
        let (file, path) = (journal.open(segment)?, journal.parity(segment));
        let parity = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound || is_bad_sector(&error) => None,
            other => Some(other.on("open", &path)?),
        };
        Ok(Self {
            journal,
            segment,
            file,
            parity,
            position: 0,
            held: None,
            limit: u64::MAX,
            has_failed: false,
        })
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
        Group::read(read, len.min(GROUP_BYTES), slot).on("read", &path)
    }

    /// Fails unless all of it before the segment's offset `end` is known, and so fit to be written.
    pub fn known_group(&self, number: usize, end: usize) -> Result<Group> {
        let group = self.group(number)?;
        if !group.is_known(end.saturating_sub(number * GROUP_BYTES)) {
            return Err(Errno::IO.into()).on("read", &self.journal.path(self.segment));
        }
        Ok(group)
    }

    /// Writes a group's restored sector back, and its slot anew if that is wrong, missing or behind.
    /// The segment's frames are synced and stop at `end`, and none may be added to the group meanwhile.
    /// Gives `false` if the parity has to be [rebuilt](Self::rebuild_parity).
    pub fn heal(&self, number: usize, end: usize) -> Result<bool> {
        let mut group = self.group(number)?;
        let len = end.saturating_sub(number * GROUP_BYTES).min(GROUP_BYTES);
        // What the sector has after the frames would pass for a garbled tail at the next start.
        let kept = len.max(group.slot.as_ref().map_or(0, |slot| slot.len));
        group.bytes.iter_mut().skip(kept).for_each(|byte| *byte = 0);
        if group.is_known(len) {
            self.write_back(number, &group)?;
        }
        let Some(bytes) = group.without_parity(len).filter(|_| len > 0) else { return Ok(true) };
        let mut parity = self.parity_writer(number)?;
        parity.add(bytes);
        parity::has_worked(parity.write())
    }

    /// Replaces the parity file with one for the segment's first `end` bytes, which are synced. Slots
    /// share their pages, so a page that cannot be read cannot be written over either.
    pub fn rebuild_parity(&self, end: usize) -> Result<ParityWriter> {
        let mut parity = self.parity_writer(0)?;
        for number in 0..end.div_ceil(GROUP_BYTES) {
            let group = self.known_group(number, end)?;
            self.write_back(number, &group)?;
            parity.add(&group.bytes[..group.bytes.len().min(end - number * GROUP_BYTES)]);
        }
        parity.replace_file()?;
        tracing::error!(event = "parity_rebuilt", file = ?self.journal.parity(self.segment), "a parity file could not be written, and has been made anew; check the disk");
        Ok(parity)
    }

    fn parity_writer(&self, first: usize) -> Result<ParityWriter> {
        ParityWriter::open(
            self.journal.parity(self.segment),
            self.journal.codec(self.segment),
            first,
        )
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
        self.has_failed |= !group.unreadable.is_empty();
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

/// Whether the disk is at fault, and not a shortage of memory or the like. Filesystems that keep
/// checksums of their own answer in the second way.
fn is_bad_sector(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::IO | Errno::BADMSG))
}

/// Reads until `bytes` is full or the file ends, and tells how far it got.
pub fn fill(file: &File, bytes: &mut [u8], offset: usize) -> io::Result<usize> {
    #[cfg(test)]
    crate::tests::faults::check(file, offset, bytes.len())?;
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
                return Err(Errno::IO.into());
            }
            (&written[at..]).read_exact(bytes)
        };
        Group::read(read, written.len(), Some(Slot::of(written))).unwrap()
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
