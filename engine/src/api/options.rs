//! What one node's operator may choose without the others.

use std::collections::BTreeMap;
use std::time::Duration;

use super::error::NodeError;
use super::network::Peer;
use crate::committee::Timing;

/// The most peers that a node's operator can list. Its application can admit as many again.
pub const MAX_PEERS: usize = 1024;

pub(crate) fn check_peers(peers: &[Peer]) -> Result<(), NodeError> {
    if peers.len() > MAX_PEERS {
        return Err(NodeError::TooManyPeers(peers.len()));
    }
    let weak = peers.iter().find(|peer| !peer.key.is_strong());
    weak.map_or(Ok(()), |weak| Err(NodeError::WeakKey(weak.name.clone())))
}

/// One node's own settings. They hold in every epoch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// In place of the committee's.
    pub view_timeout: Option<Duration>,
    /// In place of the committee's.
    pub max_view_timeout: Option<Duration>,
    /// In place of the committee's.
    pub idle_interval: Option<Duration>,
    /// In place of the committee's.
    pub max_clock_drift: Option<Duration>,
    /// The least time that a leader gains at each of its turns (P13). One that keeps taking longer is
    /// suspended. Without it, that is a tenth of the view timeout.
    pub turn_increment: Option<Duration>,
    /// Addresses by validator name, in place of the committee's.
    pub addresses: BTreeMap<String, String>,
    /// Nodes to link with besides the committee: followers to admit, and peers to ask. There are at
    /// most [`MAX_PEERS`], and `Node::set_peers` changes them while the node runs.
    pub peers: Vec<Peer>,
    /// How long blocks are kept once a snapshot covers them. Without it, they are kept for good.
    pub retain: Option<Duration>,
    /// A node fetches a snapshot in place of the blocks if that spares it this many.
    pub snapshot_distance: u64,
    /// Lets a validator whose voting record is lost sign as soon as it has caught up, without the
    /// wait of rule S6. It may then sign twice, and so counts as one of the faulty.
    pub sign_without_record: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            view_timeout: None,
            max_view_timeout: None,
            idle_interval: None,
            max_clock_drift: None,
            turn_increment: None,
            addresses: BTreeMap::new(),
            peers: Vec::new(),
            retain: None,
            // A restart or a short outage should leave no gap in a node's history.
            snapshot_distance: 100_000,
            sign_without_record: false,
        }
    }
}

impl Options {
    /// The turn increment of this node under a committee with that timing.
    pub fn turn_increment_for(&self, committee: &Timing) -> Duration {
        self.turn_increment.unwrap_or(self.timing(committee).view_timeout / 10)
    }

    /// A committee's timing as this node uses it.
    pub fn timing(&self, committee: &Timing) -> Timing {
        let or = |own: Option<Duration>, shared| {
            own.map_or(shared, |own| own.clamp(Timing::SHORTEST, Timing::LONGEST))
        };
        let view_timeout = or(self.view_timeout, committee.view_timeout);
        Timing {
            view_timeout,
            max_view_timeout: or(self.max_view_timeout, committee.max_view_timeout)
                .max(view_timeout),
            idle_interval: or(self.idle_interval, committee.idle_interval),
            max_clock_drift: or(self.max_clock_drift, committee.max_clock_drift),
            ..*committee
        }
    }
}
