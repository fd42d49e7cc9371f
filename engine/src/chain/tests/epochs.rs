use std::sync::Arc;

use crate::chain::{ChainState, InvalidBlock, Standing, Standings};
use crate::committee::{Committee, CommitteeSpec};
use crate::primitives::{Epoch, View};
use crate::tests::fixture::{Fixture, ME, spec};
use crate::types::{BlockContent, Command};

#[test]
fn the_first_block_whose_result_names_a_committee_must_hand_over_to_that_one() {
    let mut f = Fixture::new(ME);
    let [_, parent, end] = f.blocks_to_end();
    let other = Command::EndEpoch(Box::new(CommitteeSpec { epoch: Epoch(1), ..spec([1; 6]) }));
    for commands in [vec![], vec![other]] {
        let block = BlockContent { commands, ..BlockContent::clone(&end) };
        assert_eq!(f.state(&parent).check_child(f.committee(), &block), Err(InvalidBlock::End));
    }
}

#[test]
fn blocks_past_the_end_are_marked_and_empty_and_never_decided() {
    let mut f = Fixture::new(ME);
    let blocks = f.blocks_to_end();
    let end = &blocks[2];
    let child = f.block(&f.certify(end));
    let judge = |block| f.state(end).check_child(f.committee(), &block);
    let (honest, payload) = (BlockContent::clone(&child), vec![f.batch(0, 0).reference]);
    assert_eq!(judge(BlockContent { past_end: false, ..honest.clone() }), Err(InvalidBlock::End));
    assert_eq!(judge(BlockContent { payload, ..honest }), Err(InvalidBlock::Lag));

    let grandchild = f.block(&f.certify(&child));
    f.extend(&blocks);
    f.extend(&[child, grandchild]);
    assert_eq!(f.tree.last_decided(), end.reference());
}

#[test]
fn the_next_epoch_goes_on_in_height_and_starts_again_in_views() {
    let mut f = Fixture::new(ME);
    let [.., end] = f.blocks_to_end();
    let next = Committee::new(end.commands[0].next_committee().unwrap().clone()).unwrap();
    let genesis = f.state(&end).next_genesis(f.committee(), &next);
    assert_eq!((genesis.block.height, genesis.block.view), (end.height(), View(0)));
    assert_eq!((genesis.result, genesis.due_end(&end.result)), (end.result, None));
}

#[test]
fn rows_follow_their_keys_and_the_highest_debts_stay_suspended_while_they_fit() {
    let f = Fixture::of(spec([1; 7]), ME);
    let owing = |debt| Standing { suspended: true, missed: 5, debt, clean: 0, credited: View(9) };
    let mut table = Standings::new(f.committee());
    (table.0[0], table.0[1]) = (owing(8), owing(32));
    let end = ChainState { after: Arc::new(table), ..ChainState::genesis(f.committee()) };

    let mut next = CommitteeSpec { epoch: Epoch(1), ..spec([1; 4]) };
    next.validators.reverse();
    let carried = end.next_genesis(f.committee(), &Committee::new(next).unwrap()).in_force;
    let kept = Standing { credited: View(0), ..owing(32) };
    assert_eq!(carried.0[2..], [kept, Standing { debt: 8, ..Standing::default() }]);
}
