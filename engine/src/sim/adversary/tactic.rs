//! The ways to misbehave.

/// One way in which a faulty validator misbehaves. Most strike only some of the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tactic {
    /// Proposes two blocks of one kind for its view, each to a part of the committee or to all.
    DoubleProposals,
    /// Votes for every proposal that it sees, and for blocks that it invents.
    DoubleVotes,
    /// Shows its proposals, votes and certificates to only some.
    Secretive,
    /// Sends its batches to only some, and a different batch to the others.
    ConflictingBatches,
    /// Gives no answer, an empty one or a wrong one to those who fetch, and relays altered proposals.
    WrongAnswers,
    /// Reports batches, results, views and times that are not true, or to only some.
    FalseReports,
    /// Adds commands that are not due to its blocks, or leaves out those that are.
    FalseCommands,
    /// Proposes on old certificates, and over other leaders' views.
    FalseSkips,
    /// Proposes on certificates that the honest have passed or never saw.
    StaleParents,
    /// Gives up on views early, and states an old QC when it does.
    FalseNewViews,
    /// Puts old votes into its blocks as attendance.
    ReplayedAttendance,
    /// Votes, but never proposes.
    NeverProposes,
    /// Sends streams of messages for views and batches far ahead.
    Flood,
    /// Completes the QC of its own block in secret, and shows it at some moment after the others give up.
    HiddenCertificates,
    /// Has every key of the epochs before a node's committee file, and shows it another past.
    OldKeys,
    /// Sends bursts of messages that are true, cost signature checks, and change nothing.
    UselessMessages,
    /// Reports a time that is two hours behind, and gives its blocks their parents' timestamps.
    FalseClocks,
    /// Shows one validator a block of batches that nobody else has, in place of its real one.
    DecoyBlocks,
    /// Gives batches to a bare quorum, and neither serves them nor votes for a block that names them.
    BareQuorums,
    /// Keeps every block, and gives those who fetch one at a time, slowly. Its chunks come late too.
    DrippedAnswers,
    /// Puts the newest execution result that it may into its blocks, so that others are never certified.
    PassedOverResults,
    /// Sends an early proposal to some, and another block as an ordinary proposal once it can.
    TwoKindsOfProposal,
    /// Says goodbye to some and goes on, and tells some but not the leader that it waits for a block.
    FalseGoodbyes,
    /// Proposes as late as it can without using up its time.
    JustInTime,
    /// Stamps its blocks so far ahead that the others have to wait for most of a timeout to vote.
    FutureTimestamps,
}

impl Tactic {
    /// All of them.
    pub const ALL: [Self; 25] = [
        Self::DoubleProposals,
        Self::DoubleVotes,
        Self::Secretive,
        Self::ConflictingBatches,
        Self::WrongAnswers,
        Self::FalseReports,
        Self::FalseCommands,
        Self::FalseSkips,
        Self::StaleParents,
        Self::FalseNewViews,
        Self::ReplayedAttendance,
        Self::NeverProposes,
        Self::Flood,
        Self::HiddenCertificates,
        Self::OldKeys,
        Self::UselessMessages,
        Self::FalseClocks,
        Self::DecoyBlocks,
        Self::BareQuorums,
        Self::DrippedAnswers,
        Self::PassedOverResults,
        Self::TwoKindsOfProposal,
        Self::FalseGoodbyes,
        Self::JustInTime,
        Self::FutureTimestamps,
    ];
}
