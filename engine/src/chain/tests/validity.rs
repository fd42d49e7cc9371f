use std::sync::Arc;

use crate::chain::InvalidBlock;
use crate::primitives::{Digest, Height, Timestamp, View};
use crate::tests::fixture::{Fixture, ME, index, result, spec, unknown_block};
use crate::types::{BatchRef, Block, BlockContent, BlockFormat, Command, Position};

/// Judges the honest child of `parent` after an edit.
fn judge(
    f: &Fixture,
    parent: &Block,
    edit: impl FnOnce(&mut BlockContent),
) -> Result<(), InvalidBlock> {
    let mut child = f.forge.child(&f.certify(parent)).unwrap();
    edit(&mut child);
    f.state(parent).check_child(f.committee(), &child)
}

#[test]
fn a_block_must_have_the_view_standings_commands_and_time_that_follow_from_its_parent() {
    let mut f = Fixture::new(ME);
    let a = f.block_with(&f.genesis(), |block| block.timestamp = Timestamp(5));
    let verdict = |edit: fn(&mut BlockContent)| judge(&f, &a, edit).err();
    assert_eq!(verdict(|_| {}), None);
    assert_eq!(verdict(|one| one.view = View(3)), Some(InvalidBlock::View));
    assert_eq!(verdict(|one| one.view = View(u64::MAX)), Some(InvalidBlock::View));
    assert_eq!(verdict(|one| one.standings = Digest([0; 32])), Some(InvalidBlock::Standings));
    assert_eq!(verdict(|one| one.timestamp = Timestamp(4)), Some(InvalidBlock::Timestamp));
    assert_eq!(verdict(|one| one.past_end = true), Some(InvalidBlock::End));
    assert_eq!(
        verdict(|one| one.commands = vec![Command::Suspend(index(999))]),
        Some(InvalidBlock::Commands)
    );
}

#[test]
fn a_leader_may_not_leave_out_a_command_that_is_due() {
    let mut f = Fixture::new(ME);
    let [.., parent] = f.blocks_without::<6>(&[1]);
    assert_eq!(judge(&f, &parent, |child| child.commands.clear()), Err(InvalidBlock::Commands));
}

#[test]
fn attendance_is_one_new_and_earlier_vote_from_each_suspended_validator() {
    let mut f = Fixture::new(ME);
    // Validator 1 was suspended in view 9, and the child is for view 13.
    let [.., parent] = f.blocks_without::<9>(&[1]);
    let attending = |votes: &[(usize, u64)]| {
        let vote = |view| f.forge.vote(index(1), unknown_block(view, 0));
        let votes = votes.iter().map(|(voter, view)| (index(*voter), vote(*view))).collect();
        judge(&f, &parent, |child| child.attendance = votes)
    };
    assert_eq!(attending(&[(1, 12)]), Ok(()));
    for votes in [&[(1, 9)][..], &[(1, 13)], &[(0, 12)], &[(999, 12)], &[(1, 11), (1, 12)]] {
        assert_eq!(attending(votes), Err(InvalidBlock::Attendance), "{votes:?}");
    }
}

#[test]
fn the_chain_takes_evidence_against_a_validator_once() {
    let mut f = Fixture::new(ME);
    let [first, second, other] = [(1, 1), (1, 2), (2, 1)].map(|(by, at)| f.double_vote(by, at));
    let a = f.block_with(&f.genesis(), |block| block.evidence = vec![first]);
    assert_eq!(judge(&f, &a, |child| child.evidence = vec![other.clone()]), Ok(()));
    for evidence in [vec![second], vec![other.clone(), other]] {
        assert_eq!(judge(&f, &a, |child| child.evidence = evidence), Err(InvalidBlock::Evidence));
    }
}

