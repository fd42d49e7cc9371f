//! How transactions from clients and from peers join the queue.

use std::collections::BTreeMap;
use std::time::Duration;

use super::entries::{Entry, Stage};
use super::room::find_room;
use super::routes::Routes;
use super::state::Queue;
use super::waiters::{Loss, Repeats, Waiter};
use crate::api::SubmitError;
use crate::io::{Candidate, Intake, Output, Screened, Ticket, weight};
use crate::parts::common::{ChainInfo, Io};
use crate::primitives::Digest;

/// What the submissions may weigh whose refusal waits for a block. More are refused at once.
const DOUBTFUL_BYTES: usize = 8 << 20;

impl Queue {
    /// Takes all of a client's transactions or none.
    pub fn submit(
        &mut self,
        ticket: Ticket,
        all: Vec<Candidate>,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        let committed = chain.tree.root().block.height;
        let may_be_applied = committed > self.upkeep.settled()
            && all.iter().any(|one| one.priority.is_err() && !self.knows(&one.id, io.now()));
        let is_in_doubt =
            !self.is_sure && all.iter().any(|one| self.outcomes.get(&one.id, io.now()).is_some());
        if (may_be_applied || is_in_doubt) && self.doubtful_bytes < DOUBTFUL_BYTES {
            self.doubtful_bytes += weight_of(&all);
            self.doubtful.push_back((committed, ticket, all));
        } else if is_in_doubt {
            io.outbox.push(Output::Answer(ticket, Err(SubmitError::QueueFull)));
        } else {
            self.decide(ticket, all, Routes::new(chain, io.now()), io);
        }
    }

    fn decide(&mut self, ticket: Ticket, all: Vec<Candidate>, routes: Routes<'_>, io: &mut Io) {
        match self.admit(&all, |place| Waiter::Client(ticket, place), false, routes, io) {
            Ok(repeats) => {
                io.outbox.intake(Intake::Accepted(ticket));
                self.waiters.add(ticket, all.len(), repeats);
                for (place, one) in all.iter().enumerate() {
                    if let Some(outcome) = self.outcomes.get(&one.id, routes.now) {
                        self.waiters.settle(Waiter::Client(ticket, place), outcome, &mut io.outbox);
                    }
                }
            }
            Err(refusal) => io.outbox.push(Output::Answer(ticket, Err(refusal))),
        }
    }

    fn knows(&self, id: &Digest, now: Duration) -> bool {
        self.entries.get(id).is_some() || self.outcomes.get(id, now).is_some()
    }

    /// Gives those of them that were known. Those that it is to `keep` go to no other validator.
    fn admit(
        &mut self,
        all: &[Candidate],
        waiter: impl Fn(usize) -> Waiter,
        keep: bool,
        routes: Routes<'_>,
        io: &mut Io,
    ) -> Result<Repeats, SubmitError> {
        // The first place of each id that has no outcome. Only that place waits in the entry.
        let (mut new, mut named, mut repeats) = (Vec::new(), BTreeMap::new(), Repeats::default());
        for (place, one) in all.iter().enumerate() {
            if self.outcomes.get(&one.id, routes.now).is_some() {
                continue;
            }
            let first = *named.entry(one.id).or_insert(place);
            if first != place {
                repeats.copies.insert((first, place));
                continue;
            }
            if self.entries.get(&one.id).is_none() {
                let priority = one.priority.clone();
                new.push((
                    place,
                    one,
                    priority.map_err(|reason| SubmitError::Refused { place, reason })?,
                ));
                continue;
            }
            let waiting = |entry: &mut Entry| entry.waiters.retain(|one| self.waiters.waits(one));
            self.entries.update(one.id, waiting);
            if self
                .entries
                .get(&one.id)
                .is_some_and(|entry| waiter(place).is_shut_out(&entry.waiters))
            {
                return Err(SubmitError::QueueFull);
            }
        }
        repeats.count = all.len() - new.len();
        match waiter(0) {
            _ if all.is_empty() => return Err(SubmitError::Empty),
            Waiter::Client(..) if !named.is_empty() && !self.waiters.has_room(repeats.count) => {
                return Err(SubmitError::QueueFull);
            }
            _ => {}
        }
        let room = find_room(&self.entries, &new, self.limits)?;
        if room.takes_any(&named, &self.entries) {
            return Err(SubmitError::QueueFull);
        }

        let replaced = Loss::Refused("another with its sequence number has replaced it".into());
        room.replaced.iter().for_each(|id| self.lose(id, &replaced, io));
        room.evicted.iter().for_each(|id| self.evict(id, io));
        for (_, Candidate { id, transaction, cost, .. }, priority) in new {
            let stage = if keep { Stage::Here } else { routes.next(*id, &priority, None) };
            let (has_left, waiters) = (self.outgoing.add(stage, transaction), Vec::new());
            let (transaction, cost, came) = (transaction.clone(), *cost, routes.now);
            let entry = Entry { transaction, cost, priority, stage, has_left, came, waiters };
            self.entries.insert(*id, entry);
        }
        for (id, place) in named {
            self.entries.update(id, |entry| waiter(place).join(&mut entry.waiters));
        }
        Ok(repeats)
    }

    /// Its sender's later ones go with it, up to one that is sealed.
    fn evict(&mut self, id: &Digest, io: &mut Io) {
        let slot = self.entries.get(id).and_then(|entry| entry.priority.slot);
        let is_waiting =
            |id: &Digest| self.entries.get(id).is_some_and(|one| one.stage != Stage::Sealed);
        let later: Vec<_> = self.entries.behind(slot).take_while(is_waiting).collect();
        let loss =
            Loss::Refused("the queue is full, and has evicted an earlier one of its sender".into());
        later.iter().rev().for_each(|id| self.lose(id, &loss, io));
        self.lose(
            id,
            &Loss::Refused("the queue is full, and has evicted it for a higher rank".into()),
            io,
        );
    }

    /// The application has checked what peers handed over. Each transaction is taken or refused alone.
    pub fn on_checked(
        &mut self,
        checked: Vec<Result<Screened, SubmitError>>,
        can_order: bool,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        let routes = Routes::new(chain, io.now());
        for ((peer, keep), screened) in self.inbox.finish().into_iter().zip(checked) {
            let Ok(Screened::Each(all)) = screened else { continue };
            for one in all.chunks(1) {
                let admitted = match can_order {
                    true => self.admit(one, |_| Waiter::Peer(peer), keep, routes, io),
                    false => Err(SubmitError::NotAValidator),
                };
                match admitted {
                    Ok(_) => {}
                    Err(SubmitError::Refused { reason, .. }) => {
                        self.waiters.hand_back(peer, one[0].id, &reason)
                    }
                    Err(error) => self.waiters.hand_back(peer, one[0].id, &error.to_string()),
                }
            }
        }
    }

    /// Decides on the submissions whose refusal has waited for a block.
    pub(super) fn end_doubts(&mut self, routes: Routes<'_>, io: &mut Io) {
        let settled = self.upkeep.settled();
        while let Some((_, ticket, all)) = self.doubtful.pop_front_if(|(at, ..)| *at <= settled) {
            self.doubtful_bytes -= weight_of(&all);
            self.decide(ticket, all, routes, io);
        }
    }
}

fn weight_of(all: &[Candidate]) -> usize {
    all.iter().map(|one| weight(&one.transaction)).sum()
}
