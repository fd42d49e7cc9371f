//! Choosing and fetching a snapshot.

use std::sync::Arc;

use crate::api::{Lane, Offence};
use crate::chain::{CommitProof, Manifest, SnapshotId};
use crate::committee::{Committee, CommitteeSpec};
use crate::io::{Message, Task};
use crate::parts::common::{Io, Need};
use crate::parts::sync::Syncer;
use crate::primitives::{Epoch, Height};
use crate::tests::fixture::{Fixture, ME, Outputs, TIMEOUT, at, members, result, unknown_block};
use crate::types::Block;

const CHUNKS: [&[u8]; 3] = [b"a", b"b", b"c"];

struct Subject {
    f: Fixture,
    io: Io,
    sync: Syncer,
    blocks: [Arc<Block>; 12],
    /// At heights 11 and 12.
    manifests: [Arc<Manifest>; 2],
    installed: Option<Arc<Manifest>>,
}

impl Subject {
    /// It is at the genesis and 50 blocks behind. A snapshot must spare it `distance` of them.
    fn new(distance: u64) -> Self {
        let mut f = Fixture::new(ME);
        let blocks = f.blocks();
        let manifests = [10, 11].map(|place| f.manifest(&blocks[place], &CHUNKS));
        f.highest.qc = f.forge.qc(unknown_block(50, 1), f.config.others);
        Self {
            io: f.io(),
            f,
            sync: Syncer::new(Some(distance)),
            blocks,
            manifests,
            installed: None,
        }
    }

    fn id(&self, which: usize) -> SnapshotId {
        self.manifests[which].id()
    }

    /// `peer` holds one snapshot and the blocks after it.
    fn offer(&mut self, peer: usize, which: usize, is_endorsed: bool) {
        let (key, id) = (self.f.key(peer), self.id(which));
        let endorsements = is_endorsed.then(|| self.f.endorse(id, &[0, 1]));
        self.sync.on_holdings(key, id.height.next(), endorsements.into_iter().collect());
        self.sync.on_offers(key, vec![id]).unwrap();
    }

    /// Two steps, since a transfer is chosen in one and begins in the next.
    fn step(&mut self, now: u64) -> Outputs {
        for _ in 0..2 {
            self.io.clock.begin_step(at(now));
            let given = self.sync.fetch_snapshot(true, self.f.chain(), &mut self.io);
            self.installed = given.or(self.installed.take());
        }
        self.f.take(&mut self.io)
    }

    /// The snapshot whose manifest a step asks for.
    fn chosen(&mut self, now: u64) -> Option<SnapshotId> {
        self.step(now).sent.into_iter().find_map(|(_, message)| match message {
            Message::GetManifest(id) => Some(id),
            _ => None,
        })
    }

    /// Goes up to the requests for the first snapshot's chunks, and gives those with their peers.
    fn begin(&mut self) -> Vec<(usize, u32)> {
        assert_eq!(self.chosen(0), Some(self.id(0)));
        assert_eq!(self.sync.on_manifest(&self.manifests[0], self.f.chain()), Ok(true));
        self.sync.on_scanned(self.id(0), (0..3).collect(), &mut self.io);
        self.requests()
    }

    fn requests(&mut self) -> Vec<(usize, u32)> {
        let sent = self.step(0).sent.into_iter();
        sent.filter_map(|(to, message)| match message {
            Message::GetChunk { index, .. } => Some((to.iter().next()?.get(), index)),
            _ => None,
        })
        .collect()
    }

    fn give(&mut self, peer: usize, index: u32, bytes: &[u8]) -> Result<Vec<Task>, Offence> {
        self.sync.on_chunk(self.f.key(peer), (self.id(0), index), bytes.to_vec(), &mut self.io)?;
        Ok(self.f.take(&mut self.io).tasks)
    }

    fn finish(&mut self) {
        for index in 0..3 {
            assert!(self.step(0).tasks.is_empty() && self.installed.is_none());
            self.give(0, index, CHUNKS[index as usize]).unwrap();
            self.sync.on_chunk_stored(self.id(0), &mut self.io);
        }
        self.step(0);
        assert_eq!(self.installed.as_ref(), Some(&self.manifests[0]));
    }

    /// Commits the next block, and stays behind.
    fn commit_one(&mut self) {
        let next = &self.blocks[self.f.tree.root().block.height.0 as usize];
        self.f.tree = crate::chain::Tree::new(Arc::new(self.f.state(next).clone()));
    }
}

