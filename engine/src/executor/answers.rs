//! Which of a block's transactions this node's submitters wait for, and what they are told.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::api::{CommittedBlock, Policy};
use crate::committee::Committee;
use crate::io::{Authored, Executed, Ordered};
use crate::primitives::{PublicKey, ValidatorIndex};
use crate::types::Batch;

/// The validators to whom this node has forwarded writes. The driver sets it before they are sent, so
/// it holds by the time that their block is applied.
#[derive(Clone, Default)]
pub(crate) struct Watched(Arc<Mutex<Vec<PublicKey>>>);

impl Watched {
    pub fn set(&self, authors: Vec<PublicKey>) {
        *self.0.lock().expect("nothing panics under this lock") = authors;
    }

    fn get(&self) -> Vec<PublicKey> {
        self.0.lock().expect("nothing panics under this lock").clone()
    }
}

/// Where the batches that matter to this node lie in a block.
pub(super) struct Answers<'a> {
    policy: Option<&'a dyn Policy>,
    own: Option<Share>,
    watched: Vec<(PublicKey, Share)>,
}

/// An author's batches follow each other.
struct Share {
    batches: Range<usize>,
    places: Range<usize>,
}

impl<'a> Answers<'a> {
    pub fn new(
        batches: &[Arc<Batch>],
        (committee, me): (&Committee, &PublicKey),
        policy: Option<&'a dyn Policy>,
        watched: &Watched,
    ) -> Self {
        let share = |key: &PublicKey| Share::of(committee.index_of(key)?, batches);
        let watched = watched.get().into_iter().filter_map(|key| Some((key, share(&key)?)));
        Self { policy, own: share(me), watched: watched.collect() }
    }

    /// The places that need replies. With a policy anyone may ask for any outcome.
    pub fn local(&self, batches: &[Arc<Batch>]) -> Range<usize> {
        if self.policy.is_some() {
            return 0..count(batches);
        }
        let shares = self.own.iter().chain(self.watched.iter().map(|(_, share)| share));
        let places = shares.map(|share| share.places.clone());
        places.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    /// Fills in what submitters need of the application's `replies`.
    pub fn give(self, block: &CommittedBlock, mut replies: BTreeMap<usize, Bytes>) -> Executed {
        let mut executed = Executed::default();
        if let Some(own) = &self.own {
            let batches = &block.batches[own.batches.clone()];
            executed.own_batches = batches.iter().map(|batch| batch.reference).collect();
            if self.policy.is_none() {
                executed.replies = own.replies(&mut replies);
            }
        }
        if let Some(policy) = self.policy {
            let ordered = |(place, transaction)| {
                let reply = replies.get(&place);
                Ordered {
                    id: policy.id(transaction),
                    // A reply is kept for long, and may be a slice of something large.
                    reply: reply.map(|reply| Bytes::copy_from_slice(reply)),
                    is_final: reply.is_none_or(|reply| policy.is_final(reply)),
                    is_own: self.own.as_ref().is_some_and(|own| own.places.contains(&place)),
                }
            };
            executed.ordered = block.transactions().enumerate().map(ordered).collect();
        }
        for (author, share) in self.watched {
            let batches = block.batches[share.batches.clone()].iter();
            let transactions = batches.map(|batch| batch.transactions.clone()).collect();
            executed.watched.push(Authored {
                author,
                transactions,
                replies: share.replies(&mut replies),
            });
        }
        executed
    }
}

impl Share {
    fn of(author: ValidatorIndex, batches: &[Arc<Batch>]) -> Option<Self> {
        let first = batches.iter().position(|batch| batch.author() == author)?;
        let end = first + batches[first..].iter().take_while(|one| one.author() == author).count();
        Some(Self { batches: first..end, places: count(&batches[..first])..count(&batches[..end]) })
    }

    fn replies(&self, all: &mut BTreeMap<usize, Bytes>) -> BTreeMap<usize, Bytes> {
        let within = all.extract_if(self.places.clone(), |_, _| true);
        within.map(|(place, reply)| (place - self.places.start, reply)).collect()
    }
}

fn count(batches: &[Arc<Batch>]) -> usize {
    batches.iter().map(|batch| batch.transactions.len()).sum()
}
