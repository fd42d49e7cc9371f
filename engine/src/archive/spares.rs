//! R5: the small records that are never pruned are kept twice, and each copy mends the other.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::key::{Key, SPARED_AT_START, number_in, spare_of};
use super::log::log_rewritten;
use super::records::Archive;
use crate::api::{MAX_KEY_BYTES, NodeError, Record, Store};
use crate::primitives::{BoxError, Height};

/// One step of the scrub checks at most this many incidents.
const SCRUB_INCIDENTS: usize = 256;

/// A record, right behind any spare. So no crash leaves a record without its spare, and the two
/// differ only if a crash came between them, when either is as good.
pub(super) fn with_spare(record: Record) -> impl Iterator<Item = Record> {
    let spare = spare_of(&record.key).map(|key| Record { key, value: record.value.clone() });
    spare.into_iter().chain([record])
}

impl<S: Store> Archive<S> {
    /// The value under `key`, or its spare if it cannot be read.
    pub(super) fn either_copy(&self, key: &[u8]) -> Result<Option<Bytes>, NodeError> {
        self.store.get(key).or_else(|cause| {
            match spare_of(key).map(|spare| self.store.get(&spare)) {
                Some(Ok(Some(value))) => Ok(Some(value)),
                // The record is not lost while its spare may yet be read.
                Some(Err(other)) if !self.store.is_damage(&*other) => Err(NodeError::store(other)),
                _ => Err(NodeError::store(cause)),
            }
        })
    }

    /// Gives each of those that a start reads two good copies, if it has one.
    pub(super) fn mend_spares(&self) -> Result<(), NodeError> {
        SPARED_AT_START.into_iter().try_for_each(|table| {
            let mut last = [u8::MAX; MAX_KEY_BYTES];
            last[0] = table;
            let keys = self.store.keys(&[table][..]..=&last[..], usize::MAX);
            // R1: a read that fails stops no node.
            self.mend_copies(&keys.unwrap_or_default())
        })
    }

    /// A step of the scrub, with the incidents at the heights that it passes, pruned or not. Tells
    /// where to go on.
    pub(super) fn scrub_with_incidents(
        &self,
        heights: RangeInclusive<u64>,
    ) -> Result<Height, NodeError> {
        let (first, last) = heights.into_inner();
        let range = [first, last].map(|height| Key::Incident(Height(height)));
        let mut keys = self.keys(range, SCRUB_INCIDENTS).unwrap_or_default();
        let last = keys.get(SCRUB_INCIDENTS - 1).map_or(last, |key| number_in(key, 0));
        let next = self.scrub(first..=last).min(Height(last).next());
        keys.retain(|key| number_in(key, 0) < next.0);
        self.mend_copies(&keys).map(|()| next)
    }

    fn mend_copies(&self, keys: &[Vec<u8>]) -> Result<(), NodeError> {
        let mut has_written = false;
        for key in keys.iter().filter(|key| self.lacking_copy(key).is_some()) {
            // Asked again with the writer held up, so that the value is the latest.
            let _alone = self.alone();
            let Some((record, cause)) = self.lacking_copy(key) else { continue };
            self.store.append(&[record]).map_err(NodeError::store)?;
            has_written = true;
            if let Some(cause) = cause {
                log_rewritten(&cause);
            }
        }
        if has_written { self.sync() } else { Ok(()) }
    }

    /// The copy that is damaged, missing or different, as it should be, and any error in reading it.
    fn lacking_copy(&self, key: &[u8]) -> Option<(Record, Option<BoxError>)> {
        let spare = spare_of(key)?;
        match (self.store.get(key), self.store.get(&spare)) {
            (Ok(Some(value)), Ok(Some(copy))) if value == copy => None,
            (Ok(Some(value)), copy) => Some((Record { key: spare, value }, copy.err())),
            (Err(cause), Ok(Some(value))) => {
                Some((Record { key: key.to_vec(), value }, Some(cause)))
            }
            _ => None,
        }
    }
}
