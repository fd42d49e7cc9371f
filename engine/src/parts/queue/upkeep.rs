//! What blocks, checks and time do to the transactions that wait. Each step does a bounded part of it.

use std::collections::VecDeque;
use std::time::Duration;

use super::entries::{Entry, Stage};
use super::routes::{Route, Routes};
use super::state::Queue;
use super::waiters::Loss;
use crate::api::{Priority, SubmitError};
use crate::io::{Check, Intake, Ordered};
use crate::parts::common::{ChainInfo, Io};
use crate::primitives::{Digest, Height, PublicKey};

/// A transaction that has waited this long is dropped.
pub(super) const LIFETIME: Duration = Duration::from_secs(600);
/// How many transactions a step looks at for each purpose, so that a large block delays no vote.
const PER_STEP: usize = 2048;
/// With more outcomes than this to note, a step notes all the rest too.
const MOST_UNSETTLED: usize = 1 << 20;
/// A node that has this many blocks to apply cannot tell whether a carrier is slow.
const LAG: u64 = 16;

pub(super) struct Upkeep {
    /// The applied blocks whose outcomes have yet to be noted.
    blocks: VecDeque<(Height, std::vec::IntoIter<Ordered>)>,
    settled: Height,
    /// What is lost once the block of that height is settled, unless it is ordered by then.
    doomed: VecDeque<(Height, Digest, Loss)>,
    sweep: Pass,
    recheck: Pass,
    is_rechecking: bool,
    /// What was settled when that pass began.
    rechecked: Height,
}

/// A round through all entries, in the order of their ids.
#[derive(Default)]
struct Pass {
    began: Duration,
    /// The last one that it has reached, if it is under way.
    cursor: Option<Digest>,
}

impl Upkeep {
    pub fn new(applied: Height) -> Self {
        let (blocks, doomed, sweep, recheck, is_rechecking) = Default::default();
        Self { blocks, settled: applied, doomed, sweep, recheck, is_rechecking, rechecked: applied }
    }

    /// The last block whose outcomes are all noted.
    pub fn settled(&self) -> Height {
        self.settled
    }

    pub fn applied(&self) -> Height {
        self.blocks.back().map_or(self.settled, |(height, _)| *height)
    }

    pub fn add_block(&mut self, height: Height, ordered: Vec<Ordered>) {
        self.blocks.push_back((height, ordered.into_iter()));
    }
}

impl Queue {
    /// Notes the outcomes of applied blocks, and drops what is doomed and was not among them.
    pub(super) fn settle(&mut self, io: &mut Io) {
        let unsettled: usize = self.upkeep.blocks.iter().map(|(_, rest)| rest.len()).sum();
        let mut budget = PER_STEP.max(unsettled.saturating_sub(MOST_UNSETTLED));
        while let Some((height, rest)) = self.upkeep.blocks.front_mut() {
            let height = *height;
            if budget == 0 {
                return io.clock.wake_at(io.now());
            }
            if let Some(ordered) = rest.next() {
                budget -= 1;
                self.on_ordered(height, ordered, io);
            } else {
                self.upkeep.settled = height;
                self.upkeep.blocks.pop_front();
            }
        }
        let settled = self.upkeep.settled;
        while let Some((_, id, loss)) = self.upkeep.doomed.pop_front_if(|(at, ..)| *at <= settled) {
            if self.entries.get(&id).is_some_and(|entry| entry.stage == Stage::Doomed) {
                self.lose(&id, &loss, io);
            }
        }
    }

