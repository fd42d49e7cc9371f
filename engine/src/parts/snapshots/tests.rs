use std::sync::Arc;

use super::{SavedSnapshots, SnapshotStore};
use crate::api::{Event, Offence};
use crate::chain::{Cadence, ChainState, Endorsement, Manifest, SnapshotId};
use crate::io::{FrozenState, Message, Query, Task, TaskDone};
use crate::parts::common::Io;
use crate::primitives::{Epoch, Height, Timestamp};
use crate::tests::fixture::{
    FALSE_SIGNATURE, Fixture, ME, Outputs, TIMEOUT, at, index, members, ms, result,
};

struct Subject {
    f: Fixture,
    io: Io,
    store: SnapshotStore,
    /// For heights 1 to 5.
    manifests: [Arc<Manifest>; 5],
    damaged: Option<Height>,
}

impl Subject {
    /// It holds the first `kept` snapshots, and keeps blocks for `retain` milliseconds.
    fn new(kept: usize, retain: Option<u64>) -> Self {
        Self::endorsed(kept, kept, retain)
    }

    /// Only the first `endorsed` of them have their endorsements.
    fn endorsed(kept: usize, endorsed: usize, retain: Option<u64>) -> Self {
        let mut f = Fixture::new(ME);
        let manifests = f.blocks().map(|block| f.manifest(&block, &[b"state"]));
        let endorsements =
            manifests[..endorsed].iter().map(|one| f.endorse(one.id(), &[0, 1])).collect();
        let held = manifests[..kept].to_vec();
        let saved = SavedSnapshots { manifests: held, endorsements, ..SavedSnapshots::default() };
        let store = SnapshotStore::new(retain.map(ms), saved, Height(1), ms(0));
        Self { io: f.io(), f, store, manifests, damaged: None }
    }

    fn take(&mut self) -> Outputs {
        self.f.take(&mut self.io)
    }

    fn cadence(&self) -> Cadence {
        self.store.cadence(self.f.chain(), self.io.now())
    }

    /// Tells whether it is exported.
    fn freeze(&mut self, height: usize) -> bool {
        let contents = Box::new(self.manifests[height - 1].contents.clone());
        let frozen =
            FrozenState { contents, export: Box::new(|_| Ok(())), cadence: self.cadence() };
        self.store.on_frozen(frozen, self.f.tree.root(), &mut self.io);
        matches!(self.take().tasks.last(), Some(Task::Export(_)))
    }

    fn write(&mut self, height: usize) {
        assert!(self.freeze(height));
        self.finish(TaskDone::Exported(Some(Box::new(
            self.manifests[height - 1].contents.clone(),
        ))));
    }

    fn keep(&mut self, height: usize) -> Outputs {
        self.write(height);
        self.show(self.f.endorse(self.manifests[height - 1].id(), &[0, 1])).unwrap();
        self.finish(TaskDone::Certified(Some(self.manifests[height - 1].clone())))
    }

    fn finish(&mut self, done: TaskDone) -> Outputs {
        self.store.on_task_done(done, self.f.chain(), &mut self.io);
        self.take()
    }

    fn sign(&mut self, signer: usize, height: usize) -> Outputs {
        let id = self.manifests[height - 1].id();
        let signed = (id, self.f.endorse(id, &[signer]).signatures[0]);
        self.store.on_signature(index(signer), signed, self.f.chain(), &mut self.io).unwrap();
        self.take()
    }

    fn show(&mut self, endorsement: Arc<Endorsement>) -> Result<usize, Offence> {
        self.store.on_endorsements(vec![endorsement], self.f.chain()).map(|held| held.len())
    }

    /// A step at chain time 9 s, in which block 9 is committed with the result of `certified`.
    fn step(&mut self, certified: u64, applied: u64) -> Outputs {
        let (result, timestamp) = (result(certified), Timestamp(9000));
        let mut durable = ChainState { result, timestamp, ..ChainState::clone(self.f.tree.root()) };
        durable.block.height = Height(9);
        let is_damaged = |height| Some(height) == self.damaged;
        self.store.step((&durable, Height(applied)), is_damaged, self.f.chain(), &mut self.io);
        self.take()
    }

    /// Up to which height a step at `now` prunes.
    fn covered(&mut self, now: u64) -> Option<u64> {
        self.io.clock.begin_step(at(now));
        let Some(Task::Prune { covered, .. }) = self.step(9, 9).tasks.pop() else { return None };
        self.finish(TaskDone::Pruned(Height(1)));
        Some(covered.0)
    }

