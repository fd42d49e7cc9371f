//! Keys that have left the committee cannot show a node another past than its own committee's.

use std::sync::Arc;
use std::time::Duration;

use super::{Run, index, members, ms};
use crate::api::{Application, Event};
use crate::chain::CommitProof;
use crate::committee::{Committee, CommitteeSpec};
use crate::io::Message;
use crate::primitives::{Epoch, Height, View};
use crate::sim::{Link, Setup};
use crate::types::{Block, BlockContent, Certificates, Command, Position};

const JOINER: usize = 8;
const LONG: Duration = Duration::from_secs(1 << 20);

/// Hosts 0 to 3 made `blocks` in epoch 0, and three of their keys have leaked since. The joiner is
/// down, has the file of epoch 2, and is much closer to the thieves than to the honest.
fn two_epochs_on(blocks: usize, joiner_has_begun: bool) -> Run {
    let mut run = Run::loaded(Setup { followers: 5, ..Setup::equal(4) });
    run.commit(if joiner_has_begun { 3 } else { 0 });
    run.crash(JOINER);
    run.commit(blocks);
    for _ in 0..2 {
        run.hand_over(&[4, 5, 6, 7], |_| ());
        run.commit(8);
    }
    run.load = None;
    run.crash(3);
    for thief in 0..3 {
        run.corrupt(thief, &[]);
        run.freeze(thief, LONG);
        *run.link(thief, JOINER) = Link::with_delay(ms(1));
    }
    if !joiner_has_begun {
        run.wipe(JOINER);
    }
    let file = run.committee().clone();
    run.set_file(JOINER, file);
    run
}

/// Three certified blocks of epoch 0 on top of `height`, with a write in the first, which hands over
/// to `next` if there is one.
fn forge(run: &mut Run, height: usize, next: Option<CommitteeSpec>) -> Vec<Message> {
    run.forge.select(Epoch(0));
    let mut tip = run.forge.genesis();
    if let Some(parent) = height.checked_sub(1).map(|place| run.chain()[place].clone()) {
        let block = crate::BlockRef { height: parent.height, view: parent.view, id: parent.id };
        tip.qc = run.forge.qc(block, members(0..3));
    }
    let position: Position = run.forge.state(&tip.qc.block).unwrap().next_batches[0];
    let batch = run.forge.batch(index(0), position, b"forged");
    let first = BlockContent { payload: vec![batch.reference], ..run.forge.child(&tip).unwrap() };
    let mut messages = Vec::new();
    if let Some(next) = next {
        let end = Block::new(BlockContent {
            commands: vec![Command::EndEpoch(Box::new(next))],
            ..first.clone()
        });
        let certificates =
            Certificates { qc: run.forge.qc(end.reference(), members(0..3)), tc: None };
        let child = Block::new(BlockContent {
            view: View(end.view.0 + 1),
            certificates,
            past_end: true,
            ..first.clone()
        });
        let (headers, qc) =
            (vec![end.header(), child.header()], run.forge.qc(child.reference(), members(0..3)));
        messages.push(Message::End(Arc::new(CommitProof { headers, qc })));
    }
    let (mut content, mut blocks) = (first, Vec::new());
    for _ in 0..3 {
        let block = run.forge.proposal(content).block;
        tip = Certificates { qc: run.forge.qc(block.reference(), members(0..3)), tc: None };
        content = run.forge.child(&tip).unwrap();
        blocks.push(block);
    }
    messages.push(Message::Blocks { request: 0, run: Some((blocks, tip.qc)) });
    messages.extend([
        Message::Batch(batch.clone()),
        Message::Batches { request: 0, batches: vec![batch] },
    ]);
    messages
}

