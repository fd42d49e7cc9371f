//! What a signer has signed, and the rules that follow from it. It touches no clock or disk.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{
    Digest, Epoch, MAX_SHARDS, PublicKey, Scope, Shard, SignRequest, Subject, Timestamp, View,
};

/// How many of the latest signatures of one kind can be asked for again.
const KEPT_VIEWS: usize = 8;
/// More, since a node seals batches without waiting for the signatures of those before.
const KEPT_BATCHES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it signs only for the network {0:?}")]
    OtherNetwork(String),
    #[error("it signs for {MAX_SHARDS} shards already")]
    TooManyShards,
    #[error("it has signed in the later epoch {0}")]
    PastEpoch(Epoch),
    #[error("it has signed for another committee in this epoch, with the id {0}")]
    OtherCommittee(Digest),
    #[error("it has signed another {0} in that place")]
    Conflict(&'static str),
    #[error("the {0} is older than all that it remembers")]
    Forgotten(&'static str),
    #[error("it has voted in view {0}, after the block's entry (S2)")]
    SpentView(View),
    #[error("it has given up on view {0} (S3)")]
    ClosedView(View),
    #[error("it has voted for a block that follows a later QC, of view {0} (S3)")]
    LowQc(View),
    #[error("a block's view must be above its entry, and that not below its parent's view")]
    Disordered,
    #[error("the session key would last over 25 hours: check the clocks of node and signer")]
    LongSession,
    #[error("it does not know this kind of request")]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Record {
    pub key: PublicKey,
    pub network: String,
    shards: BTreeMap<Shard, Term>,
}

/// The latest epoch of one shard.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
struct Term {
    epoch: Epoch,
    committee: Digest,
    proposals: Latest<View>,
    early_proposals: Latest<View>,
    votes: Latest<View>,
    /// The view of each, and of its QC. A node signs again for a view when it finds a higher QC.
    newviews: Latest<(View, View)>,
    /// By incarnation and sequence.
    batches: Latest<(u64, u64)>,
    /// The highest parent among the blocks voted for.
    locked: View,
}

impl Record {
    pub fn new(key: PublicKey, network: String) -> Self {
        Self { key, network, shards: BTreeMap::new() }
    }

    /// Takes note of `request` if it may be signed, and says whether that changed the record, which
    /// must then be synced first. A refusal changes nothing.
    pub fn admit(&mut self, request: &SignRequest, now: Timestamp) -> Result<bool, Refusal> {
        match request {
            SignRequest::Consensus(scope, subject) => self.admit_subject(scope, *subject),
            SignRequest::SessionKey { expires, .. } => {
                let is_short = expires.0.saturating_sub(now.0) <= SignRequest::MAX_SESSION_MILLIS;
                is_short.then_some(false).ok_or(Refusal::LongSession)
            }
            SignRequest::ResetSecret => Ok(false),
            // It contradicts nothing.
            SignRequest::Mail(scope, _) => self.check_network(scope).map(|()| false),
            _ => Err(Refusal::Unknown),
        }
    }

    fn check_network(&self, scope: &Scope) -> Result<(), Refusal> {
        let is_own = scope.network() == self.network;
        is_own.then_some(()).ok_or_else(|| Refusal::OtherNetwork(self.network.clone()))
    }

    fn admit_subject(&mut self, scope: &Scope, subject: Subject) -> Result<bool, Refusal> {
        let (epoch, committee) = (scope.epoch(), scope.committee_id());
        self.check_network(scope)?;
        if let Subject::Snapshot(..) = subject {
            // It contradicts nothing.
            return Ok(false);
        }
        let is_full = self.shards.len() >= MAX_SHARDS;
        match self.shards.get_mut(&scope.shard()) {
            None if is_full => Err(Refusal::TooManyShards),
            Some(term) if term.epoch > epoch => Err(Refusal::PastEpoch(term.epoch)),
            Some(term) if term.epoch == epoch && term.committee != committee => {
                Err(Refusal::OtherCommittee(term.committee))
            }
            Some(term) if term.epoch == epoch => term.admit(subject),
            _ => {
                let mut term = Term { epoch, committee, ..Term::default() };
                term.admit(subject)?;
                self.shards.insert(scope.shard(), term);
                Ok(true)
            }
        }
    }
}

impl Term {
    fn admit(&mut self, subject: Subject) -> Result<bool, Refusal> {
        let kind = "rota signed subject";
        match subject {
            Subject::Proposal(block) => {
                self.proposals.add("proposal", block.view, Digest::of(kind, &block), KEPT_VIEWS)
            }
            Subject::EarlyProposal(block) => {
                let content = Digest::of(kind, &block);
                self.early_proposals.add("early proposal", block.view, content, KEPT_VIEWS)
            }
            Subject::Vote { block, entry, justify } => {
                if !self.votes.has(block.view) {
                    self.allow_vote(block.view, entry, justify)?;
                }
                let is_new =
                    self.votes.add("vote", block.view, Digest::of(kind, &block), KEPT_VIEWS)?;
                if is_new {
                    self.locked = self.locked.max(justify);
                }
                Ok(is_new)
            }
            Subject::NewView { view, qc_view } => {
                if qc_view < self.locked && !self.newviews.has((view, qc_view)) {
                    return Err(Refusal::LowQc(self.locked));
                }
                self.newviews.add("NEWVIEW", (view, qc_view), Digest::default(), KEPT_VIEWS)
            }
            Subject::Batch { incarnation, sequence, .. } => {
                let content = Digest::of(kind, &subject);
                self.batches.add("batch", (incarnation, sequence), content, KEPT_BATCHES)
            }
            _ => Err(Refusal::Unknown),
        }
    }

    fn allow_vote(&self, view: View, entry: View, justify: View) -> Result<(), Refusal> {
        let (last_voted, (last_newview, _)) = (self.votes.last(), self.newviews.last());
        if justify > entry || entry >= view {
            Err(Refusal::Disordered)
        } else if last_voted > entry {
            Err(Refusal::SpentView(last_voted))
        } else if last_newview >= view {
            Err(Refusal::ClosedView(last_newview))
        } else {
            Ok(())
        }
    }
}

/// What was signed in the highest places. Once it is full, all lower places count as taken.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
struct Latest<P: Ord>(BTreeMap<P, Digest>);

impl<P: Copy + Default + Ord> Latest<P> {
    fn has(&self, place: P) -> bool {
        self.0.contains_key(&place)
    }

    fn last(&self) -> P {
        self.0.keys().next_back().copied().unwrap_or_default()
    }

    /// Says whether it is new.
    fn add(
        &mut self,
        kind: &'static str,
        place: P,
        content: Digest,
        kept: usize,
    ) -> Result<bool, Refusal> {
        if let Some(signed) = self.0.get(&place) {
            return (*signed == content).then_some(false).ok_or(Refusal::Conflict(kind));
        }
        if self.0.len() >= kept {
            let lowest = self.0.first_entry().filter(|lowest| *lowest.key() < place);
            lowest.ok_or(Refusal::Forgotten(kind))?.remove();
        }
        self.0.insert(place, content);
        Ok(true)
    }
}
