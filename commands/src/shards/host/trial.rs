//! How a host checks a calling to a shard of another line of descent.
//!
//! A hostile parent may have written that into its child's directory. So the host takes it as a rumour,
//! which only says whom to ask. Each of those proves its committee from the genesis, and the host
//! believes more than a third of a committee of the shard or of one of its ancestors.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use borsh::{BorshDeserialize, BorshSerialize};

use super::calling::{Calling, Hearsay};
use crate::shards::chain::{Outlook, Stage};
use crate::shards::model::{Directory, Genesis, Steps, descend_along, pack, unpack};
use crate::{Committee, Epoch, PublicKey, Shard};

/// How long one rumour is asked about while others wait, and how soon each question is repeated.
const TURN: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(200);
/// An answer takes no further step once it has this many bytes.
const STEP_BYTES: usize = 256 << 10;

/// Callings that nothing proves, each with the directory that has it.
pub struct Rumours<'a>(Vec<(Calling, &'a Directory)>);

impl<'a> Rumours<'a> {
    /// What `directories` call `key` to for sure, and the rest.
    pub fn sift(
        directories: impl Iterator<Item = &'a Directory>,
        key: &PublicKey,
    ) -> (Vec<Calling>, Self) {
        let all =
            directories.flat_map(|it| Calling::all(it, key).into_iter().map(move |one| (one, it)));
        let (sure, rest): (Vec<_>, _) = all.partition(|(one, it)| it.is_sure_of(one.shard));
        (sure.into_iter().map(|(calling, _)| calling).collect(), Self(rest))
    }

    pub fn retain(&mut self, keep: impl Fn(&Calling) -> bool) {
        self.0.retain(|(calling, _)| keep(calling));
    }

    /// Those who are said to serve `shard` or its parent.
    fn witnesses(&self, shard: Shard) -> BTreeSet<PublicKey> {
        let about = self.0.iter().filter(|(calling, _)| calling.shard == shard);
        let committees = about.flat_map(|(calling, directory)| {
            let parent = calling.charter.as_ref().and_then(|it| directory.committee(it.parent));
            parent.into_iter().chain(calling.committee(&directory.genesis))
        });
        committees.flat_map(|it| &it.spec().validators).map(|member| member.key).collect()
    }
}

/// Is the sender called to `shard`? It wants the steps that follow the committee which is `proved`.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Question {
    shard: Shard,
    proved: (Shard, Epoch),
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Testimony {
    calling: Calling,
    steps: Steps,
}

impl Question {
    /// The encoded testimony for `key`, by the nearest shard of the line that is among `outlooks`.
    pub fn answer(self, outlooks: &[Arc<Outlook>], key: &PublicKey) -> Option<Vec<u8>> {
        let line = outlooks.first()?.directory.genesis.lineage(self.shard);
        let open = || outlooks.iter().filter(|outlook| outlook.stage != Stage::Awaiting);
        let nearest =
            line.iter().rev().find_map(|own| open().find(|it| it.directory.own == *own))?;
        let mut callings = Calling::all(&nearest.directory, key).into_iter();
        let calling = callings.find(|calling| calling.shard == self.shard)?;

        let ahead = line.iter().skip_while(|shard| **shard != self.proved.0);
        let due = ahead.flat_map(|&shard| {
            let first = if shard == self.proved.0 { self.proved.1 } else { Epoch(0) };
            nearest.steps.range((shard, first)..=(shard, Epoch(u64::MAX)))
        });
        let mut bytes = 0;
        let fitting = due.take_while(|(_, step)| {
            let has_room = bytes < STEP_BYTES;
            bytes += borsh::object_length(step).unwrap_or(STEP_BYTES);
            has_room
        });
        let steps = fitting.map(|(key, step)| (*key, step.clone())).collect();
        Some(pack(&Testimony { calling, steps }))
    }
}

/// It tries one rumour at a time, so false ones cost little however many they are.
#[derive(Default)]
pub struct Trials(Option<Trial>);

struct Trial {
    shard: Shard,
    line: Vec<Shard>,
    root: Committee,
    began: Instant,
    next_round: Instant,
    /// Those whose answer is awaited, and how far each has proved the line.
    asked: BTreeSet<PublicKey>,
    proved: BTreeMap<PublicKey, Committee>,
    has_advanced: bool,
    hearsay: Hearsay,
}