/// Starts the joiner under a hail of `lies`, and runs until it has the true chain. The monitors fail
/// the run if it commits anything else, or passes its barrier early.
fn joins_despite(run: &mut Run, lies: &[Message]) {
    run.start(JOINER);
    let (height, barrier) = (Height(run.chain().len() as u64), run.barrier(JOINER));
    for _ in 0..300 {
        run.forge.select(Epoch(0));
        for (thief, lie) in (0..3).flat_map(|thief| lies.iter().map(move |lie| (thief, lie))) {
            run.transmit(thief, members([JOINER]), lie);
        }
        run.pass(ms(5));
    }
    run.until(|simulation| simulation.outcome(barrier).is_some());
    assert!(run.application(JOINER).last_applied().0 >= height);
    assert_eq!(run.status_of(JOINER).oldest, Height(1));
    run.crash(JOINER);
    run.start(JOINER);
    run.commit_on(&[JOINER], 3);
}

#[test]
fn a_new_node_takes_no_block_and_no_committee_that_old_keys_have_signed() {
    for claim in 0..3 {
        let mut run = two_epochs_on(10, false);
        let true_next = run.forge.committee_of(Epoch(1)).unwrap().spec().clone();
        let thief = run.forge.committee_of(Epoch(0)).unwrap().spec().validators[..1].to_vec();
        let next =
            [None, Some(true_next.clone()), Some(CommitteeSpec { validators: thief, ..true_next })];
        let lies = forge(&mut run, 0, next[claim].clone());
        joins_despite(&mut run, &lies);
    }
}

#[test]
fn nor_does_a_node_that_has_the_start_of_the_chain_and_is_given_a_recent_file() {
    let mut run = two_epochs_on(12, true);
    let lies = forge(&mut run, 3, None);
    let lies = [lies, forge(&mut run, 4, None), forge(&mut run, 5, None)].concat();
    joins_despite(&mut run, &lies);
}

#[test]
fn an_old_epoch_of_many_runs_is_fetched_about_twice() {
    let mut run = two_epochs_on(1300, false);
    run.sent.clear();
    joins_despite(&mut run, &[]);
    let fetched =
        run.sent.iter().filter(|sent| sent.to == JOINER).map(|sent| match &sent.message {
            Message::Blocks { run: Some((blocks, _)), .. } => blocks.len(),
            _ => 0,
        });
    assert!(fetched.sum::<usize>() < run.chain().len() * 5 / 2);
}

#[test]
fn a_peer_cannot_give_a_new_node_the_settings_of_the_first_epoch() {
    let mut run = two_epochs_on(10, false);
    let first = run.forge.committee_of(Epoch(0)).unwrap().clone();
    let mut spec = first.spec().clone();
    (spec.timing.view_timeout, spec.timing.max_view_timeout) = (ms(86_400_000), ms(86_400_000));
    spec.validators[0].address = "elsewhere.invalid:9".into();
    run.corrupt(4, &[]);
    run.lose(|from, _, message| from == 5 && matches!(message, Message::Origin(_)));
    *run.link(7, JOINER) = Link::with_delay(ms(400));
    *run.link(4, JOINER) = Link::with_delay(ms(100));
    run.start(JOINER);
    // It comes after one honest answer, and so is the one that makes more than a third.
    run.transmit(4, members([JOINER]), &Message::Origin(Box::new(spec)));
    run.until(|simulation| simulation.status(JOINER).unwrap().committee.epoch() == Epoch(0));
    let taken = run.status_of(JOINER).committee;
    assert_eq!((taken.id(), taken.spec().timing), (first.id(), first.spec().timing));
    assert!(!taken.spec().validators[0].address.contains("elsewhere"));
    run.commit_on(&[JOINER], 3);
}

#[test]
fn a_node_with_the_file_of_an_epoch_that_has_not_begun_says_what_it_waits_for() {
    let mut run = Run::loaded(Setup::equal(4));
    run.commit(3);
    let early = CommitteeSpec { epoch: Epoch(1), ..run.committee().spec().clone() };
    run.crash(0);
    run.set_file(0, Committee::new(early).unwrap());
    run.start(0);
    run.pass(Duration::from_secs(11));
    assert_eq!(run.count(0, |event| *event == Event::AwaitingHistory { trusted: Epoch(1) }), 1);
    run.hand_over(&[0, 1, 2, 3], |_| ());
    run.commit(20);
    assert!(run.status_of(0).signing);
}
