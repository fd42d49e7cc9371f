//! Joins another shard's parcels with its validators' signatures.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::note::Share;
use crate::shards::model::limits::{WINDOW_BATCHES, WINDOW_BYTES};
use crate::shards::model::{Arrival, Channel, Marks, Parcel, Seal};
use crate::{Committee, Digest, Epoch, ValidatorIndex};

/// How many signatures of each validator are held, and how much of its parcels. The oldest give way.
const HELD: usize = 64;
const HELD_BYTES: usize = WINDOW_BYTES * 3 / 2;

/// A parcel that waits for its seal.
pub struct Held {
    pub root: Digest,
    pub parcel: Parcel,
    /// Whether it would usually have gone to another validator.
    pub is_detour: bool,
}

pub struct Collector {
    pub epoch: Epoch,
    /// With whether each has been checked.
    shares: BTreeMap<ValidatorIndex, VecDeque<(Share, bool)>>,
    parcels: BTreeMap<ValidatorIndex, VecDeque<Held>>,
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

    pub fn add_share(&mut self, signer: ValidatorIndex, share: Share) {
        let shares = self.shares.entry(signer).or_default();
        match shares.iter_mut().find(|(own, _)| own.root == share.root) {
            Some((own, _)) => own.is_wide |= share.is_wide,
            None => shares.push_back((share, false)),
        }
        shares.drain(..shares.len().saturating_sub(HELD));
    }

    pub fn add_parcel(&mut self, courier: ValidatorIndex, new: Held) {
        let held = self.parcels.entry(courier).or_default();
        self.bytes += new.parcel.footprint();
        held.push_back(new);
        let mut bytes: usize = held.iter().map(|one| one.parcel.footprint()).sum();
        while (bytes > HELD_BYTES || held.len() > WINDOW_BATCHES as usize)
            && let Some(oldest) = held.pop_front()
        {
            bytes -= oldest.parcel.footprint();
            self.bytes -= oldest.parcel.footprint();
        }
    }

    /// The transactions for the parcels under `root`, once that is sealed. Only what `channel` lacks
    /// is in them.
    pub fn complete(
        &mut self,
        root: Digest,
        committee: &Committee,
        channel: &Channel,
    ) -> Vec<Arrival> {
        if self.parcels.values().flatten().all(|held| held.root != root) {
            return Vec::new();
        }
        let Some(seal) = self.seal(root, committee) else { return Vec::new() };
        // A faulty courier alone must not be able to take the route over.
        let is_wide = self.have_signed(committee, |share| share.root == root && share.is_wide);
        let mut arrivals = Vec::new();
        for (courier, held) in &mut self.parcels {
            let (ready, rest) = held.drain(..).partition(|held| held.root == root);
            *held = rest;
            for Held { mut parcel, is_detour, .. } in ready {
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
                    let courier = (is_detour || is_wide).then_some(*courier);
                    arrivals.push(Arrival::Delivery(parcel.into(), seal.clone(), courier));
                }
            }
        }
        arrivals
    }

    fn have_signed(&self, committee: &Committee, what: impl Fn(&Share) -> bool) -> bool {
        let signers =
            self.shares.iter().filter(|(_, all)| all.iter().any(|(share, _)| what(share)));
        Seal::suffice(committee, signers.map(|(signer, _)| *signer))
    }

    /// No signature is checked before there are enough, and no more than are needed.
    fn seal(&mut self, root: Digest, committee: &Committee) -> Option<Seal> {
        if !self.have_signed(committee, |share| share.root == root) {
            return None;
        }
        let mut seal = Seal(Vec::new());
        for (signer, shares) in &mut self.shares {
            let Some(place) = shares.iter().position(|(share, _)| share.root == root) else {
                continue;
            };
            let ((share, is_checked), key) =
                (&mut shares[place], &committee.validator(*signer).key);
            if !*is_checked && !Seal::is_signed(committee, root, key, &share.signature) {
                shares.remove(place);
                continue;
            }
            *is_checked = true;
            seal.0.push((*signer, share.signature));
            if Seal::suffice(committee, seal.0.iter().map(|(signer, _)| *signer)) {
                return Some(seal);
            }
        }
        None
    }
}
