//! What validators send each other.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;

use crate::encoding::encode;
use crate::types::{BatchRef, Block, Certificates, Position, Promise, Qc, Signed};
use crate::{
    Batch, Committee, Digest, Epoch, Evidence, Height, Lane, Offence, Signature, Timestamp,
    ValidatorIndex, View, WIRE_VERSION,
};

/// The most batches that one report or one request names.
pub(crate) const MAX_LISTED_BATCHES: usize = 1024;
/// The most blocks in one answer.
pub(crate) const MAX_ANSWERED_BLOCKS: usize = 128;
/// An answer takes no further item that would bring it past this.
pub(crate) const ANSWER_BYTES: usize = 1 << 20;

/// Votes, NEWVIEWs, proposals and streamed batches count only from their signer's own link.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) enum Message {
    Proposal(Proposal),
    Vote(Signed),
    NewView(NewView),
    /// The sender's highest certificates. With `ask`, it wants the receiver's if they are higher.
    Certificates {
        highest: Certificates,
        ask: bool,
    },
    Batch(Arc<Batch>),
    Report(Report),
    Evidence(Box<Evidence>),
    /// Asks for the chain that leads to the block that `tip` certifies, from a height on.
    GetBlocks {
        request: RequestId,
        tip: Arc<Qc>,
        from: Height,
    },
    /// A run of blocks and the QC of its last, or nothing if the sender has none.
    Blocks {
        request: RequestId,
        run: Option<(Vec<Arc<Block>>, Arc<Qc>)>,
    },
    GetBatches {
        request: RequestId,
        batches: Vec<BatchRef>,
    },
    /// Those of the batches asked for that the sender has.
    Batches {
        request: RequestId,
        batches: Vec<Arc<Batch>>,
    },
}

/// Matches an answer to its request.
pub(crate) type RequestId = u64;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Proposal {
    pub block: Arc<Block>,
    pub signature: Signature,
}

impl Proposal {
    pub fn signed(&self) -> Signed {
        Signed { block: self.block.reference(), signature: self.signature }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct NewView {
    pub promise: Promise,
    /// Their QC is the one that the promise names.
    pub highest: Certificates,
    pub last_vote: Option<Signed>,
}

/// A progress report (X2). It adds to the sender's earlier ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Report {
    pub entry: View,
    pub clock: Timestamp,
    pub batches: Vec<(ValidatorIndex, Position, Digest)>,
    pub results: Vec<(Height, Digest)>,
}

impl Message {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Batch(_) => Lane::Batches,
            Self::Blocks { .. } | Self::Batches { .. } => Lane::CatchUp,
            _ => Lane::Consensus,
        }
    }

    pub fn to_frame(&self, committee: &Committee) -> Bytes {
        encode(&(WIRE_VERSION, committee.spec().epoch, self)).into()
    }

    /// Reads a frame that came on `lane`. One of another epoch gives `None`.
    pub fn from_frame(
        committee: &Committee,
        lane: Lane,
        mut frame: &[u8],
    ) -> Result<Option<Self>, Offence> {
        if frame.len() > lane.max_frame_bytes(committee) {
            return Err(Offence::Malformed);
        }
        let Ok((WIRE_VERSION, epoch)) = <(u16, Epoch)>::deserialize(&mut frame) else {
            return Err(Offence::Malformed);
        };
        if epoch != committee.spec().epoch {
            return Ok(None);
        }
        match borsh::from_slice::<Self>(frame) {
            Ok(message) if message.lane() == lane => Ok(Some(message)),
            _ => Err(Offence::Malformed),
        }
    }
}
