//! A hash of a set of records that is updated in constant time.
//!
//! A record falls into one of 1,024 buckets by the hash of its name. A bucket is summed up by
//! LtHash (Bellare and Micciancio's lattice hash, with 1,024 lanes of 16 bits), which depends on
//! the set alone and takes additions and removals in any order. A Merkle tree of two levels joins
//! the buckets.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::Digest;

use super::counters::Counters;

const FAN_OUT: usize = 32;
const BUCKETS: usize = FAN_OUT * FAN_OUT;
const SUM_BYTES: usize = 2048;

/// The bucket of the record called `name`.
pub(super) fn bucket_of(name: &[u8]) -> u16 {
    let [low, high, ..] = *blake3::hash(name).as_bytes();
    u16::from_le_bytes([low, high]) % BUCKETS as u16
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(super) struct Bucket {
    /// The length of its records, with the values that they stand for.
    bytes: u64,
    sum: [u8; SUM_BYTES],
}

impl Bucket {
    fn digest(&self) -> Digest {
        Digest::of("rota kv bucket", self)
    }

    fn mix(&mut self, element: Digest, combine: impl Fn(u16, u16) -> u16) {
        let mut lanes = [0; SUM_BYTES];
        blake3::Hasher::new_keyed(&element.0).finalize_xof().fill(&mut lanes);
        for (sum, lane) in self.sum.as_chunks_mut().0.iter_mut().zip(lanes.as_chunks().0) {
            *sum = combine(u16::from_le_bytes(*sum), u16::from_le_bytes(*lane)).to_le_bytes();
        }
    }
}

pub(super) struct Commitment {
    buckets: Vec<Bucket>,
    leaves: Vec<Digest>,
    branches: [Digest; FAN_OUT],
    top: Digest,
    unhashed: BTreeSet<u16>,
}

impl Commitment {
    pub fn empty() -> Self {
        let bucket = Bucket { bytes: 0, sum: [0; SUM_BYTES] };
        let leaves = vec![bucket.digest(); BUCKETS];
        let branches = [join(&leaves[..FAN_OUT]); FAN_OUT];
        Self {
            buckets: vec![bucket; BUCKETS],
            leaves,
            branches,
            top: join(&branches),
            unhashed: BTreeSet::new(),
        }
    }

    /// Puts back a bucket that [`Self::buckets`] gave, unless there is no such `index`.
    pub fn restore(&mut self, index: u16, bucket: Bucket) -> Option<()> {
        *self.buckets.get_mut(usize::from(index))? = bucket;
        self.unhashed.insert(index);
        Some(())
    }

    /// Adds an element that is not in the set.
    pub fn add(&mut self, index: u16, element: Digest, bytes: u64) {
        let bucket = self.touch(index);
        bucket.bytes = bucket.bytes.wrapping_add(bytes);
        bucket.mix(element, u16::wrapping_add);
    }

    /// Removes an element that is in the set.
    pub fn remove(&mut self, index: u16, element: Digest, bytes: u64) {
        let bucket = self.touch(index);
        bucket.bytes = bucket.bytes.wrapping_sub(bytes);
        bucket.mix(element, u16::wrapping_sub);
    }

    fn touch(&mut self, index: u16) -> &mut Bucket {
        self.unhashed.insert(index);
        &mut self.buckets[usize::from(index)]
    }

    /// The hash of the set. It costs nothing if the set has not changed.
    pub fn digest(&mut self) -> Digest {
        if self.unhashed.is_empty() {
            return self.top;
        }
        let mut branches = BTreeSet::new();
        for index in std::mem::take(&mut self.unhashed).into_iter().map(usize::from) {
            self.leaves[index] = self.buckets[index].digest();
            branches.insert(index / FAN_OUT);
        }
        for branch in branches {
            self.branches[branch] = join(&self.leaves[branch * FAN_OUT..][..FAN_OUT]);
        }
        self.top = join(&self.branches);
        self.top
    }

    /// The buckets that are not empty.
    pub fn buckets(&self) -> Vec<(u16, Bucket)> {
        let used = (0..).zip(&self.buckets).filter(|(_, bucket)| bucket.bytes > 0);
        used.map(|(index, bucket)| (index, bucket.clone())).collect()
    }
}

fn join(children: &[Digest]) -> Digest {
    Digest::of("rota kv branch", &children)
}

/// The root of a state.
pub(super) fn root(commitment: &mut Commitment, counters: Counters) -> Digest {
    Digest::of("rota kv state", &(commitment.digest(), counters))
}
