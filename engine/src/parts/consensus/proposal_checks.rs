//! Checking proposals: their signatures as they come, and the rest once their parents are here.

use super::block_store::BlockStore;
use super::tally::{Proposals, Seen, Stage};
use crate::api::Offence;
use crate::chain::InvalidBlock;
use crate::crypto::{Claim, Statement};
use crate::io::Proposal;
use crate::parts::common::{EpochConfig, Io, Note};
use crate::primitives::ValidatorIndex;
use crate::types::{Block, Evidence, EvidenceKind, Signed};

/// What a proposal with its leader's signature turned out to be.
pub(super) enum Received {
    /// It is known, or can never join the chain.
    Stale,
    /// It is the first for its view, and the signatures inside it hold or not.
    First(Result<(), InvalidBlock>),
    /// It is the second. If it gets certified after all, it will be fetched.
    Second(Box<Evidence>),
}

/// L6: only the leader of a view may propose in it.
pub(super) fn receive(
    config: &EpochConfig,
    leader: ValidatorIndex,
    proposal: Proposal,
    proposals: &mut Proposals,
    store: &mut BlockStore,
) -> Result<Received, Offence> {
    let signed = proposal.signed();
    let Proposal { block, signature } = proposal;
    if leader != config.committee.leader(block.view) {
        return Err(Offence::Signature);
    }
    let earlier = proposals.get(block.view).and_then(|seen| {
        Some(Signed { block: seen.block.reference(), signature: seen.signature? })
    });
    let (root, parent) = (store.tree().root().block, block.parent());
    // One that can never join the tree would never be judged, so it is not worth a signature check.
    let is_old = block.view <= root.view || (parent.height <= root.height && parent != root);
    if is_old || earlier.is_some_and(|earlier| earlier.block == signed.block) {
        return Ok(Received::Stale);
    }
    let statement = Statement::Proposal(signed.block);
    if !store.verifier().one(Claim { signer: leader, statement, signature }) {
        return Err(Offence::Signature);
    }
    if let Some(earlier) = earlier {
        let (kind, signed) = (EvidenceKind::Proposals, [earlier, signed]);
        return Ok(Received::Second(Box::new(Evidence {
            offender: leader,
            kind,
            signed,
            epoch: None,
        })));
    }
    let verdict = check_signatures(&block, store);
    let stage = verdict.map_or_else(Stage::Invalid, |()| Stage::Orphan);
    proposals.insert(Seen { leader, block, signature: Some(signature), stage });
    Ok(Received::First(verdict))
}

fn check_signatures(block: &Block, store: &mut BlockStore) -> Result<(), InvalidBlock> {
    store.learn(&block.certificates).map_err(|_| InvalidBlock::Entry)?;
    let verifier = store.verifier();
    // Distinct signers come first, so that one validator cannot demand thousands of checks.
    let votes = block.attendance.iter().map(|(voter, vote)| Claim::vote(*voter, vote));
    if !votes.clone().is_sorted_by(|a, b| a.signer < b.signer) || !verifier.all(votes) {
        return Err(InvalidBlock::Attendance);
    }
    let is_distinct = block.split_evidence().0.is_sorted_by(|a, b| a.offender < b.offender);
    if !is_distinct || !block.evidence.iter().all(|one| verifier.evidence(one)) {
        return Err(InvalidBlock::Evidence);
    }
    Ok(())
}

/// Puts into the tree the proposals whose parents have arrived.
pub(super) fn adopt_orphans(
    config: &EpochConfig,
    proposals: &mut Proposals,
    store: &mut BlockStore,
    io: &mut Io,
) {
    let orphans: Vec<_> = proposals.at(Stage::Orphan).cloned().collect();
    for block in orphans {
        if store.tree().is_full() || store.tree().state(&block.parent()).is_none() {
            continue;
        }
        let verdict = store.insert(&block, Some(io.now()), &mut io.outbox);
        proposals.set_stage(block.view, verdict.map_or_else(Stage::Invalid, |()| Stage::Valid));
        if let Err(rule) = verdict {
            let leader = config.key_of(config.committee.leader(block.view));
            io.note(Note::Offence(leader, rule.into()));
        }
    }
}
