use std::sync::Arc;

use super::{REPORT, Subject};
use crate::api::Event;
use crate::chain::{Commit, Committed, Lineage};
use crate::committee::{Committee, CommitteeSpec};
use crate::parts::common::Note;
use crate::primitives::{Epoch, Height, Weight};
use crate::tests::fixture::{index, members, ms, spec, unknown_block};

#[test]
fn progress_comes_every_ten_seconds_with_what_was_committed_since() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<3>().map(|block| s.f.committed(&block));
    blocks[..2].iter().for_each(|block| s.commit_at(5000, block));
    assert_eq!((s.step_at(REPORT - 1), s.io.clock.next_wake()), (vec![], ms(REPORT)));
    assert!(matches!(s.step_at(REPORT)[..], [Event::Progress { blocks: 2, .. }]));
    s.commit_at(15_000, &blocks[2]);
    let report = s.step_at(2 * REPORT);
    assert!(matches!(report[..], [Event::Progress { blocks: 1, height: Height(3), .. }]));
}

#[test]
fn a_node_is_healthy_only_for_ten_seconds_after_a_commit() {
    let mut s = Subject::new();
    assert!(!s.status_at(0).healthy);
    let [block] = s.f.blocks();
    s.commit_at(500, &s.f.committed(&block));
    assert!(s.status_at(500 + REPORT).healthy && !s.status_at(501 + REPORT).healthy);
}

#[test]
fn a_stall_names_who_is_unreachable_and_the_weight_that_is_lacking() {
    let mut s = Subject::new();
    s.f.links.members = members([2]);
    let stalled =
        Event::Stalled { since: ms(REPORT), unreachable: members(0..2), lacking: Weight(1) };
    assert_eq!(s.step_at(REPORT), [stalled]);
    let links = s.status_at(REPORT).validators.into_iter().map(|one| one.connected);
    assert_eq!(links.collect::<Vec<_>>(), [false, false, true, true]);
}

#[test]
fn a_node_that_has_retired_or_lacks_the_past_says_that_in_place_of_a_stall() {
    let mut s = Subject::new();
    s.show = |seen| seen.is_retired = true;
    assert_eq!(s.step_at(REPORT), [Event::Retired]);

    let mut s = Subject::new();
    let file = Committee::new(CommitteeSpec { epoch: Epoch(2), ..spec([1; 4]) }).unwrap();
    s.f.lineage = Lineage::new(file);
    assert_eq!(s.step_at(REPORT), [Event::AwaitingHistory { trusted: Epoch(2) }]);
}

#[test]
fn a_validator_without_its_record_is_needed_only_while_the_chain_stands() {
    let mut s = Subject::new();
    s.show = |seen| seen.waiting_to_sign = Some(None);
    let [block] = s.f.blocks();
    s.commit_at(5000, &s.f.committed(&block));
    let waiting = |is_needed| Event::WaitingToSign { bound: None, is_needed };
    assert_eq!(s.step_at(REPORT)[0], waiting(false));
    assert_eq!(s.step_at(2 * REPORT)[0], waiting(true));
}

#[test]
fn catching_up_is_announced_estimated_from_its_pace_and_ended() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<2>().map(|block| s.f.committed(&block));
    s.f.highest.qc = s.f.forge.qc(unknown_block(10, 1), members(0..3));
    s.show = |seen| seen.is_catching_up = true;
    let behind = |height, estimate| Event::CatchingUp {
        height: Height(height),
        target: Height(10),
        estimate,
    };
    assert_eq!(s.step_at(0), [behind(0, None)]);
    blocks.iter().for_each(|block| s.commit_at(5000, block));
    assert_eq!(s.step_at(REPORT), [behind(2, Some(ms(4 * REPORT)))]);
    s.show = |_| {};
    assert_eq!(s.names_at(REPORT + 1), ["caught_up"]);
}

#[test]
fn a_committed_block_shows_each_miss_and_the_suspension_that_follows() {
    let mut s = Subject::new();
    for block in s.f.blocks_without::<16>(&[0]) {
        let dummies = s.durable.child(s.f.committee(), &block).1;
        let commit = Arc::new(Commit { dummies, ..(*s.f.committed(&block).commit).clone() });
        s.commit_at(0, &Committed { commit, block });
    }
    let events = s.step_at(0);
    let (threshold, dead) = (s.f.committee().spec().suspension.suspend_after, index(0));
    for (event, count) in events.iter().zip(1..=threshold) {
        let Event::ProposalMissed { validator, missed, threshold: of, .. } = *event else {
            panic!("{event:?}")
        };
        assert_eq!((validator, missed, of), (dead, count, Some(threshold)));
    }
    assert!(
        events
            .iter()
            .any(|one| matches!(one, Event::Suspended { validator, .. } if *validator == dead))
    );
    assert!(!s.status_at(0).next_leaders[1..].contains(&dead));
}

#[test]
fn notes_are_counted() {
    let mut s = Subject::new();
    for note in [Note::TimedOut, Note::NewViewBroadcast, Note::NewViewBroadcast] {
        s.health.on_note(note, ms(0));
    }
    assert_eq!((s.status_at(0).timeouts, s.status_at(0).newviews_sent), (1, 2));
}
