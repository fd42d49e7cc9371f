//! What a node has to tell. The logs and the metrics are made from these.

use std::time::Duration;

use super::signer::SignError;
use super::status::PendingChange;
use crate::chain::{InvalidBlock, Standing};
use crate::committee::Committee;
use crate::primitives::{Epoch, Height, Members, PublicKey, ValidatorIndex, View, Weight};
use crate::types::Evidence;

/// Something that happened on one node. Indexes refer to the committee of the last
/// [`EpochStarted`](Event::EpochStarted), or else to the one with which the node started.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The node has read its store and is running.
    Started {
        /// Its last committed block.
        height: Height,
    },
    /// Comes every ten seconds while blocks commit, or the chain has nothing to do.
    Progress {
        /// The last committed block.
        height: Height,
        /// Blocks committed since the last such event.
        blocks: u64,
        /// The transactions in them.
        transactions: u64,
        /// The time since the last such event.
        interval: Duration,
        /// The first block that is still held.
        oldest: Height,
        /// Who is suspended, and how far along each one is.
        suspended: Vec<(ValidatorIndex, Standing)>,
        /// The validators to which there is no link.
        unreachable: Members,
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
        /// The block that shows it.
        height: Height,
        /// Whether it was suspended before that block. `missed` is then the votes that it owes.
        is_suspended: bool,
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
    /// A link to a node outside the committee came up or went down.
    Guest {
        /// What the roster calls it.
        name: String,
        /// Which of the two.
        connected: bool,
    },
    /// The node's chain has entered a new epoch.
    EpochStarted {
        /// Its committee.
        committee: Committee,
        /// The last block before it that the node has.
        height: Height,
    },
    /// The next committee is not ready, so the present one goes on (E6). It comes again every ten
    /// seconds while that lasts.
    ChangeWaiting(PendingChange),
    /// This node has left the committee, and the new one no longer needs it (E5). Unless it is admitted
    /// as a follower it gets no more of the chain, and this comes again every ten seconds.
    Retired,
    /// The node was started from a later epoch's committee than its chain has reached, and too few of
    /// that committee have told it what came before. It comes every ten seconds while that lasts.
    AwaitingHistory {
        /// The epoch of that committee.
        trusted: Epoch,
    },
    /// The validator signs nothing, since its voting record is gone or is an old copy (S6). It
    /// comes again every ten seconds while that lasts.
    WaitingToSign {
        /// The view above which it needs a QC. `None` until a quorum without it has answered.
        bound: Option<View>,
        /// Whether the others lack a quorum, so that only the override can end the wait.
        is_needed: bool,
    },
    /// Peers have shown a signature of this validator's that its record does not know.
    UnknownSignature,
    /// The validator's wait cannot end until more of these answer its poll (S6). It comes every ten
    /// seconds while that lasts.
    PollUnanswered(Members),
    /// Another running process signs with this validator's key, so this one signs nothing until it is
    /// restarted. It comes again every ten seconds.
    KeyInUse,
    /// Validators with a third of the weight or more have reached another execution result than this
    /// node, so it gives no receipts and passes no barriers (X5). It comes again every ten seconds.
    ResultsDiffer {
        /// The lowest block at which that is known.
        height: Height,
        /// Those validators.
        differing: Members,
    },
    /// The validator signs again.
    SigningResumed,
    /// A snapshot is on disk, and validators with over a third of the weight have signed it.
    SnapshotTaken {
        /// The last block in it.
        height: Height,
        /// Its size in chunks of 1 MiB.
        chunks: usize,
    },
    /// The application's state is too large for a snapshot, so nothing can be pruned.
    SnapshotTooLarge,
    /// A snapshot is being fetched. It comes at the start, and then about once a second.
    SnapshotProgress {
        /// The last block in it.
        height: Height,
        /// How many of its chunks are here.
        fetched: usize,
        /// How many it has.
        chunks: usize,
    },
    /// The application has been restored from a snapshot.
    SnapshotRestored {
        /// The last block in it.
        height: Height,
    },
    /// Old blocks were dropped.
    Pruned {
        /// The first block that is still held.
        oldest: Height,
    },
    /// A stored block or a chunk of a snapshot cannot be read, so peers are asked for a copy. It
    /// comes again, ever more rarely, while none of them has one.
    Damaged {
        /// That of the block or the snapshot.
        height: Height,
        /// Which chunk, if it is a snapshot.
        chunk: Option<u32>,
        /// What the store said.
        cause: String,
    },
    /// A peer's copy has taken the place of what was damaged.
    Repaired {
        /// That of the block or the snapshot.
        height: Height,
        /// Which chunk, if it is a snapshot.
        chunk: Option<u32>,
    },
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
    /// The same for a node outside the committee.
    BadGuestMessage {
        /// What the roster calls it.
        name: String,
        /// Its key.
        key: PublicKey,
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
        /// How much longer it will take, if the gap has narrowed since the last such event.
        estimate: Option<Duration>,
    },
    /// The node is no longer behind.
    CaughtUp {
        /// Its last committed block.
        height: Height,
        /// Who is suspended after that block, and how far along each one is.
        suspended: Vec<(ValidatorIndex, Standing)>,
    },
    /// Writes wait for their sync for over a quarter of `view_timeout`. Like the next three, it
    /// comes every ten seconds while that lasts.
    SlowDisk {
        /// The mean wait, or the present one if that is longer.
        wait: Duration,
    },
    /// Committed blocks wait for the application for longer than `view_timeout`.
    SlowApplication {
        /// The mean wait, or the present one if that is longer.
        wait: Duration,
        /// How many are waiting.
        blocks: u64,
    },
    /// This node's clock is far from those of validators with over a third of the weight.
    WrongClock {
        /// How far.
        by: Duration,
        /// In which direction.
        is_ahead: bool,
    },
    /// Several snapshots in a row were dropped, since no more than a third of the weight took the
    /// same one (K3). Nothing more is pruned meanwhile.
    SnapshotUnendorsed {
        /// That of the last of them.
        height: Height,
    },
    /// The chain's time is ahead of this node's clock, and stands still until the clocks get there (P9).
    /// It comes every ten seconds while that lasts.
    ChainTimeAhead {
        /// How far.
        by: Duration,
    },
    /// Leaders with over a third of the weight cannot get a proposal here within `view_timeout`.
    TimeoutTooShort {
        /// The setting.
        view_timeout: Duration,
        /// How long their proposals took, at the least.
        delay: Duration,
    },
    /// A validator signed two blocks for one view.
    Equivocation(Box<Evidence>),
    /// The same, found out after the end of the epoch in which it did so (E7).
    LateEquivocation {
        /// That epoch's committee, to which the evidence refers.
        committee: Committee,
        /// The proof.
        evidence: Box<Evidence>,
    },
    /// Blocks commit, but the node's links do not reach a quorum, so it cannot serve its clients. It
    /// comes again every ten seconds until they do.
    CutOff {
        /// The validators to which there is no link.
        unreachable: Members,
        /// Those who have a link, and have taken none of its batches for ten view timeouts.
        backed_up: Members,
        /// How much weight the rest lack for a quorum.
        lacking: Weight,
    },
    /// Nothing commits. It comes again every ten seconds until something does.
    Stalled {
        /// The time since the last commit, or since the start.
        since: Duration,
        /// The validators to which there is no link.
        unreachable: Members,
        /// How much weight those with a link lack for a quorum.
        lacking: Weight,
    },
    /// The store did not take a snapshot, as when the disk has no room. What was written of it is
    /// removed, and nothing more is pruned until a later one succeeds.
    SnapshotFailed {
        /// The last block in it.
        height: Height,
        /// What the store said.
        cause: String,
    },
    /// The asynchronous signer is out of reach, or has refused. The node goes on without that signature.
    /// It comes at most every ten seconds.
    SignerFailed(SignError),
}

