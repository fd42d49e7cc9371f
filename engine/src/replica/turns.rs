//! What the other parts give consensus for a proposal, a vote or a timeout.

use super::state::{Life, Replica, chain};
use crate::api::{NodeError, TimeoutReason};
use crate::chain::ChainState;
use crate::committee::CommitteeSpec;
use crate::io::{Message, Output, Report};
use crate::parts::common::ChainInfo;
use crate::parts::consensus::{Offered, Readiness};
use crate::parts::execution::Execution;
use crate::parts::membership::Membership;
use crate::parts::mempool::Mempool;
use crate::types::{Block, ExecutionResult, Signed};

impl Replica {
    /// Proposes if it is this validator's turn, and again if its own vote gives it the next one.
    pub(super) fn lead(&mut self) -> Result<(), NodeError> {
        self.pace();
        self.consensus.confirm(&mut self.io)?;
        self.propose()?;
        if self.vote()? {
            self.propose()?;
        }
        Ok(())
    }

    /// Holds the round for a quorum's execution, once a quorum has told how far it is. While votes are
    /// gathered, only the leader is told. An idle round gathers for as long as it lasts, so all hold that.
    fn pace(&mut self) {
        let chain = chain(&self.consensus, &self.membership);
        let leads = chain.config.leads(chain.round.view);
        let is_outrun = self.execution.is_outrun(false, chain, &mut self.io)
            && (leads || !chain.is_gathering() || self.consensus.is_asleep())
            && chain.config.is_quorum_with_me(self.reports.heard());
        self.consensus.pace(is_outrun, &mut self.io);
    }

    fn propose(&mut self) -> Result<(), NodeError> {
        let Some(turn) = self.consensus.turn(&mut self.io) else { return Ok(()) };
        let chain = chain(&self.consensus, &self.membership);
        if self.execution.is_busy()
            && (self.consensus.is_held()
                || (turn.is_early && self.execution.is_outrun(true, chain, &mut self.io)))
        {
            return Ok(());
        }
        let (result, next_committee) = self.result_after(&turn.parent);
        let occupied = self.front.forwarding_to().and_then(|key| self.committee().index_of(&key));
        let payload = self.mempool.choose(
            &turn.parent,
            &result,
            self.membership.links(),
            occupied,
            self.io.now(),
        );
        let is_wanted = self.needs_block(&turn.parent, &result);
        self.consensus.propose(
            turn,
            Offered { payload, result, next_committee, is_wanted },
            &mut self.io,
        )
    }

    /// What a child of `parent` would carry, and whom it would hand over to.
    fn result_after(&self, parent: &ChainState) -> (ExecutionResult, Option<CommitteeSpec>) {
        let result = self.execution.choose(parent, self.snapshots.due());
        self.membership.choose(parent, result, self.io.now())
    }

    /// P8: whether a member needs a child of `parent` with `result`, even an empty one.
    fn needs_block(&self, parent: &ChainState, result: &ExecutionResult) -> bool {
        let tree = chain(&self.consensus, &self.membership).tree;
        self.consensus.needs_block(parent)
            || self.execution.needs_next_period(parent, self.io.clock.now.wall)
            || self.execution.needs_block((parent, result), self.snapshots.due(), tree)
    }

    pub(super) fn wake_leader(&mut self) {
        let has_need = self.consensus.resting_on().is_some_and(|parent| {
            let (result, next_committee) = self.result_after(parent);
            let is_member = self.membership.config().me.is_some();
            self.execution.has_waiting_barrier()
                || next_committee.is_some()
                || (is_member
                    && (self.needs_block(parent, &result)
                        || self.mempool.needs_block(parent, &result)))
        });
        self.consensus.wake_leader(has_need, &mut self.io);
    }

    /// Tells whether it has voted.
    pub(super) fn vote(&mut self) -> Result<bool, NodeError> {
        let mut has_voted = false;
        for block in self.consensus.candidates() {
            let readiness = readiness(&self.mempool, &self.execution, &self.membership);
            if self.consensus.may_vote(&block, readiness, &mut self.io) {
                self.mempool.store_for_vote(&block, &mut self.io);
                self.consensus.vote(&block, &mut self.io)?;
                has_voted = true;
            }
        }
        Ok(has_voted)
    }

    /// The reports go ahead of the vote, so that the next leader has them by the time of the QC.
    pub(super) fn send_vote(&mut self, vote: Signed) {
        let Self { io, membership, consensus, reports, .. } = self;
        let gatherer = consensus.gatherer(&vote.block, membership.links(), io);
        let chain = chain(consensus, membership);
        match gatherer.zip(chain.tree.state(&vote.block)) {
            Some((leader, parent)) => {
                let results = self.execution.report_from(parent.result.height);
                let batches = self.mempool.report_from(&parent.next_batches);
                reports.send_with_vote(
                    leader,
                    Report { batches, results, ..Report::default() },
                    chain,
                    io,
                );
            }
            None => reports.send_news(chain, io),
        }
        consensus.on_own_vote(vote, gatherer, io);
        membership.on_own_vote(io);
    }

    pub(super) fn watch_deadline(&mut self) -> Result<(), NodeError> {
        let Self { io, membership, consensus, mempool, execution, sync, .. } = self;
        if !sync.is_catching_up() || chain(consensus, membership).round.has_parent {
            consensus.beat(membership.links(), io);
        }
        // P14: in a large committee, the results that confirm a block's come only with the round's patience.
        let lacks_reports =
            membership.config().is_large() && chain(consensus, membership).near.is_some();
        let is_excused = |block: &Block, obstacle| match obstacle {
            TimeoutReason::MissingBatches => {
                let leader = membership.config().committee.leader(block.view);
                block.payload.iter().all(|one| one.author != leader || mempool.holds(one))
            }
            TimeoutReason::UnconfirmedResult => lacks_reports,
            _ => false,
        };
        consensus.watch_deadline(readiness(mempool, execution, membership), is_excused, io)
    }

    /// P12: a node that stops sends what it has signed, once that is synced, and then says goodbye.
    pub(super) fn leave(&mut self) -> Vec<Output> {
        let chain = chain(&self.consensus, &self.membership);
        self.mempool.stream(ChainInfo { near: None, ..chain }, &mut self.io);
        if self.life == Life::Leaving && !self.io.outbox.is_holding() {
            self.life = Life::Stopped;
            if chain.config.me.is_some() && chain.is_open {
                self.io.outbox.send(chain.links.members, Message::Goodbye);
            }
            self.consensus.lend_notary().0.close(&mut self.io.outbox);
        }
        self.io.outbox.drain()
    }
}

/// A vote waits for the block's batches, and for its execution result to be confirmed.
fn readiness(mempool: &Mempool, execution: &Execution, membership: &Membership) -> impl Readiness {
    |parent: &ChainState, block: &Block| {
        if !block.payload.iter().all(|batch| mempool.holds(batch)) {
            return Some(TimeoutReason::MissingBatches);
        }
        let result = &block.result;
        let is_confirmed = execution.accepts(parent, result) && membership.accepts(parent, result);
        (!is_confirmed).then_some(TimeoutReason::UnconfirmedResult)
    }
}
