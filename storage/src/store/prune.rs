//! Drops the oldest segments, once what is still needed of them has been copied forward.
//!
//! Segments go strictly oldest first, so a record never outlives one that superseded it.

use std::ops::Range;

use bytes::Bytes;
use rota_engine::Record;

use super::records::Records;
use crate::error::{Result, StorageError};
use crate::index::Entry;
use crate::journal::directory;
use crate::journal::files::space;
use crate::journal::frame::Kind;
use crate::journal::readers::Readers;
use crate::journal::writer::Segment;

/// Segments are dropped when at most one part in this many must be copied.
const SPARSE: u64 = 4;
/// How many keys of a segment are looked up to estimate how much of it is superseded.
const SAMPLES: u64 = 64;
/// The writer waits for one batch of copies at a time, so each ends on reaching either limit.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_RECORDS: usize = 256;
/// The last segment is sealed early when it is over one part in this many of the sealed ones...
const EARLY_SHARE: u64 = 8;
/// ...and at least one part in this many of a full segment.
const EARLY_FILL: usize = 64;
/// Copies of more than a batch leave this much of the disk to the writer, whose failed write stops the node.
const SPARE_BYTES: u64 = 4 << 20;

type IsObsolete<'a> = &'a dyn Fn(&[u8]) -> bool;

#[derive(Clone, Copy, Default)]
struct Usage {
    live: u64,
    total: u64,
}

impl Usage {
    fn is_sparse(self) -> bool {
        self.live * SPARSE <= self.total
    }
}

