//! When a validator proposes: early, with its parent's QC, or after a timeout.

use std::sync::Arc;

use super::state::Consensus;
use super::tally::Stage;
use crate::api::NodeError;
use crate::chain::ChainState;
use crate::committee::CommitteeSpec;
use crate::parts::common::Io;
use crate::primitives::View;
use crate::safety::justify;
use crate::types::{
    BatchRef, Block, BlockContent, BlockFormat, Certificates, Command, ExecutionResult, Qc,
};

/// P11: an early proposal is given this part of a view timeout, before it is confirmed or replaced.
pub(super) const EARLY_DIVISOR: u32 = 4;

/// A view in which this validator may propose now.
pub(crate) struct Turn {
    pub parent: Arc<ChainState>,
    view: View,
    pub is_early: bool,
}

/// What the mempool and execution put into a block.
pub(crate) struct Offered {
    pub payload: Vec<BatchRef>,
    pub result: ExecutionResult,
    /// The committee that the block must hand over to.
    pub next_committee: Option<CommitteeSpec>,
    /// Whether the block is needed even without either.
    pub is_wanted: bool,
}

impl Consensus {
    /// This validator's turn, if it has yet to propose in it.
    pub fn turn(&self, io: &mut Io) -> Option<Turn> {
        let pays = |_: &Turn| {
            !self.gathering.is_near() && self.tempo.favours_early(self.leader_clocks.median())
        };
        self.ordinary_turn(io).or_else(|| self.early_turn().filter(pays))
    }

    fn ordinary_turn(&self, io: &mut Io) -> Option<Turn> {
        let (view, highest) = (self.open_view()?, self.store.highest());
        if let Some(early) = self.early.get(view).map(|early| early.block.parent()) {
            let stands = highest.tc.is_none() && early == highest.qc.block;
            // P11: after a TC, a QC that the faulty have hidden may yet show up and get it votes.
            let may_stand = early.view > highest.qc.view();
            if stands || (may_stand && !self.pacemaker.has_lasted(EARLY_DIVISOR, io)) {
                return None;
            }
        }
        let parent = self.parent().filter(|_| !self.is_outvoted())?.clone();
        Some(Turn { parent, view, is_early: false })
    }

    /// P11: the leader that follows a block may build on it as soon as it has voted for it.
    fn early_turn(&self) -> Option<Turn> {
        let (committee, record) = (&self.config.committee, self.notary.record());
        let closed = self.store.highest().entry().max(record.last_newview);
        let parent = self.store.tree().state(&record.voted_for.filter(|one| one.view > closed)?)?;
        let view = self.next_view(parent);
        let leads = self.signer() == Some(committee.leader(view));
        // S7: the record would be stored with the highest QC.
        let may_sign = leads && record.allows_early(view) && !self.is_adrift();
        may_sign.then(|| Turn { parent: parent.clone(), view, is_early: true })
    }

    /// The present view, if this validator leads it and has made no ordinary proposal.
    fn open_view(&self) -> Option<View> {
        let view = self.pacemaker.round().view;
        let leads = self.signer() == Some(self.config.committee.leader(view));
        (leads && view > self.notary.record().last_proposed).then_some(view)
    }

    /// Proposes in the [`turn`](Self::turn), unless P8 lets it wait.
    pub fn propose(&mut self, turn: Turn, offered: Offered, io: &mut Io) -> Result<(), NodeError> {
        let Turn { parent, view, is_early } = turn;
        let Offered { payload, result, next_committee, is_wanted } = offered;
        let me = self.signer().expect("it is this validator's turn");
        let attendance = self.votes.attendance(&parent, view, &mut self.store, io);
        let is_due = match is_early {
            true => !parent.is_idle(&self.config.committee),
            false => io.clock.is_due(self.pacemaker.round().proposal_due),
        };
        let has_content = !payload.is_empty() || next_committee.is_some() || !attendance.is_empty();
        if !(is_due || has_content || is_wanted || self.is_suspension_near(&parent, io)) {
            return Ok(());
        }
        let certificates = match is_early {
            true => Certificates { qc: Arc::new(Qc::genesis(parent.block)), tc: None },
            false => self.store.highest().clone(),
        };
        let end = next_committee.map(|spec| Command::EndEpoch(Box::new(spec)));
        let drift = self.config.timing.max_clock_drift;
        let mut evidence = self.evidence.lacking(parent.convicted);
        evidence.extend(self.evidence.late(&parent.block, self.store.tree()));
        let block = Arc::new(Block::new(BlockContent {
            format: BlockFormat::Two,
            view,
            certificates,
            past_end: parent.end.is_some(),
            commands: parent.due_commands(&self.config.committee).into_iter().chain(end).collect(),
            evidence,
            attendance,
            standings: parent.in_force.digest(),
            result,
            timestamp: self.clocks.acceptable_time(me, io.clock.now, drift).max(parent.timestamp),
            payload,
        }));
        if !is_early {
            return self.sign_ordinary(block, io);
        }
        self.notary.propose_early(&block, self.store.highest(), &mut io.outbox)?;
        self.early.insert(me, block, None);
        Ok(())
    }

    /// P11: sends an early proposal again as an ordinary one, with its QC, if its view stays open or
    /// some may be holding their votes after a TC.
    pub fn confirm(&mut self, io: &mut Io) -> Result<(), NodeError> {
        let highest = self.store.highest();
        let early = self.open_view().and_then(|view| self.early.get(view));
        if let Some(early) = early.filter(|one| one.block.entry() == highest.entry())
            && self.parent().is_some()
            && (self.store.has_timed_out(highest.entry())
                || self.pacemaker.has_lasted(EARLY_DIVISOR, io))
            && let Some(block) = justify(&early.block, &highest.qc)
        {
            self.sign_ordinary(Arc::new(block), io)?;
        }
        Ok(())
    }

    fn sign_ordinary(&mut self, block: Arc<Block>, io: &mut Io) -> Result<(), NodeError> {
        self.store
            .insert(&block, Some(io.now()), &mut io.outbox)
            .expect("a leader follows the rules");
        self.notary.propose(&block, self.store.highest(), &mut io.outbox)?;
        self.proposals.insert_own(self.config.committee.leader(block.view), block);
        Ok(())
    }

    /// Whether a block for an earlier view of this entry has too many votes for this leader's to get
    /// a QC (S2). That happens when a QC that skips its leader comes after a TC that did not. The
    /// leader then keeps its one proposal for the entry that follows.
    fn is_outvoted(&self) -> bool {
        let (committee, round) = (&self.config.committee, self.pacemaker.round());
        let rivals = self.proposals.at(Stage::Settled);
        rivals.filter(|block| block.view < round.view && block.entry() == round.entry).any(
            |block| {
                committee.exceeds_third(committee.weight_of(self.votes.voters(&block.reference())))
            },
        )
    }
}
