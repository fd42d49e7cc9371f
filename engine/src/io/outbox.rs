//! What a replica wants done, and the one place that orders syncs before sends.

use std::collections::VecDeque;
use std::sync::Arc;

use super::intake::Intake;
use super::job::Job;
use super::message::{Message, NewViewMessage, Proposal, RequestId};
use super::query::Query;
use super::stored::Stored;
use super::task::Task;
use super::unsigned::Unsigned;
use crate::api::{Event, Receipt, Roster, SignRequest, SubmitError};
use crate::chain::{Committed, Manifest, SnapshotId};
use crate::committee::Committee;
use crate::primitives::{Epoch, Members, PublicKey, Signature};
use crate::types::{Batch, Signed};

/// The driver's name for a submission.
pub(crate) type Ticket = u64;

/// Names a sync, and with it all earlier ones.
pub(crate) type SyncId = u64;

/// Work for whoever drives the replica.
#[derive(Debug)]
pub(crate) enum Output {
    Send(Vec<PublicKey>, Epoch, Message),
    /// Append the items. If there is an id, then sync, and report it with `Input::Synced`.
    Write(Vec<(Epoch, Stored)>, Option<SyncId>),
    /// Answer a peer from the store, once the earlier writes are appended. It may be dropped.
    Serve(PublicKey, Epoch, Query),
    /// Give the application a job once all earlier syncs are done and reported, and report it with
    /// `Input::Executed`. So the application is never ahead of the store.
    Execute(Job),
    /// Do a task, and report it with `Input::TaskDone`.
    Task(Task),
    /// Tell a submitter, or someone who waits at a barrier.
    Answer(Ticket, Result<Receipt, SubmitError>),
    /// Link with these peers from now on.
    Roster(Roster),
    /// Find out whether the peer answers at this address, and report it with `Input::Probed`.
    Probe(PublicKey, String),
    /// Ask the asynchronous signer, and report its answer with `Input::Signed`.
    Sign(RequestId, SignRequest),
    Event(Event),
}

/// Something that must not be seen before all that was written ahead of it is synced.
#[derive(Debug)]
pub(crate) enum Held {
    Proposal(Proposal),
    Vote(Signed),
    NewView(NewViewMessage),
    Batch(Arc<Batch>),
    Endorsement(SnapshotId, Signature),
    /// A vote, or anything for an asynchronous signer, which is signed once it is in the record.
    Unsigned(Unsigned),
    /// Only then is it told to anyone.
    Commit(Committed, Vec<Arc<Batch>>),
    /// A snapshot that was fetched. The application must never be ahead of the store.
    Snapshot {
        manifest: Arc<Manifest>,
        replaces_blocks: bool,
    },
}

impl Held {
    fn footprint(&self) -> usize {
        match self {
            Self::Commit(committed, _) => committed.block.payload_footprint() + (32 << 10),
            _ => 0,
        }
    }
}

pub(crate) struct Outbox {
    /// Gives members their keys, and messages and items their epoch.
    committee: Committee,
    ready: Vec<Output>,
    intake: Vec<Intake>,
    items: Vec<(Epoch, Stored)>,
    queries: Vec<Output>,
    held: VecDeque<(SyncId, Held)>,
    held_bytes: usize,
    /// What an earlier sync has covered already.
    passed: VecDeque<Held>,
    /// The id of the first sync that is not done.
    unsynced: SyncId,
    /// The id that the next sync will have.
    next_sync: SyncId,
}

impl Outbox {
    pub fn new(committee: Committee) -> Self {
        let (ready, intake, items, queries, held) = Default::default();
        let (held_bytes, passed, unsynced, next_sync) = Default::default();
        Self {
            committee,
            ready,
            intake,
            items,
            queries,
            held,
            held_bytes,
            passed,
            unsynced,
            next_sync,
        }
    }

    pub fn begin_epoch(&mut self, committee: Committee) {
        assert!(!self.is_holding(), "what is held belongs to its epoch");
        self.committee = committee;
    }

