//! Applications that differ or are slow.

use std::cell::Cell;
use std::rc::Rc;

use super::{Run, members, ms, transactions};
use crate::api::{Application, Applied, CommittedBlock, Context, Event};
use crate::primitives::{BoxError, Digest, Height};
use crate::sim::{Hasher, Setup, Simulation};

/// Gives another root from block 10 on, if it is flawed.
struct Flawed(Hasher, bool);

impl Application for Flawed {
    fn last_applied(&self) -> (Height, Digest) {
        self.0.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        let mut applied = self.0.apply(block, context)?;
        applied.root.0[0] ^= u8::from(self.1 && block.summary.height >= Height(10));
        Ok(applied)
    }
}

#[test]
fn two_against_two_say_who_differs_and_answer_nobody_until_they_are_mended() {
    let made = Rc::new(Cell::new(0));
    let new = move || Flawed(Hasher::default(), made.replace(made.get() + 1) < 2);
    let mut run = Run::of(Simulation::with_application(Setup::equal(4), new).unwrap());
    run.commit(12);
    let asked =
        [run.submit(0, transactions(1, 1)), run.submit(2, transactions(1, 2)), run.barrier(3)];
    run.pass(ms(15_000));
    assert!(asked.iter().all(|one| run.outcome(*one).is_none()));
    for (host, others) in [(0, 2..4), (3, 0..2)] {
        let differ = Event::ResultsDiffer { height: Height(10), differing: members(others) };
        assert!(run.count(host, |event| *event == differ) >= 2 && !run.status_of(host).healthy);
    }

    for host in 0..2 {
        let disk = run.backup(host);
        run.restore(host, disk);
        run.start(host);
    }
    run.until(|simulation| asked[1..].iter().all(|one| simulation.outcome(*one).is_some()));
    assert!(run.outcome(asked[1]).unwrap().1.is_ok() && run.status_of(3).healthy);
}

#[test]
fn blocks_keep_to_the_pace_of_a_quorums_execution_and_nobody_is_blamed() {
    for (apply, slow, down) in [(200, 0..4, None), (200, 0..2, None), (2500, 0..1, Some(3))] {
        let mut run = Run::loaded(Setup::equal(4));
        slow.for_each(|host| run.machine(host).apply = ms(apply));
        down.into_iter().for_each(|host| run.crash(host));
        run.pass(ms(100 * apply.min(600)));
        let (start, write) = (run.now(), run.submit(0, transactions(1, 1)));
        run.until(|simulation| simulation.outcome(write).is_some());
        assert!(run.now() - start <= ms(6 * apply), "{:?} for {apply}", run.now() - start);
        assert_eq!(run.blamed(), Vec::from_iter(down));
    }
}

#[test]
fn a_slow_minority_holds_nobody_up() {
    let mut run = Run::loaded(Setup::equal(4));
    run.machine(0).apply = ms(1000);
    assert!(run.commit(100) < ms(6000));
}

#[test]
fn a_node_is_unhealthy_while_its_application_is_stuck_or_has_much_to_replay() {
    let mut run = Run::idle(Setup::equal(4));
    run.machine(3).apply = ms(20_000);
    run.write(0, transactions(1, 8));
    let health = [9000, 2000, 10_000].map(|millis| {
        run.pass(ms(millis));
        run.status_of(3).healthy
    });
    assert_eq!(health, [true, false, true]);

    (run.machine(3).apply, run.load) = (ms(1), Some(ms(25)));
    run.until(|simulation| simulation.chain().len() > 6000);
    run.reset_application(3);
    run.start(3);
    run.commit(3);
    assert!(!run.status_of(3).healthy && run.status_of(3).applied < Height(1000));
    run.until(|simulation| simulation.status(3).unwrap().healthy);
}
