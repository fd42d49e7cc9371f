//! P12: who is there to lead. Each validator is heard four times in a view timeout, and says goodbye.

use std::time::Duration;

use crate::api::TimeoutReason;
use crate::io::Message;
use crate::parts::common::{EpochConfig, Io, Links};
use crate::primitives::{Members, ValidatorIndex, View};

const BEATS: u32 = 4;
/// A large committee at rest beats once in this many seconds, or in one for each so many members.
const RESTING_PERIODS: usize = 2;
const MEMBERS_PER_PERIOD: usize = 24;
/// A start is over this many view timeouts after a quorum has had a link, whoever comes later.
const LINKING_TIMEOUTS: u32 = 8;

pub(super) struct Presence {
    config: EpochConfig,
    peers: Vec<Peer>,
    /// Those that have had a link in this epoch, and when the last got its first.
    met: Members,
    last_met: Option<Duration>,
    quorum_met: Option<Duration>,
    /// When this validator last showed that it is there.
    last_beat: Duration,
    /// The members that are not at rest and have beaten since they were last answered.
    askers: Members,
    /// When it last answered them, or asked those who are quiet.
    last_call: Duration,
    /// Since when it has not been at rest.
    awake_since: Option<Duration>,
}

#[derive(Clone, Copy, Default)]
struct Peer {
    heard: Duration,
    /// Since when it has been heard with no gap of half a view timeout,
    steady_since: Option<Duration>,
    /// and with none that is too long for one that rests.
    present_since: Option<Duration>,
    /// The view of its latest vote.
    voted: View,
    has_left: bool,
}

impl Presence {
    pub fn new(config: EpochConfig, linked: Members, now: Duration) -> Self {
        Self {
            peers: vec![Peer { heard: now, ..Peer::default() }; config.committee.size()],
            config,
            met: linked,
            last_met: None,
            quorum_met: None,
            last_beat: now,
            askers: Members::default(),
            last_call: now,
            awake_since: Some(now),
        }
    }

    pub fn on_beat(&mut self, from: ValidatorIndex, is_resting: bool, now: Duration) {
        self.hear(from, now);
        if is_resting {
            self.peers[from.get()].steady_since = Some(now);
        } else {
            self.askers.insert(from);
        }
    }

    fn hear(&mut self, from: ValidatorIndex, now: Duration) {
        let gaps = [self.config.timing.view_timeout / 2, self.longest_gap()];
        let peer = &mut self.peers[from.get()];
        for (since, gap) in [&mut peer.steady_since, &mut peer.present_since].into_iter().zip(gaps)
        {
            *since = since.filter(|_| now - peer.heard <= gap).or(Some(now));
        }
        (peer.heard, peer.has_left) = (now, false);
    }

    /// A new vote says as much. An old one is what a node sends again before it has caught up.
    pub fn on_vote(&mut self, from: ValidatorIndex, view: View, now: Duration) {
        if view > self.peers[from.get()].voted {
            self.peers[from.get()].voted = view;
            self.hear(from, now);
        }
    }

    pub fn on_goodbye(&mut self, from: ValidatorIndex) {
        let peer = &mut self.peers[from.get()];
        (peer.has_left, peer.steady_since, peer.present_since) = (true, None, None);
    }

    pub fn note_links(&mut self, linked: Members, now: Duration) {
        let is_over = |at| now >= at + self.config.timing.view_timeout * LINKING_TIMEOUTS;
        if !linked.without(self.met).is_empty() && !self.quorum_met.is_some_and(is_over) {
            self.met.extend(linked.iter());
            self.last_met = Some(now);
        }
        if self.quorum_met.is_none() && self.config.is_quorum_with_me(self.met) {
            self.quorum_met = Some(now);
        }
    }

    /// Whether a large committee is still starting. Its handshakes then take longer than any leader.
    pub fn is_linking(&self, io: &mut Io) -> bool {
        let is_recent = |at| !io.clock.is_due(at + self.config.timing.view_timeout);
        self.config.is_large()
            && (self.last_met.is_some_and(is_recent) || self.quorum_met.is_none())
    }

