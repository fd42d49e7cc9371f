//! Learning of later committees, and helping peers to.

use std::sync::Arc;
use std::time::Duration;

use super::peers::Peers;
use super::roster::roster;
use crate::api::{Event, NodeError, Offence, Options};
use crate::chain::{ChainState, Checkpoint, CommitProof, Lineage};
use crate::committee::{Committee, CommitteeSpec, Terms};
use crate::crypto::Scheme;
use crate::io::{Message, Output, Query, Stored};
use crate::parts::common::{EpochConfig, Fault, Io, Links};
use crate::primitives::{Epoch, PublicKey};

pub(crate) struct Membership {
    key: PublicKey,
    options: Options,
    lineage: Arc<Lineage>,
    peers: Peers,
    last_tick: Option<Duration>,
    /// The epoch that this node's chain is in.
    config: EpochConfig,
    /// Whether this node has left the committee, and the new one may still need its blocks.
    is_leaving: bool,
}

impl Membership {
    pub fn new(
        key: PublicKey,
        options: Options,
        scheme: Scheme,
        lineage: Lineage,
        committee: Committee,
        io: &mut Io,
    ) -> Self {
        let config = EpochConfig::new(committee, &key, &options, scheme);
        let (lineage, peers) = (Arc::new(lineage), Peers::default());
        let mut membership =
            Self { key, options, lineage, peers, last_tick: None, config, is_leaving: false };
        membership.update_roster(io);
        membership
    }

    pub fn begin_epoch(&mut self, committee: Committee, root: &ChainState, io: &mut Io) {
        assert!(
            self.lineage.get(committee.epoch()) == Some(&committee),
            "only a proved epoch begins"
        );
        let config =
            EpochConfig::new(committee.clone(), &self.key, &self.options, self.config.scheme);
        self.is_leaving = config.me.is_none() && self.config.me.is_some();
        self.config = config;
        io.outbox.event(Event::EpochStarted { committee, height: root.block.height });
        self.update_roster(io);
    }

