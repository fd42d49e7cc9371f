//! Which messages count from whom, and in which epoch.

use super::Replica;
use crate::api::Offence;
use crate::io::Message;
use crate::primitives::{Epoch, PublicKey};

impl Replica {
    /// Messages that any peer may send in any epoch.
    pub(super) fn on_message(
        &mut self,
        from: PublicKey,
        epoch: Epoch,
        message: Message,
    ) -> Result<(), Offence> {
        self.note_epoch(from, epoch);
        let is_ours = epoch == self.committee.epoch() && self.lineage.origin().is_some();
        match message {
            Message::GetEnd => self.serve_end(from, epoch),
            Message::End(proof) => self.on_end(from, epoch, proof)?,
            Message::GetOrigin => self.serve_origin(from),
            Message::Origin(spec) => self.on_origin(from, *spec)?,

            Message::GetOffers => self.send_offers(vec![from]),
            Message::Offers(offers) => self.on_offers(from, offers)?,
            Message::GetManifest(snapshot) => self.serve_manifest(from, snapshot),
            Message::Manifest(manifest) => self.on_manifest(manifest)?,
            Message::GetChunk { snapshot, index } => self.serve_chunk(from, snapshot, index),
            Message::Chunk { snapshot, index, bytes } => {
                self.on_chunk(from, snapshot, index, bytes)?
            }

            Message::GetBlocks { request, tip, from: height } => {
                self.serve_blocks(from, epoch, request, &tip, height)?;
            }
            Message::GetBatches { request, batches } => {
                self.serve_batches(from, epoch, request, batches)?
            }
            Message::Blocks { request, run } if is_ours => self.on_blocks(from, request, run)?,
            Message::Batches { request, batches } if is_ours => {
                self.on_batches(from, request, batches)?
            }
            Message::Blocks { .. } | Message::Batches { .. } => {}

            message if is_ours && self.is_open() => self.on_present_message(from, message)?,
            _ => self.help_into_next_epoch(from, epoch),
        }
        Ok(())
    }

    /// Messages of the present epoch. A follower may only ask, or pass certificates on.
    fn on_present_message(&mut self, from: PublicKey, message: Message) -> Result<(), Offence> {
        match (message, self.committee.index_of(&from)) {
            (Message::Certificates { highest, ask }, _) => {
                self.on_certificates(from, &highest, ask)?
            }
            (Message::Poll(id), _) => self.answer_poll(from, id),
            (Message::Entered, _) => self.on_entered(from),

            (Message::Proposal(proposal), Some(from)) => self.on_proposal(from, proposal)?,
            (Message::Vote(vote), Some(from)) => self.on_vote(from, vote)?,
            (Message::NewView(newview), Some(from)) => self.on_newview(from, newview)?,
            (Message::Batch(batch), Some(from)) => self.on_batch(from, batch)?,
            (Message::Report(report), Some(from)) => self.on_report(from, report)?,
            (Message::Evidence(evidence), Some(_)) => self.on_evidence(*evidence)?,
            (Message::PollAnswer(id, highest), Some(from)) => {
                self.on_poll_answer(from, id, &highest)?
            }
            (Message::YourVote(vote), Some(_)) => self.on_own_vote_shown(vote)?,
            _ => return Err(Offence::Malformed),
        }
        Ok(())
    }
}
