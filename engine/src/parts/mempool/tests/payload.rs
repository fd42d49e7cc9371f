use std::sync::Arc;

use super::Subject;
use crate::api::Offence;
use crate::chain::ChainState;
use crate::parts::common::Note;
use crate::tests::fixture::{FALSE_SIGNATURE, Fixture, ME, TIMEOUT, index, result, spec};
use crate::types::Batch;

const LARGE: usize = 100_000;

#[test]
fn a_large_batch_is_named_once_a_quorum_has_reported_it_and_only_in_order() {
    let mut s = Subject::new();
    let [first, second] = [0, 1].map(|sequence| s.batch(0, sequence, LARGE));
    assert!(s.receive(&first) && s.receive(&second));
    s.report([1], second.reference);
    assert_eq!(s.chosen(), []);
    s.report([1], first.reference);
    assert_eq!(s.chosen(), [(0, 0), (0, 1)]);
    s.report([2], first.reference);
    s.mempool.forget_reports_of(index(1));
    assert_eq!(s.chosen(), [(0, 0)]);
}

#[test]
fn the_reports_of_a_member_that_has_lost_its_link_count_for_one_batch_in_a_block() {
    let mut s = Subject::new();
    for batch in [0, 1, 2].map(|sequence| s.batch(0, sequence, LARGE)) {
        s.receive(&batch);
        s.report([1], batch.reference);
    }
    assert_eq!(s.chosen().len(), 3);
    s.f.links.members.remove(index(1));
    assert_eq!(s.chosen(), [(0, 0)]);
}

#[test]
fn a_small_batch_is_named_at_once_but_for_a_time_after_a_fetch_which_doubles() {
    for (bytes, is_named) in [(8, true), (LARGE, false)] {
        let mut s = Subject::new();
        let batch = s.batch(0, 0, bytes);
        s.receive(&batch);
        assert_eq!(s.chosen() == [(0, 0)], is_named);
        for trusted_again in [16 * TIMEOUT, 48 * TIMEOUT] {
            s.mempool.on_request(&[batch.reference], s.io.now());
            assert!(s.at(trusted_again - 1).chosen().is_empty());
            assert_eq!(s.at(trusted_again).chosen() == [(0, 0)], is_named);
        }
    }
}

#[test]
fn a_report_of_other_content_does_not_count() {
    let mut s = Subject::new();
    let (held, rival) = (s.batch(0, 0, LARGE), s.batch(0, 0, LARGE + 1));
    assert!(s.receive(&held) && !s.receive(&rival));
    s.report([1, 2], rival.reference);
    assert_eq!(s.chosen(), []);
}

#[test]
fn a_leader_names_a_small_batch_of_its_own_at_once_and_a_large_one_when_a_quorum_has_it() {
    let mut s = Subject::new();
    s.author(8);
    assert_eq!(s.chosen(), [(ME, 0)]);
    s.author(LARGE / 2);
    s.report([0], s.own[1]);
    assert_eq!(s.chosen(), [(ME, 0)]);
    s.report([1], s.own[1]);
    assert_eq!(s.chosen(), [(ME, 0), (ME, 1)]);
}

#[test]
fn it_names_no_small_batch_of_its_own_that_a_needed_voter_awaits_on_a_full_link() {
    let mut s = Subject::new();
    s.author(8);
    s.report([0], s.own[0]);
    assert_eq!(s.chosen(), [(ME, 0)]);
    assert_eq!(s.at(TIMEOUT / 2).chosen(), []);
    s.report([1], s.own[0]);
    assert_eq!(s.chosen(), [(ME, 0)]);
}

#[test]
fn nor_one_that_a_needed_voter_gets_only_behind_forwarded_writes() {
    let mut s = Subject::new();
    s.author(8);
    s.f.links.members.remove(index(0));
    s.author(8);
    let chosen =
        |occupied| s.mempool.choose(s.f.tree.root(), &result(0), &s.f.links, occupied, s.io.now());
    assert_eq!([None, Some(index(1))].map(|occupied| chosen(occupied).len()), [2, 1]);
}

