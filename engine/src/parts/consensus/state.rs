//! The consensus part's state, and what others may read of it.

use std::sync::Arc;
use std::time::Duration;

use super::block_store::BlockStore;
use super::broadcaster::Broadcaster;
use super::budget::Budget;
use super::evidence::EvidencePool;
use super::gathering::Gathering;
use super::leader_clocks::LeaderClocks;
use super::pacemaker::Pacemaker;
use super::presence::Presence;
use super::recovery::Recovery;
use super::tally::{Clocks, EarlyProposals, Proposals, Seen, Stage};
use super::tempo::Tempo;
use super::vote_collector::VoteCollector;
use crate::api::NodeError;
use crate::chain::{ChainState, Lineage, Node, Tree};
use crate::committee::Committee;
use crate::io::Now;
use crate::parts::common::{ChainInfo, EpochConfig, Io, Links, Notary, RoundInfo};
use crate::primitives::{Epoch, Members, ValidatorIndex, View};
use crate::types::{BlockRef, Certificates, Evidence, Qc};

/// Decides the order of blocks in one epoch.
pub(crate) struct Consensus {
    pub(super) config: EpochConfig,
    /// Whether the epoch is, as far as this node knows, the present one.
    pub(super) is_open: bool,
    pub(super) notary: Notary,
    pub(super) store: BlockStore,
    pub(super) pacemaker: Pacemaker,
    pub(super) proposals: Proposals,
    pub(super) early: EarlyProposals,
    pub(super) votes: VoteCollector,
    pub(super) presence: Presence,
    pub(super) tempo: Tempo,
    pub(super) gathering: Gathering,
    pub(super) leader_clocks: LeaderClocks,
    pub(super) clocks: Clocks,
    pub(super) evidence: EvidencePool,
    pub(super) recovery: Recovery,
    pub(super) broadcaster: Broadcaster,
    pub(super) budget: Budget,
    /// Whether the next leader has yet to be sent the highest QC (P2).
    pub(super) owes_qc: bool,
    /// The entry from which a peer has said that it waits for a block (P8).
    pub(super) wake_asked: Option<View>,
    /// The last block that got over a third of the votes in its absence, and when to ask for it.
    pub(super) sought: Option<(BlockRef, Option<Duration>)>,
    /// While it is adrift, when to ask again whether a peer has another history.
    pub(super) next_comparison: Option<Duration>,
}

/// What consensus starts an epoch from, or goes on from after a restart.
pub(crate) struct Start {
    pub genesis: BlockRef,
    pub is_open: bool,
    pub highest: Certificates,
    pub tree: Tree,
    pub evidence: Vec<(Epoch, Evidence)>,
    /// The committees of the epochs so far.
    pub committees: Vec<Committee>,
    pub sign_without_record: bool,
    /// The members that have a link already.
    pub linked: Members,
}

impl Consensus {
    pub fn new(config: EpochConfig, notary: Notary, start: Start, io: &Io) -> Self {
        let Start {
            genesis,
            is_open,
            highest,
            tree,
            evidence,
            committees,
            sign_without_record,
            linked,
        } = start;
        let evidence = EvidencePool::new(config.epoch(), tree.root().convicted, evidence);
        let pacemaker = Pacemaker::new(config.clone(), highest.entry(), io.now());
        let mut store = BlockStore::new(config.clone(), genesis, highest, tree);
        store.verifier().set_earlier(&committees);
        Self {
            is_open,
            notary,
            pacemaker,
            store,
            proposals: Proposals::default(),
            early: EarlyProposals::default(),
            votes: VoteCollector::new(config.clone()),
            presence: Presence::new(config.clone(), linked, io.now()),
            tempo: Tempo::new(config.clone()),
            gathering: Gathering::default(),
            leader_clocks: LeaderClocks::new(config.clone()),
            clocks: Clocks::new(config.committee.clone()),
            evidence,
            recovery: Recovery::new(config.clone(), sign_without_record),
            broadcaster: Broadcaster::new(config.others),
            budget: Budget::new(&config.committee),
            owes_qc: false,
            wake_asked: None,
            sought: None,
            next_comparison: None,
            config,
        }
    }

    /// P7: after a restart, the last proposal, vote and NEWVIEW are sent and counted again.
    pub fn restore(&mut self, io: &mut Io) -> Result<(), NodeError> {
        let Some(me) = self.signer() else { return Ok(()) };
        let tree = self.store.tree();
        self.notary.restore(tree, self.store.highest(), &mut io.outbox)?;
        if let Some(own) = self.notary.record().proposed.and_then(|block| tree.node(&block)) {
            self.proposals.insert_own(me, own.block.clone());
        }
        Ok(())
    }

