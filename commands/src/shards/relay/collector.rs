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

/// A queue may be half empty.
const SHARE_BYTES: usize = 2 * size_of::<(Share, bool)>();

/// A parcel that waits for its seal.
pub struct Held {
    pub root: Digest,
    pub parcel: Parcel,
    /// Whether it would usually have gone to another validator. It then waits until its senders have
    /// given that route up.
    pub is_detour: bool,
}

pub struct Collector {
    pub epoch: Epoch,
    /// With whether each has been checked.
    shares: BTreeMap<ValidatorIndex, VecDeque<(Share, bool)>>,
    parcels: BTreeMap<ValidatorIndex, VecDeque<Held>>,
    /// The size of the parcels and signatures.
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
        if let Some((own, _)) = shares.iter_mut().find(|(own, _)| own.root == share.root) {
            return own.is_wide |= share.is_wide;
        }
        if shares.len() == HELD {
            shares.pop_front();
        } else {
            self.bytes += SHARE_BYTES;
        }
        shares.push_back((share, false));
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
            let (ready, rest) =
                held.drain(..).partition(|held| held.root == root && (is_wide || !held.is_detour));
            *held = rest;
            for Held { mut parcel, .. } in ready {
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
                    let courier = is_wide.then_some(*courier);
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
                self.bytes -= SHARE_BYTES;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shards::model::{Leaf, extend, sign};
    use crate::{CommitteeSpec, Height, SecretKey, Shard, Signer, Validator, Weight};

    #[test]
    fn a_route_moves_only_once_enough_senders_have_given_it_up_and_signatures_count_as_memory() {
        let key = |index: u16| SecretKey::from_seed([index as u8; 32]);
        let member = |index| Validator {
            name: format!("node{index}"),
            key: key(index).public_key(),
            address: format!("127.0.0.1:{}", 7000 + index),
            weight: Weight(1),
        };
        let committee =
            Committee::new(CommitteeSpec::new("test", (0..4).map(member).collect())).unwrap();
        let (channel, batch) = (Channel::new(Shard(1), Shard(0)), bytes::Bytes::from("mail"));
        let leaf = Leaf {
            from: Shard(0),
            to: Shard(1),
            height: Height(1),
            offered: 1,
            head: extend(channel.head, Parcel::digest_of(&batch)),
            total: 1,
            received: 0,
            refused_from: None,
            knows: Epoch(0),
            route: channel.heard.route,
            founds: None,
        };
        let (path, rest) = Default::default();
        let parcel =
            Parcel { leaf, path, first: 0, base: channel.head, batches: vec![batch], rest };
        let (root, mut collector) = (parcel.root().unwrap(), Collector::new(Epoch(0)));
        collector.add_parcel(ValidatorIndex(3), Held { root, parcel, is_detour: true });
        let mut arrivals_after = |signer, is_wide| {
            let signature = sign(&key(signer), &committee, root).unwrap();
            collector.add_share(
                ValidatorIndex(signer),
                Share { epoch: Epoch(0), root, signature, is_wide },
            );
            collector.complete(root, &committee, &channel)
        };
        for (signer, is_wide) in [(0, false), (1, false), (3, true)] {
            assert!(arrivals_after(signer, is_wide).is_empty());
        }
        assert!(matches!(
            arrivals_after(0, true)[..],
            [Arrival::Delivery(.., Some(ValidatorIndex(3)))]
        ));
        assert_eq!(collector.bytes, 3 * SHARE_BYTES);
    }
}
