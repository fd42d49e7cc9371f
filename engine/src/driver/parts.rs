//! What an embedder gives a node to start it.

use std::sync::Arc;

use super::queue_space::QueueSpace;
use crate::api::{AsyncSigner, Options};
use crate::committee::Committee;
use crate::primitives::{BoxError, PublicKey, Signature, Signer};
use crate::replica::Key;

/// What a node is made of.
pub struct Parts<S, N, A, K: ?Sized = dyn Signer> {
    /// The chain's committee of any epoch that has begun. A chain begins at epoch 0.
    pub committee: Committee,
    /// The node's key. While that is not a member's, the node follows the chain and never votes.
    /// It is a [`Signer`], or an [`AsyncSigner`] for [`Node::start_async`](crate::Node::start_async).
    pub signer: Arc<K>,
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

/// A key of either kind, as the replica and the event loop each need it.
pub(super) struct Signing {
    pub key: Key,
    pub elsewhere: Option<Arc<dyn AsyncSigner>>,
}

impl Signing {
    pub fn here(signer: Arc<impl Signer + ?Sized>) -> Self {
        Self { key: Key::Here(Arc::new(Shared(signer))), elsewhere: None }
    }

    pub fn elsewhere(signer: Arc<dyn AsyncSigner>) -> Self {
        Self { key: Key::Elsewhere(signer.public_key()), elsewhere: Some(signer) }
    }
}

/// Gives a signer of any type a size.
struct Shared<K: ?Sized>(Arc<K>);

impl<K: Signer + ?Sized> Signer for Shared<K> {
    fn public_key(&self) -> PublicKey {
        self.0.public_key()
    }

    fn sign(&self, message: &[u8]) -> Result<Signature, BoxError> {
        self.0.sign(message)
    }
}
