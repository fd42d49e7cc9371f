//! What the mempool is asked, and what it answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::batcher::Batcher;
use super::courier::Courier;
use super::doubts::Doubts;
use super::payload;
use super::pool::Pool;
use super::streams::Streams;
use super::submissions::{Owner, Placed, Submissions};
use crate::api::{NodeError, Offence, Policy, SubmitError};
use crate::chain::{ChainState, Commit, Tree};
use crate::crypto::{Along, Verifier};
use crate::io::{Executed, Intake, MAX_LISTED_BATCHES, Message, Output, RequestId, Stored, Ticket};
use crate::parts::common::{ChainInfo, EpochConfig, Io, Links, Load, Notary, Note};
use crate::primitives::{Epoch, Members, Transactions, ValidatorIndex};
use crate::types::{Batch, BatchId, BatchRef, Block, ExecutionResult, Position};

/// A voter may lack what the leader can send it in this part of a view timeout.
const ALLOWANCE_DIVISOR: u32 = 8;
/// A batch is committed about four round trips after it was sealed. The rest is a reserve.
const UNCOMMITTED_ROUND_TRIPS: u32 = 6;

pub(crate) struct Mempool {
    config: EpochConfig,
    verifier: Verifier,
    submissions: Submissions,
    batcher: Batcher,
    pool: Pool,
    streams: Streams,
    courier: Courier,
    doubts: Doubts,
    /// What has come since the last step, with its signatures unchecked.
    streamed: Vec<Arc<Batch>>,
    /// The same for the last message in which each member has carried batches here.
    carried: BTreeMap<ValidatorIndex, Vec<Arc<Batch>>>,
}

impl Mempool {
    /// Starts with the batches that the store holds.
    pub fn new(config: EpochConfig, pool: Pool, policy: Option<Arc<dyn Policy>>) -> Self {
        let mut submissions = Submissions::new(config.committee.clone(), policy);
        pool.own().for_each(|batch| submissions.adopt(batch));
        Self::with(config, pool, submissions)
    }

    /// The mempool of a later epoch, which begins at `root`. It takes over the submissions.
    ///
    /// E5: batches that are not ordered are signed again if this node `stays`, and fail otherwise.
    pub fn hand_over(
        &mut self,
        config: EpochConfig,
        root: &ChainState,
        stays: bool,
        io: &mut Io,
    ) -> Self {
        let empty = Submissions::new(self.config.committee.clone(), None);
        let mut submissions = std::mem::replace(&mut self.submissions, empty);
        submissions.begin_epoch(
            config.committee.clone(),
            self.pool.own_start(),
            stays,
            &mut io.outbox,
        );
        let pool = Pool::new(config.committee.clone(), config.me, &root.next_batches);
        Self::with(config, pool, submissions)
    }

    fn with(config: EpochConfig, pool: Pool, submissions: Submissions) -> Self {
        let verifier = Verifier::new(config.committee.clone(), config.scheme, None);
        let (batcher, streams) =
            (Batcher::new(&config), Streams::new(config.clone(), pool.own_end()));
        let (courier, doubts) = (Courier::new(&config, pool.own_end()), Doubts::new(&config));
        Self {
            config,
            verifier,
            submissions,
            batcher,
            pool,
            streams,
            courier,
            doubts,
            streamed: Vec::new(),
            carried: BTreeMap::new(),
        }
    }

    /// The position after the last of one's own batches.
    pub fn own_end(&self) -> Position {
        self.pool.own_end()
    }

    /// The size of the batches that it holds.
    pub fn held_bytes(&self) -> usize {
        self.pool.held_bytes()
    }

    /// Queues a client's submission, or refuses it at once.
    pub fn submit(
        &mut self,
        ticket: Ticket,
        transactions: Transactions,
        links: &Links,
        io: &mut Io,
    ) {
        let are_full = self.are_links_full(links, io);
        match self.submissions.admit(Owner::Client(ticket), transactions, are_full) {
            Ok(()) => io.outbox.intake(Intake::Accepted(ticket)),
            Err(refusal) => io.outbox.push(Output::Answer(ticket, Err(refusal))),
        }
    }

    /// Queues transactions for another part, which learns their fate from [`take_placed`](Self::take_placed).
    pub fn place(
        &mut self,
        ticket: Ticket,
        transactions: Transactions,
        links: &Links,
        io: &Io,
    ) -> Result<(), SubmitError> {
        let are_full = self.are_links_full(links, io);
        self.submissions.admit(Owner::Part(ticket), transactions, are_full)
    }

