use std::sync::Arc;

use super::store;
use crate::api::Offence;
use crate::io::{MAX_ANSWERED_BLOCKS, Stored};
use crate::primitives::View;
use crate::tests::fixture::{FALSE_SIGNATURE, Fixture, ME, members};
use crate::types::{Certificates, Qc, Tc};

#[test]
fn the_highest_certificates_only_rise_and_a_qc_replaces_a_tc_that_it_reaches() {
    let mut f = Fixture::new(ME);
    let ([a, b, c], mut store) = (f.blocks(), store(&f));
    let timed_out = f.time_out(&f.certify(&a), 3);
    let progress = [timed_out, f.genesis(), f.certify(&b), f.certify(&c)].map(|theirs| {
        store.learn_if_useful(&theirs).unwrap();
        (store.highest().entry().0, store.highest().qc.view().0)
    });
    assert_eq!(progress, [(3, 1), (3, 1), (3, 2), (3, 3)]);
    assert_eq!(store.highest().tc, None);
}

#[test]
fn a_false_qc_is_refused_and_moves_nothing() {
    let mut f = Fixture::new(ME);
    let ([a, b], mut store) = (f.blocks(), store(&f));
    let qc = Qc::clone(&f.certify(&a).qc);
    for false_qc in [
        Qc::clone(&f.forge.qc(a.reference(), members(0..2))),
        Qc::genesis(a.reference()),
        Qc { block: b.reference(), ..qc.clone() },
        Qc { signers: members([0, 1, 200]), ..qc.clone() },
        Qc { signatures: qc.signatures[..2].to_vec(), ..qc.clone() },
        Qc { signatures: vec![qc.signatures[0]; 3], ..qc.clone() },
    ] {
        assert_eq!(store.learn_qc_if_useful(&Arc::new(false_qc)), Err(Offence::Certificate));
    }
    assert_eq!(*store.highest(), f.genesis());
}

#[test]
fn a_false_tc_is_refused_and_so_is_the_qc_beside_it() {
    let mut f = Fixture::new(ME);
    let ([a], mut store) = (f.blocks(), store(&f));
    let tc = |qc_view, signers| Tc::clone(&f.forge.tc(View(3), View(qc_view), members(0..signers)));
    let mut forged = tc(1, 3);
    forged.newviews[1].signature = FALSE_SIGNATURE;
    for false_tc in [tc(1, 2), tc(2, 3), Tc { view: View(4), ..tc(1, 3) }, forged] {
        let theirs = Certificates { tc: Some(Arc::new(false_tc)), ..f.certify(&a) };
        assert_eq!(store.learn(&theirs), Err(Offence::Certificate));
    }
    assert_eq!(*store.highest(), f.genesis());
}

#[test]
fn one_qc_certifies_a_fetched_run_and_each_block_is_stored_once() {
    let mut f = Fixture::new(ME);
    let (blocks, mut store, mut io) = (f.blocks::<3>(), store(&f), f.io());
    for _ in 0..2 {
        assert_eq!(store.insert_run(&blocks, &f.certify(&blocks[2]).qc, &mut io.outbox), Ok(true));
    }
    assert_eq!(store.tree().last_decided(), blocks[1].reference());
    let stored = f.take(&mut io).stored;
    assert!(matches!(stored[..], [Stored::Block(_), Stored::Block(_), Stored::Block(_)]));
}

#[test]
fn a_run_that_does_not_join_on_is_no_offence_and_leaves_only_its_qc() {
    let mut f = Fixture::new(ME);
    let (blocks, mut store) = (f.blocks::<3>(), store(&f));
    let tip = f.certify(&blocks[2]);
    assert_eq!(store.insert_run(&blocks[1..], &tip.qc, &mut f.io().outbox), Ok(false));
    assert_eq!((store.tree().nodes().count(), store.highest()), (0, &tip));
}

#[test]
fn a_run_that_is_empty_broken_uncertified_or_too_long_is_refused() {
    let mut f = Fixture::new(ME);
    let (blocks, mut store) = (f.blocks::<{ MAX_ANSWERED_BLOCKS + 1 }>(), store(&f));
    let broken = [blocks[0].clone(), blocks[2].clone()];
    for (run, tip) in [(&[][..], 0), (&broken, 2), (&blocks[..2], 2), (&blocks, blocks.len() - 1)] {
        let outcome = store.insert_run(run, &f.certify(&blocks[tip]).qc, &mut f.io().outbox);
        assert_eq!(outcome, Err(Offence::Malformed));
    }
    let weak = f.forge.qc(blocks[0].reference(), members(0..2));
    assert_eq!(
        store.insert_run(&blocks[..1], &weak, &mut f.io().outbox),
        Err(Offence::Certificate)
    );
    assert_eq!(store.tree().nodes().count(), 0);
}

#[test]
fn a_commit_frees_the_batches_that_only_a_dropped_block_named() {
    let mut f = Fixture::new(ME);
    let (mut store, mut io) = (store(&f), f.io());
    let [shared, lost] = [0, 1].map(|author| f.batch(author, 0).reference);
    let dropped = f.block_with(&f.genesis(), |block| block.payload = vec![shared, lost]);
    let [a] = f.blocks();
    let b = f.block_with(&f.certify(&a), |block| block.payload = vec![shared]);
    store.insert(&dropped, None, &mut io.outbox).unwrap();
    store.insert_run(&[a, b.clone()], &f.certify(&b).qc, &mut io.outbox).unwrap();
    assert_eq!(store.advance_root().1, [lost]);
}
