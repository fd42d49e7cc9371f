//! Which shards take no more data from clients, because their disks are nearly full.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rota_engine::{Node, Shard};

use super::error::ApiError;

/// Clones see the same shards.
#[derive(Clone, Default)]
pub struct FullDisks(Arc<Mutex<BTreeSet<Shard>>>);

impl FullDisks {
    pub fn set(&self, shard: Shard, is_full: bool) {
        let mut full = self.lock();
        if is_full {
            full.insert(shard)
        } else {
            full.remove(&shard)
        };
    }

    pub fn require_room(&self, node: &Node) -> Result<(), ApiError> {
        let is_full = self.lock().contains(&node.committee().spec().shard);
        if is_full { Err(ApiError::DiskFull) } else { Ok(()) }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeSet<Shard>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
