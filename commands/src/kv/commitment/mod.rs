//! A hash of a set of records that is updated in constant time.

mod buckets;
mod sum;

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::Digest;

use self::buckets::Buckets;
use self::sum::{Stream, Sum};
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
    Whole(Stream) = 2,
}

pub(super) struct Commitment {
    sums: Sums,
    /// Unless the set has changed since.
    digest: Option<Digest>,
}

enum Sums {
    Buckets(Buckets),
    Whole(Stream, Box<Sum>),
}

/// A commitment as a checkpoint holds it.
#[derive(BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(super) enum Saved {
    Buckets(Vec<(u16, Sum)>) = 1,
    Whole(Stream, Box<Sum>) = 2,
}

impl Commitment {
    pub fn empty(layout: Layout) -> Self {
        let sums = match layout {
            Layout::Buckets => Sums::Buckets(Buckets::empty()),
            Layout::Whole(stream) => Sums::Whole(stream, Box::new(Sum::EMPTY)),
        };
        Self { sums, digest: None }
    }

    /// Gives nothing if it has too many buckets.
    pub fn restore(saved: Saved) -> Option<Self> {
        let sums = match saved {
            Saved::Buckets(sums) => Sums::Buckets(Buckets::restore(sums)?),
            Saved::Whole(stream, sum) => Sums::Whole(stream, sum),
        };
        Some(Self { sums, digest: None })
    }

    pub fn save(&self) -> Saved {
        match &self.sums {
            Sums::Buckets(all) => {
                Saved::Buckets(all.sums().map(|(at, sum)| (at, sum.clone())).collect())
            }
            Sums::Whole(stream, sum) => Saved::Whole(*stream, sum.clone()),
        }
    }

    pub fn layout(&self) -> Layout {
        match self.sums {
            Sums::Buckets(_) => Layout::Buckets,
            Sums::Whole(stream, _) => Layout::Whole(stream),
        }
    }

    /// Goes over to [`Layout::Whole`]. Sums add up, so that reads no record. They keep their stream,
    /// and so only an empty set gets the faster one.
    pub fn join_buckets(&mut self) {
        if let Sums::Buckets(buckets) = &self.sums {
            let mut whole = Box::new(Sum::EMPTY);
            buckets.sums().for_each(|(_, sum)| whole.add(sum));
            let stream = if whole.is_empty() { Stream::Aes } else { Stream::Blake3 };
            *self = Self { sums: Sums::Whole(stream, whole), digest: None };
        }
    }

    /// Adds an element that is not in the set, for the record called `name`.
    pub fn add(&mut self, name: &[u8], element: Element) {
        let (stream, sum) = self.change(name);
        sum.add({ Sum::EMPTY }.set_to(element, stream));
    }

    /// Removes an element that is in the set.
    pub fn remove(&mut self, name: &[u8], element: Element) {
        let (stream, sum) = self.change(name);
        sum.remove({ Sum::EMPTY }.set_to(element, stream));
    }

    fn change(&mut self, name: &[u8]) -> (Stream, &mut Sum) {
        self.digest = None;
        match &mut self.sums {
            Sums::Buckets(buckets) => (Stream::Blake3, buckets.change(bucket_of(name))),
            Sums::Whole(stream, sum) => (*stream, sum),
        }
    }

    /// The root of the state that has this set and these `counters`.
    pub fn root(&mut self, counters: Counters) -> Digest {
        let digest = self.digest.get_or_insert_with(|| match &mut self.sums {
            Sums::Buckets(buckets) => buckets.digest(),
            Sums::Whole(stream, sum) => Digest::of("rota kv sum", &(*stream, &*sum)),
        });
        Digest::of("rota kv state", &(*digest, counters))
    }
}
