//! Whom a node links with.

use std::collections::BTreeMap;

use crate::api::{Lane, Options, Peer, Roster};
use crate::chain::Lineage;
use crate::committee::Committee;
use crate::primitives::{Epoch, PublicKey};

/// Whom a node must link with while its chain is in the epoch of `current`. Those who left with the
/// latest change are admitted if it `admits_leavers`, and are not dialled.
pub(super) fn roster(
    lineage: &Lineage,
    current: &Committee,
    admits_leavers: bool,
    me: &PublicKey,
    options: &Options,
) -> Roster {
    let (latest, newest) = (lineage.latest(), lineage.newest());
    let admitted =
        lineage.before(latest).filter(|_| admits_leavers).map(|one| (one, false)).into_iter();
    let mut peers = BTreeMap::new();
    for (committee, dial) in admitted.chain([current, latest, newest].map(|one| (one, true))) {
        for one in &committee.spec().validators {
            let address = options.addresses.get(&one.name).unwrap_or(&one.address);
            let address = dial.then(|| address.clone());
            peers.insert(one.key, Peer { name: one.name.clone(), key: one.key, address });
        }
    }
    for peer in &options.peers {
        let listed = peers.entry(peer.key).or_insert_with(|| peer.clone());
        listed.address = peer.address.clone().or(listed.address.take());
    }
    peers.remove(me);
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

/// Whether `key` may be given anything of `epoch`: it is a member then or later, or is listed as a peer.
pub(super) fn may_read(
    lineage: &Lineage,
    options: &Options,
    key: &PublicKey,
    epoch: Epoch,
) -> bool {
    let since = lineage.all().iter().rev().take_while(|one| one.epoch() >= epoch);
    let mut committees = [lineage.newest(), lineage.latest()].into_iter().chain(since);
    committees.any(|one| one.index_of(key).is_some())
        || options.peers.iter().any(|one| one.key == *key)
}
