//! What validators send each other.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;

use super::damage::Piece;
use super::intake::{Forwarded, Handed};
use crate::api::{Lane, Offence, WIRE_VERSION};
use crate::chain::{CommitProof, Endorsement, Manifest, ResultProof, SnapshotId};
use crate::committee::{CommitteeSpec, Timing};
use crate::primitives::{Digest, Epoch, Height, Signature, Timestamp, View, encode};
use crate::types::{
    Batch, BatchId, BatchRef, Block, BlockRef, Certificates, Evidence, NewView, Position, Qc,
    Signed,
};

/// The tag of [`Message::Batch`], which is read without a copy.
const BATCH_TAG: u8 = 4;

/// The most batches that one report or one request names.
pub(crate) const MAX_LISTED_BATCHES: usize = 1024;
/// The most blocks in one answer.
pub(crate) const MAX_ANSWERED_BLOCKS: usize = 512;
/// An answer takes no further item that would bring it past this.
pub(crate) const ANSWER_BYTES: usize = 1 << 20;

/// Each travels with an epoch. Votes, NEWVIEWs, proposals and streamed batches count only from
/// their signer's own link.
///
/// A tag keeps its meaning and its fields for good. Tags from 64 on are for transactions on their way
/// to a validator.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(crate) enum Message {
    Proposal(Proposal) = 0,
    Vote(Signed) = 1,
    NewView(NewViewMessage) = 2,
    /// The sender's highest certificates. With `ask`, it wants the receiver's if they are higher.
    Certificates {
        highest: Certificates,
        ask: bool,
    } = 3,
    Batch(Arc<Batch>) = 4,
    Report(Report) = 5,
    Evidence(Box<Evidence>) = 6,

    /// Asks for the chain that leads to the block that `tip` certifies, from a height on.
    GetBlocks {
        request: RequestId,
        tip: Arc<Qc>,
        from: Height,
    } = 7,
    /// A run of blocks and the QC of its last, or nothing if the sender has none.
    Blocks {
        request: RequestId,
        run: Option<Run>,
    } = 8,
    GetBatches {
        request: RequestId,
        batches: Vec<BatchRef>,
    } = 9,
    /// Those of the batches asked for that the sender has.
    Batches {
        request: RequestId,
        batches: Vec<Arc<Batch>>,
    } = 10,

    /// Asks for the receiver's highest certificates as they are now (S6).
    Poll(RequestId) = 11,
    /// With the view of the sender's last vote.
    PollAnswer(RequestId, Certificates, View) = 12,
    /// The receiver's own last vote, in case its record has forgotten it.
    YourVote(Signed) = 13,

    /// The sender has just entered the epoch, and dropped what it was sent in it before.
    Entered = 14,
    /// Asks for the proof that the epoch ended (E4).
    GetEnd = 15,
    End(Arc<CommitProof>) = 16,
    /// Asks for the committee of epoch 0.
    GetOrigin = 17,
    Origin(Box<CommitteeSpec>) = 18,

    GetOffers = 19,
    /// The snapshots that the sender holds.
    Offers(Vec<SnapshotId>) = 20,
    GetManifest(SnapshotId) = 21,
    Manifest(Arc<Manifest>) = 22,
    GetChunk {
        snapshot: SnapshotId,
        index: u32,
    } = 23,
    /// It is empty if the sender does not have it.
    Chunk {
        snapshot: SnapshotId,
        index: u32,
        bytes: Vec<u8>,
    } = 24,

    /// Shows a validator that has left that the new committee no longer needs it (E5).
    HandedOver(Box<ResultProof>) = 25,
    ChangeReport(ChangeReport) = 26,

    /// Travels behind the sender's batches, and asks which of them are lost (F1).
    Mark(RequestId) = 27,
    /// The first of the receiver's batches that the sender lacks, unless it wants none.
    Marked(RequestId, Option<Position>) = 28,
    /// Asks for its number back at once, to measure the round trip.
    Ping(u64) = 29,
    Pong(u64) = 30,

    /// Asks for a copy of something that is damaged in the sender's store.
    GetPiece(Piece) = 31,
    /// It is empty if the sender does not have it.
    Piece(Piece, Vec<u8>) = 32,

    /// The sender took this snapshot.
    Endorse(SnapshotId, Signature) = 33,
    /// Goes with `Offers`: the sender's first block, and what proves its snapshots.
    Holdings {
        oldest: Height,
        endorsements: Vec<Arc<Endorsement>>,
    } = 34,
    /// Asks the receiver to keep a snapshot, and the blocks after it, a while longer.
    Lease(SnapshotId) = 35,

    /// Asks for a few `Blocks` from just above this one's height, if they do not descend from it (S7).
    GetBranch(BlockRef) = 36,

    /// Asks a voter for the proposal of a block.
    GetProposal(BlockRef) = 37,
    /// Another validator's proposal, in answer.
    Relayed(Proposal) = 38,
    /// The sender is able to lead (P12).
    Alive {
        is_resting: bool,
    } = 39,
    /// The sender is stopping.
    Goodbye = 40,
    /// The sender waits for a block that follows these certificates (P8).
    Wake(Certificates) = 41,
    /// Small batches, from their author to the next leader or from a leader ahead of its proposal (P14).
    Carried(Vec<Arc<Batch>>) = 42,

    Forwarded(Forwarded) = 64,
    Handed(Handed) = 65,
}

