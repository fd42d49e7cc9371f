//! Submissions from intake to receipt, and execution that lags or diverges (X1 to X4).

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::run::brisk;
use super::{DELAY, Ledger, Run, ms, transactions};
use crate::api::{Application, Applied, CommittedBlock, SubmitError};
use crate::io::Message;
use crate::primitives::{BoxError, Digest, Height};
use crate::sim::{Hasher, Property, Setup, Simulation, SubmissionId};

fn refusal<A: Application>(run: &Run<A>, id: SubmissionId) -> Option<SubmitError> {
    run.outcome(id).and_then(|(_, answer)| answer.clone().err())
}

/// Stops the load and waits for every answer. No transaction is in the chain twice, and each one
/// that has a receipt is in the block that the receipt names. Tells how many have none.
#[track_caller]
fn assert_ordered_once(run: &mut Run<Ledger>) -> usize {
    run.load = None;
    while run.submitted.iter().any(|id| run.outcome(*id).is_none()) {
        assert!(run.now() < ms(120_000), "a submission has no answer");
        run.commit(4);
    }
    run.commit(2);
    let mut heights = vec![None; run.submitted.len()];
    for block in &run.application(0).blocks {
        for transaction in block.transactions() {
            let number = u64::from_le_bytes(transaction.bytes.try_into().unwrap());
            assert_eq!(heights[number as usize].replace(block.summary.height), None);
        }
    }
    let mut stopped = 0;
    for (id, height) in run.submitted.iter().zip(heights) {
        match &run.outcome(*id).unwrap().1 {
            Ok(receipt) => assert_eq!(Some(receipt.height), height),
            Err(SubmitError::Stopped) => stopped += 1,
            Err(other) => panic!("{other}"),
        }
    }
    stopped
}

#[test]
fn each_submission_is_ordered_once_across_restarts_and_catch_up() {
    for seed in 0..4 {
        let mut run = Ledger::run(Setup { seed, ..Setup::equal(4) });
        run.load = Some(ms(30));
        for host in 0..4 {
            run.machine(host).sync = ms(3);
            run.pass(ms(310 + 7 * seed));
            run.crash(host);
            run.commit(10);
            run.start(host);
        }
        assert!(assert_ordered_once(&mut run) >= 4, "each crash must catch some in flight");
    }
}

#[test]
fn the_batches_of_a_full_block_that_is_orphaned_are_ordered_once() {
    let mut setup = Setup::equal(4);
    (setup.spec.limits.max_transaction_bytes, setup.spec.limits.max_block_bytes) = (8, 32);
    let mut run = Ledger::run(setup);
    run.load = Some(DELAY * 2);
    let bytes =
        |block: &crate::types::Block| block.payload.iter().map(|one| one.bytes).sum::<u32>();
    let mut doomed = None;
    run.lose(move |_, to, message| match message {
        Message::Proposal(one) if bytes(&one.block) == 32 => {
            *doomed.get_or_insert(one.block.view) == one.block.view && to != 0
        }
        Message::Relayed(_) => true,
        _ => false,
    });
    let orphan = run.until_proposed(|block| bytes(block) == 32);
    run.commit(10);
    assert!(run.chain().iter().all(|block| block.view != orphan.view));
    assert_eq!(assert_ordered_once(&mut run), 0);
    let ordered = run.application(0).blocks.iter().flat_map(|block| &block.batches);
    let ordered: BTreeSet<_> = ordered.map(|batch| batch.reference).collect();
    assert!(orphan.payload.iter().all(|batch| ordered.contains(batch)));
}

#[test]
fn slow_execution_slows_intake_blames_nobody_and_recovers_when_the_load_falls() {
    let mut run = Run::loaded(Setup::equal(4));
    (0..4).for_each(|host| run.machine(host).apply = DELAY * 8);
    run.commit(150);
    // X6 slows the blocks down long before X4 would empty them.
    assert!(run.chain().iter().all(|block| block.height.above(block.result.height) < 16));
    let status = run.status_of(0);
    assert!((1..8).contains(&status.height.above(status.applied)), "{status:?}");

    // What waits for the application counts against the queue, so clients are pushed back.
    let burst: Vec<_> = (0..17).map(|_| run.submit(0, transactions(1, 1 << 20))).collect();
    run.pass(ms(5000));
    assert_eq!(refusal(&run, burst[16]), Some(SubmitError::QueueFull));

    run.load = None;
    run.pass(ms(30_000));
    assert!(burst[..16].iter().chain(&run.submitted).all(|id| run.outcome(*id).unwrap().1.is_ok()));
    let id = run.submit(0, transactions(1, 8));
    run.pass(ms(600));
    assert!(run.outcome(id).unwrap().1.is_ok());
    assert!((0..4).all(|host| run.timeouts(host).is_empty()));
}

