use std::sync::Arc;
use std::time::Duration;

use super::super::Execution;
use crate::api::{Event, NodeError};
use crate::chain::{Cadence, NextCommittee};
use crate::io::{Executed, Job};
use crate::parts::common::{Io, Supply};
use crate::primitives::{Digest, Height};
use crate::tests::fixture::{Fixture, ME, result};
use crate::types::{Block, ExecutionResult};

struct Subject {
    f: Fixture,
    io: Io,
    execution: Execution,
}

impl Subject {
    fn new() -> Self {
        let f = Fixture::new(ME);
        let root = f.tree.root().clone();
        let execution = Execution::new(&f.config, root.clone(), root.result, None);
        Self { io: f.io(), f, execution }
    }

    fn commit(&mut self, blocks: &[Arc<Block>], is_paused: bool) {
        for block in blocks {
            let (committed, chain) = (self.f.committed(block), self.f.chain());
            self.execution.on_durable(committed, Vec::new(), is_paused, chain, &mut self.io);
        }
    }

    fn finish(&mut self, executed: Executed) -> Result<Option<(Height, Digest)>, NodeError> {
        self.execution.on_executed(&executed, self.f.chain(), &mut self.io)
    }

    /// The height of each new job, and where its input comes from.
    fn jobs(&mut self) -> Vec<(u64, &'static str)> {
        let describe = |job| match job {
            Job::Apply { height, held: Some(_), .. } => (height.0, "memory"),
            Job::Apply { height, held: None, .. } => (height.0, "disk"),
            Job::Restore(manifest) => (manifest.height().0, "snapshot"),
        };
        self.f.take(&mut self.io).jobs.into_iter().map(describe).collect()
    }

    fn catch_up(&mut self) -> Vec<(u64, &'static str)> {
        let supply = Supply { oldest: Height(1), snapshot: None, refused: None };
        self.execution.catch_up(supply, self.f.chain(), &mut self.io);
        self.jobs()
    }
}

fn executed(height: u64) -> Executed {
    Executed { result: result(height), ..Executed::default() }
}

#[test]
fn a_commit_goes_to_the_application_once_and_its_result_is_reported() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<2>();
    for expected in [&[][..], &[(1, "memory")]] {
        s.execution.offer(&s.f.committed(&blocks[0]), &[], s.f.chain(), &mut s.io);
        assert_eq!(s.catch_up(), expected);
        s.execution.set_cadence(Cadence::new(Duration::from_secs(3600), None, 0));
    }
    s.commit(&blocks, false);
    assert_eq!(s.catch_up(), [(2, "memory")]);
    let report = (Height(1), result(1).digest());
    assert_eq!(s.finish(executed(1)).unwrap(), Some(report));
    assert_eq!((s.execution.applied(), s.execution.full_report()), (Height(1), vec![report]));
}

#[test]
fn blocks_for_a_slow_application_wait_on_disk_and_stay_in_order() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<66>();
    s.commit(&blocks[..65], false);
    assert_eq!(s.catch_up().last(), Some(&(64, "memory")));
    (1..=2).for_each(|height| _ = s.finish(executed(height)).unwrap());
    s.commit(&blocks[65..], false);
    assert_eq!(s.catch_up(), [(65, "disk"), (66, "disk")]);
}

#[test]
fn an_application_whose_blocks_are_pruned_gets_the_snapshot_and_then_the_rest() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<3>();
    let snapshot = s.f.manifest(&blocks[1], &[]);
    s.commit(&blocks, true);
    let mut catch_up = |snapshot| {
        let supply = Supply { oldest: Height(3), snapshot, refused: None };
        s.execution.catch_up(supply, s.f.chain(), &mut s.io).map(|need| need.lowest)
    };
    assert_eq!([catch_up(None), catch_up(Some(&snapshot))], [Some(Height(2)), None]);
    assert_eq!((s.jobs(), s.execution.is_restoring()), (vec![(2, "snapshot"), (3, "disk")], true));
    s.finish(Executed { restored: Some(snapshot.contents.commit.clone()), ..executed(2) }).unwrap();
    assert!(!s.execution.is_restoring());
    assert_eq!(s.f.take(&mut s.io).events, [Event::SnapshotRestored { height: Height(2) }]);
}

#[test]
fn a_job_that_a_snapshot_superseded_counts_for_nothing() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<1>();
    s.commit(&blocks, false);
    assert_eq!(s.finish(Executed { is_superseded: true, ..executed(1) }).unwrap(), None);
    assert_eq!(s.execution.applied(), Height(0));
}

#[test]
fn applying_a_block_that_certifies_another_result_stops_the_node() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<2>();
    s.commit(&blocks, false);
    s.finish(executed(1)).unwrap();
    let certified = ExecutionResult { root: Digest([1; 32]), ..result(1) };
    let outcome = s.finish(Executed { certified, ..executed(2) });
    assert!(matches!(outcome, Err(NodeError::Diverged { height: Height(1), .. })));
}

#[test]
fn a_lagging_application_stops_as_soon_as_it_contradicts_the_committed_chain() {
    let mut s = Subject::new();
    let blocks = s.f.blocks_to_end();
    s.f.tree.set_root(s.f.committed(&blocks[2]).commit.state.clone());
    s.commit(&blocks, false);
    let result = ExecutionResult { root: Digest([1; 32]), ..result(1) };
    assert!(matches!(
        s.finish(Executed { result, ..executed(1) }),
        Err(NodeError::Diverged { height: Height(1), .. })
    ));
}

#[test]
fn what_a_replay_names_counts_only_once_it_has_reached_the_committed_result() {
    let mut s = Subject::new();
    let [a, b] = s.f.blocks();
    let c = s.f.block(&s.f.certify(&b));
    let d = s.f.block_with(&s.f.certify(&c), |block| block.result = result(2));
    let spec = s.f.committee().spec().clone();
    let next = Some(Arc::new(NextCommittee::new(Height(1), spec)));
    s.commit(&[a, b, c, d], false);
    for (height, known) in [(1, None), (2, next.as_ref())] {
        let result = ExecutionResult { next_committee: Some(Digest([1; 32])), ..result(height) };
        let report =
            s.finish(Executed { result, next_committee: next.clone(), ..executed(height) });
        assert_eq!(report.unwrap(), Some((result.height, result.without_committee().digest())));
        assert_eq!(s.execution.next_committee(), known);
    }
}
