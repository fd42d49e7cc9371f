//! Who has approved a committee.

use serde::Serialize;

use crate::Committee;
use crate::cli::support::output;
use crate::http::json::CurrentCommittee;

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    /// It lacks a quorum.
    Pending,
    /// It has one, and takes over once a quorum of its own members is ready.
    Decided,
    /// Another committee has one.
    Overtaken,
    #[default]
    InEffect,
}

/// Where a committee stands with the members of the one in effect.
#[derive(Default, Serialize)]
pub struct Tally {
    stage: Stage,
    /// The epoch that it is for.
    epoch: u64,
    digest: Option<String>,
    quorum: u64,
    approved_weight: u64,
    missing_weight: u64,
    approved: Vec<String>,
    /// Who approves some other committee.
    differing: Vec<String>,
    /// Who approves none.
    waiting: Vec<String>,
}

impl Tally {
    /// For `next` or, without one, for the committee in effect.
    pub fn of(current: &CurrentCommittee, next: Option<&Committee>) -> Self {
        let mut tally = Self { epoch: current.epoch, quorum: current.quorum, ..Self::default() };
        let Some(next) = next else { return tally };
        (tally.epoch, tally.digest) = (next.epoch().0, Some(next.spec().digest().to_string()));
        for member in &current.validators {
            let list = match &member.approves {
                None => &mut tally.waiting,
                other if *other != tally.digest => &mut tally.differing,
                Some(_) => {
                    tally.approved_weight = tally.approved_weight.saturating_add(member.weight);
                    &mut tally.approved
                }
            };
            list.push(member.name.clone());
        }
        tally.missing_weight = tally.quorum.saturating_sub(tally.approved_weight);
        tally.stage = match &current.decided {
            None => Stage::Pending,
            decided if *decided == tally.digest => Stage::Decided,
            Some(_) => Stage::Overtaken,
        };
        tally
    }

    pub fn as_text(&self) -> String {
        let Self { epoch, quorum, approved_weight, missing_weight, .. } = self;
        let outlook = match self.stage {
            Stage::InEffect => {
                return format!(
                    "This committee is already in effect, in epoch {epoch}: there is nothing to approve."
                );
            }
            Stage::Pending => format!("{missing_weight} more is missing"),
            Stage::Decided => format!(
                "epoch {epoch} begins once a quorum of its members is ready; until then rota status shows what it waits for"
            ),
            Stage::Overtaken => format!(
                "a quorum has approved another committee, and {missing_weight} more would replace it while it waits"
            ),
        };
        let mut lines = vec![format!(
            "Weight {approved_weight} has approved, and a quorum is {quorum}: {outlook}."
        )];
        for (label, names) in [
            ("approved", &self.approved),
            ("approved a different committee", &self.differing),
            ("not yet", &self.waiting),
        ] {
            if !names.is_empty() {
                lines.push(output::one_line(&format!("  {label}: {}", names.join(", "))));
            }
        }
        lines.join("\n")
    }
}
