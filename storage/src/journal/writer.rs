//! Appends to the last segment, and recovers it after a crash.

use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rota_engine::Record;

use super::appender::Appender;
use super::atoms::blank_atoms;
use super::files::{random, sync_dir};
use super::frame::{Codec, HEADER_BYTES, Kind};
use super::groups::{GARBAGE, Groups};
use super::location::{Keys, Location, SealId};
use super::packing::pack;
use super::parity::{self, GROUP_BYTES, ParityWriter, SECTOR_BYTES};
use super::reader::{Journal, lost_vote};
use crate::error::{Context, Result};

/// A sync that grows the file also commits the filesystem's own journal. Small syncs avoid that by
/// overwriting zeros, which are laid down this many at a time.
const RUNWAY_BYTES: usize = 256 << 10;
/// Zeros are laid only while the average sync is smaller than this. For larger ones, writing each
/// byte twice costs more than it saves.
const SMALL_SYNC_BYTES: u32 = 16 << 10;
/// A mark that counts blank atoms.
const COUNT_BYTES: usize = HEADER_BYTES + size_of::<u32>();

/// The segment being written.
pub struct Segment {
    pub number: u64,
    /// Where the frames end.
    pub end: u32,
    file: Appender,
    path: PathBuf,
    codec: Codec,
    parity: ParityWriter,
    pub synced: u32,
    /// Whether a record was written since the last mark.
    unmarked: bool,
    /// Where the zeros after `end` stop, if there are any.
    runway_end: u64,
    average_sync: u32,
}

impl Segment {
    /// Makes an empty segment durably, over whatever an interrupted attempt left.
    pub fn create(journal: &Journal, number: u64) -> Result<Self> {
        let path = journal.path(number);
        let file = File::create(&path).on("create", &path)?;
        let parity = ParityWriter::open(journal.parity(number), journal.codec(number), 0)?;
        let mut segment = Self::new(journal, number, Appender::new(file, 0, &[]), parity);
        segment.write_own(Kind::Mark, &[])?;
        segment.sync_data()?;
        sync_dir(&journal.dir)?;
        Ok(segment)
    }

    /// Drops any torn tail and makes the rest durable. A segment that is refused is left as it is.
    pub fn recover(journal: &Journal, number: u64) -> Result<(Self, Keys)> {
        let scan = journal.scan(number)?;
        let path = journal.path(number);
        let file = File::options().write(true).open(&path).on("open", &path)?;
        if scan.torn {
            tracing::warn!(event = "journal_tail_dropped", file = ?path, offset = scan.end, "dropped a write that a crash cut off");
        }
        let groups = Groups::open(journal, number)?;
        let (synced, end) = (scan.synced as usize, scan.end as usize);
        for (_, offset) in journal.take_damage() {
            let group = offset as usize / GROUP_BYTES;
            groups.write_back(group, &groups.known_group(group, end)?)?;
        }
        // The parity goes on from the last group that has any.
        let first = (groups.synced().min(scan.end) as usize).saturating_sub(1) / GROUP_BYTES;
        let mut parity = ParityWriter::open(journal.parity(number), journal.codec(number), first)?;
        let mut bytes = Vec::new();
        for start in (first * GROUP_BYTES..end).step_by(GROUP_BYTES) {
            bytes = groups.known_group(start / GROUP_BYTES, end)?.bytes;
            bytes.truncate(end - start);
            // After a failed sync, Linux goes on showing pages that it never wrote and will not try
            // again. Writing them anew is the only way to know that the sync below covers them.
            let unsynced = bytes.get(synced.saturating_sub(start)..).unwrap_or_default();
            file.write_all_at(unsynced, synced.max(start) as u64).on("write", &path)?;
            parity.add(&bytes);
        }
        if scan.garbled {
            mark_lost(journal, number, &file, scan.end, &bytes)?;
        }
        let file = Appender::new(file, scan.end.into(), &bytes);
        let mut segment = Self::new(journal, number, file, parity);
        (segment.end, segment.unmarked) = (scan.end, scan.unconfirmed);
        if scan.garbled {
            segment.append(Kind::Lost, &[lost_vote()])?;
        }
        segment.sync_frames()?;
        // The parity must not vouch for a seal that is dropped, as it is if the manifest never came
        // to name the next segment.
        if !parity::has_worked(segment.parity.write().and_then(|()| segment.parity.settle()))? {
            segment.rebuild_parity(&groups)?;
        }
        segment.finish()?;
        // The last process may have died between renaming the manifest and syncing that.
        sync_dir(&journal.dir)?;
        Ok((segment, scan.keys))
    }

    /// All its frames must be synced.
    pub fn rebuild_parity(&mut self, groups: &Groups) -> Result<()> {
        self.parity = groups.rebuild_parity(self.end as usize)?;
        Ok(())
    }

