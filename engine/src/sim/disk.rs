//! A disk in memory that loses what was not synced, and can be damaged.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Bound, RangeInclusive};
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;

use crate::api::{MAX_CHUNK_BYTES, Record, Store};
use crate::primitives::{BoxError, Height};

#[derive(Debug, thiserror::Error)]
#[error("the record is damaged")]
struct Damaged;

#[derive(Default)]
pub(crate) struct Disk(Mutex<Contents>);

#[derive(Clone, Default)]
struct Contents {
    map: BTreeMap<Vec<u8>, Bytes>,
    /// For each record that is not synced, its key and the value that it replaced.
    undo: VecDeque<(Vec<u8>, Option<Bytes>)>,
    synced: usize,
    /// `None` for one that cannot be read.
    chunks: BTreeMap<(Height, u32), Option<Bytes>>,
    /// The keys whose values cannot be read.
    damaged: BTreeSet<Vec<u8>>,
    /// How many chunks it has room for.
    room: Option<usize>,
}

impl Disk {
    pub fn copy(&self) -> Self {
        Self(Mutex::new(self.contents().clone()))
    }

    pub fn bytes(&self) -> usize {
        self.contents().map.values().map(Bytes::len).sum()
    }

    /// How many records it has taken.
    pub fn position(&self) -> usize {
        let contents = self.contents();
        contents.synced + contents.undo.len()
    }

    pub fn sync_up_to(&self, position: usize) {
        let mut contents = self.contents();
        let count = position.saturating_sub(contents.synced);
        contents.undo.drain(..count);
        contents.synced += count;
    }

    /// Cuts the power. `keep` says how many of the unsynced records survive.
    pub fn crash(&self, keep: impl FnOnce(usize) -> usize) {
        let Contents { map, undo, synced, .. } = &mut *self.contents();
        let kept = keep(undo.len());
        for (key, replaced) in undo.drain(kept..).rev() {
            match replaced {
                Some(value) => map.insert(key, value),
                None => map.remove(&key),
            };
        }
        undo.clear();
        *synced += kept;
    }

    /// Makes reads of these records fail until they are written again.
    pub fn damage(&self, keys: impl IntoIterator<Item = Vec<u8>>) {
        self.contents().damaged.extend(keys);
    }

    /// The same for the chunks that are `hit`.
    pub fn damage_chunks(&self, mut hit: impl FnMut(Height, u32) -> bool) {
        for ((snapshot, index), chunk) in &mut self.contents().chunks {
            chunk.take_if(|_| hit(*snapshot, *index));
        }
    }

    /// Refuses further chunks while it holds this many.
    #[cfg(test)]
    pub fn set_room(&self, chunks: Option<usize>) {
        self.contents().room = chunks;
    }

    #[cfg(test)]
    pub fn chunks(&self) -> usize {
        self.contents().chunks.len()
    }

    /// How many records and chunks cannot be read.
    pub fn damaged(&self) -> usize {
        let Contents { map, chunks, damaged, .. } = &*self.contents();
        damaged.iter().filter(|key| map.contains_key(*key)).count()
            + chunks.values().filter(|chunk| chunk.is_none()).count()
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().expect("a simulation runs on one thread")
    }
}

impl Store for Disk {
    fn append(&self, records: &[Record]) -> Result<(), BoxError> {
        let mut contents = self.contents();
        for Record { key, value } in records {
            let replaced = contents.map.insert(key.clone(), value.clone());
            contents.damaged.remove(key);
            contents.undo.push_back((key.clone(), replaced));
        }
        Ok(())
    }

    fn sync(&self) -> Result<(), BoxError> {
        self.sync_up_to(self.position());
        Ok(())
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, BoxError> {
        let contents = self.contents();
        match contents.map.get(key) {
            Some(_) if contents.damaged.contains(key) => Err(Damaged.into()),
            value => Ok(value.cloned()),
        }
    }

    fn keys(&self, range: RangeInclusive<&[u8]>, limit: usize) -> Result<Vec<Vec<u8>>, BoxError> {
        let contents = self.contents();
        let found = contents.map.range::<[u8], _>(bounds(range));
        Ok(found.take(limit).map(|(key, _)| key.clone()).collect())
    }

    fn last_key(&self, range: RangeInclusive<&[u8]>) -> Result<Option<Vec<u8>>, BoxError> {
        let contents = self.contents();
        Ok(contents.map.range::<[u8], _>(bounds(range)).next_back().map(|(key, _)| key.clone()))
    }

    fn put_chunk(&self, snapshot: Height, index: u32, bytes: &[u8]) -> Result<(), BoxError> {
        if bytes.len() > MAX_CHUNK_BYTES {
            return Err(format!("a chunk of {} bytes is too long", bytes.len()).into());
        }
        let Contents { chunks, room, .. } = &mut *self.contents();
        if room.is_some_and(|room| chunks.len() >= room) {
            return Err("no space is left".into());
        }
        chunks.insert((snapshot, index), Some(Bytes::copy_from_slice(bytes)));
        Ok(())
    }

    fn get_chunk(&self, snapshot: Height, index: u32) -> Result<Option<Bytes>, BoxError> {
        let chunk = self.contents().chunks.get(&(snapshot, index)).cloned();
        chunk.map(|chunk| chunk.ok_or_else(|| "the chunk is damaged".into())).transpose()
    }

    fn keep_snapshots(&self, keep: &[Height]) -> Result<(), BoxError> {
        self.contents().chunks.retain(|(snapshot, _), _| keep.contains(snapshot));
        Ok(())
    }

    fn is_damage(&self, error: &(dyn std::error::Error + 'static)) -> bool {
        error.is::<Damaged>()
    }

    /// Drops all that it may, for good, and syncs nothing: the hardest case for the caller.
    fn prune(&self, is_obsolete: &dyn Fn(&[u8]) -> bool) -> Result<(), BoxError> {
        let Contents { map, undo, .. } = &mut *self.contents();
        map.retain(|key, _| !is_obsolete(key));
        for (_, replaced) in undo.iter_mut().filter(|(key, _)| is_obsolete(key)) {
            *replaced = None;
        }
        Ok(())
    }
}

fn bounds(range: RangeInclusive<&[u8]>) -> (Bound<&[u8]>, Bound<&[u8]>) {
    (Bound::Included(*range.start()), Bound::Included(*range.end()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conformance::{StoreHarness, check_store};

    /// Says how many of the unsynced records survive.
    struct PowerCut(fn(usize) -> usize);

    impl StoreHarness for PowerCut {
        type Store = Disk;

        fn create(&mut self) -> Disk {
            Disk::default()
        }

        fn crash(&mut self, disk: Disk) -> Disk {
            disk.crash(self.0);
            disk
        }
    }

    #[test]
    fn conforms() {
        check_store(&mut PowerCut(|_| 0));
        check_store(&mut PowerCut(|unsynced| unsynced / 2));
    }
}
