//! Checks all that one honest validator sends against all that it has ever sent.

use std::collections::BTreeMap;

use super::verdict::{Property, Verdict, require};
use crate::io::Message;
use crate::primitives::{Digest, ValidatorIndex, View};
use crate::sim::forge::Forge;
use crate::types::{BatchRef, BlockRef, Position};

#[derive(Clone, Default)]
pub(in crate::sim) struct SignatureMonitor {
    /// Each vote's block, by its view. It stands for the views above the entry, too.
    votes: BTreeMap<View, BlockRef>,
    /// By view, and by whether they are early.
    proposals: BTreeMap<(View, bool), BlockRef>,
    batches: BTreeMap<Position, Digest>,
    last_newview: View,
    /// For each vote's view, the view of its block's justify.
    justifies: BTreeMap<View, View>,
}

impl SignatureMonitor {
    pub fn note(
        &mut self,
        forge: &Forge,
        me: Option<ValidatorIndex>,
        message: &Message,
    ) -> Verdict {
        match message {
            Message::Vote(vote) => self.note_vote(forge, vote.block),
            Message::NewView(newview) => {
                // A vote that its signer has gathered itself (P14) may first show here.
                newview.last_vote.map_or(Ok(()), |vote| self.note_vote(forge, vote.block))?;
                let signed = newview.signed;
                self.last_newview = self.last_newview.max(signed.view);
                let mut earlier = self.justifies.range(..=signed.view).rev().take(64);
                check(earlier.all(|(_, justify)| *justify <= signed.qc_view), || {
                    format!("{signed:?} hides a QC on which its signer has voted")
                })
            }
            Message::Proposal(proposal) => {
                let block = proposal.block.reference();
                let first = *self.proposals.entry((block.view, proposal.is_early)).or_insert(block);
                check(first == block, || format!("proposed {first:?} and {block:?}"))
            }
            Message::Batch(batch) => self.note_batch(batch.reference, me),
            Message::Carried(all) => {
                all.iter().try_for_each(|one| self.note_batch(one.reference, me))
            }
            _ => Ok(()),
        }
    }

    /// A leader may carry a faulty author's, so only this validator's own count.
    fn note_batch(&mut self, batch: BatchRef, me: Option<ValidatorIndex>) -> Verdict {
        if Some(batch.author) != me {
            return Ok(());
        }
        let first = *self.batches.entry(batch.position).or_insert(batch.digest);
        check(first == batch.digest, || format!("signed {first:?} and {batch:?}"))
    }

    fn note_vote(&mut self, forge: &Forge, voted: BlockRef) -> Verdict {
        if self.votes.get(&voted.view) == Some(&voted) {
            return Ok(());
        }
        let block = forge.block(&voted).expect("a block is written before the vote for it");
        let justify = block.certificates.qc.block.view;
        let mut entry = justify;
        if let Some(tc) = &block.certificates.tc {
            entry = tc.view;
            let fits = justify < tc.view && tc.newviews.iter().all(|one| one.qc_view <= justify);
            check(fits, || {
                format!("voted for {voted:?}, whose justify is lower than its TC allows")
            })?;
        }
        let overlap = self.votes.range(entry.next()..).next();
        check(overlap.is_none(), || {
            format!("voted for {overlap:?} and, from {entry}, for {voted:?}")
        })?;
        check(voted.view > self.last_newview, || {
            format!("voted for {voted:?} after giving up on view {}", self.last_newview)
        })?;
        self.votes.insert(voted.view, voted);
        self.justifies.insert(voted.view, justify);
        Ok(())
    }
}

fn check(holds: bool, detail: impl FnOnce() -> String) -> Verdict {
    require(holds, Property::HonestSignatures, detail)
}