    pub fn take_placed(&mut self) -> impl Iterator<Item = Placed> {
        self.submissions.take_placed()
    }

    /// How much it takes from a policy's queue now. Where there is any room, one transaction fits.
    pub fn room(&mut self, ChainInfo { tree, links, .. }: ChainInfo<'_>, io: &Io) -> Load {
        let me = self.config.me.filter(|_| !self.are_links_full(links, io));
        me.map(|me| self.submissions.room(tree.top().next_batches[me.get()])).unwrap_or_default()
    }

    fn are_links_full(&mut self, links: &Links, io: &Io) -> bool {
        let unsent = self.submissions.unsealed_bytes() + self.batcher.unsynced_bytes();
        self.streams.are_full(&self.pool, unsent, links.members, io.now())
    }

    /// Answers the submissions that an applied block completes.
    pub fn on_executed(&mut self, executed: &Executed, io: &mut Io) {
        self.submissions.settle(executed, &mut io.outbox);
    }

    /// Seals the batches that are due, once those who were `heard` in this run make a quorum.
    ///
    /// A batch is of no use without one. And a validator that was started from an old backup is
    /// shown its own vote by then, before it can use a sequence number again.
    pub fn seal(
        &mut self,
        heard: impl FnOnce() -> Members,
        signing: (&mut Notary, &Tree),
        (links, is_near): (&Links, bool),
        io: &mut Io,
    ) -> Result<(), NodeError> {
        let me = self.config.me.expect("only a member seals");
        if !self.submissions.has_unsealed() || !self.config.is_quorum_with_me(heard()) {
            return Ok(());
        }
        let (streams, now) = (&self.streams, io.now());
        let needs = || {
            let distance = streams.quorum_distance(links.members).unwrap_or_default();
            let round_trips = distance * UNCOMMITTED_ROUND_TRIPS;
            streams.quorum_bytes(links.members, round_trips, now)
        };
        self.batcher.seal((me, is_near), &mut self.submissions, (&self.pool, needs), signing, io)
    }

    /// One's own batch is safe on disk.
    pub fn on_own_batch(&mut self, batch: Arc<Batch>) {
        self.batcher.note_synced(&batch.reference);
        self.pool.mark_stored(&batch.reference);
        self.pool.insert(batch);
    }

    /// The signer has refused these of one's own batches.
    pub fn on_refused(&mut self, batches: &[BatchRef], io: &mut Io) {
        batches.iter().for_each(|batch| self.batcher.note_synced(batch));
        self.submissions.displace(batches, &mut io.outbox);
    }

    /// Sends one's own batches that are not decided yet: to the next leader, or to all as far as each link
    /// has room.
    pub fn stream(&mut self, chain: ChainInfo<'_>, io: &mut Io) {
        let ChainInfo { tree, links, is_open, near, .. } = chain;
        if let Some(me) = self.config.me.filter(|_| is_open) {
            let decided = tree.state(&tree.last_decided()).expect("it is the root or above it");
            let [first, unnamed] = [decided, tree.top()].map(|state| state.next_batches[me.get()]);
            let end = self.courier.hand_over((me, unnamed), &self.pool, near, io);
            self.streams.send(&self.pool, first..end, links.members, io);
        }
    }

    /// P14: sends everyone the batches of one's own proposal that their authors have not.
    pub fn carry(&mut self, block: &Block, io: &mut Io) {
        self.courier.carry(block, self.config.others, &self.pool, io);
    }

    /// Takes those that have a place. They count only once their signatures are checked, with the
    /// proposal that follows them or else by [`admit`](Self::admit). Their authors wait for no report.
    pub fn on_carried(
        &mut self,
        from: ValidatorIndex,
        mut batches: Vec<Arc<Batch>>,
    ) -> Result<(), Offence> {
        self.settle_carried(from, false)?;
        let is_members = |batch: &Arc<Batch>| self.config.committee.has(batch.author());
        if batches.len() > MAX_LISTED_BATCHES || !batches.iter().all(is_members) {
            return Err(Offence::Malformed);
        }
        batches.iter().try_for_each(|batch| self.check_limits(batch))?;
        let mut places = BTreeSet::new();
        batches.retain(|batch| {
            Some(batch.author()) != self.config.me
                && !self.pool.holds(&batch.reference)
                && self.pool.has_room_for(&batch.reference)
                && places.insert((batch.author(), batch.reference.position))
        });
        self.carried.insert(from, batches);
        Ok(())
    }

