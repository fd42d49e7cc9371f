//! Joins another shard's parcels with its validators' signatures.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use crate::shards::model::limits::{WINDOW_BATCHES, WINDOW_BYTES};
use crate::shards::model::{Channel, Marks, Parcel, Record, Seal};
use crate::{Committee, Digest, Epoch, Signature, ValidatorIndex};

/// How many signatures and parcels of each validator are held. The oldest give way.
const HELD: usize = 64;
const HELD_BYTES: usize = WINDOW_BYTES * 3 / 2;

struct Share {
    root: Digest,
    signature: Signature,
    is_checked: bool,
}

pub struct Collector {
    pub epoch: Epoch,
    shares: BTreeMap<ValidatorIndex, VecDeque<Share>>,
    parcels: BTreeMap<ValidatorIndex, VecDeque<(Digest, Parcel)>>,
    /// The size of the parcels.
    pub bytes: usize,
    /// What it has submitted lately, and until when that is taken to be on its way.
    batches: BTreeSet<u64>,
    marks: Marks,
    pub has_succession: bool,
    until: Duration,
    /// When it may be dropped.
    pub expires: Duration,
}

impl Collector {
    pub fn new(epoch: Epoch) -> Self {
        Self {
            epoch,
            shares: BTreeMap::new(),
            parcels: BTreeMap::new(),
            bytes: 0,
            batches: BTreeSet::new(),
            marks: Marks::default(),
            has_succession: false,
            until: Duration::ZERO,
            expires: Duration::ZERO,
        }
    }

    /// Comes before each use. What was submitted a `period` ago may have been lost.
    pub fn refresh(&mut self, now: Duration, period: Duration) {
        self.expires = now + 4 * period;
        if self.until <= now {
            (self.batches, self.marks, self.has_succession) = Default::default();
            self.until = now + period;
        }
    }

    pub fn add_share(&mut self, signer: ValidatorIndex, root: Digest, signature: Signature) {
        let shares = self.shares.entry(signer).or_default();
        if shares.iter().all(|share| share.root != root) {
            shares.push_back(Share { root, signature, is_checked: false });
            shares.drain(..shares.len().saturating_sub(HELD));
        }
    }

    pub fn add_parcel(&mut self, courier: ValidatorIndex, root: Digest, parcel: Parcel) {
        let held = self.parcels.entry(courier).or_default();
        self.bytes += parcel.footprint();
        held.push_back((root, parcel));
        let mut bytes: usize = held.iter().map(|(_, parcel)| parcel.footprint()).sum();
        while (bytes > HELD_BYTES || held.len() > HELD)
            && let Some((_, oldest)) = held.pop_front()
        {
            bytes -= oldest.footprint();
            self.bytes -= oldest.footprint();
        }
    }

    /// The transactions for the parcels under `root`, once that is sealed. Only what `channel` lacks
    /// is in them.
    pub fn complete(
        &mut self,
        root: Digest,
        committee: &Committee,
        channel: &Channel,
    ) -> Vec<Record> {
        if self.parcels.values().flatten().all(|(own, _)| *own != root) {
            return Vec::new();
        }
        let Some(seal) = self.seal(root, committee) else { return Vec::new() };
        let mut records = Vec::new();
        for (courier, held) in &mut self.parcels {
            let (ready, rest) = held.drain(..).partition(|(own, _)| *own == root);
            *held = rest;
            for (_, mut parcel) in ready {
                self.bytes -= parcel.footprint();
                let is_old = |number: u64| {
                    !(channel.received..channel.received + 2 * WINDOW_BATCHES).contains(&number)
                        || self.batches.contains(&number)
                };
                parcel.skip(parcel.numbered().take_while(|(number, _)| is_old(*number)).count());
                let known = self.marks.join(channel.heard);
                self.marks = known.join(parcel.leaf.marks());
                if self.marks != known || !parcel.batches.is_empty() {
                    self.batches.extend(parcel.numbered().map(|(number, _)| number));
                    records.push(Record::Delivery(parcel.into(), seal.clone(), *courier));
                }
            }
        }
        records
    }

    /// No signature is checked before there are enough, and no more than are needed.
    fn seal(&mut self, root: Digest, committee: &Committee) -> Option<Seal> {
        let signers = self.shares.iter().filter(|(_, all)| all.iter().any(|one| one.root == root));
        if !Seal::suffice(committee, signers.map(|(signer, _)| *signer)) {
            return None;
        }
        let mut seal = Seal(Vec::new());
        for (signer, shares) in &mut self.shares {
            let Some(place) = shares.iter().position(|share| share.root == root) else { continue };
            let (share, key) = (&mut shares[place], &committee.validator(*signer).key);
            if !share.is_checked && !Seal::is_signed(committee, root, key, &share.signature) {
                shares.remove(place);
                continue;
            }
            share.is_checked = true;
            seal.0.push((*signer, share.signature));
            if Seal::suffice(committee, seal.0.iter().map(|(signer, _)| *signer)) {
                return Some(seal);
            }
        }
        None
    }
}
