//! What the queue is asked, and what it answers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::entries::{Entries, Entry, Stage};
use super::inbox::{HANDED_OVER, Inbox};
use super::outcomes::Outcomes;
use super::room::Limits;
use super::routes::{Outgoing, Routes};
use super::upkeep::Upkeep;
use super::waiters::{HANDED_BACK, Loss, Waiters};
use crate::api::{Offence, Policy, SubmitError, TransactionStatus};
use crate::committee::Committee;
use crate::io::{Candidate, Handed, Ordered, Ticket, brief};
use crate::parts::common::{ChainInfo, Io, Load};
use crate::primitives::{Digest, Height, PublicKey, Transactions};

pub(crate) struct Queue {
    policy: Arc<dyn Policy>,
    pub(super) limits: Limits,
    pub(super) entries: Entries,
    pub(super) outcomes: Outcomes,
    pub(super) waiters: Waiters,
    pub(super) upkeep: Upkeep,
    pub(super) inbox: Inbox,
    pub(super) outgoing: Outgoing,
    /// A check also refuses what is applied already, and the application's state is ahead of the
    /// outcomes here. So a refusal waits for all that was committed when it came.
    pub(super) doubtful: VecDeque<(Height, Ticket, Vec<Candidate>)>,
    pub(super) doubtful_bytes: usize,
    /// X5: while it is not, the outcomes are kept to itself, and a resend waits among the `doubtful`.
    pub(super) is_sure: bool,
    /// What the mempool has been given.
    sealed: BTreeMap<Ticket, Vec<Digest>>,
}

impl Queue {
    pub fn new(policy: Arc<dyn Policy>, committee: &Committee, applied: Height) -> Self {
        let (entries, outcomes, waiters, inbox, outgoing) = Default::default();
        let (doubtful, doubtful_bytes, sealed) = Default::default();
        let (limits, upkeep) = (limits(&*policy, committee), Upkeep::new(applied));
        Self {
            policy,
            limits,
            entries,
            outcomes,
            waiters,
            upkeep,
            inbox,
            outgoing,
            doubtful,
            doubtful_bytes,
            is_sure: true,
            sealed,
        }
    }

    pub fn begin_epoch(&mut self, committee: &Committee) {
        self.limits = limits(&*self.policy, committee);
    }

    pub fn status(&self, id: &Digest, now: Duration) -> TransactionStatus {
        match self.outcomes.get(id, now).cloned() {
            Some(_) if !self.is_sure => TransactionStatus::Pending,
            Some((height, reply)) => TransactionStatus::Applied { height, reply },
            None if self.entries.get(id).is_some() => TransactionStatus::Pending,
            None => TransactionStatus::Unknown,
        }
    }

    pub(super) fn lose(&mut self, id: &Digest, loss: &Loss, io: &mut Io) {
        let Some(Entry { has_left, waiters, .. }) = self.entries.remove(id) else { return };
        let loss = if has_left { loss.in_doubt() } else { loss.clone() };
        waiters
            .into_iter()
            .for_each(|waiter| self.waiters.fail(waiter, *id, &loss, &mut io.outbox));
    }

    pub fn on_message(
        &mut self,
        from: PublicKey,
        message: Handed,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) -> Result<(), Offence> {
        match message {
            Handed::Over { keep, transactions }
                if (1..=HANDED_OVER).contains(&transactions.len()) =>
            {
                // A follower's choice of validator is not worth ordering a transaction twice.
                let is_member = chain.config.committee.index_of(&from).is_some();
                self.inbox.add((from, keep && is_member), transactions);
            }
            Handed::Back(all) if all.len() <= HANDED_BACK => {
                let (routes, committed) =
                    (Routes::new(chain, io.now()), chain.tree.root().block.height);
                for (id, reason) in all {
                    self.on_handed_back(id, (from, brief(&reason)), routes, committed);
                }
            }
            _ => return Err(Offence::Malformed),
        }
        Ok(())
    }

