use super::super::results::Results;
use crate::api::NodeError;
use crate::committee::Committee;
use crate::parts::common::Disagreement;
use crate::primitives::{Digest, Height};
use crate::tests::fixture::{Fixture, ME, index, members, result, spec};
use crate::types::ExecutionResult;

fn having_reached(f: &Fixture, heights: impl IntoIterator<Item = u64>) -> Results {
    let mut results = Results::new(f.committee().clone(), f.config.me, Height(0));
    heights.into_iter().for_each(|height| _ = results.reach(result(height)));
    results
}

fn report(results: &mut Results, peers: impl IntoIterator<Item = usize>, result: ExecutionResult) {
    for peer in peers {
        results.note_report(index(peer), result.height, result.digest());
    }
}

fn other_than(result: ExecutionResult) -> ExecutionResult {
    ExecutionResult { root: Digest([1; 32]), ..result }
}

#[test]
fn a_leader_names_the_newest_committed_result_that_a_quorum_has_reported() {
    let mut f = Fixture::new(ME);
    let ([.., parent], mut results) = (f.blocks::<4>(), having_reached(&f, 1..=4));
    let parent = f.state(&parent);
    assert_eq!(results.choose(parent, None), parent.result);
    [1, 2, 4].into_iter().for_each(|height| report(&mut results, 0..2, result(height)));
    report(&mut results, [0], result(3));
    report(&mut results, [1], other_than(result(3)));
    assert_eq!(results.choose(parent, None), result(2));
    results.forget_reports_of(index(0));
    assert_eq!(results.choose(parent, None), parent.result);
}

#[test]
fn a_leader_does_not_pass_over_the_result_of_a_snapshot() {
    let mut f = Fixture::new(ME);
    let ([.., parent], mut results) = (f.blocks::<4>(), having_reached(&f, 1..=3));
    (1..=3).for_each(|height| report(&mut results, 0..2, result(height)));
    assert_eq!(results.choose(f.state(&parent), Some(Height(2))), result(2));
}

#[test]
fn a_voter_accepts_the_parents_result_its_own_or_one_that_over_a_third_reported() {
    let f = Fixture::new(ME);
    let (parent, mut results) = (f.tree.root(), having_reached(&f, [1]));
    assert!(results.accepts(parent, &parent.result) && results.accepts(parent, &result(1)));
    assert!(!results.accepts(parent, &other_than(result(1))));
    let accepted = [0, 0, 1].map(|peer| {
        report(&mut results, [peer], result(2));
        results.accepts(parent, &result(2))
    });
    assert_eq!(accepted, [false, false, true]);
}

#[test]
fn a_certified_result_that_contradicts_ones_own_is_fatal() {
    let mut results = having_reached(&Fixture::new(ME), [1]);
    assert!(results.compare(&result(1)).is_ok() && results.compare(&result(2)).is_ok());
    let verdict = results.compare(&other_than(result(1)));
    assert!(matches!(verdict, Err(NodeError::Diverged { height: Height(1), .. })));
}

#[test]
fn a_flood_of_reports_takes_a_bounded_space_and_leaves_the_oldest_and_the_newest() {
    let f = Fixture::new(ME);
    let mut results = having_reached(&f, []);
    (1..1000).chain([u64::MAX]).for_each(|height| report(&mut results, 0..2, result(height)));
    assert_eq!(results.size(), 2 * 256);
    assert!([1, 999].iter().all(|height| results.accepts(f.tree.root(), &result(*height))));
    results.raise_floor(Height(999));
    report(&mut results, 0..2, result(5));
    assert_eq!(results.size(), 2);
}

#[test]
fn a_new_epoch_keeps_ones_own_results_and_none_of_the_peers() {
    let f = Fixture::new(ME);
    let mut results = having_reached(&f, 1..=2);
    report(&mut results, 0..3, result(3));
    let next = results.for_epoch(f.committee().clone(), Some(index(0)), Height(1));
    assert_eq!(next.own_reports().collect::<Vec<_>>(), [(Height(2), result(2).digest())]);
    assert!(!next.accepts(f.tree.root(), &result(3)));
}

#[test]
fn a_third_that_differs_puts_a_result_in_doubt_until_one_is_certified() {
    let f = Fixture::new(ME);
    let mut results = Results::new(f.committee().clone(), f.config.me, Height(0));
    let other = crate::Digest([1; 32]);
    (1..=3).for_each(|height| results.note_report(index(0), Height(height), other));
    (1..=2).for_each(|height| _ = results.reach(result(height)));
    results.note_report(index(1), Height(3), other);
    assert_eq!(results.disagreement(), None);
    let from = |height| Some(Disagreement { height: Height(height), differing: members(0..2) });
    results.reach(result(3));
    assert_eq!(results.disagreement(), from(3));
    results.note_report(index(1), Height(2), other);
    results.forget_reports_of(index(1));
    results.raise_floor(Height(1));
    assert_eq!(results.disagreement(), from(2));
    results.compare(&result(1)).unwrap();
    assert_eq!(results.disagreement(), from(2));
    results.compare(&result(2)).unwrap();
    assert_eq!(results.disagreement(), None);
}

#[test]
fn the_doubt_outlasts_a_result_that_it_has_yet_to_reach_and_the_end_of_the_epoch() {
    let f = Fixture::new(ME);
    let mut results = having_reached(&f, [1]);
    report(&mut results, 0..3, other_than(result(1)));
    results.compare(&result(2)).unwrap();
    results.raise_floor(Height(2));
    assert_eq!(results.disagreement().map(|known| known.differing), Some(members(0..3)));

    let mut next = spec([1; 4]);
    next.validators.drain(..2);
    let mut results = results.for_epoch(Committee::new(next).unwrap(), Some(index(1)), Height(2));
    results.reach(result(2));
    assert_eq!(results.disagreement().map(|known| known.differing), Some(members([0])));
    results.compare(&result(2)).unwrap();
    assert_eq!(results.disagreement(), None);
}
