//! Whom a node links with.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{Lane, Options, Peer, Roster};
use crate::chain::Lineage;
use crate::committee::{Committee, Validator};
use crate::primitives::{Epoch, PublicKey};

/// Those who may read the chain without being members.
#[derive(Default)]
pub(super) struct Guests {
    pub of_application: Vec<Peer>,
    keys: BTreeSet<PublicKey>,
}

impl Guests {
    /// E8: no list admits a key that a member has given up, since it may have leaked.
    pub fn update(&mut self, lineage: &Lineage, options: &Options) {
        let (listed, replaced) =
            (options.peers.iter().chain(&self.of_application), lineage.replaced_keys());
        self.keys = listed.map(|peer| peer.key).filter(|key| !replaced.contains(key)).collect();
    }

    pub fn has(&self, key: &PublicKey) -> bool {
        self.keys.contains(key)
    }
}

/// Whom a node must link with while its chain is in the epoch of `current` and has `named` some for
/// the next. Those who left with the latest change are admitted if it `admits_leavers`, and are not
/// dialled.
pub(super) fn roster<'a>(
    lineage: &'a Lineage,
    current: &'a Committee,
    (named, guests): (impl Iterator<Item = &'a Validator>, &Guests),
    admits_leavers: bool,
    own_keys: &[PublicKey],
    options: &Options,
) -> Roster {
    let (latest, newest) = (lineage.latest(), lineage.newest());
    let members = |committee: &'a Committee| &committee.spec().validators;
    let admitted = lineage.before(latest).filter(|_| admits_leavers).into_iter().flat_map(members);
    let dialled = [current, latest, newest].into_iter().flat_map(members).chain(named);
    let mut peers = BTreeMap::new();
    for (one, dial) in admitted.map(|one| (one, false)).chain(dialled.map(|one| (one, true))) {
        let address = dial.then(|| address_of(one, options).clone());
        peers.insert(one.key, Peer { name: one.name.clone(), key: one.key, address });
    }
    for peer in options.peers.iter().filter(|peer| guests.has(&peer.key)) {
        let listed = peers.entry(peer.key).or_insert_with(|| peer.clone());
        listed.address = peer.address.clone().or(listed.address.take());
    }
    // The application changes nothing about one who is listed anyway.
    for guest in guests.of_application.iter().filter(|guest| guests.has(&guest.key)) {
        peers.entry(guest.key).or_insert_with(|| guest.clone());
    }
    peers.retain(|key, _| !own_keys.contains(key));
    let limit = |lane: Lane| {
        let limits = lineage.all().iter().map(|one| lane.max_frame_bytes(one));
        limits.fold(lane.max_frame_bytes(newest), usize::max)
    };
    Roster {
        committee: newest.clone(),
        peers: peers.into_values().collect(),
        max_frame_bytes: Lane::ALL.map(limit),
    }
}

/// Where this node dials a member. Its own settings come before the committee's.
pub(super) fn address_of<'a>(member: &'a Validator, options: &'a Options) -> &'a String {
    let listed = options.peers.iter().filter(|peer| peer.key == member.key);
    let own = listed.filter_map(|peer| peer.address.as_ref()).next_back();
    own.or(options.addresses.get(&member.name)).unwrap_or(&member.address)
}

/// Whether `key` is a member in `epoch` or later.
pub(super) fn is_member_since(lineage: &Lineage, key: &PublicKey, epoch: Epoch) -> bool {
    let since = lineage.all().iter().rev().take_while(|one| one.epoch() >= epoch);
    let mut committees = [lineage.newest(), lineage.latest()].into_iter().chain(since);
    committees.any(|one| one.index_of(key).is_some())
}
