use std::sync::Arc;

use super::{Subject, committee};
use crate::chain::{ChainState, NextCommittee};
use crate::committee::{Committee, CommitteeSpec, Timing};
use crate::io::{ChangeReport, Message};
use crate::primitives::Height;
use crate::tests::fixture::{ME, TIMEOUT, at, members, ms, result};
use crate::types::ExecutionResult;

fn named(next: &Committee) -> Arc<NextCommittee> {
    Arc::new(NextCommittee::new(Height(1), next.spec().clone()))
}

/// Takes a step, and gives whether the node says that it is ready and that it confirms, if that is news.
fn step(s: &mut Subject, next: &Committee, is_level: bool) -> Option<(bool, bool)> {
    s.membership.prepare_change(Some(&named(next)), is_level, &mut s.io);
    s.take().sent.into_iter().find_map(|(_, message)| match message {
        Message::ChangeReport(report) => Some((report.is_ready, report.is_confirmed)),
        _ => None,
    })
}

fn hear(s: &mut Subject, from: usize, next: &Committee, is_confirmed: bool) {
    let (id, digest) = (next.id(), Some(next.spec().digest()));
    let report =
        ChangeReport { id, digest, timing: next.spec().timing, is_ready: true, is_confirmed };
    s.membership.on_change_report(s.f.key(from), report);
}

fn handing_over(next: &Committee) -> ExecutionResult {
    ExecutionResult { next_committee: Some(next.spec().digest()), ..result(1) }
}

#[test]
fn a_newcomer_may_link_and_read_only_while_it_is_named() {
    let mut s = Subject::new(ME);
    for (numbers, is_named) in [(&[3, 4][..], true), (&[3], false)] {
        s.membership.prepare_change(Some(&named(&committee(1, numbers))), true, &mut s.io);
        assert_eq!(s.roster().contains(&(4, true)), is_named);
        assert_eq!(s.membership.may_read(&s.f.key(4), s.f.committee().epoch()), is_named);
    }
}

#[test]
fn a_member_is_ready_if_it_is_level_and_linked_and_confirms_a_quorum_for_good() {
    let (mut s, next) = (Subject::new(ME), committee(1, &[3, 4]));
    assert_eq!(step(&mut s, &next, true), Some((false, false)));
    s.link(4, true);
    assert_eq!(step(&mut s, &next, false), Some((false, false)));
    hear(&mut s, 4, &committee(1, &[4]), false);
    assert_eq!(step(&mut s, &next, true), Some((true, false)));
    assert_eq!(step(&mut s, &next, true), None);
    hear(&mut s, 4, &next, false);
    assert_eq!(step(&mut s, &next, true), Some((true, true)));
    s.link(4, false);
    assert_eq!(step(&mut s, &next, true), Some((false, true)));
}

#[test]
fn a_leader_holds_the_result_back_then_passes_over_it_and_hands_over_on_a_quorums_word() {
    let (mut s, next) = (Subject::new(ME), committee(1, &[4]));
    let parent = s.f.tree.root().clone();
    step(&mut s, &next, true);
    (0..2).for_each(|from| hear(&mut s, from, &next, true));
    let choose = |s: &Subject, now| s.membership.choose(&parent, result(1), ms(now));
    assert_eq!(choose(&s, TIMEOUT - 1), (parent.result, None));
    assert_eq!(choose(&s, TIMEOUT), (result(1), None));
    hear(&mut s, 2, &next, true);
    assert_eq!(choose(&s, 0), (handing_over(&next), Some(next.spec().clone())));
}

#[test]
fn a_faulty_leader_cannot_hand_over_early_nor_choose_the_timeouts() {
    let (mut s, next) = (Subject::new(ME), committee(1, &[4]));
    let mut slow = next.spec().clone();
    slow.timing.view_timeout = ms(9000);
    let (slow, parent) = (Committee::new(slow).unwrap(), s.f.tree.root().clone());
    let accepts = |s: &Subject, next| s.membership.accepts(&parent, &handing_over(next));
    step(&mut s, &next, true);
    hear(&mut s, 0, &slow, true);
    hear(&mut s, 1, &next, true);
    hear(&mut s, 2, &next, false);
    assert!(s.membership.accepts(&parent, &result(1)) && !accepts(&s, &next));
    hear(&mut s, 2, &next, true);
    assert!(accepts(&s, &next) && !accepts(&s, &slow));
}