    pub fn push(&mut self, output: Output) {
        self.ready.push(output);
    }

    pub fn intake(&mut self, intake: Intake) {
        self.intake.push(intake);
    }

    pub fn take_intake(&mut self) -> Vec<Intake> {
        std::mem::take(&mut self.intake)
    }

    pub fn send(&mut self, to: impl Into<Members>, message: Message) {
        let keys = to.into().iter().map(|member| self.committee.validator(member).key).collect();
        self.send_to(keys, message);
    }

    /// Sends to peers that need not be members.
    pub fn send_to(&mut self, to: Vec<PublicKey>, message: Message) {
        self.send_in(self.committee.epoch(), to, message);
    }

    pub fn send_in(&mut self, epoch: Epoch, to: Vec<PublicKey>, message: Message) {
        if !to.is_empty() {
            self.push(Output::Send(to, epoch, message));
        }
    }

    pub fn event(&mut self, event: Event) {
        self.push(Output::Event(event));
    }

    pub fn write(&mut self, item: Stored) {
        self.write_in(self.committee.epoch(), item);
    }

    pub fn write_in(&mut self, epoch: Epoch, item: Stored) {
        self.items.push((epoch, item));
    }

    pub fn serve(&mut self, peer: PublicKey, query: Query) {
        self.serve_in(peer, self.committee.epoch(), query);
    }

    pub fn serve_in(&mut self, peer: PublicKey, epoch: Epoch, query: Query) {
        self.queries.push(Output::Serve(peer, epoch, query));
    }

    /// S5: keeps `held` until a sync that follows everything written so far.
    pub fn hold(&mut self, held: Held) {
        self.held_bytes += held.footprint();
        self.held.push_back((self.next_sync, held));
    }

    /// The sync that will cover all that has been written so far.
    pub fn next_sync(&self) -> SyncId {
        self.next_sync
    }

    /// S5: lets `held` go at once if the sync of its `reservation` is done, and otherwise holds it.
    /// Tells whether it goes.
    pub fn hold_unless(&mut self, reservation: Option<SyncId>, held: Held) -> bool {
        let is_covered = reservation.is_some_and(|sync| sync < self.unsynced);
        if is_covered {
            self.passed.push_back(held)
        } else {
            self.hold(held)
        }
        is_covered
    }

    /// The next thing that had no sync to wait for.
    pub fn take_passed(&mut self) -> Option<Held> {
        self.passed.pop_front()
    }

    /// The next thing that waited for `synced` or an earlier sync.
    pub fn release(&mut self, synced: SyncId) -> Option<Held> {
        self.unsynced = self.unsynced.max(synced.saturating_add(1));
        let (_, held) = self.held.pop_front_if(|(sync, _)| *sync <= synced)?;
        self.held_bytes -= held.footprint();
        Some(held)
    }

    /// Whether anything waits for a sync.
    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// The first sync for which anything waits, and the one that this step asks for.
    pub fn awaited(&self) -> (SyncId, Option<SyncId>) {
        let new = self.held.back().map(|(sync, _)| *sync).filter(|sync| *sync == self.next_sync);
        (self.held.front().map_or(self.next_sync, |(sync, _)| *sync), new)
    }

    /// How much memory waits for the disk.
    pub fn backlog(&self) -> usize {
        self.held_bytes
    }

    /// Everything to do now. All writes of one step share one sync.
    pub fn drain(&mut self) -> Vec<Output> {
        let sync = self.held.back().map(|(sync, _)| *sync).filter(|sync| *sync == self.next_sync);
        self.next_sync += SyncId::from(sync.is_some());
        let write = (sync.is_some() || !self.items.is_empty())
            .then(|| Output::Write(std::mem::take(&mut self.items), sync));
        write.into_iter().chain(self.ready.drain(..)).chain(self.queries.drain(..)).collect()
    }
}
