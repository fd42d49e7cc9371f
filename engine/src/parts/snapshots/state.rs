//! The life of a snapshot, from a frozen state until it is dropped.

use std::sync::Arc;
use std::time::Duration;

use super::draft::Draft;
use super::endorsements::Endorsements;
use super::incoming::Incoming;
use super::pruning::Pruning;
use super::schedule::Schedule;
use super::shelf::Shelf;
use crate::api::{Event, Offence};
use crate::chain::{Cadence, ChainState, Endorsement, MAX_OFFERS, Manifest, SnapshotId};
use crate::io::{FrozenState, Held, Message, Output, Query, Stored, Task, TaskDone};
use crate::parts::common::{ChainInfo, Io, Supply};
use crate::primitives::{Height, PublicKey, Signature, ValidatorIndex};

/// For how long after a start the peers' snapshots go before one that the application refused.
const REFUSAL_WAIT: Duration = Duration::from_secs(10);

/// What the store holds.
#[derive(Default)]
pub(crate) struct SavedSnapshots {
    /// The newest two, oldest first.
    pub manifests: Vec<Arc<Manifest>>,
    pub endorsements: Vec<Arc<Endorsement>>,
    /// The last one that the application could not import.
    pub refused: Option<SnapshotId>,
    /// The last one that was begun to be fetched.
    pub incoming: Option<SnapshotId>,
    /// Whether an earlier run got far enough to have begun an export.
    pub has_leftovers: bool,
}

pub(crate) struct SnapshotStore {
    shelf: Shelf,
    endorsements: Endorsements,
    schedule: Schedule,
    pruning: Pruning,
    taking: Taking,
    /// The snapshot that was last begun to be fetched.
    incoming: Option<Incoming>,
    /// Whether the chunks that a crash may have left behind are still there.
    has_leftovers: bool,
    /// The height of a snapshot that the committee is taking.
    due: Option<Height>,
    /// With the moment from which it is tried again.
    refused: Option<(SnapshotId, Duration)>,
}

enum Taking {
    Nothing,
    /// A task is writing or keeping the one at this height.
    Busy(Height),
    Written(Box<Draft>),
}

impl SnapshotStore {
    pub fn new(
        retain: Option<Duration>,
        saved: SavedSnapshots,
        oldest: Height,
        now: Duration,
    ) -> Self {
        let (mut shelf, mut endorsements) = (Shelf::default(), Endorsements::default());
        saved.manifests.into_iter().for_each(|manifest| shelf.add(manifest, now));
        saved.endorsements.into_iter().for_each(|one| endorsements.insert(one));
        Self {
            shelf,
            endorsements,
            schedule: Schedule::default(),
            pruning: Pruning::new(retain, oldest),
            taking: Taking::Nothing,
            incoming: saved.incoming.map(Incoming::new),
            has_leftovers: saved.has_leftovers,
            due: None,
            refused: saved.refused.map(|snapshot| (snapshot, now + REFUSAL_WAIT)),
        }
    }

    /// Oldest first.
    pub fn kept(&self) -> impl DoubleEndedIterator<Item = &Arc<Manifest>> {
        self.shelf.manifests()
    }

    /// The first block that is still held.
    pub fn oldest(&self) -> Height {
        self.pruning.oldest
    }

    /// The height of a snapshot whose result a block has yet to certify.
    pub fn due(&self) -> Option<Height> {
        self.due
    }

    pub fn cadence(&self, chain: ChainInfo<'_>, now: Duration) -> Cadence {
        self.schedule.cadence(chain.config.timing.snapshot_interval, now)
    }

