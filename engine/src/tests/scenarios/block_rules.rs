//! Each rule of [`InvalidBlock`], with the nearest block that keeps it. The rules on views and on
//! certificates are in [`super::validation`].

use super::{Stage, index};
use crate::chain::InvalidBlock;
use crate::io::{Message, Report};
use crate::primitives::{Digest, Height, Timestamp, View};
use crate::types::{
    BatchRef, BlockContent, BlockRef, Command, Evidence, EvidenceKind, ExecutionResult, Position,
    Signed,
};

type Change<'a> = &'a dyn Fn(&mut Stage, &mut BlockContent);

/// On a fresh `scene` for each, the subject votes for the next block after the change `valid`, and
/// cites `rule` after that and any one of `faults`.
#[track_caller]
fn check(scene: impl Fn() -> Stage, rule: InvalidBlock, valid: Change, faults: &[Change]) {
    let prepare = || {
        let mut stage = scene();
        let mut block = stage.next_block();
        valid(&mut stage, &mut block);
        (stage, block)
    };
    let (mut stage, block) = prepare();
    stage.accepts(block);
    for (number, fault) in faults.iter().enumerate() {
        println!("fault {number}");
        let (mut stage, mut block) = prepare();
        fault(&mut stage, &mut block);
        stage.refuses(block, rule);
    }
}

fn after(blocks: usize) -> Stage {
    let mut stage = Stage::with(9, |setup| {
        let limits = &mut setup.spec.limits;
        (limits.max_transaction_bytes, limits.max_block_bytes, limits.max_execution_lag) =
            (8, 24, 4);
    });
    stage.extend(blocks);
    stage
}

/// Validators 0 and 1 miss their turns. Their Suspends are due after two `blocks`, in view 5.
fn after_two_misses_and(blocks: usize) -> Stage {
    let mut stage = Stage::with(9, |setup| setup.spec.suspension.suspend_after = 1);
    stage.time_out(2);
    stage.extend(blocks);
    stage
}

fn vote(stage: &Stage, voter: usize, view: u64) -> Signed {
    stage.forge.vote(index(voter), BlockRef { view: View(view), ..stage.tip.qc.block })
}

/// A batch of eight bytes, which the subject holds.
fn batch(stage: &mut Stage, author: usize, incarnation: u64, sequence: u64) -> BatchRef {
    let batch = stage.forge.batch(index(author), Position { incarnation, sequence }, &[1; 8]);
    stage.say(author, Message::Batch(batch.clone()));
    batch.reference
}

fn double_vote(stage: &Stage, offender: usize) -> Evidence {
    let block = stage.tip.qc.block;
    let both = [block, BlockRef { id: Digest([1; 32]), ..block }];
    let signed = both.map(|block| stage.forge.vote(index(offender), block));
    Evidence::new(index(offender), EvidenceKind::Votes, signed)
}

#[test]
fn a_block_carries_exactly_the_due_commands() {
    let due = [0, 1].map(|host| Command::Suspend(index(host)));
    check(
        || after_two_misses_and(2),
        InvalidBlock::Commands,
        &|_, block| assert_eq!(block.commands, due),
        &[
            &|_, block| block.commands.clear(),
            &|_, block| block.commands.truncate(1),
            &|_, block| block.commands.reverse(),
            &|_, block| block.commands.push(Command::Suspend(index(2))),
            &|_, block| block.commands.push(Command::Resume(index(0))),
            &|_, block| block.commands.push(Command::Suspend(index(10))),
        ],
    );
}

#[test]
fn a_command_is_due_neither_before_the_miss_commits_nor_twice() {
    for blocks in [1, 3] {
        check(
            || after_two_misses_and(blocks),
            InvalidBlock::Commands,
            &|_, block| assert_eq!(block.commands, []),
            &[&|_, block| block.commands = vec![Command::Suspend(index(0))]],
        );
    }
}

#[test]
fn attendance_is_one_new_signed_vote_of_each_suspended_validator() {
    // They were suspended in view 5, and this is view 7.
    check(
        || after_two_misses_and(4),
        InvalidBlock::Attendance,
        &|stage, block| block.attendance = [0, 1].map(|v| (index(v), vote(stage, v, 6))).into(),
        &[
            &|stage, block| block.attendance[0].1 = vote(stage, 0, 5),
            &|stage, block| block.attendance[0].1 = vote(stage, 0, 7),
            &|stage, block| block.attendance[0].1 = vote(stage, 1, 6),
            &|stage, block| block.attendance.push((index(2), vote(stage, 2, 6))),
            &|_, block| block.attendance[1] = block.attendance[0],
            &|_, block| block.attendance[1].0 = index(10),
        ],
    );
}

