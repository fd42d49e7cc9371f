//! How the members of a committee agree on the next one.
//!
//! Names, addresses and timeouts of the current committee differ between nodes, so nothing here
//! looks at them.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::{
    BoxError, Committee, CommitteeSpec, Context, Digest, Epoch, MalformedTransactions, NamingError,
    PublicKey, Signature, Signer, Transaction, Transactions, Weight,
};

use super::codec::encode;

const KIND: u8 = 2;
const VERSION: u8 = 1;

/// One member's signed wish that `next` should follow its committee.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Approval {
    /// The id of the committee that is to end, which covers its network, shard and epoch.
    pub committee: Digest,
    /// Who signed.
    pub member: PublicKey,
    /// Above that of the member's earlier approvals in this epoch, so that nobody can bring one of
    /// them back.
    pub sequence: u64,
    /// The whole next committee.
    pub next: CommitteeSpec,
    /// Over all of the above.
    pub signature: Signature,
}

/// What the members of one committee have approved.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Approvals {
    /// The committee's id.
    pub committee: Digest,
    /// Each member's latest.
    pub choices: BTreeMap<PublicKey, Choice>,
    /// The [digest](CommitteeSpec::digest) of the last committee that a quorum has approved, if any.
    pub decided: Option<Digest>,
}

/// What is kept of an [`Approval`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Choice {
    /// Its [`Approval::sequence`].
    pub sequence: u64,
    /// The [digest](CommitteeSpec::digest) of the committee that it names.
    pub next: Digest,
}

/// The reply to an [`Approval`], in borsh: all approvals after it.
pub type Verdict = Result<Approvals, Refusal>;

/// Why an approval changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, thiserror::Error)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Refusal {
    /// It is for another epoch, shard or network than the chain's, whose epoch this is.
    #[error("the approval is not for the committee in effect, which is that of epoch {0}")]
    OtherCommittee(Epoch) = 0,
    /// Its key has no say.
    #[error("the key is not a member's, and only the committee in effect approves the next")]
    NotAMember = 1,
    /// Its signature does not hold.
    #[error("the approval's signature is false")]
    FalseSignature = 2,
    /// The committee that it names could not run, or could never be changed.
    #[error("the next committee is invalid: {0}")]
    Invalid(String) = 3,
    /// Its sequence number is used up.
    #[error("this member has given a later approval")]
    Superseded = 4,
    /// It came too late, or before the other committee counted as waiting.
    #[error("a quorum has already approved another committee")]
    Decided = 5,
}

impl Approval {
    /// Signs that `next` should follow `current`.
    ///
    /// # Errors
    /// A [`Refusal`] if the chain would refuse it whatever others have approved, or the signer's.
    pub fn sign(
        current: &Committee,
        next: CommitteeSpec,
        sequence: u64,
        signer: &dyn Signer,
    ) -> Result<Self, BoxError> {
        let member = signer.public_key();
        current.index_of(&member).ok_or(Refusal::NotAMember)?;
        Self::check(current, &next)?;
        let unsigned = Self::unsigned(current, member, sequence, next);
        Ok(Self { signature: signer.sign(&unsigned.message())?, ..unsigned })
    }

    /// Checks that `next` may follow `current`.
    ///
    /// # Errors
    /// [`Refusal::Invalid`] if not.
    pub fn check(current: &Committee, next: &CommitteeSpec) -> Result<Committee, Refusal> {
        let checked = current.successor(next.clone()).map_err(|it| Refusal::Invalid(it.cause))?;
        let needed = Self::unsigned(current, PublicKey([0; 32]), 0, next.clone()).to_bytes().len();
        if next.limits.max_transaction_bytes < needed as u64 {
            return Err(Refusal::Invalid(format!(
                "limits.max_transaction_bytes must be at least {needed} B, or no approval would \
                 fit and the committee could never change again"
            )));
        }
        Ok(checked)
    }

    fn unsigned(
        current: &Committee,
        member: PublicKey,
        sequence: u64,
        next: CommitteeSpec,
    ) -> Self {
        Self { committee: current.id(), member, sequence, next, signature: Signature([0; 64]) }
    }

    /// It starts unlike anything else that a validator's key signs.
    pub(super) fn message(&self) -> Vec<u8> {
        encode(&(
            "rota kv approval",
            self.committee,
            self.member,
            self.sequence,
            self.next.digest(),
        ))
    }

    /// The format version and the approval.
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(&(VERSION, self))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote, without verifying it.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        borsh::from_slice(bytes.strip_prefix(&[VERSION])?).ok()
    }

    /// The approval as a list of one transaction, ready to submit.
    ///
    /// # Errors
    /// If it is longer than any transaction.
    pub fn encode(&self) -> Result<Transactions, MalformedTransactions> {
        Transactions::new([Transaction { kind: KIND, bytes: &self.to_bytes() }])
    }

    pub(super) fn decode(transaction: Transaction<'_>) -> Option<Self> {
        (transaction.kind == KIND).then_some(transaction.bytes).and_then(Self::from_bytes)
    }

    /// Whether release 0.1.0 could decode it.
    pub(super) fn is_of_format_1(&self) -> bool {
        self.next.previous_keys.is_empty()
    }
}

impl Approvals {
    pub(super) fn none(committee: &Committee) -> Self {
        Self { committee: committee.id(), choices: BTreeMap::new(), decided: None }
    }

    /// These and `approval`. If that makes a quorum, it names the next committee (E1), in
    /// place of any that waits.
    pub(super) fn with(mut self, approval: Approval, context: &mut Context<'_>) -> Verdict {
        let current = context.committee();
        if approval.committee != current.id() {
            return Err(Refusal::OtherCommittee(current.epoch()));
        }
        current.index_of(&approval.member).ok_or(Refusal::NotAMember)?;
        if !approval.member.verifies(&approval.message(), &approval.signature) {
            return Err(Refusal::FalseSignature);
        }
        let choice = Choice { sequence: approval.sequence, next: approval.next.digest() };
        if self.decided.is_some_and(|decided| decided != choice.next) && !context.may_name() {
            return Err(Refusal::Decided);
        }
        match self.choices.insert(approval.member, choice) {
            Some(earlier) if earlier == choice => return Ok(self),
            Some(earlier) if earlier.sequence >= choice.sequence => {
                return Err(Refusal::Superseded);
            }
            _ => Approval::check(current, &approval.next)?,
        };
        let agrees = |key| self.choices.get(key).is_some_and(|it| it.next == choice.next);
        let members = current.spec().validators.iter().filter(|member| agrees(&member.key));
        let weight: Weight = members.map(|member| member.weight).sum();
        if self.decided != Some(choice.next) && weight >= current.quorum() {
            context.name_next_committee(approval.next).map_err(|error| match error {
                NamingError::Invalid(error) => Refusal::Invalid(error.cause),
                NamingError::AlreadyNamed => Refusal::Decided,
            })?;
            self.decided = Some(choice.next);
        }
        Ok(self)
    }
}
