use super::{VotingRecord, commits_parent, is_valid_entry};
use crate::primitives::{Epoch, View};
use crate::tests::fixture::{Fixture, ME, new_record, unknown_block};
use crate::types::Certificates;

#[test]
fn a_tc_must_be_later_than_the_justify_and_name_no_higher_qc() {
    let mut f = Fixture::new(ME);
    let [_, b] = f.blocks();
    let with_tc = |view, qc_view| {
        let tc = f.forge.tc(View(view), View(qc_view), f.config.others);
        is_valid_entry(&Certificates { tc: Some(tc), ..f.certify(&b) })
    };
    assert!(is_valid_entry(&f.certify(&b)) && with_tc(3, 2) && with_tc(3, 1));
    assert!(!with_tc(2, 1));
    assert!(!with_tc(4, 3));
}

#[test]
fn a_validator_votes_once_in_a_view_and_a_refusal_changes_nothing() {
    let mut f = Fixture::new(ME);
    let ([a], mut record) = (f.blocks(), new_record());
    assert!(record.vote(&a));
    let before = record;
    assert!(!record.vote(&f.rival(&a)) && !record.vote(&a));
    assert_eq!(record, before);
}

#[test]
fn a_vote_uses_up_every_view_that_its_block_skips() {
    let mut f = Fixture::new(ME);
    let ([_, b], mut record) = (f.blocks(), new_record());
    let skipping = f.block_with(&b.certificates, |block| block.view = View(4));
    assert!(record.vote(&skipping));
    assert!(!record.allows_vote(&b));
    assert!(!record.allows_vote(&f.block(&f.time_out(&b.certificates, 2))));
    assert!(record.allows_vote(&f.block(&f.time_out(&b.certificates, 4))));
}

#[test]
fn a_block_that_skips_a_view_with_a_vote_in_it_gets_none() {
    let mut f = Fixture::new(ME);
    let ([_, b], mut record) = (f.blocks(), new_record());
    assert!(record.vote(&b));
    assert!(!record.allows_vote(&f.block_with(&b.certificates, |block| block.view = View(4))));
}

#[test]
fn a_block_whose_view_is_not_above_its_entry_gets_no_vote() {
    let mut f = Fixture::new(ME);
    let [_, b] = f.blocks();
    assert!(!new_record().allows_vote(&f.block_with(&b.certificates, |one| one.view = View(1))));
}

#[test]
fn a_newview_rules_out_votes_up_to_its_view_and_an_earlier_one_does_not_undo_that() {
    let ([a, b, c], mut record) = (Fixture::new(ME).blocks(), new_record());
    assert!(record.newview(View(2), View(0)) && record.newview(View(1), View(0)));
    assert_eq!([a, b, c].map(|block| record.allows_vote(&block)), [false, false, true]);
}

#[test]
fn a_newview_must_state_a_qc_as_high_as_any_justify_voted_for() {
    let ([_, _, c], mut record) = (Fixture::new(ME).blocks(), new_record());
    assert!(record.vote(&c));
    assert!(!record.newview(View(3), View(1)));
    assert!(record.newview(View(3), View(2)));
}

#[test]
fn a_leader_proposes_once_for_a_view_and_never_for_an_earlier_one() {
    let mut record = new_record();
    let proposals = [(4, 1), (4, 2), (3, 1), (8, 1)];
    let allowed = proposals.map(|(view, id)| record.propose(unknown_block(view, id)));
    assert_eq!(allowed, [true, false, false, true]);
}

#[test]
fn a_recovered_record_counts_its_views_as_spent_and_starts_a_new_incarnation() {
    let [_, _, c, d] = Fixture::new(ME).blocks();
    let mut record = VotingRecord { lost: true, ..new_record() };
    record.recover(View(3), View(3));
    assert!(!record.lost && record.incarnation > 3);
    assert!(!record.allows_vote(&c) && !record.propose(c.reference()));
    assert!(!record.newview(View(4), View(2)));
    assert!(record.allows_vote(&d));
}

#[test]
fn views_start_again_only_in_a_later_epoch_and_a_lost_record_stays_lost() {
    let record = VotingRecord { last_voted: View(9), lost: true, ..VotingRecord::new(Epoch(1)) };
    assert_eq!([Epoch(0), Epoch(1)].map(|epoch| record.in_epoch(epoch)), [record; 2]);
    assert_eq!(
        record.in_epoch(Epoch(2)),
        VotingRecord { lost: true, ..VotingRecord::new(Epoch(2)) }
    );
}

#[test]
fn only_a_block_without_a_tc_commits_its_parent_and_its_header_says_the_same() {
    let blocks = Fixture::new(ME).blocks_without::<11>(&[1]);
    // The first follows a timeout, and the last skips the suspended leader's view.
    let (after_timeout, direct, skipping) = (&blocks[1], &blocks[2], &blocks[10]);
    assert_eq!((skipping.parent().view, skipping.view), (View(13), View(15)));
    for (block, commits) in [(after_timeout, false), (direct, true), (skipping, true)] {
        assert_eq!([commits_parent(&***block), commits_parent(&block.header())], [commits; 2]);
    }
}