#[test]
fn a_submission_past_a_limit_is_refused_at_once_and_whole() {
    let mut run = Run::idle(Setup::equal(1));
    let (limit, queue) = (1 << 20, 17 << 20);
    let cases = [
        (transactions(0, 0), SubmitError::Empty),
        (transactions(2, limit + 1), SubmitError::TransactionTooLarge { bytes: limit + 1, limit }),
        (
            transactions(17, limit),
            SubmitError::SubmissionTooLarge { bytes: queue + 17 * 4, limit: queue },
        ),
    ];
    for (submission, error) in cases {
        let id = run.submit(0, submission);
        run.pass(ms(0));
        assert_eq!(refusal(&run, id), Some(error));
    }
    let largest = run.submit(0, transactions(1, limit));
    run.commit(4);
    assert!(run.outcome(largest).unwrap().1.is_ok());
    assert_eq!(run.chain().iter().map(|block| block.transactions).sum::<u64>(), 1);
}

#[test]
fn a_full_queue_refuses_more_loses_nothing_and_opens_again() {
    let mut run = Run::idle(Setup::equal(2));
    run.crash(1);
    let one = transactions(1, 1);
    let accepted: Vec<_> = (0..1 << 16).map(|_| run.submit(0, one.clone())).collect();
    run.pass(ms(0));
    let refused = run.submit(0, one.clone());
    run.pass(ms(0));
    assert_eq!(refusal(&run, refused), Some(SubmitError::QueueFull));

    run.start(1);
    run.commit(4);
    let later = run.submit(0, one);
    run.commit(4);
    assert!(accepted.iter().chain([&later]).all(|id| run.outcome(*id).unwrap().1.is_ok()));
    assert_eq!(run.chain().iter().map(|block| block.transactions).sum::<u64>(), (1 << 16) + 1);
}

/// Reaches a wrong root at one height, if it is given one.
struct Slipping(Hasher, Option<Height>);

impl Application for Slipping {
    fn last_applied(&self) -> (Height, Digest) {
        self.0.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut crate::Context<'_>,
    ) -> Result<Applied, BoxError> {
        let mut applied = self.0.apply(block, context)?;
        applied.root.0[0] ^= u8::from(self.1.is_some_and(|from| block.summary.height >= from));
        Ok(applied)
    }
}

#[test]
fn a_node_whose_result_contradicts_a_certified_one_stops_and_says_so() {
    // An application that lags finds out later, from the blocks that it applies.
    for apply in [ms(0), ms(10_000)] {
        let start = || {
            let hosts = Cell::new(0);
            let application = move || {
                let is_third = hosts.replace(hosts.get() + 1) == 2;
                Slipping(Hasher::default(), is_third.then_some(Height(5)))
            };
            let mut run =
                Run::of(Simulation::with_application(brisk(Setup::equal(4)), application).unwrap());
            run.machine(2).apply = apply;
            run
        };
        let mut run = start();
        run.submit(0, transactions(1, 8));
        let violation = run.run_for(ms(20_000)).unwrap_err();
        assert_eq!(violation.property, Property::NoFalseAlarm);
        let stop = "host 2: stopped: execution diverged at height ";
        let height = violation.detail.strip_prefix(stop).and_then(|rest| rest.split(':').next());
        // No block need name the result for height 5 itself.
        assert!(matches!(height, Some("5" | "6" | "7")), "{violation}");

        // With that stop expected, the others go on.
        let mut run = start();
        run.load = Some(DELAY * 2);
        run.corrupt(2, &[]);
        run.until(|simulation| !simulation.is_up(2));
        run.commit(20);
        assert_eq!((run.running(), run.suspended(0)), (vec![0, 1, 3], vec![2]));
    }
}

