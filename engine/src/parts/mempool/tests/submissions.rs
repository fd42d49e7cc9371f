use super::Subject;
use crate::api::SubmitError;
use crate::io::{Executed, Held};
use crate::primitives::{Height, Transactions};
use crate::tests::fixture::{members, result};
use crate::types::BatchRef;

/// The heights in the receipts that a block with these of its own batches gives.
fn answers(s: &mut Subject, own_batches: Vec<BatchRef>) -> Vec<Result<Height, SubmitError>> {
    let executed = Executed { result: result(5), own_batches, ..Executed::default() };
    s.mempool.on_executed(&executed, &mut s.io);
    s.f.take(&mut s.io).answers.into_iter().map(|(_, answer)| Ok(answer?.height)).collect()
}

#[test]
fn two_batches_leave_at_once_and_later_ones_after_a_pause() {
    let mut s = Subject::new();
    (0..4).for_each(|_| _ = s.author(8));
    assert_eq!(s.own.len(), 2);
    s.at(9).step();
    assert_eq!(s.own.len(), 2);
    s.at(10).step();
    assert_eq!(s.own.iter().map(|batch| batch.count).collect::<Vec<_>>(), [1, 1, 2]);
}

#[test]
fn nothing_is_sealed_before_a_quorum_has_been_heard() {
    let mut s = Subject::new();
    s.submit(8);
    let Subject { f, io, notary, mempool, .. } = &mut s;
    for (heard, sealed) in [(members([0]), 0), (members([0, 1]), 1)] {
        mempool.seal(|| heard, (notary, &f.tree), (&f.links, false), io).unwrap();
        let out = f.take(io);
        assert_eq!((out.held.len(), out.sent.len()), (sealed, 0));
    }
}

#[test]
fn a_submission_that_spans_batches_is_answered_after_the_last() {
    let mut s = Subject::new();
    let both = Transactions::new([&vec![7; 600_000][..]; 2]).unwrap();
    s.mempool.submit(0, both, &s.f.links, &mut s.io);
    s.step();
    s.step();
    let [first, second] = s.own[..] else { panic!("two batches") };
    assert_eq!(answers(&mut s, vec![first]), []);
    assert_eq!(answers(&mut s, vec![second]), [Ok(Height(5))]);
}

#[test]
fn a_submission_whose_place_another_batch_took_is_told_so() {
    let mut s = Subject::new();
    s.author(8);
    let other = s.batch(super::ME, 0, 9).reference;
    assert_eq!(answers(&mut s, vec![other]), [Err(SubmitError::Displaced)]);
}

#[test]
fn a_leaver_tells_its_clients_that_nothing_was_ordered_and_one_that_stays_signs_again() {
    for (stays, answers) in [(false, 1), (true, 0)] {
        let mut s = Subject::new();
        s.author(8);
        s.mempool = s.mempool.hand_over(s.f.config.clone(), s.f.tree.root(), stays, &mut s.io);
        let told = s.f.take(&mut s.io).answers;
        assert_eq!(told, vec![(0, Err(SubmitError::NotOrdered)); answers]);
        s.step();
        assert_eq!(s.own.len(), 2 - answers);
    }
}

#[test]
fn a_batch_before_one_that_the_signer_refused_is_answered_at_the_handover() {
    for stays in [false, true] {
        let mut s = Subject::new();
        s.author(8);
        s.submit(8);
        let Subject { f, io, notary, mempool, .. } = &mut s;
        mempool.seal(|| f.config.others, (notary, &f.tree), (&f.links, false), io).unwrap();
        let [Held::Batch(refused)] = &f.take(io).held[..] else { panic!("one batch") };
        mempool.on_refused(&[refused.reference], io);
        s.mempool = s.mempool.hand_over(s.f.config.clone(), s.f.tree.root(), stays, &mut s.io);
        let told: Vec<_> = s.f.take(&mut s.io).answers.into_iter().map(|(_, one)| one).collect();
        assert_eq!(told, [Err(SubmitError::NotOrdered), Err(SubmitError::Displaced)]);
    }
}
