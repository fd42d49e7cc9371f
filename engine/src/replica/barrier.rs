//! Barriers, with which any node can serve linearizable reads without ordering them.

use std::collections::VecDeque;

use super::Replica;
use super::poll::Poll;
use crate::api::{Receipt, SubmitError};
use crate::io::{Output, Ticket};
use crate::primitives::{Height, View};

const MAX_WAITING: usize = 1 << 16;

/// A waiter goes through these in order.
#[derive(Default)]
pub(super) struct Barriers {
    /// They came after the present poll began, so it is not fresh for them.
    next: Vec<Ticket>,
    pub poll: Option<Poll>,
    polling: Vec<Ticket>,
    /// They wait for the commit of a block of this view or a later one.
    committing: VecDeque<(View, Ticket)>,
    applying: VecDeque<(Height, Ticket)>,
}

impl Barriers {
    /// Members of the old epoch cannot speak for what the new one has committed meanwhile.
    pub fn begin_epoch(&mut self) {
        self.poll = None;
        self.next.append(&mut self.polling);
        self.next.extend(self.committing.drain(..).map(|(_, ticket)| ticket));
    }
}

impl Replica {
    pub(super) fn on_barrier(&mut self, ticket: Ticket) {
        let Barriers { next, polling, committing, applying, .. } = &mut self.barriers;
        if next.len() + polling.len() + committing.len() + applying.len() < MAX_WAITING {
            next.push(ticket);
        } else {
            self.outbox.push(Output::Answer(ticket, Err(SubmitError::QueueFull)));
        }
    }

    pub(super) fn pass_barriers(&mut self) {
        while self.is_open() && (self.barriers.poll.is_some() || !self.barriers.next.is_empty()) {
            let mut poll = self.barriers.poll.take().unwrap_or_else(|| {
                self.barriers.polling = std::mem::take(&mut self.barriers.next);
                self.new_poll()
            });
            if !self.run_poll(&mut poll) {
                self.barriers.poll = Some(poll);
                break;
            }
            let view = self.highest.qc.view();
            self.barriers
                .committing
                .extend(self.barriers.polling.drain(..).map(|ticket| (view, ticket)));
        }

        let (root, is_open) = (self.tree.root().block, self.is_open());
        let Barriers { committing, applying, .. } = &mut self.barriers;
        while let Some((_, ticket)) =
            committing.pop_front_if(|(view, _)| is_open && *view <= root.view)
        {
            applying.push_back((root.height, ticket));
        }
        let height = self.execution.applied;
        while let Some((_, ticket)) = applying.pop_front_if(|(needed, _)| *needed <= height) {
            self.outbox.push(Output::Answer(ticket, Ok(Receipt { height, ..Receipt::default() })));
        }
    }
}
