//! What any part may read of the chain, the round and the links.

use std::time::Duration;

use super::config::EpochConfig;
use crate::chain::{Lineage, Tree};
use crate::primitives::{Height, Members, PublicKey, View};
use crate::types::Certificates;

#[derive(Clone, Copy)]
pub(crate) struct ChainInfo<'a> {
    pub config: &'a EpochConfig,
    pub lineage: &'a Lineage,
    pub links: &'a Links,
    pub tree: &'a Tree,
    pub highest: &'a Certificates,
    pub round: RoundInfo,
    /// Whether the epoch is, as far as this node knows, the present one.
    pub is_open: bool,
    /// Whether this node is a member of the present epoch, and its record lets it sign.
    pub is_signing: bool,
    /// The view of its last vote.
    pub last_voted: View,
}

impl ChainInfo<'_> {
    /// Those of the last committed block and of the highest certified one.
    pub fn heights(self) -> (Height, Height) {
        (self.tree.root().block.height, self.highest.qc.block.height)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RoundInfo {
    pub entry: View,
    pub view: View,
    /// The view timeout, with its back-off.
    pub timeout: Duration,
    /// Whether the highest certified block is here.
    pub has_parent: bool,
    /// The moment by which the leader has to propose.
    pub proposal_due: Duration,
}

/// Members with a third of the weight or more have reached another execution result than this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Disagreement {
    /// The lowest height at which that is known.
    pub height: Height,
    pub differing: Members,
}

/// Who is connected.
#[derive(Clone, Debug, Default)]
pub(crate) struct Links {
    /// Everyone, in the order of their keys.
    pub all: Vec<PublicKey>,
    pub members: Members,
    /// Those outside the committee who may follow its chain.
    pub followers: Vec<PublicKey>,
}
