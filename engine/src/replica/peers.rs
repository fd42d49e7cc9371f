//! Links to other nodes, what counts against them, and the tick that makes up for lost messages.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Replica;
use crate::api::{Event, Offence, Roster};
use crate::committee::Committee;
use crate::io::Message;
use crate::primitives::{Digest, Epoch, Members, PublicKey, ValidatorIndex, View};

/// After this many offences in one tick, a peer is ignored until the next. That bounds the
/// signature checks that it can waste.
const OFFENCES_PER_TICK: u32 = 16;

pub(super) struct Peers {
    /// Everyone on the roster.
    all: BTreeMap<PublicKey, Peer>,
    /// The other members of the committee, and those of them with a link.
    members: Members,
    connected: Members,
    /// Those with a link who are not members.
    guests: Vec<PublicKey>,
    /// For each member, the latest view in which it has claimed to be.
    views: Vec<View>,
    last_tick: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Peer {
    name: String,
    connected: bool,
    offences: u64,
    /// The id of the first committee, as it tells it.
    pub origin: Option<Digest>,
    pub tick: ThisTick,
}

/// Limits on what a peer can make this node do. They start afresh at each tick.
#[derive(Default)]
pub(super) struct ThisTick {
    offences: u32,
    pub greeted: bool,
    /// The last epoch whose end it was asked for.
    pub asked_for: Option<Epoch>,
    /// Whether it was sent the end of an epoch unasked.
    pub told: bool,
}

impl Peers {
    pub fn new(committee: &Committee, me: Option<ValidatorIndex>) -> Self {
        let (all, members, connected, guests, views, last_tick) = Default::default();
        let mut peers = Self { all, members, connected, guests, views, last_tick };
        peers.begin_epoch(committee, me);
        peers
    }

    pub fn begin_epoch(&mut self, committee: &Committee, me: Option<ValidatorIndex>) {
        self.members = committee.indexes().filter(|member| Some(*member) != me).collect();
        self.views = vec![View(0); committee.size()];
        self.all.values_mut().for_each(|peer| peer.tick.greeted = false);
        self.sort(committee);
    }

    pub fn follow(&mut self, roster: &Roster, committee: &Committee) {
        let mut known = std::mem::take(&mut self.all);
        for listed in &roster.peers {
            let peer = known.remove(&listed.key).unwrap_or_default();
            self.all.insert(listed.key, Peer { name: listed.name.clone(), ..peer });
        }
        self.sort(committee);
    }

    fn sort(&mut self, committee: &Committee) {
        let linked = self.linked();
        self.connected = linked.iter().filter_map(|key| committee.index_of(key)).collect();
        self.guests = linked.into_iter().filter(|key| committee.index_of(key).is_none()).collect();
    }

    pub fn members(&self) -> Members {
        self.members
    }

    pub fn connected(&self) -> Members {
        self.connected
    }

    pub fn guests(&self) -> &[PublicKey] {
        &self.guests
    }

    /// Everyone with a link.
    pub fn linked(&self) -> Vec<PublicKey> {
        self.all.iter().filter(|(_, peer)| peer.connected).map(|(key, _)| *key).collect()
    }

    pub fn get(&self, key: &PublicKey) -> Option<&Peer> {
        self.all.get(key)
    }

    pub fn get_mut(&mut self, key: &PublicKey) -> Option<&mut Peer> {
        self.all.get_mut(key)
    }

    pub fn offences(&self, key: &PublicKey) -> u64 {
        self.get(key).map_or(0, |peer| peer.offences)
    }

    pub fn listens_to(&self, key: &PublicKey) -> bool {
        self.get(key).is_some_and(|peer| peer.tick.offences < OFFENCES_PER_TICK)
    }

    pub fn note_view(&mut self, member: ValidatorIndex, view: View) {
        self.views[member.get()] = view.max(self.views[member.get()]);
    }

    pub fn seen_after(&self, view: View) -> Members {
        self.members.iter().filter(|member| self.views[member.get()] > view).collect()
    }
}

impl Replica {
    pub(super) fn key_of(&self, member: ValidatorIndex) -> PublicKey {
        self.committee.validator(member).key
    }

    pub(super) fn blame(&mut self, key: &PublicKey, offence: Offence) {
        let Some(peer) = self.peers.get_mut(key) else { return };
        peer.offences += 1;
        peer.tick.offences = peer.tick.offences.saturating_add(1);
        let count = peer.offences;
        if count.is_power_of_two() {
            self.outbox.event(match self.committee.index_of(key) {
                Some(peer) => Event::BadMessage { peer, offence, count },
                None => {
                    Event::BadGuestMessage { name: peer.name.clone(), key: *key, offence, count }
                }
            });
        }
    }

    pub(super) fn on_connected(&mut self, peer: PublicKey) {
        if self.set_link(peer, true) {
            if let Some(member) = self.committee.index_of(&peer) {
                self.forget_reports_of(member);
            }
            self.greet(peer);
        }
    }

    pub(super) fn on_disconnected(&mut self, peer: PublicKey) {
        self.set_link(peer, false);
        self.snapshots.forget(&peer);
    }

    /// Tells whether the peer is on the roster.
    fn set_link(&mut self, key: PublicKey, connected: bool) -> bool {
        let Some(peer) = self.peers.get_mut(&key) else { return false };
        peer.tick = ThisTick { offences: peer.tick.offences, ..ThisTick::default() };
        if std::mem::replace(&mut peer.connected, connected) != connected {
            let member = self.committee.index_of(&key);
            self.outbox.event(match member {
                Some(member) if connected => Event::PeerConnected(member),
                Some(member) => Event::PeerLost(member),
                None => Event::Guest { name: peer.name.clone(), connected },
            });
            match member {
                Some(member) if connected => _ = self.peers.connected.insert(member),
                Some(member) => self.peers.connected.remove(member),
                None => self.peers.sort(&self.committee),
            }
        }
        self.catch_up.reset(&key);
        true
    }

    pub(super) fn on_entered(&mut self, key: PublicKey) {
        if self
            .peers
            .get_mut(&key)
            .is_some_and(|peer| !std::mem::replace(&mut peer.tick.greeted, true))
        {
            self.greet(key);
        }
    }

    /// P5: sends a peer all that it may have missed.
    fn greet(&mut self, peer: PublicKey) {
        if !self.snapshots.is_empty() {
            self.send_offers(vec![peer]);
        }
        if !self.is_open() {
            return self.ask_about_epochs(vec![peer]);
        }
        match self.committee.index_of(&peer).filter(|_| self.me.is_some()) {
            Some(member) => {
                if let Some(vote) = self.votes.latest_below(member, View(u64::MAX)) {
                    self.show_own_vote(member, vote);
                }
                self.rebroadcast(member.into());
                self.spread_again_to(member);
            }
            None => self.outbox.send_to(
                vec![peer],
                Message::Certificates { highest: self.highest.clone(), ask: true },
            ),
        }
    }

    /// Once every `view_timeout`, whatever the chain does.
    pub(super) fn tick(&mut self) {
        let now = self.clock.elapsed();
        let last = *self.peers.last_tick.get_or_insert(now);
        if !self.clock.is_due(last + self.timing.view_timeout) {
            return;
        }
        self.peers.last_tick = Some(now);
        self.clock.wake_at(now + self.timing.view_timeout);
        self.peers.all.values_mut().for_each(|peer| peer.tick = ThisTick::default());
        if !self.is_open() {
            self.ask_about_epochs(self.peers.linked());
        } else if self.me.is_some() {
            self.spread_again();
        }
    }
}
