//! Proofs that a block was committed, or that an execution result was certified. Verifying one is
//! a pure function of its bytes and of a committee that the verifier trusts.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::committee::{Committee, Terms};
use crate::crypto::{Scheme, Verifier};
use crate::primitives::{Epoch, Height, encode};
use crate::safety::commits_parent;
use crate::types::{ExecutionResult, Header, Qc};

const FORMAT_VERSION: u8 = 1;

/// What an encoded proof is of. It follows the format version.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Fact = 0,
    Transaction = 1,
}

impl Kind {
    pub fn encode(self, proof: &impl BorshSerialize) -> Vec<u8> {
        encode(&(FORMAT_VERSION, self as u8, proof))
    }

    pub fn decode<T: BorshDeserialize>(self, bytes: &[u8]) -> Result<T, ProofError> {
        let (&head, rest) = bytes.split_first_chunk().ok_or(ProofError::Malformed)?;
        match head {
            [FORMAT_VERSION, kind] if kind == self as u8 => {
                borsh::from_slice(rest).map_err(|_| ProofError::Malformed)
            }
            [FORMAT_VERSION, kind] if kind <= Self::Transaction as u8 => Err(ProofError::OtherKind),
            _ => Err(ProofError::Version(u16::from_le_bytes(head))),
        }
    }
}

/// The headers from a block up to a direct descendant, and the QC of that one (S4).
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct CommitProof {
    pub headers: Vec<Header>,
    pub qc: Arc<Qc>,
}

impl CommitProof {
    /// The header of the block that it proves committed.
    pub fn verify(&self, verifier: &mut Verifier) -> Result<&Header, ProofError> {
        let [first, .., last] = &self.headers[..] else { return Err(ProofError::NotCommitted) };
        let is_chain = self.headers.is_sorted_by(|parent, child| child.parent == parent.block());
        // E2: commit stops at the end of the epoch.
        if !is_chain || !commits_parent(last) || first.past_end || last.block() != self.qc.block {
            return Err(ProofError::NotCommitted);
        }
        verifier.qc(&self.qc).then_some(first).ok_or(ProofError::FalseCertificate)
    }

    /// The committee that follows `committee`, if this proves that its epoch ended.
    pub fn verify_end(
        &self,
        committee: &Committee,
        scheme: Scheme,
    ) -> Result<Committee, ProofError> {
        self.verify(&mut Verifier::new(committee.clone(), scheme, None))?;
        self.successor(committee)
    }

    /// As [`verify_end`](Self::verify_end), for a proof that is known to hold.
    pub fn successor(&self, committee: &Committee) -> Result<Committee, ProofError> {
        let spec = self.headers.first().and_then(Header::next_committee);
        spec.and_then(|spec| committee.successor(spec.clone()).ok()).ok_or(ProofError::NoSuccessor)
    }
}

/// The header of a block, which carries an execution result, and that block's QC.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct ResultProof {
    pub header: Header,
    pub qc: Arc<Qc>,
}

impl ResultProof {
    pub fn verify(&self, verifier: &mut Verifier) -> Result<ExecutionResult, ProofError> {
        if self.header.result.height == Height(0) {
            return Err(ProofError::NoResult);
        }
        let holds = self.header.block() == self.qc.block && verifier.qc(&self.qc);
        holds.then_some(self.header.result).ok_or(ProofError::FalseCertificate)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(crate) enum Subject {
    Commit(CommitProof) = 0,
    Result(Box<ResultProof>) = 1,
}

/// A proof, with the changes of committee that lead up to it from some earlier epoch.
///
/// Every byte of it is checked, so it names the committee that it starts from. It convinces a
/// verifier that trusts that committee or any later one up to that of its subject.
///
/// `Node::proof` and `Node::result_proof` make them. A verifier that keeps up with a chain:
///
/// ```
/// use rota_engine::{Committee, Fact, Proof, ProofError};
///
/// fn learn(trusted: &mut Committee, bytes: &[u8]) -> Result<Fact, ProofError> {
///     let proven = Proof::from_bytes(bytes)?.verify(trusted)?;
///     *trusted = proven.committee;
///     Ok(proven.fact)
/// }
///
/// # use rota_engine::*;
/// # let (key, address) = (SecretKey::from_seed([7; 32]).public_key(), "127.0.0.1:7000".into());
/// # let only = Validator { name: "solo".into(), key, address, weight: Weight(1) };
/// # let mut trusted = Committee::new(CommitteeSpec::new("example", vec![only])).unwrap();
/// assert_eq!(learn(&mut trusted, &[1, 0, 0]), Err(ProofError::Malformed));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Proof {
    pub(crate) first: Terms,
    pub(crate) epochs: Vec<Arc<CommitProof>>,
    pub(crate) subject: Subject,
}

/// What a [`Proof`] shows.
#[derive(Clone, Debug)]
pub struct Proven {
    /// The fact.
    pub fact: Fact,
    /// The committee that signed for it. A verifier can trust this one from now on, and ask for
    /// proofs that start from its epoch.
    pub committee: Committee,
}

/// The two things that a [`Proof`] can show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    /// This block was committed.
    Committed(Header),
    /// Executing the chain gives this result. It states no next committee, since only the commit of
    /// a block shows that it handed over.
    Certified(ExecutionResult),
}

