//! Blocks.

use std::io;
use std::ops::Deref;

use borsh::{BorshDeserialize, BorshSerialize};

use super::{BatchRef, Certificates, Signed};
use crate::{BlockRef, Digest, Evidence, Height, Timestamp, ValidatorIndex, View};

/// A change of the standings that a block must carry when it is due (L5).
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Command {
    /// Gives the validator its turns back.
    Resume(ValidatorIndex),
    /// Takes away its turns as leader, never its vote.
    Suspend(ValidatorIndex),
}

impl Command {
    /// The validator that it names.
    pub fn validator(&self) -> ValidatorIndex {
        let (Self::Resume(validator) | Self::Suspend(validator)) = self;
        *validator
    }
}

/// What executing the chain up to a height gave (X3).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ExecutionResult {
    /// The last block executed.
    pub height: Height,
    /// The application's root.
    pub root: Digest,
    /// The hash of the next committee, if one was named.
    pub next_committee: Option<Digest>,
    /// The hash of the engine's own state: the standings and each author's sequence number.
    pub chain: Digest,
}

impl ExecutionResult {
    pub(crate) fn digest(&self) -> Digest {
        Digest::of("rota result", self)
    }
}

/// What a leader puts into a block.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct BlockContent {
    pub view: View,
    /// The justify, which is the parent's QC, and the TC if the block follows a timeout.
    pub certificates: Certificates,
    pub commands: Vec<Command>,
    /// Votes of suspended validators, by index (L3).
    pub attendance: Vec<(ValidatorIndex, Signed)>,
    /// By the offender's index.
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

    pub fn payload_footprint(&self) -> usize {
        self.payload.iter().map(BatchRef::footprint).sum()
    }

    /// The bulky parts are hashed apart, so that a proof of the block can leave them out.
    fn id(&self) -> Digest {
        let rest = (&self.certificates, &self.attendance, &self.evidence, self.standings);
        let header = (
            (self.view, self.parent(), self.is_direct()),
            (self.timestamp, self.result, &self.commands),
            Digest::of("rota payload", &self.payload),
            Digest::of("rota block body", &rest),
        );
        Digest::of("rota block", &header)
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
        let reference = BlockRef { height: content.height(), view: content.view, id: content.id() };
        Self { content, reference }
    }

    pub fn reference(&self) -> BlockRef {
        self.reference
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
        self.content.serialize(writer)
    }
}

impl BorshDeserialize for Block {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        BlockContent::deserialize_reader(reader).map(Self::new)
    }
}
