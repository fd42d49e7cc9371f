use std::sync::Arc;

use super::SnapshotStore;
use crate::api::Event;
use crate::chain::{ChainState, Manifest};
use crate::io::{FrozenState, Message, Query, Task, TaskDone};
use crate::parts::common::Io;
use crate::primitives::{Height, Timestamp};
use crate::tests::fixture::{Fixture, ME, Outputs, TIMEOUT, at, members, ms, result};

struct Subject {
    f: Fixture,
    io: Io,
    store: SnapshotStore,
    /// For heights 1, 2 and 3.
    manifests: [Arc<Manifest>; 3],
}

impl Subject {
    /// It holds the first `kept` snapshots, and keeps blocks for `retain` milliseconds.
    fn new(kept: usize, retain: Option<u64>) -> Self {
        let mut f = Fixture::new(ME);
        let manifests = f.blocks().map(|block| f.manifest(&block, &[b"state"]));
        let kept = manifests[..kept].to_vec();
        let store = SnapshotStore::new(f.key(ME), retain.map(ms), kept, Height(1));
        Self { io: f.io(), f, store, manifests }
    }

    fn take(&mut self) -> Outputs {
        self.f.take(&mut self.io)
    }

    fn freeze(&mut self, height: usize) -> Vec<Task> {
        let contents = Box::new(self.manifests[height - 1].contents.clone());
        let frozen = FrozenState { contents, export: Box::new(|_| Ok(())) };
        self.store.on_frozen(frozen, self.f.tree.root(), &mut self.io);
        self.take().tasks
    }

    fn finish(&mut self, done: TaskDone, fetching: Option<Height>) -> Outputs {
        self.store.on_task_done(done, fetching, self.f.chain(), &mut self.io);
        self.take()
    }

    /// A step at chain time 9 s, with the result of `certified` committed and the first `holders`
    /// peers offering every snapshot.
    fn step(&mut self, certified: u64, applied: u64, holders: usize) -> Vec<Task> {
        let (result, timestamp) = (result(certified), Timestamp(9000));
        let durable = ChainState { result, timestamp, ..ChainState::clone(self.f.tree.root()) };
        let is_offered_by = |key: &_, _: &_| self.f.forge.number_of(key).get() < holders;
        self.store.step((&durable, Height(applied)), is_offered_by, self.f.chain(), &mut self.io);
        self.take().tasks
    }
}

#[test]
fn a_snapshot_is_written_then_certified_and_only_then_offered() {
    let mut s = Subject::new(0, None);
    let manifest = s.manifests[1].clone();
    assert!(matches!(s.freeze(2)[..], [Task::Export(_)]));
    assert_eq!((s.store.due(), s.store.is_idle()), (Some(Height(2)), false));
    let written = s.finish(TaskDone::Exported(Some(Box::new(manifest.contents.clone()))), None);
    assert!(written.sent.is_empty() && s.step(1, 2, 0).is_empty());
    assert!(matches!(s.step(2, 2, 0)[..], [Task::Certify(..)]));

    let out = s.finish(TaskDone::Certified(Some(manifest.clone())), None);
    assert_eq!(out.events, [Event::SnapshotTaken { height: Height(2), chunks: 1 }]);
    assert_eq!(out.sent, [(members(0..3), Message::Offers(vec![manifest.id()]))]);
    assert!(s.store.is_idle() && s.store.newest() == Some(&manifest));
}

#[test]
fn one_snapshot_is_taken_at_a_time_and_none_that_is_held_already() {
    let mut s = Subject::new(1, None);
    assert_eq!([1, 2, 3].map(|height| s.freeze(height).len()), [0, 1, 0]);
}

#[test]
fn a_state_that_is_too_large_is_reported_and_its_chunks_are_removed() {
    let mut s = Subject::new(1, None);
    s.freeze(2);
    let out = s.finish(TaskDone::Exported(None), None);
    assert_eq!(out.events, [Event::SnapshotTooLarge]);
    assert!(matches!(&out.tasks[..], [Task::Keep(heights)] if *heights == [Height(1)]));
    assert_eq!(s.freeze(3).len(), 1);
}

#[test]
fn the_newest_two_are_kept_and_the_chunks_of_one_that_is_being_fetched() {
    let mut s = Subject::new(2, None);
    s.freeze(3);
    let out = s.finish(TaskDone::Certified(Some(s.manifests[2].clone())), Some(Height(9)));
    assert!(matches!(&out.tasks[..], [Task::Keep(heights)] if *heights == [2, 3, 9].map(Height)));
}

#[test]
fn blocks_are_pruned_only_if_old_applied_and_below_a_snapshot_that_a_quorum_holds() {
    let pruned =
        |retain, applied, holders| match Subject::new(2, retain).step(2, applied, holders)[..] {
            [Task::Prune(height, before)] => Some((height.0, before.0)),
            _ => None,
        };
    assert_eq!(pruned(Some(4000), 3, 2), Some((2, 5000)));
    assert_eq!(pruned(Some(4000), 1, 2), Some((1, 5000)));
    assert_eq!(pruned(Some(u64::MAX), 3, 2), Some((2, 0)));
    assert_eq!(pruned(Some(4000), 3, 1), None);
    assert_eq!(pruned(None, 3, 3), None);
}

#[test]
fn one_prune_runs_at_a_time_and_the_next_comes_after_a_pause() {
    let mut s = Subject::new(2, Some(1));
    assert_eq!([s.step(2, 2, 3).len(), s.step(2, 2, 3).len()], [1, 0]);
    let events = s.finish(TaskDone::Pruned(Height(2)), None).events;
    assert_eq!((events, s.store.oldest()), (vec![Event::Pruned { oldest: Height(2) }], Height(2)));
    for (now, tasks) in [(TIMEOUT - 1, 0), (TIMEOUT, 1)] {
        s.io.clock.begin_step(at(now));
        assert_eq!(s.step(2, 2, 3).len(), tasks);
    }
}

#[test]
fn a_request_for_a_snapshot_that_is_not_held_never_reaches_the_disk() {
    let mut s = Subject::new(1, None);
    let (peer, [held, other]) = (s.f.key(0), [0, 1].map(|place| s.manifests[place].id()));
    let mut request = |snapshot| {
        s.store.serve_manifest(peer, snapshot, &mut s.io);
        s.store.serve_chunk(peer, snapshot, u32::MAX, &mut s.io);
        s.take()
    };
    assert!(matches!(request(held).queries[..], [Query::Ready(_), Query::Chunk { .. }]));
    let out = request(other);
    assert!(out.queries.is_empty());
    assert_eq!(out.sent, [(members([0]), Message::Offers(vec![held]))]);
}

#[test]
fn a_fetched_snapshot_takes_the_place_of_its_blocks_and_of_any_earlier_state() {
    let mut s = Subject::new(0, None);
    s.store.on_installed(s.manifests[2].clone(), s.f.chain(), &mut s.io);
    assert_eq!((s.store.oldest(), s.take().sent.len()), (Height(4), 1));
    assert_eq!((s.freeze(2).len(), s.store.due()), (0, None));
}
