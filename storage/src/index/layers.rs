//! The three layers, and a search through them.

use std::ops::Bound::Included;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use rota_engine::Record;

use super::key_list::KeyLists;
use super::query::{Entry, Query};
use super::ranges::{Failure, Ranges};
use super::tree::{Tree, TreeError};
use crate::error::Result;
use crate::journal::manifest::Manifest;
use crate::journal::{Journal, Keys, Location, SealId};

pub struct Index {
    pub(super) dir: PathBuf,
    pub(super) lists: KeyLists,
    /// Never held across I/O.
    layers: RwLock<Layers>,
    wake: SyncSender<()>,
}

pub(super) struct Layers {
    /// The oldest segment that was not pruned.
    pub(super) first: u64,
    /// The segment being written, and its keys.
    pub(super) active: u64,
    recent: Keys,
    /// The oldest segment that `tree` does not cover.
    pub(super) listed: u64,
    pub(super) tree: Option<Tree>,
}

impl Index {
    /// The receiver is told whenever there is work for the indexer. With a `scratch` directory, all
    /// that the index writes goes there, and the store's own is only read.
    pub fn new(
        journal: &Journal,
        manifest: &Manifest,
        recent: Keys,
        scratch: Option<&Path>,
    ) -> (Self, Receiver<()>) {
        let own = journal.dir.join("index");
        let (dir, originals) = match scratch {
            Some(scratch) => (scratch.to_owned(), Some(own)),
            None => (own, None),
        };
        let (wake, woken) = sync_channel(1);
        let layers = Layers {
            first: manifest.first,
            active: manifest.last,
            recent,
            listed: manifest.first,
            tree: None,
        };
        let index = Self {
            lists: KeyLists::new(journal.clone(), &dir, originals),
            dir,
            layers: RwLock::new(layers),
            wake,
        };
        (index, woken)
    }

    pub fn first(&self) -> u64 {
        self.read().first
    }

    pub fn active(&self) -> u64 {
        self.read().active
    }

    pub fn is_recent(&self, key: &[u8]) -> bool {
        self.read().recent.contains_key(key)
    }

    /// The latest record under each key of a sealed segment.
    pub fn entries(&self, segment: u64) -> Result<Vec<Entry>> {
        self.lists.all(segment)
    }

    /// Forgets pruned segments. Their files may be removed once this returns.
    pub fn drop_before(&self, first: u64) -> Result<()> {
        let mut layers = self.write();
        (layers.first, layers.listed) = (first, layers.listed.max(first));
        drop(layers);
        self.wake();
        self.lists.remove_before(first)
    }

    pub fn recent_keys(&self) -> usize {
        self.read().recent.len()
    }

    pub fn backlog(&self) -> u64 {
        let layers = self.read();
        layers.active - layers.listed
    }

    pub fn insert(&self, records: &[Record], locations: Vec<Location>) {
        let recent = &mut self.write().recent;
        for (record, location) in records.iter().zip(locations) {
            recent.insert(record.key.clone(), location);
        }
    }

    /// Gives up the keys in memory for a list, once their segment is sealed. The indexer writes that.
    pub fn seal(&self, id: SealId) -> Result<()> {
        self.settle()?;
        let mut layers = self.write();
        self.lists.defer(layers.active, id, std::mem::take(&mut layers.recent));
        layers.active += 1;
        drop(layers);
        self.wake();
        Ok(())
    }

    /// Writes the last sealed segment's list, unless that has been done.
    pub fn settle(&self) -> Result<()> {
        self.lists.settle()
    }

    pub fn search(&self, query: Query) -> Result<Keys> {
        if query.is_empty() {
            return Ok(Keys::new());
        }
        loop {
            let first = self.first();
            match self.search_layers(query, first) {
                // Pruning took a segment away meanwhile, perhaps with a key whose copy was missed.
                _ if self.first() != first => {}
                Ok(found) => return Ok(found),
                Err(Failure::Journal(error)) => return Err(error),
                Err(Failure::Tree(error)) => {
                    self.withdraw_tree(&error);
                    self.wake();
                }
            }
        }
    }

    fn search_layers(&self, query: Query, first: u64) -> std::result::Result<Keys, Failure> {
        let answered = |found: &Keys| query.low == query.high && !found.is_empty();
        let layers = self.read();
        let range = layers.recent.range::<[u8], _>((Included(query.low), Included(query.high)));
        let mut found: Keys = query.pick(range.map(|(key, at)| (key.clone(), *at)));
        let (listed, tree) = (layers.listed..layers.active, layers.tree.clone());
        drop(layers);
        for segment in listed.rev() {
            if answered(&found) {
                break;
            }
            query.merge(&mut found, self.lists.search(segment, query).map_err(Failure::Journal)?);
        }
        if let Some(tree) = tree.filter(|_| !answered(&found)) {
            let ranges = Ranges { tree: tree.read(), lists: &self.lists, first };
            query.merge(&mut found, ranges.search(query)?);
        }
        Ok(found)
    }

    /// Leaves all reads to the key lists until the indexer has built another tree.
    pub(super) fn withdraw_tree(&self, error: &TreeError) {
        tracing::warn!(event = "index_failed", dir = ?self.dir, error = ?error.to_string(), "the index has failed, and is built again from the journal");
        let mut layers = self.write();
        layers.listed = layers.first;
        let _closed_outside_the_lock = layers.tree.take();
        drop(layers);
    }

    pub(super) fn wake(&self) {
        // If the channel is full, the indexer is due to look anyway.
        let _ = self.wake.try_send(());
    }

    pub(super) fn read(&self) -> RwLockReadGuard<'_, Layers> {
        self.layers.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn write(&self) -> RwLockWriteGuard<'_, Layers> {
        self.layers.write().unwrap_or_else(PoisonError::into_inner)
    }
}
