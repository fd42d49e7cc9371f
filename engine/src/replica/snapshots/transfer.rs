//! Fetching a snapshot from several peers, and going on from it.
//!
//! The certified result proves the state as a whole, but only once it is all there. So a node
//! fetches only a snapshot for which more than a third of a committee vouch: its manifest is then
//! an honest one, and each chunk can be checked as it comes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::api::{Event, Offence};
use crate::chain::{Checkpoint, Contents, Manifest, SnapshotId, chunk_digest};
use crate::crypto::Verifier;
use crate::io::{Held, Message, Output, Stored, Task};
use crate::primitives::{Height, PublicKey};
use crate::replica::Replica;
use crate::types::Position;

const REQUESTS_PER_PEER: usize = 2;
/// How many chunks may be on their way or wait for the disk. It bounds a transfer's memory.
const OPEN_CHUNKS: usize = 16;
/// For how many view timeouts the blocks must fail to come before a nearer snapshot will do,
const STUCK_TIMEOUTS: u32 = 2;
/// and a transfer must stand still before it is given up.
const ABANDON_TIMEOUTS: u32 = 8;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Joining {
    /// Whether offers have come since they were last considered.
    pub has_news: bool,
    /// The height at which the node stands behind the committee, and since when.
    behind: Option<(Height, Duration)>,
    last_asked: Option<Duration>,
    transfer: Option<Transfer>,
    /// The height of a snapshot that is the root now, until that is synced.
    installed: Option<Height>,
}

struct Transfer {
    id: SnapshotId,
    manifest: Option<Arc<Manifest>>,
    /// `None` until the chunks of an earlier attempt have been counted.
    missing: Option<BTreeSet<u32>>,
    /// By chunk, with `None` for the manifest: who was asked, and until when it is waited for.
    requests: BTreeMap<Option<u32>, (PublicKey, Duration)>,
    storing: usize,
    last_progress: Duration,
    last_reported: Duration,
}

impl Joining {
    pub fn height(&self) -> Option<Height> {
        self.transfer.as_ref().map(|transfer| transfer.id.height).or(self.installed)
    }
}

impl Transfer {
    fn is_complete(&self) -> bool {
        self.storing == 0 && self.missing.as_ref().is_some_and(BTreeSet::is_empty)
    }

    fn progress(&self) -> Event {
        let chunks = self.manifest.as_ref().map_or(0, |manifest| manifest.contents.chunks.len());
        let fetched = self.missing.as_ref().map_or(0, |missing| chunks - missing.len());
        Event::SnapshotProgress { height: self.id.height, fetched, chunks }
    }
}

impl Replica {
    /// Whether commits must pause, so that a fetched snapshot can take their place.
    pub(in crate::replica) fn is_installing(&self) -> bool {
        let Joining { transfer, installed, .. } = &self.snapshots.joining;
        installed.is_some() || transfer.as_ref().is_some_and(Transfer::is_complete)
    }

    /// Whether a snapshot is coming, so that the blocks up to it need not.
    pub(in crate::replica) fn expects_snapshot(&self) -> bool {
        self.snapshots
            .joining
            .transfer
            .as_ref()
            .is_some_and(|transfer| self.is_vouched(&transfer.id))
    }

    fn best_offer(&self, lowest: Height) -> Option<SnapshotId> {
        let offered: BTreeSet<_> = self.snapshots.offers.values().flatten().copied().collect();
        offered.into_iter().rfind(|id| id.height >= lowest && self.is_vouched(id))
    }

    fn is_vouched(&self, snapshot: &SnapshotId) -> bool {
        self.lineage
            .recent()
            .any(|one| one.vouches(|key| self.snapshots.is_offered_by(key, snapshot)))
    }

    pub(in crate::replica) fn transfer_snapshot(&mut self) {
        let Some(mut transfer) = self.snapshots.joining.transfer.take() else {
            return self.consider_snapshots();
        };
        let is_replaced = !transfer.is_complete()
            && !self.is_vouched(&transfer.id)
            && self.best_offer(transfer.id.height.next()).is_some();
        let is_overtaken = is_replaced || transfer.id.height <= self.tree.root().block.height;
        let is_waiting = transfer.is_complete()
            || transfer.storing > 0
            || transfer.manifest.is_some() && transfer.missing.is_none();
        if is_overtaken
            || (!is_waiting
                && self
                    .clock
                    .is_due(transfer.last_progress + self.round.timeout * ABANDON_TIMEOUTS))
        {
            // Its chunks stay, in case it is chosen again.
            self.snapshots.joining.has_news = true;
            self.clock.wake_at(self.clock.elapsed());
        } else if transfer.is_complete()
            && !self.outbox.is_holding()
            && !self.execution.is_restoring
            && self.snapshots.is_idle()
        {
            self.install(transfer.manifest.expect("its chunks are known"));
        } else {
            self.request_parts(&mut transfer);
            self.snapshots.joining.transfer = Some(transfer);
        }
    }

