//! Learning of later committees, and helping peers to.

use std::sync::Arc;
use std::time::Duration;

use super::change::Change;
use super::handover::Handover;
use super::origin::covered_by_id;
use super::peers::Peers;
use super::roster::{Guests, is_member_since, roster};
use crate::api::{Event, NodeError, Offence, Options, Peer, PendingChange};
use crate::chain::{
    ChainState, Checkpoint, CommitProof, Committed, Lineage, NextCommittee, ResultProof,
};
use crate::committee::{Committee, CommitteeSpec, Terms};
use crate::crypto::Scheme;
use crate::io::{ChangeReport, Message, Output, Query, Stored};
use crate::parts::common::{EpochConfig, Fault, Io, Links};
use crate::primitives::{Epoch, PublicKey};
use crate::types::ExecutionResult;

pub(crate) struct Membership {
    key: PublicKey,
    /// Whether the store is still that of an earlier key.
    is_store_lent: bool,
    /// The key that its host holds in order to go on under it (E8).
    next_key: Option<PublicKey>,
    options: Options,
    guests: Guests,
    lineage: Arc<Lineage>,
    peers: Peers,
    last_tick: Option<Duration>,
    /// The epoch that this node's chain is in.
    config: EpochConfig,
    handover: Handover,
    change: Change,
    /// The first epoch whose end is not stored, since it may be of another history (S7).
    deferred: Option<Epoch>,
}

impl Membership {
    /// For a node whose chain stands at `root`, in the epoch of `committee`.
    pub fn new(
        (key, owns_store): (PublicKey, bool),
        options: Options,
        scheme: Scheme,
        lineage: Lineage,
        (committee, root): (Committee, &ChainState),
        io: &mut Io,
    ) -> Self {
        assert!(lineage.get(committee.epoch()) == Some(&committee), "its epoch is a known one");
        let config = EpochConfig::new(committee, &key, &options, scheme);
        let handover = Handover::new(root, has_left(&lineage, &config, &key));
        let (lineage, peers, change) =
            (Arc::new(lineage), Peers::default(), Change::new(key, config.clone()));
        let mut membership = Self {
            key,
            is_store_lent: !owns_store,
            next_key: None,
            options,
            guests: Guests::default(),
            lineage,
            peers,
            last_tick: None,
            config,
            handover,
            change,
            deferred: None,
        };
        membership.update_roster(io);
        membership
    }

    pub fn begin_epoch(&mut self, committee: Committee, root: &ChainState, io: &mut Io) {
        assert!(
            self.lineage.get(committee.epoch()) == Some(&committee),
            "only a proved epoch begins"
        );
        self.config =
            EpochConfig::new(committee.clone(), &self.key, &self.options, self.config.scheme);
        self.handover = Handover::new(root, has_left(&self.lineage, &self.config, &self.key));
        self.change = Change::new(self.key, self.config.clone());
        io.outbox.event(Event::EpochStarted { committee, height: root.block.height });
        self.update_roster(io);
    }

