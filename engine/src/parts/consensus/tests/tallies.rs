use super::super::tally::{Clocks, NewViews, Votes};
use crate::primitives::{Timestamp, View};
use crate::tests::fixture::{Fixture, ME, at, index, members, ms, spec, unknown_block};

#[test]
fn a_quorum_of_votes_is_more_than_two_thirds_of_the_weight() {
    let f = Fixture::of(spec([1, 1, 1, 3]), 0);
    let (mut votes, block) = (Votes::new(f.committee().clone()), unknown_block(1, 0));
    let signers = [3, 0, 1].map(|voter| {
        votes.insert(index(voter), f.forge.vote(index(voter), block));
        votes.quorum(&block).map(|qc| qc.signers)
    });
    assert_eq!(signers, [None, None, Some(members([0, 1, 3]))]);
    votes.remove(index(0), &block);
    assert_eq!(votes.quorum(&block), None);
}

#[test]
fn a_flood_of_votes_pushes_out_only_the_lowest_of_the_same_voter() {
    let f = Fixture::new(ME);
    let mut votes = Votes::new(f.committee().clone());
    for (voter, view) in [(0, 1)].into_iter().chain((1..=100).map(|view| (1, view))) {
        votes.insert(index(voter), f.forge.vote(index(voter), unknown_block(view, 0)));
    }
    let voters = [1, 92, 93].map(|view| votes.voters(&unknown_block(view, 0)));
    assert_eq!((voters, votes.size()), ([members([0]), members([]), members([1])], 2 * 9));
}

#[test]
fn a_newview_counts_for_earlier_views_and_a_lower_one_does_not_replace_it() {
    let f = Fixture::new(ME);
    let mut newviews = NewViews::new(f.committee().clone());
    for (signer, view) in [(0, 9), (0, 2), (1, 7), (2, 5), (3, 4)] {
        newviews.insert(index(signer), f.forge.signed_newview(index(signer), View(view), View(0)));
    }
    let tc = newviews.tc_above(View(4)).unwrap();
    assert_eq!((tc.view, tc.signers), (View(5), members(0..3)));
    assert_eq!(newviews.tc_above(View(5)), None);
    assert_eq!([6, 7].map(|view| newviews.abandoned_above(View(view))), [Some(View(7)), None]);
}

#[test]
fn a_leader_with_a_fast_clock_keeps_within_half_the_drift_of_the_median() {
    let mut clocks = Clocks::new(Fixture::new(ME).committee().clone());
    let time = |clocks: &Clocks| clocks.acceptable_time(index(ME), at(60_000), ms(10_000)).0;
    clocks.note(index(0), Timestamp(30_000), at(59_000));
    assert_eq!(time(&clocks), 60_000);
    clocks.note(index(1), Timestamp(20_000), at(59_000));
    assert_eq!(time(&clocks), 31_000 + 5_000);
    assert_eq!(clocks.leads(members([1, 2]), at(60_000)), [(index(1), 39_000)]);
}

#[test]
fn one_absurd_clock_does_not_move_a_leaders_timestamp() {
    for absurd in [0, u64::MAX] {
        let mut clocks = Clocks::new(Fixture::new(ME).committee().clone());
        for (peer, clock) in [absurd, 60_000, 60_000].into_iter().enumerate() {
            clocks.note(index(peer), Timestamp(clock), at(60_000));
            assert_eq!(
                clocks.acceptable_time(index(ME), at(61_000), ms(10_000)),
                Timestamp(61_000)
            );
        }
    }
}
