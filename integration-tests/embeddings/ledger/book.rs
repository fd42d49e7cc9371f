//! One shard's state, and the rules for its clients' requests.

use std::collections::{BTreeMap, BTreeSet};

use borsh::{BorshDeserialize, BorshSerialize};
use rota::shards::ShardContext;
use rota::{PublicKey, Shard};

use crate::crossing::{Order, Owners};
use crate::transaction::*;

/// What every validator of every shard starts from.
pub struct Opening {
    pub network: String,
    /// They divide the keys evenly.
    pub shards: Vec<Shard>,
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
    governor: PublicKey,
    pub edicts: u64,
    pub owners: Owners,
    /// The range that goes to a child, once that is ready.
    pub splitting: Option<[u8; 2]>,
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
    /// A shard that is founded later starts with no accounts.
    pub fn new(opening: &Opening, shard: Shard) -> Self {
        let owners = Owners::even(&opening.shards);
        let own = opening.balances.iter().filter(|(key, _)| owners.of(key) == shard);
        let accounts: BTreeMap<_, _> =
            own.map(|(key, &balances)| (*key, Account { balances, nonce: 0 })).collect();
        let (network, governor) = (opening.network.clone(), opening.governor);
        let head =
            Head { shard, network, governor, edicts: 0, owners, splitting: None, unsent: vec![] };
        Self { head, changed: accounts.keys().copied().collect(), accounts }
    }

    /// Takes any bytes, since a faulty validator can get any ordered.
    pub fn check(&self, bytes: &[u8]) -> Result<Request, Refusal> {
        let request = borsh::from_slice(bytes).map_err(|_| Refusal::Malformed)?;
        let Head { shard, network, governor, edicts, .. } = &self.head;
        match &request {
            Request::Transfer(signed @ Signed { body: Transfer { nonce, sum, .. }, .. }) => {
                signed.verify(network)?;
                self.check_debit(&signed.signer, *nonce, *sum)?;
            }
            Request::Swap(signed) => {
                let Swap { maker, nonce, gives, .. } = signed.body.body;
                signed.verify(network).and_then(|()| signed.body.verify(network))?;
                (signed.signer == maker).then_some(()).ok_or(Refusal::Signature)?;
                self.check_debit(&maker, nonce, gives)?;
            }
            Request::Edict(signed) if signed.signer != *governor => Err(Refusal::NotGovernor)?,
            Request::Edict(signed) if signed.body.shard != *shard => {
                Err(Refusal::WrongShard(signed.body.shard))?
            }
            Request::Edict(signed) if signed.body.nonce != *edicts => Err(Refusal::Nonce(*edicts))?,
            Request::Edict(signed) => signed.verify(network)?,
        }
        Ok(request)
    }

    fn check_debit(&self, payer: &PublicKey, nonce: u64, sum: Sum) -> Result<(), Refusal> {
        let (owner, next) =
            (self.head.owners.of(payer), self.accounts.get(payer).map_or(0, |it| it.nonce));
        if owner != self.head.shard {
            Err(Refusal::WrongShard(owner))
        } else if nonce != next {
            Err(Refusal::Nonce(next))
        } else if !(1..=self.balance(payer, sum.1)).contains(&sum.0) {
            Err(Refusal::Amount(self.balance(payer, sum.1)))
        } else {
            Ok(())
        }
    }

    /// Carries out a request that has just passed [`check`](Self::check), and gives the reply.
    pub fn perform(
        &mut self,
        request: Request,
        context: &mut ShardContext<'_>,
    ) -> Result<String, Refusal> {
        let (payer, sum, order) = match request {
            Request::Transfer(Signed { body: Transfer { to, sum, .. }, signer, .. }) => {
                (signer, sum, Order::Pay(to, sum))
            }
            Request::Swap(Signed { body: Signed { body: swap, signer: taker, .. }, .. }) => {
                (swap.maker, swap.gives, Order::Exchange(taker, swap))
            }
            Request::Edict(edict) => return self.obey(edict.body.action, context),
        };
        // The debit comes first, so that a swap with oneself cannot spend the same money twice.
        self.debit(payer, sum);
        if let Err(refusal) = self.dispatch(&order, context) {
            self.credit(payer, sum);
            return Err(refusal.into());
        }
        self.account(payer).nonce += 1;
        Ok("done".into())
    }

    fn obey(&mut self, action: Action, context: &mut ShardContext<'_>) -> Result<String, Refusal> {
        let mut reply = "done".to_owned();
        match action {
            Action::Split(range @ [first, last], spec) => {
                let is_own = |byte| self.head.owners.of(&PublicKey([byte; 32])) == self.head.shard;
                (first <= last && (first..=last).all(is_own))
                    .then_some(())
                    .ok_or(Refusal::Range)?;
                reply = format!("shard {}", context.found(spec)?);
                self.head.splitting = Some(range);
            }
            Action::MergeInto(heir) => context.close_into(heir)?,
            Action::CallOff => (_, self.head.splitting) = (context.call_off(), None),
            Action::Handover(spec) => context.name_next_committee(spec)?,
        }
        self.head.edicts += 1;
        Ok(reply)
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
