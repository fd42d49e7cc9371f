//! A running node's part in the rotation of its key (E8).

use super::Node;
use super::event_loop::{Committees, Request};
use crate::api::NodeError;
use crate::primitives::PublicKey;

impl Node {
    /// Promises that this program holds `key`, and will start the node again under it as soon as it has
    /// [taken this one's place](Self::key_replaced). `None` takes the promise back.
    ///
    /// The node then counts as ready for a committee that rotates its key to that one, at the same
    /// address. Without the promise, the change waits for a quorum of the other members.
    ///
    /// # Errors
    /// If it has stopped.
    pub async fn set_next_key(&self, key: Option<PublicKey>) -> Result<(), NodeError> {
        self.ask(|reply| Request::NextKey(key, reply)).await
    }

    /// Waits until its chain is in an epoch where another key has taken this node's place, and gives that
    /// key. Once the node has been shut down, its store opens under that key. Cancel-safe.
    ///
    /// # Errors
    /// If it stops first.
    pub async fn key_replaced(&self) -> Result<PublicKey, NodeError> {
        let heir = |(present, lineage): &Committees| lineage.heir(self.key, present.epoch());
        let mut committees = self.committees.clone();
        loop {
            if let Some((key, _)) = heir(&committees.borrow_and_update()) {
                return Ok(key);
            }
            committees.changed().await.map_err(|_| NodeError::Stopped)?;
        }
    }
}