    fn kept(&self) -> Vec<u64> {
        self.store.kept().map(|one| one.height().0).collect()
    }
}

#[test]
fn a_snapshot_is_written_then_confirmed_then_endorsed_and_only_then_offered() {
    let mut s = Subject::new(0, None);
    let (manifest, id) = (s.manifests[1].clone(), s.manifests[1].id());
    s.write(2);
    assert_eq!(s.store.due(), Some(Height(2)));
    // Its result is passed over.
    for (certified, applied, unsigned) in [(1, 9, None), (3, 8, None), (3, 9, Some(id))] {
        assert!(s.step(certified, applied).tasks.is_empty());
        assert_eq!(s.store.unsigned(s.f.chain()), unsigned);
    }
    assert!(matches!(s.sign(ME, 2).sent[..], [(_, Message::Endorse(..))]));
    assert!(s.store.unsigned(s.f.chain()).is_none() && s.step(3, 9).tasks.is_empty());
    s.sign(0, 2);
    let endorsement = s.f.endorse(id, &[0, ME]);
    assert!(
        matches!(&s.step(3, 9).tasks[..], [Task::Certify(_, Height(9), one)] if *one == endorsement)
    );
    assert!(!s.store.is_idle());

    let out = s.finish(TaskDone::Certified(Some(manifest)));
    assert_eq!(out.events, [Event::SnapshotTaken { height: Height(2), chunks: 1 }]);
    let holdings = Message::Holdings { oldest: Height(1), endorsements: vec![endorsement] };
    assert_eq!(out.sent, [holdings, Message::Offers(vec![id])].map(|one| (members(0..3), one)));
    assert!(s.store.is_idle());
}

#[test]
fn false_repeated_and_foreign_signatures_endorse_nothing() {
    let mut s = Subject::new(0, None);
    s.write(2);
    let forged = (s.manifests[1].id(), FALSE_SIGNATURE);
    assert_eq!(
        s.store.on_signature(index(1), forged, s.f.chain(), &mut s.io),
        Err(Offence::Signature)
    );
    [(0, 2), (0, 2), (1, 3)].into_iter().for_each(|(signer, height)| _ = s.sign(signer, height));
    assert!(s.step(2, 9).tasks.is_empty());
}

#[test]
fn a_peers_endorsement_counts_only_if_more_than_a_third_of_a_known_committee_signed_it() {
    let mut s = Subject::new(0, None);
    let (id, other) = (s.manifests[1].id(), s.manifests[2].id());
    let good = s.f.endorse(id, &[0, 1]);
    let edited = |edit: &dyn Fn(&mut Endorsement)| {
        let mut one = Endorsement::clone(&good);
        edit(&mut one);
        Arc::new(one)
    };
    let bad = [
        s.f.endorse(id, &[0]),
        s.f.endorse(id, &[0, 4]),
        edited(&|one| one.snapshot = other),
        edited(&|one| one.signatures.truncate(1)),
        edited(&|one| one.signatures[1] = FALSE_SIGNATURE),
    ];
    assert_eq!(bad.map(|one| s.show(one)), [Err(Offence::Certificate); 5]);
    assert_eq!(s.show(edited(&|one| one.epoch = Epoch(1))), Ok(0));
    assert_eq!(
        s.store.on_endorsements(vec![good.clone(); 5], s.f.chain()),
        Err(Offence::Malformed)
    );

    // One that came early serves a node that is slow.
    assert_eq!(s.show(good), Ok(1));
    s.write(2);
    assert!(matches!(s.step(2, 9).tasks[..], [Task::Certify(..)]));
}

#[test]
fn an_endorsement_that_is_too_old_to_be_kept_is_not_checked() {
    let mut s = Subject::new(0, None);
    let id = s.manifests[0].id();
    let at = |height| SnapshotId { height: Height(height), ..id };
    (10..74).for_each(|height| assert_eq!(s.show(s.f.endorse(at(height), &[0, 1])), Ok(1)));
    assert_eq!(s.show(s.f.endorse(at(9), &[0])), Ok(0));
    assert_eq!(s.show(s.f.endorse(at(10), &[0, 1])), Ok(1));
    assert_eq!(s.show(s.f.endorse(at(74), &[0])), Err(Offence::Certificate));
}

