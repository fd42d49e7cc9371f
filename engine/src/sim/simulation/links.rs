//! The links between hosts: their conditions, their queues, and when they are up.

use super::state::Simulation;
use crate::api::{Application, Lane};
use crate::io::Input;
use crate::sim::scheduler::Action;
use crate::sim::setup::Link;
use crate::sim::uplink::{Sent, Uplink};

impl<A: Application> Simulation<A> {
    /// The link from one host to another.
    pub fn link(&mut self, from: usize, to: usize) -> &mut Link {
        &mut self.links[from * self.hosts.len() + to]
    }

    /// Changes every link. `change` gets the sending host, the receiving host and their link.
    pub fn change_links(&mut self, mut change: impl FnMut(usize, usize, &mut Link)) {
        let hosts = self.hosts.len();
        for (place, link) in self.links.iter_mut().enumerate() {
            change(place / hosts, place % hosts, link);
        }
    }

    /// Limits the link from one host to another to so many bits a second, or lifts its limit.
    ///
    /// Frames then wait in a bounded queue for each [`Lane`], and arrive in their lane's order.
    /// Consensus frames go first, and the other two lanes share the rest equally. What waits is
    /// lost if either host crashes. Only frames count, and not the headers of packets.
    pub fn set_bandwidth(&mut self, from: usize, to: usize, bits_per_second: Option<u64>) {
        assert!(to < self.hosts(), "there is no host {to}");
        self.change_uplink(from, |uplink| uplink.set_bandwidth(Some(to), bits_per_second));
    }

    /// As [`set_bandwidth`](Self::set_bandwidth), for all links from `host` together.
    pub fn set_uplink(&mut self, host: usize, bits_per_second: Option<u64>) {
        self.change_uplink(host, |uplink| uplink.set_bandwidth(None, bits_per_second));
    }

    /// The size of the frames that one host has sent to another on `lane` while they had a link,
    /// whatever became of them.
    pub fn bytes_sent(&self, from: usize, to: usize, lane: Lane) -> u64 {
        self.hosts[from].bytes_sent[to][lane as usize]
    }

    /// The bytes that have arrived over a link while its bandwidth was limited. Those of a frame
    /// that is still arriving count too.
    pub fn bytes_arrived(&self, from: usize, to: usize, lane: Lane) -> u64 {
        self.hosts[from].uplink.arrived(to, lane, self.now())
    }

    /// Brings the uplink of `from` up to the present, and then changes it.
    pub(super) fn change_uplink(&mut self, from: usize, change: impl FnOnce(&mut Uplink<Input>)) {
        let now = self.now();
        for sent in self.hosts[from].uplink.advance(now) {
            let (host, at, input) = match sent {
                Sent::Frame { to, arrival, content } => (to, arrival, content),
                Sent::Drained { to } => (from, now, Input::Connected(self.hosts[to].key)),
            };
            self.schedule(host, at, Action::Input(input));
        }
        change(&mut self.hosts[from].uplink);
        if let Some(at) = self.hosts[from].uplink.next_wake() {
            self.schedule(from, at, Action::Transmit);
        }
    }

    /// Keeps two hosts from linking with each other, or lets all link again.
    #[cfg(test)]
    pub(crate) fn keep_apart(&mut self, pair: Option<[usize; 2]>) {
        self.apart = pair;
        (0..self.hosts.len()).for_each(|host| self.update_links(host));
    }

    /// Two hosts have a link while both are up, each is on the other's roster, and one can dial.
    pub(super) fn update_links(&mut self, host: usize) {
        for other in 0..self.hosts.len() {
            let dials = |from: usize, to: usize| {
                self.hosts[from]
                    .roster
                    .get(&self.hosts[to].key)
                    .copied()
                    .filter(|_| self.is_up(from) && self.apart != Some([from, to]))
            };
            let up =
                dials(host, other).zip(dials(other, host)).is_some_and(|(one, other)| one || other);
            if self.hosts[host].linked[other] == up {
                continue;
            }
            for (near, far) in [(host, other), (other, host)] {
                self.hosts[near].linked[far] = up;
                if !up {
                    self.change_uplink(near, |uplink| uplink.disconnect(far));
                }
                let key = self.hosts[far].key;
                let twin_stays = (0..self.hosts.len())
                    .any(|twin| self.hosts[near].linked[twin] && self.hosts[twin].key == key);
                // At once on both sides, so that news of a link never overtakes older news of it.
                if up || !twin_stays {
                    let news = if up { Input::Connected } else { Input::Disconnected };
                    self.schedule(near, self.now(), Action::Input(news(key)));
                }
            }
        }
    }
}