    pub fn config(&self) -> &EpochConfig {
        &self.config
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// This node's.
    pub fn key(&self) -> &PublicKey {
        &self.key
    }

    pub fn lineage(&self) -> &Arc<Lineage> {
        &self.lineage
    }

    pub fn links(&self) -> &Links {
        self.peers.links()
    }

    /// Whether messages of `epoch` bear on this node's chain.
    pub fn is_in(&self, epoch: Epoch) -> bool {
        epoch == self.config.epoch() && self.lineage.is_whole()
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

    /// Replaces the operator's peers.
    pub fn set_peers(&mut self, peers: Vec<Peer>, io: &mut Io) {
        self.options.peers = peers;
        self.update_roster(io);
    }

    /// Replaces the application's peers.
    pub fn set_guests(&mut self, guests: Vec<Peer>, io: &mut Io) {
        self.guests.of_application = guests;
        self.update_roster(io);
    }

    pub fn set_next_key(&mut self, key: Option<PublicKey>, io: &mut Io) {
        self.next_key = key;
        self.update_roster(io);
    }

    /// Tells whether the peer is on the roster.
    pub fn set_link(&mut self, peer: PublicKey, connected: bool, io: &mut Io) -> bool {
        self.change.on_link(&peer);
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
        let last = self.last_tick.get_or_insert(io.now());
        if !io.clock.recurs(last, self.config.timing.view_timeout, !self.config.is_large()) {
            return false;
        }
        self.peers.tick();
        self.change.tick();
        if self.handover.expire(io.now()) {
            self.update_roster(io);
        }
        if !self.is_open() {
            self.ask_about_epochs(self.links().all.clone(), io);
        }
        true
    }

    /// Whether `peer` may be given anything of `epoch`.
    pub fn may_read(&self, peer: &PublicKey, epoch: Epoch) -> bool {
        is_member_since(&self.lineage, peer, epoch)
            || self.change.members().any(|member| member.key == *peer)
            || self.guests.has(peer)
    }

    /// E6: links with the committee that is `named`, and reports on it. A node `is_level` if it has
    /// the chain and its voting record.
    pub fn prepare_change(
        &mut self,
        named: Option<&Arc<NextCommittee>>,
        is_level: bool,
        io: &mut Io,
    ) {
        if self.change.name(named.filter(|_| self.is_open()), &self.options, io) {
            self.update_roster(io);
        }
        self.change.step(is_level, self.next_key, self.peers.links(), io);
    }

    pub fn on_change_report(&mut self, from: PublicKey, report: ChangeReport) {
        self.change.on_report(from, report);
    }

    pub fn on_probed(&mut self, peer: &PublicKey, address: &str, has_answered: bool, io: &mut Io) {
        if self.change.on_probed(peer, address, has_answered) {
            self.update_roster(io);
        }
    }

    /// What a child of `parent` carries in place of `result`, and whom it hands over to.
    pub fn choose(
        &self,
        parent: &ChainState,
        result: ExecutionResult,
        now: Duration,
    ) -> (ExecutionResult, Option<CommitteeSpec>) {
        self.change.choose(parent, result, now)
    }

    /// Whether a child of `parent` may say what `result` does of the next committee.
    pub fn accepts(&self, parent: &ChainState, result: &ExecutionResult) -> bool {
        self.change.accepts(parent, result)
    }

    pub fn pending_change(&self) -> Option<PendingChange> {
        self.change.pending()
    }

    /// Whether to take a message. One that would have a leaver learn of a later epoch than its own
    /// gets the proof of the handover in answer, once in a tick.
    pub fn admits(
        &mut self,
        from: PublicKey,
        epoch: Epoch,
        message: &Message,
        io: &mut Io,
    ) -> bool {
        let about = match message {
            Message::GetManifest(snapshot)
            | Message::Lease(snapshot)
            | Message::GetChunk { snapshot, .. } => {
                self.lineage.committee_at(snapshot.height).epoch()
            }
            Message::GetPiece(piece) => self.lineage.committee_at(piece.height()).epoch(),
            // These tell something, or ask for nothing that it did not know as a member.
            Message::End(_)
            | Message::Origin(_)
            | Message::GetOrigin
            | Message::Offers(_)
            | Message::Holdings { .. }
            | Message::GetOffers
            | Message::Manifest(_)
            | Message::Piece(..)
            | Message::Chunk { .. } => return true,
            _ => epoch,
        };
        let may_read = self.may_read(&from, about);
        if !may_read && self.peers.grant(&from, |favours| &mut favours.told, true) {
            self.prove_handover(vec![from], io);
        }
        may_read
    }

    pub fn on_durable(&mut self, committed: &Committed, io: &mut Io) {
        assert!(self.is_in(committed.commit.epoch), "commits wait for a whole lineage");
        if self.handover.on_durable(committed, &self.config, io) {
            self.prove_handover(self.peers.leavers(), io);
        }
    }

    pub fn on_handover(
        &mut self,
        proof: &ResultProof,
        root: &ChainState,
        io: &mut Io,
    ) -> Result<(), Offence> {
        self.handover.on_proof(proof, root, &self.config, io)
    }

    /// Whether this node has left the committee, is no longer needed, and gets no more of the chain.
    pub fn is_retired(&self) -> bool {
        self.handover.is_retired()
    }

    fn prove_handover(&self, leavers: Vec<PublicKey>, io: &mut Io) {
        if let Some(proof) = self.handover.proof() {
            io.outbox.send_to(leavers, Message::HandedOver(Box::new(proof.clone())));
        }
    }

    /// What a node asks while it knows that its chain is not in the present epoch.
    pub fn ask_about_epochs(&self, peers: Vec<PublicKey>, io: &mut Io) {
        if self.lineage.origin().is_none() {
            io.outbox.send_to(peers.clone(), Message::GetOrigin);
        }
        let [latest, newest] = [self.lineage.latest(), self.lineage.newest()].map(Committee::epoch);
        if latest != newest {
            io.outbox.send_in(latest, peers.clone(), Message::GetEnd);
        }
        io.outbox.send_in(newest, peers, Message::GetEnd);
    }

    /// E4: a message from a newer epoch prompts a request for the proof that this one ended.
    pub fn note_epoch(&mut self, from: PublicKey, epoch: Epoch, io: &mut Io) {
        if epoch > self.lineage.newest().epoch() {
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

    /// S7: keeps the end of the open epoch, and any later one, out of the store for now.
    pub fn defer_ends(&mut self) {
        if self.is_open() {
            self.deferred = Some(self.config.epoch());
        }
    }

    /// They have turned out to be of this node's chain.
    pub fn store_ends(&mut self, io: &mut Io) {
        if let Some(from) = self.deferred.take() {
            self.write_ends(from, io);
        }
    }

    pub fn on_end(
        &mut self,
        from: PublicKey,
        epoch: Epoch,
        proof: Arc<CommitProof>,
        io: &mut Io,
    ) -> Result<(), Fault> {
        let (latest, newest, scheme) =
            (self.lineage.latest(), self.lineage.newest(), self.config.scheme);
        let verify =
            |committee| proof.verify_end(committee, scheme).map_err(|_| Offence::Certificate);
        if epoch == newest.epoch() {
            let next = verify(newest)?;
            self.extend(proof, next, io)?;
            // Epochs may have ended since, and this peer is the likeliest to know.
            self.ask_for_end(from, io);
        } else if epoch == latest.epoch() {
            // Old keys can sign any end, so a trusted committee must vouch for the last block.
            let end = proof.headers.first().ok_or(Offence::Certificate)?.block().id;
            self.peers.note_told(&from, end, end);
            if self.peers.vouch(&self.lineage, |id, _| id == end) {
                let next = verify(latest)?;
                self.extend(proof, next, io)?;
                self.ask_about_epochs(self.links().all.clone(), io);
            }
        }
        Ok(())
    }

    /// This node's own certificates have decided the last block of the open epoch.
    pub fn on_own_end(&mut self, proof: CommitProof, io: &mut Io) -> Result<(), NodeError> {
        assert!(self.is_open(), "an epoch ends once");
        // S7: this end is of its own chain, and must be in the store before that block's commit.
        self.deferred = None;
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
        if self.lineage.origin().is_some() {
            return Ok(None);
        }
        let told = (Terms::of(&spec).id(), spec.digest());
        self.peers.note_told(&from, told.0, told.1);
        let spec = if self.peers.vouch(&self.lineage, |_, whole| whole == told.1) {
            spec
        } else if self.peers.vouch(&self.lineage, |id, _| id == told.0) {
            covered_by_id(&spec, self.lineage.file())
        } else {
            return Ok(None);
        };
        let origin = Committee::new(spec).ok().filter(|origin| origin.epoch() == Epoch(0));
        let origin = origin.ok_or(Offence::Malformed)?;
        Arc::make_mut(&mut self.lineage).set_origin(origin.clone()).map_err(NodeError::from)?;
        io.outbox.write_in(Epoch(0), Stored::Origin(Arc::new(origin.spec().clone())));
        Ok(Some(Checkpoint::at_genesis(&origin, ChainState::genesis(&origin))))
    }

    /// E8: with a vote of its own on disk, the record is this key's, and so is the store.
    pub fn on_own_vote(&mut self, io: &mut Io) {
        if std::mem::take(&mut self.is_store_lent) {
            io.outbox.write(Stored::Owner(self.key));
        }
    }

    fn ask_for_end(&mut self, from: PublicKey, io: &mut Io) {
        let newest = self.lineage.newest().epoch();
        if self.peers.grant(&from, |favours| &mut favours.asked_for, Some(newest)) {
            io.outbox.send_in(newest, vec![from], Message::GetEnd);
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
        if self.deferred.is_none() {
            self.write_ends(epoch, io);
        }
        self.update_roster(io);
        if was_open && self.config.me.is_some() {
            // E4: the proof goes to all peers. Those with no link yet get it when they have one.
            io.outbox.send_in(epoch, self.links().all.clone(), Message::End(proof));
        }
        Ok(())
    }

    /// The store takes only those that go on from epoch 0 without a gap.
    fn write_ends(&self, from: Epoch, io: &mut Io) {
        let joined =
            (from.0..).map(Epoch).map_while(|epoch| Some((epoch, self.lineage.end_of(epoch)?)));
        for (epoch, end) in joined.filter(|_| self.lineage.origin().is_some()) {
            io.outbox.write_in(epoch, Stored::End(end.clone()));
        }
    }

    fn update_roster(&mut self, io: &mut Io) {
        self.guests.update(&self.lineage, &self.options);
        let (lineage, options, current) = (&*self.lineage, &self.options, &self.config.committee);
        let admits_leavers =
            current.epoch() < lineage.latest().epoch() || self.handover.admits_leavers();
        let own = [self.key, self.next_key.unwrap_or(self.key)];
        let others = (self.change.members(), &self.guests);
        let roster = roster(lineage, current, others, admits_leavers, &own, options);
        assert!(roster.peers.iter().all(|peer| peer.key != self.key), "no node links with itself");
        let may_read = |peer: &PublicKey| self.may_read(peer, current.epoch());
        let readers: Vec<_> = roster.peers.iter().map(|peer| may_read(&peer.key)).collect();
        self.peers.follow(&roster, current, readers);
        io.outbox.push(Output::Roster(roster));
    }

    /// Sets the operator's `sign_without_record` without a restart.
    #[cfg(any(test, feature = "sim"))]
    pub fn sign_without_record(&mut self) {
        self.options.sign_without_record = true;
    }
}

/// Whether `key` was a member of the epoch before this one, is not now, and is not known to return.
fn has_left(lineage: &Lineage, config: &EpochConfig, key: &PublicKey) -> bool {
    config.me.is_none()
        && lineage.newest().index_of(key).is_none()
        && lineage.before(&config.committee).is_some_and(|one| one.index_of(key).is_some())
}