    /// The unchecked signatures of what `member` has carried here.
    pub fn carried_by(&self, member: ValidatorIndex) -> Along {
        Along::batches(self.carried.get(&member).into_iter().flatten().map(Arc::as_ref))
    }

    /// Keeps what `member` has carried here, if its signatures are known to `hold` or are now found to.
    pub fn settle_carried(&mut self, member: ValidatorIndex, hold: bool) -> Result<(), Offence> {
        let Some(batches) = self.carried.remove(&member) else { return Ok(()) };
        if !hold && !self.verifier.batches(batches.iter().map(Arc::as_ref)) {
            return Err(Offence::Signature);
        }
        for batch in batches {
            let reference = batch.reference;
            if !self.pool.holds(&reference)
                && self.pool.has_room_for(&reference)
                && self.pool.insert(batch)
            {
                self.courier.note_carried(reference);
            }
        }
        Ok(())
    }

    fn admit_carried(&mut self, io: &mut Io) {
        let all = self.carried.values().flatten().map(Arc::as_ref);
        let all_hold = self.carried.len() > 1 && self.verifier.batches(all);
        while let Some((&from, _)) = self.carried.first_key_value() {
            if let Err(offence) = self.settle_carried(from, all_hold) {
                io.note(Note::Offence(self.config.key_of(from), offence));
            }
        }
    }

    /// Takes a batch from its author's stream. It counts only after [`admit`](Self::admit).
    pub fn on_batch(&mut self, from: ValidatorIndex, batch: Arc<Batch>) -> Result<(), Offence> {
        if batch.author() != from {
            return Err(Offence::Signature);
        }
        self.check_limits(&batch)?;
        self.streamed.push(batch);
        Ok(())
    }

    /// Checks together the batches that have come, keeps them, and gives those to report. One
    /// that has no place now and that no block `needs` is sent again, or fetched when a block names it.
    pub fn admit(&mut self, needs: impl Fn(&BatchRef) -> bool, io: &mut Io) -> Vec<BatchId> {
        self.pool.set_allowance(io.allowance);
        self.admit_carried(io);
        let Self { config, verifier, pool, streamed, courier, .. } = self;
        let has_use = |pool: &Pool, Batch { reference, .. }: &Batch| {
            !pool.holds(reference) && (pool.has_room_for(reference) || needs(reference))
        };
        let carried = streamed.iter().filter(|batch| courier.note_streamed(&batch.reference));
        let mut new: Vec<_> = carried.map(|batch| batch.reference.id()).collect();
        streamed.retain(|batch| has_use(pool, batch));
        let all_hold = verifier.batches(streamed.iter().map(Arc::as_ref));
        for batch in streamed.drain(..) {
            let id = batch.reference.id();
            if !all_hold && !verifier.batches([&*batch]) {
                io.note(Note::Offence(config.key_of(batch.author()), Offence::Signature));
            } else if has_use(pool, &batch) && pool.insert(batch) {
                new.push(id);
            }
        }
        new
    }

    /// Checks and keeps those of the fetched `batches` that are not here yet. Gives those to report.
    pub fn insert(&mut self, mut batches: Vec<Arc<Batch>>) -> Result<Vec<BatchId>, Offence> {
        batches.retain(|batch| !self.pool.holds(&batch.reference));
        batches.iter().try_for_each(|batch| self.check_limits(batch))?;
        if !self.verifier.batches(batches.iter().map(Arc::as_ref)) {
            return Err(Offence::Signature);
        }
        batches
            .retain(|batch| !self.pool.holds(&batch.reference) && self.pool.insert(batch.clone()));
        Ok(batches.iter().map(|batch| batch.reference.id()).collect())
    }

    fn check_limits(&self, Batch { reference, transactions, .. }: &Batch) -> Result<(), Offence> {
        let committee = &self.config.committee;
        let limit = committee.spec().limits.max_transaction_bytes as usize;
        let fits = reference.is_within_limits(committee)
            && (transactions.bytes() <= limit || transactions.longest() <= Some(limit));
        fits.then_some(()).ok_or(Offence::Malformed)
    }

