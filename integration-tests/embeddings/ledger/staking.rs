//! Fees, stakes that set the validators' weights, and slashing.

use std::collections::{BTreeMap, BTreeSet};

use borsh::{BorshDeserialize, BorshSerialize};
use rota::shards::ShardContext;
use rota::{CommitteeSpec, Digest, Epoch, NamingError, PublicKey, Timestamp, Weight};

use crate::crossing::Order;
use crate::transaction::{Asset, Refusal, Sum};

/// How long a stake that has ended can still be slashed. Evidence may come late.
pub const UNBONDING_MILLIS: u64 = 600_000;
const MAX_STAKES: usize = 1000;

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Stake {
    pub owner: PublicKey,
    pub validator: PublicKey,
    pub gold: u64,
    pub ends: Timestamp,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Staking {
    /// The committee before stakes and slashing. It comes from the chain, since the addresses in
    /// `ShardContext::committee` may differ between nodes.
    roster: CommitteeSpec,
    /// The committee that was named last.
    named: Digest,
    stakes: Vec<Stake>,
    pub slashed: BTreeSet<PublicKey>,
    /// What the last block's proposer has earned. It is paid in one order, not one for each fee.
    pub fees: BTreeMap<PublicKey, u64>,
}

fn pay(to: PublicKey, gold: u64) -> Order {
    Order::Pay(to, Sum(gold, Asset::Gold))
}

fn weights(spec: &CommitteeSpec) -> BTreeMap<PublicKey, Weight> {
    spec.validators.iter().map(|member| (member.key, member.weight)).collect()
}

impl Staking {
    pub fn new(roster: CommitteeSpec) -> Self {
        let (named, stakes, slashed, fees) = Default::default();
        Self { roster, named, stakes, slashed, fees }
    }

    pub fn takes(&self, validator: &PublicKey, asset: Asset) -> Result<(), Refusal> {
        let is_member =
            weights(&self.roster).contains_key(validator) && !self.slashed.contains(validator);
        (is_member && asset == Asset::Gold).then_some(()).ok_or(Refusal::Stake)?;
        (self.stakes.len() < MAX_STAKES).then_some(()).ok_or(Refusal::Stakes)
    }

    pub fn add(&mut self, stake: Stake, context: &mut ShardContext<'_>) {
        self.stakes.push(stake);
        self.reweigh(context);
    }

    /// Begins a block, and gives what is to be paid out. The `governor` gets what is slashed, since a
    /// proposer could be the offender.
    pub fn begin(&mut self, governor: PublicKey, context: &mut ShardContext<'_>) -> Vec<Order> {
        let fresh = context.block().evidence.iter().map(|it| (context.committee(), it));
        let all = fresh.chain(context.late_evidence());
        self.slashed.extend(all.map(|(committee, it)| committee.validator(it.offender).key));
        let wanted = self.reweigh(context);

        let (now, actual) = (context.block().timestamp, weights(context.committee().spec()));
        let mut orders: Vec<_> =
            std::mem::take(&mut self.fees).into_iter().map(|(to, gold)| pay(to, gold)).collect();
        self.stakes.retain(|Stake { owner, validator, gold, ends }| {
            // A stake stays for as long as the committee has weight that came from it.
            let is_free = now.0 >= ends.0.saturating_add(UNBONDING_MILLIS)
                && actual.get(validator) <= wanted.get(validator);
            let heir =
                self.slashed.contains(validator).then_some(governor).or(is_free.then_some(*owner));
            orders.extend(heir.map(|heir| pay(heir, *gold)));
            heir.is_none()
        });
        orders
    }

    /// All that it holds, for a shard that closes.
    pub fn refunds(&self) -> impl Iterator<Item = Order> {
        let fees = self.fees.iter().map(|(to, gold)| pay(*to, *gold));
        fees.chain(self.stakes.iter().map(|stake| pay(stake.owner, stake.gold)))
    }

    pub fn clear(&mut self) {
        (self.stakes, self.fees) = Default::default();
    }

    /// The gold in stakes and in fees that have yet to be paid out.
    pub fn gold(&self) -> u64 {
        self.stakes.iter().map(|stake| stake.gold).chain(self.fees.values().copied()).sum()
    }

    pub fn hand_over(
        &mut self,
        roster: CommitteeSpec,
        context: &mut ShardContext<'_>,
    ) -> Result<(), NamingError> {
        self.name(self.weighed(roster.clone(), context), context)?;
        self.roster = roster;
        Ok(())
    }

    /// Gives the weights that the stakes call for, and names a committee with them if need be.
    fn reweigh(&mut self, context: &mut ShardContext<'_>) -> BTreeMap<PublicKey, Weight> {
        let (shard, epoch) = (context.shard(), Epoch(context.committee().epoch().0 + 1));
        let roster = CommitteeSpec { shard, epoch, ..self.roster.clone() };
        let next = self.weighed(roster, context);
        let wanted = weights(&next);
        if wanted != weights(context.committee().spec()) && next.digest() != self.named {
            // While another change is under way this is refused, and a later block tries again.
            self.name(next, context).ok();
        }
        wanted
    }

    fn weighed(&self, mut spec: CommitteeSpec, context: &ShardContext<'_>) -> CommitteeSpec {
        spec.network.clone_from(&context.committee().spec().network);
        spec.validators.retain(|member| !self.slashed.contains(&member.key));
        for stake in self.stakes.iter().filter(|stake| context.block().timestamp < stake.ends) {
            if let Some(member) = spec.validators.iter_mut().find(|it| it.key == stake.validator) {
                member.weight.0 = member.weight.0.saturating_add(stake.gold);
            }
        }
        spec
    }

    fn name(
        &mut self,
        next: CommitteeSpec,
        context: &mut ShardContext<'_>,
    ) -> Result<(), NamingError> {
        let digest = next.digest();
        context.name_next_committee(next).map(|()| self.named = digest)
    }
}
