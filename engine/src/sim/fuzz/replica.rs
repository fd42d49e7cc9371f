//! The replica's message handler, in a live committee of four with one faulty member.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::committee::{MEMBERS, setup};
use super::resign::Resigner;
use super::script::Script;
use super::tap::Tap;
use crate::api::Lane;
use crate::io::Message;
use crate::primitives::{Members, Transactions};
use crate::sim::monitor::Violation;
use crate::sim::simulation::Simulation;

const HOSTS: usize = 4;
const FAULTY: usize = 2;
const MAX_MOVES: usize = 96;
/// Far more than the promised time to a commit, with one faulty leader and the default timers.
const RECOVERY: Duration = Duration::from_secs(120);

/// Plays `input` as moves of the faulty member, the clients, the network and the clock. Then mends
/// all but that member, waits for a commit, and gives the finished run.
///
/// # Panics
/// If a replica does, if the run has a [`Violation`], or if the commit does not come.
pub fn replica(input: &[u8]) -> Simulation {
    let mut simulation = Simulation::new(setup()).expect("the committee is valid");
    simulation.corrupt(FAULTY, &[]);
    let tap = Tap::install(&mut simulation);
    let mut game = Game { simulation, tap, script: Script(input) };
    if let Err(violation) = game.play() {
        panic!("{violation}");
    }
    game.simulation
}

struct Game<'a> {
    simulation: Simulation,
    tap: Rc<RefCell<Tap>>,
    script: Script<'a>,
}

impl Game<'_> {
    fn play(&mut self) -> Result<(), Violation> {
        for _ in 0..MAX_MOVES {
            if !self.script.is_over() {
                self.make_move()?;
            }
        }
        self.mend();
        // Past the blocks that may have been certified before the last move.
        let goal = self.simulation.chain().len() + 3;
        let recovered = self.simulation.run_until(RECOVERY, |run| run.chain().len() >= goal)?;
        assert!(recovered, "the honest commit no more");
        Ok(())
    }

    fn make_move(&mut self) -> Result<(), Violation> {
        let choice = self.script.byte();
        let host = usize::from(choice >> 4) % HOSTS;
        match choice % 16 {
            0..=2 => {
                let millis = u64::from(self.script.byte()).pow(2) / 16;
                self.simulation.run_for(Duration::from_millis(millis))?;
            }
            4 if choice >> 6 == 0 => self.simulation.name_committee(&MEMBERS, |_| ()),
            4 => _ = self.simulation.barrier(host),
            3 => {
                let transactions = Transactions::new([&[self.script.byte()][..]]);
                self.simulation.submit(host, transactions.expect("it is short"));
            }
            5 => self.simulation.crash(host),
            6 => self.simulation.link(host, self.script.below(HOSTS)).loss = 1.0,
            7 => self.mend(),
            8 => self.tap.borrow_mut().gagged = (host > 1).then_some(FAULTY),
            9..=11 => self.intercept()?,
            _ => {
                let message = self.tap.borrow().pick(&mut self.script);
                message.into_iter().for_each(|message| self.send_spoilt(&message));
            }
        }
        Ok(())
    }

    fn mend(&mut self) {
        self.simulation.change_links(|_, _, link| link.loss = 0.0);
        (0..HOSTS).for_each(|host| self.simulation.start(host));
    }

    /// Spoils what the faulty member's own replica says next, so that the lie comes in place of a
    /// proposal or an answer that the others are waiting for.
    fn intercept(&mut self) -> Result<(), Violation> {
        let gagged = self.tap.borrow_mut().gagged.replace(FAULTY);
        self.tap.borrow_mut().stopped.clear();
        let tap = &self.tap;
        self.simulation.run_until(Duration::from_secs(2), |_| !tap.borrow().stopped.is_empty())?;
        self.tap.borrow_mut().gagged = gagged;
        let stopped = std::mem::take(&mut self.tap.borrow_mut().stopped);
        stopped.iter().for_each(|message| self.send_spoilt(message));
        Ok(())
    }

    fn send_spoilt(&mut self, original: &Message) {
        let (committee, me) =
            (self.simulation.committee().clone(), self.simulation.validator(FAULTY));
        let donor = self.tap.borrow().pick(&mut self.script);
        let mut frame = original.to_frame(committee.epoch()).to_vec();
        self.script
            .mutate(&mut frame, &donor.as_ref().unwrap_or(original).to_frame(committee.epoch()));
        let frame = frame.into();
        let decode = |lane| Message::from_frame(lane, &frame).ok();
        let Some((epoch, mut message)) = Lane::ALL.into_iter().find_map(decode) else { return };
        self.simulation.forge.select(epoch);
        Resigner { forge: &self.simulation.forge, me }.message(&mut message);

        // Each is spared one time in four.
        let spared = self.script.byte();
        let to = committee.indexes().filter(|one| spared >> (2 * one.0) & 3 != 3);
        let to = to.collect::<Members>().without(me);
        if self.simulation.is_up(FAULTY) {
            let gagged = self.tap.borrow_mut().gagged.take();
            self.simulation.transmit(FAULTY, to, &message);
            self.tap.borrow_mut().gagged = gagged;
        }
    }
}