#[test]
fn a_member_that_moves_counts_and_is_dialled_there_once_it_has_answered() {
    let mut s = Subject::new(ME);
    let mut spec: CommitteeSpec = committee(1, &[2, 3]).spec().clone();
    spec.validators[0].address = "new:1".into();
    let (next, peer) = (Committee::new(spec).unwrap(), s.f.key(2));
    s.tick_at(0);
    for (tick, has_answered) in [(1, false), (2, true)] {
        s.membership.prepare_change(Some(&named(&next)), true, &mut s.io);
        assert_eq!(s.take().probes, [(peer, "new:1".into())]);
        let pending = s.membership.pending_change().unwrap();
        assert_eq!((pending.unready, pending.unanswered), (members(0..2), members([0])));
        s.membership.on_probed(&peer, "new:1", has_answered, &mut s.io);
        s.tick_at(tick * TIMEOUT);
    }
    let peers = s.take().roster.unwrap().peers;
    assert!(peers.iter().any(|one| one.key == peer && one.address.as_deref() == Some("new:1")));
    assert_eq!(step(&mut s, &next, true), Some((true, false)));
}

#[test]
fn a_version_that_came_with_a_snapshot_is_stood_for_only_once_more_than_a_third_do() {
    let (mut s, next) = (Subject::new(ME), committee(1, &[0]));
    let (borrowed, parent) = (named(&next).borrowed(None), s.f.tree.root().clone());
    for (from, stands_for_it) in [(0, false), (1, true)] {
        hear(&mut s, from, &next, from == 0);
        s.membership.prepare_change(Some(&borrowed), true, &mut s.io);
        let Some((_, Message::ChangeReport(report))) = s.take().sent.pop() else { panic!() };
        assert_eq!((report.is_confirmed, report.digest.is_some()), (true, stands_for_it));
        assert_eq!(s.membership.accepts(&parent, &handing_over(&next)), stands_for_it);
    }
    assert!(!borrowed.borrowed(Some(named(&next))).is_borrowed);
}

#[test]
fn timeouts_that_came_with_a_snapshot_have_no_part_in_the_median() {
    for (is_borrowed, adopts) in [(true, false), (false, true)] {
        let (mut s, next) = (Subject::new(ME), committee(1, &[ME]));
        let timing = Timing { view_timeout: ms(9000), ..next.spec().timing };
        let slow = Committee::new(CommitteeSpec { timing, ..next.spec().clone() }).unwrap();
        step(&mut s, &next, true);
        hear(&mut s, 0, &slow, true);
        let digest = Some(slow.spec().digest()).filter(|_| !is_borrowed);
        let report =
            ChangeReport { id: next.id(), digest, timing, is_ready: true, is_confirmed: true };
        s.membership.on_change_report(s.f.key(1), report);
        step(&mut s, &next, true);
        assert_eq!(
            s.membership.pending_change().unwrap().committee.spec().timing == timing,
            adopts
        );
    }
}

#[test]
fn one_member_that_echoes_a_leaders_version_costs_it_at_most_one_turn() {
    let hands_over = |missed, change: fn(&mut CommitteeSpec)| {
        let (mut s, next) = (Subject::new(ME), committee(1, &[ME]));
        let (mut other, mut parent) = (next.spec().clone(), ChainState::clone(s.f.tree.root()));
        change(&mut other);
        Arc::make_mut(&mut parent.after).0[ME].missed = missed;
        step(&mut s, &next, true);
        hear(&mut s, 0, &next, true);
        hear(&mut s, 1, &Committee::new(other).unwrap(), true);
        s.membership.choose(&parent, result(1), ms(0)).1.is_some()
    };
    assert!(!hands_over(0, |other| other.timing.view_timeout = ms(9000)));
    let rename: fn(&mut CommitteeSpec) = |other| other.validators[0].name = "another".into();
    assert!(hands_over(0, rename) && !hands_over(1, rename) && hands_over(1, |_| ()));
}

#[test]
fn a_handover_is_still_accepted_after_a_faulty_member_has_moved_the_median() {
    let (mut s, next) = (Subject::new(ME), committee(1, &[ME]));
    let with_timeout = |millis| {
        let timing = Timing { view_timeout: ms(millis), ..next.spec().timing };
        Committee::new(CommitteeSpec { timing, ..next.spec().clone() }).unwrap()
    };
    let parent = s.f.tree.root().clone();
    let held = |s: &Subject| s.membership.pending_change().unwrap().committee.spec().timing;
    step(&mut s, &next, true);
    hear(&mut s, 0, &with_timeout(9000), true);
    for (now, claimed, taken) in [(0, 2000, 2000), (1, 3000, 2000), (TIMEOUT / 4, 3000, 3000)] {
        s.io.clock.begin_step(at(now));
        hear(&mut s, 1, &with_timeout(claimed), true);
        hear(&mut s, 2, &with_timeout(9000), false);
        step(&mut s, &next, true);
        assert_eq!(held(&s).view_timeout, ms(taken));
    }
    assert!(s.membership.accepts(&parent, &handing_over(&with_timeout(2000))));
    assert!(!s.membership.accepts(&parent, &handing_over(&with_timeout(9000))));
}
