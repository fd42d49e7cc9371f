//! Who has missed turns and who is suspended: rules L1 to L4 and L6, as pure functions.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::committee::{Committee, Suspension};
use crate::primitives::{Digest, ValidatorIndex, View, Weight};
use crate::types::{BlockContent, Command};

/// For this many views after its last credited vote, a suspended validator's skipped turns cost
/// it nothing. Otherwise one whose votes come in bursts would never resume (L1).
const GRACE_VIEWS: u64 = 1024;

/// One validator's row of the standings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Standing {
    /// Turns missed; while it is suspended, the votes that it still owes.
    pub missed: u32,
    /// Whether its turns are skipped.
    pub suspended: bool,
    /// The votes that its last suspension cost. With any debt, one miss suspends it again.
    pub debt: u32,
    /// Proposals in a row since its last miss or its last pardon.
    pub clean: u32,
    /// The view of its last vote that counted as attendance, or of its suspension.
    pub credited: View,
}

impl Standing {
    /// Whether it has a miss or a debt against it, so that one more miss may suspend it.
    pub(crate) fn is_at_risk(&self) -> bool {
        self.missed > 0 || self.debt > 0
    }
}

/// A view that has no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Dummy {
    /// The view.
    pub view: View,
    /// Whose turn it was.
    pub leader: ValidatorIndex,
    /// Why it has no block.
    pub reason: DummyReason,
    /// The leader's `missed` once this view is counted.
    pub missed: u32,
}

/// Why a view has no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum DummyReason {
    /// The leader was given the turn, and no block of its joined the chain.
    Missed = 0,
    /// The leader was suspended, so nobody waited for it. Or a Suspend or Resume was taking effect,
    /// so that the turn may not have been its own (L8).
    Skipped = 1,
}

/// Every validator's row, in committee order.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Standings(pub Vec<Standing>);

impl Standings {
    pub fn new(committee: &Committee) -> Self {
        Self(vec![Standing::default(); committee.size()])
    }

    pub fn of(&self, validator: ValidatorIndex) -> &Standing {
        &self.0[validator.get()]
    }

    pub fn digest(&self) -> Digest {
        Digest::of("rota standings", self)
    }

    pub fn suspended_weight(&self, committee: &Committee) -> Weight {
        let suspended = committee.indexes().filter(|validator| self.of(*validator).suspended);
        suspended.map(|validator| committee.weight(validator)).sum()
    }

    /// L6: the first view above `entry` whose leader is not suspended. There is one close by,
    /// since the suspended hold under a third of the turns.
    pub fn next_view(&self, committee: &Committee, entry: View) -> View {
        let mut view = entry.next();
        while self.of(committee.leader(view)).suspended && view < view.next() {
            view = view.next();
        }
        view
    }

    /// Turns `after(P)` into `after(B)` for a valid child `block`, and gives its dummies.
    /// `in_force` is `in_force(P)`, and `excuses` gets each dummy, and whether L1 would charge it (L8).
    pub fn apply(
        &mut self,
        committee: &Committee,
        in_force: &Standings,
        block: &BlockContent,
        mut excuses: impl FnMut(View, bool) -> bool,
    ) -> Vec<Dummy> {
        let settings = &committee.spec().suspension;
        let gap = (block.parent().view.next().0..block.view.0).map(View);
        let dummies = gap
            .map(|view| {
                let leader = committee.leader(view);
                let row = &mut self.0[leader.get()];
                let had_no_turn = in_force.of(leader).suspended;
                let skipped = excuses(view, !row.suspended && !had_no_turn) || had_no_turn;
                row.count_dummy(view, skipped);
                let reason = if skipped { DummyReason::Skipped } else { DummyReason::Missed };
                Dummy { view, leader, reason, missed: row.missed }
            })
            .collect();
        self.0[committee.leader(block.view).get()].count_proposal(settings);
        for (voter, vote) in &block.attendance {
            self.0[voter.get()].count_attendance(vote.block.view);
        }
        for command in &block.commands {
            match command {
                Command::Resume(validator) => self.0[validator.get()].resume(),
                Command::Suspend(validator) => {
                    self.0[validator.get()].suspend(block.view, settings)
                }
                Command::EndEpoch(_) => {}
            }
        }
        dummies
    }
}

impl Standing {
    /// L1: a turn that the leader had and did not use is a miss. A suspended leader's skipped turn
    /// adds a vote to what it owes, up to its debt, unless one of its votes has counted lately.
    fn count_dummy(&mut self, view: View, skipped: bool) {
        if self.suspended {
            if view.0.saturating_sub(self.credited.0) > GRACE_VIEWS {
                self.missed = self.missed.saturating_add(1).min(self.debt);
            }
        } else if !skipped {
            self.missed = self.missed.saturating_add(1);
            self.clean = 0;
        }
    }

    /// L2: `forgive_after` proposals in a row take away one miss and three quarters of the debt.
    fn count_proposal(&mut self, settings: &Suspension) {
        if self.suspended {
            return;
        }
        self.clean += 1;
        if self.clean >= settings.forgive_after {
            self.clean = 0;
            self.missed = self.missed.saturating_sub(1);
            self.debt /= 4;
            if self.debt < settings.resume_votes {
                self.debt = 0;
            }
        }
    }

    /// L3: each vote of a suspended validator that a block carries pays off one that it owes.
    fn count_attendance(&mut self, view: View) {
        self.missed = self.missed.saturating_sub(1);
        self.credited = view;
    }

    /// L4: a Resume gives the turns back and clears the misses. The debt stays.
    pub(super) fn resume(&mut self) {
        *self = Self { suspended: false, missed: 0, clean: 0, ..*self };
    }

    /// L4: a Suspend makes the debt four times what it was, within its limits, and all of it is owed.
    fn suspend(&mut self, view: View, settings: &Suspension) {
        let Suspension { resume_votes, max_resume_votes, .. } = *settings;
        let debt = self.debt.saturating_mul(4).clamp(resume_votes, max_resume_votes);
        *self = Self { suspended: true, debt, missed: debt, clean: 0, credited: view };
    }

    /// How many misses get it suspended.
    pub fn threshold(&self, settings: &Suspension) -> u32 {
        if self.debt > 0 { 1 } else { settings.suspend_after }
    }
}