    /// Why `member` is not waited for, if it is not. Its silence counts only while a quorum has been
    /// heard throughout, so that a node which was itself cut off or frozen blames nobody.
    pub fn absence(
        &self,
        member: ValidatorIndex,
        timeout: Duration,
        io: &mut Io,
    ) -> Option<TimeoutReason> {
        let (peer, now) = (self.peers[member.get()], io.now());
        if peer.has_left {
            return Some(TimeoutReason::LeaderStopped);
        }
        let mut is_silent = |from: Duration, wait, gap, since: fn(&Peer) -> Option<Duration>| {
            let is_heard = |one: &Peer| {
                now - one.heard <= gap && since(one).is_some_and(|since| now - since >= wait)
            };
            io.clock.is_due(from.max(peer.heard) + wait) && self.is_quorum(is_heard)
        };
        let (quick, slow) = (self.config.timing.view_timeout / 2, self.longest_gap());
        let is_absent = Some(member) != self.config.me
            && (self
                .awake_since
                .is_some_and(|from| is_silent(from, timeout, quick, |one| one.steady_since))
                || (self.config.is_large()
                    && is_silent(peer.heard, slow + timeout, slow, |one| one.present_since)));
        is_absent.then_some(TimeoutReason::LeaderSilent)
    }

    pub fn hears_quorum(&self, now: Duration) -> bool {
        let lately = now.saturating_sub(self.longest_gap());
        self.is_quorum(|peer| peer.present_since.is_some() && peer.heard >= lately)
    }

    /// Tells everyone that this validator is there, unless a vote has just done so.
    ///
    /// One that `is_resting` tells them seldom, but answers at the full rate those who are not. Those in
    /// turn ask whoever is quiet, so no honest validator passes for silent.
    pub fn beat(&mut self, is_resting: bool, links: &Links, io: &mut Io) {
        let (config, now, alive) = (&self.config, io.now(), Message::Alive { is_resting });
        // Peers may have a shorter timeout than this node's own setting or file gives it.
        let timeouts = [config.timing, config.committee.spec().timing].map(|one| one.view_timeout);
        let quick = timeouts.into_iter().fold(Duration::from_secs(1), Duration::min) / BEATS;
        let interval =
            if is_resting { Duration::from_secs(1) * self.resting_periods() } else { quick };
        self.awake_since = (!is_resting).then(|| self.awake_since.unwrap_or(now));
        let has_call = config.is_large() && !(is_resting && self.askers.is_empty());
        if io.clock.recurs(&mut self.last_beat, interval, !config.is_large()) {
            (self.last_call, self.askers) = (now, Members::default());
            io.outbox.send(links.members, alive.clone());
            io.outbox.send_to(links.followers.clone(), alive);
        } else if has_call && io.clock.is_due(self.last_call + quick) {
            let is_quiet = |one: &ValidatorIndex| now - self.peers[one.get()].heard >= quick;
            let quiet = || links.members.iter().filter(is_quiet).collect();
            io.outbox.send(if is_resting { self.askers } else { quiet() }, alive);
            (self.last_call, self.askers) = (now, Members::default());
        }
    }

    pub fn on_own_vote(&mut self, now: Duration) {
        (self.last_beat, self.askers) = (now, Members::default());
    }

    fn resting_periods(&self) -> u32 {
        let periods = RESTING_PERIODS.max(self.config.committee.size() / MEMBERS_PER_PERIOD);
        periods as u32 * u32::from(self.config.is_large())
    }

    /// The longest that a member who is there goes unheard.
    fn longest_gap(&self) -> Duration {
        self.config.link_period() * (1 + self.resting_periods())
    }

    fn is_quorum(&self, counts: impl Fn(&Peer) -> bool) -> bool {
        let others = self.config.others.iter();
        let counted: Members = others.filter(|one| counts(&self.peers[one.get()])).collect();
        self.config.is_quorum_with_me(counted)
    }
}
