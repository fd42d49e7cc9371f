use super::super::block_store::BlockStore;
use super::super::vote_collector::VoteCollector;
use super::store;
use crate::api::Offence;
use crate::parts::common::{Io, Note};
use crate::primitives::View;
use crate::tests::fixture::{FALSE_SIGNATURE, Fixture, ME, index, members, unknown_block};
use crate::types::{BlockRef, Evidence, Signed};

struct Subject {
    f: Fixture,
    io: Io,
    store: BlockStore,
    votes: VoteCollector,
}

impl Subject {
    fn new() -> Self {
        let f = Fixture::new(ME);
        Self { io: f.io(), store: store(&f), votes: VoteCollector::new(f.config.clone()), f }
    }

    fn vote(&mut self, voter: usize, block: BlockRef) -> Result<Option<Evidence>, Offence> {
        let vote = self.f.forge.vote(index(voter), block);
        self.votes.on_vote(index(voter), vote, &mut self.store, &mut self.io)
    }

    fn forge(&mut self, voter: usize, block: BlockRef) -> Result<Option<Evidence>, Offence> {
        let vote = Signed { block, signature: FALSE_SIGNATURE };
        self.votes.on_vote(index(voter), vote, &mut self.store, &mut self.io)
    }
}

#[test]
fn votes_make_a_qc_before_their_block_has_come_and_a_repeat_counts_once() {
    let (mut s, block) = (Subject::new(), unknown_block(1, 0));
    let certified = [0, 1, 1, 2].map(|voter| {
        assert_eq!(s.vote(voter, block), Ok(None));
        s.store.highest().qc.block == block
    });
    assert_eq!(certified, [false, false, false, true]);
}

#[test]
fn votes_for_different_blocks_make_no_qc() {
    let mut s = Subject::new();
    for (voter, id) in [(0, 0), (1, 0), (2, 1), (3, 1)] {
        s.vote(voter, unknown_block(1, id)).unwrap();
    }
    assert_eq!(*s.store.highest(), s.f.genesis());
}

#[test]
fn a_false_vote_is_blamed_and_dropped_and_the_true_ones_still_make_a_qc() {
    let (mut s, block) = (Subject::new(), unknown_block(1, 0));
    s.forge(0, block).unwrap();
    (1..3).for_each(|voter| _ = s.vote(voter, block).unwrap());
    assert_eq!(*s.store.highest(), s.f.genesis());
    assert_eq!(s.io.take_notes(), [Note::Offence(s.f.key(0), Offence::Signature)]);
    s.vote(3, block).unwrap();
    assert_eq!(s.store.highest().qc.signers, members(1..4));
}

#[test]
fn a_second_vote_is_evidence_only_if_both_are_true_and_is_then_not_counted() {
    let (mut s, [first, second]) = (Subject::new(), [1, 2].map(|id| unknown_block(1, id)));
    s.vote(0, first).unwrap();
    assert_eq!(s.forge(0, second), Err(Offence::Signature));
    assert_eq!(s.vote(0, second), Ok(Some(s.f.double_vote(0, 1))));
    s.forge(1, first).unwrap();
    assert_eq!(s.vote(1, second), Ok(None));
    assert_eq!([first, second].map(|block| s.votes.voters(&block)), [members([0]), members([1])]);
}

#[test]
fn attendance_is_a_suspended_validators_latest_vote_if_that_is_true_and_new() {
    let mut s = Subject::new();
    // Validator 1 was suspended in view 9.
    let [.., parent] = s.f.blocks_without::<9>(&[1]);
    let attendance = |s: &mut Subject| -> Vec<_> {
        let votes = s.votes.attendance(s.f.state(&parent), View(13), &mut s.store, &mut s.io);
        votes.iter().map(|(voter, vote)| (voter.get(), vote.block.view.0)).collect()
    };
    for (voter, view) in [(0, 12), (1, 9), (1, 13)] {
        s.vote(voter, unknown_block(view, 0)).unwrap();
    }
    assert_eq!(attendance(&mut s), []);
    s.forge(1, unknown_block(12, 0)).unwrap();
    assert_eq!(attendance(&mut s), []);
    (10..12).for_each(|view| _ = s.vote(1, unknown_block(view, 0)).unwrap());
    assert_eq!(attendance(&mut s), [(1, 11)]);
}
