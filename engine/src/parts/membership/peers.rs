//! Who is on the roster, who is connected, and what counts against each.

use std::collections::BTreeMap;

use crate::api::{Event, Offence, Roster};
use crate::chain::Lineage;
use crate::committee::Committee;
use crate::io::Outbox;
use crate::parts::common::Links;
use crate::primitives::{Digest, Epoch, PublicKey};

/// After this many offences in one tick, a peer is ignored until the next. That bounds the
/// signature checks that it can waste.
const OFFENCES_PER_TICK: u32 = 16;

#[derive(Default)]
pub(super) struct Peers {
    all: BTreeMap<PublicKey, Peer>,
    links: Links,
}

#[derive(Default)]
struct Peer {
    name: String,
    connected: bool,
    offences: u64,
    /// Whether it may not read this epoch.
    has_left: bool,
    /// What it last told of the past: an id, and the hash of all that came with it.
    told: Option<(Digest, Digest)>,
    recent_offences: u32,
    favours: Favours,
}

/// What a peer has had in this tick, and does not get twice.
#[derive(Default)]
pub(super) struct Favours {
    /// The epoch in which it was greeted on request.
    pub greeted: Option<Epoch>,
    /// The last epoch whose end it was asked for.
    pub asked_for: Option<Epoch>,
    /// Whether it was sent the end of an epoch, or the proof of the handover, unasked.
    pub told: bool,
}

impl Peers {
    pub fn links(&self) -> &Links {
        &self.links
    }

    /// Keeps what it knows of those who stay. `readers` tells of each whether it may read this epoch.
    pub fn follow(&mut self, roster: &Roster, committee: &Committee, readers: Vec<bool>) {
        let mut known = std::mem::take(&mut self.all);
        for (listed, may_read) in roster.peers.iter().zip(readers) {
            let peer = known.remove(&listed.key).unwrap_or_default();
            self.all.insert(
                listed.key,
                Peer { name: listed.name.clone(), has_left: !may_read, ..peer },
            );
        }
        self.update_links(committee);
    }

    /// Tells whether the peer is on the roster.
    pub fn set_link(
        &mut self,
        key: PublicKey,
        connected: bool,
        committee: &Committee,
        outbox: &mut Outbox,
    ) -> bool {
        let Some(peer) = self.all.get_mut(&key) else { return false };
        peer.favours = Favours::default();
        if std::mem::replace(&mut peer.connected, connected) != connected {
            outbox.event(match committee.index_of(&key) {
                Some(member) if connected => Event::PeerConnected(member),
                Some(member) => Event::PeerLost(member),
                None => Event::Guest { name: peer.name.clone(), connected },
            });
            self.update_links(committee);
        }
        true
    }

    pub fn blame(
        &mut self,
        key: &PublicKey,
        offence: Offence,
        committee: &Committee,
        outbox: &mut Outbox,
    ) {
        let Some(peer) = self.all.get_mut(key) else { return };
        peer.offences += 1;
        peer.recent_offences = peer.recent_offences.saturating_add(1);
        let count = peer.offences;
        if count.is_power_of_two() {
            outbox.event(match committee.index_of(key) {
                Some(peer) => Event::BadMessage { peer, offence, count },
                None => {
                    Event::BadGuestMessage { name: peer.name.clone(), key: *key, offence, count }
                }
            });
        }
    }

    pub fn offences(&self, key: &PublicKey) -> u64 {
        self.all.get(key).map_or(0, |peer| peer.offences)
    }

    pub fn listens_to(&self, key: &PublicKey) -> bool {
        self.all.get(key).is_some_and(|peer| peer.recent_offences < OFFENCES_PER_TICK)
    }

    /// Sets one of a peer's favours, and tells whether that changed it.
    pub fn grant<T: Copy + PartialEq>(
        &mut self,
        key: &PublicKey,
        favour: fn(&mut Favours) -> &mut T,
        value: T,
    ) -> bool {
        self.all
            .get_mut(key)
            .is_some_and(|peer| std::mem::replace(favour(&mut peer.favours), value) != value)
    }

    pub fn tick(&mut self) {
        for peer in self.all.values_mut() {
            (peer.recent_offences, peer.favours) = (0, Favours::default());
        }
    }

    /// Notes what a peer tells of the past.
    pub fn note_told(&mut self, key: &PublicKey, id: Digest, whole: Digest) {
        self.all.entry(*key).and_modify(|peer| peer.told = Some((id, whole)));
    }

    /// Whether those whose word `agrees` hold over a third of a committee that the lineage trusts.
    pub fn vouch(&self, lineage: &Lineage, agrees: impl Fn(Digest, Digest) -> bool) -> bool {
        let told = |key: &PublicKey| self.all.get(key).and_then(|peer| peer.told);
        lineage
            .recent()
            .any(|one| one.vouches(|key| told(key).is_some_and(|(id, whole)| agrees(id, whole))))
    }

    /// Those with a link who may not read this epoch.
    pub fn leavers(&self) -> Vec<PublicKey> {
        self.links.all.iter().filter(|key| self.all[key].has_left).copied().collect()
    }

    fn update_links(&mut self, committee: &Committee) {
        let all: Vec<_> =
            self.all.iter().filter(|(_, peer)| peer.connected).map(|(key, _)| *key).collect();
        let members = all.iter().filter_map(|key| committee.index_of(key)).collect();
        let follows =
            |key: &&PublicKey| committee.index_of(key).is_none() && !self.all[key].has_left;
        let followers = all.iter().filter(follows).copied().collect();
        let is_left_out = |key| self.all.get(key).is_some_and(|peer: &Peer| peer.has_left);
        let mut keys = committee.spec().validators.iter().map(|member| &member.key);
        assert!(!keys.any(is_left_out), "every member may read its own epoch");
        self.links = Links { all, members, followers };
    }
}
