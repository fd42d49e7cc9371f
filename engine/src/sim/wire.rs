//! The virtual network.

use std::time::Duration;

use super::agenda::Happening;
use super::monitor::Property;
use super::uplink::{Frame, Sent, Uplink};
use super::{Signatures, Simulation};
use crate::api::{Application, Lane, WIRE_VERSION};
use crate::io::{Input, Message};
use crate::primitives::{Epoch, Members, PublicKey};

/// Decides a message's fate by its sender's host, its receiver's host and its content: `None`
/// drops it, and a duration is added to its delay.
pub(crate) type Filter = Box<dyn FnMut(usize, usize, &Message) -> Option<Duration>>;

/// What has been sent, counted once for each receiver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// All messages.
    pub messages: u64,
    /// The NEWVIEWs among them.
    pub newviews: u64,
    /// The size of their frames. It is counted only with [`Signatures::Real`].
    pub bytes: u64,
}

impl<A: Application> Simulation<A> {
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

    /// The size of the frames that one host has sent to another on `lane`, whatever became of them.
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
            self.schedule(host, at, Happening::Input(input));
        }
        change(&mut self.hosts[from].uplink);
        if let Some(at) = self.hosts[from].uplink.next_wake() {
            self.schedule(from, at, Happening::Transmit);
        }
    }

    /// Sends what a host's replica asked to have sent, or what its faulty owner makes of that.
    pub(super) fn send(&mut self, from: usize, to: &[PublicKey], epoch: Epoch, message: Message) {
        self.forge.select(epoch);
        let to = to.iter().map(|key| self.forge.number_of(key)).collect();
        if self.is_honest(from) {
            let monitor = self.signed.entry((self.hosts[from].validator, epoch)).or_default();
            let verdict = monitor.note(&self.forge, &message);
            self.judge(from, verdict);
            self.overhear(from, &message);
            self.transmit(from, to, &message);
        } else {
            self.send_as_adversary(from, to, message);
        }
    }

    /// Sends in the forge's epoch. `to` holds the numbers of keys, which in epoch 0 are the indexes.
    pub(crate) fn transmit(&mut self, from: usize, to: Members, message: &Message) {
        let (epoch, sender) = (self.forge.epoch, self.hosts[from].key);
        let (lane, is_real) = (message.lane(), self.signatures == Signatures::Real);
        let is_checked = is_real && self.is_honest(from);
        let bytes = borsh::object_length(&(WIRE_VERSION, epoch, message));
        let bytes = bytes.expect("a message can be encoded") as u64;
        if is_checked {
            let frame = message.to_frame(epoch);
            let read = Message::from_frame(lane, &frame);
            let fits = frame.len() <= lane.max_frame_bytes(&self.forge.committee);
            if !fits || !matches!(&read, Ok((_, read)) if read == message) {
                self.judge(
                    from,
                    Err((Property::NoFalseAlarm, format!("{message:?} reads as {read:?}"))),
                );
            }
        }
        let ambush = self.ambush_delay(message);
        let twins = self.forge.signers.len()..self.hosts.len();
        let twins: Vec<_> = twins.filter(|twin| to.contains(self.hosts[*twin].validator)).collect();
        for receiver in to.iter().map(|number| number.get()).chain(twins) {
            if self.burn_fuse(from) {
                return;
            }
            self.traffic.messages += 1;
            self.traffic.newviews += u64::from(matches!(message, Message::NewView(_)));
            self.traffic.bytes += bytes * u64::from(is_checked);
            self.hosts[from].bytes_sent[receiver][lane as usize] += bytes;
            let link = *self.link(from, receiver);
            let extra =
                self.filter.as_mut().map_or(Some(Duration::ZERO), |f| f(from, receiver, message));
            let Some(extra) =
                extra.filter(|_| self.hosts[from].linked[receiver] && !self.chance(link.loss))
            else {
                continue;
            };
            for _ in 0..=u8::from(self.chance(link.duplication)) {
                let travel = link.delay + ambush + extra + self.up_to(link.jitter);
                let content = Input::Message(sender, epoch, message.clone());
                if self.hosts[from].uplink.limits(receiver) {
                    let frame = Frame { bytes, travel, content };
                    self.change_uplink(from, |uplink| uplink.push(receiver, lane, frame));
                } else {
                    self.schedule(receiver, self.now() + travel, Happening::Input(content));
                }
            }
        }
    }

    /// Votes are held up when their QC would put a command in force: the one moment at which
    /// honest replicas can disagree about whose turn is next.
    fn ambush_delay(&self, message: &Message) -> Duration {
        let Message::Vote(vote) = message else { return Duration::ZERO };
        let block = (!self.ambush.is_zero()).then(|| self.forge.block(&vote.block)).flatten();
        let parent = block.and_then(|block| self.forge.block(&block.parent()));
        self.ambush * u32::from(parent.is_some_and(|parent| !parent.commands.is_empty()))
    }

    /// Two hosts have a link while both are up, each is on the other's roster, and one can dial.
    pub(super) fn update_links(&mut self, host: usize) {
        for other in 0..self.hosts.len() {
            let dials = |from: usize, to: usize| {
                self.hosts[from]
                    .roster
                    .get(&self.hosts[to].key)
                    .copied()
                    .filter(|_| self.is_up(from))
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
                    self.schedule(near, self.now(), Happening::Input(news(key)));
                }
            }
        }
    }

    pub(super) fn chance(&mut self, probability: f32) -> bool {
        probability > 0.0 && self.rng.f32() < probability
    }

    pub(super) fn up_to(&mut self, most: Duration) -> Duration {
        if most.is_zero() {
            most
        } else {
            Duration::from_micros(self.rng.u64(..=most.as_micros() as u64))
        }
    }
}
