//! What a replica wants done, and the one place that orders syncs before sends.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::archive::{Committed, Entry, Query};
use crate::batching::Ticket;
use crate::execution::Job;
use crate::message::{Message, NewView, Proposal};
use crate::types::Signed;
use crate::{Batch, Event, Members, Receipt, SubmitError, ValidatorIndex};

/// Names a sync, and with it all earlier ones.
pub(crate) type SyncId = u64;

/// Work for whoever drives the replica.
#[derive(Debug)]
pub(crate) enum Output {
    Send(Members, Message),
    /// Append the entries. If there is an id, then sync, and report it with `Input::Synced`.
    Write(Vec<Entry>, Option<SyncId>),
    /// Answer a peer from the store, once the earlier writes are appended. It may be dropped.
    Serve(ValidatorIndex, Query),
    /// Apply a block, and report it with `Input::Executed`.
    Execute(Job),
    /// Tell a submitter.
    Answer(Ticket, Result<Receipt, SubmitError>),
    Event(Event),
}

/// Something that must not be seen before all that was written ahead of it is synced.
#[derive(Debug)]
pub(crate) enum Held {
    Proposal(Proposal),
    Vote(Signed),
    NewView(NewView),
    Batch(Arc<Batch>),
    /// The application must never be ahead of the store.
    Commit(Committed, Vec<Arc<Batch>>),
}

impl Held {
    fn footprint(&self) -> usize {
        match self {
            Self::Commit(committed, _) => committed.block.payload_footprint() + (32 << 10),
            _ => 0,
        }
    }
}

#[derive(Default)]
pub(crate) struct Outbox {
    ready: Vec<Output>,
    entries: Vec<Entry>,
    queries: Vec<Output>,
    held: VecDeque<(SyncId, Held)>,
    held_bytes: usize,
    /// The id that the next sync will have.
    next_sync: SyncId,
}

impl Outbox {
    pub fn push(&mut self, output: Output) {
        self.ready.push(output);
    }

    pub fn send(&mut self, to: impl Into<Members>, message: Message) {
        let to = to.into();
        if !to.is_empty() {
            self.push(Output::Send(to, message));
        }
    }

    pub fn event(&mut self, event: Event) {
        self.push(Output::Event(event));
    }

    pub fn write(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    pub fn serve(&mut self, peer: ValidatorIndex, query: Query) {
        self.queries.push(Output::Serve(peer, query));
    }

    /// Keeps `held` until a sync that follows everything written so far.
    pub fn hold(&mut self, held: Held) {
        self.held_bytes += held.footprint();
        self.held.push_back((self.next_sync, held));
    }

    /// The next thing that waited for `synced` or an earlier sync.
    pub fn release(&mut self, synced: SyncId) -> Option<Held> {
        let (_, held) = self.held.pop_front_if(|(sync, _)| *sync <= synced)?;
        self.held_bytes -= held.footprint();
        Some(held)
    }

    #[cfg(test)]
    pub fn release_signed(&mut self) -> Option<Held> {
        let place = self.held.iter().position(|(_, held)| !matches!(held, Held::Commit(..)))?;
        self.held.remove(place).map(|(_, held)| held)
    }

    /// How much memory waits for the disk.
    pub fn backlog(&self) -> usize {
        self.held_bytes
    }

    /// Everything to do now. All writes of one step share one sync.
    pub fn drain(&mut self) -> impl Iterator<Item = Output> {
        let sync = self.held.back().map(|(sync, _)| *sync).filter(|sync| *sync == self.next_sync);
        self.next_sync += SyncId::from(sync.is_some());
        let write = (sync.is_some() || !self.entries.is_empty())
            .then(|| Output::Write(std::mem::take(&mut self.entries), sync));
        write.into_iter().chain(self.ready.drain(..)).chain(self.queries.drain(..))
    }
}
