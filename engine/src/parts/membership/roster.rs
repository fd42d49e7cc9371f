//! Whom a node links with.

use std::collections::BTreeMap;

use crate::api::{Lane, Options, Peer, Roster};
use crate::chain::Lineage;
use crate::committee::Committee;
use crate::primitives::{Epoch, PublicKey};

/// Whom a node must link with while its chain is in the epoch of `current`.
pub(super) fn roster(
    lineage: &Lineage,
    current: &Committee,
    me: &PublicKey,
    options: &Options,
) -> Roster {
    let (latest, newest) = (lineage.latest(), lineage.newest());
    // Leavers may connect for one more epoch, to hand over and to learn that they have (E5).
    let before = |one: &Committee| lineage.get(Epoch(one.epoch().0.checked_sub(1)?));
    let admitted = [current, latest].into_iter().filter_map(before).map(|one| (one, false));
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
