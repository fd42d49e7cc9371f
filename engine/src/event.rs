//! What a node has to tell. The logs are made from these.

use std::time::Duration;

use crate::{Evidence, Height, InvalidBlock, Members, ValidatorIndex, View, Weight};

/// Something that happened on one node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The node has read its store and is running.
    Started {
        /// Its last committed block.
        height: Height,
    },
    /// Comes every ten seconds while blocks commit.
    Progress {
        /// The last committed block.
        height: Height,
        /// Blocks committed since the last such event.
        blocks: u64,
        /// The transactions in them.
        transactions: u64,
        /// The time since the last such event.
        interval: Duration,
    },
    /// This node gave up on a view, and sent its NEWVIEW.
    ViewTimedOut {
        /// The view.
        view: View,
        /// Whose turn it was.
        leader: ValidatorIndex,
        /// What was lacking.
        reason: TimeoutReason,
    },
    /// A committed block shows that a leader missed its turn.
    ProposalMissed {
        /// The leader.
        validator: ValidatorIndex,
        /// Its turn.
        view: View,
        /// Its count of misses now.
        missed: u32,
        /// The count that suspends it. `None` if it is suspended already, or nobody ever is.
        threshold: Option<u32>,
    },
    /// A Suspend was committed.
    Suspended {
        /// Whose turns are now skipped.
        validator: ValidatorIndex,
        /// The block with the command.
        height: Height,
        /// How many of its votes bring it back.
        votes_owed: u32,
    },
    /// A Resume was committed.
    Resumed {
        /// Who leads again.
        validator: ValidatorIndex,
        /// The block with the command.
        height: Height,
    },
    /// A link came up.
    PeerConnected(ValidatorIndex),
    /// A link went down.
    PeerLost(ValidatorIndex),
    /// A peer's message was dropped. A peer's repeats are folded: this comes when its count
    /// reaches a power of two.
    BadMessage {
        /// The sender.
        peer: ValidatorIndex,
        /// What was wrong with the latest.
        offence: Offence,
        /// How many it has sent since this node started.
        count: u64,
    },
    /// The node is well behind. It comes again every ten seconds until it is not.
    CatchingUp {
        /// Its last committed block.
        height: Height,
        /// The highest certified block that it knows of.
        target: Height,
    },
    /// The node is no longer behind.
    CaughtUp {
        /// Its last committed block.
        height: Height,
    },
    /// A validator signed two blocks for one view.
    Equivocation(Box<Evidence>),
    /// Nothing commits. It comes again every ten seconds until something does.
    Stalled {
        /// The time since the last commit, or since the start.
        since: Duration,
        /// The validators to which there is no link.
        unreachable: Members,
        /// How much weight those with a link lack for a quorum.
        lacking: Weight,
    },
}

/// Why a node gave up on a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeoutReason {
    /// No proposal came.
    NoProposal,
    /// The proposal broke a rule.
    InvalidProposal(InvalidBlock),
    /// The node lacks the certified block that the view builds on.
    MissingParent,
    /// The proposal names batches that the node could not get.
    MissingBatches,
    /// Neither this node nor enough others reached the proposal's execution result (X3).
    UnconfirmedResult,
    /// The proposal's timestamp is too far ahead of this node's clock (P9).
    TimestampAhead,
    /// The proposal was valid, but these validators' votes did not come.
    TooFewVotes(Members),
}

/// What was wrong with a peer's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Offence {
    /// It did not decode, or was over a limit.
    #[error("it is malformed or over a limit")]
    Malformed,
    /// A signature in it was not the sender's, or did not hold.
    #[error("a signature is false")]
    Signature,
    /// A certificate in it did not hold.
    #[error("a certificate is false")]
    Certificate,
    /// A block in it broke a rule.
    #[error("a block breaks a rule: {0}")]
    Block(#[from] InvalidBlock),
}
