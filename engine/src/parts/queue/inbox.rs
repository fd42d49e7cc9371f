//! What peers have handed over and the application has yet to check.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};

use crate::io::{Check, Intake, Outbox, weight};
use crate::primitives::{PublicKey, Transactions};

/// The most transactions that one message hands over.
pub(super) const HANDED_OVER: usize = 1024;
/// What one peer's may weigh, and all peers'. More is dropped, and its sender tries elsewhere.
const PEER_BYTES: usize = 16 << 20;
const ALL_BYTES: usize = 32 << 20;
/// A check takes no further message once it has this many transactions.
const CHECKED_AT_ONCE: usize = 2048;

/// Who handed something over, and whether this node is to keep it.
pub(super) type Source = (PublicKey, bool);

#[derive(Default)]
pub(super) struct Inbox {
    /// Each peer's, and their weight. Peers take turns.
    peers: BTreeMap<PublicKey, (VecDeque<(bool, Transactions)>, usize)>,
    last_served: Option<PublicKey>,
    bytes: usize,
    checking: Vec<Source>,
}

impl Inbox {
    pub fn add(&mut self, (peer, keep): Source, transactions: Transactions) {
        let held = self.peers.get(&peer).map_or(0, |(_, bytes)| *bytes);
        // A peer that holds more than is free is refused, so that a few cannot shut the others out.
        if held < PEER_BYTES && held < ALL_BYTES.saturating_sub(self.bytes) {
            let (queue, bytes) = self.peers.entry(peer).or_default();
            *bytes += weight(&transactions);
            self.bytes += weight(&transactions);
            queue.push_back((keep, transactions));
        }
    }

    /// Starts a check, unless one is running.
    pub fn step(&mut self, outbox: &mut Outbox) {
        if !self.checking.is_empty() {
            return;
        }
        let (mut due, mut count) = (Vec::new(), 0);
        while count < CHECKED_AT_ONCE
            && let Some((source, transactions)) = self.pop()
        {
            count += transactions.len();
            self.checking.push(source);
            due.push(transactions);
        }
        if !due.is_empty() {
            outbox.intake(Intake::Check(Check::New(due)));
        }
    }

    /// Where each submission of the check that has ended came from.
    pub fn finish(&mut self) -> Vec<Source> {
        std::mem::take(&mut self.checking)
    }

    fn pop(&mut self) -> Option<(Source, Transactions)> {
        let later = self.peers.range((self.last_served.map_or(Unbounded, Excluded), Unbounded));
        let peer = *later.chain(&self.peers).next()?.0;
        self.last_served = Some(peer);
        let (queue, bytes) = self.peers.get_mut(&peer)?;
        let (keep, transactions) = queue.pop_front()?;
        *bytes -= weight(&transactions);
        self.bytes -= weight(&transactions);
        if queue.is_empty() {
            self.peers.remove(&peer);
        }
        Some(((peer, keep), transactions))
    }

    #[cfg(any(test, feature = "sim"))]
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
