use super::Subject;
use crate::api::{Event, Offence};
use crate::io::{Message, Stored};
use crate::primitives::View;
use crate::safety::VotingRecord;
use crate::tests::fixture::{
    FALSE_SIGNATURE, Fixture, ME, TIMEOUT, index, members, new_record, unknown_block,
};
use crate::types::{Certificates, Signed};

fn without_record(sign_without_record: bool) -> Subject {
    Subject::start(
        Fixture::new(ME),
        VotingRecord { lost: true, ..new_record() },
        sign_without_record,
    )
}

/// Takes a step, and tells whether it signs again.
fn recovers(s: &mut Subject) -> bool {
    s.consensus.recover_record(&s.f.links, &mut s.io);
    s.consensus.signer().is_some()
}

#[track_caller]
fn assert_distrusts_its_record(s: &mut Subject) {
    let out = s.take();
    assert_eq!((s.consensus.signer(), out.events), (None, vec![Event::UnknownSignature]));
    assert!(out.stored.iter().any(|item| matches!(item, Stored::Voting(record) if record.lost)));
}

#[test]
fn without_its_record_a_validator_neither_votes_nor_answers_polls() {
    for (mut s, signs) in [(Subject::new(), true), (without_record(false), false)] {
        let [a] = s.f.blocks();
        s.offer(&a).unwrap();
        s.receive(0, Message::Poll(7)).unwrap();
        let answer = (members([0]), Message::PollAnswer(7, s.f.genesis(), View(0)));
        assert_eq!([s.take().sent.contains(&answer), s.vote() == [1]], [signs; 2]);
    }
}

#[test]
fn it_signs_again_after_a_quorum_of_the_others_has_answered_and_a_qc_has_passed_the_bound() {
    let mut s = without_record(false);
    let blocks = s.f.blocks::<16>();
    assert!(!recovers(&mut s));
    let [(_, Message::Poll(id))] = s.take().sent[..] else { panic!("one poll") };
    for (peer, block) in blocks[..3].iter().enumerate() {
        assert_eq!(s.consensus.waiting_to_sign(), Some(None));
        s.consensus
            .on_poll_answer(index(peer), id, (&s.f.certify(block), block.view), &mut s.io)
            .unwrap();
        assert!(!recovers(&mut s));
    }
    let bound = 3 + 3 * (s.f.committee().longest_skip() + 1);
    assert_eq!(s.consensus.waiting_to_sign(), Some(Some(View(bound))));

    let bound = bound as usize;
    s.offer_all(&blocks[..=bound]);
    assert!(!recovers(&mut s));
    s.offer(&blocks[bound + 1]).unwrap();
    assert!(recovers(&mut s));
    assert!(s.take().events.contains(&Event::SigningResumed));
    assert_eq!(s.vote(), [blocks[bound + 1].view.0]);
}

#[test]
fn an_answer_with_a_false_certificate_is_refused_and_not_counted() {
    let mut s = without_record(false);
    recovers(&mut s);
    let [(_, Message::Poll(id))] = s.take().sent[..] else { panic!("one poll") };
    let weak = Certificates { qc: s.f.forge.qc(unknown_block(9, 0), members([0])), tc: None };
    for peer in 0..3 {
        let verdict = s.consensus.on_poll_answer(index(peer), id, (&weak, View(0)), &mut s.io);
        assert_eq!(verdict, Err(Offence::Certificate));
    }
    recovers(&mut s);
    assert_eq!(s.consensus.waiting_to_sign(), Some(None));
}

#[test]
fn a_vote_of_its_own_that_the_record_does_not_know_makes_it_lost_and_a_forged_one_does_not() {
    let mut s = Subject::new();
    let vote = s.f.forge.vote(index(ME), unknown_block(5, 0));
    let forged = Signed { signature: FALSE_SIGNATURE, ..vote };
    assert_eq!(s.receive(0, Message::YourVote(forged)), Err(Offence::Signature));
    assert_eq!(s.consensus.signer(), Some(index(ME)));
    s.receive(0, Message::YourVote(vote)).unwrap();
    assert_distrusts_its_record(&mut s);
}

#[test]
fn an_unknown_signature_of_its_own_in_a_qc_or_a_tc_makes_the_record_lost() {
    let (f, signers) = (Fixture::new(ME), members(1..4));
    let qc = Certificates { qc: f.forge.qc(unknown_block(5, 0), signers), tc: None };
    let tc = Certificates { tc: Some(f.forge.tc(View(5), View(0), signers)), ..f.genesis() };
    for highest in [qc, tc] {
        let mut s = Subject::new();
        s.show(highest);
        assert_distrusts_its_record(&mut s);
    }
}

#[test]
fn a_committed_batch_of_its_own_that_it_never_sealed_makes_the_record_lost() {
    let mut s = Subject::new();
    let batch = s.f.batch(ME, 0).reference;
    let a = s.f.block_with(&s.f.genesis(), |block| block.payload = vec![batch]);
    let b = s.f.block(&s.f.certify(&a));
    s.offer_all(&[a, b.clone()]);
    s.show(s.f.certify(&b));
    s.consensus.commit(&mut s.io);
    assert_distrusts_its_record(&mut s);
}

#[test]
fn a_peer_that_connects_is_shown_its_last_vote() {
    let mut s = Subject::new();
    let votes = [2, 1].map(|view| s.f.forge.vote(index(1), unknown_block(view, 0)));
    votes.iter().for_each(|vote| s.receive(1, Message::Vote(*vote)).unwrap());
    s.consensus.greet(s.f.key(1), &mut s.io);
    assert_eq!(s.take().sent[0], (members([1]), Message::YourVote(votes[0])));
}

#[test]
fn the_override_waits_a_timeout_with_a_quorums_links_and_spends_the_views_that_it_was_shown() {
    let mut s = without_record(true);
    s.receive(0, Message::YourVote(s.f.forge.vote(index(ME), unknown_block(5, 0)))).unwrap();
    let steps = [(0, 1), (TIMEOUT, 1), (TIMEOUT, 2), (2 * TIMEOUT - 1, 2), (2 * TIMEOUT, 2)];
    let signs = steps.map(|(now, links)| {
        s.set_time(now);
        s.f.links.members = members(0..links);
        recovers(&mut s)
    });
    assert_eq!(signs, [false, false, false, false, true]);
    assert_eq!(s.consensus.notary.record().last_voted, View(5));
}
