//! The outcomes of recent transactions, by id.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;

use crate::primitives::{Digest, Height};

/// An outcome is kept for this long after it was applied here,
pub(super) const WINDOW: Duration = Duration::from_secs(600);
/// unless all together take more than this,
pub(super) const MOST_BYTES: usize = 64 << 20;
/// of which each takes this besides its reply.
const OVERHEAD: usize = 256;

/// The height of the block, and the application's reply.
pub(super) type Outcome = (Height, Option<Bytes>);

#[derive(Default)]
pub(super) struct Outcomes {
    by_id: BTreeMap<Digest, (Outcome, Duration)>,
    oldest_first: VecDeque<Digest>,
    bytes: usize,
}

impl Outcomes {
    pub fn get(&self, id: &Digest, now: Duration) -> Option<&Outcome> {
        self.by_id.get(id).filter(|(_, until)| now < *until).map(|(outcome, _)| outcome)
    }

    /// The first outcome of an id stands.
    pub fn insert(&mut self, id: Digest, outcome: Outcome, now: Duration) {
        if self.get(&id, now).is_some() {
            return;
        }
        self.bytes += size(&outcome);
        // Two that have lapsed go for each that comes, so that no one call has much to do.
        let mut spare = 2 + if self.by_id.contains_key(&id) { self.by_id.len() } else { 0 };
        while let Some(oldest) = self.oldest_first.pop_front_if(|oldest| {
            self.bytes > MOST_BYTES || (spare > 0 && self.by_id[oldest].1 <= now)
        }) {
            self.bytes -= self.by_id.remove(&oldest).map_or(0, |(outcome, _)| size(&outcome));
            spare = spare.saturating_sub(1);
        }
        self.oldest_first.push_back(id);
        self.by_id.insert(id, (outcome, now + WINDOW));
    }

    #[cfg(any(test, feature = "sim"))]
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

fn size((_, reply): &Outcome) -> usize {
    OVERHEAD + reply.as_ref().map_or(0, Bytes::len)
}