    fn new(journal: &Journal, number: u64, file: Appender, parity: ParityWriter) -> Self {
        Self {
            number,
            end: 0,
            file,
            path: journal.path(number),
            codec: journal.codec(number),
            parity,
            synced: 0,
            unmarked: false,
            runway_end: 0,
            average_sync: 0,
        }
    }

    /// Writes `records`, and returns where they went.
    pub fn append(&mut self, kind: Kind, records: &[Record]) -> Result<Vec<Location>> {
        let mut parts = Vec::with_capacity(2 * records.len());
        let mut locations = Vec::with_capacity(records.len());
        let mut offset = self.end;
        for Record { key, value } in records {
            let (kind, value) = match pack(value) {
                Some(packed) => (Kind::Packed, Cow::Owned(packed)),
                None => (kind, Cow::Borrowed(&value[..])),
            };
            let blank = |offset| blank_atoms(&value, offset + (HEADER_BYTES + key.len()) as u32);
            if blank(offset) > 0 {
                // Or damage to the value would pass for a torn write.
                let count = blank(offset + COUNT_BYTES as u32).to_le_bytes();
                let mark = self.codec.head(Kind::Mark, offset, self.synced, &[], &count);
                parts.push(Cow::Owned([&mark[..], &count].concat()));
                offset += COUNT_BYTES as u32;
            }
            let head = self.codec.head(kind, offset, self.synced, key, &value);
            let len = (head.len() + value.len()) as u32;
            parts.extend([Cow::Owned(head), value]);
            locations.push(Location { segment: self.number, offset, len });
            offset += len;
        }
        self.write(&parts.iter().map(|part| &part[..]).collect::<Vec<_>>())?;
        self.unmarked = true;
        Ok(locations)
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.synced == self.end {
            return Ok(());
        }
        self.average_sync =
            self.average_sync - self.average_sync / 16 + (self.end - self.synced) / 16;
        if u64::from(self.end) >= self.runway_end && self.average_sync < SMALL_SYNC_BYTES {
            self.runway_end = self.file.zero_ahead(RUNWAY_BYTES).on("write", &self.path)?;
        }
        self.sync_data()
    }

    /// Leaves the segment and its parity synced.
    pub fn close(&mut self) -> Result<()> {
        self.finish()?;
        self.parity.settle()
    }

    /// Leaves the segment synced and with nothing after its frames.
    fn finish(&mut self) -> Result<()> {
        self.truncate()?;
        // No frame vouches yet for the records of the last sync, so damage to them would pass for a
        // torn tail. This writes one that does.
        if std::mem::take(&mut self.unmarked) {
            self.write_own(Kind::Mark, &[])?;
            self.truncate()?;
        }
        Ok(())
    }

    fn truncate(&mut self) -> Result<()> {
        self.runway_end = 0;
        self.file.truncate().on("truncate", &self.path)?;
        self.sync_data()
    }

    /// Ends the segment for good. No later start looks at its parity, so that is synced too.
    pub fn seal(&mut self) -> Result<SealId> {
        let id = random(&self.path)?;
        self.write_own(Kind::Seal, &id)?;
        self.unmarked = false;
        self.close().map(|()| id)
    }

    fn sync_data(&mut self) -> Result<()> {
        self.sync_frames()?;
        self.parity.write()
    }

    fn sync_frames(&mut self) -> Result<()> {
        self.file.sync().on("sync", &self.path)?;
        self.synced = self.end;
        Ok(())
    }

    fn write_own(&mut self, kind: Kind, value: &[u8]) -> Result<()> {
        let head = self.codec.head(kind, self.end, self.synced, &[], value);
        self.write(&[&head, value])
    }

    fn write(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.file.append(parts).on("write", &self.path)?;
        for part in parts {
            self.parity.add(part);
            self.end += part.len() as u32;
        }
        Ok(())
    }
}

/// Makes the frame that says that the voting record is lost durable, at `end`, and leaves a garbled tail
/// behind it. An append would zero that, and a power cut could keep the zeros without the frame.
///
/// `before` is what the file holds up to there, from the start of a sector on. To write part of a sector,
/// the system would first have to read it.
pub fn mark_lost(
    journal: &Journal,
    number: u64,
    file: &File,
    end: u32,
    before: &[u8],
) -> Result<()> {
    let kept = &before[before.len() / SECTOR_BYTES * SECTOR_BYTES..];
    let head = journal.codec(number).head(Kind::Lost, end, 0, &lost_vote().key, &[]);
    let mut sectors = [kept, &head].concat();
    sectors.resize(sectors.len().next_multiple_of(SECTOR_BYTES), GARBAGE);
    let path = journal.path(number);
    file.write_all_at(&sectors, u64::from(end) - kept.len() as u64).on("write", &path)?;
    file.sync_data().on("sync", &path)
}

/// The most bytes that the frame of `record` takes.
pub fn frame_len(record: &Record) -> usize {
    HEADER_BYTES + record.key.len() + record.value.len()
}
