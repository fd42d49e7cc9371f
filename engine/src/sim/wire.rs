//! The virtual network.

use std::time::Duration;

use super::agenda::Happening;
use super::monitor::Property;
use super::{Signatures, Simulation};
use crate::message::Message;
use crate::replica::Input;
use crate::{Application, Members};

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
}

impl<A: Application> Simulation<A> {
    /// Sends what a host's replica asked to have sent, or what its faulty owner makes of that.
    pub(super) fn send(&mut self, from: usize, to: Members, message: Message) {
        if self.is_honest(from) {
            let monitor = &mut self.signed[self.hosts[from].validator.get()];
            let verdict = monitor.note(&self.forge, &message);
            self.judge(from, verdict);
            self.overhear(self.hosts[from].validator, &message);
            self.transmit(from, to, &message);
        } else {
            self.send_as_adversary(from, to, message);
        }
    }

    pub(crate) fn transmit(&mut self, from: usize, to: Members, message: &Message) {
        if self.signatures == Signatures::Real && self.is_honest(from) {
            let committee = &self.forge.committee;
            let read = Message::from_frame(committee, message.lane(), &message.to_frame(committee));
            if !matches!(&read, Ok(Some(read)) if read == message) {
                self.judge(
                    from,
                    Err((Property::NoFalseAlarm, format!("{message:?} reads as {read:?}"))),
                );
            }
        }
        let (sender, ambush) = (self.hosts[from].validator, self.ambush_delay(message));
        let twins = self.forge.committee.size()..self.hosts.len();
        let twins: Vec<_> = twins.filter(|twin| to.contains(self.hosts[*twin].validator)).collect();
        for receiver in to.iter().map(|validator| validator.get()).chain(twins) {
            if self.burn_fuse(from) {
                return;
            }
            self.traffic.messages += 1;
            self.traffic.newviews += u64::from(matches!(message, Message::NewView(_)));
            let link = *self.link(from, receiver);
            let extra =
                self.filter.as_mut().map_or(Some(Duration::ZERO), |f| f(from, receiver, message));
            let Some(extra) = extra.filter(|_| self.is_up(receiver) && !self.chance(link.loss))
            else {
                continue;
            };
            for _ in 0..=u8::from(self.chance(link.duplication)) {
                let at = self.now() + link.delay + ambush + extra + self.up_to(link.jitter);
                self.schedule(
                    receiver,
                    at,
                    Happening::Input(Input::Message(sender, message.clone())),
                );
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

    /// Tells `host` and everyone who is up that the links between them came up, or went down.
    pub(super) fn announce_links(&mut self, host: usize, up: bool) {
        let validator = self.hosts[host].validator;
        for other in 0..self.hosts.len() {
            let peer = self.hosts[other].validator;
            let twin_is_up =
                self.hosts.iter().any(|one| one.validator == validator && one.replica.is_some());
            if peer == validator || !self.is_up(other) || (!up && twin_is_up) {
                continue;
            }
            // At once on both sides, so that news of a link never overtakes older news of it.
            let news = if up { Input::Connected } else { Input::Disconnected };
            self.schedule(other, self.now(), Happening::Input(news(validator)));
            self.schedule(host, self.now(), Happening::Input(news(peer)));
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
