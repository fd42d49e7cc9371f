//! Blocks.

use std::io;
use std::ops::Deref;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::batch::BatchRef;
use super::certificate::{BlockRef, Certificates, Qc, Signed};
use super::evidence::Evidence;
use super::payload::payload_digest;
use crate::committee::CommitteeSpec;
use crate::primitives::{
    Digest, Height, Timestamp, ValidatorIndex, View, read_format, write_format,
};

/// Something that a block must carry when it is due (L5, E1).
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Command {
    /// Gives the validator its turns back.
    Resume(ValidatorIndex) = 0,
    /// Takes away its turns as leader, never its vote.
    Suspend(ValidatorIndex) = 1,
    /// Makes this block the last of its epoch, and hands over to this committee.
    EndEpoch(Box<CommitteeSpec>) = 2,
}

impl Command {
    /// The validator that it names.
    pub fn validator(&self) -> Option<ValidatorIndex> {
        match self {
            Self::Resume(validator) | Self::Suspend(validator) => Some(*validator),
            Self::EndEpoch(_) => None,
        }
    }

    pub(crate) fn next_committee(&self) -> Option<&CommitteeSpec> {
        if let Self::EndEpoch(spec) = self { Some(spec) } else { None }
    }
}

/// What executing the chain up to a height gave (X3).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ExecutionResult {
    /// The last block executed.
    pub height: Height,
    /// The application's root.
    pub root: Digest,
    /// The hash of the next committee, from the block that hands over to it (E1).
    pub next_committee: Option<Digest>,
    /// The hash of the engine's own state: the standings and each author's sequence number.
    pub chain: Digest,
}

impl ExecutionResult {
    /// Stands for a result of which only the height is known.
    pub(crate) fn unknown(height: Height) -> Self {
        Self { height, ..Self::default() }
    }

    pub(crate) fn is_known(&self) -> bool {
        self.height == Height(0) || *self != Self::unknown(self.height)
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of("rota result", self)
    }

    /// What a block states of this result unless it hands over. Only this much is compared.
    pub(crate) fn without_committee(self) -> Self {
        Self { next_committee: None, ..self }
    }
}

/// How a block is hashed, and in which order its batches are applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum BlockFormat {
    /// Its id covers the signatures of its justify, and its authors go by index. Chains hold such
    /// blocks, and no validator votes for a new one.
    One = 1,
    /// Its id leaves those signatures out, so that it can be proposed before they exist.
    #[default]
    Two = 2,
}

/// What a leader puts into a block.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct BlockContent {
    /// [`Block`] writes it ahead of the rest.
    #[borsh(skip)]
    pub format: BlockFormat,
    pub view: View,
    /// The justify, which is the parent's QC, and the TC if the block follows a timeout.
    pub certificates: Certificates,
    /// Whether it descends from the block that ends its epoch, and so is never committed (E2).
    pub past_end: bool,
    pub commands: Vec<Command>,
    /// Votes of suspended validators, by index (L3).
    pub attendance: Vec<(ValidatorIndex, Signed)>,
    /// By the offender's index, and then at most one that names an earlier epoch (E7).
    pub evidence: Vec<Evidence>,
    /// The hash of the standings in force (L7).
    pub standings: Digest,
    pub result: ExecutionResult,
    pub timestamp: Timestamp,
    /// By author, then by position.
    pub payload: Vec<BatchRef>,
}

impl BlockContent {
    pub fn parent(&self) -> BlockRef {
        self.certificates.qc.block
    }

    pub fn height(&self) -> Height {
        self.parent().height.next()
    }

    pub fn entry(&self) -> View {
        self.certificates.entry()
    }

    /// Whether no timeout lies between it and its parent. Skipped views may.
    pub fn is_direct(&self) -> bool {
        self.certificates.tc.is_none()
    }

    /// The evidence of its own epoch, and that of an earlier one.
    pub fn split_evidence(&self) -> (&[Evidence], Option<&Evidence>) {
        match self.evidence.split_last() {
            Some((last, rest)) if last.epoch.is_some() => (rest, Some(last)),
            _ => (&self.evidence, None),
        }
    }

