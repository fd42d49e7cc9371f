//! The hash that blocks of format 1 certify. A record falls into one of 1,024 buckets by the hash of
//! its name, and a Merkle tree of two levels joins the buckets' sums.

use std::collections::{BTreeMap, BTreeSet};

use rota_engine::Digest;

use super::sum::Sum;

const FAN_OUT: usize = 32;
const BUCKETS: usize = FAN_OUT * FAN_OUT;

/// The bucket of the record called `name`.
pub fn bucket_of(name: &[u8]) -> u16 {
    let [low, high, ..] = *blake3::hash(name).as_bytes();
    u16::from_le_bytes([low, high]) % BUCKETS as u16
}

pub struct Buckets {
    sums: BTreeMap<u16, Box<Sum>>,
    leaves: Vec<Digest>,
    branches: Vec<Digest>,
    unhashed: BTreeSet<u16>,
}

impl Buckets {
    pub fn empty() -> Self {
        let leaves = vec![leaf(&Sum::EMPTY); BUCKETS];
        let branches = vec![join(&leaves[..FAN_OUT]); FAN_OUT];
        Self { sums: BTreeMap::new(), leaves, branches, unhashed: BTreeSet::new() }
    }

    /// Takes back what [`Self::sums`] gave.
    pub fn restore(sums: Vec<(u16, Sum)>) -> Option<Self> {
        sums.into_iter().try_fold(Self::empty(), |mut buckets, (index, sum)| {
            (usize::from(index) < BUCKETS).then(|| *buckets.change(index) = sum)?;
            Some(buckets)
        })
    }

    pub fn change(&mut self, index: u16) -> &mut Sum {
        self.unhashed.insert(index);
        self.sums.entry(index).or_insert_with(|| Box::new(Sum::EMPTY))
    }

    pub fn digest(&mut self) -> Digest {
        let mut branches = BTreeSet::new();
        for index in std::mem::take(&mut self.unhashed) {
            self.leaves[usize::from(index)] = leaf(&self.sums[&index]);
            branches.insert(usize::from(index) / FAN_OUT);
        }
        for branch in branches {
            self.branches[branch] = join(&self.leaves[branch * FAN_OUT..][..FAN_OUT]);
        }
        join(&self.branches)
    }

    /// Those of the buckets that are not empty.
    pub fn sums(&self) -> impl Iterator<Item = (u16, &Sum)> {
        self.sums.iter().map(|(index, sum)| (*index, &**sum)).filter(|(_, sum)| !sum.is_empty())
    }
}

fn leaf(sum: &Sum) -> Digest {
    Digest::of("rota kv bucket", sum)
}

fn join(children: &[Digest]) -> Digest {
    Digest::of("rota kv branch", &children)
}