    /// Takes the best transactions until they reach what the mempool has `room` for.
    pub fn take(&mut self, mut room: Load, io: &mut Io) -> Option<(Ticket, Transactions)> {
        let (mut ids, mut taken) = (Vec::new(), Vec::new());
        while room.bytes > 0
            && room.cost > 0
            && let Some((id, Entry { transaction, cost, .. })) = self.entries.best()
        {
            // The limits may have fallen with the epoch.
            if self.limits.check(0, transaction.bytes(), *cost).is_err() {
                self.lose(&id, &Loss::Failed(SubmitError::NotOrdered), io);
                continue;
            }
            room.bytes = room.bytes.saturating_sub(transaction.packed().len());
            room.cost = room.cost.saturating_sub(*cost);
            ids.push(id);
            taken.push(transaction.clone());
            self.entries.update(id, |entry| entry.stage = Stage::Sealed);
        }
        let ticket = (!ids.is_empty()).then(|| io.fresh_id())?;
        self.sealed.insert(ticket, ids);
        Some((ticket, Transactions::concat(&taken)))
    }

    /// When the transaction came that was sealed first of those that are not applied yet.
    pub(super) fn oldest_sealed(&self) -> Option<Duration> {
        self.sealed.values().flatten().find_map(|id| Some(self.entries.get(id)?.came))
    }

    pub fn has_ready(&self) -> bool {
        self.entries.best().is_some()
    }

    /// The mempool is done with what it took. Those that it ordered get their outcomes from the blocks.
    pub fn on_placed(&mut self, ticket: Ticket, failure: Option<SubmitError>) {
        if let Some((ids, error)) = self.sealed.remove(&ticket).zip(failure) {
            let (height, loss) = (self.upkeep.applied(), Loss::Failed(error));
            ids.into_iter().for_each(|id| self.doom(id, loss.clone(), height));
        }
    }

    /// A block is applied, or the application has gone on from a snapshot.
    pub fn on_executed(&mut self, height: Height, ordered: Vec<Ordered>, is_restored: bool) {
        self.upkeep.add_block(height, ordered);
        if is_restored {
            let has_left = |(_, entry): &(_, &Entry)| matches!(entry.stage, Stage::HandedOver(_));
            let lost: Vec<_> =
                self.entries.after(None).filter(has_left).map(|(id, _)| id).collect();
            lost.into_iter()
                .for_each(|id| self.doom(id, Loss::Failed(SubmitError::Skipped), height));
        }
    }

    /// X5: it gives no outcomes unless it `is_sure` of its results.
    pub fn step(&mut self, is_sure: bool, chain: ChainInfo<'_>, io: &mut Io) {
        let routes = Routes::new(chain, io.now());
        self.is_sure = is_sure;
        if is_sure {
            self.settle(io);
            self.end_doubts(routes, io);
        }
        self.sweep(routes, chain.highest.qc.block.height, io);
        self.recheck(chain.config.link_period(), io);
        self.inbox.step(&mut io.outbox);
    }

    /// Sends what the step has made due.
    pub fn flush(&mut self, io: &mut Io) {
        self.outgoing.flush(&mut io.outbox);
        self.waiters.flush(&mut io.outbox);
    }

    /// The weights of the queue, of the outcomes and of the inbox.
    #[cfg(any(test, feature = "sim"))]
    pub fn sizes(&self) -> [usize; 3] {
        [self.entries.bytes(), self.outcomes.bytes(), self.inbox.bytes()]
    }

    /// Whether a transaction waits for an earlier one of its sender that is not here.
    #[cfg(any(test, feature = "sim"))]
    pub fn has_early(&self) -> bool {
        self.entries.lowest().next().is_some_and(|(worth, ..)| worth.is_none())
    }
}

fn limits(policy: &dyn Policy, committee: &Committee) -> Limits {
    let bytes = committee.spec().limits.max_transaction_bytes as usize;
    Limits { bytes, cost: policy.max_block_cost(committee) }
}
