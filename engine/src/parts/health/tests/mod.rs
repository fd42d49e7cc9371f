mod reports;
mod symptoms;

use std::sync::Arc;

use super::{Health, Observed};
use crate::api::{Event, Status};
use crate::chain::{ChainState, Committed};
use crate::parts::common::Io;
use crate::primitives::{Height, ValidatorIndex};
use crate::tests::fixture::{Fixture, ME, at, ms};

/// The time between reports, in milliseconds.
const REPORT: u64 = 10_000;

struct Subject {
    f: Fixture,
    io: Io,
    health: Health,
    durable: Arc<ChainState>,
    applied: Height,
    /// Changes what the other parts show.
    show: fn(&mut Observed<'_>),
    clock_leads: Vec<(ValidatorIndex, i128)>,
}

impl Subject {
    fn new() -> Self {
        let f = Fixture::new(ME);
        let (io, health, durable) = (f.io(), Health::new(ms(0)), f.tree.root().clone());
        Self { f, io, health, durable, applied: Height(0), show: |_| {}, clock_leads: Vec::new() }
    }

    fn seen<'a>(f: &'a Fixture, durable: &'a ChainState, applied: Height) -> Observed<'a> {
        Observed {
            chain: f.chain(),
            durable,
            applied,
            oldest: Height(1),
            is_catching_up: false,
            is_at_rest: false,
            is_retired: false,
            has_twin: false,
            is_signer_down: false,
            disagreement: None,
            is_far_behind: false,
            backed_up: Default::default(),
            waiting_to_sign: None,
        }
    }

    /// Commits and applies a block.
    fn commit_at(&mut self, millis: u64, committed: &Committed) {
        self.io.clock.begin_step(at(millis));
        self.health.on_durable(committed, &self.durable, &self.f.config, &mut self.io);
        (self.durable, self.applied) = (committed.commit.state.clone(), committed.height());
        self.f.tree.set_root(self.durable.clone());
    }

    /// Takes a step, and gives the events since the last.
    fn step_at(&mut self, millis: u64) -> Vec<Event> {
        self.io.clock.begin_step(at(millis));
        let mut seen = Self::seen(&self.f, &self.durable, self.applied);
        (self.show)(&mut seen);
        self.health.watch(seen, || self.clock_leads.clone(), &mut self.io);
        self.f.take(&mut self.io).events
    }

    fn names_at(&mut self, millis: u64) -> Vec<&'static str> {
        self.step_at(millis).iter().map(Event::name).collect()
    }

    fn status_at(&self, millis: u64) -> Status {
        let mut seen = Self::seen(&self.f, &self.durable, self.applied);
        (self.show)(&mut seen);
        self.health.status(seen, |_| 0, ms(millis))
    }
}
