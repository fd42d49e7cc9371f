//! What can be submitted to a shard, and why it may be refused.

use borsh::{BorshDeserialize, BorshSerialize};
use rota::shards::{PlanError, SendError};
use rota::{
    BoxError, CommitteeSpec, Digest, NamingError, PublicKey, Shard, Signature, Signer, Timestamp,
};

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub enum Request {
    Payment(Signed<Payment>),
    /// The governor's.
    Edict(Signed<Edict>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Asset {
    Gold,
    Silver,
}

#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Sum(pub u64, pub Asset);

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Payment {
    /// How many payments the signer has made before.
    pub nonce: u64,
    /// In gold, for the block's proposer. A higher one is ordered sooner.
    pub fee: u64,
    /// What leaves the signer's account besides.
    pub sum: Sum,
    pub purpose: Purpose,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub enum Purpose {
    Transfer(PublicKey),
    /// The taker has signed the terms.
    Swap(Signed<Swap>),
    /// The gold adds to the weight of a validator of the signer's shard for this many seconds.
    Stake(PublicKey, u32),
}

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Swap {
    pub maker: PublicKey,
    /// The maker's. So the taker's signature counts only once too.
    pub nonce: u64,
    pub gives: Sum,
    pub takes: Sum,
    /// By the clock of the taker's shard.
    pub expires: Timestamp,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Edict {
    pub shard: Shard,
    /// How many edicts that shard has obeyed before.
    pub nonce: u64,
    pub action: Action,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub enum Action {
    /// The accounts whose keys begin with a byte in this range go to a new shard.
    Split([u8; 2], CommitteeSpec),
    MergeInto(Shard),
    /// Ends a split or a merge that waits.
    CallOff,
    /// Its weights are those before any stakes.
    Handover(CommitteeSpec),
}

/// Its signature covers the network's name and the kind of the body, so it counts for no other.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Signed<T> {
    pub body: T,
    pub signer: PublicKey,
    signature: Signature,
}

pub trait Signable: BorshSerialize + Sized {
    const KIND: &str;

    fn digest(&self, network: &str) -> Digest {
        Digest::of(Self::KIND, &(network, self))
    }

    fn sign(self, network: &str, key: &impl Signer) -> Result<Signed<Self>, BoxError> {
        let signature = key.sign(&self.digest(network).0)?;
        Ok(Signed { body: self, signer: key.public_key(), signature })
    }
}

impl Signable for Payment {
    const KIND: &str = "ledger payment";
}

impl Signable for Swap {
    const KIND: &str = "ledger swap";
}

impl Signable for Edict {
    const KIND: &str = "ledger edict";
}

impl<T: Signable> Signed<T> {
    pub fn verify(&self, network: &str) -> Result<(), Refusal> {
        let holds = self.signer.verifies(&self.body.digest(network).0, &self.signature);
        holds.then_some(()).ok_or(Refusal::Signature)
    }
}

impl Request {
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        borsh::from_slice(bytes).map_err(|_| Refusal::Malformed)
    }

    /// Takes any bytes, and checks all that does not depend on the state.
    pub fn verified(bytes: &[u8], network: &str) -> Result<Self, Refusal> {
        let request = Self::parse(bytes)?;
        match &request {
            Self::Edict(signed) => signed.verify(network)?,
            Self::Payment(
                signed @ Signed { body: Payment { nonce, sum, purpose, .. }, signer, .. },
            ) => {
                signed.verify(network)?;
                if let Purpose::Swap(terms @ Signed { body: swap, .. }) = purpose {
                    terms.verify(network)?;
                    let is_agreed = (swap.maker, swap.nonce, swap.gives) == (*signer, *nonce, *sum);
                    is_agreed.then_some(()).ok_or(Refusal::Signature)?;
                }
            }
        }
        Ok(request)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it is not a request of this ledger")]
    Malformed,
    #[error("the signature is false")]
    Signature,
    #[error("it belongs in shard {0}")]
    WrongShard(Shard),
    #[error("the next nonce is {0}")]
    Nonce(u64),
    #[error("the amount must be from 1 to the balance after the fee, which is {0}")]
    Amount(u64),
    #[error("the fee is more than the gold in the account")]
    Fee,
    #[error("a stake must be gold, on a validator of this shard that has not been slashed")]
    Stake,
    #[error("the shard has as many stakes as it takes")]
    Stakes,
    #[error("only the governor issues edicts")]
    NotGovernor,
    #[error("the range is empty, or is not all this shard's")]
    Range,
    #[error(transparent)]
    Send(#[from] SendError),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Naming(#[from] NamingError),
}
