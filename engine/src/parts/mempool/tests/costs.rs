use std::sync::Arc;

use super::Subject;
use crate::api::{Policy, Priority};
use crate::committee::Committee;
use crate::primitives::Transaction;
use crate::tests::fixture::{Fixture, ME, result};

/// A transaction costs its length, and a block 100.
struct Lengths;

impl Policy for Lengths {
    fn check(&self, _: Transaction<'_>) -> Result<Priority, String> {
        Ok(Priority::new(0))
    }

    fn cost(&self, transaction: Transaction<'_>) -> u64 {
        transaction.bytes.len() as u64
    }

    fn max_block_cost(&self, _: &Committee) -> u64 {
        100
    }
}

fn subject() -> Subject {
    Subject::under(Fixture::new(ME), Some(Arc::new(Lengths)))
}

#[test]
fn a_leader_keeps_to_the_cost_and_an_author_that_breaks_it_holds_up_only_itself() {
    let mut s = subject();
    for (author, sequence, cost) in [(0, 0, 101), (0, 1, 1), (1, 0, 60), (1, 1, 40), (1, 2, 1)] {
        let batch = s.batch(author, sequence, cost);
        assert!(s.receive(&batch));
        s.report(0..4, batch.reference);
    }
    assert_eq!(s.chosen(), [(1, 0), (1, 1)]);
}

#[test]
fn nobody_expects_a_block_for_a_batch_that_no_leader_would_name() {
    for (cost, is_expected) in [(100, true), (101, false)] {
        let mut s = subject();
        let batch = s.batch(0, 0, cost);
        s.receive(&batch);
        s.report(0..4, batch.reference);
        assert_eq!(s.mempool.needs_block(s.f.tree.root(), &result(0)), is_expected);
    }
}

#[test]
fn a_batch_costs_an_authors_share_unless_it_has_just_one_transaction() {
    let mut s = subject();
    [10, 15, 1, 80, 25].into_iter().for_each(|cost| assert_eq!(s.submit(cost), None));
    s.step();
    assert_eq!(s.own.iter().map(|batch| batch.bytes).collect::<Vec<_>>(), [25, 1, 80, 25]);
}

#[test]
fn an_own_batch_from_before_the_limit_fell_gets_a_block_to_itself() {
    let mut s = subject();
    [150, 1].into_iter().for_each(|cost| _ = s.author(cost));
    assert_eq!(s.chosen(), [(ME, 0)]);
}
