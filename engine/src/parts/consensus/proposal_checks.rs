//! Checking proposals: their signatures as they come, and the rest once their parents are here.

use std::sync::Arc;

use super::block_store::BlockStore;
use super::state::Consensus;
use super::tally::{Early, Proposals, Seen, Stage};
use crate::api::Offence;
use crate::chain::InvalidBlock;
use crate::crypto::{Along, Claim, Statement};
use crate::io::Proposal;
use crate::parts::common::{EpochConfig, Io, Note};
use crate::primitives::ValidatorIndex;
use crate::safety::justify;
use crate::types::{Block, BlockFormat, Certificates, Evidence, EvidenceKind, Qc, Signed};

/// What a proposal with its leader's signature turned out to be.
pub(super) enum Received {
    /// It is known, or can never join the chain.
    Stale,
    /// It is the first for its view, and the signatures inside it hold or not.
    First(Result<(), InvalidBlock>),
    /// It is the first early one, and waits for its parent's QC.
    Early,
    /// It is the second of its kind. If it gets certified after all, it will be fetched.
    Second(Box<Evidence>),
}

impl Consensus {
    /// L6: only the leader of a view may propose in it. A proposal that another has `relayed` counts
    /// only if all is well with it, since its justify is outside the leader's signature.
    pub(super) fn receive(
        &mut self,
        leader: ValidatorIndex,
        proposal: Proposal,
        is_relayed: bool,
        along: &mut Along,
    ) -> Result<Received, Offence> {
        let Self { config, proposals, early, store, .. } = self;
        let signed = proposal.signed();
        let Proposal { block, signature, is_early } = proposal;
        if leader != config.committee.leader(block.view) {
            return Err(Offence::Signature);
        }
        let (root, parent) = (store.tree().root().block, block.parent());
        if is_early
            && block.certificates != (Certificates { qc: Qc::genesis(parent).into(), tc: None })
        {
            return Err(Offence::Malformed);
        }
        let earlier = match is_early {
            true => early.get(block.view).map(|one| (one.block.reference(), one.signature)),
            false => proposals.get(block.view).map(|one| (one.block.reference(), one.signature)),
        };
        let earlier =
            earlier.and_then(|(block, signature)| Some(Signed { block, signature: signature? }));
        // One that can never join the tree would never be judged, so it is not worth a signature check.
        let is_old = block.view <= root.view
            || (parent.height <= root.height && parent != root)
            || block.format == BlockFormat::One;
        let is_own = is_relayed && Some(leader) == config.me;
        if is_old || is_own || earlier.is_some_and(|earlier| earlier.block == signed.block) {
            return Ok(Received::Stale);
        }
        let statement = Statement::proposal(signed.block, is_early);
        let claim = Claim { signer: leader, statement, signature };
        let qc = &block.certificates.qc;
        if qc.view() > store.highest().qc.view() && !is_early {
            store.verifier().try_together(claim, qc, along);
        }
        if !store.verifier().one(claim) {
            return Err(Offence::Signature);
        }
        if let Some(earlier) = earlier {
            let evidence = Evidence::new(leader, EvidenceKind::Proposals, [earlier, signed]);
            return Ok(Received::Second(Box::new(Evidence { is_early, ..evidence })));
        }
        if is_early {
            check_signatures(&block, store)?;
            early.insert(leader, block, Some(signature));
            return Ok(Received::Early);
        }
        let verdict = (store.learn(&block.certificates).map_err(|_| InvalidBlock::Entry))
            .and_then(|()| check_signatures(&block, store));
        if is_relayed {
            verdict?;
        }
        let stage = verdict.map_or_else(Stage::Invalid, |()| Stage::Orphan);
        proposals.insert(Seen { leader, block, signature: Some(signature), stage });
        Ok(Received::First(verdict))
    }

    /// Puts into the tree the proposals whose parents have arrived, and for early ones their QCs.
    pub(super) fn adopt_proposals(&mut self, io: &mut Io) {
        let Self { config, proposals, early, store, votes, .. } = self;
        for Early { leader, block, .. } in early.all() {
            let (parent, highest) = (block.parent(), store.highest());
            // P11: after a TC the leader may propose another block, and the two must not split the votes.
            let is_held = store.has_timed_out(parent.view)
                && Some(*leader) != config.me
                && highest.qc.block != block.reference();
            if proposals.get(block.view).is_some() || parent.view > highest.qc.view() || is_held {
                continue;
            }
            let qc = store.qc_of(&parent).or_else(|| votes.certify(&parent, store, io));
            if let Some(block) = qc.and_then(|qc| justify(block, &qc)).map(Arc::new) {
                io.note(Note::Proposal { leader: *leader, entry: parent.view });
                proposals.insert(Seen {
                    leader: *leader,
                    block,
                    signature: None,
                    stage: Stage::Orphan,
                });
            }
        }
        adopt_orphans(config, proposals, store, io);
    }
}

/// Those in a block besides its certificates.
fn check_signatures(block: &Block, store: &mut BlockStore) -> Result<(), InvalidBlock> {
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

fn adopt_orphans(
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
