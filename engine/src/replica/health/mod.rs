//! What a replica tells its operator about how it is doing.

mod arrivals;
mod probe;
mod symptoms;

use std::time::Duration;

use arrivals::Arrivals;
use probe::Probe;

use super::Replica;
use crate::api::{Event, Status, ValidatorStatus};
use crate::chain::{Committed, Standing};
use crate::committee::Committee;
use crate::primitives::{Members, ValidatorIndex, View, Weight};

const REPORT_INTERVAL: Duration = Duration::from_secs(10);
/// A node is catching up from this many blocks behind the highest QC,
const BEHIND_BLOCKS: u64 = 64;
/// or from this many if it also lacks the certified block,
const MISSING_BLOCKS: u64 = 8;
/// until it has that block and no more than this many decided ones wait.
const CLOSE_BLOCKS: u64 = 2;
const NEXT_LEADERS: usize = 4;

pub(super) struct Health {
    pub timeouts: u64,
    pub newviews_sent: u64,
    pub catching_up: bool,
    /// Whether it has left the committee, and the new one may still need its blocks (E5).
    pub is_leaving: bool,
    started: Duration,
    last_commit: Option<Duration>,
    last_report: Duration,
    blocks: u64,
    transactions: u64,
    all_transactions: u64,
    /// When it last said how far behind it is, and by how many blocks.
    gap: (Duration, u64),
    disk: Probe,
    application: Probe,
    arrivals: Arrivals,
}

impl Health {
    pub fn new(now: Duration) -> Self {
        Self {
            timeouts: 0,
            newviews_sent: 0,
            catching_up: false,
            is_leaving: false,
            started: now,
            last_commit: None,
            last_report: now,
            blocks: 0,
            transactions: 0,
            all_transactions: 0,
            gap: (now, 0),
            disk: Probe::default(),
            application: Probe::default(),
            arrivals: Arrivals::default(),
        }
    }

    pub fn note_commit(&mut self, committed: &Committed, now: Duration) {
        self.last_commit = Some(now);
        self.blocks += 1;
        self.transactions += committed.transactions();
        self.all_transactions += committed.transactions();
    }

    pub fn note_proposal(&mut self, leader: ValidatorIndex, entry: View, now: Duration) {
        self.arrivals.note_proposal(leader, entry, now);
    }

    /// How long a `gap` takes to close, at the rate at which it has since the last call.
    fn estimate(&mut self, gap: u64, now: Duration) -> Option<Duration> {
        let (then, before) = std::mem::replace(&mut self.gap, (now, gap));
        let closed = before.checked_sub(gap).filter(|closed| *closed > 0)?;
        Duration::try_from_secs_f64((now - then).as_secs_f64() * gap as f64 / closed as f64).ok()
    }
}

impl Replica {
    pub(super) fn watch_health(&mut self) {
        let (height, target) = (self.tree.root().block.height, self.highest.qc.block.height);
        let now = self.clock.elapsed();
        self.measure();
        let waiting = self.tree.last_decided().height.above(height);
        let missing = self.round.parent.is_none();
        if self.health.catching_up && !missing && waiting <= CLOSE_BLOCKS {
            self.health.catching_up = false;
            self.outbox.event(Event::CaughtUp { height, suspended: self.suspended() });
        } else if !self.health.catching_up
            && (waiting >= BEHIND_BLOCKS || (missing && target.above(height) >= MISSING_BLOCKS))
        {
            self.health.catching_up = true;
            self.health.gap = (now, target.above(height));
            self.outbox.event(Event::CatchingUp { height, target, estimate: None });
        }

        if !self.clock.is_due(self.health.last_report + REPORT_INTERVAL) {
            return;
        }
        self.clock.wake_at(now + REPORT_INTERVAL);
        let interval = now - std::mem::replace(&mut self.health.last_report, now);
        let blocks = std::mem::take(&mut self.health.blocks);
        let transactions = std::mem::take(&mut self.health.transactions);
        let since = now - self.health.last_commit.unwrap_or(self.health.started);
        if let Some(waiting) =
            self.waiting_to_sign(since >= self.healthy_interval() && !self.health.catching_up)
        {
            self.outbox.event(waiting);
        }
        self.report_symptoms();
        let unreachable = self.peers.members().without(self.peers.connected());
        if since >= self.healthy_interval() {
            let reachable = self.committee.total_weight() - self.committee.weight_of(unreachable);
            let lacking = Weight(self.committee.quorum().0.saturating_sub(reachable.0));
            self.outbox.event(Event::Stalled { since, unreachable, lacking });
        } else if self.health.catching_up {
            let estimate = self.health.estimate(target.above(height), now);
            self.outbox.event(Event::CatchingUp { height, target, estimate });
        } else {
            self.outbox.event(Event::Progress {
                height,
                blocks,
                transactions,
                interval,
                oldest: self.snapshots.oldest,
                suspended: self.suspended(),
                unreachable,
            });
        }
    }

    fn suspended(&self) -> Vec<(ValidatorIndex, Standing)> {
        let rows = self.committee.indexes().map(|one| (one, *self.tree.root().after.of(one)));
        rows.filter(|(_, row)| row.suspended).collect()
    }

    fn healthy_interval(&self) -> Duration {
        REPORT_INTERVAL.max(self.timing.idle_interval * 3)
    }

    /// The state as of the last step, `now` on the monotonic clock.
    pub fn status(&self, now: Duration) -> Status {
        let durable = &self.execution.durable;
        let since_commit = self.health.last_commit.map(|at| now.saturating_sub(at));
        let next_view = |view: &_| Some(durable.after.next_view(&self.committee, *view));
        let views = std::iter::successors(Some(self.round.view), next_view);
        let unreachable: Members = self.peers.members().without(self.peers.connected());
        let validator = |index| ValidatorStatus {
            standing: *durable.after.of(index),
            connected: !unreachable.contains(index),
            bad_messages: self.peers.offences(&self.key_of(index)),
        };
        Status {
            committee: self.committee.clone(),
            index: self.me,
            signing: self.signer().is_some(),
            oldest: self.snapshots.oldest,
            view: self.round.view,
            height: durable.block.height,
            applied: self.execution.applied,
            transactions: self.health.all_transactions,
            timeouts: self.health.timeouts,
            newviews_sent: self.health.newviews_sent,
            since_commit,
            healthy: since_commit.is_some_and(|since| since <= self.healthy_interval()),
            catching_up: self.health.catching_up,
            next_leaders: views
                .take(NEXT_LEADERS)
                .map(|view| self.committee.leader(view))
                .collect(),
            validators: self.committee.indexes().map(validator).collect(),
        }
    }

    pub fn committee(&self) -> &Committee {
        &self.committee
    }

    pub fn view(&self) -> View {
        self.round.view
    }
}
