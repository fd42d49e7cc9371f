//! Finds the latest record under a key, in three layers from newest to oldest: a map in memory for
//! the segment being written, the key lists of segments that sled does not cover yet, and sled.

pub mod indexer;
mod key_list;
mod query;
mod tree;

use std::ops::Bound::Included;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use rota_engine::Record;

use self::key_list::KeyLists;
pub use self::query::Query;
use self::tree::{Tree, TreeError};
use crate::error::Result;
use crate::journal::manifest::Manifest;
use crate::journal::{Journal, Keys, Location, SealId};

pub struct Index {
    journal: Journal,
    dir: PathBuf,
    first: u64,
    lists: KeyLists,
    /// Never held across I/O.
    layers: RwLock<Layers>,
    wake: SyncSender<()>,
}

struct Layers {
    /// The segment being written, and its keys.
    active: u64,
    recent: Keys,
    /// The oldest segment that `tree` does not cover.
    listed: u64,
    tree: Option<Tree>,
}

impl Index {
    /// The receiver is told whenever there is work for the indexer.
    pub fn new(journal: &Journal, manifest: &Manifest, recent: Keys) -> (Self, Receiver<()>) {
        let dir = journal.dir.join("index");
        let (wake, woken) = sync_channel(1);
        let layers = Layers { active: manifest.last, recent, listed: manifest.first, tree: None };
        let index = Self {
            journal: journal.clone(),
            lists: KeyLists::new(journal.clone(), &dir),
            dir,
            first: manifest.first,
            layers: RwLock::new(layers),
            wake,
        };
        (index, woken)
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

    /// Moves the keys in memory to a list, once their segment is sealed.
    pub fn seal(&self, id: &SealId) -> Result<()> {
        let layers = self.read();
        let (segment, list) = (layers.active, key_list::encode(id, &layers.recent));
        drop(layers);
        self.lists.write(segment, &list)?;
        let mut layers = self.write();
        layers.active += 1;
        let _freed_outside_the_lock = std::mem::take(&mut layers.recent);
        drop(layers);
        self.wake();
        Ok(())
    }

    pub fn search(&self, query: Query) -> Result<Keys> {
        if query.is_empty() {
            return Ok(Keys::new());
        }
        let answered = |found: &Keys| query.low == query.high && !found.is_empty();
        loop {
            let layers = self.read();
            let range = layers.recent.range::<[u8], _>((Included(query.low), Included(query.high)));
            let mut found: Keys = query.pick(range.map(|(key, at)| (key.clone(), *at)));
            let (listed, tree) = (layers.listed..layers.active, layers.tree.clone());
            drop(layers);
            for segment in listed.rev() {
                if answered(&found) {
                    break;
                }
                query.merge(&mut found, self.lists.search(segment, query)?);
            }
            let Some(tree) = tree.filter(|_| !answered(&found)) else { return Ok(found) };
            match tree.search(query) {
                Ok(older) => {
                    query.merge(&mut found, older);
                    return Ok(found);
                }
                Err(error) => {
                    self.withdraw_tree(&error);
                    self.wake();
                }
            }
        }
    }

    /// Leaves all reads to the key lists until the indexer has built another tree.
    fn withdraw_tree(&self, error: &TreeError) {
        tracing::warn!(event = "index_failed", dir = ?self.dir, error = ?error.to_string());
        let mut layers = self.write();
        layers.listed = self.first;
        let _closed_outside_the_lock = layers.tree.take();
        drop(layers);
    }

    fn wake(&self) {
        // If the channel is full, the indexer is due to look anyway.
        let _ = self.wake.try_send(());
    }

    fn read(&self) -> RwLockReadGuard<'_, Layers> {
        self.layers.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Layers> {
        self.layers.write().unwrap_or_else(PoisonError::into_inner)
    }
}
