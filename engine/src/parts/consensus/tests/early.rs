//! P11. The subject is validator 3, and leads view 4.

use std::sync::Arc;

use super::super::Offered;
use super::Subject;
use crate::api::{Event, Offence};
use crate::chain::InvalidBlock;
use crate::io::{Message, Proposal};
use crate::primitives::{Members, Timestamp};
use crate::tests::fixture::{FALSE_SIGNATURE, TIMEOUT, index, members, unknown_block};
use crate::types::{Block, BlockContent, BlockFormat, Certificates, Qc};

fn early(block: &Block) -> Block {
    block.with_justify(Arc::new(Qc::genesis(block.parent())))
}

fn later(block: &Block) -> Block {
    Block::new(BlockContent { timestamp: Timestamp(1), ..BlockContent::clone(block) })
}

impl Subject {
    /// It has voted for the first `N` blocks, and lacks the QC of the last. Also gives the next one.
    fn having_voted<const N: usize>() -> (Self, Arc<Block>, Arc<Block>) {
        let mut s = Self::new();
        let blocks = s.f.blocks::<N>();
        s.offer_all(&blocks);
        s.vote();
        s.sync();
        let child = s.f.block(&s.f.certify(&blocks[N - 1]));
        (s, blocks[N - 1].clone(), child)
    }

    /// Does what a leader does in a step at `now`, and gives what it proposes.
    fn lead(&mut self, now: u64) -> Option<Proposal> {
        self.set_time(now);
        self.consensus.confirm(&mut self.io).unwrap();
        if let Some(turn) = self.turn() {
            let (payload, result) = (Vec::new(), turn.parent.result);
            let offered = Offered { payload, result, next_committee: None, is_wanted: true };
            self.consensus.propose(turn, offered, &mut self.io).unwrap();
        }
        self.sync().sent.into_iter().find_map(|(_, message)| match message {
            Message::Proposal(proposal) => Some(proposal),
            _ => None,
        })
    }

    fn sends_at(&mut self, now: u64) -> Vec<(Members, Message)> {
        self.take();
        self.set_time(now);
        self.consensus.keep_in_step(&self.f.links, &mut self.io);
        self.take().sent
    }
}

#[test]
fn an_early_proposal_gets_its_vote_with_its_parents_qc_which_the_leader_is_sent_only_late() {
    let (mut s, a, b) = Subject::having_voted::<1>();
    s.offer(&early(&b)).unwrap();
    assert!(s.vote().is_empty());
    let highest = s.f.certify(&a);
    s.show(highest.clone());
    assert_eq!((s.consensus.candidates(), s.vote()), (vec![b], vec![2]));
    assert_eq!(s.sends_at(TIMEOUT / 4 - 1), []);
    assert_eq!(
        s.sends_at(TIMEOUT / 4),
        [(members([1]), Message::Certificates { highest, ask: false })]
    );
}

#[test]
fn after_a_tc_the_vote_is_held_until_the_leader_confirms() {
    let (mut s, a, b) = Subject::having_voted::<1>();
    s.offer(&early(&b)).unwrap();
    s.show(s.f.time_out(&s.f.genesis(), 1));
    s.show(s.f.certify(&a));
    assert!(s.vote().is_empty());
    s.offer(&b).unwrap();
    assert_eq!(s.vote(), [2]);
}

#[test]
fn the_leader_proposes_once_it_has_voted_and_confirms_if_the_view_stays_open() {
    let (mut s, c, _) = Subject::having_voted::<3>();
    let first = s.lead(0).unwrap();
    assert!(first.is_early && first.block.parent() == c.reference() && s.lead(0).is_none());
    s.show(s.f.certify(&c));
    assert_eq!((s.vote(), s.lead(TIMEOUT / 4 - 1)), (vec![4], None));
    let second = s.lead(TIMEOUT / 4).unwrap();
    assert_eq!((second.is_early, second.block.reference()), (false, first.block.reference()));
    assert_eq!((&second.block.certificates, s.lead(TIMEOUT / 2)), (&s.f.certify(&c), None));
}

