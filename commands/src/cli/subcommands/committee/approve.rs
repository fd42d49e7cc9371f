//! `rota committee approve`.

use serde_json::json;

use super::chain::{Chain, ChangeError, Edited};
use super::diff;
use super::signing::Approver;
use super::tally::Tally;
use crate::Committee;
use crate::cli::support::failure::Result;
use crate::cli::support::output;
use crate::kv::Approval;

pub fn run(edited: &Edited) -> Result {
    let (chain, next) = edited.read()?;
    let tally = match &next {
        Some(next) => submit(&chain, next, edited)?,
        None => Tally::of(&chain.answer, None),
    };
    let current = &chain.committee;
    if edited.node.json {
        let mut report = json!(tally);
        report["changes"] = json!(diff::changes(current, next.as_ref().unwrap_or(current)));
        return output::print_json(&report);
    }
    if let Some(next) = &next {
        output::print(diff::describe(current, next))?;
    }
    output::print(tally.as_text())
}

fn submit(chain: &Chain, next: &Committee, edited: &Edited) -> Result<Tally> {
    let key = chain.own_key();
    let own = key.public_key.to_string();
    let last = chain.answer.validators.iter().find(|it| it.key == own).and_then(|it| it.sequence);
    let sequence = last.map_or(0, |last| last.saturating_add(1));
    let approval =
        Approval::sign(&chain.committee, next.spec().clone(), sequence, &Approver(key.clone()))
            .map_err(|cause| ChangeError::Refused { file: edited.file.clone(), cause })?;
    match chain.client.approve(&approval) {
        Ok(answer) => Ok(Tally::of(&answer, Some(next))),
        // The others may have made it the committee meanwhile.
        Err(error) => match chain.client.committee() {
            Ok((now, answer)) if now == *next => Ok(Tally::of(&answer, None)),
            _ => Err(error.into()),
        },
    }
}
