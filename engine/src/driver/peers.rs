//! Changing the operator's peers while a node runs.

use super::Node;
use super::event_loop::Request;
use crate::api::{MAX_PEERS, NodeError, Peer, check_peers};
use crate::primitives::PublicKey;

/// Its keys have been checked, which is too slow for the protocol's task.
pub(super) enum PeerChange {
    Set(Vec<Peer>),
    Add(Peer),
    Remove(PublicKey),
}

impl PeerChange {
    pub fn applied_to(self, present: &[Peer]) -> Result<Vec<Peer>, NodeError> {
        let without = |key| present.iter().filter(move |peer| peer.key != key).cloned();
        let peers: Vec<_> = match self {
            Self::Set(peers) => peers,
            Self::Add(peer) => without(peer.key).chain([peer]).collect(),
            Self::Remove(key) => without(key).collect(),
        };
        if peers.len() > MAX_PEERS { Err(NodeError::TooManyPeers(peers.len())) } else { Ok(peers) }
    }
}

impl Node {
    /// Replaces [`Options::peers`](crate::Options::peers) until the node stops. Links to those who stay
    /// are kept. Once this returns, a peer that has gone is neither heard nor served, unless a committee
    /// or the [application](crate::Application::peers) lists it.
    ///
    /// # Errors
    /// If it has stopped, a key is weak, or there are more than [`MAX_PEERS`]. Nothing changes then.
    pub async fn set_peers(&self, peers: Vec<Peer>) -> Result<(), NodeError> {
        check_peers(&peers)?;
        self.change_peers(PeerChange::Set(peers)).await
    }

    /// As [`set_peers`](Self::set_peers), with one more. It replaces any that has its key.
    ///
    /// # Errors
    /// As for `set_peers`.
    pub async fn add_peer(&self, peer: Peer) -> Result<(), NodeError> {
        check_peers(std::slice::from_ref(&peer))?;
        self.change_peers(PeerChange::Add(peer)).await
    }

    /// As [`set_peers`](Self::set_peers), without the one that has `key`, if there is one.
    ///
    /// # Errors
    /// If it has stopped.
    pub async fn remove_peer(&self, key: PublicKey) -> Result<(), NodeError> {
        self.change_peers(PeerChange::Remove(key)).await
    }

    async fn change_peers(&self, change: PeerChange) -> Result<(), NodeError> {
        self.ask(|reply| Request::Peers(change, reply)).await?
    }
}
