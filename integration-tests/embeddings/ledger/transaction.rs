//! What can be submitted to a shard, and why it may be refused.

use borsh::{BorshDeserialize, BorshSerialize};
use rota::{
    BoxError, CommitteeSpec, Digest, NamingError, ProofError, PublicKey, Shard, Signature, Signer,
};

use crate::merkle::Path;

pub const SHARDS: [Shard; 3] = [Shard(0), Shard(1), Shard(2)];

/// The shard that keeps an account.
pub fn shard_of(account: &PublicKey) -> Shard {
    SHARDS[usize::from(account.0[0]) % SHARDS.len()]
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub enum Request {
    Transfer(Signed<Transfer>),
    /// It needs no signature: the proof speaks for it, whoever brings it.
    Credit(Delivery),
    /// The governor names the shard's next committee.
    Handover(Signed<CommitteeSpec>),
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Transfer {
    /// So that it counts in no other ledger.
    pub network: String,
    /// How many transfers the signer has made before.
    pub nonce: u64,
    pub payment: Payment,
}

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Payment {
    pub to: PublicKey,
    pub amount: u64,
}

/// A run of the payments from one shard to another, which are numbered from 0.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Page {
    pub from: Shard,
    pub to: Shard,
    pub first: u64,
    pub payments: Vec<Payment>,
}

impl Page {
    pub fn digest(&self) -> Digest {
        Digest::of("ledger page", self)
    }
}

/// A page, its path to the sending shard's root, and the proof that this root was certified.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Delivery {
    pub page: Page,
    pub path: Path,
    pub proof: Vec<u8>,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Signed<T> {
    pub body: T,
    pub signer: PublicKey,
    signature: Signature,
}

impl<T: BorshSerialize> Signed<T> {
    pub fn new(kind: &str, body: T, key: &impl Signer) -> Result<Self, BoxError> {
        let signature = key.sign(&Digest::of(kind, &body).0)?;
        Ok(Self { body, signer: key.public_key(), signature })
    }

    pub fn verify(&self, kind: &str) -> Result<(), Refusal> {
        let holds = self.signer.verifies(&Digest::of(kind, &self.body).0, &self.signature);
        holds.then_some(()).ok_or(Refusal::Signature)
    }
}

// The kinds of signed things. A signature of one never passes for the other.
pub const TRANSFER: &str = "ledger transfer";
pub const HANDOVER: &str = "ledger handover";

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it is not a request of this ledger")]
    Malformed,
    #[error("the signature is false")]
    Signature,
    #[error("it belongs in shard {0}")]
    WrongShard(Shard),
    #[error("the account's next nonce is {0}")]
    Nonce(u64),
    #[error("the amount must be from 1 to the balance, which is {0}")]
    Amount(u64),
    #[error("the proof fails: {0}")]
    Proof(#[from] ProofError),
    #[error("the proof is not of these payments")]
    Unproven,
    #[error("the payments before these have not arrived")]
    Gap,
    #[error("these payments have been credited already")]
    Repeat,
    #[error("only the governor names committees")]
    NotGovernor,
    #[error(transparent)]
    Naming(#[from] NamingError),
}