#[test]
fn a_snapshot_needs_an_endorsement_or_offers_from_more_than_a_third() {
    let mut s = Subject::new(1);
    s.offer(0, 0, false);
    s.offer(1, 1, false);
    assert_eq!(s.chosen(0), None);
    s.offer(2, 0, false);
    assert_eq!(s.chosen(0), Some(s.id(0)));

    let mut s = Subject::new(1);
    s.offer(0, 1, true);
    assert_eq!(s.chosen(0), Some(s.id(1)));
    assert_eq!(s.sync.on_offers(s.f.key(0), vec![s.id(0); 5]), Err(Offence::Malformed));
}

#[test]
fn one_that_an_honest_peer_offers_goes_before_a_newer_one() {
    let mut s = Subject::new(1);
    [(0, 1), (1, 0), (2, 0)].into_iter().for_each(|(peer, which)| s.offer(peer, which, true));
    assert_eq!(s.chosen(0), Some(s.id(0)));
}

#[test]
fn one_that_its_holder_withholds_waits_until_the_others_have_been_tried() {
    let mut s = Subject::new(1);
    s.offer(0, 1, true);
    s.offer(1, 0, true);
    let mut chosen = Vec::new();
    for now in [0, 8 * TIMEOUT, 16 * TIMEOUT] {
        chosen.extend(s.chosen(now).or_else(|| s.chosen(now)));
    }
    assert_eq!(chosen, [s.id(1), s.id(0), s.id(1)]);
}

#[test]
fn a_holder_that_sends_other_bytes_in_place_of_chunks_cannot_keep_the_transfer() {
    let mut s = Subject::new(1);
    s.offer(0, 0, true);
    s.begin();
    s.offer(1, 1, true);
    // At 100 kB/s its two requests never expire together.
    let next = (1..600).find_map(|second| {
        s.sync.on_received(s.f.key(0), Lane::CatchUp, second * 100_000, &s.io);
        s.chosen(second * 1000)
    });
    assert_eq!(next, Some(s.id(1)));
}

#[test]
fn a_holder_that_keeps_back_the_last_chunk_does_not_get_the_others_thrown_away() {
    let mut s = Subject::new(1);
    (0..2).for_each(|peer| s.offer(peer, 0, true));
    let mut requests = s.begin();
    let (slow, last) = requests.remove(0);
    for (peer, index) in requests {
        s.give(peer, index, CHUNKS[index as usize]).unwrap();
        s.sync.on_chunk_stored(s.id(0), &mut s.io);
    }
    s.offer(2, 1, true);
    let asked = (1..600).find_map(|second| {
        s.sync.on_received(s.f.key(slow), Lane::CatchUp, second * 100_000, &s.io);
        let mut sent = s.step(second * 1000).sent.into_iter();
        sent.find(|(_, one)| matches!(one, Message::GetChunk { .. })).map(|_| second)
    });
    assert!(asked > Some(8));
    assert_eq!(s.give(1 - slow, last, CHUNKS[last as usize]).unwrap().len(), 1);
}

#[test]
fn a_holder_that_has_failed_is_not_asked_again_before_the_others() {
    let mut s = Subject::new(1);
    (0..3).for_each(|peer| s.offer(peer, 0, true));
    let (first, index) = s.begin()[0];
    // After the other two chunks, the rotation would come back to it.
    s.give(first, index, b"").unwrap();
    s.offer(first, 0, true);
    assert!(matches!(s.requests()[..], [(next, again)] if next != first && again == index));
}

#[test]
fn a_near_snapshot_is_taken_only_once_no_block_comes() {
    let mut s = Subject::new(1000);
    s.offer(0, 0, true);
    assert_eq!([0, 2 * TIMEOUT - 1].map(|now| s.chosen(now)), [None; 2]);
    assert_eq!(s.chosen(2 * TIMEOUT), Some(s.id(0)));
}

#[test]
fn blocks_that_every_peer_has_pruned_are_hardly_waited_for() {
    for (pruners, wait) in [(2, 2 * TIMEOUT), (3, TIMEOUT / 2)] {
        let mut s = Subject::new(1000);
        (0..pruners).for_each(|peer| s.offer(peer, 0, true));
        assert_eq!([0, wait - 1, wait].map(|now| s.chosen(now)), [None, None, Some(s.id(0))]);
    }
}

