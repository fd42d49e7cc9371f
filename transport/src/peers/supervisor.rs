//! Keeps one task running for each peer that a roster lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::peers::peer::Peer;
use crate::state::context::Context;
use crate::state::registry::Registry;

/// Applies `change` unless the transport is closed, and then starts and ends the peers' tasks
/// to match the rosters.
pub(crate) fn change<T>(
    context: &Arc<Context>,
    change: impl FnOnce(&mut Registry) -> T,
) -> Option<T> {
    // Connections are dropped outside the registry's lock, which handshakes take inside QUIC's.
    let (mut result, mut gone, mut new) = (None, Vec::new(), Vec::new());
    context.registry.send_modify(|registry| {
        if registry.closed {
            return;
        }
        result = Some(change(registry));
        let mut listed = BTreeMap::new();
        for roster in registry.rosters() {
            for peer in roster.peers.iter().filter(|peer| peer.key != context.key) {
                *listed.entry(peer.key).or_insert(false) |=
                    roster.committee.index_of(&peer.key).is_some();
            }
        }
        registry.members = listed.values().filter(|member| **member).count();
        gone.extend(registry.peers.extract_if(.., |key, _| !listed.contains_key(key)));
        for key in listed.into_keys() {
            registry.peers.entry(key).or_insert_with(|| {
                let (handle, task) = Peer::create(context.clone(), key);
                new.push(task);
                handle
            });
        }
    });
    new.into_iter().for_each(|task| context.tasks.detached(task));
    result
}
