//! Huge numbers, endless streams and wrong clocks.

use std::collections::HashMap;
use std::mem::discriminant;

use super::{DELAY, Run, Stage, index, members, ms};
use crate::io::{Message, Report};
use crate::primitives::{Digest, Height, Timestamp, View, encode};
use crate::sim::Setup;
use crate::types::{BlockContent, BlockRef, Certificates, Command, Position};

/// Each value that `value` becomes when eight bytes in a row of its encoding are all ones.
fn with_largest_integers<T: borsh::BorshSerialize + borsh::BorshDeserialize>(value: &T) -> Vec<T> {
    let bytes = encode(value);
    let altered = (0..bytes.len()).map(|start| {
        let mut bytes = bytes.clone();
        bytes.iter_mut().skip(start).take(8).for_each(|byte| *byte = u8::MAX);
        bytes
    });
    altered.filter_map(|bytes| borsh::from_slice(&bytes).ok()).collect()
}

#[test]
fn the_largest_integer_anywhere_in_any_message_does_no_harm() {
    // An outage brings out every kind of message that honest validators send.
    let mut run = Run::loaded(Setup::equal(4));
    run.crash(3);
    run.commit(4);
    run.start(3);
    run.commit(8);
    run.load = None;
    let mut seen = HashMap::new();
    let mut samples = Vec::new();
    for sent in run.sent.iter().rev().filter(|sent| sent.from == 3).chain(&run.sent) {
        if seen.insert(discriminant(&sent.message), ()).is_none() {
            samples.push(sent.message.clone());
        }
    }
    assert!(samples.len() >= 10, "{samples:?}");

    run.corrupt(3, &[]);
    run.filter = None;
    let altered: Vec<_> = samples.iter().flat_map(with_largest_integers).collect();
    // A peer that offends faster than this is not listened to.
    for few in altered.chunks(12) {
        few.iter().for_each(|message| run.transmit(3, members([0]), message));
        run.pass(ms(1000));
    }
    run.commit(4);
    assert!(run.status_of(0).validators[3].bad_messages > 500);
    assert!(run.chain().iter().all(|block| block.dummies.len() <= 1));
}

#[test]
fn the_largest_integer_under_a_true_signature_makes_no_run_of_dummies() {
    let mut stage = Stage::with(9, |setup| setup.spec.timing.view_timeout = ms(100));
    stage.extend(2);
    stage.show(stage.tip.clone());
    let (view, height) = (View(u64::MAX), Height(u64::MAX));
    let leap = stage.propose(BlockContent { view, ..stage.next_block() });
    let late = stage.propose(BlockContent { timestamp: Timestamp(u64::MAX), ..stage.next_block() });
    for puppet in 0..3 {
        let (signer, forge) = (index(puppet), &stage.forge);
        let messages = [
            Message::Vote(forge.vote(signer, BlockRef { view, height, ..leap })),
            forge.newview(signer, view, stage.tip.clone()),
            Message::Batch(forge.batch(
                signer,
                Position { incarnation: 0, sequence: u64::MAX },
                b"",
            )),
            Message::Batch(forge.batch(
                signer,
                Position { incarnation: u64::MAX, sequence: 0 },
                b"",
            )),
        ];
        messages.into_iter().for_each(|message| stage.say(puppet, message));
    }
    stage.pass(ms(2000));
    assert!(!stage.has_voted_for(leap) && !stage.has_voted_for(late));
    assert_eq!(stage.timeouts(9).iter().map(|(_, view)| view.0).collect::<Vec<_>>(), [3]);

    stage.time_out(3);
    stage.extend(3);
    assert_eq!(
        stage.chain().iter().map(|block| block.dummies.len()).collect::<Vec<_>>(),
        [0, 0, 1]
    );
}

#[test]
fn an_endless_stream_for_future_views_leaves_memory_bounded_and_commits_going() {
    let mut run = Run::loaded(Setup::equal(4));
    run.filter = None;
    run.corrupt(3, &[]);
    run.commit(3);
    let (height, genesis) = (run.chain().len(), run.forge.genesis());
    // Many times each bound that the simulator holds a replica's memory to.
    for number in 1..=2000 {
        let view = View(1000 + 4 * number);
        let content = BlockContent { view, ..run.forge.child(&genesis).unwrap() };
        let proposal = run.forge.proposal(content);
        let position = Position { incarnation: number % 2 * number, sequence: 100 + number };
        let stream = [
            Message::Vote(run.forge.vote(index(3), proposal.block.reference())),
            Message::Proposal(proposal),
            run.forge.newview(index(3), view, genesis.clone()),
            Message::Batch(run.forge.batch(index(3), position, b"flood")),
            Message::Report(Report {
                entry: view,
                batches: vec![(index(0), position, Digest::default())],
                results: vec![(Height(view.0), Digest::default())],
                ..Report::default()
            }),
        ];
        stream.iter().for_each(|message| run.transmit(3, members(0..3), message));
        run.pass(ms(5));
    }
    // It spends its budget (P10), so it loses its own turns until it is suspended.
    assert_eq!((run.blamed(), run.timeouts(0).len()), (vec![3], 2));
    assert!(run.chain().len() - height > 140, "{}", run.chain().len());
}

#[test]
fn fast_clocks_neither_run_away_with_chain_time_nor_get_anyone_suspended() {
    for (validators, fast, skew) in
        [(4, 1, 9_000), (4, 1, 3_600_000), (4, 2, 60_000), (7, 2, 1 << 40)]
    {
        let mut run = Run::loaded(Setup::equal(validators));
        (0..fast).for_each(|host| run.machine(host).clock_skew = skew);
        run.commit(40);
        let true_time = run.sent.iter().rev().find_map(|sent| match &sent.message {
            Message::Report(report) if sent.from >= fast => Some(report.clock.0),
            _ => None,
        });
        let lead = run.chain().last().unwrap().timestamp.0 - true_time.unwrap();
        assert!((1..=10_000).contains(&lead), "chain time leads by {lead} ms");
        assert!(run.chain().is_sorted_by_key(|block| block.timestamp));
        let mut commands = run.chain().iter().flat_map(|block| &block.commands);
        assert!(!commands.any(|command| matches!(command, Command::Suspend(_))));
        assert_eq!(run.commit(8), DELAY * 8);
    }
}

#[test]
fn claims_of_a_huge_height_with_no_certificate_do_not_stop_a_node_voting() {
    let mut stage = Stage::new();
    stage.extend(2);
    let far = BlockRef { height: Height(1 << 40), view: View(1 << 40), id: Digest([1; 32]) };
    for puppet in 0..9 {
        let qc = stage.forge.qc(far, members([puppet]));
        let results = vec![(far.height, far.id)];
        let claims = [
            Message::Report(Report { entry: far.view, results, ..Report::default() }),
            Message::Vote(
                stage.forge.vote(index(puppet), BlockRef { id: Digest([puppet as u8; 32]), ..far }),
            ),
            Message::Certificates { highest: Certificates { qc, tc: None }, ask: false },
        ];
        claims.into_iter().for_each(|claim| stage.say(puppet, claim));
    }
    assert_eq!((stage.view(), stage.status_of(9).catching_up), (2, false));
    stage.extend(4);
    assert_eq!(stage.status_of(9).height, Height(4));
}
