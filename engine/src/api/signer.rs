//! What the engine needs of a signer that is somewhere else.

#[cfg(feature = "driver")]
mod threaded;

use std::pin::Pin;
use std::sync::Arc;
use std::{fmt, io};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::committee::{Committee, Terms};
use crate::crypto::Statement;
use crate::primitives::{
    Digest, Epoch, Height, PublicKey, Shard, Signature, Timestamp, ValidatorIndex, View, encode,
};
use crate::types::{BatchRef, BlockRef, Position};

#[cfg(feature = "driver")]
pub use threaded::ThreadedSigner;

/// Signs for a validator, and is told what it signs, so that it can refuse to sign twice.
pub trait AsyncSigner: Send + Sync + 'static {
    /// The key that the committee lists for this validator.
    fn public_key(&self) -> PublicKey;

    /// The deterministic Ed25519 signature (RFC 8032) of [`SignRequest::message`].
    ///
    /// It must not block the thread. A request whose future is dropped may be signed all the same.
    fn sign(&self, request: SignRequest) -> Signing<'_>;
}

/// The answer of an [`AsyncSigner`].
pub type Signing<'a> = Pin<Box<dyn Future<Output = Result<Signature, SignError>> + Send + 'a>>;

/// Why an [`AsyncSigner`] gave no signature.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum SignError {
    /// The request breaks the signer's rules, and asking again will not help.
    #[error("the signer refuses: {0}")]
    Refused(String) = 0,
    /// The signer gave no verdict. It may have recorded the request, which is safe to make again.
    #[error("the signer is unavailable: {0}")]
    Unavailable(String) = 1,
}

/// Something to sign. Its borsh encoding is stable, and later releases only add variants.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
#[non_exhaustive]
pub enum SignRequest {
    /// A message of the protocol.
    Consensus(Scope, Subject) = 0,
    /// Lets another key stand for the validator in handshakes with peers, and in nothing else.
    SessionKey {
        /// The other key.
        key: PublicKey,
        /// When peers stop believing it. A signer should refuse a time that is more than
        /// [`MAX_SESSION_MILLIS`](Self::MAX_SESSION_MILLIS) ahead.
        expires: Timestamp,
    } = 1,
    /// A fixed text whose signature is a secret that outlives the process. With it a restarted
    /// node ends its peers' old connections at once.
    ResetSecret = 2,
    /// Something that the application has its validator say, such as that it approves a committee. The
    /// engine never asks for this.
    Application {
        /// What kind of statement it is.
        purpose: String,
        /// The bytes that are signed behind the purpose.
        content: Vec<u8>,
    } = 3,
    /// The root of what a block of this committee's shard has sent to other shards. A validator
    /// signs many, and no two of them are evidence against it.
    Mail(Scope, Digest) = 4,
}

impl SignRequest {
    /// The day for which a session key is certified, and an hour for clocks that differ.
    pub const MAX_SESSION_MILLIS: u64 = 25 * 3_600_000;

    /// The bytes to sign. Those of one kind of request are never those of another.
    pub fn message(&self) -> Vec<u8> {
        // Where the texts go on after "rota", a message of the protocol has a hash.
        match self {
            Self::Consensus(scope, subject) => {
                encode(&(b"rota", scope.committee_id(), subject.statement()))
            }
            Self::SessionKey { key, expires } => {
                encode(&(b"rota transport: a session key for links to peers", key, expires))
            }
            Self::ResetSecret => b"rota transport: the secret behind QUIC stateless resets".into(),
            // It begins with a length, and "rota" would be one of over a gigabyte.
            Self::Application { purpose, content } => [&encode(purpose)[..], content].concat(),
            Self::Mail(scope, root) => Self::mail_message(scope.committee_id(), *root),
        }
    }

    /// The [`message`](Self::message) of a request for [`Mail`](Self::Mail), for a verifier that has
    /// the committee's id.
    pub fn mail_message(committee_id: Digest, root: Digest) -> Vec<u8> {
        encode(&(b"rota shards: the root of a block's mail, format 1", committee_id, root))
    }
}

