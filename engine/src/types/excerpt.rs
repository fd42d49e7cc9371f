//! A part of a long input, with what it takes to compute the blake3 hash of the whole.
//!
//! blake3 hashes chunks of 1 KiB, each together with its number, and joins them in a binary tree. So
//! a few chunks and one hash for each level prove both what those chunks hold and where they lie.

use std::ops::Range;

use blake3::hazmat::{
    ChainingValue, HasherExt, Mode, left_subtree_len, merge_subtrees_non_root, merge_subtrees_root,
};
use blake3::{CHUNK_LEN, Hasher};
use borsh::{BorshDeserialize, BorshSerialize};

use crate::primitives::Digest;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Excerpt {
    first_chunk: u32,
    /// Whole chunks, of which only the input's last may be short.
    bytes: Vec<u8>,
    /// The hashes of the subtrees that lie outside them, from left to right.
    others: Vec<ChainingValue>,
}

impl Excerpt {
    /// The chunks of `input` that `wanted` touches, which must be some.
    pub fn new(input: &[u8], wanted: Range<usize>) -> Self {
        let first_chunk = wanted.start / CHUNK_LEN;
        let end = wanted.end.next_multiple_of(CHUNK_LEN).min(input.len());
        let bytes = input[first_chunk * CHUNK_LEN..end].to_vec();
        let mut excerpt = Self { first_chunk: first_chunk as u32, bytes, others: Vec::new() };
        let mut others = Vec::new();
        excerpt.root(input.len(), &mut |outside| {
            others.push(subtree(outside.start, &input[outside]));
            others.last().copied()
        });
        excerpt.others = others;
        excerpt
    }

    /// Where its bytes begin in the input.
    pub fn start(&self) -> usize {
        (self.first_chunk as usize).saturating_mul(CHUNK_LEN)
    }

    /// They prove nothing until [`hash`](Self::hash) has given the hash that was expected.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The hash of the whole input, if this can be an excerpt of one that has `length` bytes.
    pub fn hash(&self, length: usize) -> Option<Digest> {
        let mut others = self.others.iter().copied();
        self.root(length, &mut |_| others.next()).filter(|_| others.next().is_none())
    }

    fn root(&self, length: usize, outside: &mut impl Outside) -> Option<Digest> {
        let end = self.start().checked_add(self.bytes.len())?;
        let is_whole_chunks = end == length || (end < length && end.is_multiple_of(CHUNK_LEN));
        if self.bytes.is_empty() || !is_whole_chunks {
            return None;
        }
        if self.bytes.len() == length {
            return Some(hash(&self.bytes));
        }
        let [left, right] = self.children(0..length, outside)?;
        Some(Digest(merge_subtrees_root(&left, &right, Mode::Hash).into()))
    }

    /// Those of a subtree that lies partly outside, and so has more than one chunk.
    fn children(
        &self,
        tree: Range<usize>,
        outside: &mut impl Outside,
    ) -> Option<[ChainingValue; 2]> {
        let middle = tree.start + left_subtree_len(tree.len() as u64) as usize;
        Some([self.node(tree.start..middle, outside)?, self.node(middle..tree.end, outside)?])
    }

    fn node(&self, tree: Range<usize>, outside: &mut impl Outside) -> Option<ChainingValue> {
        let (start, end) = (self.start(), self.start() + self.bytes.len());
        if tree.end <= start || end <= tree.start {
            outside(tree)
        } else if start <= tree.start && tree.end <= end {
            Some(subtree(tree.start, &self.bytes[tree.start - start..tree.end - start]))
        } else {
            let [left, right] = self.children(tree, outside)?;
            Some(merge_subtrees_non_root(&left, &right, Mode::Hash))
        }
    }
}

/// Gives the hash of a subtree that an excerpt does not touch.
trait Outside: FnMut(Range<usize>) -> Option<ChainingValue> {}

impl<F: FnMut(Range<usize>) -> Option<ChainingValue>> Outside for F {}

/// The hash of a whole input, as every excerpt of it gives it.
pub(super) fn hash(input: &[u8]) -> Digest {
    Digest(blake3::hash(input).into())
}

fn subtree(offset: usize, bytes: &[u8]) -> ChainingValue {
    Hasher::new().set_input_offset(offset as u64).update(bytes).finalize_non_root()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    proptest! {
        #[test]
        fn every_excerpt_gives_the_hash_of_the_whole(
            chunks in 1..20usize,
            short_by in prop_oneof![Just(0), 0..CHUNK_LEN],
            (from, size) in any::<(Index, Index)>(),
        ) {
            let input: Vec<_> = (0..chunks * CHUNK_LEN - short_by).map(|at| (at % 251) as u8).collect();
            let start = from.index(input.len());
            let wanted = start..start + 1 + size.index(input.len() - start);
            let excerpt = Excerpt::new(&input, wanted.clone());
            prop_assert_eq!(excerpt.hash(input.len()), Some(hash(&input)));
            prop_assert!(excerpt.bytes()[start - excerpt.start()..].starts_with(&input[wanted]));
        }

        /// All chunks of the input are alike, so only their numbers tell them apart.
        #[test]
        fn a_moved_or_cut_excerpt_gives_another_hash_or_none(
            first_chunk in prop_oneof![0..9u32, any::<u32>()],
            size in prop_oneof![Just(CHUNK_LEN), 0..3 * CHUNK_LEN],
            others in prop_oneof![Just(3), 0..6usize],
            length in prop_oneof![Just(8 * CHUNK_LEN), 0..9 * CHUNK_LEN, any::<usize>()],
        ) {
            let input = [7; 8 * CHUNK_LEN];
            let real = Excerpt::new(&input, 2 * CHUNK_LEN..3 * CHUNK_LEN);
            let others = real.others.iter().copied().cycle().take(others).collect();
            let forged = Excerpt { first_chunk, bytes: vec![7; size], others };
            prop_assert!(forged == real || forged.hash(length) != Some(hash(&input)));
        }
    }
}
