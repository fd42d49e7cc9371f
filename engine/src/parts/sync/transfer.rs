//! Fetching one snapshot's manifest and chunks, from several peers at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::inflow::{Deadline, Inflow};
use super::offers::Offers;
use super::sources::Sources;
use crate::api::{Event, MAX_CHUNK_BYTES, Offence};
use crate::chain::{Manifest, SnapshotId, chunk_digest};
use crate::crypto::Verifier;
use crate::io::{Message, Output, Task};
use crate::parts::common::{ChainInfo, Io};
use crate::primitives::{Epoch, PublicKey};

const REQUESTS_PER_PEER: usize = 2;
/// How many chunks may be on their way or wait for the disk. It bounds a transfer's memory.
const OPEN_CHUNKS: usize = 16;
/// For how many view timeouts a transfer must stand still before it is given up.
const ABANDON_TIMEOUTS: u32 = 8;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Transfer {
    id: SnapshotId,
    manifest: Option<Arc<Manifest>>,
    /// The epoch of a manifest that came before that epoch's committee was known.
    awaited: Option<Epoch>,
    /// `None` until the chunks of an earlier attempt have been counted.
    missing: Option<BTreeSet<u32>>,
    /// By chunk, with `None` for the manifest: who was asked, and until when it is waited for.
    requests: BTreeMap<Option<u32>, Deadline>,
    /// Who has been asked in vain since the last progress.
    tried: BTreeSet<PublicKey>,
    /// How many chunks wait for the disk.
    storing: usize,
    last_progress: Duration,
    last_reported: Duration,
}

impl Transfer {
    pub fn new(id: SnapshotId, now: Duration) -> Self {
        let (manifest, awaited, missing, requests, tried, storing) = Default::default();
        Self {
            id,
            manifest,
            awaited,
            missing,
            requests,
            tried,
            storing,
            last_progress: now,
            last_reported: now,
        }
    }

    pub fn id(&self) -> SnapshotId {
        self.id
    }

    /// The manifest, once every chunk is on disk.
    pub fn complete(&self) -> Option<&Arc<Manifest>> {
        let is_complete =
            self.storing == 0 && self.missing.as_ref().is_some_and(BTreeSet::is_empty);
        self.manifest.as_ref().filter(|_| is_complete)
    }

    pub fn drop_expired(&mut self, sources: &mut Sources, chain: ChainInfo<'_>, io: &mut Io) {
        let expired = self.requests.extract_if(.., |_, one| sources.expires(one, chain, io));
        self.tried.extend(expired.map(|(_, deadline)| deadline.peer));
    }

    /// Whether it has long waited in vain, and for each of its holders. Another snapshot costs it its chunks.
    pub fn has_stalled(&self, offers: &Offers, chain: ChainInfo<'_>, io: &mut Io) -> bool {
        let is_scanning = self.manifest.is_some() && self.missing.is_none();
        let limit = self.last_progress + chain.round.timeout * ABANDON_TIMEOUTS;
        // Any bytes look like an answer, so requests that took turns could put it off for ever.
        let is_arriving =
            self.requests.values().any(|one| one.asked < limit && !one.overtime().is_zero());
        let waits_for_peers =
            self.complete().is_none() && self.storing == 0 && !is_scanning && !is_arriving;
        let is_untried = |peer: &_| chain.links.all.contains(peer) && !self.tried.contains(peer);
        waits_for_peers
            && io.clock.is_due(limit)
            && !offers.holders(self.id).any(|one| is_untried(&one))
    }