    pub fn config(&self) -> &EpochConfig {
        &self.config
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn lineage(&self) -> &Arc<Lineage> {
        &self.lineage
    }

    pub fn links(&self) -> &Links {
        self.peers.links()
    }

    /// Whether messages of `epoch` bear on this node's chain.
    pub fn is_in(&self, epoch: Epoch) -> bool {
        epoch == self.config.epoch() && self.lineage.origin().is_some()
    }

    /// Whether the epoch that its chain is in is, as far as it knows, the present one.
    pub fn is_open(&self) -> bool {
        self.is_in(self.lineage.latest().epoch())
    }

    /// The proof that the epoch that its chain is in has ended.
    pub fn end(&self) -> Option<&Arc<CommitProof>> {
        let epoch = self.config.epoch();
        self.lineage.end_of(epoch).filter(|_| self.is_in(epoch))
    }

    /// Whether this node is a member of the committee that its chain is in, or is heading for.
    pub fn is_validator(&self) -> bool {
        self.config.me.is_some() || self.lineage.newest().index_of(&self.key).is_some()
    }

    /// Tells whether the peer is on the roster.
    pub fn set_link(&mut self, peer: PublicKey, connected: bool, io: &mut Io) -> bool {
        self.peers.set_link(peer, connected, &self.config.committee, &mut io.outbox)
    }

    pub fn listens_to(&self, peer: &PublicKey) -> bool {
        self.peers.listens_to(peer)
    }

    pub fn blame(&mut self, peer: &PublicKey, offence: Offence, io: &mut Io) {
        self.peers.blame(peer, offence, &self.config.committee, &mut io.outbox);
    }

    pub fn offences(&self, peer: &PublicKey) -> u64 {
        self.peers.offences(peer)
    }

    /// Whether a peer that says that it has just entered the epoch is greeted, as it is once in a tick.
    pub fn may_greet(&mut self, peer: &PublicKey) -> bool {
        self.peers.grant(peer, |favours| &mut favours.greeted, Some(self.config.epoch()))
    }

    /// Tells whether a tick has come, as one does every `view_timeout` whatever the chain does.
    pub fn tick(&mut self, io: &mut Io) -> bool {
        let (last, interval) =
            (*self.last_tick.get_or_insert(io.now()), self.config.timing.view_timeout);
        if !io.clock.is_due(last + interval) {
            return false;
        }
        self.last_tick = Some(io.now());
        io.wake_in(interval);
        self.peers.tick();
        if !self.is_open() {
            self.ask_about_epochs(self.links().all.clone(), io);
        }
        true
    }

    /// E5: a leaver may stop once the new epoch has certified a result that covers the old one's end.
    pub fn on_durable(&mut self, state: &ChainState, io: &mut Io) {
        if state.result.height >= state.start && std::mem::take(&mut self.is_leaving) {
            io.outbox.event(Event::Retired);
        }
    }

    /// What a node asks while it knows that its chain is not in the present epoch.
    pub fn ask_about_epochs(&self, peers: Vec<PublicKey>, io: &mut Io) {
        if self.lineage.origin().is_none() {
            io.outbox.send_to(peers.clone(), Message::GetOrigin);
        }
        io.outbox.send_in(self.lineage.latest().epoch(), peers, Message::GetEnd);
    }

    /// E4: a message from a newer epoch prompts a request for the proof that this one ended.
    pub fn note_epoch(&mut self, from: PublicKey, epoch: Epoch, io: &mut Io) {
        if epoch > self.lineage.latest().epoch() {
            self.ask_for_end(from, io);
        }
    }

    /// E4: a message from an older epoch is answered with the proof that it ended, once in a tick.
    pub fn help_into_next_epoch(&mut self, peer: PublicKey, epoch: Epoch, io: &mut Io) {
        if self.lineage.end_of(epoch).is_some()
            && self.peers.grant(&peer, |favours| &mut favours.told, true)
        {
            self.serve_end(peer, epoch, io);
        }
    }

    pub fn serve_end(&self, peer: PublicKey, epoch: Epoch, io: &mut Io) {
        if let Some(proof) = self.lineage.end_of(epoch) {
            io.outbox.serve_in(peer, epoch, Query::Ready(Box::new(Message::End(proof.clone()))));
        }
    }

    pub fn serve_origin(&self, peer: PublicKey, io: &mut Io) {
        if let Some(origin) = self.lineage.origin() {
            let answer = Message::Origin(Box::new(origin.spec().clone()));
            io.outbox.serve(peer, Query::Ready(Box::new(answer)));
        }
    }

    pub fn on_end(
        &mut self,
        from: PublicKey,
        epoch: Epoch,
        proof: Arc<CommitProof>,
        io: &mut Io,
    ) -> Result<(), Fault> {
        let latest = self.lineage.latest();
        if epoch == latest.epoch() {
            let next =
                proof.verify_end(latest, self.config.scheme).map_err(|_| Offence::Certificate)?;
            self.extend(proof, next, io)?;
            // Epochs may have ended since, and this peer is the likeliest to know.
            self.ask_for_end(from, io);
        }
        Ok(())
    }

    /// This node's own certificates have decided the last block of the open epoch.
    pub fn on_own_end(&mut self, proof: CommitProof, io: &mut Io) -> Result<(), NodeError> {
        assert!(self.is_open(), "an epoch ends once");
        let next = proof.successor(&self.config.committee);
        let next = next.map_err(|error| NodeError::Internal(error.to_string()))?;
        self.extend(Arc::new(proof), next, io)
    }

    /// No proof leads back from a later committee to the first. So the first is the one that more
    /// than a third of a trusted committee names. Gives where the chain begins, once that is known.
    pub fn on_origin(
        &mut self,
        from: PublicKey,
        spec: CommitteeSpec,
        io: &mut Io,
    ) -> Result<Option<Checkpoint>, Fault> {
        if self.lineage.origin().is_some()
            || !self.peers.vouch(&from, Terms::of(&spec).id(), self.lineage.recent())
        {
            return Ok(None);
        }
        let origin = Committee::new(spec).ok().filter(|origin| origin.epoch() == Epoch(0));
        let origin = origin.ok_or(Offence::Malformed)?;
        Arc::make_mut(&mut self.lineage).set_origin(origin.clone()).map_err(NodeError::from)?;
        io.outbox.write_in(Epoch(0), Stored::Origin(Arc::new(origin.spec().clone())));
        Ok(Some(Checkpoint::at_genesis(&origin, ChainState::genesis(&origin))))
    }

    fn ask_for_end(&mut self, from: PublicKey, io: &mut Io) {
        let latest = self.lineage.latest().epoch();
        if self.peers.grant(&from, |favours| &mut favours.asked_for, Some(latest)) {
            io.outbox.send_in(latest, vec![from], Message::GetEnd);
        }
    }

    fn extend(
        &mut self,
        proof: Arc<CommitProof>,
        next: Committee,
        io: &mut Io,
    ) -> Result<(), NodeError> {
        let (epoch, was_open) = (self.lineage.latest().epoch(), self.is_open());
        Arc::make_mut(&mut self.lineage).extend(proof.clone(), next)?;
        if self.lineage.origin().is_some() {
            io.outbox.write_in(epoch, Stored::End(proof.clone()));
        }
        self.update_roster(io);
        if was_open && self.config.me.is_some() {
            // E4: the proof goes to all peers. Those with no link yet get it when they have one.
            io.outbox.send_in(epoch, self.links().all.clone(), Message::End(proof));
        }
        Ok(())
    }

    fn update_roster(&mut self, io: &mut Io) {
        let roster = roster(&self.lineage, &self.config.committee, &self.key, &self.options);
        self.peers.follow(&roster, &self.config.committee);
        io.outbox.push(Output::Roster(roster));
    }

    /// Sets the operator's `sign_without_record` without a restart.
    #[cfg(any(test, feature = "sim"))]
    pub fn sign_without_record(&mut self) {
        self.options.sign_without_record = true;
    }
}
