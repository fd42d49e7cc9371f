//! One shard's state and rules. Nothing here depends on the node that runs it.

use std::collections::BTreeMap;

use borsh::BorshSerialize;
use rota::{Committee, CommitteeSpec, Context, Digest, Fact, Proof, PublicKey, Shard};

use crate::merkle::{self, Path};
use crate::transaction::*;

/// The payments in a page. It bounds a delivery, however far behind the receiver is.
const PAGE: usize = 64;

/// What every validator of every shard starts from.
pub struct Genesis {
    pub committees: Vec<Committee>,
    pub governor: PublicKey,
    pub balances: BTreeMap<PublicKey, u64>,
}

#[derive(Clone)]
pub struct State {
    pub shard: Shard,
    network: String,
    governor: PublicKey,
    pub accounts: BTreeMap<PublicKey, Account>,
    pub neighbours: BTreeMap<Shard, Neighbour>,
}

#[derive(Clone, Copy, Default, BorshSerialize)]
pub struct Account {
    pub balance: u64,
    pub nonce: u64,
}

/// The dealings with another shard.
#[derive(Clone)]
pub struct Neighbour {
    /// Every payment to it, in order.
    pub sent: Vec<Payment>,
    /// How many of its payments have been credited here. This is what makes it exactly once.
    pub received: u64,
    /// Its latest committee that a proof has shown.
    pub trusted: Committee,
}

/// What a request that passed [`State::check`] does.
pub enum Effect {
    Debit(PublicKey, Payment),
    Credit(Committee, Vec<Payment>),
    Name(CommitteeSpec),
}

impl State {
    pub fn new(genesis: &Genesis, own: &Committee) -> Self {
        let CommitteeSpec { shard, network, .. } = own.spec().clone();
        let accounts = genesis.balances.iter().filter(|(key, _)| shard_of(key) == shard);
        let accounts = accounts.map(|(key, &balance)| (*key, Account { balance, nonce: 0 }));
        let others = genesis.committees.iter().filter(|other| other.spec().shard != shard);
        let neighbours = others.map(|other| {
            (other.spec().shard, Neighbour { sent: vec![], received: 0, trusted: other.clone() })
        });
        let (accounts, neighbours) = (accounts.collect(), neighbours.collect());
        Self { shard, network, governor: genesis.governor, accounts, neighbours }
    }

    /// Takes any bytes, since a faulty validator can get any ordered.
    pub fn check(&self, bytes: &[u8]) -> Result<Effect, Refusal> {
        match borsh::from_slice(bytes).map_err(|_| Refusal::Malformed)? {
            Request::Transfer(transfer) => self.check_transfer(&transfer),
            Request::Credit(delivery) => self.check_delivery(&delivery),
            Request::Handover(spec) if spec.signer != self.governor => Err(Refusal::NotGovernor),
            Request::Handover(spec) => spec.verify(HANDOVER).map(|()| Effect::Name(spec.body)),
        }
    }

    fn check_transfer(&self, signed: &Signed<Transfer>) -> Result<Effect, Refusal> {
        let Signed { body: Transfer { network, nonce, payment }, signer, .. } = signed;
        signed.verify(TRANSFER)?;
        let account = self.accounts.get(signer).copied().unwrap_or_default();
        if *network != self.network {
            Err(Refusal::Malformed)
        } else if shard_of(signer) != self.shard {
            Err(Refusal::WrongShard(shard_of(signer)))
        } else if *nonce != account.nonce {
            Err(Refusal::Nonce(account.nonce))
        } else if !(1..=account.balance).contains(&payment.amount) {
            Err(Refusal::Amount(account.balance))
        } else {
            Ok(Effect::Debit(*signer, *payment))
        }
    }

    fn check_delivery(&self, Delivery { page, path, proof }: &Delivery) -> Result<Effect, Refusal> {
        if page.to != self.shard {
            return Err(Refusal::WrongShard(page.to));
        }
        let source = self.neighbours.get(&page.from).ok_or(Refusal::Malformed)?;
        let proven = Proof::from_bytes(proof)?.verify(&source.trusted)?;
        let root = merkle::climb(page.digest(), path);
        if !matches!(proven.fact, Fact::Certified(result) if result.root == root) {
            return Err(Refusal::Unproven);
        }
        let known = source.received.checked_sub(page.first).ok_or(Refusal::Gap)?;
        let new: Vec<_> = page.payments.iter().skip(known as usize).copied().collect();
        if new.is_empty() && proven.committee.epoch() == source.trusted.epoch() {
            return Err(Refusal::Repeat);
        }
        Ok(Effect::Credit(proven.committee, new))
    }

    pub fn perform(&mut self, effect: Effect, context: &mut Context<'_>) -> Result<(), Refusal> {
        match effect {
            Effect::Debit(from, payment) => {
                let account = self.accounts.entry(from).or_default();
                account.balance -= payment.amount;
                account.nonce += 1;
                match self.neighbours.get_mut(&shard_of(&payment.to)) {
                    Some(neighbour) => neighbour.sent.push(payment),
                    None => self.credit(payment),
                }
            }
            Effect::Credit(committee, payments) => {
                self.neighbours.entry(committee.spec().shard).and_modify(|source| {
                    source.received += payments.len() as u64;
                    source.trusted = committee;
                });
                payments.into_iter().for_each(|payment| self.credit(payment));
            }
            Effect::Name(spec) => context.name_next_committee(spec)?,
        }
        Ok(())
    }

    fn credit(&mut self, payment: Payment) {
        let account = self.accounts.entry(payment.to).or_default();
        // The total fits, so only a shard that has lost its honest quorum could make it overflow.
        account.balance = account.balance.saturating_add(payment.amount);
    }

    pub fn root(&self) -> Digest {
        merkle::root(&self.leaves())
    }

    /// The page with payment `number` to shard `to`, or that will have it, and its path to the root.
    pub fn open(&self, to: Shard, number: u64) -> Option<(Page, Path)> {
        let first = number - number % PAGE as u64;
        let mut pages = self.pages().enumerate();
        let (index, page) = pages.find(|(_, page)| (page.to, page.first) == (to, first))?;
        Some((page, merkle::path(&self.leaves(), index)))
    }

    /// Each outbox ends in a page that is not full, so that there is always one to carry a proof.
    fn pages(&self) -> impl Iterator<Item = Page> {
        self.neighbours.iter().flat_map(move |(&to, Neighbour { sent, .. })| {
            (0..=sent.len()).step_by(PAGE).map(move |first| {
                let payments = sent[first..].iter().take(PAGE).copied().collect();
                Page { from: self.shard, to, first: first as u64, payments }
            })
        })
    }

    /// The pages, and then one leaf for all else.
    fn leaves(&self) -> Vec<Digest> {
        // Of a committee only the id is the same on every node.
        let sources = self.neighbours.values().map(|one| (one.received, one.trusted.id()));
        let rest = (self.governor, &self.accounts, sources.collect::<Vec<_>>());
        self.pages().map(|page| page.digest()).chain([Digest::of("ledger rest", &rest)]).collect()
    }
}