#[test]
fn on_fast_links_it_names_large_ones_at_once_too() {
    let mut s = Subject::new();
    s.author(LARGE);
    s.at(10);
    s.report([0, 1], s.own[0]);
    s.author(LARGE);
    assert_eq!(s.chosen(), [(ME, 0), (ME, 1)]);
}

#[test]
fn one_quorum_must_hold_all_the_bulk_of_a_block() {
    for (bytes, expected) in [(8, &[(0, 0), (2, 0)][..]), (LARGE, &[(2, 0)])] {
        let mut s = Subject::new();
        for author in [2, 0] {
            let batch = s.batch(author, 0, bytes);
            s.receive(&batch);
            s.report([1], batch.reference);
        }
        assert_eq!(s.chosen(), expected);
    }
}

#[test]
fn a_leader_with_a_miss_against_it_names_little_that_a_member_lacks() {
    let mut s = Subject::new();
    let batches: Vec<_> = (0..4).map(|sequence| s.batch(0, sequence, LARGE)).collect();
    for batch in &batches {
        s.receive(batch);
        s.report([1], batch.reference);
    }
    let mut parent = ChainState::clone(s.f.tree.root());
    assert_eq!(s.chosen_after(&parent).len(), 4);
    Arc::make_mut(&mut parent.after).0[ME].missed = 1;
    assert_eq!(s.chosen_after(&parent).len(), 2);
    s.report([2], batches[0].reference);
    assert_eq!(s.chosen_after(&parent).len(), 3);
    Arc::make_mut(&mut parent.after).0[2].suspended = true;
    assert_eq!(s.chosen_after(&parent).len(), 4);
}

#[test]
fn the_author_that_has_waited_longest_gets_a_full_block() {
    for order in [[0, 1, 2], [1, 2, 0], [2, 0, 1]] {
        let mut spec = spec([1; 4]);
        (spec.limits.max_transaction_bytes, spec.limits.max_block_bytes) = (8, 8);
        let mut s = Subject::of(Fixture::of(spec, ME));
        for author in order {
            let batch = s.batch(author, 0, 8);
            s.receive(&batch);
            s.report(0..3, batch.reference);
        }
        assert_eq!(s.chosen(), [(order[0], 0)]);
    }
}

#[test]
fn a_batch_from_another_than_its_author_or_with_a_false_signature_or_size_is_refused() {
    let mut s = Subject::new();
    let good = s.batch(0, 0, 8);
    let forged = Arc::new(Batch { signature: FALSE_SIGNATURE, ..Batch::clone(&good) });
    let long = s.batch(0, 0, (1 << 20) + 1);
    assert_eq!(s.mempool.on_batch(index(1), good), Err(Offence::Signature));
    assert_eq!(s.mempool.on_batch(index(0), long), Err(Offence::Malformed));

    let innocent = s.batch(1, 0, 8);
    s.mempool.on_batch(index(0), forged).unwrap();
    s.mempool.on_batch(index(1), innocent.clone()).unwrap();
    assert_eq!(s.mempool.admit(|_| true, &mut s.io), [innocent.reference.id()]);
    let forger = s.f.config.key_of(index(0));
    assert!(
        matches!(s.io.take_notes()[..], [Note::Offence(key, Offence::Signature)] if key == forger)
    );
    assert_eq!(s.mempool.sizes().0, 1);
}

#[test]
fn one_author_fills_no_more_than_32_mib_but_the_batch_that_is_next_always_has_a_place() {
    let mut s = Subject::new();
    let mut keeps = |sequence| s.receive(&s.batch(0, sequence, 1 << 20));
    assert_eq!((1..40).filter(|sequence| keeps(*sequence)).count(), 32);
    assert!(keeps(0));
}

#[test]
fn a_commit_frees_its_batches_and_their_reports_and_they_are_not_taken_again() {
    let mut s = Subject::new();
    let batch = s.batch(0, 0, 8);
    s.receive(&batch);
    s.report([1], batch.reference);
    assert_eq!(s.mempool.full_report(), [batch.reference.id()]);
    s.mempool.on_commit(&[batch.reference], &[], Default::default());
    assert_eq!((s.receive(&batch), s.mempool.sizes()), (false, (0, 0)));
}
