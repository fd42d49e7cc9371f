//! Shows the monitors what the hosts write and report.

use std::time::Duration;

use super::state::Simulation;
use crate::api::{Application, Event};
use crate::io::{Input, Message, Stored, TaskDone};
use crate::primitives::{Epoch, PublicKey, View};
use crate::sim::host::START;
use crate::sim::monitor::{Property, Verdict, require};
use crate::types::Block;

impl<A: Application> Simulation<A> {
    pub(super) fn observe_write(&mut self, host: usize, epoch: Epoch, item: &Stored) -> Verdict {
        self.forge.select(epoch);
        let me = self.forge.committee.index_of(&self.hosts[host].key);
        match item {
            Stored::Block(block) => {
                // Only its leader stores a block that nobody has seen.
                let is_own = self.forge.block(&block.reference()).is_none();
                self.forge.learn(block);
                self.observe_justify(host, block)?;
                if is_own {
                    self.note_bait(block);
                    self.observe_time(block)?;
                }
            }
            _ if !self.is_honest(host) => {}
            Stored::Voting(record) => {
                if let Some((me, block)) = me.zip(record.voted_for) {
                    self.chain.note_vote(epoch, me, block);
                }
            }
            Stored::Batch(batch) if Some(batch.author()) == me => {
                self.submissions.note_sealed(host, batch)
            }
            Stored::Commit(commit) => {
                self.note(|| {
                    format!("host {host} commits {:?} in epoch {epoch}", commit.state.block)
                });
                let faulty = self.forge.members(self.faulty);
                if let Some(first) = self.chain.note_commit(&self.forge, faulty, commit)? {
                    for batch in &first.block.payload {
                        self.submissions.note_ordered(batch, first.height())?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A block's id does not cover its justify's signatures. The faulty spoil them all, so one tells.
    fn observe_justify(&self, host: usize, block: &Block) -> Verdict {
        let qc = &block.certificates.qc;
        let first =
            qc.signers.iter().next().map(|voter| self.forge.vote(voter, qc.block).signature);
        let holds =
            first == qc.signatures.first().copied() && (first.is_some() || qc.view().0 == 0);
        require(holds || !self.is_honest(host), Property::Agreement, || {
            format!("it stores {:?} with a false justify", block.reference())
        })
    }

    fn observe_time(&self, block: &Block) -> Verdict {
        let now = START + self.now().as_millis() as u64;
        let error = Duration::from_millis(block.timestamp.0.abs_diff(now));
        require(self.clock_error.is_none_or(|most| error <= most), Property::TrueTime, || {
            format!("its timestamp for view {} is wrong by {error:?}", block.view)
        })
    }

    /// The sender, if this is a consensus message of a faulty one.
    pub(super) fn suspect(&self, input: &Input) -> Option<PublicKey> {
        let Input::Message(
            peer,
            _,
            Message::Proposal(_)
            | Message::Vote(_)
            | Message::NewView(_)
            | Message::Certificates { .. },
        ) = input
        else {
            return None;
        };
        (!self.faulty.is_empty() && self.faulty.contains(self.forge.number_of(peer)))
            .then_some(*peer)
    }

    /// A message of `peer` has been handled, and the replica's work stood at `before`.
    pub(super) fn observe_work(
        &mut self,
        index: usize,
        peer: PublicKey,
        before: (u64, (View, View)),
    ) -> Verdict {
        let now = self.now();
        let host = &mut self.hosts[index];
        let replica = host.replica.as_mut().expect("it has just handled a message");
        let ((checks, progress), committee) = (replica.work(), replica.committee());
        let wasted = if progress == before.1 { checks - before.0 } else { 0 };
        let window = host.options.timing(&committee.spec().timing).view_timeout / 2;
        let monitor = host.wasted.entry((committee.epoch(), peer)).or_default();
        monitor.note(wasted, (progress.0, committee.size()), now, window)
    }

    pub(super) fn observe_input(&self, host: usize, input: &Input) -> Verdict {
        let is_dropped = matches!(input, Input::TaskDone(TaskDone::Certified(None)));
        require(!is_dropped || self.damaged(host) > 0, Property::Pruning, || {
            "it drops a snapshot that is endorsed".into()
        })
    }

    pub(super) fn observe_event(&mut self, index: usize, event: &Event) -> Verdict {
        let host = &mut self.hosts[index];
        let accused = match event {
            Event::BadMessage { peer, .. } => host.committee.validator(*peer).key,
            Event::BadGuestMessage { key, .. } => *key,
            Event::Equivocation(evidence) | Event::LateEquivocation { evidence, .. } => {
                let committee = match event {
                    Event::LateEquivocation { committee, .. } => committee,
                    _ => &host.committee,
                };
                let key = committee.validator(evidence.offender).key;
                host.caught.insert((committee.epoch(), key));
                key
            }
            Event::UnknownSignature | Event::KeyInUse if !host.is_from_backup => host.key,
            Event::EpochStarted { committee, .. } => {
                host.committee = committee.clone();
                return Ok(());
            }
            _ => return Ok(()),
        };
        require(
            self.faulty.contains(self.forge.number_of(&accused)),
            Property::NoFalseAlarm,
            || format!("{event:?}"),
        )
    }
}