/// The committee in which a signature counts. Cloning it is cheap.
///
/// It is encoded as all that the committee's id covers, and the id is computed from that. So no
/// request can name one network, shard or epoch and get a signature that counts in another.
#[derive(Clone, PartialEq, Eq)]
pub struct Scope(Arc<Derived>);

#[derive(PartialEq, Eq)]
struct Derived {
    terms: Terms,
    id: Digest,
    network: String,
    shard: Shard,
}

impl Scope {
    /// That of `committee`. Make it once for an epoch, since it hashes the list of members.
    pub fn of(committee: &Committee) -> Self {
        Self::new(Terms::of(committee.spec()))
    }

    fn new(terms: Terms) -> Self {
        let spec = terms.spec();
        Self(Arc::new(Derived { id: terms.id(), terms, network: spec.network, shard: spec.shard }))
    }

    /// The network's name.
    pub fn network(&self) -> &str {
        &self.0.network
    }

    /// Which of the network's chains.
    pub fn shard(&self) -> Shard {
        self.0.shard
    }

    /// Which term of that chain.
    pub fn epoch(&self) -> Epoch {
        self.0.terms.epoch
    }

    /// The same as [`Committee::id`].
    pub fn committee_id(&self) -> Digest {
        self.0.id
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "epoch {} of shard {} of {:?}", self.epoch(), self.shard(), self.network())
    }
}

impl BorshSerialize for Scope {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        self.0.terms.serialize(writer)
    }
}

impl BorshDeserialize for Scope {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        Terms::deserialize_reader(reader).map(Self::new)
    }
}

/// What a validator says in the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
#[non_exhaustive]
pub enum Subject {
    /// It proposes this block. Two for one view are evidence against it.
    Proposal(BlockRef) = 0,
    /// It votes for a block. Two for one view are evidence against it.
    ///
    /// The signature covers only `block`. With the rest, which it takes on trust, a signer can hold
    /// all the honest nodes that share it to S2 and S3 together.
    Vote {
        /// The block.
        block: BlockRef,
        /// The view of the block's last certificate, a QC or a TC.
        entry: View,
        /// The view of the block's parent.
        justify: View,
    } = 1,
    /// It gives up on a view.
    NewView {
        /// That view.
        view: View,
        /// The view of its highest QC.
        qc_view: View,
    } = 2,
    /// It took these transactions from its clients. One place in its stream has one batch.
    Batch {
        /// Its own place in the committee.
        author: ValidatorIndex,
        /// A higher one starts the sequence again.
        incarnation: u64,
        /// The batch's number in the incarnation.
        sequence: u64,
        /// The batch's hash.
        digest: Digest,
        /// How many transactions it has.
        count: u32,
        /// Their size.
        bytes: u32,
    } = 3,
    /// It took the snapshot of this height and hash.
    Snapshot(Height, Digest) = 4,
    /// It proposes this block before the parent is certified. A view may have one of these beside
    /// one ordinary proposal.
    EarlyProposal(BlockRef) = 5,
}

impl Subject {
    /// The view that it is for, if it is for one.
    pub fn view(&self) -> Option<View> {
        match *self {
            Self::Proposal(block) | Self::EarlyProposal(block) | Self::Vote { block, .. } => {
                Some(block.view)
            }
            Self::NewView { view, .. } => Some(view),
            Self::Batch { .. } | Self::Snapshot(..) => None,
        }
    }

    pub(crate) fn statement(self) -> Statement {
        match self {
            Self::Proposal(block) => Statement::Proposal(block),
            Self::Vote { block, .. } => Statement::Vote(block),
            Self::NewView { view, qc_view } => Statement::NewView { view, qc_view },
            Self::Batch { author, incarnation, sequence, digest, count, bytes } => {
                let position = Position { incarnation, sequence };
                Statement::Batch(BatchRef { author, position, digest, count, bytes })
            }
            Self::Snapshot(height, hash) => Statement::Snapshot(height, hash),
            Self::EarlyProposal(block) => Statement::EarlyProposal(block),
        }
    }
}

#[cfg(test)]
mod tests;
