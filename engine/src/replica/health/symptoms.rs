//! What is wrong with this node's own disk, application, clock or settings.

use std::time::Duration;

use super::Replica;
use crate::api::Event;
use crate::tally::highest_reached;

impl Replica {
    /// At every step.
    pub(super) fn measure(&mut self) {
        let (now, health) = (self.clock.elapsed(), &mut self.health);
        let (unfinished, newest) = self.outbox.awaited();
        health.disk.watch(unfinished, newest, now);
        let (applied, durable) = (self.execution.applied, self.execution.durable.block.height);
        health.application.watch(applied.next().0, (durable > applied).then_some(durable.0), now);
        let idle = if self.round.idle { self.timing.idle_interval } else { Duration::ZERO };
        let due = self.round.entered + idle;
        health.arrivals.note_round(self.committee.epoch(), self.round.entry, due);
    }

    /// At every report.
    pub(super) fn report_symptoms(&mut self) {
        let (now, view_timeout) = (self.clock.elapsed(), self.timing.view_timeout);
        let wait = self.health.disk.take_wait(now);
        if wait > view_timeout / 4 {
            self.outbox.event(Event::SlowDisk { wait });
        }
        let wait = self.health.application.take_wait(now);
        if wait > view_timeout {
            let blocks = self.execution.durable.block.height.above(self.execution.applied);
            self.outbox.event(Event::SlowApplication { wait, blocks });
        }
        if let Some(delay) = self.health.arrivals.take_delay(&self.committee, view_timeout) {
            self.outbox.event(Event::TimeoutTooShort { view_timeout, delay });
        }
        if let Some(wrong) = [true, false].into_iter().find_map(|ahead| self.wrong_clock(ahead)) {
            self.outbox.event(wrong);
        }
    }

    /// The faulty alone cannot make a node doubt its clock, and nor can the network's delay.
    fn wrong_clock(&self, is_ahead: bool) -> Option<Event> {
        let leads = self.clocks.leads(self.peers.connected(), self.clock.now).into_iter();
        let gaps = leads.map(|(peer, lead)| (peer, if is_ahead { lead } else { -lead }));
        let gap = highest_reached(&self.committee, gaps, |one| self.committee.exceeds_third(one))?;
        let by = Duration::from_millis(gap.try_into().ok()?);
        let tolerance = (self.timing.max_clock_drift / 4).max(self.round.timeout);
        (by > tolerance).then_some(Event::WrongClock { by, is_ahead })
    }
}
