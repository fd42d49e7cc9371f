//! Short descriptions for the trace.

use super::forge::Forge;
use crate::io::{Checked, Input, Message, Screened, TaskDone};
use crate::types::{BatchRef, BlockRef, Certificates};

pub(super) fn input(forge: &Forge, input: &Input) -> String {
    match input {
        Input::Message(from, epoch, content) => {
            format!("from {} in epoch {epoch}: {}", forge.number_of(from), message(content))
        }
        Input::Connected(peer) => format!("a link to {}", forge.number_of(peer)),
        Input::Disconnected(peer) => format!("the loss of its link to {}", forge.number_of(peer)),
        Input::TaskDone(TaskDone::Exported(_) | TaskDone::Certified(Some(_))) => {
            "a step of its snapshot done".into()
        }
        Input::Executed(executed) if executed.is_superseded => "a block back unapplied".into(),
        Input::Executed(executed) => format!("the result of height {}", executed.result.height),
        Input::Submit(ticket, Screened::Plain(all)) => format!("submission {ticket}: {all:?}"),
        Input::Submit(ticket, Screened::Each(all)) => {
            let all: Vec<_> = all.iter().map(|one| (one.id, &one.priority)).collect();
            format!("submission {ticket}: {all:?}")
        }
        Input::Checked(Checked::New(all)) => format!("{} submissions of peers checked", all.len()),
        Input::Checked(Checked::Again(all)) => format!("{} transactions checked again", all.len()),
        other => format!("{other:?}"),
    }
}

fn message(message: &Message) -> String {
    match message {
        Message::Proposal(proposal) | Message::Relayed(proposal) => format!(
            "{}proposal {} on {}, {:?}, batches [{}]",
            if proposal.is_early { "early " } else { "" },
            block(&proposal.block.reference()),
            certificates(&proposal.block.certificates),
            proposal.block.commands,
            batches(&proposal.block.payload),
        ),
        Message::Vote(vote) => format!("vote for {}", block(&vote.block)),
        Message::NewView(newview) => {
            format!("NEWVIEW({}) with {}", newview.signed.view, certificates(&newview.highest))
        }
        Message::Certificates { highest, ask } => format!("{}, ask {ask}", certificates(highest)),
        Message::Carried(all) => {
            format!("carried {}", batches(all.iter().map(|one| &one.reference)))
        }
        Message::Batch(batch) => format!("batch {}", batches([&batch.reference])),
        Message::Report(report) => {
            let results: Vec<_> = report.results.iter().map(|(height, _)| height.0).collect();
            format!("report of {} batches and the results {results:?}", report.batches.len())
        }
        Message::Wake(highest) => format!("a call for a block on {}", certificates(highest)),
        Message::PollAnswer(_, highest, _) => {
            format!("answer to a poll: {}", certificates(highest))
        }
        Message::End(proof) => format!("the proof of the end at {}", block(&proof.qc.block)),
        Message::HandedOver(_) => "the proof that it may stop".into(),
        Message::Origin(_) => "the first committee".into(),
        Message::Manifest(manifest) => format!("the manifest of {:?}", manifest.id()),
        Message::Chunk { index, bytes, .. } => format!("chunk {index} of {} bytes", bytes.len()),
        Message::Piece(piece, copy) => format!("a copy of {piece:?} in {} bytes", copy.len()),
        Message::Endorse(snapshot, _) => format!("a signature for {snapshot:?}"),
        Message::Holdings { oldest, endorsements } => {
            format!("blocks from {oldest} on, and {} endorsements", endorsements.len())
        }
        Message::Poll(_)
        | Message::GetProposal(_)
        | Message::Alive { .. }
        | Message::Goodbye
        | Message::Forwarded(_)
        | Message::Handed(_)
        | Message::Lease(_)
        | Message::Mark(_)
        | Message::Marked(..)
        | Message::Ping(_)
        | Message::Pong(_)
        | Message::GetPiece(_)
        | Message::YourVote(_)
        | Message::Entered
        | Message::ChangeReport(_)
        | Message::GetBranch(_)
        | Message::GetEnd
        | Message::GetOrigin
        | Message::GetOffers
        | Message::Offers(_)
        | Message::GetManifest(_)
        | Message::GetChunk { .. } => format!("{message:?}"),
        Message::Evidence(evidence) => format!("evidence against {}", evidence.offender),
        Message::GetBlocks { tip, from, .. } => {
            format!("request from {from} to {}", block(&tip.block))
        }
        Message::Blocks { run: None, .. } => "no blocks".into(),
        Message::Blocks { run: Some((run, qc)), .. } => {
            format!("{} blocks up to {}", run.len(), block(&qc.block))
        }
        Message::GetBatches { batches: wanted, .. } => format!("request for [{}]", batches(wanted)),
        Message::Batches { batches: sent, .. } => {
            format!("batches [{}]", batches(sent.iter().map(|batch| &batch.reference)))
        }
    }
}

fn block(block: &BlockRef) -> String {
    format!("{:?} (view {}, height {})", block.id, block.view, block.height)
}

fn certificates(highest: &Certificates) -> String {
    let tc = highest.tc.as_ref().map(|tc| format!(" and TC({})", tc.view));
    format!("QC({}){}", highest.qc.view(), tc.unwrap_or_default())
}

fn batches<'a>(batches: impl IntoIterator<Item = &'a BatchRef>) -> String {
    let name =
        |one: &BatchRef| format!("{}:{} {:?}", one.author, one.position.sequence, one.digest);
    batches.into_iter().map(name).collect::<Vec<_>>().join(", ")
}
