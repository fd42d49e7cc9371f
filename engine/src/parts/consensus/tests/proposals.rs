use super::Subject;
use crate::api::Offence;
use crate::chain::InvalidBlock;
use crate::io::{Message, Proposal};
use crate::parts::common::Note;
use crate::primitives::{Digest, View};
use crate::tests::fixture::{FALSE_SIGNATURE, index, members, unknown_block};
use crate::types::{Block, BlockContent, Signed};

#[test]
fn a_proposal_counts_only_from_its_leader_and_with_its_signature() {
    let mut s = Subject::new();
    let real = s.f.forge.proposal(s.f.forge.child(&s.f.genesis()).unwrap());
    let forged = Proposal { signature: FALSE_SIGNATURE, ..real.clone() };
    assert_eq!(s.receive(1, Message::Proposal(real.clone())), Err(Offence::Signature));
    assert_eq!(s.receive(0, Message::Proposal(forged)), Err(Offence::Signature));
    assert!(s.consensus.candidates().is_empty());
    assert_eq!(s.receive(0, Message::Proposal(real.clone())), Ok(()));
    assert_eq!(s.consensus.candidates(), [real.block]);
}

#[test]
fn a_proposal_with_a_false_signature_inside_is_refused() {
    let refusal = |edit: fn(&Subject, &mut BlockContent)| {
        let mut s = Subject::new();
        let [a, b] = s.f.blocks();
        s.offer(&a).unwrap();
        let mut content = BlockContent::clone(&b);
        edit(&s, &mut content);
        let offence = s.offer(&Block::new(content)).unwrap_err();
        assert_eq!(s.consensus.candidates(), [a]);
        offence
    };
    let weak_justify = refusal(|s, block| {
        block.certificates.qc = s.f.forge.qc(block.parent(), members(0..2));
    });
    let false_vote = refusal(|_, block| {
        let vote = Signed { block: block.parent(), signature: FALSE_SIGNATURE };
        block.attendance = vec![(index(1), vote)];
    });
    let strangers_vote = refusal(|s, block| {
        block.attendance = vec![(index(999), s.f.forge.vote(index(1), block.parent()))];
    });
    let false_evidence = refusal(|s, block| {
        block.evidence = vec![s.f.double_vote(1, 1)];
        block.evidence[0].offender = index(2);
    });
    assert_eq!(weak_justify, InvalidBlock::Entry.into());
    assert_eq!([false_vote, strangers_vote], [InvalidBlock::Attendance.into(); 2]);
    assert_eq!(false_evidence, InvalidBlock::Evidence.into());
}

#[test]
fn a_proposal_waits_for_its_parent_and_names_the_qc_to_fetch_it_by() {
    let mut s = Subject::new();
    let [a, b] = s.f.blocks();
    s.offer(&b).unwrap();
    assert!(s.consensus.candidates().is_empty());
    assert_eq!(s.consensus.missing_parents().collect::<Vec<_>>(), [&b.certificates.qc]);
    assert_eq!(s.consensus.on_blocks(&[a], &b.certificates.qc, &mut s.io), Ok(true));
    s.advance();
    assert_eq!(s.consensus.candidates(), [b]);
}

#[test]
fn the_leader_is_blamed_for_an_invalid_block_once_its_parent_shows_that() {
    let mut s = Subject::new();
    let [a] = s.f.blocks();
    let bad = s.f.block_with(&s.f.certify(&a), |block| block.standings = Digest([1; 32]));
    let blame = Note::Offence(s.f.key(1), InvalidBlock::Standings.into());
    s.offer(&bad).unwrap();
    assert!(!s.io.take_notes().contains(&blame));
    s.offer(&a).unwrap();
    assert!(s.io.take_notes().contains(&blame));
    assert_eq!(s.consensus.candidates(), [a]);
}

#[test]
fn a_proposal_that_can_no_longer_join_the_chain_is_dropped() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<3>();
    s.offer_all(&blocks);
    s.consensus.commit(&mut s.io);
    let late = [s.f.rival(&blocks[0]), s.f.block(&s.f.time_out(&s.f.genesis(), 4))];
    s.offer_all(&late);
    assert_eq!((s.consensus.candidates(), s.consensus.sizes().1), (blocks[1..].to_vec(), 0));
}

#[test]
fn a_leader_that_floods_proposals_takes_a_bounded_space_and_nobody_elses() {
    let mut s = Subject::new();
    let [a, b] = s.f.blocks();
    s.offer(&b).unwrap();
    for view in (5..400).step_by(4).chain([u64::MAX - 2]) {
        let mut block = BlockContent { view: View(view), ..BlockContent::clone(&a) };
        block.certificates.qc = s.f.forge.qc(unknown_block(view - 1, 0), members([0]));
        assert_eq!(s.offer(&Block::new(block)), Err(InvalidBlock::Entry.into()));
        // As if it flooded slowly enough to be heard (P10).
        s.consensus.budget.renew();
    }
    assert_eq!(s.consensus.sizes().1, 8 + 1);
    s.consensus.on_blocks(&[a], &b.certificates.qc, &mut s.io).unwrap();
    s.advance();
    assert_eq!(s.consensus.candidates(), [b]);
}
