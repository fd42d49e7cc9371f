//! Links to the other validators, and what counts against them.

use super::Replica;
use crate::{Committee, Event, Members, Offence, ValidatorIndex, View};

/// After this many offences in one tick, a peer is ignored until the next. That bounds the
/// signature checks that it can waste.
const OFFENCES_PER_TICK: u32 = 16;

pub(super) struct Peers {
    all: Members,
    connected: Members,
    rows: Vec<Peer>,
}

#[derive(Clone, Default)]
struct Peer {
    offences: u64,
    offences_this_tick: u32,
    /// The latest view in which it has claimed to be.
    view: View,
}

impl Peers {
    pub fn new(committee: Committee, me: ValidatorIndex) -> Self {
        let all = committee.indexes().collect::<Members>().without(me);
        Self { all, connected: Members::default(), rows: vec![Peer::default(); committee.size()] }
    }

    pub fn all(&self) -> Members {
        self.all
    }

    pub fn connected(&self) -> Members {
        self.connected
    }

    pub fn offences(&self, peer: ValidatorIndex) -> u64 {
        self.rows[peer.get()].offences
    }

    pub fn is_muted(&self, peer: ValidatorIndex) -> bool {
        self.rows[peer.get()].offences_this_tick >= OFFENCES_PER_TICK
    }

    pub fn unmute_all(&mut self) {
        self.rows.iter_mut().for_each(|peer| peer.offences_this_tick = 0);
    }

    pub fn note_view(&mut self, peer: ValidatorIndex, view: View) {
        let seen = &mut self.rows[peer.get()].view;
        *seen = view.max(*seen);
    }

    pub fn seen_after(&self, view: View) -> Members {
        self.all.iter().filter(|peer| self.rows[peer.get()].view > view).collect()
    }
}

impl Replica {
    pub(super) fn blame(&mut self, peer: ValidatorIndex, offence: Offence) {
        let row = &mut self.peers.rows[peer.get()];
        row.offences += 1;
        row.offences_this_tick = row.offences_this_tick.saturating_add(1);
        if row.offences.is_power_of_two() {
            self.outbox.event(Event::BadMessage { peer, offence, count: row.offences });
        }
    }

    pub(super) fn on_connected(&mut self, peer: ValidatorIndex) {
        if self.peers.connected.insert(peer) {
            self.outbox.event(Event::PeerConnected(peer));
        }
        self.catch_up.reset(peer);
        self.pool.forget_reports_of(peer);
        self.rebroadcast(peer.into());
        self.spread_again_to(peer);
    }

    pub(super) fn on_disconnected(&mut self, peer: ValidatorIndex) {
        if self.peers.connected.contains(peer) {
            self.peers.connected.remove(peer);
            self.catch_up.reset(peer);
            self.outbox.event(Event::PeerLost(peer));
        }
    }
}
