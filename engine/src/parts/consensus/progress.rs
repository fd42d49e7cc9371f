//! Following the highest certificates: entering views, committing, and keeping peers in step.

use std::sync::Arc;
use std::time::Duration;

use super::broadcaster::certificates;
use super::proposing::EARLY_DIVISOR;
use super::state::Consensus;
use crate::api::NodeError;
use crate::chain::{Commit, CommitProof, Committed, Lineage};
use crate::io::{Message, Stored};
use crate::parts::common::{Io, Links};
use crate::primitives::{Members, PublicKey};
use crate::types::{BatchRef, Block, ExecutionResult};

/// P2: the next leader makes the QC from the votes, so it is sent one only after this part of a timeout.
const PASS_DIVISOR: u32 = 64;

impl Consensus {
    /// Brings the round up to date. Gives the execution result of a newly certified block.
    pub fn advance(&mut self, links: &Links, io: &mut Io) -> Option<ExecutionResult> {
        let unlinked = self.config.others.without(links.members);
        self.clocks.forget(unlinked);
        self.tempo.forget(unlinked);
        self.presence.note_links(links.members, io.now());
        self.adopt_proposals(io);
        let advance = self.pacemaker.follow(&mut self.store, io.now());
        if self.is_open {
            self.store.look_for_fork();
        }
        if advance.has_entered {
            self.budget.on_entry();
        }
        if advance.has_new_qc || advance.has_entered {
            self.judge_nearness();
        }
        if advance.has_new_qc && self.config.me.is_some() && self.is_open {
            self.pass_on_certificates(advance.has_entered, links, io);
        }
        advance.certified
    }

    /// P2: a TC, or a QC whose block is missing, goes to everyone. Another QC is for the next leader.
    fn pass_on_certificates(&mut self, has_entered: bool, links: &Links, io: &mut Io) {
        let (highest, round) = (self.store.highest(), self.pacemaker.round());
        let has_tc = highest.tc.is_some();
        // Where the leader has gathered it, all have had it from there.
        let is_known =
            round.has_parent || (self.config.is_large() && self.gathering.is_near() && !has_tc);
        self.owes_qc = is_known && !(has_entered && has_tc);
        if !self.owes_qc {
            io.outbox.send(self.config.others, certificates(highest, has_tc));
        }
        // Followers get nothing else unasked. They fetch what a certificate shows them to lack.
        io.outbox.send_to(links.followers.clone(), certificates(highest, false));
    }

    /// P2, P11: the leader is sent the QC if it shows no sign of having it.
    fn pass_qc_to_leader(&mut self, io: &mut Io) {
        let (highest, view) = (self.store.highest(), self.pacemaker.round().view);
        let leader = self.config.committee.leader(view);
        let seen = self.proposals.get(view).filter(|seen| seen.block.parent() == highest.qc.block);
        self.owes_qc &=
            Some(leader) != self.config.me && seen.is_none_or(|one| one.signature.is_none());
        let divisor = if seen.is_some() { EARLY_DIVISOR } else { PASS_DIVISOR };
        if self.owes_qc && self.pacemaker.has_lasted(divisor, io) {
            self.owes_qc = false;
            io.outbox.send(leader, certificates(highest, false));
        }
    }

    /// P11: asks the voters for a proposal that its leader has kept from this replica.
    fn seek_proposal(&mut self, io: &mut Io) {
        let Some((block, Some(due))) = self.sought else { return };
        let is_lacking = self.lacks_proposal(&block);
        if !is_lacking || io.clock.is_due(due) {
            self.sought = Some((block, None));
            let voters = if is_lacking { self.votes.voters(&block) } else { Members::default() };
            io.outbox.send(voters, Message::GetProposal(block));
        }
    }

    /// P12: shows that this validator is able to lead.
    pub fn beat(&mut self, links: &Links, io: &mut Io) {
        if !self.notary.is_signer_down() {
            // Where it can afford to, a committee with a link down watches out for silence.
            let is_calm = self.gathering.is_near()
                || links.members == self.config.others
                || self.presence.is_linking(io);
            self.presence.beat(self.may_rest() && is_calm, links, io);
        }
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
        self.early.forget_up_to(node.block.view);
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
        self.early.forget_up_to(commit.state.block.view);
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
        self.announce_qc(io);
        self.release_idle_turn(io);
        self.pass_qc_to_leader(io);
        self.seek_proposal(io);
        let highest = self.store.highest();
        if self.pacemaker.is_rebroadcast_due(io) {
            self.budget.renew();
            self.broadcaster.resend(self.audience(io.now()), highest, io);
            // A node that cannot sign has no NEWVIEW to repeat its need with.
            if self.signer().is_none() && self.pacemaker.has_need() {
                io.outbox.send(self.config.others, Message::Wake(highest.clone()));
            }
            io.outbox.send_to(links.followers.clone(), certificates(highest, true));
        }
        io.outbox.send(self.pacemaker.take_peers_ahead(), certificates(highest, true));
    }
}