    pub fn request_parts(
        &mut self,
        offers: &Offers,
        sources: &mut Sources,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        let (now, snapshot) = (io.now(), self.id);
        if self.awaited.take_if(|epoch| chain.lineage.get(*epoch).is_some()).is_some() {
            self.requests.remove(&None);
        }
        let chunks = self.missing.iter().flatten().map(|index| Some(*index));
        let parts = self.manifest.is_none().then_some(None).into_iter().chain(chunks);
        let room = OPEN_CHUNKS.saturating_sub(self.requests.len() + self.storing);
        let parts: Vec<_> =
            parts.filter(|part| !self.requests.contains_key(part)).take(room).collect();
        for part in parts {
            if !sources.throttle.is_open(io) {
                break;
            }
            let linked = offers.holders(snapshot).filter(|peer| chain.links.all.contains(peer));
            let (tried, untried): (_, Vec<_>) = linked.partition(|peer| self.tried.contains(peer));
            let mut holders = sources.best(if untried.is_empty() { tried } else { untried }, now);
            let open =
                |peer: &PublicKey| self.requests.values().filter(|one| one.peer == *peer).count();
            holders.retain(|peer| open(peer) < REQUESTS_PER_PEER);
            let Some(peer) = sources.next_in_rotation(&holders) else { break };
            sources.throttle.take_bytes(part.map_or(0, |_| MAX_CHUNK_BYTES), now);
            let (bytes, period) = ((open(&peer) + 1) * MAX_CHUNK_BYTES, chain.round.timeout * 2);
            self.requests.insert(part, sources.inflow.expect(peer, bytes, period, io));
            let request = part.map_or(Message::GetManifest(snapshot), |index| Message::GetChunk {
                snapshot,
                index,
            });
            io.outbox.send_to(vec![peer], request);
        }
    }

    /// Tells whether this is the manifest that it was waiting for.
    pub fn on_manifest(
        &mut self,
        manifest: &Arc<Manifest>,
        chain: ChainInfo<'_>,
    ) -> Result<bool, Offence> {
        if self.manifest.is_some() || self.id != manifest.id() {
            return Ok(false);
        }
        let verifier = |epoch| {
            Some(Verifier::new(chain.lineage.get(epoch)?.clone(), chain.config.scheme, None))
        };
        let commit = &manifest.contents.commit;
        let (Some(mut theirs), Some(mut later)) =
            (verifier(commit.epoch), verifier(manifest.epoch))
        else {
            let mut epochs = [manifest.epoch, commit.epoch].into_iter();
            self.awaited = epochs.find(|epoch| chain.lineage.get(*epoch).is_none());
            return Ok(false);
        };
        if !manifest.is_consistent()
            || !theirs.qc(&commit.qc)
            || manifest.certificate.verify(&mut later).is_err()
        {
            return Err(Offence::Certificate);
        }
        self.requests.remove(&None);
        self.manifest = Some(manifest.clone());
        Ok(true)
    }

    pub fn on_scanned(&mut self, missing: BTreeSet<u32>, io: &mut Io) {
        if self.manifest.is_some() {
            self.missing.get_or_insert(missing);
            self.last_progress = io.now();
            io.outbox.event(self.progress());
        }
    }

    /// A peer whose chunk is wrong or empty is not asked again before it offers the snapshot anew.
    pub fn on_chunk(
        &mut self,
        peer: PublicKey,
        (index, bytes): (u32, Vec<u8>),
        offers: &mut Offers,
        inflow: &mut Inflow,
        io: &mut Io,
    ) -> Result<(), Offence> {
        let (Some(manifest), Some(missing)) = (&self.manifest, &mut self.missing) else {
            return Ok(());
        };
        if self.storing >= OPEN_CHUNKS || !missing.contains(&index) {
            return Ok(());
        }
        if chunk_digest(&bytes) != manifest.contents.chunks[index as usize] {
            self.requests.retain(|_, deadline| deadline.peer != peer);
            self.tried.insert(peer);
            offers.forget(&peer);
            return if bytes.is_empty() { Ok(()) } else { Err(Offence::Malformed) };
        }
        missing.remove(&index);
        if let Some(request) = self.requests.remove(&Some(index)).filter(|one| one.peer == peer) {
            inflow.note_answer(&request, bytes.len(), io.now());
        }
        self.storing += 1;
        self.tried.clear();
        io.outbox.push(Output::Task(Task::StoreChunk(self.id, index, bytes)));
        Ok(())
    }

    pub fn on_chunk_stored(&mut self, io: &mut Io) {
        // The chunk may be from an earlier attempt at the same snapshot.
        self.storing = self.storing.saturating_sub(1);
        self.last_progress = io.now();
        if self.complete().is_some() || io.now() >= self.last_reported + PROGRESS_INTERVAL {
            self.last_reported = io.now();
            io.outbox.event(self.progress());
        }
    }

    fn progress(&self) -> Event {
        let chunks = self.manifest.as_ref().map_or(0, |manifest| manifest.contents.chunks.len());
        let fetched = self.missing.as_ref().map_or(0, |missing| chunks - missing.len());
        Event::SnapshotProgress { height: self.id.height, fetched, chunks }
    }
}
