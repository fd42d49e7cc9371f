//! What an embedder gives a node to start it.

use std::sync::Arc;

use super::queue_space::QueueSpace;
use crate::api::Options;
use crate::committee::Committee;
use crate::primitives::Signer;

/// What a node is made of.
pub struct Parts<S, N, A> {
    /// The chain's committee of any epoch that has begun. A chain begins at epoch 0.
    pub committee: Committee,
    /// The node's key. While that is not a member's, the node follows the chain and never votes.
    pub signer: Arc<dyn Signer>,
    /// Holds all that this key has ever signed in this shard, beginning with its
    /// [`first_record`](crate::first_record). An old copy of it can make a validator sign twice.
    pub store: S,
    /// Links to the other nodes.
    pub network: N,
    /// Gets the committed blocks.
    pub application: A,
    /// The node's own settings.
    pub options: Options,
    /// Give all the nodes of a process clones of one.
    pub queue_space: QueueSpace,
}
