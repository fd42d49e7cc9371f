//! Taking, keeping and offering snapshots, and pruning the blocks that they cover.

mod transfer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use transfer::Joining;

use super::Replica;
use crate::api::{Event, Offence};
use crate::chain::{Contents, Manifest, SnapshotId};
use crate::io::{FrozenState, Message, Output, Query, Task, TaskDone};
use crate::primitives::{Height, PublicKey, Timestamp, Weight};

/// The one before the newest stays for those who are still fetching it.
const KEPT: usize = 2;
const LONGEST_PRUNE_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Snapshots {
    is_supported: bool,
    /// Oldest first.
    kept: Vec<(SnapshotId, Arc<Manifest>)>,
    taking: Taking,
    /// The height of a snapshot that the committee is taking.
    pub due: Option<Height>,
    offers: BTreeMap<PublicKey, Vec<SnapshotId>>,
    /// The first block that is still held.
    pub oldest: Height,
    /// When to prune next. `None` while that goes on.
    next_prune: Option<Duration>,
    joining: Joining,
}

#[derive(Default)]
enum Taking {
    #[default]
    Nothing,
    /// A task is writing or certifying the one at this height.
    Busy(Height),
    /// It is written, and waits for a block to carry its result.
    Written(Box<Contents>),
}

impl Snapshots {
    pub fn new(is_supported: bool, kept: Vec<Arc<Manifest>>, oldest: Height) -> Self {
        let kept = kept.into_iter().map(|manifest| (manifest.id(), manifest)).collect();
        let (taking, due, offers, joining) = Default::default();
        Self {
            is_supported,
            kept,
            taking,
            due,
            offers,
            oldest,
            next_prune: Some(Duration::ZERO),
            joining,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.kept.is_empty()
    }

    pub fn newest(&self) -> Option<&Arc<Manifest>> {
        self.kept.last().map(|(_, manifest)| manifest)
    }

    pub fn forget(&mut self, peer: &PublicKey) {
        self.offers.remove(peer);
    }

    /// Whether no task is reading the chain or moving its start.
    fn is_idle(&self) -> bool {
        self.next_prune.is_some() && !matches!(self.taking, Taking::Busy(_))
    }

    fn is_offered_by(&self, peer: &PublicKey, snapshot: &SnapshotId) -> bool {
        self.offers.get(peer).is_some_and(|offers| offers.contains(snapshot))
    }

    fn get(&self, snapshot: SnapshotId) -> Option<&Arc<Manifest>> {
        self.kept.iter().find(|(id, _)| *id == snapshot).map(|(_, manifest)| manifest)
    }
}

impl Replica {
    /// The application has frozen its state. One snapshot is taken at a time.
    pub(super) fn on_draft(&mut self, frozen: FrozenState) {
        let height = frozen.contents.result.height;
        if self.snapshots.due.is_none_or(|due| due <= self.tree.root().result.height) {
            self.snapshots.due = Some(height);
        }
        let is_new = self.snapshots.newest().is_none_or(|newest| newest.height() < height);
        if is_new && matches!(self.snapshots.taking, Taking::Nothing) {
            self.snapshots.taking = Taking::Busy(height);
            self.outbox.push(Output::Task(Task::Export(frozen)));
        }
    }

    pub(super) fn on_task_done(&mut self, done: TaskDone) {
        match done {
            TaskDone::Exported(Some(contents)) => self.snapshots.taking = Taking::Written(contents),
            TaskDone::Certified(Some(manifest)) => {
                let (height, chunks) = (manifest.height(), manifest.contents.chunks.len());
                self.outbox.event(Event::SnapshotTaken { height, chunks });
                self.snapshots.taking = Taking::Nothing;
                self.keep_snapshot(manifest);
            }
            TaskDone::Exported(None) | TaskDone::Certified(None) => {
                if matches!(done, TaskDone::Exported(_)) {
                    self.outbox.event(Event::SnapshotTooLarge);
                }
                self.snapshots.taking = Taking::Nothing;
                self.remove_other_snapshots();
            }
            TaskDone::Scanned(snapshot, missing) => self.on_scanned(snapshot, missing),
            TaskDone::ChunkStored(snapshot) => self.on_chunk_stored(snapshot),
            TaskDone::Kept => {}
            TaskDone::Pruned(oldest) => {
                if oldest > self.snapshots.oldest {
                    self.snapshots.oldest = oldest;
                    self.outbox.event(Event::Pruned { oldest });
                }
                let interval = self.options.retain.unwrap_or_default() / 4;
                let interval = interval.min(LONGEST_PRUNE_INTERVAL).max(self.timing.view_timeout);
                self.snapshots.next_prune = Some(self.clock.elapsed() + interval);
            }
        }
    }

