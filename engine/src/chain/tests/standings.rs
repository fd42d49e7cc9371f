use std::sync::Arc;

use crate::chain::{ChainState, Dummy, DummyReason, Standing, Standings};
use crate::primitives::View;
use crate::tests::fixture::{Fixture, ME, index, ms, spec, unknown_block};
use crate::types::{BlockContent, Command};

/// What a block in `view`, on the genesis, does to `row` of validator 1, who leads view 2.
fn row_after(row: Standing, view: u64, edit: impl FnOnce(&Fixture, &mut BlockContent)) -> Standing {
    let f = Fixture::new(ME);
    let mut block = BlockContent { view: View(view), ..f.forge.child(&f.genesis()).unwrap() };
    edit(&f, &mut block);
    let mut table = Standings::new(f.committee());
    table.0[1] = row;
    table.apply(f.committee(), &table.clone(), &block, |_, _| false);
    table.0[1]
}

/// The commands that are due once these rows are in force.
fn due(weights: &[u64], rows: &[(usize, Standing)]) -> Vec<Command> {
    let f = Fixture::of(spec(weights.to_vec()), 0);
    let mut table = Standings::new(f.committee());
    rows.iter().for_each(|(validator, row)| table.0[*validator] = *row);
    let (table, genesis) = (Arc::new(table), ChainState::genesis(f.committee()));
    ChainState { after: table.clone(), in_force: table, ..genesis }.due_commands(f.committee())
}

fn missing(missed: u32) -> Standing {
    Standing { missed, ..Standing::default() }
}

fn owing(missed: u32, debt: u32) -> Standing {
    Standing { suspended: true, missed, debt, ..Standing::default() }
}

#[test]
fn a_missed_turn_is_counted_and_ends_a_clean_run() {
    assert_eq!(row_after(Standing { clean: 5, ..missing(0) }, 3, |_, _| {}), missing(1));
}

#[test]
fn skipped_turns_cost_nothing_for_1024_views_and_then_never_more_than_the_debt() {
    assert_eq!(row_after(owing(3, 8), 1025, |_, _| {}), owing(3, 8));
    assert_eq!(row_after(owing(3, 8), 1027, |_, _| {}), owing(4, 8));
    assert_eq!(row_after(owing(3, 8), 2001, |_, _| {}), owing(8, 8));
}

#[test]
fn twenty_clean_proposals_forgive_a_miss_and_quarter_the_debt() {
    let proposing = |clean, debt| row_after(Standing { clean, debt, ..missing(1) }, 2, |_, _| {});
    assert_eq!(proposing(18, 32), Standing { clean: 19, debt: 32, ..missing(1) });
    assert_eq!(proposing(19, 32), Standing { debt: 8, ..missing(0) });
    assert_eq!(proposing(19, 8), missing(0));
}

#[test]
fn an_attendance_vote_pays_off_one_and_is_credited() {
    let row = row_after(owing(3, 8), 5, |f, block| {
        block.attendance = vec![(index(1), f.forge.vote(index(1), unknown_block(4, 0)))];
    });
    assert_eq!(row, Standing { credited: View(4), ..owing(2, 8) });
}

#[test]
fn each_suspension_costs_four_times_the_last_within_limits_and_a_resume_keeps_the_debt() {
    let after = |row, command| row_after(row, 1, |_, block| block.commands = vec![command]);
    for (before, debt) in [(0, 8), (8, 32), (8192, 16384), (u32::MAX, 16384)] {
        let row = after(Standing { debt: before, ..missing(2) }, Command::Suspend(index(1)));
        assert_eq!(row, Standing { credited: View(1), ..owing(debt, debt) });
    }
    assert_eq!(after(owing(0, 32), Command::Resume(index(1))), Standing { debt: 32, ..missing(0) });
}

#[test]
fn two_misses_suspend_a_validator_and_one_does_if_it_has_debt() {
    let suspend = [Command::Suspend(index(1))];
    assert_eq!(due(&[1; 4], &[(1, missing(1))]), []);
    assert_eq!(due(&[1; 4], &[(1, missing(2))]), suspend);
    assert_eq!(due(&[1; 4], &[(1, Standing { debt: 8, ..missing(1) })]), suspend);
}

#[test]
fn those_with_most_misses_are_suspended_first_and_never_a_third_of_the_weight() {
    let rows = [(0, missing(2)), (1, missing(2)), (2, missing(3))];
    assert_eq!(due(&[1; 7], &rows), [2, 0].map(|one| Command::Suspend(index(one))));
    assert_eq!(due(&[1; 6], &rows), [Command::Suspend(index(2))]);
    assert_eq!(due(&[1, 1, 5, 1], &rows[2..]), []);
}

#[test]
fn a_validator_that_has_paid_enough_gives_up_its_place_to_a_dead_one() {
    assert_eq!(due(&[1; 4], &[(0, owing(0, 32))]), [Command::Resume(index(0))]);
    assert_eq!(due(&[1; 4], &[(0, owing(24, 32))]), []);
    assert_eq!(due(&[1; 4], &[(0, owing(25, 32)), (1, missing(2))]), []);
    assert_eq!(
        due(&[1; 4], &[(0, owing(24, 32)), (1, missing(2))]),
        [Command::Resume(index(0)), Command::Suspend(index(1))]
    );
}

#[test]
fn a_suspension_is_ordered_once_and_takes_turns_away_only_once_it_is_committed() {
    let mut f = Fixture::new(ME);
    let blocks: [_; 11] = f.blocks_without(&[1]);
    let views = |is_picked: fn(&BlockContent) -> bool| -> Vec<_> {
        blocks.iter().filter(|block| is_picked(block)).map(|block| block.view.0).collect()
    };
    assert_eq!(views(|block| !block.commands.is_empty()), [9]);
    assert_eq!(views(|block| !block.is_direct()), [3, 7, 11]);
    let (_, dummies) = f.state(&blocks[9]).child(f.committee(), &blocks[10]);
    let reason = DummyReason::Skipped;
    assert_eq!(dummies, [Dummy { view: View(14), leader: index(1), reason, missed: 8 }]);
}

#[test]
fn a_turn_that_a_hidden_qc_could_have_taken_blames_nobody() {
    let mut f = Fixture::new(ME);
    let blocks: [_; 7] = f.blocks_without(&[1]);
    // Validator 1 is named in view 9, so a QC for a child could give view 11 in place of its 10.
    let on = f.time_out(&f.certify(&blocks[6]), 12);
    let block = f.block(&on);
    let (_, dummies) = f.state(&blocks[6]).child(f.committee(), &block);
    let reasons: Vec<_> = dummies.iter().map(|dummy| (dummy.view.0, dummy.reason)).collect();
    assert_eq!(reasons[1..], [(11, DummyReason::Skipped), (12, DummyReason::Missed)]);
}

#[test]
fn the_timeout_grows_by_half_for_each_view_beyond_those_that_crashes_explain() {
    let mut f = Fixture::new(ME);
    let [.., last] = f.blocks_without::<5>(&[1]);
    let timeout = |state: &ChainState, entry| {
        state.view_timeout(f.committee(), &f.config.timing, View(entry))
    };
    let grown = [0, 1, 2, 3, u64::MAX].map(|entry| timeout(f.tree.root(), entry));
    assert_eq!(grown, [1000, 1000, 1500, 2250, 10_000].map(ms));
    assert_eq!(timeout(f.state(&last), last.view.0), ms(1000));
}
