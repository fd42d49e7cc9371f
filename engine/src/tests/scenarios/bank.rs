//! An application with a policy: senders number their payments, and offer fees.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use borsh::{BorshDeserialize, BorshSerialize};

use super::Run;
use crate::api::{Application, Applied, CommittedBlock, Context, Policy, Priority};
use crate::committee::Committee;
use crate::primitives::{BoxError, Digest, Height, Transaction, Transactions, encode};
use crate::sim::{Setup, Simulation};

pub const BLOCK_COST: u64 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Payment {
    pub sender: u32,
    pub number: u64,
    pub fee: u64,
    pub cost: u64,
    /// It is valid only until this sender has paid.
    pub unless: Option<u32>,
}

impl Payment {
    pub fn new(sender: u32, number: u64, fee: u64) -> Self {
        Self { sender, number, fee, cost: 5, unless: None }
    }

    pub fn alone(self) -> Transactions {
        Transactions::new([&encode(&self)[..]]).unwrap()
    }

    pub fn id(self) -> Digest {
        Accounts::default().id(encode(&self)[..].into())
    }

    fn read(transaction: Transaction<'_>) -> Result<Self, String> {
        Self::deserialize(&mut { transaction.bytes }).map_err(|_| "it is no payment".into())
    }
}

/// Each sender's next number.
#[derive(Default)]
pub struct Accounts(Mutex<BTreeMap<u32, u64>>);

impl Policy for Accounts {
    fn check(&self, transaction: Transaction<'_>) -> Result<Priority, String> {
        let (Payment { sender, number, fee, unless, .. }, all) =
            (Payment::read(transaction)?, self.0.lock().unwrap());
        match all.get(&sender).copied().unwrap_or(0) {
            next if number < next => Err("its number is used".into()),
            _ if unless.is_some_and(|other| all.contains_key(&other)) => Err("too late".into()),
            next => Ok(Priority::new(fee).in_sequence(Digest::of("sender", &sender), number, next)),
        }
    }

    fn cost(&self, transaction: Transaction<'_>) -> u64 {
        Payment::read(transaction).map_or(0, |payment| payment.cost)
    }

    fn max_block_cost(&self, _: &Committee) -> u64 {
        BLOCK_COST
    }

    fn is_final(&self, reply: &[u8]) -> bool {
        reply != b"early"
    }
}

#[derive(Default)]
pub struct Bank {
    height: Height,
    accounts: Arc<Accounts>,
    /// All that was ordered, valid or not.
    pub ordered: Vec<(Height, Payment)>,
}

impl Bank {
    pub(super) fn run(setup: Setup) -> Run<Self> {
        Run::of(Simulation::signing_as_set(setup, Self::default).unwrap())
    }

    pub fn copies(&self, payment: Payment) -> usize {
        self.ordered.iter().filter(|(_, one)| *one == payment).count()
    }
}

impl Application for Bank {
    fn last_applied(&self) -> (Height, Digest) {
        (self.height, Digest::of("bank", &*self.accounts.0.lock().unwrap()))
    }

    fn apply(&mut self, block: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
        let mut applied = Applied::default();
        self.height = block.summary.height;
        for (place, transaction) in block.transactions().enumerate() {
            let Ok(payment) = Payment::read(transaction) else { continue };
            self.ordered.push((self.height, payment));
            let mut all = self.accounts.0.lock().unwrap();
            let next = all.entry(payment.sender).or_default();
            let reply = match payment.number.cmp(next) {
                std::cmp::Ordering::Less => "used",
                std::cmp::Ordering::Equal => "paid",
                std::cmp::Ordering::Greater => "early",
            };
            *next += u64::from(reply == "paid");
            if block.local.contains(&place) {
                applied.replies.insert(place, reply.into());
            }
        }
        Ok(Applied { root: self.last_applied().1, ..applied })
    }

    fn policy(&self) -> Option<Arc<dyn Policy>> {
        Some(self.accounts.clone())
    }
}
