//! What a store has lost, and the copies that make up for it.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::chain::{Lineage, Manifest};
use crate::crypto::Scheme;
use crate::primitives::Height;

/// How many places of damage are noted at a time. The scrub finds any others again.
pub(crate) const MAX_DAMAGE: usize = 1024;

/// Something that should be in the store, and could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Damage {
    /// The committed block at this height, or anything that is stored with it.
    Block(Height),
    /// A chunk of the snapshot at this height.
    Chunk(Height, u32),
}

/// What a peer can give a copy of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(crate) enum Piece {
    /// A committed block with its QC.
    Block(Height) = 0,
    /// A batch, by its place in a committed block.
    Batch(Height, u32) = 1,
    Chunk(Height, u32) = 2,
}

impl Piece {
    pub fn height(self) -> Height {
        let (Self::Block(height) | Self::Batch(height, _) | Self::Chunk(height, _)) = self;
        height
    }
}

/// A place of damage, with what it takes to tell a true copy from a false one.
#[derive(Debug)]
pub(crate) enum Suspect {
    Block(Height, Box<Lineage>, Scheme),
    Chunk(Arc<Manifest>, u32),
}

/// What a check of a [`Suspect`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    Whole,
    Damaged {
        /// What to fetch next. `None` if nothing here could vouch for a copy.
        lacks: Option<Piece>,
        /// What the store said.
        cause: String,
    },
}