impl Records {
    /// Only one call may run at a time. A segment stays while its keys cannot be listed, or the system
    /// fails to open or read it, or the disk has no room for a copy of what is still needed.
    pub(super) fn drop_obsolete(&self, is_obsolete: IsObsolete) -> Result<()> {
        let outcome = self.seal_early().and_then(|()| self.drop_segments(is_obsolete));
        match outcome {
            // Only a failed write of the journal or its manifest stops the store.
            Err(error) if self.writable().is_ok() => {
                tracing::warn!(event = "pruning_blocked", %error, "a fault keeps a segment from being dropped");
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn drop_segments(&self, is_obsolete: IsObsolete) -> Result<()> {
        for segment in self.droppable(is_obsolete)? {
            let Some(_unread) = Readers::exclude(&self.journal.dir) else { break };
            let live = self.usage(segment, is_obsolete)?.live;
            if live > BATCH_BYTES as u64
                && space(&self.journal.dir).is_some_and(|disk| disk.free < live + SPARE_BYTES)
            {
                let error = format!(
                    "the disk has no room for the {live} bytes to keep of {}",
                    self.journal.path(segment).display()
                );
                tracing::warn!(event = "pruning_blocked", %error, "a segment cannot be dropped yet");
                break;
            }
            let copied = self.copy_forward(segment, is_obsolete)?;
            // Even with no copies: what superseded a record of this segment may not be synced yet.
            self.write(Segment::sync)?;
            self.change_manifest(|manifest| manifest.first = segment + 1)?;
            self.index.drop_before(segment + 1)?;
            directory::remove_segments(&self.journal.dir, segment + 1)?;
            tracing::debug!(
                event = "segment_pruned",
                segment,
                copied,
                "dropped a segment of the journal"
            );
        }
        Ok(())
    }

    /// A quiet chain takes many hours to fill a segment. This keeps the segments of a store that is
    /// being pruned in proportion to what it retains.
    fn seal_early(&self) -> Result<()> {
        let (number, len) = self.write(|writer| Ok((writer.number, writer.end)))?;
        if (len as usize) < self.limits.bytes / EARLY_FILL || self.index.recent_keys() == 0 {
            return Ok(());
        }
        let mut sealed = 0;
        for segment in self.index.first()..number {
            sealed += self.journal.len(segment)?;
            if sealed >= u64::from(len) * EARLY_SHARE {
                return Ok(());
            }
        }
        self.seal(number)
    }

    /// The oldest segments, as many as are sparse when taken together. Permanent records gather in
    /// dense segments over time, and those go along with the sparse ones that follow them.
    fn droppable(&self, is_obsolete: IsObsolete) -> Result<Range<u64>> {
        let sealed = self.index.first()..self.index.active();
        // Looking ahead in doubling steps sees past dense segments without reading all history.
        let mut reach = sealed.start;
        let ahead = (0..u64::BITS - 1).map(|power| sealed.start + (1 << power));
        for segment in ahead.take_while(|segment| sealed.contains(segment)) {
            if self.usage(segment, is_obsolete)?.is_sparse() {
                reach = segment;
            }
        }
        let (mut end, mut pending) = (sealed.start, Usage::default());
        for segment in sealed.clone() {
            let usage = self.usage(segment, is_obsolete)?;
            if segment >= reach && !usage.is_sparse() {
                break;
            }
            pending = Usage { live: pending.live + usage.live, total: pending.total + usage.total };
            if pending.is_sparse() {
                (end, pending) = (segment + 1, Usage::default());
            }
        }
        Ok(sealed.start..end)
    }

    /// An estimate, which decides only when a segment goes and never what is kept of it.
    fn usage(&self, segment: u64, is_obsolete: IsObsolete) -> Result<Usage> {
        let total = self.journal.len(segment)?;
        let (mut live, mut unsampled) = (0, 0);
        for (key, at) in self.wanted(segment, is_obsolete)? {
            unsampled += u64::from(at.len);
            if unsampled >= total / SAMPLES {
                live += if self.locate(&key)? == Some(at) { unsampled } else { 0 };
                unsampled = 0;
            }
        }
        Ok(Usage { live: live + unsampled, total })
    }

    fn wanted(&self, segment: u64, is_obsolete: IsObsolete) -> Result<Vec<Entry>> {
        let mut entries = self.index.entries(segment)?;
        entries.retain(|(key, _)| !is_obsolete(key));
        Ok(entries)
    }

    /// Returns how many records it copied.
    fn copy_forward(&self, segment: u64, is_obsolete: IsObsolete) -> Result<usize> {
        let wanted = self.wanted(segment, is_obsolete)?;
        let (mut rest, mut copied) = (&wanted[..], 0);
        while !rest.is_empty() {
            let active = self.index.active();
            let (mut batch, mut lost, mut bytes, mut seen) = (Vec::new(), Vec::new(), 0, 0);
            for (key, at) in rest.iter().take(BATCH_RECORDS) {
                seen += 1;
                if self.locate(key)? == Some(*at) {
                    let record = |value| Record { key: key.clone(), value };
                    match self.journal.value(key, *at) {
                        // Left out, it would read as one that never existed.
                        Err(StorageError::Damaged { .. }) => lost.push(record(Bytes::new())),
                        value => batch.push(record(value?)),
                    }
                    bytes += at.len as usize;
                }
                if bytes >= BATCH_BYTES {
                    break;
                }
            }
            if self.append_copies(active, Kind::Lost, lost)?.is_some()
                && let Some(count) = self.append_copies(active, Kind::Record, batch)?
            {
                (rest, copied) = (&rest[seen..], copied + count);
            }
        }
        Ok(copied)
    }

    /// Appends those of `copies` that the writer has not replaced since they were read, and says
    /// how many. Only the keys of segment `active` can tell, so once it is sealed this gives `None`
    /// and they must be read again.
    pub(crate) fn append_copies(
        &self,
        active: u64,
        kind: Kind,
        mut copies: Vec<Record>,
    ) -> Result<Option<usize>> {
        if copies.is_empty() {
            return Ok(Some(0));
        }
        self.write(|writer| {
            if writer.number != active {
                return Ok(None);
            }
            copies.retain(|record| !self.index.is_recent(&record.key));
            self.append_to(writer, kind, &copies)?;
            // Left unsynced, the batches would add up to one long sync for the writer.
            writer.sync()?;
            Ok(Some(copies.len()))
        })
    }
}
