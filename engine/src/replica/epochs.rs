//! Learning of later committees, and crossing into their epochs (E2 to E5).

use std::sync::Arc;

use super::{CatchUp, Guard, Replica, Reporting, Round, Sealing, Sent, Spreading};
use crate::api::{Event, NodeError, Offence};
use crate::batching::Pool;
use crate::chain::{ChainState, Checkpoint, CommitProof, Tree};
use crate::committee::{Committee, CommitteeSpec};
use crate::crypto::Verifier;
use crate::io::{Message, Output, Query, Stored};
use crate::primitives::{Epoch, PublicKey};
use crate::tally::{Clocks, NewViews, Proposals, Votes};
use crate::types::Certificates;

impl Replica {
    /// E4: a message from a newer epoch prompts a request for the proof.
    pub(super) fn note_epoch(&mut self, from: PublicKey, epoch: Epoch) {
        if epoch > self.lineage.latest().epoch() {
            self.ask_for_end(from);
        }
    }

    fn ask_for_end(&mut self, from: PublicKey) {
        let latest = Some(self.lineage.latest().epoch());
        if self
            .peers
            .get_mut(&from)
            .is_some_and(|peer| std::mem::replace(&mut peer.tick.asked_for, latest) != latest)
        {
            self.outbox.send_in(self.lineage.latest().epoch(), vec![from], Message::GetEnd);
        }
    }

    /// What a node asks while it knows that its chain is not in the present epoch.
    pub(super) fn ask_about_epochs(&mut self, peers: Vec<PublicKey>) {
        if self.lineage.origin().is_none() {
            self.outbox.send_to(peers.clone(), Message::GetOrigin);
        }
        self.outbox.send_in(self.lineage.latest().epoch(), peers, Message::GetEnd);
    }

    /// E4: a message from an older epoch is answered with the proof, once in a tick.
    pub(super) fn help_into_next_epoch(&mut self, key: PublicKey, epoch: Epoch) {
        let peer = self.peers.get_mut(&key).filter(|_| self.lineage.end_of(epoch).is_some());
        if peer.is_some_and(|peer| !std::mem::replace(&mut peer.tick.told, true)) {
            self.serve_end(key, epoch);
        }
    }

    pub(super) fn serve_end(&mut self, peer: PublicKey, epoch: Epoch) {
        if let Some(proof) = self.lineage.end_of(epoch) {
            self.outbox.serve(peer, epoch, Query::Ready(Box::new(Message::End(proof.clone()))));
        }
    }

    pub(super) fn on_end(
        &mut self,
        from: PublicKey,
        epoch: Epoch,
        proof: Arc<CommitProof>,
    ) -> Result<(), Offence> {
        let latest = self.lineage.latest();
        if epoch == latest.epoch() {
            let next = proof.verify_end(latest, self.scheme).map_err(|_| Offence::Certificate)?;
            self.failure = self.learn_end(proof, next).err();
            // Epochs may have ended since, and this peer is the likeliest to know.
            self.ask_for_end(from);
        }
        Ok(())
    }

    /// Makes the proof if this replica's own certificates have decided the epoch's last block.
    pub(super) fn notice_end(&mut self) -> Result<(), NodeError> {
        let last = self.tree.node(&self.tree.last_decided());
        let Some(last) = last.filter(|last| last.state.end.is_some() && self.is_open()) else {
            return Ok(());
        };
        let mut proof = self.tree.proof_above(&last.state.block).expect("S4 decided it");
        proof.headers.insert(0, last.block.header());
        let next = proof
            .successor(&self.committee)
            .map_err(|error| NodeError::Internal(error.to_string()))?;
        self.learn_end(Arc::new(proof), next)
    }

    fn learn_end(&mut self, proof: Arc<CommitProof>, next: Committee) -> Result<(), NodeError> {
        let (epoch, was_open) = (self.lineage.latest().epoch(), self.is_open());
        Arc::make_mut(&mut self.lineage).extend(proof.clone(), next)?;
        if self.lineage.origin().is_some() {
            self.outbox.write_in(epoch, Stored::End(proof.clone()));
        }
        self.follow_lineage();
        if was_open && self.me.is_some() {
            // E4. Those of the next committee who have no link yet learn of it when they get one.
            self.outbox.send_in(epoch, self.peers.linked(), Message::End(proof));
        }
        Ok(())
    }

    pub(super) fn serve_origin(&mut self, peer: PublicKey) {
        if let Some(origin) = self.lineage.origin() {
            let answer = Message::Origin(Box::new(origin.spec().clone()));
            self.outbox.serve(peer, self.committee.epoch(), Query::Ready(Box::new(answer)));
        }
    }

