//! Which view the replica is in, and when that view times out.

use std::time::Duration;

use super::block_store::BlockStore;
use super::tally::NewViews;
use crate::api::Offence;
use crate::crypto::Claim;
use crate::io::NewViewMessage;
use crate::parts::common::{EpochConfig, Io, RoundInfo};
use crate::primitives::{Members, ValidatorIndex, View};
use crate::safety::VotingRecord;
use crate::types::{BlockRef, ExecutionResult, NewView};

pub(super) struct Pacemaker {
    config: EpochConfig,
    round: Round,
    newviews: NewViews,
    /// For each member, the latest view in which it has claimed to be.
    peer_views: Vec<View>,
}

/// The time from one entry to the next.
struct Round {
    entry: View,
    /// When its timers started, or last stood still (X6).
    entered: Duration,
    /// When they first started.
    began: Duration,
    is_held: bool,
    /// The certified block from which the next three fields follow. While it is missing they hold
    /// cautious guesses.
    parent: Option<BlockRef>,
    view: View,
    timeout: Duration,
    /// Whether the leader may wait for something to order.
    idle: bool,
    /// Since when this node has needed a block meanwhile, and when the leader was told to stop waiting.
    need_since: Option<Duration>,
    woken: Option<Duration>,
    /// Whether the deadline has passed.
    expired: bool,
    /// Whether a NEWVIEW has been counted since they were last added up.
    has_newviews: bool,
    last_rebroadcast: Duration,
    /// The view of the highest QC that has been passed on.
    passed_qc: Option<View>,
    /// Whether a peer has been seen in a later view since they were last added up.
    outrun: bool,
    /// Who has been asked for certificates because of that.
    asked: Members,
}

/// What the highest certificates changed.
pub(super) struct Advance {
    /// Whether the entry rose.
    pub has_entered: bool,
    /// Whether the QC has yet to be passed on.
    pub has_new_qc: bool,
    /// The execution result in the certified block, if that has just become the parent.
    pub certified: Option<ExecutionResult>,
}

impl Round {
    fn new(entry: View, now: Duration, timeout: Duration) -> Self {
        Self {
            entry,
            entered: now,
            began: now,
            is_held: false,
            parent: None,
            view: entry.next(),
            timeout,
            idle: true,
            need_since: None,
            woken: None,
            expired: false,
            has_newviews: true,
            last_rebroadcast: now,
            passed_qc: None,
            outrun: true,
            asked: Members::default(),
        }
    }
}

impl Pacemaker {
    pub fn new(config: EpochConfig, entry: View, now: Duration) -> Self {
        Self {
            round: Round::new(entry, now, config.timing.view_timeout),
            newviews: NewViews::new(config.committee.clone()),
            peer_views: vec![View(0); config.committee.size()],
            config,
        }
    }

    pub fn round(&self) -> RoundInfo {
        let Round { entry, view, timeout, parent, entered, idle, woken, .. } = self.round;
        let latest = if idle { entered + self.config.timing.idle_interval } else { entered };
        let proposal_due = woken.unwrap_or(latest).clamp(entered, latest);
        RoundInfo { entry, view, timeout, has_parent: parent.is_some(), proposal_due }
    }

    pub fn parent(&self) -> Option<BlockRef> {
        self.round.parent
    }

    /// P8: whether the leader may wait for `idle_interval`, and has not been woken.
    pub fn is_asleep(&self) -> bool {
        self.round.idle && self.round.woken.is_none() && !self.round.expired
    }

    /// Since when the round has been waiting for a block, any hold under X6 included.
    pub fn awake_since(&self) -> Option<Duration> {
        let Round { began, idle, woken, .. } = self.round;
        (!self.is_asleep()).then(|| woken.filter(|_| idle).unwrap_or(began))
    }

    pub fn wake(&mut self, now: Duration) {
        self.round.woken.get_or_insert(now);
    }

    /// Gives since when this node has needed a block without a break.
    pub fn note_need(&mut self, has_need: bool, now: Duration) -> Option<Duration> {
        self.round.need_since = has_need.then(|| self.round.need_since.unwrap_or(now));
        self.round.need_since
    }

    pub fn has_need(&self) -> bool {
        self.round.need_since.is_some()
    }

    /// Whether the round has lasted for this part of a view timeout.
    pub fn has_lasted(&self, divisor: u32, io: &mut Io) -> bool {
        io.clock.is_due(self.round.began + self.round.timeout / divisor)
    }