    fn on_ordered(&mut self, height: Height, ordered: Ordered, io: &mut Io) {
        let (Ordered { id, reply, is_final, is_own }, now) = (ordered, io.now());
        let outcome = (height, reply);
        // A reply that is not final ends only this node's own attempt.
        let entry = self.entries.get(&id);
        if let Some(entry) = entry.filter(|one| is_final || (is_own && one.stage == Stage::Sealed))
        {
            let slot = entry.priority.slot.filter(|_| is_final);
            let next = self.entries.behind(slot).next();
            if let Some((next, (_, number))) = next.zip(slot) {
                self.entries.update(next, |entry| advance(entry, number + 1, now));
            }
            for waiter in self.entries.remove(&id).into_iter().flat_map(|entry| entry.waiters) {
                self.waiters.settle(waiter, &outcome, &mut io.outbox);
            }
        }
        if is_final {
            self.outcomes.insert(id, outcome, now);
        }
    }

    pub(super) fn doom(&mut self, id: Digest, loss: Loss, height: Height) {
        if self.entries.get(&id).is_some_and(|entry| entry.stage != Stage::Doomed) {
            self.entries.update(id, |entry| entry.stage = Stage::Doomed);
            self.upkeep.doomed.push_back((height, id, loss));
        }
    }

    /// Has the application check all that wait, after each block and at least once in a `period`.
    pub(super) fn recheck(&mut self, period: Duration, io: &mut Io) {
        let Upkeep { recheck: pass, is_rechecking, rechecked, settled, .. } = &mut self.upkeep;
        if *is_rechecking || self.entries.is_empty() {
            return;
        }
        if pass.cursor.is_none() {
            if rechecked == settled && !io.clock.is_due(pass.began + period) {
                return;
            }
            (*rechecked, pass.began) = (*settled, io.now());
        }
        let waits =
            |(_, entry): &(_, &Entry)| matches!(entry.stage, Stage::Here | Stage::HandedOver(_));
        let due = self.entries.after(pass.cursor).filter(waits).take(PER_STEP);
        let due: Vec<_> = due.map(|(id, entry)| (id, entry.transaction.clone())).collect();
        pass.cursor = due.get(PER_STEP - 1).map(|(id, _)| *id);
        if !due.is_empty() {
            *is_rechecking = true;
            io.outbox.intake(Intake::Check(Check::Again(due)));
        }
    }

    pub fn on_rechecked(
        &mut self,
        checked: Vec<(Digest, Result<Priority, String>)>,
        chain: ChainInfo<'_>,
        io: &Io,
    ) {
        self.upkeep.is_rechecking = false;
        for (id, verdict) in checked {
            match verdict {
                Ok(Priority { rank, next, .. }) => self.entries.update(id, |entry| {
                    entry.priority.rank = rank;
                    advance(entry, next, io.now());
                }),
                Err(_) if self.entries.get(&id).is_some_and(|one| one.stage == Stage::Sealed) => {}
                Err(reason) => self.doom(id, Loss::Refused(reason), chain.tree.root().block.height),
            }
        }
    }

    /// Twice in a link period, drops what is too old and finds other routes for what is overdue.
    pub(super) fn sweep(&mut self, routes: Routes<'_>, highest: Height, io: &mut Io) {
        let (pass, now, pause) =
            (&mut self.upkeep.sweep, io.now(), routes.config.link_period() / 2);
        if self.entries.is_empty()
            || (pass.cursor.is_none() && !io.clock.is_due(pass.began + pause))
        {
            return;
        }
        if pass.cursor.is_none() {
            pass.began = now;
        }
        let ids: Vec<_> =
            self.entries.after(pass.cursor).take(PER_STEP).map(|(id, _)| id).collect();
        pass.cursor = ids.get(PER_STEP - 1).copied();
        io.clock.wake_at(if pass.cursor.is_some() { now } else { pass.began + pause });
        let is_level = highest.above(self.upkeep.settled) <= LAG;
        let oldest_sealed = self.oldest_sealed().unwrap_or(now);
        for id in ids {
            let Some(&Entry { stage, came, priority, .. }) = self.entries.get(&id) else {
                continue;
            };
            match stage {
                Stage::Here if now >= came + LIFETIME => {
                    self.lose(&id, &Loss::Refused("it has waited for 10 minutes".into()), io);
                }
                Stage::HandedOver(_) if now >= came + LIFETIME => {
                    self.lose(&id, &Loss::Failed(SubmitError::Skipped), io);
                }
                // This node has left the committee.
                Stage::Here if routes.config.me.is_none() => self.reroute(id, None, routes),
                Stage::HandedOver(route)
                    if self.has_failed(
                        &route,
                        (&priority, came),
                        (is_level, oldest_sealed),
                        routes,
                    ) =>
                {
                    self.reroute(id, Some(route), routes);
                }
                _ => {}
            }
        }
    }