#[test]
fn batches_that_no_block_names_never_reach_the_disk() {
    let mut run = Run::idle(Setup::equal(4));
    run.faulty.insert(super::index(0));
    run.commit(1);
    let position = crate::types::Position { incarnation: 1, sequence: 1 };
    let unnameable = run.forge.batch(super::index(0), position, &[0; 100_000]);
    run.transmit(0, super::members([1]), &Message::Batch(unnameable));
    run.commit(4);
    let is_reported =
        |message: &Message| matches!(message, Message::Report(one) if !one.batches.is_empty());
    assert!(run.sent.iter().any(|sent| sent.from == 1 && is_reported(&sent.message)));
    assert!(run.stored_bytes(1) < 100_000);
}

#[test]
fn a_node_far_behind_is_sent_each_block_about_once() {
    let mut run = Run::idle(Setup::equal(4));
    run.crash(3);
    // Large enough that the batches come much more slowly than the blocks.
    let large = transactions(1, 20_000);
    while run.chain().len() < 2000 {
        run.submit(0, large.clone());
        run.pass(DELAY * 2);
    }
    run.sent.clear();
    run.start(3);
    run.commit(1);
    let blocks = |sent: &super::run::Sent| match &sent.message {
        Message::Blocks { run: Some((blocks, _)), .. } => blocks.len(),
        _ => 0,
    };
    let sent: usize = run.sent.iter().map(blocks).sum();
    assert!((2000..2200).contains(&sent), "{sent}");
}

#[test]
fn a_node_behind_a_thin_link_is_sent_each_batch_once() {
    let mut run = Run::idle(Setup::equal(4));
    run.crash(3);
    for _ in 0..24 {
        let submission = run.submit(0, transactions(1, 1_000_000));
        run.until(|simulation| simulation.outcome(submission).is_some());
    }
    run.sent.clear();
    // Each peer's answers take 0.6 s each, one after the other.
    let (now, mut free) = (Rc::new(Cell::new(run.now())), [ms(0); 4]);
    let clock = now.clone();
    run.meddle(move |from, _, message| {
        if !matches!(message, Message::Batches { .. }) {
            return Some(ms(0));
        }
        free[from] = free[from].max(clock.get()) + ms(600);
        Some(free[from] - clock.get())
    });
    run.start(3);
    let height = run.status_of(0).height;
    run.until(|simulation| {
        now.set(simulation.now());
        simulation.status(3).unwrap().height >= height
    });
    let asked = |sent: &super::run::Sent| match &sent.message {
        Message::GetBatches { batches, .. } => batches.len(),
        _ => 0,
    };
    assert_eq!(run.sent.iter().map(asked).sum::<usize>(), 24);
}

#[test]
fn a_report_that_outlives_its_batch_does_not_strand_it() {
    // The author never leads, and both of the others must hold its batch.
    let mut run = Run::idle(Setup::weighted([1000, 1000, 1]));
    run.commit(1);
    run.meddle(|from, to, message| match message {
        Message::Report(_) if from == 1 => (to == 2).then_some(super::ms(200)),
        Message::Proposal(proposal) if !proposal.block.payload.is_empty() => None,
        _ => Some(super::ms(0)),
    });
    // Too large to be proposed without reports.
    let submission = run.submit(2, super::transactions(1, 200_000));
    run.pass(super::ms(30));
    // It loses the batch while its report is on the way, and then the copy for the new link.
    run.crash(1);
    run.lose(|_, _, message| matches!(message, Message::Batch(_)));
    run.start(1);
    run.pass(super::ms(230));
    run.heal();
    let start = run.now();
    run.until(|simulation| simulation.outcome(submission).is_some());

    assert!(run.now() - start > super::ms(500), "the report was not believed");
}

#[test]
fn a_leader_names_no_result_that_its_reporters_lost_in_a_restart() {
    // An application outlives a crash in half of the seeds, and then never reaches old results again.
    for seed in 0..16 {
        let mut run = Run::loaded(Setup { seed, ..Setup::equal(3) });
        run.machine(2).apply = ms(500);
        run.commit(40);
        for host in [0, 1] {
            run.crash(host);
            run.start(host);
            run.commit(2);
        }
        run.commit(40);
        assert_eq!(run.blamed(), [0; 0], "seed {seed}");
    }
}