/// Why a proof shows nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProofError {
    /// The bytes are not a proof.
    #[error("it is not a proof")]
    Malformed,
    /// It has a format that this release does not read.
    #[error("it has format {0}, and this release reads only {FORMAT_VERSION}")]
    Version(u16),
    /// The trusted committee is not among those that it passes through.
    #[error("it passes through epochs {first} to {last}, and none has the trusted committee")]
    Untrusted {
        /// The epoch from which it starts.
        first: Epoch,
        /// The epoch of its subject.
        last: Epoch,
    },
    /// A certificate in it does not hold.
    #[error("a certificate in it is false")]
    FalseCertificate,
    /// Its headers do not lead to a certified direct child, or lie past the end of their epoch.
    #[error("its blocks do not show a commit")]
    NotCommitted,
    /// Its block comes before the first execution result.
    #[error("its block carries no execution result")]
    NoResult,
    /// A block that it gives as the end of an epoch names no valid committee.
    #[error("a block that should end an epoch does not")]
    NoSuccessor,
    /// It was read as a [`Proof`] and is a [`TransactionProof`](crate::TransactionProof), or the
    /// other way round.
    #[error("it is another kind of proof")]
    OtherKind,
    /// Its hashes do not lead from its transaction, at the place that it gives, to its block.
    #[error("its transaction is not at that place in its block")]
    NotIncluded,
}

impl Proof {
    /// The format version and the proof, as [`from_bytes`](Self::from_bytes) reads them.
    pub fn to_bytes(&self) -> Vec<u8> {
        Kind::Fact.encode(self)
    }

    /// Reads a proof without verifying it.
    ///
    /// # Errors
    /// If the bytes are anything else.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ProofError> {
        Kind::Fact.decode(bytes)
    }

    /// The epoch from which it starts. Anyone can make up what it holds of epochs before the trusted
    /// one, so refuse an earlier start if you are going to keep its bytes.
    pub fn first_epoch(&self) -> Epoch {
        self.first.epoch
    }

    /// Checks the proof for someone who trusts the committee `trusted`.
    ///
    /// # Errors
    /// The first thing in it that does not hold.
    pub fn verify(&self, trusted: &Committee) -> Result<Proven, ProofError> {
        let first = self.first.epoch;
        let last = Epoch(first.0.saturating_add(self.epochs.len() as u64));
        let untrusted = ProofError::Untrusted { first, last };
        let mut committee = match first.cmp(&trusted.epoch()) {
            std::cmp::Ordering::Equal if self.first.id() == trusted.id() => trusted.clone(),
            std::cmp::Ordering::Less if trusted.epoch() <= last => {
                Committee::new(self.first.spec()).map_err(|_| ProofError::Malformed)?
            }
            _ => return Err(untrusted),
        };
        for end in &self.epochs {
            committee = end.verify_end(&committee, Scheme::Ed25519)?;
            if committee.epoch() == trusted.epoch() {
                // Anyone can make up what comes before, and with it names and addresses for this id.
                committee =
                    (committee.id() == trusted.id()).then(|| trusted.clone()).ok_or(untrusted)?;
            }
        }
        let verifier = &mut Verifier::new(committee.clone(), Scheme::Ed25519, None);
        let fact = match &self.subject {
            Subject::Commit(proof) => Fact::Committed(proof.verify(verifier)?.clone()),
            Subject::Result(proof) => Fact::Certified(proof.verify(verifier)?.without_committee()),
        };
        Ok(Proven { fact, committee })
    }
}
