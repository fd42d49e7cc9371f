//! A hash of a set of records that is updated in constant time.

mod buckets;
mod sum;

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::Digest;

use self::buckets::Buckets;
use self::sum::Sum;
use super::counters::Counters;

pub(super) use buckets::bucket_of;
pub(super) use sum::Element;

/// How a state is hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(super) enum Layout {
    /// Until the first block of a later format than 1. Each record that a block changes costs it the
    /// hash of a sum.
    Buckets = 1,
    /// One sum of all records, which is hashed once for a block.
    Whole = 2,
}

pub(super) struct Commitment {
    sums: Sums,
    /// Unless the set has changed since.
    digest: Option<Digest>,
}

enum Sums {
    Buckets(Buckets),
    Whole(Box<Sum>),
}

/// A commitment as a checkpoint holds it.
#[derive(BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(super) enum Saved {
    Buckets(Vec<(u16, Sum)>) = 1,
    Whole(Box<Sum>) = 2,
}

impl Commitment {
    pub fn empty(layout: Layout) -> Self {
        let sums = match layout {
            Layout::Buckets => Sums::Buckets(Buckets::empty()),
            Layout::Whole => Sums::Whole(Box::new(Sum::EMPTY)),
        };
        Self { sums, digest: None }
    }

    /// Gives nothing if it has too many buckets.
    pub fn restore(saved: Saved) -> Option<Self> {
        let sums = match saved {
            Saved::Buckets(sums) => Sums::Buckets(Buckets::restore(sums)?),
            Saved::Whole(sum) => Sums::Whole(sum),
        };
        Some(Self { sums, digest: None })
    }

    pub fn save(&self) -> Saved {
        match &self.sums {
            Sums::Buckets(all) => {
                Saved::Buckets(all.sums().map(|(at, sum)| (at, sum.clone())).collect())
            }
            Sums::Whole(sum) => Saved::Whole(sum.clone()),
        }
    }

    pub fn layout(&self) -> Layout {
        match self.sums {
            Sums::Buckets(_) => Layout::Buckets,
            Sums::Whole(_) => Layout::Whole,
        }
    }

    /// Goes over to [`Layout::Whole`]. Sums add up, so that reads no record.
    pub fn join_buckets(&mut self) {
        if let Sums::Buckets(buckets) = &self.sums {
            let mut whole = Box::new(Sum::EMPTY);
            buckets.sums().for_each(|(_, sum)| whole.add(sum));
            *self = Self { sums: Sums::Whole(whole), digest: None };
        }
    }

    /// Adds an element that is not in the set, for the record called `name`.
    pub fn add(&mut self, name: &[u8], element: Element) {
        self.change(name).add({ Sum::EMPTY }.set_to(element));
    }

    /// Removes an element that is in the set.
    pub fn remove(&mut self, name: &[u8], element: Element) {
        self.change(name).remove({ Sum::EMPTY }.set_to(element));
    }

    fn change(&mut self, name: &[u8]) -> &mut Sum {
        self.digest = None;
        match &mut self.sums {
            Sums::Buckets(buckets) => buckets.change(bucket_of(name)),
            Sums::Whole(sum) => sum,
        }
    }

    /// The root of the state that has this set and these `counters`.
    pub fn root(&mut self, counters: Counters) -> Digest {
        let digest = self.digest.get_or_insert_with(|| match &mut self.sums {
            Sums::Buckets(buckets) => buckets.digest(),
            Sums::Whole(sum) => Digest::of("rota kv sum", sum),
        });
        Digest::of("rota kv state", &(*digest, counters))
    }
}
