//! The counters, the report every ten seconds, and the status.

use std::time::Duration;

use super::standings::announce;
use super::symptoms::Symptoms;
use crate::api::{Event, Status, ValidatorStatus};
use crate::chain::{ChainState, Committed, Standing};
use crate::parts::common::{ChainInfo, Disagreement, EpochConfig, Io, Note};
use crate::primitives::{Height, Members, PublicKey, ValidatorIndex, View, Weight};

const REPORT_INTERVAL: Duration = Duration::from_secs(10);
/// An application with more blocks than this to apply is rebuilding its state.
const MOST_UNAPPLIED: u64 = 4096;
const NEXT_LEADERS: usize = 4;

/// What the other parts show of themselves.
#[derive(Clone, Copy)]
pub(crate) struct Observed<'a> {
    pub chain: ChainInfo<'a>,
    /// The state after the last commit that is synced.
    pub durable: &'a ChainState,
    pub applied: Height,
    pub oldest: Height,
    pub is_catching_up: bool,
    pub is_far_behind: bool,
    /// The members that this node's batches do not reach in any time that a client would wait.
    pub backed_up: Members,
    /// Whether it waits for no block, and hears a quorum that could make one.
    pub is_at_rest: bool,
    pub is_retired: bool,
    pub has_twin: bool,
    pub is_signer_down: bool,
    pub disagreement: Option<Disagreement>,
    /// `Some` while the validator waits to sign again, with the view that it waits for if that is known.
    pub waiting_to_sign: Option<Option<View>>,
}

#[derive(Default)]
pub(crate) struct Health {
    timeouts: u64,
    newviews_sent: u64,
    all_transactions: u64,
    started: Duration,
    last_commit: Option<Duration>,
    /// When it last committed a block or was at rest.
    last_well: Option<Duration>,
    last_report: Duration,
    /// Committed since the last report.
    blocks: u64,
    transactions: u64,
    /// While it catches up: when it last said how far behind it is, and by how many blocks.
    gap: Option<(Duration, u64)>,
    /// The last that it has logged.
    disagreement: Option<Disagreement>,
    symptoms: Symptoms,
}

impl Health {
    pub fn new(now: Duration) -> Self {
        Self { started: now, last_report: now, ..Self::default() }
    }

    pub fn on_note(&mut self, note: Note, now: Duration) {
        match note {
            Note::Proposal { leader, entry } => self.symptoms.note_proposal(leader, entry, now),
            Note::TimedOut => self.timeouts += 1,
            Note::NewViewBroadcast => self.newviews_sent += 1,
            Note::Offence(..) => {}
        }
    }

    /// The child of `parent` is committed and safe on disk.
    pub fn on_durable(
        &mut self,
        committed: &Committed,
        parent: &ChainState,
        config: &EpochConfig,
        io: &mut Io,
    ) {
        assert_eq!(committed.block.parent(), parent.block, "commits are counted in order");
        announce(committed, &parent.after, &config.committee.spec().suspension, &mut io.outbox);
        (self.last_commit, self.last_well) = (Some(io.now()), Some(io.now()));
        self.blocks += 1;
        self.transactions += committed.transactions();
        self.all_transactions += committed.transactions();
    }

    /// At every step. `clock_leads` tells how many milliseconds this node's clock is ahead of others'.
    pub fn watch(
        &mut self,
        seen: Observed<'_>,
        clock_leads: impl FnOnce() -> Vec<(ValidatorIndex, i128)>,
        io: &mut Io,
    ) {
        assert!(seen.applied <= seen.durable.block.height, "only what is synced is applied");
        self.symptoms.measure(seen.durable.block.height, seen.applied, seen.chain, io);
        if seen.is_at_rest {
            self.last_well = Some(io.now());
        }
        let (height, target) = seen.chain.heights();
        if seen.is_catching_up && self.gap.is_none() {
            self.gap = Some((io.now(), target.above(height)));
            io.outbox.event(Event::CatchingUp { height, target, estimate: None });
        } else if !seen.is_catching_up && self.gap.take().is_some() {
            io.outbox.event(Event::CaughtUp { height, suspended: suspended(seen.chain) });
        }
        let is_report_due = io.clock.is_due(self.last_report + REPORT_INTERVAL);
        let is_news =
            std::mem::replace(&mut self.disagreement, seen.disagreement) != seen.disagreement;
        if let Some(Disagreement { height, differing }) =
            seen.disagreement.filter(|_| is_news || is_report_due)
        {
            io.outbox.event(Event::ResultsDiffer { height, differing });
        }
        if is_report_due {
            io.wake_in(REPORT_INTERVAL);
            self.report(seen, &clock_leads(), io);
        }
    }

