//! Puts a message on the links, and decides what becomes of each copy.

use std::time::Duration;

use super::state::Simulation;
use crate::api::{Application, WIRE_VERSION};
use crate::io::{Input, Message};
use crate::primitives::Members;
use crate::sim::monitor::Property;
use crate::sim::scheduler::Action;
use crate::sim::signing::Signatures;
use crate::sim::uplink::Frame;

impl<A: Application> Simulation<A> {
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
                self.record_verdict(
                    from,
                    Err((Property::NoFalseAlarm, format!("{message:?} reads as {read:?}"))),
                );
            }
        }
        let held_up = self.vote_delay(message);
        let twins = self.forge.signers.len()..self.hosts.len();
        let twins: Vec<_> = twins.filter(|twin| to.contains(self.hosts[*twin].validator)).collect();
        for receiver in to.iter().map(|number| number.get()).chain(twins) {
            if self.crashes_instead(from) {
                return;
            }
            self.traffic.messages += 1;
            self.traffic.newviews += u64::from(matches!(message, Message::NewView(_)));
            self.traffic.bytes += bytes * u64::from(is_checked);
            let is_linked = self.hosts[from].linked[receiver];
            self.hosts[from].bytes_sent[receiver][lane as usize] += bytes * u64::from(is_linked);
            let link = *self.link(from, receiver);
            let extra =
                self.filter.as_mut().map_or(Some(Duration::ZERO), |f| f(from, receiver, message));
            let Some(extra) = extra.filter(|_| is_linked && !self.chance(link.loss)) else {
                continue;
            };
            if self.is_honest(from)
                && self.is_honest(receiver)
                && let Some(copies) = &mut self.copies
            {
                copies.note(receiver, message);
            }
            for _ in 0..=u8::from(self.chance(link.duplication)) {
                let travel = link.delay + held_up + extra + self.up_to(link.jitter);
                let content = Input::Message(sender, epoch, message.clone());
                if self.hosts[from].uplink.limits(receiver) {
                    let frame = Frame { bytes, travel, content };
                    self.change_uplink(from, |uplink| uplink.push(receiver, lane, frame));
                } else {
                    self.schedule(receiver, self.now() + travel, Action::Input(content));
                }
            }
        }
    }

    /// Votes are held up when their QC would put a command in force: the one moment at which
    /// honest replicas can disagree about whose turn is next.
    fn vote_delay(&self, message: &Message) -> Duration {
        let Message::Vote(vote) = message else { return Duration::ZERO };
        let block =
            (!self.command_vote_delay.is_zero()).then(|| self.forge.block(&vote.block)).flatten();
        let parent = block.and_then(|block| self.forge.block(&block.parent()));
        self.command_vote_delay
            * u32::from(parent.is_some_and(|parent| !parent.commands.is_empty()))
    }
}