#[test]
fn after_a_tc_the_leader_waits_for_a_hidden_qc_and_confirms_at_once_if_it_comes() {
    for is_shown in [true, false] {
        let (mut s, c, _) = Subject::having_voted::<3>();
        let first = s.lead(0).unwrap().block.reference();
        s.show(s.f.time_out(&c.certificates, 3));
        assert_eq!(s.lead(TIMEOUT / 4 - 1), None);
        if is_shown {
            s.show(s.f.certify(&c));
        }
        let second = s.lead(TIMEOUT / 4 - u64::from(is_shown)).unwrap();
        assert_eq!([second.block.reference() == first, second.block.is_direct()], [is_shown; 2]);
    }
}

#[test]
fn the_leader_builds_at_once_on_another_block_that_is_certified() {
    let (mut s, c, _) = Subject::having_voted::<3>();
    s.lead(0).unwrap();
    let rival = Arc::new(later(&c));
    s.consensus
        .on_blocks(std::slice::from_ref(&rival), &s.f.certify(&rival).qc, &mut s.io)
        .unwrap();
    s.advance();
    assert_eq!(s.lead(0).unwrap().block.parent(), rival.reference());
}

#[test]
fn only_two_proposals_of_one_kind_are_evidence() {
    for is_second_early in [true, false] {
        let (mut s, _, b) = Subject::having_voted::<1>();
        s.offer(&early(&b)).unwrap();
        s.offer(&if is_second_early { early(&later(&b)) } else { later(&b) }).unwrap();
        let found = s.take().events.into_iter().find_map(|event| match event {
            Event::Equivocation(evidence) => Some(evidence),
            _ => None,
        });
        assert_eq!(found.is_some(), is_second_early);
        if let Some(evidence) = found {
            let read = borsh::from_slice(&borsh::to_vec(&evidence).unwrap()).unwrap();
            assert!(read == *evidence && s.consensus.store.verifier().evidence(&read));
        }
    }
}

#[test]
fn a_proposal_that_over_a_third_voted_for_is_fetched_and_a_spoilt_copy_harms_only_its_sender() {
    let (mut s, _, b) = Subject::having_voted::<1>();
    for voter in [0, 2] {
        s.receive(voter, Message::Vote(s.f.forge.vote(index(voter), b.reference()))).unwrap();
    }
    let request = (members([0, 2]), Message::GetProposal(b.reference()));
    assert!(s.sends_at(TIMEOUT.div_ceil(16)).contains(&request));

    let proposal = s.f.forge.proposal(BlockContent::clone(&b));
    let qc = Qc { signatures: vec![FALSE_SIGNATURE; 3], ..Qc::clone(&b.certificates.qc) };
    let spoilt = Proposal { block: Arc::new(b.with_justify(Arc::new(qc))), ..proposal.clone() };
    assert_eq!(s.receive(0, Message::Relayed(spoilt)), Err(InvalidBlock::Entry.into()));
    s.receive(2, Message::Relayed(proposal.clone())).unwrap();
    assert_eq!(s.vote(), [2]);
    s.receive(0, request.1).unwrap();
    assert!(s.take().sent.contains(&(members([0]), Message::Relayed(proposal))));
}

#[test]
fn a_fetched_block_with_a_false_justify_is_refused_although_its_id_is_certified() {
    let mut s = Subject::new();
    let [a, b] = s.f.blocks();
    let run = [a, Arc::new(early(&b))];
    let verdict = s.consensus.on_blocks(&run, &s.f.certify(&b).qc, &mut s.io);
    assert_eq!(verdict, Err(Offence::Certificate));
}

#[test]
fn a_new_block_of_the_first_format_gets_no_vote() {
    let mut s = Subject::new();
    let a = s.f.block_with(&s.f.genesis(), |block| block.format = BlockFormat::One);
    s.offer(&a).unwrap();
    assert!(s.vote().is_empty());
}

#[test]
fn a_leader_that_is_adrift_makes_no_early_proposal() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<3>();
    s.offer_all(&blocks);
    let entry = s.f.time_out(&s.f.certify(&blocks[2]), 22);
    let block = s.f.block(&entry);
    s.offer(&block).unwrap();
    assert_eq!(s.vote().last(), Some(&23));
    assert!(s.turn().is_some_and(|turn| turn.is_early));
    s.show(Certificates { qc: s.f.forge.qc(unknown_block(17, 1), s.f.config.others), tc: None });
    assert!(s.consensus.is_adrift() && s.turn().is_none());
}
