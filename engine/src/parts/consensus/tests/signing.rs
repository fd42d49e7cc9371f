use std::sync::Arc;

use super::super::Offered;
use super::{Subject, ready};
use crate::api::{Event, TimeoutReason};
use crate::chain::{ChainState, InvalidBlock};
use crate::io::{Held, Message};
use crate::primitives::{Digest, Timestamp, View};
use crate::tests::fixture::{Fixture, IDLE, ME, TIMEOUT, index, members, ms, new_record};
use crate::types::{BatchRef, Block};

/// Proposes if it is its turn, and gives the block that then goes out.
fn propose(s: &mut Subject, payload: Vec<BatchRef>) -> Option<Arc<Block>> {
    let turn = s.turn()?;
    let offered =
        Offered { payload, result: turn.parent.result, next_committee: None, is_wanted: false };
    s.consensus.propose(turn, offered, &mut s.io).unwrap();
    s.sync().sent.into_iter().find_map(|(to, message)| match message {
        Message::Proposal(proposal) if to == s.f.config.others => Some(proposal.block),
        _ => None,
    })
}

/// Lets the first view's deadline pass.
fn why_it_times_out(s: &mut Subject) -> TimeoutReason {
    s.set_time(IDLE + 2 * TIMEOUT);
    s.consensus.watch_deadline(ready, |_, _| false, &mut s.io).unwrap();
    let [Event::ViewTimedOut { reason, .. }] = s.take().events[..] else { panic!("one event") };
    reason
}

#[test]
fn a_vote_reaches_neither_the_peers_nor_its_own_tally_before_the_sync() {
    let mut s = Subject::new();
    let [a] = s.f.blocks();
    let vote = |s: &Subject, voter| Message::Vote(s.f.forge.vote(index(voter), a.reference()));
    s.offer(&a).unwrap();
    assert_eq!(s.vote(), [1]);
    (0..2).for_each(|voter| s.receive(voter, vote(&s, voter)).unwrap());
    let mut out = s.take();
    assert_eq!((out.sent, s.highest()), (vec![], &s.f.genesis()));

    let held = s.consensus.lend_notary().0.complete(out.held.pop().unwrap());
    let Ok(Held::Vote(own)) = held else { panic!("the vote is held") };
    s.consensus.on_own_vote(own, None, &mut s.io);
    assert_eq!(s.take().sent, [(members(0..3), vote(&s, ME))]);
    assert_eq!(s.highest().qc.signers, members([0, 1, ME]));
}

#[test]
fn a_block_that_is_certified_already_still_gets_its_vote() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<2>();
    s.offer_all(&blocks);
    assert_eq!((s.vote(), s.vote()), (vec![1, 2], vec![]));
}

#[test]
fn a_vote_waits_for_what_the_other_parts_lack() {
    let mut s = Subject::new();
    let [a] = s.f.blocks();
    s.offer(&a).unwrap();
    let lacking = |_: &ChainState, _: &Block| Some(TimeoutReason::MissingBatches);
    assert!(!s.consensus.may_vote(&a, lacking, &mut s.io));
    assert_eq!(s.vote(), [1]);
}

#[test]
fn a_vote_waits_until_the_timestamp_is_within_the_drift_unless_the_parent_had_it() {
    let mut s = Subject::new();
    let drift = s.f.config.timing.max_clock_drift.as_millis() as u64;
    let a = s.f.block_with(&s.f.genesis(), |block| block.timestamp = Timestamp(drift + 300));
    s.offer(&a).unwrap();
    s.set_time(0);
    assert_eq!((s.vote(), s.io.clock.next_wake()), (vec![], ms(300)));
    s.set_time(300);
    assert_eq!(s.vote(), [1]);

    let b = s.f.block(&s.f.certify(&a));
    s.io.clock.now.wall = Timestamp(0);
    s.offer(&b).unwrap();
    assert_eq!(s.vote(), [2]);
}

#[test]
fn a_block_whose_span_reaches_past_the_present_entry_gets_no_vote() {
    for (is_timed_out, expected) in [(false, Some(15)), (true, Some(13))] {
        let mut s = Subject::new();
        // The last block is for view 15, and skips view 14.
        let blocks = s.f.blocks_without::<11>(&[1]);
        s.offer_all(&blocks);
        if is_timed_out {
            s.show(s.f.time_out(&blocks[10].certificates, 14));
        }
        assert_eq!(s.vote().last().copied(), expected);
    }
}