#[test]
fn the_cadence_recovers_once_the_others_meet_at_a_block_that_this_node_skipped() {
    let mut s = Subject::new(0, None);
    let id = s.manifests[0].id();
    for (height, met_at, backoff) in [(1, 9, 0), (2, 9, 1), (3, 9, 2), (4, 3, 3), (5, 9, 0)] {
        s.write(height);
        s.step(5, 9);
        s.show(s.f.endorse(SnapshotId { height: Height(met_at), ..id }, &[0, 1])).unwrap();
        assert_eq!(s.cadence().backoff, backoff);
    }
}

#[test]
fn a_signature_that_goes_unanswered_is_sent_again_ever_more_rarely() {
    let mut s = Subject::new(0, None);
    s.write(2);
    s.step(2, 9);
    s.sign(ME, 2);
    let reminds = |timeouts: &u64| {
        s.io.clock.begin_step(at(timeouts * TIMEOUT));
        matches!(s.step(2, 9).sent[..], [(_, Message::GetOffers), (_, Message::Endorse(..))])
    };
    assert_eq!((0..50).filter(reminds).collect::<Vec<_>>(), [1, 3, 7, 15, 31, 47]);
}

#[test]
fn one_snapshot_is_taken_at_a_time_and_none_that_is_held_already() {
    let mut s = Subject::new(1, None);
    assert_eq!([1, 2, 3].map(|height| s.freeze(height)), [false, true, false]);
}

#[test]
fn each_snapshot_that_nobody_else_took_halves_the_cadence_until_one_is_endorsed() {
    let mut s = Subject::new(0, None);
    for (height, backoff) in [(1, 0), (2, 1), (3, 2)] {
        s.write(height);
        s.step(5, 9);
        assert_eq!(s.cadence().backoff, backoff);
    }
    s.keep(4);
    assert_eq!((s.cadence().backoff, s.kept()), (0, vec![4]));
}

#[test]
fn a_state_that_is_too_large_is_reported_and_its_chunks_are_removed() {
    let mut s = Subject::new(1, None);
    s.freeze(2);
    let out = s.finish(TaskDone::Exported(None));
    assert_eq!(out.events, [Event::SnapshotTooLarge]);
    assert!(matches!(&out.tasks[..], [Task::Keep(heights)] if *heights == [Height(1)]));
    assert!(s.freeze(3));
}

#[test]
fn what_a_crash_left_of_an_export_is_removed_before_the_next_one_is_written() {
    let mut s = Subject::new(1, None);
    let contents = Box::new(s.manifests[2].contents.clone());
    let frozen = FrozenState { contents, export: Box::new(|_| Ok(())), cadence: s.cadence() };
    s.store.on_frozen(frozen, s.f.tree.root(), &mut s.io);
    let tasks = s.take().tasks;
    assert!(
        matches!(&tasks[..], [Task::Keep(kept), Task::Export(_)] if *kept == [1, 3].map(Height))
    );
}

#[test]
fn the_newest_two_are_kept_and_the_chunks_of_one_that_is_being_fetched() {
    let mut s = Subject::new(2, None);
    s.store.prepare_for(s.manifests[4].clone(), &mut s.io);
    assert!(
        matches!(&s.keep(3).tasks[..], [Task::Keep(heights)] if *heights == [2, 3, 5].map(Height))
    );
}

#[test]
fn a_lease_keeps_a_snapshot_and_its_blocks_until_it_lapses_or_has_had_its_time() {
    for (renewed_until, end) in [(0, 10), (20, 30), (u64::MAX, 70)] {
        let mut s = Subject::new(1, Some(0));
        s.store.on_lease(s.manifests[0].id(), &s.io);
        [2, 3].into_iter().for_each(|height| _ = s.keep(height));
        for second in 0..end {
            assert_eq!((s.covered(second * 1000), s.kept()), (Some(1), vec![1, 2, 3]));
            if second <= renewed_until {
                s.store.on_lease(s.manifests[0].id(), &s.io);
            }
        }
        assert_eq!((s.covered(end * 1000), s.kept()), (Some(3), vec![2, 3]));
    }
}

#[test]
fn no_snapshot_is_taken_that_would_end_a_lease() {
    let mut s = Subject::new(2, None);
    (0..2).for_each(|place| s.store.on_lease(s.manifests[place].id(), &s.io));
    [3, 4].into_iter().for_each(|height| _ = s.keep(height));
    assert!(!s.freeze(5));
    s.covered(10_000);
    assert!(s.freeze(5));
}