#[test]
fn the_standings_hash_is_of_the_table_in_force_and_not_of_a_later_one() {
    check(
        || after_two_misses_and(1),
        InvalidBlock::Standings,
        &|_, _| {},
        &[&|_, block| block.standings = Digest::default(), &|stage, block| {
            block.standings = stage.forge.state(&block.parent()).unwrap().after.digest();
        }],
    );
}

#[test]
fn a_timestamp_may_equal_its_parents_and_not_fall_below() {
    let scene = || {
        let mut stage = after(0);
        stage.accepts(BlockContent { timestamp: Timestamp(1000), ..stage.next_block() });
        stage
    };
    check(
        scene,
        InvalidBlock::Timestamp,
        &|_, block| block.timestamp = Timestamp(1000),
        &[&|_, block| block.timestamp = Timestamp(999)],
    );
}

#[test]
fn a_payload_continues_each_authors_sequence_within_the_limits() {
    let scene = || {
        let mut stage = after(0);
        let payload = vec![batch(&mut stage, 1, 0, 0)];
        stage.accepts(BlockContent { payload, ..stage.next_block() });
        stage
    };
    check(
        scene,
        InvalidBlock::Payload,
        &|stage, block| {
            block.payload = [(1, 1), (1, 2), (2, 0)].map(|(v, at)| batch(stage, v, 0, at)).into();
        },
        &[
            &|stage, block| block.payload = vec![batch(stage, 1, 0, 0)],
            &|stage, block| block.payload = vec![batch(stage, 1, 1, 1)],
            &|stage, block| block.payload.push(batch(stage, 3, 0, 0)),
            &|_, block| _ = block.payload.remove(0),
            &|_, block| block.payload[1] = block.payload[0],
            &|_, block| block.payload.swap(0, 1),
            &|_, block| block.payload.rotate_right(1),
            &|_, block| block.payload[2].author = index(10),
            &|_, block| block.payload[2].count = 0,
            &|_, block| block.payload[2].count = u32::MAX,
            &|_, block| block.payload[2].bytes = u32::MAX,
        ],
    );
}

/// A result that more than a third of the weight has reported to the subject.
fn reported_result(stage: &mut Stage, height: u64) -> ExecutionResult {
    let result = ExecutionResult { height: Height(height), ..ExecutionResult::default() };
    for puppet in 0..4 {
        let results = vec![(result.height, result.digest())];
        stage.say(puppet, Message::Report(Report { results, ..Report::default() }));
    }
    result
}

#[test]
fn a_result_lies_between_the_parents_and_the_parents_anchor() {
    check(
        || after(3),
        InvalidBlock::Result,
        &|stage, block| block.result = reported_result(stage, 2),
        &[
            &|stage, block| block.result = reported_result(stage, 3),
            &|_, block| block.result.height = Height(u64::MAX),
            &|_, block| (block.result.height, block.result.root) = (Height(0), Digest([1; 32])),
        ],
    );
}

#[test]
fn a_block_past_the_execution_lag_is_valid_only_without_payload() {
    let add_payload: Change = &|stage, block| block.payload = vec![batch(stage, 1, 0, 0)];
    check(|| after(3), InvalidBlock::Lag, add_payload, &[]);
    check(|| after(4), InvalidBlock::Lag, &|_, _| {}, &[add_payload]);
}

#[test]
fn evidence_is_true_and_against_someone_not_yet_convicted() {
    let scene = || {
        let mut stage = after(1);
        stage
            .accepts(BlockContent { evidence: vec![double_vote(&stage, 0)], ..stage.next_block() });
        stage
    };
    check(
        scene,
        InvalidBlock::Evidence,
        &|stage, block| block.evidence = vec![double_vote(stage, 1)],
        &[
            &|stage, block| block.evidence[0] = double_vote(stage, 0),
            &|stage, block| block.evidence.push(double_vote(stage, 1)),
            &|_, block| block.evidence[0].offender = index(9),
            &|_, block| block.evidence[0].offender = index(10),
            &|_, block| block.evidence[0].kind = EvidenceKind::Proposals,
            &|_, block| block.evidence[0].signed[1] = block.evidence[0].signed[0],
        ],
    );
}