    pub fn info<'a>(&'a self, lineage: &'a Lineage, links: &'a Links) -> ChainInfo<'a> {
        ChainInfo {
            config: &self.config,
            lineage,
            links,
            tree: self.store.tree(),
            highest: self.store.highest(),
            round: self.pacemaker.round(),
            is_open: self.is_open,
            is_signing: self.signer().is_some(),
            near: self.gathering.near,
            last_voted: self.notary.record().last_voted,
        }
    }

    /// This node's index, if it is a member of the present epoch and its record lets it sign.
    pub fn signer(&self) -> Option<ValidatorIndex> {
        self.config.me.filter(|_| self.has_record())
    }

    /// Whether its voting record would let it sign, were it a member.
    pub fn has_record(&self) -> bool {
        self.has_current_record() && !self.notary.record().lost
    }

    /// Lends the notary to the mempool, with the blocks that tell it what to sign.
    pub fn lend_notary(&mut self) -> (&mut Notary, &Tree) {
        (&mut self.notary, self.store.tree())
    }

    /// The evidence that the next epoch takes over.
    pub fn evidence(&self) -> Vec<(Epoch, Evidence)> {
        self.evidence.stored()
    }

    /// S7: whether its highest QC may be of another history than its chain.
    pub fn is_adrift(&self) -> bool {
        self.store.is_adrift()
    }

    /// The proposals that may yet get a vote, the latest first.
    pub fn awaiting_vote(&self) -> impl Iterator<Item = &Node> {
        let valid = self.proposals.at(Stage::Valid).rev();
        valid.filter_map(|block| self.store.tree().node(&block.reference()))
    }

    /// The QCs of the missing parents of this entry's proposals.
    pub fn missing_parents(&self) -> impl Iterator<Item = &Arc<Qc>> {
        let entry = self.pacemaker.round().entry;
        let orphans = self.proposals.at(Stage::Orphan).filter(move |block| block.entry() == entry);
        orphans.map(|block| &block.certificates.qc)
    }

    /// Whether no vote is about to be sent, since the leader has yet to propose. A large committee,
    /// where a message to all is dear, expects one whenever the leader may not wait.
    pub fn is_idling(&self) -> bool {
        self.proposal_of_round().is_none()
            && (!self.config.is_large() || self.pacemaker.is_asleep())
    }

    /// `Some` while this member waits to sign again, with the view that it waits for once that is known.
    pub fn waiting_to_sign(&self) -> Option<Option<View>> {
        let is_waiting = self.config.me.is_some() && self.notary.record().lost && self.is_open;
        is_waiting.then(|| self.recovery.bound())
    }

    /// Whether it has met another process with its key, and so signs nothing more in this run.
    pub fn has_twin(&self) -> bool {
        self.notary.has_twin()
    }

    pub fn is_signer_down(&self) -> bool {
        self.notary.is_signer_down()
    }

    /// By how many milliseconds this node's clock is ahead of each of `peers` that has told its time.
    pub fn clock_leads(&self, peers: Members, now: Now) -> Vec<(ValidatorIndex, i128)> {
        self.clocks.leads(peers, now)
    }

    pub(super) fn has_current_record(&self) -> bool {
        self.is_open && self.notary.record().epoch == self.config.epoch()
    }

    pub(super) fn parent(&self) -> Option<&Arc<ChainState>> {
        self.store.tree().state(&self.pacemaker.parent()?)
    }

    /// Whether a validly signed proposal has come for the present entry.
    pub(super) fn has_proposal(&self) -> bool {
        let entry = self.pacemaker.round().entry;
        self.proposal_of_round().is_some_and(|seen| seen.block.entry() == entry)
    }

    pub(super) fn proposal_of_round(&self) -> Option<&Seen> {
        let RoundInfo { entry, view, .. } = self.pacemaker.round();
        self.proposals.of_round(entry, view)
    }
}

#[cfg(any(test, feature = "sim"))]
impl Consensus {
    /// How many votes it holds, and how many proposals of either kind that are not in the tree.
    pub fn sizes(&self) -> (usize, usize) {
        (self.votes.size(), self.proposals.unproven().count().max(self.early.all().count()))
    }

    /// How many signatures it has checked in this epoch, those of batches apart.
    pub fn checks(&mut self) -> u64 {
        self.store.verifier().checks()
    }

    /// Sets the operator's `sign_without_record` without a restart.
    pub fn sign_without_record(&mut self) {
        self.recovery.set_override();
    }
}
