//! Checking a stopped node's store.

use std::sync::Arc;

use super::{Run, index, ms};
use crate::api::{Record, Store};
use crate::archive::Archive;
use crate::chain::{Commit, Committed};
use crate::inspect::{Audit, StoredChain};
use crate::io::Stored;
use crate::primitives::{Epoch, Height, Timestamp};
use crate::sim::Setup;
use crate::types::{Block, BlockContent, Command};

/// Checks the disk of `host` with `records` written over it.
fn audit(
    run: &Run,
    host: usize,
    first: &crate::Committee,
    records: &[Record],
) -> Result<Audit, String> {
    let (disk, scheme) = run.disk(host);
    disk.append(records).unwrap();
    let chain = StoredChain::open(disk, first).unwrap();
    chain.verify_with(scheme).map_err(|error| error.to_string())
}

#[test]
fn each_kind_of_forgery_is_found_and_named() {
    let mut run = Run::loaded(Setup::equal(4));
    let first = run.committee().clone();
    run.crash(3);
    run.until_committed(Command::Suspend(index(3)));
    run.commit(10);
    assert_eq!(audit(&run, 0, &first, &[]).unwrap().blocks, run.status_of(0).height.0);

    let archive = Archive::new(run.disk(0).0);
    let height = run
        .chain()
        .iter()
        .rfind(|block| block.transactions > 0 && block.height < run.status_of(0).height)
        .unwrap()
        .height;
    let committed = archive.committed(height).unwrap();
    let Committed { commit, block } = &committed;
    let record = |item: Stored| item.record(Epoch(0));
    let finds = |forged: Record, fault: &str| {
        let error = audit(&run, 0, &first, &[forged]).unwrap_err();
        assert!(error.starts_with("block ") && error.contains(fault), "{error}");
    };
    let with_commit = |change: fn(&mut Commit)| {
        let mut commit = Commit::clone(commit);
        change(&mut commit);
        record(Stored::Commit(Arc::new(commit)))
    };
    finds(with_commit(|one| Arc::make_mut(&mut one.qc).signatures.swap(0, 1)), "certificate");
    finds(
        with_commit(|one| Arc::make_mut(&mut Arc::make_mut(&mut one.state).after).0[1].missed = 1),
        "stored standings",
    );

    let other = Block::new(BlockContent { timestamp: Timestamp(1), ..BlockContent::clone(block) });
    let key = record(Stored::Block(block.clone())).key;
    finds(Record { key, ..record(Stored::Block(Arc::new(other))) }, "hash");

    let batch = archive.batches(&committed).unwrap().remove(0);
    let mut other = crate::Batch::clone(&batch);
    other.transactions = super::transactions(1, 1);
    finds(record(Stored::Batch(Arc::new(other))), "batch");

    let mut incident = archive.history(Height(1), 1).unwrap().remove(0);
    incident.missed.clear();
    finds(record(Stored::Incident(Box::new(incident))), "history");
}

#[test]
fn a_pruned_store_and_one_that_joined_from_a_snapshot_hold_across_epochs() {
    let mut setup = Setup::equal(4);
    setup.spec.timing.snapshot_interval = ms(2000);
    setup.options.retain = Some(ms(8000));
    let mut run = Run::loaded(setup);
    let first = run.committee().clone();
    run.crash(3);
    run.name_committee(&[(0, 2), (1, 2), (2, 2), (3, 1)], |_| {});
    run.pass(ms(30_000));
    run.start(3);
    run.commit(20);
    run.name_committee(&[(0, 1), (1, 1), (2, 1), (3, 1)], |_| {});
    run.commit(40);
    assert!(run.events(3).iter().any(|(_, event)| event.name() == "snapshot_restored"));
    for host in [0, 3] {
        let (found, status) = (audit(&run, host, &first, &[]).unwrap(), run.status_of(host));
        assert!(status.oldest > Height(1));
        assert_eq!(
            (found.blocks, found.epoch_changes),
            (status.height.next().above(status.oldest), 2)
        );

        let (disk, scheme) = run.disk(host);
        disk.put_chunk(found.snapshot.unwrap(), 0, b"other").unwrap();
        let error = StoredChain::open(disk, &first).unwrap().verify_with(scheme).unwrap_err();
        assert!(error.to_string().ends_with("a chunk is missing or damaged"), "{error}");
    }

    let lineage = Archive::new(run.disk(0).0).lineage(&first).unwrap();
    let mut end = lineage.end_of(Epoch(0)).unwrap().clone();
    Arc::make_mut(&mut Arc::make_mut(&mut end).qc).signatures.swap(0, 1);
    let error = audit(&run, 0, &first, &[Stored::End(end).record(Epoch(0))]).unwrap_err();
    assert!(error.starts_with("the proof that epoch 0 ended"), "{error}");
}

#[test]
fn a_store_holds_wherever_a_crash_cut_the_records_of_a_fetched_snapshot() {
    let mut setup = Setup::equal(4);
    setup.spec.timing.snapshot_interval = ms(2000);
    let mut run = Run::loaded(setup);
    run.commit(5);
    run.crash(3);
    run.pass(ms(10_000));
    let source = Archive::new(run.disk(0).0);
    let manifest = source.snapshot_up_to(u64::MAX).unwrap().unwrap();
    let (height, records) =
        (manifest.height(), Stored::installing(&manifest).map(|one| one.record(Epoch(0))));
    for kept in 1..=records.len() {
        let (disk, scheme) = run.disk(3);
        disk.put_chunk(height, 0, &source.store.get_chunk(height, 0).unwrap().unwrap()).unwrap();
        disk.append(&records[..kept]).unwrap();
        let chain = StoredChain::open(disk, run.committee()).unwrap();
        assert_eq!((chain.height(), chain.oldest()), (height, height.next()));
        assert_eq!(chain.verify_with(scheme).unwrap().snapshot, Some(height));
    }
}
