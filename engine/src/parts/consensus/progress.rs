//! Following the highest certificates: entering views, committing, and keeping peers in step.

use std::sync::Arc;
use std::time::Duration;

use super::broadcaster::certificates;
use super::proposal_checks::adopt_orphans;
use super::state::Consensus;
use crate::api::NodeError;
use crate::chain::{Commit, CommitProof, Committed, Lineage};
use crate::io::{Message, Stored};
use crate::parts::common::{Io, Links};
use crate::primitives::{Members, PublicKey, ValidatorIndex};
use crate::types::{BatchRef, Block, ExecutionResult};

impl Consensus {
    /// Brings the round up to date. Gives the execution result of a newly certified block.
    pub fn advance(&mut self, links: &Links, io: &mut Io) -> Option<ExecutionResult> {
        self.clocks.forget(self.config.others.without(links.members));
        adopt_orphans(&self.config, &mut self.proposals, &mut self.store, io);
        let advance = self.pacemaker.follow(&mut self.store, io.now());
        if self.is_open {
            self.store.look_for_fork();
        }
        if advance.has_entered {
            self.budget.on_entry();
        }
        if let Some(me) = self.config.me.filter(|_| advance.has_new_qc && self.is_open) {
            self.pass_on_certificates(me, advance.has_entered, links, io);
        }
        advance.certified
    }

    /// P2: a new QC goes to the next leader. A TC, or a QC whose block is missing, goes to everyone.
    fn pass_on_certificates(
        &self,
        me: ValidatorIndex,
        has_entered: bool,
        links: &Links,
        io: &mut Io,
    ) {
        let (highest, round) = (self.store.highest(), self.pacemaker.round());
        let has_tc = highest.tc.is_some();
        if !round.has_parent || (has_entered && has_tc) {
            io.outbox.send(self.config.others, certificates(highest, has_tc));
        } else if self
            .proposals
            .get(round.view)
            .is_none_or(|seen| seen.block.parent() != highest.qc.block)
        {
            let leader = Members::from(self.config.committee.leader(round.view));
            io.outbox.send(leader.without(me), certificates(highest, false));
        }
        // Followers get nothing else unasked. They fetch what a certificate shows them to lack.
        io.outbox.send_to(links.followers.clone(), certificates(highest, false));
    }

    /// The proof that the epoch has ended, if this replica's own certificates are the first to show it.
    pub fn proof_of_end(&self) -> Option<CommitProof> {
        self.is_open.then(|| self.store.proof_of_end()).flatten()
    }

    /// The lowest block that is decided and not committed here.
    ///
    /// # Errors
    /// If certificates have decided two chains.
    pub fn next_decided(&self) -> Result<Option<Arc<Block>>, NodeError> {
        let tree = self.store.tree();
        match tree.fork() {
            Some(height) => Err(NodeError::Fork(height)),
            None => Ok(tree.decided().next().map(|node| node.block.clone())),
        }
    }

    /// Commits that block, once its batches are written. Also gives the batches that no block names now.
    pub fn commit(&mut self, io: &mut Io) -> (Committed, Vec<BatchRef>) {
        let was_full = self.store.tree().is_full();
        let (node, unnamed) = self.store.advance_root();
        if was_full && !self.store.tree().is_full() {
            // Proposals may have waited for the room.
            io.wake_in(Duration::ZERO);
        }
        self.proposals.forget_up_to(node.block.view);
        self.recovery.check_payload(&node.block.payload, &mut self.notary, &self.store, io);
        self.evidence.on_commit(&node.block, &node.state, self.store.verifier(), &mut io.outbox);

        let commit = Arc::new(Commit {
            epoch: self.config.epoch(),
            qc: node.qc.expect("a decided block has a child, whose justify certifies it"),
            state: node.state,
            dummies: node.dummies,
        });
        if !self.is_adrift() {
            self.notary.write_certificates(self.store.highest(), &mut io.outbox);
        }
        let committed = Committed { commit, block: node.block };
        if let Some(incident) = committed.incident() {
            io.outbox.write(Stored::Incident(Box::new(incident)));
        }
        io.outbox.write(Stored::Commit(committed.commit.clone()));
        (committed, unnamed)
    }

    /// Goes on from a snapshot of this epoch, and gives the batches that no block names now.
    pub fn skip_to(&mut self, commit: &Commit) -> Vec<BatchRef> {
        assert_eq!(commit.epoch, self.config.epoch());
        self.proposals.forget_up_to(commit.state.block.view);
        self.store.skip_to(commit)
    }

    /// S6: a validator without its record works towards signing again.
    pub fn recover_record(&mut self, links: &Links, io: &mut Io) {
        if !self.is_adrift() {
            self.notary.write_distrust(self.store.highest(), &mut io.outbox);
        }
        if self.notary.record().lost && self.has_current_record() && !self.notary.has_twin() {
            let timeout = self.pacemaker.round().timeout;
            self.recovery.step(&mut self.notary, &self.store, links.members, timeout, io);
        }
    }

    /// E7: shows the members the evidence that the chain lacks. Its holder may never lead.
    pub fn show_evidence(&self, links: &Links, io: &mut Io) {
        if self.is_open {
            self.evidence.show(&self.keys_of(links.members), &mut io.outbox);
        }
    }

    /// S7: a node that is adrift asks its peers, once in a view timeout, for any blocks that they have
    /// committed on another parent than its last.
    pub fn compare_histories(&mut self, lineage: &Lineage, links: &Links, io: &mut Io) {
        if !self.is_adrift() || !lineage.is_trusted(self.config.epoch()) {
            self.next_comparison = None;
        } else if self.next_comparison.is_none_or(|next| io.clock.is_due(next)) {
            self.next_comparison = Some(io.wake_in(self.config.timing.view_timeout));
            let peers = [self.keys_of(links.members), links.followers.clone()].concat();
            io.outbox.send_to(peers, Message::GetBranch(self.store.tree().last_decided()));
        }
    }

    fn keys_of(&self, members: Members) -> Vec<PublicKey> {
        members.iter().map(|member| self.config.key_of(member)).collect()
    }

    /// Sends again what peers may have lost (P5), and asks those who are ahead (P6).
    pub fn keep_in_step(&mut self, links: &Links, io: &mut Io) {
        if !self.is_open {
            return;
        }
        let highest = self.store.highest();
        if self.pacemaker.is_rebroadcast_due(io) {
            self.budget.renew();
            self.broadcaster.resend(self.config.others, highest, io);
            io.outbox.send_to(links.followers.clone(), certificates(highest, true));
        }
        io.outbox.send(self.pacemaker.take_peers_ahead(), certificates(highest, true));
    }
}
