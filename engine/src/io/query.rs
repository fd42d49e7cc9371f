//! What a peer has asked for, on its way to the store.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::damage::Piece;
use super::message::{Message, RequestId};
use crate::chain::{CommitProof, Lineage, SnapshotId};
use crate::primitives::Height;
use crate::types::{Batch, BatchRef, Block, BlockRef, Qc};

/// A peer's request, with the part of the answer that the replica had in memory. It must be
/// answered from a store that has taken every item that the replica wrote before it.
#[derive(Clone, Debug)]
pub(crate) enum Query {
    /// The committed blocks at the `stored` heights, and then the certified ones in `recent`.
    Blocks {
        request: RequestId,
        stored: RangeInclusive<u64>,
        recent: Vec<(Arc<Block>, Arc<Qc>)>,
    },
    /// Batches, of which those that are `None` have been committed if they exist at all.
    Batches {
        request: RequestId,
        batches: Vec<(BatchRef, Option<Arc<Batch>>)>,
    },
    Chunk {
        snapshot: SnapshotId,
        index: u32,
    },
    Piece(Piece),
    /// The committed blocks just above the height of this one, unless they descend from it.
    Branch(BlockRef),
    /// An answer that needs no store, but is too large to be given without a limit on its rate.
    Ready(Box<Message>),
}

/// What a replica knew at one moment, for making proofs from the store.
#[derive(Clone, Debug)]
pub(crate) struct Prover {
    pub lineage: Arc<Lineage>,
    /// The last committed block.
    pub height: Height,
    /// The uncommitted blocks that prove it committed.
    pub tail: Option<CommitProof>,
}