#[test]
fn a_trickle_of_blocks_is_waited_for_only_while_no_honest_peer_has_pruned_them() {
    for (pruners, when) in [(1, None), (2, Some(4))] {
        let mut s = Subject::new(1000);
        (0..pruners).for_each(|peer| s.offer(peer, 0, true));
        let found = (0..9).find(|timeouts| {
            s.commit_one();
            s.chosen(timeouts * TIMEOUT).is_some()
        });
        assert_eq!(found, when);
    }
}

#[test]
fn an_application_gets_a_snapshot_of_a_block_that_is_committed_but_not_the_one_it_refused() {
    let mut s = Subject::new(1000);
    (0..12).for_each(|_| s.commit_one());
    s.f.highest = s.f.certify(&s.blocks[11]);
    s.offer(0, 0, true);
    s.offer(1, 1, true);
    assert_eq!(s.chosen(0), None);
    s.sync.set_need(Some(Need { lowest: Height(11), refused: Some(s.id(1)) }), &mut s.io);
    s.begin();
    s.finish();
}

#[test]
fn a_manifest_must_agree_with_itself_and_reach_its_result() {
    let mut s = Subject::new(1);
    s.offer(0, 0, true);
    s.chosen(0);
    let carrier = |s: &mut Subject, height| {
        let block = s.f.block_with(&s.f.certify(&s.blocks[11]), |one| one.result = result(height));
        let mut manifest = Manifest::clone(&s.manifests[0]);
        (manifest.certificate.header, manifest.certificate.qc) =
            (block.header(), s.f.certify(&block).qc);
        Arc::new(manifest)
    };
    let mut standings = Manifest::clone(&s.manifests[0]);
    Arc::make_mut(&mut Arc::make_mut(&mut standings.contents.commit).state).busy ^= true;
    for bad in [carrier(&mut s, 10), carrier(&mut s, 11), Arc::new(standings)] {
        assert_eq!(s.sync.on_manifest(&bad, s.f.chain()), Err(Offence::Certificate));
    }
    assert_eq!(s.sync.on_manifest(&s.manifests[1], s.f.chain()), Ok(false));
    let later = carrier(&mut s, 12);
    assert_eq!(s.sync.on_manifest(&later, s.f.chain()), Ok(true));
}

#[test]
fn a_manifest_that_comes_before_its_committee_is_asked_for_again_once_that_is_known() {
    let mut s = Subject::new(1);
    s.offer(0, 0, true);
    s.chosen(0);
    let early = Arc::new(Manifest { epoch: Epoch(1), ..Manifest::clone(&s.manifests[0]) });
    assert_eq!(s.sync.on_manifest(&early, s.f.chain()), Ok(false));
    assert_eq!(s.chosen(1), None);
    let spec = CommitteeSpec { epoch: Epoch(1), ..s.f.committee().spec().clone() };
    let end =
        CommitProof { headers: vec![s.blocks[11].header()], qc: s.f.certify(&s.blocks[11]).qc };
    s.f.lineage.extend(Arc::new(end), Committee::new(spec).unwrap()).unwrap();
    assert_eq!(s.chosen(2), Some(s.id(0)));
}

#[test]
fn only_true_chunks_reach_the_disk_and_a_peer_without_one_is_not_asked_again() {
    for (answer, outcome) in [(&b"x"[..], Err(Offence::Malformed)), (b"", Ok(0))] {
        let mut s = Subject::new(1);
        (0..3).for_each(|peer| s.offer(peer, 0, false));
        let (peer, index) = s.begin()[0];
        assert_eq!(s.give(peer, index, answer).map(|tasks| tasks.len()), outcome);
        assert!(matches!(s.requests()[..], [(other, again)] if other != peer && again == index));
        let stored =
            [index, index, 3].map(|one| s.give(0, one, CHUNKS[index as usize]).unwrap().len());
        assert_eq!(stored, [1, 0, 0]);
    }
}

#[test]
fn the_lease_is_renewed_and_no_further_snapshot_is_begun_until_the_node_has_caught_up() {
    let mut s = Subject::new(1);
    s.offer(0, 0, true);
    s.begin();
    s.finish();
    s.sync.on_installed();
    (0..11).for_each(|_| s.commit_one());
    s.offer(1, 1, true);
    assert_eq!(s.step(1000).sent, [(members([0]), Message::Lease(s.id(0)))]);

    s.f.extend(&s.blocks.clone()[11..]);
    s.step(1500);
    assert!(s.step(5000).sent.is_empty());
}