    fn consider_snapshots(&mut self) {
        let (height, now) = (self.tree.root().block.height, self.clock.elapsed());
        let is_behind = self.round.parent.is_none() || self.tree.decided().next().is_some();
        let joining = &mut self.snapshots.joining;
        if !self.snapshots.is_supported
            || !is_behind
            || joining.installed.is_some()
            || self.lineage.origin().is_none()
        {
            joining.behind = None;
            return;
        }
        joining.behind.take_if(|(stood_at, _)| *stood_at != height);
        let (_, since) = *joining.behind.get_or_insert((height, now));
        let is_stuck = self.clock.is_due(since + self.timing.view_timeout * STUCK_TIMEOUTS);
        let is_far = !self.is_open()
            || self.highest.qc.block.height.above(height) >= self.options.snapshot_distance;
        let joining = &mut self.snapshots.joining;
        if !is_stuck && !is_far {
            return;
        }
        if joining
            .last_asked
            .is_none_or(|asked| self.clock.is_due(asked + self.timing.view_timeout))
        {
            joining.last_asked = Some(now);
            self.clock.wake_at(now + self.timing.view_timeout);
            self.outbox.send_to(self.peers.linked(), Message::GetOffers);
        }
        if !std::mem::take(&mut self.snapshots.joining.has_news) {
            return;
        }

        let distance = if is_stuck { 1 } else { self.options.snapshot_distance.max(1) };

        if let Some(id) = self.best_offer(Height(height.0.saturating_add(distance))) {
            let (manifest, missing, requests, storing) = Default::default();
            let transfer = Transfer {
                id,
                manifest,
                missing,
                requests,
                storing,
                last_progress: now,
                last_reported: now,
            };
            self.snapshots.joining.transfer = Some(transfer);
            self.clock.wake_at(now);
        }
    }

    fn request_parts(&mut self, transfer: &mut Transfer) {
        let clock = &mut self.clock;
        let expired = transfer.requests.extract_if(.., |_, (_, deadline)| clock.is_due(*deadline));
        for (_, (peer, _)) in expired.collect::<Vec<_>>() {
            self.shun(peer);
        }
        let chunks = transfer.missing.iter().flatten().map(|index| Some(*index));
        let parts = transfer.manifest.is_none().then_some(None).into_iter().chain(chunks);
        let room = OPEN_CHUNKS.saturating_sub(transfer.requests.len() + transfer.storing);
        let parts: Vec<_> =
            parts.filter(|part| !transfer.requests.contains_key(part)).take(room).collect();
        for part in parts {
            let mut holders = self.peers.linked();
            holders.retain(|peer| self.snapshots.is_offered_by(peer, &transfer.id));
            let mut holders = self.catch_up.best(holders, self.clock.elapsed());
            holders.retain(|peer| {
                transfer.requests.values().filter(|(asked, _)| asked == peer).count()
                    < REQUESTS_PER_PEER
            });
            let Some(peer) = self.catch_up.next_in_rotation(&holders) else { break };
            let deadline = self.clock.elapsed() + self.round.timeout * 2;
            self.clock.wake_at(deadline);
            transfer.requests.insert(part, (peer, deadline));
            let snapshot = transfer.id;
            let request = part.map_or(Message::GetManifest(snapshot), |index| Message::GetChunk {
                snapshot,
                index,
            });
            self.outbox.send_to(vec![peer], request);
        }
    }

    pub(in crate::replica) fn on_manifest(
        &mut self,
        manifest: Arc<Manifest>,
    ) -> Result<(), Offence> {
        let transfer = self.snapshots.joining.transfer.as_mut();
        let Some(transfer) =
            transfer.filter(|one| one.manifest.is_none() && one.id == manifest.id())
        else {
            return Ok(());
        };
        let verifier =
            |epoch| Some(Verifier::new(self.lineage.get(epoch)?.clone(), self.scheme, None));
        let commit = &manifest.contents.commit;
        // A committee that is not known yet will be by the time that it is asked for again.
        let (Some(mut theirs), Some(mut later)) =
            (verifier(commit.epoch), verifier(manifest.epoch))
        else {
            return Ok(());
        };
        if !manifest.is_consistent()
            || !theirs.qc(&commit.qc)
            || manifest.certificate.verify(&mut later).is_err()
        {
            return Err(Offence::Certificate);
        }
        transfer.requests.remove(&None);
        transfer.manifest = Some(manifest.clone());
        self.remove_other_snapshots();
        self.outbox.push(Output::Task(Task::Scan(manifest)));
        Ok(())
    }

