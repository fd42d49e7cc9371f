//! What the engine needs of a network.

use std::time::Duration;

use bytes::Bytes;

use crate::committee::Committee;
use crate::primitives::PublicKey;

/// The version of the messages that validators exchange.
pub const WIRE_VERSION: u16 = 2;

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

    /// Those whose frames may take long to arrive.
    pub(crate) const BULK: [Self; 2] = [Self::Batches, Self::CatchUp];

    /// The longest frame that a member of `committee` sends on this lane.
    pub fn max_frame_bytes(self, committee: &Committee) -> usize {
        match self {
            Self::Consensus => 512 << 10,
            Self::Batches => committee.max_batch_bytes() + (512 << 10),
            Self::CatchUp => committee.max_batch_bytes() + (2 << 20),
        }
    }
}

/// A node to link with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// What logs call it.
    pub name: String,
    /// The key that it must prove.
    pub key: PublicKey,
    /// Its `host:port`. Without one, it is admitted but not dialled.
    pub address: Option<String>,
}

/// Whom a [`Network`] links with, and on what terms.
#[derive(Clone, Debug)]
pub struct Roster {
    /// The newest committee known, which is the one that peers are told of.
    pub committee: Committee,
    /// Everyone to link with for this shard, members or not, and never oneself.
    pub peers: Vec<Peer>,
    /// The longest frame of each lane, in the order of [`Lane::ALL`].
    pub max_frame_bytes: [usize; 3],
}

impl Roster {
    /// All members of `committee` but `me`, who need not be one, at the addresses that it lists.
    pub fn of(committee: &Committee, me: &PublicKey) -> Self {
        let others = committee.spec().validators.iter().filter(|one| one.key != *me);
        let peers = others.map(|one| Peer {
            name: one.name.clone(),
            key: one.key,
            address: Some(one.address.clone()),
        });
        Self {
            committee: committee.clone(),
            peers: peers.collect(),
            max_frame_bytes: Lane::ALL.map(|lane| lane.max_frame_bytes(committee)),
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

/// Authenticated links to the peers of one shard.
///
/// Frames may be lost, repeated or reordered: the protocol sends again what matters.
pub trait Network: Send + Sync + 'static {
    /// Queues `frame` for `peer` and returns at once. If there is no link, or the lane's bounded
    /// queue for that peer is full, the frame is dropped.
    fn send(&self, peer: &PublicKey, lane: Lane, frame: Bytes);

    /// The next frame of `lane`, or `None` once the network has closed. News of links comes on
    /// [`Lane::Consensus`] and is never dropped.
    ///
    /// Only one call waits on a lane at a time. A lane that is not read must hold its senders back, not grow,
    /// and one peer's flood must not keep another's frames out.
    fn receive(&self, lane: Lane) -> impl Future<Output = Option<Incoming>> + Send;

    /// How many bytes of `lane` have arrived from `peer`, the parts of a frame that is not whole
    /// yet included. The count may start again from 0 with a new link.
    ///
    /// The engine asks several times a second, so that a request does not expire while its answer
    /// is arriving. With the default, which is always 0, only whole frames show progress.
    fn received(&self, _peer: &PublicKey, _lane: Lane) -> u64 {
        0
    }

    /// The shortest round trip to `peer` of the last 20 s or so, if the network measures that.
    ///
    /// The engine asks once a second. With the default it measures by itself, and then takes a busy
    /// machine for a distant one more readily.
    fn distance(&self, _peer: &PublicKey) -> Option<Duration> {
        None
    }

    /// Whether `peer` answers at `address`, which the next committee gives it. It must not disturb the
    /// link to that peer, and must end within seconds.
    ///
    /// A change of addresses waits for this. With the default, which is always true, it does not.
    fn probe(&self, _peer: &PublicKey, _address: &str) -> impl Future<Output = bool> + Send {
        async { true }
    }

    /// Replaces the roster, and returns at once.
    ///
    /// Links to peers that stay are kept, with no frame lost and no news. A linked peer that goes
    /// gives [`Incoming::Disconnected`]. A peer in another epoch stays linked, so that it can catch
    /// up, and one that did not know this node is linked soon after it learns of it. Peers outside
    /// the committee must not take room from those in it.
    fn update(&self, roster: Roster);
}
