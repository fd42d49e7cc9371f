//! L5: a block must resume the suspended who owe no more votes, and then suspend those who have
//! missed too many turns, as long as under a third of the weight is suspended.

use std::cmp::Reverse;

use super::standings::Standing;
use super::state::ChainState;
use crate::committee::Committee;
use crate::types::Command;

impl ChainState {
    /// The Resumes and Suspends due in a child of this block.
    pub fn due_commands(&self, committee: &Committee) -> Vec<Command> {
        let settings = &committee.spec().suspension;
        if !settings.enabled || self.end.is_some() {
            return Vec::new();
        }
        self.commands_resuming(committee, |row| row.missed == 0).unwrap_or_else(|_| {
            // A live validator that is paying off a long debt must not hold the place that a
            // dead one needs. A debt from an earlier epoch can be below `resume_votes`.
            let paid_enough = |row: &Standing| {
                row.missed == 0 || row.debt.saturating_sub(row.missed) >= settings.resume_votes
            };
            self.commands_resuming(committee, paid_enough).unwrap_or_else(|commands| commands)
        })
    }

    /// P8: the next leader may wait for something to order if no block above the anchor has payload
    /// or a command, and no command is due. The block must be direct too, or a barrier could not tell
    /// whether its parent is committed.
    pub fn is_idle(&self, committee: &Committee) -> bool {
        let is_direct = self.block.height.above(self.anchor.height) <= 1;
        is_direct && !self.busy && self.due_commands(committee).is_empty()
    }

    /// Resumes those that `resumes` picks, then suspends as many as fit. The commands come as an
    /// `Err` if a validator that could fit by itself was passed over.
    fn commands_resuming(
        &self,
        committee: &Committee,
        resumes: impl Fn(&Standing) -> bool,
    ) -> Result<Vec<Command>, Vec<Command>> {
        let rows = committee
            .indexes()
            .filter(|validator| !self.named.contains(*validator))
            .map(|validator| (validator, self.in_force.of(validator)));
        let mut commands = Vec::new();
        let mut suspended = self.after.suspended_weight(committee);
        for (validator, _) in rows.clone().filter(|(_, row)| row.suspended && resumes(row)) {
            commands.push(Command::Resume(validator));
            suspended -= committee.weight(validator);
        }

        let settings = &committee.spec().suspension;
        let mut due: Vec<_> = rows
            .filter(|(_, row)| !row.suspended && row.missed >= row.threshold(settings))
            .collect();
        due.sort_by_key(|(validator, row)| (Reverse(row.missed), *validator));
        let mut crowded = false;
        for (validator, _) in due {
            let weight = committee.weight(validator);
            if committee.is_under_third(suspended + weight) {
                commands.push(Command::Suspend(validator));
                suspended += weight;
            } else {
                crowded |= committee.is_under_third(weight);
            }
        }
        if crowded { Err(commands) } else { Ok(commands) }
    }
}