    pub(super) fn on_scanned(&mut self, snapshot: SnapshotId, missing: BTreeSet<u32>) {
        let transfer = self.snapshots.joining.transfer.as_mut();
        if let Some(transfer) = transfer.filter(|one| one.id == snapshot && one.manifest.is_some())
        {
            transfer.missing.get_or_insert(missing);
            transfer.last_progress = self.clock.elapsed();
            self.outbox.event(transfer.progress());
        }
    }

    pub(in crate::replica) fn on_chunk(
        &mut self,
        peer: PublicKey,
        snapshot: SnapshotId,
        index: u32,
        bytes: Vec<u8>,
    ) -> Result<(), Offence> {
        let transfer = self.snapshots.joining.transfer.as_mut();
        let Some(transfer) = transfer.filter(|one| one.id == snapshot && one.storing < OPEN_CHUNKS)
        else {
            return Ok(());
        };
        let (Some(manifest), Some(missing)) = (&transfer.manifest, &mut transfer.missing) else {
            return Ok(());
        };
        if !missing.contains(&index) {
            return Ok(());
        }
        if chunk_digest(&bytes) != manifest.contents.chunks[index as usize] {
            // It is not asked again before it offers the snapshot anew.
            transfer.requests.retain(|_, (asked, _)| *asked != peer);
            self.snapshots.forget(&peer);
            return if bytes.is_empty() { Ok(()) } else { Err(Offence::Malformed) };
        }
        missing.remove(&index);
        transfer.requests.remove(&Some(index));
        transfer.storing += 1;
        self.outbox.push(Output::Task(Task::StoreChunk(snapshot, index, bytes)));
        Ok(())
    }

    pub(super) fn on_chunk_stored(&mut self, snapshot: SnapshotId) {
        let now = self.clock.elapsed();
        if let Some(transfer) =
            self.snapshots.joining.transfer.as_mut().filter(|one| one.id == snapshot)
        {
            transfer.storing = transfer.storing.saturating_sub(1);
            transfer.last_progress = now;
            if transfer.is_complete() || now >= transfer.last_reported + PROGRESS_INTERVAL {
                transfer.last_reported = now;
                self.outbox.event(transfer.progress());
            }
        }
    }

    /// Makes the snapshot's block the last committed one. The application follows once that is synced.
    fn install(&mut self, manifest: Arc<Manifest>) {
        let Contents { commit, next_committee, .. } = &manifest.contents;
        let (epoch, root) = (commit.epoch, &commit.state);
        if epoch == self.committee.epoch() {
            let next = self.me.map(|me| root.next_batches[me.get()]).unwrap_or_default();
            self.intake.skip_to((epoch, next), &mut self.outbox);
            self.highest.raise_qc(&commit.qc);
            let abandoned = self.tree.set_root(root.clone());
            self.committee
                .indexes()
                .for_each(|author| self.pool.advance(author, root.next_batches[author.get()]));
            self.let_go_below_root(&abandoned);
        } else {
            self.intake.skip_to((epoch, Position::default()), &mut self.outbox);
            let committee = self.lineage.get(epoch).expect("it verified the manifest").clone();
            self.begin_epoch(Checkpoint { committee, root: root.clone(), qc: commit.qc.clone() });
        }
        if let Some(next_committee) = next_committee {
            self.next_committee = Some(next_committee.clone());
            self.outbox.write(Stored::NextCommittee(next_committee.clone()));
        }
        Stored::installing(&manifest).into_iter().for_each(|item| self.outbox.write(item));
        self.snapshots.joining.installed = Some(manifest.height());
        self.outbox.hold(Held::Snapshot(manifest));
    }

    pub(in crate::replica) fn on_snapshot_installed(&mut self, manifest: Arc<Manifest>) {
        self.snapshots.joining = Joining::default();
        self.snapshots.oldest = manifest.height().next();
        self.execution.durable = manifest.contents.commit.state.clone();
        self.keep_snapshot(manifest);
    }
}