/// Blocks, each the parent of the next, and the QC of the last.
pub(crate) type Run = (Vec<Arc<Block>>, Arc<Qc>);
/// Matches an answer to its request.
pub(crate) type RequestId = u64;
/// Tells one start of a node from its others.
pub(crate) type RunId = u64;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Proposal {
    pub block: Arc<Block>,
    pub signature: Signature,
    /// P11: whether it was made before its parent's QC, and so has a justify without signers.
    pub is_early: bool,
}

impl Proposal {
    pub fn signed(&self) -> Signed {
        Signed { block: self.block.reference(), signature: self.signature }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct NewViewMessage {
    pub signed: NewView,
    /// Their QC is the one that the NEWVIEW names.
    pub highest: Certificates,
    pub last_vote: Option<Signed>,
}

/// A progress report (X2). It adds to the earlier ones of the same run, and voids those of another.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Report {
    pub run: RunId,
    pub entry: View,
    pub clock: Timestamp,
    pub batches: Vec<BatchId>,
    pub results: Vec<(Height, Digest)>,
}

/// Where the sender stands with the next committee (E6). It replaces the sender's last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct ChangeReport {
    /// The id of the committee that its application has named.
    pub id: Digest,
    /// The hash of all of it, with names, addresses and timeouts, if the sender stands for those.
    pub digest: Option<Digest>,
    pub timing: Timing,
    /// It is a member of that committee, and could begin its epoch now.
    pub is_ready: bool,
    /// It has seen a quorum of that committee ready.
    pub is_confirmed: bool,
}

impl Message {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Batch(_) | Self::Mark(_) => Lane::Batches,
            // A poll travels behind the writes that it asks about.
            Self::Forwarded(Forwarded::Write { .. } | Forwarded::Poll { .. }) | Self::Handed(_) => {
                Lane::Batches
            }
            Self::Blocks { .. }
            | Self::Batches { .. }
            | Self::Manifest(_)
            | Self::Chunk { .. }
            | Self::Piece(..) => Lane::CatchUp,
            _ => Lane::Consensus,
        }
    }

    pub fn to_frame(&self, epoch: Epoch) -> Bytes {
        let fresh = || Bytes::from(encode(&(WIRE_VERSION, epoch, self)));
        let Self::Batch(batch) = self else { return fresh() };
        let kept = batch.frame.get_or_init(fresh);
        if kept.starts_with(&encode(&(WIRE_VERSION, epoch))) { kept.clone() } else { fresh() }
    }

    /// Reads a frame that came on `lane`, whose length the network has checked.
    pub fn from_frame(lane: Lane, frame: &Bytes) -> Result<(Epoch, Self), Offence> {
        let mut rest = &frame[..];
        let read = match <(u16, Epoch, u8)>::deserialize(&mut rest) {
            Ok((version, epoch, BATCH_TAG)) => Batch::from_frame(frame, frame.len() - rest.len())
                .map(|batch| (version, epoch, Self::Batch(Arc::new(batch)))),
            _ => borsh::from_slice(frame),
        };
        match read {
            Ok((WIRE_VERSION, epoch, message)) if message.lane() == lane => Ok((epoch, message)),
            _ => Err(Offence::Malformed),
        }
    }
}