#[test]
fn blocks_are_pruned_only_if_old_applied_and_below_a_whole_endorsed_snapshot() {
    let pruned = |retain, applied, endorsed, damaged: Option<u64>| {
        let mut s =
            Subject { damaged: damaged.map(Height), ..Subject::endorsed(2, endorsed, retain) };
        match s.step(2, applied).tasks[..] {
            [Task::Prune { covered, before, aged: Height(0) }] => Some((covered.0, before.0)),
            _ => None,
        }
    };
    assert_eq!(pruned(Some(4000), 3, 2, None), Some((2, 5000)));
    assert_eq!(pruned(Some(4000), 1, 2, None), Some((1, 5000)));
    assert_eq!(pruned(Some(4000), 3, 1, None), Some((1, 5000)));
    assert_eq!(pruned(Some(4000), 3, 2, Some(2)), Some((1, 5000)));
    assert_eq!(pruned(Some(u64::MAX), 3, 2, None), Some((2, 0)));
    assert_eq!(pruned(Some(4000), 3, 0, None), None);
    assert_eq!(pruned(None, 3, 2, None), None);
}

#[test]
fn one_prune_runs_at_a_time_and_the_next_comes_after_a_pause() {
    let mut s = Subject::new(2, Some(1));
    assert_eq!([s.step(2, 2).tasks.len(), s.step(2, 2).tasks.len()], [1, 0]);
    let events = s.finish(TaskDone::Pruned(Height(2))).events;
    assert_eq!((events, s.store.oldest()), (vec![Event::Pruned { oldest: Height(2) }], Height(2)));
    for (now, tasks) in [(TIMEOUT - 1, 0), (TIMEOUT, 1)] {
        s.io.clock.begin_step(at(now));
        assert_eq!(s.step(2, 2).tasks.len(), tasks);
    }
}

#[test]
fn a_request_for_what_is_not_held_never_reaches_the_disk() {
    let mut s = Subject::new(1, None);
    let (peer, [held, other]) = (s.f.key(0), [0, 1].map(|place| s.manifests[place].id()));
    let mut request = |snapshot, index| {
        s.store.serve_manifest(peer, snapshot, &mut s.io);
        s.store.serve_chunk(peer, snapshot, index, &mut s.io);
        s.take()
    };
    assert!(matches!(request(held, 0).queries[..], [Query::Ready(_), Query::Chunk { .. }]));
    assert!(matches!(request(held, 1).queries[..], [Query::Ready(_)]));
    let out = request(other, 0);
    assert!(out.queries.is_empty());
    assert_eq!(out.sent.last(), Some(&(members([0]), Message::Offers(vec![held]))));
}

#[test]
fn a_fetched_snapshot_takes_the_place_of_its_blocks_and_of_any_earlier_state() {
    let mut s = Subject::new(0, None);
    s.store.on_fetched(s.manifests[1].clone(), false, s.f.chain(), &mut s.io);
    assert_eq!(s.store.oldest(), Height(1));
    s.store.on_fetched(s.manifests[2].clone(), true, s.f.chain(), &mut s.io);
    assert_eq!((s.store.oldest(), s.kept()), (Height(4), vec![2, 3]));
    assert_eq!((s.freeze(2), s.store.due()), (false, None));
}

#[test]
fn a_snapshot_fetched_for_the_application_stays_until_it_is_imported_however_old_it_is() {
    for is_leased in [false, true] {
        let mut s = Subject::new(0, None);
        for height in 2..=5 {
            s.keep(height);
            if is_leased {
                s.store.on_lease(s.manifests[height - 1].id(), &s.io);
            }
        }
        s.store.on_fetched(s.manifests[0].clone(), false, s.f.chain(), &mut s.io);
        s.step(5, 0);
        assert_eq!(s.kept(), if is_leased { vec![1, 3, 4, 5] } else { vec![1, 4, 5] });
        let supply = s.store.supply(Height(1), |height| height > Height(1), false, &mut s.io);
        assert_eq!(supply.snapshot, Some(&s.manifests[0]));
        s.step(5, 1);
        assert!(!s.kept().contains(&1));
    }
}

#[test]
fn each_retry_of_a_refused_chunk_first_removes_what_the_store_may_have_put_off() {
    let mut s = Subject::new(1, None);
    let id = s.manifests[3].id();
    s.store.prepare_for(s.manifests[3].clone(), &mut s.io);
    for now in [2000, 4000] {
        s.finish(TaskDone::ChunkRefused(id, 0, Vec::new()));
        assert!(s.step(9, 9).tasks.is_empty());
        s.io.clock.begin_step(at(now));
        let tasks = s.step(9, 9).tasks;
        assert!(
            matches!(&tasks[..], [Task::Keep(kept), Task::StoreChunk(..)] if *kept == [Height(1), id.height])
        );
    }
}
