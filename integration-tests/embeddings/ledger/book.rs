//! One shard's state, and the rules for its clients' requests.

use std::collections::{BTreeMap, BTreeSet};

use borsh::{BorshDeserialize, BorshSerialize};
use rota::shards::ShardContext;
use rota::{CommitteeSpec, Digest, Priority, PublicKey, Shard, Timestamp};

use crate::crossing::{Order, Owners};
use crate::staking::{Stake, Staking};
use crate::transaction::*;

/// What every validator of every shard starts from.
pub struct Opening {
    /// The first shards, which divide the keys evenly.
    pub committees: Vec<CommitteeSpec>,
    pub governor: PublicKey,
    /// Of gold and of silver.
    pub balances: BTreeMap<PublicKey, [u64; 2]>,
}

#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub struct Account {
    pub balances: [u64; 2],
    pub nonce: u64,
}

/// All but the accounts.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Head {
    pub shard: Shard,
    pub network: String,
    pub governor: PublicKey,
    pub edicts: u64,
    pub owners: Owners,
    /// The range that goes to a child, once that is ready, and the child's committee.
    pub splitting: Option<([u8; 2], CommitteeSpec)>,
    pub staking: Staking,
    /// Money that has left an account, and waits for room in an outbox.
    pub unsent: Vec<Order>,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Book {
    pub head: Head,
    pub accounts: BTreeMap<PublicKey, Account>,
    /// The accounts that have yet to be stored.
    #[borsh(skip)]
    pub changed: BTreeSet<PublicKey>,
}

impl Book {
    /// A shard that is founded later starts with no accounts, and gets its roster with its state.
    pub fn new(opening: &Opening, shard: Shard) -> Self {
        let shards: Vec<_> = opening.committees.iter().map(|spec| spec.shard).collect();
        let (owners, place) = (Owners::even(&shards), shards.iter().position(|it| *it == shard));
        let roster = &opening.committees[place.unwrap_or(0)];
        let own = opening.balances.iter().filter(|(key, _)| owners.of(key) == shard);
        let accounts: BTreeMap<_, _> =
            own.map(|(key, &balances)| (*key, Account { balances, nonce: 0 })).collect();
        let (network, governor) = (roster.network.clone(), opening.governor);
        let (staking, unsent) = (Staking::new(roster.clone()), Vec::new());
        let head =
            Head { shard, network, governor, edicts: 0, owners, splitting: None, staking, unsent };
        Self { head, changed: accounts.keys().copied().collect(), accounts }
    }

    /// Whether the state allows a request, and where it stands in the queue. Unless it `must_be_due`,
    /// a payment may have a later nonce, and wait for its turn.
    pub fn check(&self, request: &Request, must_be_due: bool) -> Result<Priority, Refusal> {
        let Head { shard, governor, edicts, owners, staking, .. } = &self.head;
        let (payer, &Payment { nonce, fee, sum: Sum(amount, asset), ref purpose }) = match request {
            Request::Payment(signed) => (&signed.signer, &signed.body),
            Request::Edict(it) if it.signer != *governor => return Err(Refusal::NotGovernor),
            Request::Edict(it) if it.body.shard != *shard => {
                return Err(Refusal::WrongShard(it.body.shard));
            }
            Request::Edict(it) if it.body.nonce != *edicts => return Err(Refusal::Nonce(*edicts)),
            Request::Edict(_) => return Ok(Priority::new(u64::MAX - 1)),
        };
        let Account { mut balances, nonce: next } =
            self.accounts.get(payer).copied().unwrap_or_default();
        if owners.of(payer) != *shard {
            return Err(Refusal::WrongShard(owners.of(payer)));
        } else if nonce < next || (must_be_due && nonce > next) {
            return Err(Refusal::Nonce(next));
        }
        balances[0] = balances[0].checked_sub(fee).ok_or(Refusal::Fee)?;
        if !(1..=balances[asset as usize]).contains(&amount) {
            return Err(Refusal::Amount(balances[asset as usize]));
        } else if let Purpose::Stake(validator, _) = purpose {
            staking.takes(validator, asset)?;
        }
        Ok(Priority::new(fee).in_sequence(Digest(payer.0), nonce, next))
    }

    /// Carries out a request that is due and has just passed [`check`](Self::check), and gives the
    /// reply. Even if it fails it uses up its nonce and its fee, so that nobody can replay it.
    pub fn perform(
        &mut self,
        request: Request,
        context: &mut ShardContext<'_>,
    ) -> Result<String, Refusal> {
        let (payer, Payment { fee, sum, purpose, .. }) = match request {
            Request::Payment(signed) => (signed.signer, signed.body),
            Request::Edict(edict) => return self.obey(edict.body.action, context),
        };
        self.account(payer).nonce += 1;
        if fee > 0 {
            self.debit(payer, Sum(fee, Asset::Gold));
            let proposer = context.committee().validator(context.block().proposer).key;
            *self.head.staking.fees.entry(proposer).or_default() += fee;
        }
        // The debit comes first, so that a swap with oneself cannot spend the same money twice.
        self.debit(payer, sum);
        let order = match purpose {
            Purpose::Transfer(to) => Order::Pay(to, sum),
            Purpose::Swap(terms) => Order::Exchange(terms.signer, terms.body),
            Purpose::Stake(validator, seconds) => {
                let ends = Timestamp(context.block().timestamp.0 + u64::from(seconds) * 1000);
                self.head
                    .staking
                    .add(Stake { owner: payer, validator, gold: sum.0, ends }, context);
                return Ok("done".into());
            }
        };
        self.dispatch(&order, context).inspect_err(|_| self.credit(payer, sum))?;
        Ok("done".into())
    }

    fn obey(&mut self, action: Action, context: &mut ShardContext<'_>) -> Result<String, Refusal> {
        self.head.edicts += 1;
        match action {
            Action::Split(range @ [first, last], spec) => {
                let is_own = |byte| self.head.owners.of(&PublicKey([byte; 32])) == self.head.shard;
                (first <= last && (first..=last).all(is_own))
                    .then_some(())
                    .ok_or(Refusal::Range)?;
                let child = context.found(spec.clone())?;
                self.head.splitting = Some((range, spec));
                return Ok(format!("shard {child}"));
            }
            Action::MergeInto(heir) => context.close_into(heir)?,
            Action::CallOff => (_, self.head.splitting) = (context.call_off(), None),
            Action::Handover(spec) => self.head.staking.hand_over(spec, context)?,
        }
        Ok("done".into())
    }

    pub fn balance(&self, key: &PublicKey, asset: Asset) -> u64 {
        self.accounts.get(key).map_or(0, |account| account.balances[asset as usize])
    }

    pub fn account(&mut self, key: PublicKey) -> &mut Account {
        self.changed.insert(key);
        self.accounts.entry(key).or_default()
    }

    pub fn debit(&mut self, key: PublicKey, Sum(amount, asset): Sum) {
        self.account(key).balances[asset as usize] -= amount;
    }

    pub fn credit(&mut self, key: PublicKey, Sum(amount, asset): Sum) {
        let balance = &mut self.account(key).balances[asset as usize];
        // The total fits, so only a shard that has lost its honest quorum could make it overflow.
        *balance = balance.saturating_add(amount);
    }
}