    pub fn payload_footprint(&self) -> usize {
        self.payload.iter().map(BatchRef::footprint).sum()
    }

    /// X1: the batches in the order in which they are applied. Authors are shuffled by the height, which
    /// no leader chooses, so that each is as often ahead of another as behind it.
    pub fn batches_in_order(&self) -> impl Iterator<Item = &BatchRef> + Clone {
        let mut authors: Vec<_> = self.payload.chunk_by(|a, b| a.author == b.author).collect();
        if self.format != BlockFormat::One {
            authors.sort_by_cached_key(|all| {
                Digest::of("rota order", &(self.height(), all[0].author))
            });
        }
        authors.into_iter().flatten()
    }

    pub fn header(&self) -> Header {
        let rest = (&self.attendance, &self.evidence, self.standings);
        let body = match self.format {
            BlockFormat::One => Digest::of("rota block body", &(&self.certificates, rest)),
            BlockFormat::Two if self.payload.is_sorted_by_key(|batch| batch.author) => {
                Digest::of("rota block body 2", &(&self.certificates.tc, rest))
            }
            // It is invalid, but its batches go in a valid block's order. It must not get that one's id.
            BlockFormat::Two => Digest::of("rota unsorted block", self),
        };
        Header {
            view: self.view,
            parent: self.parent(),
            direct: self.is_direct(),
            past_end: self.past_end,
            timestamp: self.timestamp,
            result: self.result,
            commands: self.commands.clone(),
            payload: payload_digest(self.format, self.batches_in_order()),
            body,
        }
    }
}

/// A block with its bulky parts replaced by their hashes. Its hash is the block's id.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Header {
    /// The view in which it was proposed.
    pub view: View,
    /// The block before it.
    pub parent: BlockRef,
    pub(crate) direct: bool,
    pub(crate) past_end: bool,
    /// The proposer's time.
    pub timestamp: Timestamp,
    /// The result of executing an earlier block.
    pub result: ExecutionResult,
    /// Its commands.
    pub commands: Vec<Command>,
    pub(super) payload: Digest,
    body: Digest,
}

impl Header {
    /// The block's height.
    pub fn height(&self) -> Height {
        self.parent.height.next()
    }

    /// The block's height, view and id.
    pub fn block(&self) -> BlockRef {
        BlockRef { height: self.height(), view: self.view, id: Digest::of("rota block", self) }
    }

    pub(crate) fn next_committee(&self) -> Option<&CommitteeSpec> {
        self.commands.last()?.next_committee()
    }
}

/// A block's content together with its hash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    content: BlockContent,
    reference: BlockRef,
}

impl Block {
    pub fn new(content: BlockContent) -> Self {
        Self { reference: content.header().block(), content }
    }

    pub fn reference(&self) -> BlockRef {
        self.reference
    }

    /// The same block with `qc`, which is of its parent, as its justify. Its id stays.
    pub fn with_justify(&self, qc: Arc<Qc>) -> Self {
        assert!(self.format != BlockFormat::One, "the id of such a block covers its justify");
        let certificates = Certificates { qc, tc: self.certificates.tc.clone() };
        Self { content: BlockContent { certificates, ..self.content.clone() }, ..*self }
    }
}

impl Deref for Block {
    type Target = BlockContent;

    fn deref(&self) -> &BlockContent {
        &self.content
    }
}

impl BorshSerialize for Block {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        write_format(self.format as u8, writer)?;
        self.content.serialize(writer)
    }
}

impl BorshDeserialize for Block {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let (format, mut fields) = read_format(BlockFormat::Two as u8, reader)?;
        let format = if format == 1 { BlockFormat::One } else { BlockFormat::Two };
        Ok(Self::new(BlockContent { format, ..BlockContent::deserialize_reader(&mut fields)? }))
    }
}

/// Whether each of `blocks` is the parent of the next. The last one's id then vouches for all of
/// them but the signatures of their justifies.
pub(crate) fn is_chain(blocks: &[Arc<Block>]) -> bool {
    blocks.is_sorted_by(|parent, child| child.parent() == parent.reference())
}