    pub fn get(&self, batch: &BatchRef) -> Option<&Arc<Batch>> {
        self.pool.get(batch)
    }

    pub fn holds(&self, batch: &BatchRef) -> bool {
        self.pool.holds(batch)
    }

    /// The batches of `payload`, if they are all here.
    pub fn get_all<'a>(
        &self,
        payload: impl IntoIterator<Item = &'a BatchRef>,
    ) -> Option<Vec<Arc<Batch>>> {
        payload.into_iter().map(|batch| self.pool.get(batch).cloned()).collect()
    }

    /// The payload for a child of `parent` that carries `result`. The link to the `occupied` member has
    /// other bulk on it.
    pub fn choose(
        &self,
        parent: &ChainState,
        result: &ExecutionResult,
        links: &Links,
        occupied: Option<ValidatorIndex>,
        now: Duration,
    ) -> Vec<BatchRef> {
        if !parent.allows_payload(&self.config.committee, result) {
            return Vec::new();
        }
        let time = self.config.timing.view_timeout / ALLOWANCE_DIVISOR;
        let spare =
            |peer| self.streams.spare_bytes(peer, time, now).filter(|_| Some(peer) != occupied);
        // Where this node's links are full, others' are likely to be.
        let is_clear = !self.streams.is_any_full(links.members, now);
        let prompt = |author| is_clear && self.is_prompt(author, now);
        let mut budget = self.submissions.meter().map(|meter| meter.budget());
        let affords = |batch: &BatchRef| {
            let (Some(budget), is_own) = (&mut budget, Some(batch.author) == self.config.me) else {
                return true;
            };
            self.pool.get(batch).is_some_and(|batch| budget(batch, is_own))
        };
        payload::choose(
            (&self.pool, &self.courier, now),
            &self.config,
            parent,
            (links.members, prompt),
            spare,
            affords,
        )
    }

    /// X2: whether a leader names this author's batches without waiting for reports. It has little
    /// uncommitted, and nobody has lately had to fetch one.
    fn is_prompt(&self, author: ValidatorIndex, now: Duration) -> bool {
        payload::is_light(&self.pool, author) && !self.doubts.is_doubted(author, now)
    }

    /// Whether an idle leader would name all of this author's batches unreported.
    pub fn needs_no_report(&self, author: ValidatorIndex, now: Duration) -> bool {
        self.is_prompt(author, now) && payload::is_within_allowance(&self.pool, author)
    }

    /// P8: whether a child of `parent` with `result` could carry a batch that a quorum holds.
    pub fn needs_block(&self, parent: &ChainState, result: &ExecutionResult) -> bool {
        let committee = &self.config.committee;
        let mut authors = committee.indexes().zip(&parent.next_batches);
        // No leader is expected to name a batch that costs more than a block may.
        let is_affordable = |batch: &BatchRef| {
            let meter = self.submissions.meter().zip(self.pool.get(batch));
            meter.is_none_or(|(meter, batch)| meter.budget()(batch, false))
        };
        let is_held = |batch| self.pool.is_held_by_quorum(&batch) && is_affordable(&batch);
        parent.allows_payload(committee, result)
            && authors.any(|(author, next)| self.pool.following(author, *next).any(is_held))
    }

    /// A member asks for `batches`, so their authors have not sent them to everyone.
    pub fn on_request(&mut self, batches: &[BatchRef], now: Duration) {
        for batch in batches.iter().filter(|batch| self.pool.holds(batch)) {
            self.doubts.note_fetch(batch.author, now);
            self.courier.note_fetch(batch, now);
        }
    }

    /// Stores the batches of a block that gets a vote. Others' are stored no sooner, or an author
    /// could fill the disk with batches that no block can name.
    ///
    /// X1: one that has no place in its author's queue is stored with the block, so that it is pruned
    /// with the block even if nothing of that author is ever committed.
    pub fn store_for_vote(&mut self, block: &Block, io: &mut Io) {
        for batch in &block.payload {
            match self.pool.get_extra(batch) {
                Some(extra) => io.outbox.write(Stored::BlockBatch(block.height(), extra.clone())),
                None => self.store(batch, io),
            }
        }
    }

    /// Stores the batches of a block that is committed.
    pub fn store_for_commit(&mut self, payload: &[BatchRef], io: &mut Io) {
        payload.iter().for_each(|batch| self.store(batch, io));
    }

    fn store(&mut self, batch: &BatchRef, io: &mut Io) {
        if self.pool.mark_stored(batch) {
            let batch = self.pool.get(batch).expect("a vote or a commit waits for its batches");
            io.outbox.write(Stored::Batch(batch.clone()));
        }
    }

    /// Lets go of a committed payload, and of the batches that no block names any more.
    pub fn on_commit(&mut self, payload: &[BatchRef], unnamed: &[BatchRef], now: Duration) {
        payload.iter().for_each(|batch| self.pool.advance(batch.author, batch.position.next()));
        unnamed.iter().for_each(|batch| self.pool.forget_extra(batch));
        self.courier.on_commit(payload, &self.pool, now);
        self.submissions.meter().inspect(|meter| meter.retain(|batch| self.pool.holds(batch)));
    }

    /// A snapshot of this epoch or a later one takes the place of the blocks up to `commit`.
    pub fn skip_to(&mut self, commit: &Commit, unnamed: &[BatchRef], io: &mut Io) {
        let mut own = Position::default();
        if commit.epoch == self.config.epoch() {
            let next = self.config.committee.indexes().zip(&commit.state.next_batches);
            next.for_each(|(author, next)| self.pool.advance(author, *next));
            self.on_commit(&[], unnamed, io.now());
            own = self.pool.own_start();
        }
        self.submissions.skip_to((commit.epoch, own), &mut io.outbox);
    }

    /// The application has gone on from a snapshot, past this node's batches before `next`.
    pub fn on_restored(&mut self, next: (Epoch, Position), io: &mut Io) {
        self.submissions.skip_to(next, &mut io.outbox);
    }

    /// X2: takes a peer's word for which batches it holds.
    pub fn on_report(&mut self, from: ValidatorIndex, batches: &[BatchId], now: Duration) {
        for &(author, position, digest) in batches {
            if Some(author) == self.config.me {
                self.streams.on_report(from, position, now);
            }
            self.pool.note_report(from, author, position, digest);
        }
    }

    pub fn forget_reports_of(&mut self, peer: ValidatorIndex) {
        self.pool.forget_reports_of(peer);
    }

    /// All the batches here that a leader may have a use for.
    pub fn full_report(&self) -> Vec<BatchId> {
        self.pool.reportable().map(|batch| batch.id()).collect()
    }

    /// Those of them that no leader carries, from each author's place in `next` on.
    pub fn report_from(&self, next: &[Position]) -> Vec<BatchId> {
        let is_needed = |batch: &BatchRef| {
            batch.position >= next[batch.author.get()]
                && !self.courier.is_unreported(batch, &self.pool)
        };
        self.pool.reportable().filter(is_needed).map(|batch| batch.id()).collect()
    }

    /// F1: at each tick, asks the members whose reports are overdue what they lack. It measures the
    /// round trip to them, and to those `in_doubt`.
    pub fn tick(&mut self, links: &Links, in_doubt: Members, io: &mut Io) {
        self.streams.tick(&self.pool, links.members, in_doubt, io);
    }

    /// Asks a member whose link or epoch is new what it lacks.
    pub fn greet(&mut self, peer: ValidatorIndex, io: &mut Io) {
        self.streams.greet(peer, &self.pool, io);
    }

    /// F1: all that `author` streamed before its mark has come or is lost, so it is told where to go
    /// on. A node that `is_far_behind` wants nothing.
    pub fn on_mark(&self, author: ValidatorIndex, id: RequestId, is_far_behind: bool, io: &mut Io) {
        let wanted = self.pool.first_wanted(author).filter(|_| !is_far_behind);
        io.outbox.send(author, Message::Marked(id, wanted));
    }

    pub fn on_marked(&mut self, peer: ValidatorIndex, id: RequestId, wanted: Option<Position>) {
        self.streams.on_marked(peer, id, wanted);
    }

    pub fn on_round_trip(&mut self, peer: ValidatorIndex, round_trip: Duration) {
        self.streams.on_round_trip(peer, round_trip);
    }

    /// The members to whom one of this node's batches has long been on its way.
    pub fn backed_up(&self, now: Duration) -> Members {
        self.streams.backed_up(now)
    }

    /// How many batches and how many groups of reports it holds.
    #[cfg(any(test, feature = "sim"))]
    pub fn sizes(&self) -> (usize, usize) {
        self.pool.sizes()
    }
}