    fn report(&mut self, seen: Observed<'_>, leads: &[(ValidatorIndex, i128)], io: &mut Io) {
        let (chain, now, (height, target)) = (seen.chain, io.now(), seen.chain.heights());
        let interval = now - std::mem::replace(&mut self.last_report, now);
        let blocks = std::mem::take(&mut self.blocks);
        let transactions = std::mem::take(&mut self.transactions);
        let since = now - self.last_commit.unwrap_or(self.started);
        let is_stalled = now - self.last_well.unwrap_or(self.started) >= REPORT_INTERVAL;
        if seen.has_twin {
            io.outbox.event(Event::KeyInUse);
        } else if let Some(bound) = seen.waiting_to_sign {
            io.outbox.event(Event::WaitingToSign {
                bound,
                is_needed: is_stalled && !seen.is_catching_up,
            });
        }
        self.symptoms.report(seen.durable.block.height.above(seen.applied), leads, chain, io);
        let unreachable = unreachable(chain);
        io.outbox.event(if seen.is_retired && is_stalled {
            Event::Retired
        } else if !chain.lineage.is_whole() {
            Event::AwaitingHistory { trusted: chain.lineage.file().epoch() }
        } else if is_stalled {
            Event::Stalled { since, unreachable, lacking: lacking(chain, unreachable) }
        } else if let Some(cut_off) = cut_off(seen) {
            cut_off
        } else if seen.is_catching_up {
            Event::CatchingUp { height, target, estimate: self.estimate(target.above(height), now) }
        } else {
            let (oldest, suspended) = (seen.oldest, suspended(chain));
            Event::Progress {
                height,
                blocks,
                transactions,
                interval,
                oldest,
                suspended,
                unreachable,
            }
        });
    }

    /// How long a `gap` takes to close, at the rate at which it has since the last call.
    fn estimate(&mut self, gap: u64, now: Duration) -> Option<Duration> {
        let (then, before) = self.gap.replace((now, gap))?;
        let closed = before.checked_sub(gap).filter(|closed| *closed > 0)?;
        Duration::try_from_secs_f64((now - then).as_secs_f64() * gap as f64 / closed as f64).ok()
    }

    /// The state as of the last step, `now` on the monotonic clock.
    pub fn status(
        &self,
        seen: Observed<'_>,
        offences: impl Fn(&PublicKey) -> u64,
        now: Duration,
    ) -> Status {
        let Observed { chain, durable, .. } = seen;
        let (config, committee) = (chain.config, &chain.config.committee);
        let since_commit = self.last_commit.map(|at| now.saturating_sub(at));
        let next_view = |view: &_| Some(durable.after.next_view(committee, *view));
        let views = std::iter::successors(Some(chain.round.view), next_view);
        let validator = |index| ValidatorStatus {
            standing: *durable.after.of(index),
            connected: !unreachable(chain).contains(index),
            bad_messages: offences(&config.key_of(index)),
        };
        Status {
            committee: committee.clone(),
            index: config.me,
            signing: chain.is_signing,
            oldest: seen.oldest,
            view: chain.round.view,
            height: durable.block.height,
            applied: seen.applied,
            transactions: self.all_transactions,
            timeouts: self.timeouts,
            newviews_sent: self.newviews_sent,
            since_commit,
            healthy: self.last_well.is_some_and(|at| now.saturating_sub(at) <= REPORT_INTERVAL)
                && !seen.is_far_behind
                && !self.is_application_behind(seen, now)
                && !seen.has_twin
                && !seen.is_signer_down
                && seen.disagreement.is_none()
                && cut_off(seen).is_none(),
            catching_up: seen.is_catching_up,
            next_leaders: views.take(NEXT_LEADERS).map(|view| committee.leader(view)).collect(),
            validators: committee.indexes().map(validator).collect(),
        }
    }

    /// Whether clients would wait long for it: it needs a snapshot or is importing one, or has much to apply.
    fn is_application_behind(&self, seen: Observed<'_>, now: Duration) -> bool {
        seen.applied.next() < seen.oldest
            || seen.durable.block.height.above(seen.applied) > MOST_UNAPPLIED
            || self.symptoms.application_wait(now) > REPORT_INTERVAL
    }
}

fn unreachable(chain: ChainInfo<'_>) -> Members {
    chain.config.others.without(chain.links.members)
}

/// How much weight a quorum lacks without the `absent`.
fn lacking(chain: ChainInfo<'_>, absent: Members) -> Weight {
    let committee = &chain.config.committee;
    let present = committee.total_weight() - committee.weight_of(absent);
    Weight(committee.quorum().0.saturating_sub(present.0))
}

/// A node may see every commit through one peer, but its writes and reads need a quorum.
fn cut_off(seen: Observed<'_>) -> Option<Event> {
    let unreachable = unreachable(seen.chain);
    let (backed_up, mut absent) = (seen.backed_up.without(unreachable), unreachable);
    absent.extend(backed_up.iter());
    let lacking = lacking(seen.chain, absent);
    (seen.chain.is_open && lacking.0 > 0).then_some(Event::CutOff {
        unreachable,
        backed_up,
        lacking,
    })
}

fn suspended(chain: ChainInfo<'_>) -> Vec<(ValidatorIndex, Standing)> {
    let rows = chain.config.committee.indexes().zip(chain.tree.root().after.0.iter().copied());
    rows.filter(|(_, row)| row.suspended).collect()
}
