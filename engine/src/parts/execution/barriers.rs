//! Barriers, with which any node can serve linearizable reads without ordering them.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::api::{Receipt, SubmitError};
use crate::chain::ChainState;
use crate::io::{Output, RequestId, Ticket};
use crate::parts::common::{ChainInfo, Io, Poll};
use crate::primitives::{Height, ValidatorIndex, View};

const MAX_WAITING: usize = 1 << 16;

/// A waiter goes through these in order. There is one for each epoch.
#[derive(Default)]
pub(super) struct Barriers {
    /// They came after the present poll began, so it is not fresh for them.
    next: Vec<Ticket>,
    polling: Option<(Poll, Vec<Ticket>)>,
    committing: VecDeque<(Heard, Ticket)>,
    applying: VecDeque<(Height, Ticket)>,
}

/// What a poll has shown.
#[derive(Clone, Copy)]
struct Heard {
    /// The view of the highest QC.
    certified: View,
    /// The highest view with a vote.
    voted: View,
}

impl Heard {
    /// Whether all that was committed anywhere before the poll is committed here. It is once the block
    /// of that QC is. But an idle chain never commits its last block, so it is enough that a direct block
    /// is certified, above which nobody had voted: no QC could then have committed more than its parent.
    fn is_committed(self, ChainInfo { tree, highest, .. }: ChainInfo<'_>) -> bool {
        let root = tree.root().block;
        let is_last = |top: &Arc<ChainState>| {
            top.block.view >= self.voted
                && top.anchor == root
                && top.block.height == root.height.next()
        };
        self.certified <= root.view || tree.state(&highest.qc.block).is_some_and(is_last)
    }
}

impl Barriers {
    /// Members of the old epoch cannot speak for what the new one has committed meanwhile, so all
    /// who wait for more than the application begin again.
    pub fn for_next_epoch(self) -> Self {
        let Self { mut next, polling, committing, applying } = self;
        next.extend(polling.into_iter().flat_map(|(_, tickets)| tickets));
        next.extend(committing.into_iter().map(|(_, ticket)| ticket));
        Self { next, applying, ..Self::default() }
    }

    pub fn add(&mut self, ticket: Ticket, io: &mut Io) {
        let polling = self.polling.as_ref().map_or(0, |(_, tickets)| tickets.len());
        if self.next.len() + polling + self.committing.len() + self.applying.len() < MAX_WAITING {
            self.next.push(ticket);
        } else {
            io.outbox.push(Output::Answer(ticket, Err(SubmitError::QueueFull)));
        }
    }

    pub fn note_answer(&mut self, from: ValidatorIndex, id: RequestId, voted: View) {
        self.polling.iter_mut().for_each(|(poll, _)| poll.note_answer(from, id, voted));
    }

    /// Whether any waits for a commit.
    pub fn need_block(&self) -> bool {
        !self.committing.is_empty()
    }

    /// Polls a quorum, and lets a waiter pass once the highest QC that it heard of is applied.
    pub fn step(&mut self, applied: Height, chain: ChainInfo<'_>, io: &mut Io) {
        while chain.is_open && (self.polling.is_some() || !self.next.is_empty()) {
            let (poll, tickets) =
                self.polling.get_or_insert_with(|| (Poll::new(io), std::mem::take(&mut self.next)));
            // It may have got its voting record back only since the poll began (S6).
            if let Some(me) = chain.config.me.filter(|_| chain.is_signing) {
                poll.answer_as(me, chain.last_voted);
            }
            if !poll.run(chain.config, chain.round.timeout, io) {
                break;
            }
            let heard = Heard { certified: chain.highest.qc.view(), voted: poll.voted() };
            self.committing.extend(tickets.iter().map(|ticket| (heard, *ticket)));
            self.polling = None;
        }

        let root = chain.tree.root().block;
        while let Some((_, ticket)) =
            self.committing.pop_front_if(|(heard, _)| chain.is_open && heard.is_committed(chain))
        {
            self.applying.push_back((root.height, ticket));
        }
        while let Some((_, ticket)) = self.applying.pop_front_if(|(needed, _)| *needed <= applied) {
            io.outbox.push(Output::Answer(
                ticket,
                Ok(Receipt { height: applied, ..Receipt::default() }),
            ));
        }
    }
}