    /// A carrier is not late with what this node could not have served either. A sender's later
    /// transactions follow its first.
    fn has_failed(
        &self,
        route: &Route,
        (priority, came): (&Priority, Duration),
        (is_level, oldest_sealed): (bool, Duration),
        routes: Routes<'_>,
    ) -> bool {
        let is_broken = routes.is_broken(route);
        let follows = || {
            let before = priority.slot.and_then(|slot| self.entries.before(slot));
            before.is_some_and(|(_, before)| matches!(before.stage, Stage::HandedOver(_)))
        };
        let is_excused = || {
            // Among equals it has twice the time that this node's own take to be applied.
            let is_outranked = |(_, best): (_, &Entry)| {
                (best.priority.rank, (routes.now - best.came.min(oldest_sealed)) * 2)
                    >= (priority.rank, routes.now - came)
            };
            !is_level
                || self.entries.is_early(priority)
                || self.entries.best().is_some_and(is_outranked)
        };
        // A link that breaks may have delivered it, so the chain gets a moment to show that.
        let is_late = route.is_overdue(routes.config, routes.now)
            || (is_broken && routes.now >= route.since + routes.config.link_period());
        is_late && !follows() && (is_broken || !is_excused())
    }

    /// Its sender's later ones go the same way.
    fn reroute(&mut self, id: Digest, last: Option<Route>, routes: Routes<'_>) {
        let Some(&Entry { priority, .. }) = self.entries.get(&id) else { return };
        let stage = routes.next(id, &priority, last);
        let goes_along = |id: &Digest| match self.entries.get(id).map(|entry| entry.stage) {
            Some(Stage::HandedOver(route)) => {
                last.is_some_and(|last| last.carrier == route.carrier)
            }
            other => other == Some(Stage::Here) && last.is_none(),
        };
        let later: Vec<_> = self.entries.behind(priority.slot).take_while(goes_along).collect();
        self.send(id, stage);
        for id in later {
            let mut stage = stage;
            if let Stage::HandedOver(route) = &mut stage {
                route.refusers = match self.entries.get(&id).map(|entry| entry.stage) {
                    Some(Stage::HandedOver(own)) => own.refusers,
                    _ => Default::default(),
                };
            }
            self.send(id, stage);
        }
    }

    fn send(&mut self, id: Digest, stage: Stage) {
        self.entries.update(id, |entry| {
            entry.has_left |= self.outgoing.add(stage, &entry.transaction);
            entry.stage = stage;
        });
    }

    /// A validator goes on to the next, and at last to itself. A follower may give up.
    pub(super) fn on_handed_back(
        &mut self,
        id: Digest,
        (from, reason): (PublicKey, String),
        routes: Routes<'_>,
        committed: Height,
    ) {
        let Some(&Entry { stage: Stage::HandedOver(mut route), .. }) = self.entries.get(&id) else {
            return;
        };
        if route.carrier != from {
            return;
        }
        if routes.note_refusal(&mut route) {
            return self.doom(id, Loss::Refused(reason), committed);
        }
        self.reroute(id, Some(route), routes);
    }
}

/// Its sender has used all sequence numbers below `next`. If its turn has come, so begins its carrier's.
fn advance(entry: &mut Entry, next: u64, now: Duration) {
    if next > entry.priority.next {
        entry.priority.next = next;
        if let Stage::HandedOver(route) = &mut entry.stage {
            route.since = now;
        }
    }
}