impl Trials {
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// The questions that are due.
    pub fn ask(
        &mut self,
        rumours: &Rumours<'_>,
        genesis: &Genesis,
        now: Instant,
    ) -> Vec<(PublicKey, Question)> {
        let shards: BTreeSet<_> = rumours.0.iter().map(|(calling, _)| calling.shard).collect();
        let goes_on = |trial: &Trial| {
            let has_time = now < trial.next_round.max(trial.began + TURN);
            shards.contains(&trial.shard) && (has_time || (trial.has_advanced && shards.len() == 1))
        };
        if !self.0.as_ref().is_some_and(goes_on) {
            let last = self.0.as_ref().map(|trial| trial.shard);
            let mut turns = shards.iter().filter(|shard| Some(**shard) > last).chain(&shards);
            self.0 = turns.find_map(|shard| Trial::new(*shard, genesis, now));
        }
        let Some(trial) = self.0.as_mut().filter(|trial| trial.next_round <= now) else {
            return Vec::new();
        };
        (trial.next_round, trial.has_advanced) = (now + PAUSE, false);
        trial.asked = rumours.witnesses(trial.shard);
        trial.proved.retain(|key, _| trial.asked.contains(key));
        let question = |key: &PublicKey| {
            let proved = trial.proved.get(key).unwrap_or(&trial.root).spec();
            (*key, Question { shard: trial.shard, proved: (proved.shard, proved.epoch) })
        };
        trial.asked.iter().map(question).collect()
    }

    /// Notes the testimony of `key`, and gives the calling if that proves it.
    pub fn hear(&mut self, key: PublicKey, bytes: &[u8]) -> Vec<Calling> {
        self.0.as_mut().and_then(|trial| trial.hear(key, bytes)).unwrap_or_default()
    }
}

impl Trial {
    fn new(shard: Shard, genesis: &Genesis, now: Instant) -> Option<Self> {
        let line = genesis.lineage(shard);
        let root = genesis.committees().get(line.first()?)?.clone();
        let (asked, proved, has_advanced, hearsay) = Default::default();
        let (began, next_round) = (now, now);
        Some(Self { shard, line, root, began, next_round, asked, proved, has_advanced, hearsay })
    }

    fn hear(&mut self, key: PublicKey, bytes: &[u8]) -> Option<Vec<Calling>> {
        let Testimony { calling, steps } =
            self.asked.take(&key).and_then(|_| unpack(bytes).ok())?;
        let before = self.proved.get(&key).unwrap_or(&self.root);
        let committee = descend_along(&self.line, &steps, before)?;
        self.has_advanced |= committee.id() != before.id();
        self.proved.insert(key, committee.clone());
        (calling.shard == self.shard).then(|| self.hearsay.add(&[committee], key, vec![calling]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shards::model::{Charter, Entry, Listed, Numbers};
    use crate::{CommitteeSpec, SecretKey, Signer, Timestamp, Validator, Weight};

    fn key(seed: u8) -> PublicKey {
        SecretKey::from_seed([seed; 32]).public_key()
    }

    fn committee(shard: Shard, seeds: &[u8]) -> Committee {
        let member = |seed: &u8| Validator {
            name: seed.to_string(),
            key: key(*seed),
            address: format!("{seed}.invalid:1"),
            weight: Weight(1),
        };
        let spec = CommitteeSpec::new("test", seeds.iter().map(member).collect());
        Committee::new(CommitteeSpec { shard, ..spec }).unwrap()
    }

    /// The first child of one of two first shards.
    fn child(parent: u32, seeds: &[u8]) -> (Shard, Entry) {
        let numbers = Numbers::of_genesis(parent as usize, 2).of_child(1).unwrap();
        let (parent, first) = (Shard(parent), Listed(committee(numbers.shard(), seeds)));
        let charter = Charter { parent, founders: None, plan: 1, numbers, first, at: Timestamp(0) };
        (numbers.shard(), Entry::founded(charter.into()))
    }

    #[test]
    fn a_directory_starts_no_shard_of_another_line_until_that_line_bears_it_out() {
        let first = [committee(Shard(0), &[1]), committee(Shard(1), &[2, 3, 4, 5])];
        let genesis = Genesis::new(first).unwrap();
        let (own, other) = (child(0, &[0]), child(1, &[0, 7, 8]));
        let entries = Arc::new([own.clone(), other.clone()].into());
        let directory = Directory { own: own.0, genesis: genesis.clone(), entries };
        let (sure, rumours) = Rumours::sift([&directory].into_iter(), &key(0));
        assert!(sure.iter().map(|calling| calling.shard).eq([own.0]));

        let (mut trials, calling) = (Trials::default(), rumours.0[0].0.clone());
        assert_eq!(trials.ask(&rumours, &genesis, Instant::now()).len(), 7);
        let testimony = pack(&Testimony { calling: calling.clone(), steps: Steps::new() });
        // The hostile parent, the alleged committee, and a quarter of the true parent's.
        for seed in [1, 7, 8, 2, 2] {
            assert_eq!(trials.hear(key(seed), &testimony), []);
        }
        assert_eq!(trials.hear(key(3), &testimony), [calling]);
    }
}