    /// R3: what the application can be given from the `first` block on. A snapshot that it could not
    /// import is left out while another may be in reach. The fault may have been the machine's, so
    /// that one is tried again in the end.
    pub fn supply(
        &self,
        first: Height,
        is_lost: impl Fn(Height) -> bool,
        is_fetching: bool,
        io: &mut Io,
    ) -> Supply<'_> {
        let refused = self.refused.filter(|(_, retry)| is_fetching || !io.clock.is_due(*retry));
        let refused = refused.map(|(snapshot, _)| snapshot);
        let usable = self.shelf.ids().rfind(|id| !is_lost(id.height) && Some(*id) != refused);
        let snapshot = usable.and_then(|id| self.shelf.get(id));
        Supply { oldest: self.oldest().max(first), snapshot, refused }
    }

    /// Whether no task is reading the chain or moving its start.
    pub fn is_idle(&self) -> bool {
        self.pruning.is_idle() && !matches!(self.taking, Taking::Busy(_))
    }

    /// The application has frozen its state. One snapshot is taken at a time, and takes the place of
    /// one that has waited for its endorsement in vain. Tells whether this one is passed over for that.
    pub fn on_frozen(&mut self, frozen: FrozenState, root: &ChainState, io: &mut Io) -> bool {
        let height = frozen.contents.result.height;
        if height < self.oldest() {
            return false;
        }
        if self.due.is_none_or(|due| due <= root.result.height) {
            self.due = Some(height);
        }
        self.schedule.on_due(&frozen, self.taking_height().is_some(), io.now());
        let is_free = match &self.taking {
            Taking::Nothing => true,
            Taking::Busy(_) => false,
            Taking::Written(draft) => {
                draft.confirmed_by().is_some() && self.endorsements.get(draft.id).is_none()
            }
        };
        if is_free && self.shelf.has_room() && self.shelf.ids().all(|kept| kept.height < height) {
            if let Taking::Written(old) = std::mem::replace(&mut self.taking, Taking::Busy(height))
                && old.is_overdue()
                && self.schedule.keeps_failing()
            {
                io.outbox.event(Event::SnapshotUnendorsed { height: old.id.height });
            }
            // That one's chunks go first.
            self.remove_others(io);
            self.schedule.on_export_begun(io.now());
            io.outbox.push(Output::Task(Task::Export(frozen)));
        }
        !is_free
    }

    pub fn on_task_done(&mut self, done: TaskDone, chain: ChainInfo<'_>, io: &mut Io) {
        match done {
            TaskDone::Exported(Some(contents)) => {
                self.schedule.on_exported(io.now());
                self.taking = Taking::Written(Box::new(Draft::new(contents)));
            }
            TaskDone::Certified(Some(manifest)) => {
                let (height, chunks) = (manifest.height(), manifest.contents.chunks.len());
                io.outbox.event(Event::SnapshotTaken { height, chunks });
                self.taking = Taking::Nothing;
                self.schedule.reset_backoff();
                self.keep(manifest, chain, io);
            }
            TaskDone::Exported(None) => {
                io.outbox.event(Event::SnapshotTooLarge);
                self.give_up(io);
            }
            TaskDone::ExportFailed(height, cause) => {
                io.outbox.event(Event::SnapshotFailed { height, cause });
                self.give_up(io);
            }
            TaskDone::Certified(None) => self.give_up(io),
            TaskDone::ChunkRefused(id, index, bytes) => {
                if let Some(incoming) = self.incoming.as_mut().filter(|one| one.id == id) {
                    incoming.on_refused(index, bytes, io);
                }
            }
            TaskDone::Pruned(oldest) => self.pruning.on_pruned(oldest, chain, io),
            _ => {}
        }
    }

    /// The snapshot that this node should sign now.
    pub fn unsigned(&self, chain: ChainInfo<'_>) -> Option<SnapshotId> {
        let Taking::Written(draft) = &self.taking else { return None };
        draft.awaits_own_signature(chain).then_some(draft.id)
    }

    /// This node has signed the snapshot that was [`unsigned`](Self::unsigned).
    pub fn on_signed(
        &mut self,
        signed: (SnapshotId, Signature),
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        let me = chain.config.me.expect("only a member signs");
        self.on_signature(me, signed, chain, io).expect("one's own signature is taken as it is");
    }

    /// A validator of the present epoch, which may be this one, says that it took `snapshot`.
    pub fn on_signature(
        &mut self,
        signer: ValidatorIndex,
        (snapshot, signature): (SnapshotId, Signature),
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) -> Result<(), Offence> {
        let Taking::Written(draft) = &mut self.taking else { return Ok(()) };
        if draft.id == snapshot {
            if let Some(endorsement) = draft.add(signer, signature, chain.config)? {
                self.endorsements.insert(Arc::new(endorsement));
            }
            if Some(signer) == chain.config.me {
                draft.send_own_signature(chain, io);
                io.wake_in(Duration::ZERO);
            }
        }
        Ok(())
    }

    /// Gives those of a peer's endorsements that vouch for their snapshots.
    pub fn on_endorsements(
        &mut self,
        all: Vec<Arc<Endorsement>>,
        chain: ChainInfo<'_>,
    ) -> Result<Vec<Arc<Endorsement>>, Offence> {
        if all.len() > MAX_OFFERS {
            return Err(Offence::Malformed);
        }
        let mut vouching = Vec::new();
        self.trim_endorsements();
        for one in all {
            if self.endorsements.check(&one, chain)? {
                self.schedule.on_endorsed(one.snapshot.height);
                vouching.push(one);
            }
        }
        Ok(vouching)
    }

    /// Makes room for a snapshot that is to be fetched, and looks for its chunks from an earlier attempt.
    pub fn prepare_for(&mut self, manifest: Arc<Manifest>, io: &mut Io) {
        if self.shelf.get(manifest.id()).is_none() {
            self.shelf.remove(manifest.height());
        }
        self.incoming = Some(Incoming::new(manifest.id()));
        self.remove_others(io);
        io.outbox.push(Output::Task(Task::Scan(manifest)));
    }

    /// Stores a fetched snapshot, behind its endorsement. If it `replaces_blocks` it becomes the end of
    /// the stored chain, and otherwise it is for the application alone.
    pub fn store_fetched(&self, manifest: Arc<Manifest>, replaces_blocks: bool, io: &mut Io) {
        let endorsement = self.endorsements.get(manifest.id()).cloned().map(Stored::Endorsement);
        let records = match replaces_blocks {
            true => Stored::installing(&manifest).into(),
            false => vec![Stored::Snapshot(manifest.clone())],
        };
        let epoch = manifest.contents.commit.epoch;
        endorsement.into_iter().chain(records).for_each(|item| io.outbox.write_in(epoch, item));
        io.outbox.hold(Held::Snapshot { manifest, replaces_blocks });
    }

    /// A fetched snapshot is safe on disk. It may have taken the place of the blocks up to it.
    pub fn on_fetched(
        &mut self,
        manifest: Arc<Manifest>,
        replaces_blocks: bool,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        if replaces_blocks {
            self.pruning.oldest = manifest.height().next();
        } else {
            self.shelf.reserve(manifest.height());
        }
        if matches!(&self.taking, Taking::Written(draft) if draft.id.height <= manifest.height()) {
            self.taking = Taking::Nothing;
        }
        self.incoming = None;
        self.schedule.reset_backoff();
        self.keep(manifest, chain, io);
    }

    /// Keeps a written snapshot once it is endorsed, and drops the snapshots and blocks that are due.
    pub fn step(
        &mut self,
        (durable, applied): (&ChainState, Height),
        is_damaged: impl Fn(Height) -> bool,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        let retries = self.incoming.as_mut().map_or_else(Vec::new, |incoming| incoming.retries(io));
        // The store may have put off an earlier removal, as it does for a reader.
        if std::mem::take(&mut self.has_leftovers) || !retries.is_empty() {
            self.remove_others(io);
        }
        retries.into_iter().for_each(|task| io.outbox.push(Output::Task(task)));
        self.schedule.watch(durable, chain, io);
        if let Taking::Written(draft) = &mut self.taking {
            draft.follow(durable, applied);
            match draft.confirmed_by().zip(self.endorsements.get(draft.id).cloned()) {
                Some((last, endorsement)) => {
                    let task = Task::Certify(draft.contents.clone(), last, endorsement);
                    io.outbox.push(Output::Task(task));
                    self.taking = Taking::Busy(draft.id.height);
                }
                None => draft.remind(chain, io),
            }
        }
        self.shelf.on_applied(applied);
        if self.shelf.tidy(&mut io.clock) {
            self.announce(chain, io);
        }
        // K4: blocks go only up to a snapshot that this node can prove, and give, all by itself.
        let is_usable = |id: &SnapshotId| {
            let endorsement = self.endorsements.get(*id);
            endorsement.is_some_and(|one| one.committee(chain.lineage).is_some())
                && !is_damaged(id.height)
        };
        let covered = self.shelf.ids().rfind(is_usable).map_or(Height(0), |id| id.height);
        let covered = self.shelf.leased(io.now()).fold(covered.min(applied), Height::min);
        self.pruning.step(covered, durable, chain, io);
    }

    pub fn greet(&self, peer: PublicKey, io: &mut Io) {
        if self.shelf.ids().next().is_some() {
            self.send_offers(vec![peer], io);
        }
    }

    pub fn send_offers(&self, peers: Vec<PublicKey>, io: &mut Io) {
        let endorsements = self.shelf.ids().filter_map(|id| self.endorsements.get(id).cloned());
        let holdings =
            Message::Holdings { oldest: self.oldest(), endorsements: endorsements.collect() };
        io.outbox.send_to(peers.clone(), holdings);
        io.outbox.send_to(peers, Message::Offers(self.shelf.ids().collect()));
    }

    /// A peer asks for `snapshot` and the blocks after it to be kept a while longer.
    pub fn on_lease(&mut self, snapshot: SnapshotId, io: &Io) {
        self.shelf.lease(snapshot, io.now());
    }

    pub fn serve_manifest(&self, peer: PublicKey, snapshot: SnapshotId, io: &mut Io) {
        if let Some(manifest) = self.shelf.get(snapshot) {
            io.outbox.serve(peer, Query::Ready(Box::new(Message::Manifest(manifest.clone()))));
        }
    }

    pub fn serve_chunk(&self, peer: PublicKey, snapshot: SnapshotId, index: u32, io: &mut Io) {
        match self.shelf.get(snapshot).filter(|one| (index as usize) < one.contents.chunks.len()) {
            Some(_) => io.outbox.serve(peer, Query::Chunk { snapshot, index }),
            None => self.send_offers(vec![peer], io),
        }
    }

    fn taking_height(&self) -> Option<Height> {
        match &self.taking {
            Taking::Nothing => None,
            Taking::Busy(height) => Some(*height),
            Taking::Written(draft) => Some(draft.id.height),
        }
    }

    /// Drops the snapshot that was being taken, with its chunks.
    fn give_up(&mut self, io: &mut Io) {
        self.taking = Taking::Nothing;
        self.remove_others(io);
    }

    fn keep(&mut self, manifest: Arc<Manifest>, chain: ChainInfo<'_>, io: &mut Io) {
        self.incoming.take_if(|incoming| incoming.id.height <= manifest.height());
        self.shelf.add(manifest, io.now());
        self.shelf.tidy(&mut io.clock);
        self.trim_endorsements();
        self.announce(chain, io);
    }

    /// The shelf has changed.
    fn announce(&self, chain: ChainInfo<'_>, io: &mut Io) {
        self.remove_others(io);
        self.send_offers(chain.links.all.clone(), io);
    }

    fn heights_in_use(&self) -> Vec<Height> {
        let incoming = self.incoming.as_ref().map(|incoming| incoming.id.height);
        let others = self.taking_height().into_iter().chain(incoming);
        self.shelf.ids().map(|id| id.height).chain(others).collect()
    }

    fn remove_others(&self, io: &mut Io) {
        io.outbox.push(Output::Task(Task::Keep(self.heights_in_use())));
    }

    fn trim_endorsements(&mut self) {
        let in_use = self.heights_in_use();
        self.endorsements.trim(|id| in_use.contains(&id.height));
    }
}
