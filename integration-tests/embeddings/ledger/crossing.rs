//! All that the ledger does across shards: payments, swaps, splits and merges.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use rota::shards::{Mail, SendError, ShardContext};
use rota::{CommitteeSpec, PublicKey, Shard};

use crate::book::{Account, Book};
use crate::staking::Staking;
use crate::transaction::{Sum, Swap};

/// Money on its way to an account. No account is ever locked.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub enum Order {
    Pay(PublicKey, Sum),
    /// The maker's side of a swap. The taker's shard pays both sides, or pays this back.
    Exchange(PublicKey, Swap),
}

/// For each first byte of a key, how often its accounts have moved and where to. It may be out of
/// date, but the shard that it names knows the next.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Owners([(u32, Shard); 256]);

impl Owners {
    pub fn even(shards: &[Shard]) -> Self {
        Self(std::array::from_fn(|byte| (0, shards[byte * shards.len() / 256])))
    }

    pub fn of(&self, account: &PublicKey) -> Shard {
        self.0[usize::from(account.0[0])].1
    }
}

/// What a child or an heir gets.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Estate {
    owners: Owners,
    accounts: BTreeMap<PublicKey, Account>,
    unsent: Vec<Order>,
    /// A child's.
    roster: Option<CommitteeSpec>,
}

impl Book {
    /// Carries out `order` if its account is here, and otherwise sends it on.
    pub fn dispatch(
        &mut self,
        order: &Order,
        context: &mut ShardContext<'_>,
    ) -> Result<(), SendError> {
        let (Order::Pay(account, _) | Order::Exchange(account, _)) = order;
        let owner = self.head.owners.of(account);
        if owner != self.head.shard {
            return context.send(context.resolve(owner), borsh::to_vec(order).unwrap_or_default());
        }
        match *order {
            Order::Pay(to, sum) => self.credit(to, sum),
            Order::Exchange(taker, Swap { maker, gives, takes, expires, .. }) => {
                if context.block().timestamp > expires || self.balance(&taker, takes.1) < takes.0 {
                    self.deliver([Order::Pay(maker, gives)], context);
                } else {
                    self.debit(taker, takes);
                    self.deliver([Order::Pay(taker, gives), Order::Pay(maker, takes)], context);
                }
            }
        }
        Ok(())
    }

    /// For orders that no client can be refused any more.
    pub fn deliver(
        &mut self,
        orders: impl IntoIterator<Item = Order>,
        context: &mut ShardContext<'_>,
    ) {
        for order in orders {
            if self.dispatch(&order, context).is_err() {
                self.head.unsent.push(order);
            }
        }
    }

    pub fn resend(&mut self, context: &mut ShardContext<'_>) {
        let unsent = std::mem::take(&mut self.head.unsent);
        self.deliver(unsent, context);
    }

    pub fn receive(&mut self, mail: Mail<'_>, context: &mut ShardContext<'_>) {
        match mail {
            Mail::Message { bytes, .. } | Mail::Returned { bytes, .. } => {
                self.deliver(borsh::from_slice(bytes), context);
            }
            Mail::State { bytes, .. } => {
                let Ok(Estate { owners, accounts, unsent, roster }) = borsh::from_slice(bytes)
                else {
                    return;
                };
                roster.into_iter().for_each(|roster| self.head.staking = Staking::new(roster));
                self.head
                    .owners
                    .0
                    .iter_mut()
                    .zip(owners.0)
                    .for_each(|(own, new)| *own = new.max(*own));
                accounts.into_iter().for_each(|(key, account)| *self.account(key) = account);
                self.deliver(unsent, context);
            }
            Mail::HandedOver { to } => {
                let Estate { owners, accounts, roster, .. } = self.estate(to);
                self.accounts.retain(|key, _| !accounts.contains_key(key));
                self.changed.extend(accounts.into_keys());
                if roster.is_none() {
                    self.head.unsent.clear();
                    self.head.staking.clear();
                }
                (self.head.owners, self.head.splitting) = (owners, None);
            }
            Mail::Room { .. } => self.resend(context),
            Mail::CalledOff { .. } => self.head.splitting = None,
            _ => {}
        }
    }

    /// The range that is being split off, or else everything. Stakes stay in a split, and go back to
    /// their owners in a merge.
    pub fn estate(&self, to: Shard) -> Estate {
        let (mut owners, (range, roster)) =
            (self.head.owners.clone(), self.head.splitting.clone().unzip());
        let [first, last] = range.unwrap_or([0, 255]);
        let moving =
            owners.0[first.into()..=last.into()].iter_mut().filter(|it| it.1 == self.head.shard);
        moving.for_each(|owner| *owner = (owner.0.saturating_add(1), to));
        let accounts = self.accounts.iter().filter(|(key, _)| owners.of(key) == to);
        let accounts = accounts.map(|(key, account)| (*key, *account)).collect();
        let unsent = self.head.unsent.iter().cloned().chain(self.head.staking.refunds());
        Estate { owners, accounts, unsent: unsent.filter(|_| roster.is_none()).collect(), roster }
    }
}