#[test]
fn batches_come_by_author_without_gaps_or_repeats_and_within_the_limits() {
    let mut f = Fixture::new(ME);
    let [a0, a1, a2, b0] = [(0, 0), (0, 1), (0, 2), (1, 0)].map(|(by, n)| f.batch(by, n).reference);
    let parent = f.block_with(&f.genesis(), |block| block.payload = vec![a0]);
    let carrying = |payload: &[BatchRef]| judge(&f, &parent, |one| one.payload = payload.to_vec());
    let anew = |sequence| BatchRef { position: Position { incarnation: 1, sequence }, ..a0 };
    assert_eq!((carrying(&[a1, a2, b0]), carrying(&[anew(0)])), (Ok(()), Ok(())));

    let large = |count| -> Vec<_> {
        (0..count).map(|sequence| BatchRef { bytes: 1 << 20, ..anew(sequence) }).collect()
    };
    assert_eq!(carrying(&large(8)), Ok(()));
    for payload in [
        vec![a0],
        vec![a2],
        vec![b0, a1],
        vec![anew(1)],
        vec![anew(0), a1],
        vec![BatchRef { author: index(999), ..b0 }],
        vec![BatchRef { count: 0, ..b0 }],
        vec![BatchRef { bytes: u32::MAX, ..b0 }],
        large(9),
        (0..1025).map(anew).collect(),
    ] {
        assert_eq!(carrying(&payload), Err(InvalidBlock::Payload), "{:?}", payload[0]);
    }
}

#[test]
fn a_result_is_the_parents_or_a_later_one_that_is_committed() {
    let mut f = Fixture::new(ME);
    let [.., c] = f.blocks::<3>();
    let verdicts = [0, 1, 2, 3].map(|height| judge(&f, &c, |one| one.result = result(height)));
    assert_eq!(verdicts, [Err(InvalidBlock::Result), Ok(()), Ok(()), Err(InvalidBlock::Result)]);
}

#[test]
fn while_execution_lags_only_empty_blocks_are_valid() {
    let mut spec = spec([1; 4]);
    spec.limits.max_execution_lag = 8;
    let mut f = Fixture::of(spec, ME);
    let ([.., parent], payload) = (f.blocks::<8>(), vec![f.batch(0, 0).reference]);
    assert_eq!(judge(&f, &parent, |_| {}), Ok(()));
    assert_eq!(judge(&f, &parent, |one| one.payload = payload.clone()), Err(InvalidBlock::Lag));
    assert_eq!(judge(&f, &parent, |one| (one.payload, one.result) = (payload, result(1))), Ok(()));
}

#[test]
fn each_author_is_as_often_ahead_of_another_as_behind_it_except_in_the_first_format() {
    let mut f = Fixture::new(0);
    let payload: Vec<_> = (0..8).map(|n| f.batch(n / 2, n as u64 % 2).reference).collect();
    let mut block = BlockContent { payload, ..BlockContent::clone(&f.block(&f.genesis())) };
    let mut wins = [[0; 4]; 4];
    for height in 0..2000 {
        Arc::make_mut(&mut block.certificates.qc).block.height = Height(height);
        let order: Vec<_> = block.batches_in_order().collect();
        assert!(order.chunks(2).all(|two| two[0].author == two[1].author && two[0] < two[1]));
        for (place, first) in order.iter().enumerate().step_by(2) {
            order[place + 2..]
                .iter()
                .step_by(2)
                .for_each(|later| wins[first.author.get()][later.author.get()] += 1);
        }
    }
    assert!(
        wins.as_flattened().iter().all(|count| *count == 0 || (900..1100).contains(count)),
        "{wins:?}"
    );
    block.format = BlockFormat::One;
    assert!(block.batches_in_order().eq(&block.payload));
}

#[test]
fn a_block_whose_batches_are_moved_has_another_id() {
    let mut f = Fixture::new(0);
    let payload: Vec<_> = (0..6).map(|n| f.batch(n / 2, n as u64 % 2).reference).collect();
    let block = BlockContent { payload, ..BlockContent::clone(&f.block(&f.genesis())) };
    for format in [BlockFormat::One, BlockFormat::Two] {
        let id = |moved: std::ops::Range<usize>| {
            let mut block = BlockContent { format, ..block.clone() };
            block.payload[moved.clone()].rotate_left(moved.len() / 2);
            Block::new(block).reference()
        };
        for moved in (0..6).flat_map(|start| (start + 2..=6).map(move |end| start..end)) {
            assert_ne!(id(moved.clone()), id(0..0), "{format:?}, {moved:?}");
        }
    }
}
