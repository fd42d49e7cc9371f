//! What is wrong with this node's own disk, application, clock or settings.

use std::time::Duration;

use super::arrivals::Arrivals;
use super::probe::Probe;
use crate::api::Event;
use crate::parts::common::{ChainInfo, Io, highest_reached};
use crate::primitives::{Height, ValidatorIndex, View};

#[derive(Default)]
pub(super) struct Symptoms {
    disk: Probe,
    application: Probe,
    arrivals: Arrivals,
}

impl Symptoms {
    pub fn note_proposal(&mut self, leader: ValidatorIndex, entry: View, now: Duration) {
        self.arrivals.note_proposal(leader, entry, now);
    }

    /// At every step.
    pub fn measure(&mut self, durable: Height, applied: Height, chain: ChainInfo<'_>, io: &Io) {
        let (unfinished, newest) = io.outbox.awaited();
        self.disk.watch(unfinished, newest, io.now());
        self.application.watch(
            applied.next().0,
            (durable > applied).then_some(durable.0),
            io.now(),
        );
        self.arrivals.note_round(chain.config.epoch(), chain.round.entry, chain.round.proposal_due);
    }

    /// How long a block has been waiting for the application.
    pub fn application_wait(&self, now: Duration) -> Duration {
        self.application.lag(now)
    }

    /// At every report. `blocks` wait for the application, and the clock has these `leads` on others'.
    pub fn report(
        &mut self,
        blocks: u64,
        leads: &[(ValidatorIndex, i128)],
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        let view_timeout = chain.config.timing.view_timeout;
        let wait = self.disk.take_wait(io.now());
        if wait > view_timeout / 4 {
            io.outbox.event(Event::SlowDisk { wait });
        }
        let wait = self.application.take_wait(io.now());
        if wait > view_timeout {
            io.outbox.event(Event::SlowApplication { wait, blocks });
        }
        if let Some(delay) = self.arrivals.take_delay(&chain.config.committee, view_timeout) {
            io.outbox.event(Event::TimeoutTooShort { view_timeout, delay });
        }
        if let Some(wrong) =
            [true, false].into_iter().find_map(|ahead| wrong_clock(leads, ahead, chain))
        {
            io.outbox.event(wrong);
        }
    }
}

/// The faulty alone cannot make a node doubt its clock, and nor can the network's delay.
fn wrong_clock(
    leads: &[(ValidatorIndex, i128)],
    is_ahead: bool,
    chain: ChainInfo<'_>,
) -> Option<Event> {
    let committee = &chain.config.committee;
    let gaps = leads.iter().map(|&(peer, lead)| (peer, if is_ahead { lead } else { -lead }));
    let gap = highest_reached(committee, gaps, |weight| committee.exceeds_third(weight))?;
    let by = Duration::from_millis(gap.try_into().ok()?);
    let tolerance = (chain.config.timing.max_clock_drift / 4).max(chain.round.timeout);
    (by > tolerance).then_some(Event::WrongClock { by, is_ahead })
}
