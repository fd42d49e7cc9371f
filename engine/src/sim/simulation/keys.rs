//! Changing the peers and the keys of hosts.

use super::state::Simulation;
use crate::api::{Application, Peer};
use crate::io::Input;
use crate::primitives::PublicKey;
use crate::sim::scheduler::Action;

impl<A: Application> Simulation<A> {
    /// The public key of `host`.
    pub fn key(&self, host: usize) -> PublicKey {
        self.hosts[host].key
    }

    /// Replaces the peers of `host`, as `Node::set_peers` does, and for its later starts too.
    pub fn set_peers(&mut self, host: usize, peers: Vec<Peer>) {
        self.hosts[host].options.peers.clone_from(&peers);
        self.schedule(host, self.now(), Action::Input(Input::Peers(peers)));
    }

    /// Tells `host` that it holds the key of the host `heir`, as `Node::set_next_key` does.
    pub fn set_next_key(&mut self, host: usize, heir: usize) {
        self.schedule(host, self.now(), Action::Input(Input::NextKey(Some(self.key(heir)))));
    }

    /// Whether the application of `host` has had evidence of `epoch` against `key`.
    #[cfg(test)]
    pub(crate) fn has_convicted(&self, host: usize, epoch: crate::Epoch, key: PublicKey) -> bool {
        self.hosts[host].executor.application.convicted.contains(&(epoch, key))
    }

    /// Cuts the power of two hosts, and gives each the other's disk and application. A host has one key
    /// for good, so this is how a machine starts under another.
    pub fn swap_disks(&mut self, one: usize, other: usize) {
        self.crash(one);
        self.crash(other);
        self.note(|| format!("hosts {one} and {other} swap their disks"));
        let [one, other] = self.hosts.get_disjoint_mut([one, other]).expect("they are two hosts");
        std::mem::swap(&mut one.archive, &mut other.archive);
        std::mem::swap(&mut one.executor.application, &mut other.executor.application);
    }
}
