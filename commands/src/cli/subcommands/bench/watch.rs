//! Following the validators through their status, and what a run's threads share.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use super::record::{Clock, Event, Mark, Progress};
use crate::cli::support::client::Client;
use crate::http::json::Status;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Only these get load.
    Serving,
    Down,
    CatchingUp,
}

#[derive(Default)]
pub struct State {
    pub roles: Vec<Role>,
    pub marks: Vec<Mark>,
    pub progress: Vec<Progress>,
    pub committed: u64,
    pub is_over: bool,
}

pub struct Shared {
    pub clock: Clock,
    state: Mutex<State>,
}

impl Shared {
    pub fn new(clock: Clock, targets: usize) -> Self {
        let state = State { roles: vec![Role::Serving; targets], ..State::default() };
        Self { clock, state: state.into() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn mark(&self, event: Event, validator: usize) {
        let mut state = self.state();
        match event {
            Event::Kill => state.roles[validator] = Role::Down,
            Event::Restart => state.roles[validator] = Role::CatchingUp,
            Event::CaughtUp if state.roles[validator] != Role::CatchingUp => return,
            Event::CaughtUp => state.roles[validator] = Role::Serving,
            Event::Suspend | Event::Resume => {}
        }
        state.marks.push(Mark { second: self.clock.now(), event, validator });
    }

    /// Notes one validator's counters and the changes of standing that it sees.
    pub fn follow_chain(&self, client: &Client, mut last: Status, step: f64) {
        while !self.state().is_over {
            if let Ok(status) = client.status() {
                let Status { height, timeouts, .. } = status;
                self.state().progress.push(Progress { at: self.clock.now(), height, timeouts });
                for (index, (old, new)) in
                    last.validators.iter().zip(&status.validators).enumerate()
                {
                    // `credited` also shows a suspension that began and ended between two looks.
                    let fell = !old.suspended && (new.suspended || new.credited > old.credited);
                    if fell {
                        self.mark(Event::Suspend, index);
                    }
                    if (fell || old.suspended) && !new.suspended {
                        self.mark(Event::Resume, index);
                    }
                }
                last = status;
            }
            thread::sleep(self.clock.until_next(step));
        }
    }

    /// A restarted validator has caught up once it has applied all that the followed one had
    /// committed a step earlier. Under load even a sound validator trails by a few blocks.
    pub fn follow_victim(&self, node: usize, client: &Client, step: f64) {
        while !self.state().is_over {
            let is_behind = self.state().roles[node] == Role::CatchingUp;
            let goal = self.state().progress.last().map_or(0, |seen| seen.height);
            thread::sleep(self.clock.until_next(step));
            if is_behind && client.status().is_ok_and(|own| !own.catching_up && own.applied >= goal)
            {
                self.mark(Event::CaughtUp, node);
            }
        }
    }
}