    /// No proof leads back from a later committee to the first. So the first is the one that more
    /// than a third of a trusted committee names; the proofs from it must then lead to the file's.
    pub(super) fn on_origin(
        &mut self,
        from: PublicKey,
        spec: CommitteeSpec,
    ) -> Result<(), Offence> {
        let Some(peer) = self.peers.get_mut(&from).filter(|_| self.lineage.origin().is_none())
        else {
            return Ok(());
        };
        let id = crate::committee::Terms::of(&spec).id();
        peer.origin = Some(id);
        let agrees =
            |key: &PublicKey| self.peers.get(key).is_some_and(|peer| peer.origin == Some(id));
        if self.lineage.recent().any(|committee| committee.vouches(agrees)) {
            let origin = Committee::new(spec).ok().filter(|origin| origin.epoch() == Epoch(0));
            let origin = origin.ok_or(Offence::Malformed)?;
            self.failure =
                Arc::make_mut(&mut self.lineage).set_origin(origin.clone()).err().map(Into::into);
            if self.failure.is_none() {
                self.outbox.write_in(Epoch(0), Stored::Origin(Arc::new(origin.spec().clone())));
                self.begin_epoch(Checkpoint::at_genesis(&origin, ChainState::genesis(&origin)));
                self.ask_about_epochs(self.peers.linked());
            }
        }
        Ok(())
    }

    /// Brings the roster and the tree up to date with what is known of the committees.
    pub(super) fn follow_lineage(&mut self) {
        let roster = crate::parts::membership::roster(
            &self.lineage,
            &self.committee,
            &self.key,
            &self.options,
        );
        self.peers.follow(&roster, &self.committee);
        self.outbox.push(Output::Roster(roster));
        if let Some(proof) =
            self.lineage.end_of(self.committee.epoch()).filter(|_| self.lineage.origin().is_some())
        {
            self.highest.raise_qc(&proof.qc);
            self.tree.close(proof.headers[0].block());
        }
    }

    /// Enters the next epoch once this one's last block is committed and safe on disk.
    pub(super) fn cross_epoch(&mut self) {
        let root = self.tree.root();
        if root.end == Some(root.block) && !self.outbox.is_holding() {
            let checkpoint =
                self.lineage.checkpoint(&self.committee, root.clone(), self.highest.qc.clone());
            self.begin_epoch(checkpoint);
        }
    }

    /// Whether this node is a member of the committee that its chain is in, or is heading for.
    pub(super) fn takes_submissions(&self, committee: &Committee) -> bool {
        [committee, self.lineage.newest()].iter().any(|one| one.index_of(&self.key).is_some())
    }

    pub(super) fn begin_epoch(&mut self, checkpoint: Checkpoint) {
        let Checkpoint { committee, root, qc } = checkpoint;
        let me = committee.index_of(&self.key);
        let unordered =
            self.me.map(|me| self.tree.root().next_batches[me.get()]).unwrap_or_default();
        let stays = self.takes_submissions(&committee);
        self.intake.begin_epoch(committee.clone(), unordered, stays, &mut self.outbox);
        self.results.begin_epoch(committee.clone(), me, root.result.height);
        self.notary.begin_epoch(committee.clone());
        self.peers.begin_epoch(&committee, me);
        self.barriers.begin_epoch();
        self.outbox.committee = committee.clone();
        self.execution.durable = root.clone();
        self.health.is_leaving = me.is_none() && self.me.is_some();

        self.me = me;
        self.timing = self.options.timing(&committee.spec().timing);
        self.verifier =
            Verifier::new(committee.clone(), self.scheme, Some(self.lineage.genesis(&committee)));
        self.highest = Certificates { qc, tc: None };
        self.round =
            Round::new(self.highest.entry(), self.clock.elapsed(), self.timing.view_timeout);
        self.proposals = Proposals::default();
        self.votes = Votes::new(committee.clone());
        self.newviews = NewViews::new(committee.clone());
        self.sent = Sent::default();
        self.evidence.clear();
        self.next_committee = None;
        self.guard = Guard::default();
        self.pool = Pool::new(committee.clone(), me, &root.next_batches);
        self.sealing = Sealing::default();
        self.spreading = Spreading::default();
        self.reporting = Reporting::default();
        self.clocks = Clocks::new(committee.clone());
        self.catch_up = CatchUp::default();
        self.outbox
            .event(Event::EpochStarted { committee: committee.clone(), height: root.block.height });
        self.tree = Tree::new(root);
        self.committee = committee;

        self.follow_lineage();
        if self.is_open() {
            self.outbox.send_to(self.peers.linked(), Message::Entered);
            self.peers.connected().iter().for_each(|member| self.spread_again_to(member));
        }
    }
}
