//! The hash of a block's batches, and the path that leads to it from one of them.

use borsh::{BorshDeserialize, BorshSerialize};

use super::batch::BatchRef;
use super::block::{BlockContent, BlockFormat, Header};
use super::excerpt::{Excerpt, hash};
use crate::primitives::Digest;

/// It divides blake3's chunks, so that no entry lies across two.
const ENTRY_LEN: usize = 64;

/// What a header holds of `batches`, which come in the order in which they are applied.
pub(super) fn payload_digest<'a>(
    format: BlockFormat,
    batches: impl Iterator<Item = &'a BatchRef>,
) -> Digest {
    match format {
        BlockFormat::One => Digest::of("rota payload", &batches.collect::<Vec<_>>()),
        BlockFormat::Two => {
            let table = table(batches);
            table_digest((table.len() / ENTRY_LEN) as u32, hash(&table))
        }
    }
}

fn table_digest(batches: u32, table: Digest) -> Digest {
    Digest::of("rota payload 2", &(batches, table))
}

/// A batch, and how many transactions come before it in its block.
#[derive(BorshSerialize, BorshDeserialize)]
struct Entry {
    before: u32,
    batch: BatchRef,
}

impl Entry {
    /// The batch and the place in it, if it holds the block's transaction at `place`.
    fn locate(&self, place: u32) -> Option<(BatchRef, usize)> {
        let within = place.checked_sub(self.before).filter(|within| *within < self.batch.count)?;
        Some((self.batch, within as usize))
    }
}

fn entries<'a>(batches: impl Iterator<Item = &'a BatchRef>) -> impl Iterator<Item = Entry> {
    batches.scan(0u32, |total, batch| {
        let before = *total;
        // A block is hashed before its counts are judged.
        *total = before.saturating_add(batch.count);
        Some(Entry { before, batch: *batch })
    })
}

/// The entries, each padded with zeros. blake3 makes a tree of them.
fn table<'a>(batches: impl Iterator<Item = &'a BatchRef>) -> Vec<u8> {
    let mut table = Vec::new();
    for entry in entries(batches) {
        let mut slot = [0; ENTRY_LEN];
        entry.serialize(&mut &mut slot[..]).expect("an entry fits its slot");
        table.extend_from_slice(&slot);
    }
    table
}

/// Shows which batch holds the transaction at a given place in a block. A header does not say which
/// format its block has, but the two hash under different names, so only the right variant can match.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(crate) enum BatchPath {
    /// Format 1 needs all of the block's batches.
    List(Vec<BatchRef>) = 0,
    Table {
        batches: u32,
        excerpt: Excerpt,
    } = 1,
}

impl BatchPath {
    /// The path for `place`, if the block has it, with the batch there and the place in that batch.
    pub fn new(block: &BlockContent, place: u32) -> Option<(Self, BatchRef, usize)> {
        let (number, (batch, within)) = entries(block.batches_in_order())
            .enumerate()
            .find_map(|(number, entry)| Some((number, entry.locate(place)?)))?;
        let path = match block.format {
            BlockFormat::One => Self::List(block.batches_in_order().copied().collect()),
            BlockFormat::Two => {
                let entry = number * ENTRY_LEN..(number + 1) * ENTRY_LEN;
                let excerpt = Excerpt::new(&table(block.batches_in_order()), entry);
                Self::Table { batches: block.payload.len() as u32, excerpt }
            }
        };
        Some((path, batch, within))
    }

    /// The batch that holds `place` in the block of `header` and the place in it, if this shows them.
    pub fn follow(&self, header: &Header, place: u32) -> Option<(BatchRef, usize)> {
        let (digest, found) = match self {
            Self::List(batches) => (
                payload_digest(BlockFormat::One, batches.iter()),
                entries(batches.iter()).find_map(|entry| entry.locate(place)),
            ),
            Self::Table { batches, excerpt } => {
                let table = excerpt.hash((*batches as usize).checked_mul(ENTRY_LEN)?)?;
                let mut slots = excerpt.bytes().chunks(ENTRY_LEN);
                let locate = |mut slot| Entry::deserialize(&mut slot).ok()?.locate(place);
                (table_digest(*batches, table), slots.find_map(locate))
            }
        };
        found.filter(|_| digest == header.payload)
    }
}