impl Event {
    /// What the `event` field of its log line says.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Started { .. } => "started",
            Self::Progress { .. } => "progress",
            Self::ViewTimedOut { .. } => "view_timed_out",
            Self::ProposalMissed { .. } => "proposal_missed",
            Self::Suspended { .. } => "suspended",
            Self::Resumed { .. } => "resumed",
            Self::PeerConnected(_) | Self::Guest { connected: true, .. } => "peer_connected",
            Self::PeerLost(_) | Self::Guest { connected: false, .. } => "peer_lost",
            Self::EpochStarted { .. } => "epoch_started",
            Self::ChangeWaiting(_) => "change_waiting",
            Self::Retired => "retired",
            Self::AwaitingHistory { .. } => "awaiting_history",
            Self::WaitingToSign { .. } => "waiting_to_sign",
            Self::UnknownSignature => "unknown_signature",
            Self::PollUnanswered(_) => "poll_unanswered",
            Self::KeyInUse => "key_in_use",
            Self::ResultsDiffer { .. } => "results_differ",
            Self::SignerFailed(_) => "signer_failed",
            Self::SigningResumed => "signing_resumed",
            Self::SnapshotTaken { .. } => "snapshot_taken",
            Self::SnapshotFailed { .. } => "snapshot_failed",
            Self::SnapshotTooLarge => "snapshot_too_large",
            Self::SnapshotUnendorsed { .. } => "snapshot_unendorsed",
            Self::SnapshotProgress { .. } => "snapshot_progress",
            Self::SnapshotRestored { .. } => "snapshot_restored",
            Self::Pruned { .. } => "pruned",
            Self::Damaged { .. } => "record_damaged",
            Self::Repaired { .. } => "record_repaired",
            Self::BadMessage { .. } | Self::BadGuestMessage { .. } => "bad_message",
            Self::CatchingUp { .. } => "catching_up",
            Self::CaughtUp { .. } => "caught_up",
            Self::SlowDisk { .. } => "slow_disk",
            Self::SlowApplication { .. } => "slow_application",
            Self::WrongClock { .. } => "wrong_clock",
            Self::ChainTimeAhead { .. } => "chain_time_ahead",
            Self::TimeoutTooShort { .. } => "timeout_too_short",
            Self::Equivocation(_) | Self::LateEquivocation { .. } => "equivocation",
            Self::CutOff { .. } => "cut_off",
            Self::Stalled { .. } => "stalled",
        }
    }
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
    /// The proposal has transactions, and a timestamp that is too old for them (P9).
    TimestampBehind,
    /// Nothing has been heard from the leader for a view timeout, while a quorum has been (P12).
    LeaderSilent,
    /// The leader has said goodbye (P12).
    LeaderStopped,
    /// The leader has been late so often that its time has run out (P13).
    LeaderSlow,
}

impl TimeoutReason {
    /// What the `reason` field of its log line says.
    pub fn name(&self) -> &'static str {
        match self {
            Self::NoProposal => "no_proposal",
            Self::InvalidProposal(_) => "invalid_proposal",
            Self::MissingParent => "missing_parent",
            Self::MissingBatches => "missing_batches",
            Self::UnconfirmedResult => "unconfirmed_result",
            Self::TimestampAhead => "timestamp_ahead",
            Self::TimestampBehind => "timestamp_behind",
            Self::TooFewVotes(_) => "too_few_votes",
            Self::LeaderSilent => "leader_silent",
            Self::LeaderStopped => "leader_stopped",
            Self::LeaderSlow => "leader_slow",
        }
    }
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
