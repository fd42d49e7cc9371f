//! Transactions on their way from a client to a validator's batch.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;

use super::message::RequestId;
use super::outbox::Ticket;
use crate::api::{Priority, SubmitError};
use crate::primitives::{Digest, Height, PublicKey, Transactions};

/// What a transaction with an id is taken to need in memory, besides its bytes.
const ENTRY_BYTES: usize = 512;
/// The most of a reason that is sent to a peer, or kept for one.
const REASON_BYTES: usize = 256;

/// What a replica asks of its driver on behalf of submitters. It comes before the step's outputs.
#[derive(Debug)]
pub(crate) enum Intake {
    /// Tell a submitter that the submission is queued.
    Accepted(Ticket),
    /// Run the application's checks, and report with `Input::Checked`.
    Check(Check),
    /// From now on the executor is to give back what these validators authored.
    Watch(Vec<PublicKey>),
}

#[derive(Debug)]
pub(crate) enum Check {
    /// Submissions that peers have forwarded.
    New(Vec<Transactions>),
    /// Transactions that wait, one in each list.
    Again(Vec<(Digest, Transactions)>),
}

/// What a [`Check`] gave, in its order.
#[derive(Debug)]
pub(crate) enum Checked {
    New(Vec<Result<Screened, SubmitError>>),
    Again(Vec<(Digest, Result<Priority, String>)>),
}

/// A submission that the application has looked at.
#[derive(Debug)]
pub(crate) enum Screened {
    /// It has no policy, and its gate has passed them all.
    Plain(Transactions),
    /// Those that it refuses are here too, since one that was applied already has an outcome.
    Each(Vec<Candidate>),
}

impl Screened {
    /// How many things the replica has to queue for it.
    pub fn work(&self) -> usize {
        if let Self::Each(all) = self { all.len().max(1) } else { 1 }
    }
}

#[derive(Debug)]
pub(crate) struct Candidate {
    pub id: Digest,
    /// Just the one, in a buffer of its own.
    pub transaction: Transactions,
    pub cost: u64,
    pub priority: Result<Priority, String>,
}

/// A transaction of an applied block, for an application with a policy.
#[derive(Debug)]
pub(crate) struct Ordered {
    pub id: Digest,
    pub reply: Option<Bytes>,
    pub is_final: bool,
    /// Whether it is in one of this node's batches.
    pub is_own: bool,
}

/// One validator's part of an applied block.
#[derive(Debug)]
pub(crate) struct Authored {
    pub author: PublicKey,
    /// Those of each batch.
    pub transactions: Vec<Transactions>,
    /// By place among them all.
    pub replies: BTreeMap<usize, Bytes>,
}

/// Consecutive places among one author's transactions in a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Span {
    pub height: Height,
    pub start: u32,
    pub count: u32,
}

/// Between a follower and the validator that takes its writes. These have no ids, so a session
/// numbers them, and a frame that is lost, repeated or late orders nothing twice or out of turn.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(crate) enum Forwarded {
    Open(RequestId) = 0,
    /// The validator names the session, so none outlives a restart of it.
    Opened {
        request: RequestId,
        session: RequestId,
    } = 1,
    /// The follower needs no more answers below `done`.
    Write {
        session: RequestId,
        done: u64,
        number: u64,
        transactions: Transactions,
    } = 2,
    /// Asks for all answers again.
    Poll {
        session: RequestId,
        done: u64,
        /// Counts the session's polls.
        round: u64,
    } = 3,
    Answers {
        session: RequestId,
        answers: Vec<(u64, Progress)>,
    } = 4,
    /// The validator knows no such session.
    Closed(RequestId) = 5,
    /// The poll of that round has come, and the write numbered `missing` is the first that has not.
    Polled {
        session: RequestId,
        round: u64,
        missing: u64,
    } = 6,
}

/// How far a follower's write has got.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(crate) enum Progress {
    Accepted = 0,
    Ordered(Vec<Span>) = 1,
    Refused { place: u32, reason: String } = 2,
    QueueFull = 3,
    NotAValidator = 4,
    NotOrdered = 5,
    Unknown = 6,
}

/// Between nodes whose application has a policy. Any of it may be lost or repeated.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(crate) enum Handed {
    /// With `keep`, an earlier validator has failed, and the receiver is not to pass them on.
    Over { keep: bool, transactions: Transactions } = 0,
    /// The sender has refused or dropped these, each for a reason.
    Back(Vec<(Digest, String)>) = 1,
}

/// `reason`, cut to what peers exchange.
pub(crate) fn brief(reason: &str) -> String {
    let fits = |(at, one): &(usize, char)| at + one.len_utf8() <= REASON_BYTES;
    reason.char_indices().take_while(fits).map(|(_, one)| one).collect()
}

/// About what `transactions` take in memory once each has an id.
pub(crate) fn weight(transactions: &Transactions) -> usize {
    transactions.packed().len() + ENTRY_BYTES * transactions.len()
}
