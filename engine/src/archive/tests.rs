//! A start on a store whose reads fail for a while.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;

use super::{Archive, Key};
use crate::api::{Application, Applied, CommittedBlock, Context, Record, Store};
use crate::executor::Executor;
use crate::primitives::{BoxError, Digest, Height, Transaction, Transactions};
use crate::sim::{Disk, Setup, Simulation};

/// It fails the read with the number `failing`.
struct Flaky {
    disk: Disk,
    reads: AtomicUsize,
    failing: usize,
}

impl Store for Flaky {
    fn append(&self, records: &[Record]) -> Result<(), BoxError> {
        self.disk.append(records)
    }

    fn sync(&self) -> Result<(), BoxError> {
        self.disk.sync()
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, BoxError> {
        if self.reads.fetch_add(1, Relaxed) == self.failing {
            return Err("too many open files".into());
        }
        self.disk.get(key)
    }

    fn keys(&self, range: RangeInclusive<&[u8]>, limit: usize) -> Result<Vec<Vec<u8>>, BoxError> {
        self.disk.keys(range, limit)
    }

    fn last_key(&self, range: RangeInclusive<&[u8]>) -> Result<Option<Vec<u8>>, BoxError> {
        self.disk.last_key(range)
    }

    fn put_chunk(&self, snapshot: Height, index: u32, bytes: &[u8]) -> Result<(), BoxError> {
        self.disk.put_chunk(snapshot, index, bytes)
    }

    fn get_chunk(&self, snapshot: Height, index: u32) -> Result<Option<Bytes>, BoxError> {
        self.disk.get_chunk(snapshot, index)
    }

    fn keep_snapshots(&self, keep: &[Height]) -> Result<(), BoxError> {
        self.disk.keep_snapshots(keep)
    }

    fn prune(&self, is_obsolete: &dyn Fn(&[u8]) -> bool) -> Result<(), BoxError> {
        self.disk.prune(is_obsolete)
    }

    fn is_damage(&self, error: &(dyn std::error::Error + 'static)) -> bool {
        self.disk.is_damage(error)
    }
}

struct AtFirstBlock;

impl Application for AtFirstBlock {
    fn last_applied(&self) -> (Height, Digest) {
        (Height(1), Digest([1; 32]))
    }

    fn apply(&mut self, _: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
        Err("it is only started".into())
    }
}

#[test]
fn a_start_at_which_any_one_read_fails_gives_up_nothing() {
    let mut setup = Setup::equal(4);
    setup.spec.timing.snapshot_interval = Duration::from_secs(1);
    let mut simulation = Simulation::new(setup).unwrap();
    for _ in 0..40 {
        simulation.submit(0, Transactions::new([Transaction { kind: 0, bytes: b"x" }]).unwrap());
        simulation.run_for(Duration::from_millis(60)).unwrap();
    }
    let (committee, scheme) = (simulation.committee(), simulation.disk(0).1);
    let start = |archive: &Archive<Flaky>| {
        let key = committee.spec().validators[0].key;
        let saved = archive.load(key, committee, scheme).ok()?;
        let snapshots = [saved.snapshots.manifests.len(), saved.snapshots.endorsements.len()];
        let applied = Executor::new(AtFirstBlock, key).resume(archive, &saved).ok()?;
        Some((saved.voting, saved.highest, saved.tree.nodes().count(), snapshots, applied))
    };
    let flaky = |failing| {
        let disk = simulation.store(0).copy();
        // So that its spare is the one that is needed.
        disk.damage([Key::Owner.bytes()]);
        Archive::new(Flaky { disk, reads: AtomicUsize::new(0), failing })
    };
    let sound = flaky(usize::MAX);
    let truth = start(&sound).unwrap();
    assert!(!truth.0.lost && truth.2 > 0 && truth.3 > [0, 0] && truth.4.is_known(), "{truth:?}");
    let mut refused = 0;
    for failing in 0..sound.store.reads.load(Relaxed) {
        let archive = flaky(failing);
        let first = start(&archive);
        refused += usize::from(first.is_none());
        assert_eq!(first.or_else(|| start(&archive)).unwrap(), truth, "read {failing}");
    }
    assert!(refused > 5);
}