    /// P2: when the entry rises, the timers start again.
    pub fn follow(&mut self, store: &mut BlockStore, now: Duration) -> Advance {
        let (entry, block) = (store.highest().entry(), store.highest().qc.block);
        assert!(entry >= self.round.entry, "the highest certificates only rise");
        let has_entered = entry > self.round.entry;
        if has_entered {
            self.round = Round::new(entry, now, self.round.timeout);
        }
        let (round, EpochConfig { committee, timing, .. }) = (&mut self.round, &self.config);
        let mut certified = None;
        if round.parent != Some(block) {
            store.certify_highest();
            if let Some(state) = store.tree().state(&block) {
                certified = Some(state.result);
                round.parent = Some(block);
                round.view = state.in_force.next_view(committee, entry);
                round.timeout = state.view_timeout(committee, timing, entry);
                round.idle = state.is_idle(committee) && store.highest().tc.is_none();
            } else {
                (round.parent, round.view, round.idle) = (None, entry.next(), true);
            }
        }
        let has_new_qc = round.passed_qc.replace(block.view) != Some(block.view);
        Advance { has_entered, has_new_qc, certified }
    }

    /// X6: while blocks have outrun execution, the round's timers start again, for up to
    /// `max_view_timeout`. So they do while the committee is linking.
    pub fn pace(&mut self, (is_outrun, is_linking): (bool, bool), io: &mut Io) {
        let (round, limit) = (&mut self.round, self.config.timing.max_view_timeout);
        let is_held =
            !round.expired && (is_linking || (is_outrun && !io.clock.is_due(round.began + limit)));
        if is_linking {
            (round.began, round.woken) = (io.now(), round.woken.map(|_| io.now()));
        }
        if std::mem::replace(&mut round.is_held, is_held) || is_held {
            round.entered = io.now();
        }
    }

    pub fn is_held(&self) -> bool {
        self.round.is_held
    }

    /// P3: T after the proposal was due, or 2T once one has come, however late, so that the leader and
    /// the replicas stay aligned.
    pub fn deadline(&self, has_proposal: bool) -> Duration {
        self.round().proposal_due + self.round.timeout * (1 + u32::from(has_proposal))
    }

    /// The view to time out now, if any. A replica that `gives_up` does not wait for the deadline.
    ///
    /// P4: the NEWVIEW covers every view that the record has used, and goes at once for a view that
    /// more than a third have timed out.
    pub fn due_timeout(
        &mut self,
        record: &VotingRecord,
        has_proposal: bool,
        gives_up: bool,
        io: &mut Io,
    ) -> Option<View> {
        let deadline = self.deadline(has_proposal);
        let round = &mut self.round;
        let mut due = None;
        if std::mem::take(&mut round.has_newviews) {
            due = self.newviews.abandoned_above(round.entry.max(record.last_newview));
        }
        if !round.expired && (gives_up || io.clock.is_due(deadline)) {
            round.expired = true;
            due = due.max(Some(round.view.max(record.last_voted).max(record.last_newview)));
        }
        due
    }

    /// Counts a peer's NEWVIEW if it is news.
    pub fn on_newview(
        &mut self,
        from: ValidatorIndex,
        NewViewMessage { signed, highest, .. }: &NewViewMessage,
        store: &mut BlockStore,
    ) -> Result<(), Offence> {
        if signed.view > store.highest().entry() && self.newviews.is_news(from, signed) {
            if !store.verifier().one(Claim::newview(from, signed)) {
                return Err(Offence::Signature);
            }
            // Without the QC that it names, no leader could use a TC that holds this NEWVIEW.
            store.learn_qc(&highest.qc)?;
            self.count(from, *signed, store);
        }
        Ok(())
    }

    /// Counts a NEWVIEW that holds, and makes the TC if it completes one.
    pub fn count(&mut self, signer: ValidatorIndex, newview: NewView, store: &mut BlockStore) {
        self.newviews.insert(signer, newview);
        self.round.has_newviews = true;
        if let Some(tc) = self.newviews.tc_above(store.highest().entry()) {
            store.take_tc(tc);
        }
    }

    /// P5: every T, a replica sends again what others may need to get past its entry.
    pub fn is_rebroadcast_due(&mut self, io: &mut Io) -> bool {
        let in_unison = self.is_asleep() && !self.config.is_large();
        io.clock.recurs(&mut self.round.last_rebroadcast, self.round.timeout, in_unison)
    }

    /// Notes that a message of any kind shows `peer` to be in `view`.
    pub fn note_view(&mut self, peer: ValidatorIndex, view: View) {
        self.peer_views[peer.get()] = view.max(self.peer_views[peer.get()]);
        self.round.outrun |= view > self.round.view;
    }

    /// P6: when more than a third are seen in later views, each is asked for its certificates, once.
    pub fn take_peers_ahead(&mut self) -> Members {
        let (round, committee) = (&mut self.round, &self.config.committee);
        if !std::mem::take(&mut round.outrun) {
            return Members::default();
        }
        let is_ahead = |peer: &ValidatorIndex| self.peer_views[peer.get()] > round.view;
        let ahead: Members = self.config.others.iter().filter(is_ahead).collect();
        if !committee.exceeds_third(committee.weight_of(ahead)) {
            return Members::default();
        }
        let new = ahead.without(round.asked);
        round.asked.extend(new.iter());
        new
    }
}