    fn keep_snapshot(&mut self, manifest: Arc<Manifest>) {
        let kept = &mut self.snapshots.kept;
        kept.push((manifest.id(), manifest));
        kept.sort_by_key(|(id, _)| *id);
        kept.drain(..kept.len().saturating_sub(KEPT));
        self.remove_other_snapshots();
        self.send_offers(self.peers.linked());
    }

    fn remove_other_snapshots(&mut self) {
        let Snapshots { kept, taking, joining, .. } = &self.snapshots;
        let taking = match taking {
            Taking::Nothing => None,
            Taking::Busy(height) => Some(*height),
            Taking::Written(contents) => Some(contents.result.height),
        };
        let heights = kept.iter().map(|(id, _)| id.height).chain(taking).chain(joining.height());
        self.outbox.push(Output::Task(Task::Keep(heights.collect())));
    }

    pub(super) fn tend_snapshots(&mut self) {
        if self.is_installing() {
            return;
        }
        let durable = &self.execution.durable;
        self.snapshots.taking = match std::mem::take(&mut self.snapshots.taking) {
            Taking::Written(contents) if contents.result.height <= durable.result.height => {
                let height = contents.result.height;
                self.outbox.push(Output::Task(Task::Certify(contents, durable.block.height)));
                Taking::Busy(height)
            }
            taking => taking,
        };

        if let Some(retain) = self.options.retain
            && self.snapshots.next_prune.is_some_and(|next| self.clock.is_due(next))
        {
            let covered = self.shared_snapshot().min(self.execution.applied);
            let before = Timestamp(
                durable
                    .timestamp
                    .0
                    .saturating_sub(retain.as_millis().try_into().unwrap_or(u64::MAX)),
            );
            let has_work = covered >= self.snapshots.oldest;
            self.snapshots.next_prune =
                (!has_work).then(|| self.clock.elapsed() + self.timing.view_timeout);
            if has_work {
                self.outbox.push(Output::Task(Task::Prune(covered, before)));
            }
        }
    }

    /// The newest snapshot here that a quorum holds. Blocks go only up to such a one, since a node
    /// that lacks them can use a snapshot only if more than a third vouch for it.
    fn shared_snapshot(&self) -> Height {
        let is_shared = |id: &SnapshotId| {
            let members = self.committee.spec().validators.iter();
            let holders = members
                .filter(|one| one.key == self.key || self.snapshots.is_offered_by(&one.key, id));
            holders.map(|one| one.weight).sum::<Weight>() >= self.committee.quorum()
        };
        self.snapshots
            .kept
            .iter()
            .rfind(|(id, _)| is_shared(id))
            .map_or(Height(0), |(id, _)| id.height)
    }

    pub(super) fn send_offers(&mut self, peers: Vec<PublicKey>) {
        let offers = self.snapshots.kept.iter().map(|(id, _)| *id).collect();
        self.outbox.send_to(peers, Message::Offers(offers));
    }

    pub(super) fn on_offers(
        &mut self,
        peer: PublicKey,
        offers: Vec<SnapshotId>,
    ) -> Result<(), Offence> {
        if offers.len() > KEPT {
            return Err(Offence::Malformed);
        }
        self.snapshots.offers.insert(peer, offers);
        self.snapshots.joining.has_news = true;
        Ok(())
    }

    pub(super) fn serve_manifest(&mut self, peer: PublicKey, snapshot: SnapshotId) {
        if let Some(manifest) = self.snapshots.get(snapshot) {
            let answer = Query::Ready(Box::new(Message::Manifest(manifest.clone())));
            self.outbox.serve(peer, self.committee.epoch(), answer);
        }
    }

    pub(super) fn serve_chunk(&mut self, peer: PublicKey, snapshot: SnapshotId, index: u32) {
        if self.snapshots.get(snapshot).is_some() {
            self.outbox.serve(peer, self.committee.epoch(), Query::Chunk { snapshot, index });
        } else {
            self.send_offers(vec![peer]);
        }
    }
}
