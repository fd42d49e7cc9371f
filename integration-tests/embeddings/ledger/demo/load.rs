//! Clients that keep paying and swapping, and what their receipts say that the accounts must hold.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rota::{BoxError, SecretKey, Signer, Timestamp};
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
        let keys: Vec<_> = RANGES.into_iter().flat_map(group).collect();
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

    /// Sends a request for each account of `group` at a time.
    pub fn run(&self, group: usize, validators: &Validators, host: usize) -> Result<(), BoxError> {
        let accounts = group * ACCOUNTS..(group + 1) * ACCOUNTS;
        let mut last = Instant::now();
        while !self.is_over.load(Relaxed) {
            let (mut line, mut plans) =
                (format!("submit {}", self.keys[accounts.start].public_key()), vec![]);
            for from in accounts.clone() {
                let nonce = self.tally().expected[from].1;
                let plan = Plan::new(from, nonce, self.keys.len());
                line =
                    format!("{line} {}", hex::encode(borsh::to_vec(&plan.request(&self.keys)?)?));
                plans.push(plan);
            }
            let replies = validators.ask(host, &line)?;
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
    /// What it asks in return, if it is a swap.
    silver: Option<u64>,
}

impl Plan {
    fn new(from: usize, nonce: u64, accounts: usize) -> Self {
        let number = from as u64 * 31 + nonce * 7;
        let silver = [Some(u64::MAX), Some(1 + number % 5), None, None][number as usize % 4];
        Self { from, nonce, to: number as usize / 4 % accounts, gold: 1 + number % 9, silver }
    }

    fn request(&self, keys: &[SecretKey]) -> Result<Request, BoxError> {
        let (from, to, nonce, gives) =
            (&keys[self.from], &keys[self.to], self.nonce, Sum(self.gold, Asset::Gold));
        let Some(takes) = self.silver.map(|silver| Sum(silver, Asset::Silver)) else {
            return Ok(Request::Transfer(
                Transfer { nonce, to: to.public_key(), sum: gives }.sign(NETWORK, from)?,
            ));
        };
        let swap =
            Swap { maker: from.public_key(), nonce, gives, takes, expires: Timestamp(u64::MAX) };
        Ok(Request::Swap(swap.sign(NETWORK, to)?.sign(NETWORK, from)?))
    }

    fn enter(&self, tally: &mut Tally) {
        tally.expected[self.from].1 += 1;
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
