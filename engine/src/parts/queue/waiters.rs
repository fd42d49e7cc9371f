//! Who waits for transactions, and telling them.

use std::collections::{BTreeMap, BTreeSet};

use super::outcomes::Outcome;
use crate::api::{Receipt, SubmitError};
use crate::io::{Handed, Message, Outbox, Output, Ticket, brief};
use crate::primitives::{Digest, PublicKey};

/// How many places of waiting submissions may hold a transaction that has no weight of its own in the
/// queue, since it is there already or is applied.
const REPEATS: usize = 1 << 16;
/// How many submissions may wait for one transaction, and how many peers are told if it is dropped.
const CLIENTS: usize = 16;
const PEERS: usize = 8;
/// The most transactions that one message hands back.
pub(super) const HANDED_BACK: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Waiter {
    /// A submission, and the transaction's first place in it.
    Client(Ticket, usize),
    /// It sees for itself what is applied, and is told only of a refusal.
    Peer(PublicKey),
}

impl Waiter {
    /// A peer never is, or a large committee would take a transaction from its home.
    pub fn is_shut_out(&self, others: &[Self]) -> bool {
        self.is_client() && others.iter().filter(|one| one.is_client()).count() >= CLIENTS
    }

    pub fn join(self, others: &mut Vec<Self>) {
        let peers = || others.iter().filter(|one| !one.is_client()).count();
        if self.is_client() || (peers() < PEERS && !others.contains(&self)) {
            // Most have just the one.
            others.reserve_exact(usize::from(others.is_empty()));
            others.push(self);
        }
    }

    fn is_client(&self) -> bool {
        matches!(self, Self::Client(..))
    }
}

/// Why a transaction leaves the queue without an outcome.
#[derive(Clone, Debug)]
pub(super) enum Loss {
    Refused(String),
    Failed(SubmitError),
}

impl Loss {
    /// The same for a transaction of which another validator may have a copy.
    pub fn in_doubt(&self) -> Self {
        match self {
            Self::Refused(reason) => {
                Self::Refused(format!("{reason} (a validator that has a copy may still order it)"))
            }
            Self::Failed(_) => Self::Failed(SubmitError::Skipped),
        }
    }
}

/// The places of a submission that bring nothing new.
#[derive(Default)]
pub(super) struct Repeats {
    pub count: usize,
    /// Each that repeats an earlier place which waits, behind that place. They go with the submission.
    pub copies: BTreeSet<(usize, usize)>,
}

#[derive(Default)]
pub(super) struct Waiters {
    submissions: BTreeMap<Ticket, Submission>,
    repeats: usize,
    to_hand_back: BTreeMap<PublicKey, Vec<(Digest, String)>>,
}

struct Submission {
    /// How many of its transactions have no outcome yet.
    open: usize,
    repeats: Repeats,
    receipt: Receipt,
}

impl Waiters {
    pub fn has_room(&self, repeats: usize) -> bool {
        self.repeats + repeats <= REPEATS || repeats == 0
    }

    pub fn add(&mut self, ticket: Ticket, open: usize, repeats: Repeats) {
        self.repeats += repeats.count;
        self.submissions.insert(ticket, Submission { open, repeats, receipt: Receipt::default() });
    }

    /// A submission waits no more once one of its transactions has failed.
    pub fn waits(&self, waiter: &Waiter) -> bool {
        !matches!(waiter, Waiter::Client(ticket, _) if !self.submissions.contains_key(ticket))
    }

    pub fn settle(&mut self, waiter: Waiter, (height, reply): &Outcome, outbox: &mut Outbox) {
        let Waiter::Client(ticket, place) = waiter else { return };
        let Some(Submission { open, receipt, repeats }) = self.submissions.get_mut(&ticket) else {
            return;
        };
        receipt.height = receipt.height.max(*height);
        let copies = repeats.copies.range((place, 0)..(place + 1, 0)).map(|(_, copy)| *copy);
        for place in copies.chain([place]) {
            receipt.replies.extend(reply.clone().map(|reply| (place, reply)));
            *open -= 1;
        }
        if *open == 0 {
            let receipt = std::mem::take(receipt);
            self.answer(ticket, Ok(receipt), outbox);
        }
    }

    pub fn fail(&mut self, waiter: Waiter, id: Digest, loss: &Loss, outbox: &mut Outbox) {
        match (waiter, loss.clone()) {
            (Waiter::Client(ticket, place), Loss::Refused(reason)) => {
                self.answer(ticket, Err(SubmitError::Refused { place, reason }), outbox);
            }
            (Waiter::Client(ticket, _), Loss::Failed(error)) => {
                self.answer(ticket, Err(error), outbox);
            }
            (Waiter::Peer(peer), Loss::Refused(reason)) => self.hand_back(peer, id, &reason),
            (Waiter::Peer(peer), Loss::Failed(error)) => {
                self.hand_back(peer, id, &error.to_string())
            }
        }
    }

    pub fn hand_back(&mut self, peer: PublicKey, id: Digest, reason: &str) {
        self.to_hand_back.entry(peer).or_default().push((id, brief(reason)));
    }

    pub fn flush(&mut self, outbox: &mut Outbox) {
        for (peer, all) in std::mem::take(&mut self.to_hand_back) {
            for some in all.chunks(HANDED_BACK) {
                outbox.send_to(vec![peer], Message::Handed(Handed::Back(some.to_vec())));
            }
        }
    }

    fn answer(
        &mut self,
        ticket: Ticket,
        answer: Result<Receipt, SubmitError>,
        outbox: &mut Outbox,
    ) {
        if let Some(submission) = self.submissions.remove(&ticket) {
            self.repeats -= submission.repeats.count;
            outbox.push(Output::Answer(ticket, answer));
        }
    }
}
