//! Snapshots: taking, keeping and offering them, and pruning the blocks that they cover.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use super::common::{ChainInfo, Io};
use crate::api::Event;
use crate::chain::{ChainState, Contents, KEPT_SNAPSHOTS, Manifest, SnapshotId};
use crate::io::{FrozenState, Message, Output, Query, Task, TaskDone};
use crate::primitives::{Height, PublicKey, Timestamp, Weight};

const LONGEST_PRUNE_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct SnapshotStore {
    key: PublicKey,
    retain: Option<Duration>,
    /// Oldest first.
    kept: Vec<(SnapshotId, Arc<Manifest>)>,
    taking: Taking,
    /// The height of a snapshot that the committee is taking.
    due: Option<Height>,
    /// The first block that is still held.
    oldest: Height,
    /// When to prune next. `None` while that goes on.
    next_prune: Option<Duration>,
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

impl SnapshotStore {
    pub fn new(
        key: PublicKey,
        retain: Option<Duration>,
        kept: Vec<Arc<Manifest>>,
        oldest: Height,
    ) -> Self {
        assert!(kept.len() <= KEPT_SNAPSHOTS && kept.is_sorted_by_key(|one| one.height()));
        let kept = kept.into_iter().map(|manifest| (manifest.id(), manifest)).collect();
        Self {
            key,
            retain,
            kept,
            taking: Taking::Nothing,
            due: None,
            oldest,
            next_prune: Some(Duration::ZERO),
        }
    }

    pub fn newest(&self) -> Option<&Arc<Manifest>> {
        self.kept.last().map(|(_, manifest)| manifest)
    }

    /// The first block that is still held.
    pub fn oldest(&self) -> Height {
        self.oldest
    }

    /// The height of a snapshot whose result a block has yet to certify.
    pub fn due(&self) -> Option<Height> {
        self.due
    }

    /// Whether no task is reading the chain or moving its start.
    pub fn is_idle(&self) -> bool {
        self.next_prune.is_some() && !matches!(self.taking, Taking::Busy(_))
    }

    /// The application has frozen its state. One snapshot is taken at a time.
    pub fn on_frozen(&mut self, frozen: FrozenState, root: &ChainState, io: &mut Io) {
        let height = frozen.contents.result.height;
        if height < self.oldest {
            return;
        }
        if self.due.is_none_or(|due| due <= root.result.height) {
            self.due = Some(height);
        }
        let is_new = self.newest().is_none_or(|newest| newest.height() < height);
        if is_new && matches!(self.taking, Taking::Nothing) {
            self.taking = Taking::Busy(height);
            io.outbox.push(Output::Task(Task::Export(frozen)));
        }
    }

    /// `fetching` is the height of a snapshot that comes from peers, whose chunks must stay.
    pub fn on_task_done(
        &mut self,
        done: TaskDone,
        fetching: Option<Height>,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        match done {
            TaskDone::Exported(Some(contents)) => self.taking = Taking::Written(contents),
            TaskDone::Certified(Some(manifest)) => {
                let (height, chunks) = (manifest.height(), manifest.contents.chunks.len());
                io.outbox.event(Event::SnapshotTaken { height, chunks });
                self.taking = Taking::Nothing;
                self.keep(manifest, fetching, chain, io);
            }
            TaskDone::Exported(None) | TaskDone::Certified(None) => {
                if matches!(done, TaskDone::Exported(_)) {
                    io.outbox.event(Event::SnapshotTooLarge);
                }
                self.taking = Taking::Nothing;
                self.remove_others(fetching, io);
            }
            TaskDone::Pruned(oldest) => {
                assert!(self.next_prune.is_none(), "only a prune that was asked for ends");
                if oldest > self.oldest {
                    self.oldest = oldest;
                    io.outbox.event(Event::Pruned { oldest });
                }
                let interval = (self.retain.unwrap_or_default() / 4).min(LONGEST_PRUNE_INTERVAL);
                self.next_prune = Some(io.now() + interval.max(chain.config.timing.view_timeout));
            }
            TaskDone::Kept | TaskDone::Scanned(..) | TaskDone::ChunkStored(_) => {}
        }
    }

    /// Makes room for a snapshot that is to be fetched, and looks for its chunks from an earlier attempt.
    pub fn prepare_for(&mut self, manifest: Arc<Manifest>, io: &mut Io) {
        self.remove_others(Some(manifest.height()), io);
        io.outbox.push(Output::Task(Task::Scan(manifest)));
    }

    /// A fetched snapshot has taken the place of the blocks up to it.
    pub fn on_installed(&mut self, manifest: Arc<Manifest>, chain: ChainInfo<'_>, io: &mut Io) {
        self.oldest = manifest.height().next();
        self.keep(manifest, None, chain, io);
    }

    /// Certifies a written snapshot once its result is `durable`, and prunes what is due.
    pub fn step(
        &mut self,
        (durable, applied): (&ChainState, Height),
        is_offered_by: impl Fn(&PublicKey, &SnapshotId) -> bool,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        self.taking = match std::mem::take(&mut self.taking) {
            Taking::Written(contents) if contents.result.height <= durable.result.height => {
                let height = contents.result.height;
                io.outbox.push(Output::Task(Task::Certify(contents, durable.block.height)));
                Taking::Busy(height)
            }
            taking => taking,
        };

        if let Some(retain) = self.retain
            && self.next_prune.is_some_and(|next| io.clock.is_due(next))
        {
            let covered = self.shared(is_offered_by, chain).min(applied);
            let retain = retain.as_millis().try_into().unwrap_or(u64::MAX);
            let before = Timestamp(durable.timestamp.0.saturating_sub(retain));
            let has_work = covered >= self.oldest;
            self.next_prune = (!has_work).then(|| io.now() + chain.config.timing.view_timeout);
            if has_work {
                io.outbox.push(Output::Task(Task::Prune(covered, before)));
            }
        }
    }

    pub fn greet(&self, peer: PublicKey, io: &mut Io) {
        if !self.kept.is_empty() {
            self.send_offers(vec![peer], io);
        }
    }

    pub fn send_offers(&self, peers: Vec<PublicKey>, io: &mut Io) {
        io.outbox.send_to(peers, Message::Offers(self.kept.iter().map(|(id, _)| *id).collect()));
    }

    pub fn serve_manifest(&self, peer: PublicKey, snapshot: SnapshotId, io: &mut Io) {
        if let Some(manifest) = self.get(snapshot) {
            io.outbox.serve(peer, Query::Ready(Box::new(Message::Manifest(manifest.clone()))));
        }
    }

    pub fn serve_chunk(&self, peer: PublicKey, snapshot: SnapshotId, index: u32, io: &mut Io) {
        match self.get(snapshot) {
            Some(_) => io.outbox.serve(peer, Query::Chunk { snapshot, index }),
            None => self.send_offers(vec![peer], io),
        }
    }

    fn get(&self, snapshot: SnapshotId) -> Option<&Arc<Manifest>> {
        self.kept.iter().find(|(id, _)| *id == snapshot).map(|(_, manifest)| manifest)
    }

    fn keep(
        &mut self,
        manifest: Arc<Manifest>,
        fetching: Option<Height>,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        self.kept.push((manifest.id(), manifest));
        self.kept.sort_by_key(|(id, _)| *id);
        self.kept.drain(..self.kept.len().saturating_sub(KEPT_SNAPSHOTS));
        self.remove_others(fetching, io);
        self.send_offers(chain.links.all.clone(), io);
    }

    fn remove_others(&self, fetching: Option<Height>, io: &mut Io) {
        let taking = match &self.taking {
            Taking::Nothing => None,
            Taking::Busy(height) => Some(*height),
            Taking::Written(contents) => Some(contents.result.height),
        };
        let heights = self.kept.iter().map(|(id, _)| id.height).chain(taking).chain(fetching);
        io.outbox.push(Output::Task(Task::Keep(heights.collect())));
    }

    /// The newest snapshot here that a quorum holds. Blocks go only up to such a one, since a node
    /// that lacks them can use a snapshot only if more than a third vouch for it.
    fn shared(
        &self,
        is_offered_by: impl Fn(&PublicKey, &SnapshotId) -> bool,
        chain: ChainInfo<'_>,
    ) -> Height {
        let committee = &chain.config.committee;
        let is_shared = |id: &SnapshotId| {
            let members = committee.spec().validators.iter();
            let holders = members.filter(|one| one.key == self.key || is_offered_by(&one.key, id));
            holders.map(|one| one.weight).sum::<Weight>() >= committee.quorum()
        };
        self.kept.iter().rfind(|(id, _)| is_shared(id)).map_or(Height(0), |(id, _)| id.height)
    }
}
