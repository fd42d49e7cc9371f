//! What the engine needs of a network.

use bytes::Bytes;

use crate::{Committee, PublicKey};

/// The version of the messages that validators exchange.
pub const WIRE_VERSION: u16 = 1;

/// A class of traffic. A frame must never wait behind one of a later lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    /// Proposals, votes, certificates, reports and requests: small and urgent.
    Consensus,
    /// Batches on their way from their authors.
    Batches,
    /// Blocks and batches that a peer asked for.
    CatchUp,
}

impl Lane {
    /// All lanes, the most urgent first.
    pub const ALL: [Self; 3] = [Self::Consensus, Self::Batches, Self::CatchUp];

    /// The longest frame that a member of `committee` sends on this lane.
    pub fn max_frame_bytes(self, committee: &Committee) -> usize {
        match self {
            Self::Consensus => 512 << 10,
            Self::Batches => committee.max_batch_bytes() + (512 << 10),
            Self::CatchUp => committee.max_batch_bytes() + (2 << 20),
        }
    }
}

/// What a [`Network`] has to tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Incoming {
    /// A whole frame, from the validator whose key the link authenticated.
    Frame(PublicKey, Bytes),
    /// This validator sent a frame over its lane's limit, or broke the framing. It was dropped.
    Malformed(PublicKey),
    /// A link to this validator is up. It comes again whenever a new link replaces an old one,
    /// since frames may have been lost between the two.
    Connected(PublicKey),
    /// There is no link to this validator any more.
    Disconnected(PublicKey),
}

/// Authenticated links to the other members of one committee.
///
/// Frames may be lost, repeated or reordered: the protocol sends again what matters.
pub trait Network: Send + Sync + 'static {
    /// Queues `frame` for `peer` and returns at once. If there is no link, or the lane's bounded
    /// queue for that peer is full, the frame is dropped.
    fn send(&self, peer: &PublicKey, lane: Lane, frame: Bytes);

    /// The next frame of `lane`, or `None` once the network has closed. News of links comes on
    /// [`Lane::Consensus`] and is never dropped.
    ///
    /// One task waits on each lane. A lane that is not read must hold its senders back, not grow,
    /// and one peer's flood must not keep another's frames out.
    fn receive(&self, lane: Lane) -> impl Future<Output = Option<Incoming>> + Send;
}
