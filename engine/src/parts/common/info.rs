//! What any part may read of the chain, the round and the links.

use std::time::Duration;

use super::config::EpochConfig;
use crate::chain::{Lineage, Tree};
use crate::primitives::{Height, Members, PublicKey, ValidatorIndex, View};
use crate::types::Certificates;

const GRACE_DIVISOR: u32 = 4;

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
    /// `Some` if the committee is near (P14).
    pub near: Option<Near>,
    /// The view of its last vote.
    pub last_voted: View,
}

impl ChainInfo<'_> {
    pub fn is_gathering(self) -> bool {
        self.near.is_some_and(|near| near.is_gathering)
    }

    /// How long a block that is missing is waited for. In a large committee whose votes are gathered, a
    /// proposal often overtakes the one before it. The leader does not wait, since its clock runs (P13).
    pub fn grace(self) -> Duration {
        let waits = self.config.is_large() && self.is_gathering() && !self.may_lead();
        self.round.timeout / GRACE_DIVISOR * u32::from(waits)
    }

    /// While the round's parent is missing its view is a guess, and the highest block here gives another.
    fn may_lead(self) -> bool {
        let Self { config, tree, round, .. } = self;
        let after_skips = || tree.top().in_force.next_view(&config.committee, round.entry);
        config.leads(round.view) || (!round.has_parent && config.leads(after_skips()))
    }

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

/// What a near committee knows of its round.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Near {
    /// How long a round may take.
    pub patience: Duration,
    /// Whether this one has not taken so long, and follows no timeout.
    pub is_gathering: bool,
    /// The first view whose proposal has not come, and its leader if that is there.
    pub next_turn: Option<(View, ValidatorIndex)>,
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
