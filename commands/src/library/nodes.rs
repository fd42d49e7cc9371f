//! Finding a shard by its number, which may be left out where there is only one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rota_engine::{Node, Shard};

/// Why no shard was found. Each variant lists those that there are.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShardError {
    /// There is no shard of that number.
    #[error("this node does not serve shard {}: it serves {}", .0, list(.1))]
    NotServed(Shard, Vec<Shard>),
    /// No number was given, and there is not exactly one shard.
    #[error("a shard must be named, since this node serves {}", list(.0))]
    NotNamed(Vec<Shard>),
}

fn list(shards: &[Shard]) -> String {
    let numbers: Vec<_> = shards.iter().map(Shard::to_string).collect();
    if numbers.is_empty() { "none".into() } else { numbers.join(", ") }
}

pub(crate) fn choose<T>(all: &BTreeMap<Shard, T>, shard: Option<Shard>) -> Result<&T, ShardError> {
    let served = || all.keys().copied().collect();
    match shard {
        Some(shard) => all.get(&shard).ok_or_else(|| ShardError::NotServed(shard, served())),
        None => {
            let only = all.values().next().filter(|_| all.len() == 1);
            only.ok_or_else(|| ShardError::NotNamed(served()))
        }
    }
}

/// The nodes of a [`Host`](crate::Host), by shard. Clones see the same shards come and go.
///
/// A node that has failed stays here until its shard is removed or added again.
#[derive(Clone, Debug, Default)]
pub struct Nodes(Arc<Mutex<BTreeMap<Shard, Arc<Node>>>>);

impl Nodes {
    /// The node of `shard` or, given `None`, the only one.
    ///
    /// # Errors
    /// If there is no such node.
    pub fn get(&self, shard: impl Into<Option<Shard>>) -> Result<Node, ShardError> {
        self.shared(shard.into()).map(Arc::unwrap_or_clone)
    }

    /// As [`get`](Self::get), without the cost of a clone.
    pub(crate) fn shared(&self, shard: Option<Shard>) -> Result<Arc<Node>, ShardError> {
        choose(&self.lock(), shard).cloned()
    }

    /// All that there are at present.
    pub fn all(&self) -> BTreeMap<Shard, Node> {
        self.lock().iter().map(|(shard, node)| (*shard, Node::clone(node))).collect()
    }

    pub(crate) fn insert(&self, node: Node) {
        self.lock().insert(node.committee().spec().shard, node.into());
    }

    pub(crate) fn remove(&self, shard: Shard) -> Result<Node, ShardError> {
        let mut nodes = self.lock();
        let node = Node::clone(choose(&nodes, Some(shard))?);
        nodes.remove(&shard);
        Ok(node)
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Shard, Arc<Node>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<Node> for Nodes {
    fn from(node: Node) -> Self {
        let nodes = Self::default();
        nodes.insert(node);
        nodes
    }
}
