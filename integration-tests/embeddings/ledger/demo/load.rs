//! Clients that keep paying and swapping, and what their receipts say that the accounts must hold.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rota::{BoxError, PublicKey, SecretKey, Signer, Timestamp};
use serde_json::{Map, Value, json};

use super::validators::{NETWORK, Validators};
use crate::transaction::*;

pub const OPENING_BALANCE: u64 = 1_000_000;
/// In each group.
const ACCOUNTS: usize = 8;
/// The groups are the accounts that stay in shard 0, those that it splits off, and shard 1's.
pub const RANGES: [RangeInclusive<u8>; 3] = [0..=63, 64..=127, 128..=255];

#[derive(Clone, Default)]
pub struct Tally {
    /// For each account, its gold and silver once all has arrived, and its nonce.
    expected: Vec<([u64; 2], u64)>,
    /// For each group, its receipts and the longest time between two.
    pub rounds: [u64; 3],
    pub pauses: [Duration; 3],
    pub transfers: u64,
    pub swaps: u64,
    /// The swaps that ask for more than the taker has.
    pub refunds: u64,
    pub fees: u64,
}

pub struct Load {
    keys: Vec<SecretKey>,
    tally: Mutex<Tally>,
    pub is_over: AtomicBool,
}

impl Load {
    pub fn new() -> Self {
        let all = || (0..=u8::MAX).map(|seed| SecretKey::from_seed([seed; 32]));
        let group = |range: RangeInclusive<u8>| {
            all().filter(move |key| range.contains(&key.public_key().0[0])).take(ACCOUNTS)
        };
        let mut keys: Vec<_> = RANGES.into_iter().flat_map(group).collect();
        // The last account is in no group, and stakes.
        keys.extend(all().rev().find(|key| RANGES[0].contains(&key.public_key().0[0])));
        let expected = vec![([OPENING_BALANCE; 2], 0); keys.len()];
        Self { keys, tally: Tally { expected, ..Tally::default() }.into(), is_over: false.into() }
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().expect("nothing panics under this lock")
    }

    pub fn balances(&self) -> Value {
        let opening = |key: &SecretKey| {
            (key.public_key().to_string(), json!([OPENING_BALANCE, OPENING_BALANCE]))
        };
        Value::Object(self.keys.iter().map(opening).collect())
    }

    /// As a validator shows them.
    pub fn accounts(&self) -> Map<String, Value> {
        let accounts = self.keys.iter().zip(self.tally().expected.clone());
        let shown = |(key, (balances, nonce)): (&SecretKey, ([u64; 2], u64))| {
            (key.public_key().to_string(), json!({ "balances": balances, "nonce": nonce }))
        };
        accounts.map(shown).collect()
    }

    /// Stakes `gold` on a validator of shard 0 for an hour, and gives the outcome.
    pub fn stake(
        &self,
        gold: u64,
        on: PublicKey,
        validators: &Validators,
    ) -> Result<Value, BoxError> {
        let (staker, purpose) = (self.keys.len() - 1, Purpose::Stake(on, 3600));
        let payment = Payment { nonce: 0, fee: 0, sum: Sum(gold, Asset::Gold), purpose };
        self.tally().expected[staker].0[0] -= gold;
        self.tally().expected[staker].1 += 1;
        Ok(validators.pay(0, vec![payment.sign(NETWORK, &self.keys[staker])?])?[0].clone())
    }

    /// Sends a request for each account of `group` at a time.
    pub fn run(&self, group: usize, validators: &Validators, host: usize) -> Result<(), BoxError> {
        let accounts = group * ACCOUNTS..(group + 1) * ACCOUNTS;
        let mut last = Instant::now();
        while !self.is_over.load(Relaxed) {
            let plan =
                |from: usize| Plan::new(from, self.tally().expected[from].1, self.keys.len());
            let plans: Vec<_> = accounts.clone().map(plan).collect();
            let payments = plans.iter().map(|plan| plan.payment(&self.keys));
            let replies = validators.pay(host, payments.collect::<Result<_, _>>()?)?;
            let done = plans.iter().enumerate().filter(|(place, _)| replies[place] == "done");
            if done.map(|(_, plan)| plan.enter(&mut self.tally())).count() == 0 {
                std::thread::sleep(Duration::from_millis(10));
                continue;
            }
            let mut tally = self.tally();
            tally.rounds[group] += 1;
            tally.pauses[group] = tally.pauses[group].max(last.elapsed());
            last = Instant::now();
        }
        Ok(())
    }
}

struct Plan {
    from: usize,
    nonce: u64,
    to: usize,
    gold: u64,
    fee: u64,
    /// What it asks in return, if it is a swap.
    silver: Option<u64>,
}

impl Plan {
    fn new(from: usize, nonce: u64, accounts: usize) -> Self {
        let number = from as u64 * 31 + nonce * 7;
        let silver = [Some(u64::MAX), Some(1 + number % 5), None, None][number as usize % 4];
        Self {
            from,
            nonce,
            to: number as usize / 4 % accounts,
            gold: 1 + number % 9,
            fee: number % 3,
            silver,
        }
    }

    fn payment(&self, keys: &[SecretKey]) -> Result<Signed<Payment>, BoxError> {
        let (from, to, nonce, gives) =
            (&keys[self.from], &keys[self.to], self.nonce, Sum(self.gold, Asset::Gold));
        let (maker, expires) = (from.public_key(), Timestamp(u64::MAX));
        let purpose = match self.silver.map(|silver| Sum(silver, Asset::Silver)) {
            Some(takes) => {
                Purpose::Swap(Swap { maker, nonce, gives, takes, expires }.sign(NETWORK, to)?)
            }
            None => Purpose::Transfer(to.public_key()),
        };
        Payment { nonce, fee: self.fee, sum: gives, purpose }.sign(NETWORK, from)
    }

    fn enter(&self, tally: &mut Tally) {
        tally.expected[self.from].1 += 1;
        tally.expected[self.from].0[0] -= self.fee;
        tally.fees += self.fee;
        match self.silver {
            Some(u64::MAX) => return tally.refunds += 1,
            Some(_) => tally.swaps += 1,
            None => tally.transfers += 1,
        }
        let moves =
            [(self.from, self.to, self.gold), (self.to, self.from, self.silver.unwrap_or(0))];
        for (asset, (from, to, amount)) in moves.into_iter().enumerate() {
            tally.expected[from].0[asset] -= amount;
            tally.expected[to].0[asset] += amount;
        }
    }
}