#[test]
fn after_its_newview_a_validator_does_not_vote_in_that_view() {
    let mut s = Subject::new();
    s.set_time(IDLE + TIMEOUT);
    s.consensus.watch_deadline(ready, |_, _| false, &mut s.io).unwrap();
    let newview = s.f.forge.newview(index(ME), View(1), s.f.genesis());
    assert_eq!(s.sync().sent, [(members(0..3), newview)]);
    let blocks = s.f.blocks::<2>();
    s.offer_all(&blocks);
    assert_eq!(s.vote(), [2]);
}

#[test]
fn a_timeout_tells_what_the_view_lacked() {
    assert_eq!(why_it_times_out(&mut Subject::new()), TimeoutReason::NoProposal);

    let mut s = Subject::new();
    let bad = s.f.block_with(&s.f.genesis(), |block| block.standings = Digest([1; 32]));
    s.offer(&bad).unwrap();
    assert_eq!(why_it_times_out(&mut s), TimeoutReason::InvalidProposal(InvalidBlock::Standings));

    let mut s = Subject::new();
    let [_, b] = s.f.blocks();
    s.offer(&b).unwrap();
    assert_eq!(why_it_times_out(&mut s), TimeoutReason::MissingParent);

    let mut s = Subject::new();
    let [a] = s.f.blocks();
    s.offer(&a).unwrap();
    s.vote();
    s.sync();
    assert_eq!(why_it_times_out(&mut s), TimeoutReason::TooFewVotes(members(0..3)));
}

#[test]
fn only_the_leader_proposes_and_with_payload_it_does_so_at_once_and_once_only() {
    assert!(Subject::new().turn().is_none());
    let mut s = Subject::start(Fixture::new(0), new_record(), false);
    let payload = vec![s.f.batch(1, 0).reference];
    let expected = s.f.block_with(&s.f.genesis(), |block| block.payload = payload.clone());
    assert_eq!(propose(&mut s, payload), Some(expected));
    assert!(s.turn().is_none());
}

#[test]
fn with_nothing_to_order_the_leader_waits_for_the_idle_interval() {
    let mut s = Subject::start(Fixture::new(0), new_record(), false);
    s.set_time(IDLE - 1);
    assert_eq!((propose(&mut s, vec![]), s.io.clock.next_wake()), (None, ms(IDLE)));
    s.set_time(IDLE);
    assert_eq!(propose(&mut s, vec![]).unwrap().timestamp, Timestamp(IDLE));
}

#[test]
fn a_proposal_carries_the_attendance_and_the_evidence_that_the_chain_lacks() {
    let mut f = Fixture::new(ME);
    // Validator 1 was suspended in view 9, and the subject leads view 12.
    let blocks = f.blocks_without::<8>(&[1]);
    f.extend(&blocks);
    let mut s = Subject::start(f, new_record(), false);
    let (vote, evidence) = (s.f.forge.vote(index(1), blocks[7].reference()), s.f.double_vote(2, 1));
    s.receive(1, Message::Vote(vote)).unwrap();
    s.receive(0, Message::Evidence(Box::new(evidence.clone()))).unwrap();
    let block = propose(&mut s, vec![]).unwrap();
    assert_eq!((&block.attendance, &block.evidence), (&vec![(index(1), vote)], &vec![evidence]));
}

#[test]
fn after_a_restart_the_same_proposal_and_vote_go_out_and_count() {
    let mut f = Fixture::new(0);
    let ([a], mut record) = (f.blocks(), new_record());
    assert!(record.propose(a.reference()) && record.vote(&a));
    f.tree.insert(&f.config.committee, a.clone(), None).unwrap();
    let mut s = Subject::start(f, record, false);
    s.consensus.restore(&mut s.io).unwrap();
    let [(_, Message::Proposal(proposal)), (_, Message::Vote(vote))] = &s.sync().sent[..] else {
        panic!("a proposal and a vote")
    };
    assert_eq!((&proposal.block, vote.block, s.turn().is_some()), (&a, a.reference(), false));
    for voter in 1..3 {
        s.receive(voter, Message::Vote(s.f.forge.vote(index(voter), a.reference()))).unwrap();
    }
    assert_eq!(s.highest().qc.block, a.reference());
}
