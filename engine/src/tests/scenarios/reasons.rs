//! What an operator is told about a view that timed out.

use super::{Stage, index, members, ms};
use crate::api::{Event, TimeoutReason};
use crate::chain::InvalidBlock;
use crate::io::Message;
use crate::primitives::{Digest, Height, Timestamp};
use crate::types::{BlockContent, Position};

/// The reason that the subject gives when view 3 goes as `scene` says.
fn reason(scene: impl FnOnce(&mut Stage, BlockContent)) -> TimeoutReason {
    let mut stage = Stage::new();
    stage.extend(2);
    stage.show(stage.tip.clone());
    let block = stage.next_block();
    scene(&mut stage, block);
    stage.pass(ms(5000));
    let reasons = stage.events(9).iter().filter_map(|(_, event)| match event {
        Event::ViewTimedOut { view, leader, reason } => Some((view.0, leader.0, *reason)),
        _ => None,
    });
    let [(3, 2, reason)] = reasons.collect::<Vec<_>>()[..] else { panic!("{:?}", stage.events(9)) };
    reason
}

#[test]
fn a_dead_leader_too_few_votes_and_a_bad_block_are_three_different_reasons() {
    assert_eq!(reason(|_, _| {}), TimeoutReason::NoProposal);
    let few_votes = reason(|stage, block| {
        let block = stage.accepts(block);
        for puppet in 0..5 {
            let vote = stage.forge.vote(index(puppet), block);
            stage.say(puppet, Message::Vote(vote));
        }
    });
    assert_eq!(few_votes, TimeoutReason::TooFewVotes(members(5..9)));
    let bad_block = reason(|stage, block| {
        stage.propose(BlockContent { standings: Digest::default(), ..block });
    });
    assert_eq!(bad_block, TimeoutReason::InvalidProposal(InvalidBlock::Standings));
}

#[test]
fn each_thing_that_holds_a_vote_back_is_a_reason_of_its_own() {
    let no_batch = reason(|stage, block| {
        let batch = stage.forge.batch(index(0), Position::default(), b"never sent");
        stage.propose(BlockContent { payload: vec![batch.reference], ..block });
    });
    assert_eq!(no_batch, TimeoutReason::MissingBatches);
    let false_result = reason(|stage, mut block| {
        block.result.height = Height(1);
        stage.propose(block);
    });
    assert_eq!(false_result, TimeoutReason::UnconfirmedResult);
    let early = reason(|stage, block| {
        stage.propose(BlockContent { timestamp: Timestamp(1 << 50), ..block });
    });
    assert_eq!(early, TimeoutReason::TimestampAhead);
}
