//! P12: who is there to lead. Each validator is heard four times in a view timeout, and says goodbye.

use std::time::Duration;

use crate::api::TimeoutReason;
use crate::io::Message;
use crate::parts::common::{EpochConfig, Io, Links};
use crate::primitives::{Members, ValidatorIndex, View};

const BEATS: u32 = 4;
/// A large committee at rest beats once in this many link periods.
const RESTING_PERIODS: u32 = 2;

pub(super) struct Presence {
    config: EpochConfig,
    peers: Vec<Peer>,
    /// When this validator last showed that it is there.
    last_beat: Duration,
    /// Whether a member that is not at rest has beaten since then.
    is_asked: bool,
}

#[derive(Clone, Copy)]
struct Peer {
    heard: Duration,
    /// Since when it has been heard with no gap of half a view timeout.
    steady_since: Option<Duration>,
    /// The view of its latest vote.
    voted: View,
    has_left: bool,
}

impl Presence {
    pub fn new(config: EpochConfig, now: Duration) -> Self {
        let peer = Peer { heard: now, steady_since: None, voted: View(0), has_left: false };
        Self { peers: vec![peer; config.committee.size()], config, last_beat: now, is_asked: false }
    }

    pub fn on_beat(&mut self, from: ValidatorIndex, is_resting: bool, now: Duration) {
        self.is_asked |= !is_resting;
        self.hear(from, now);
        if is_resting {
            self.peers[from.get()].steady_since = Some(now);
        }
    }

    fn hear(&mut self, from: ValidatorIndex, now: Duration) {
        let peer = &mut self.peers[from.get()];
        let is_steady = now - peer.heard <= self.config.timing.view_timeout / 2;
        let since = peer.steady_since.filter(|_| is_steady).unwrap_or(now);
        *peer = Peer { heard: now, steady_since: Some(since), has_left: false, ..*peer };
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
        (peer.has_left, peer.steady_since) = (true, None);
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
        let is_steady = |one: &Peer| {
            now - one.heard <= self.config.timing.view_timeout / 2
                && one.steady_since.is_some_and(|since| now - since >= timeout)
        };
        (Some(member) != self.config.me
            && io.clock.is_due(peer.heard + timeout)
            && self.is_quorum(is_steady))
        .then_some(TimeoutReason::LeaderSilent)
    }

    pub fn hears_quorum(&self, now: Duration) -> bool {
        let periods = 1 + RESTING_PERIODS * u32::from(self.config.is_large());
        let lately = now.saturating_sub(self.config.link_period() * periods);
        self.is_quorum(|peer| peer.steady_since.is_some() && peer.heard >= lately)
    }

    /// Tells everyone that this validator is there, unless a vote has just done so.
    ///
    /// A large committee rests while it `is_asleep` and whole. Only a member that does not rest is heard
    /// steadily, and it has all beat at the full rate, so no honest one passes for silent.
    pub fn beat(&mut self, is_asleep: bool, links: &Links, io: &mut Io) {
        let config = &self.config;
        let is_resting = is_asleep && config.is_large() && links.members == config.others;
        // Peers may have a shorter timeout than this node's own setting or file gives it.
        let timeouts = [config.timing, config.committee.spec().timing].map(|one| one.view_timeout);
        let interval = match is_resting && !self.is_asked {
            true => config.link_period() * RESTING_PERIODS,
            false => timeouts.into_iter().fold(Duration::from_secs(1), Duration::min) / BEATS,
        };
        if io.clock.is_due(self.last_beat + interval) {
            (self.last_beat, self.is_asked) = (io.now(), false);
            io.wake_in(interval);
            io.outbox.send(links.members, Message::Alive { is_resting });
            io.outbox.send_to(links.followers.clone(), Message::Alive { is_resting });
        }
    }

    pub fn on_own_vote(&mut self, now: Duration) {
        (self.last_beat, self.is_asked) = (now, false);
    }

    fn is_quorum(&self, counts: impl Fn(&Peer) -> bool) -> bool {
        let others = self.config.others.iter();
        let counted: Members = others.filter(|one| counts(&self.peers[one.get()])).collect();
        self.config.is_quorum_with_me(counted)
    }
}
