//! A committee as its operators describe it, before it is checked.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::rotation::{read_extended, write_extended};
use crate::primitives::{Digest, Epoch, PublicKey, Shard, Weight};

/// Everything that a committee file says. [`Committee::new`](crate::Committee::new) checks it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitteeSpec {
    /// The network's name. Nothing signed for one network counts in another.
    pub network: String,
    /// Which of the network's chains this committee runs.
    pub shard: Shard,
    /// Which term of that chain.
    pub epoch: Epoch,
    /// Timeouts. They are outside the committee id, so members may differ for a while.
    pub timing: Timing,
    /// When leaders lose and regain their turns.
    pub suspension: Suspension,
    /// What a block may hold.
    pub limits: Limits,
    /// The members. Their order decides the leader schedule.
    pub validators: Vec<Validator>,
    /// For each member that changes its key, the new key and the one that it had in the epoch before.
    /// The member keeps its standing and its store (E8). An entry does nothing in later epochs.
    pub previous_keys: BTreeMap<PublicKey, PublicKey>,
}

impl BorshSerialize for CommitteeSpec {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        let Self { network, shard, epoch, timing, suspension, limits, validators, previous_keys } =
            self;
        let fields = (network, shard, epoch, timing, suspension, limits, validators);
        write_extended(&fields, previous_keys, writer)
    }
}

impl BorshDeserialize for CommitteeSpec {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let ((network, shard, epoch, timing, suspension, limits, validators), previous_keys) =
            read_extended(reader)?;
        Ok(Self { network, shard, epoch, timing, suspension, limits, validators, previous_keys })
    }
}

impl CommitteeSpec {
    /// The first committee of shard 0, with the default settings.
    pub fn new(network: impl Into<String>, validators: Vec<Validator>) -> Self {
        Self {
            network: network.into(),
            shard: Shard(0),
            epoch: Epoch(0),
            timing: Timing::default(),
            suspension: Suspension::default(),
            limits: Limits::default(),
            validators,
            previous_keys: BTreeMap::new(),
        }
    }

    /// Gives the member with the key `old` the key `new`, and tells whether there is such a member.
    #[must_use]
    pub fn rotate_key(&mut self, old: PublicKey, new: PublicKey) -> bool {
        let Some(member) = self.validators.iter_mut().find(|one| one.key == old) else {
            return false;
        };
        member.key = new;
        self.previous_keys.remove(&old);
        self.previous_keys.insert(new, old);
        true
    }

    /// The hash of all of it, names, addresses and timeouts too.
    pub fn digest(&self) -> Digest {
        Digest::of("rota committee spec", self)
    }
}

/// One member of a committee.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Validator {
    /// What logs and status call it.
    pub name: String,
    /// What it signs with, and authenticates its connections by.
    pub key: PublicKey,
    /// Where peers reach it: `host:port`, with an IPv6 address in brackets.
    pub address: String,
    /// Its share of the votes and of the turns as leader.
    pub weight: Weight,
}

/// How long replicas wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// How long a view may take (P3). Keep it above twice the network's one-way delay.
    pub view_timeout: Duration,
    /// How far timeouts may lengthen that (P3).
    pub max_view_timeout: Duration,
    /// How long a leader with nothing to order waits before it proposes an empty block (P8).
    pub idle_interval: Duration,
    /// How far from the validators' clocks a block's timestamp may be (P9).
    pub max_clock_drift: Duration,
    /// How much of the chain's time lies between snapshots. It is rounded down to an hour times a
    /// power of two, so that nodes which differ in it still have snapshots in common (K1).
    pub snapshot_interval: Duration,
}

impl Timing {
    pub(crate) const SHORTEST: Duration = Duration::from_millis(1);
    pub(crate) const LONGEST: Duration = Duration::from_secs(24 * 3600);

    /// In the order of their encoding.
    pub(super) fn fields(&mut self) -> [&mut Duration; 5] {
        let Self {
            view_timeout,
            max_view_timeout,
            idle_interval,
            max_clock_drift,
            snapshot_interval,
        } = self;
        [view_timeout, max_view_timeout, idle_interval, max_clock_drift, snapshot_interval]
    }
}

/// Each as nanoseconds.
impl BorshSerialize for Timing {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        let mut timing = *self;
        timing
            .fields()
            .map(|duration| u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX))
            .serialize(writer)
    }
}

impl BorshDeserialize for Timing {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let [view_timeout, max_view_timeout, idle_interval, max_clock_drift, snapshot_interval] =
            <[u64; 5]>::deserialize_reader(reader)?.map(Duration::from_nanos);
        Ok(Self {
            view_timeout,
            max_view_timeout,
            idle_interval,
            max_clock_drift,
            snapshot_interval,
        })
    }
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            // Several times the longest round trip on Earth.
            view_timeout: Duration::from_secs(1),
            // Bounds the wait for the first commit after an outage.
            max_view_timeout: Duration::from_secs(10),
            // Only the chain's time needs these blocks, and they add about 3 MB to a day's history.
            idle_interval: Duration::from_secs(60),
            // Far above what a synchronised clock is off by.
            max_clock_drift: Duration::from_secs(10),
            // Each one writes the whole state.
            snapshot_interval: Duration::from_secs(3600),
        }
    }
}

/// The settings of rules L1 to L5.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Suspension {
    /// Without it, leaders rotate whatever they miss.
    pub enabled: bool,
    /// How many missed turns get a validator suspended.
    pub suspend_after: u32,
    /// How many votes bring it back the first time. Each relapse costs four times as many.
    pub resume_votes: u32,
    /// The most votes that a return can cost.
    pub max_resume_votes: u32,
    /// How many proposals in a row cancel one miss.
    pub forgive_after: u32,
}

impl Default for Suspension {
    fn default() -> Self {
        Self {
            enabled: true,
            // One miss may be a restart.
            suspend_after: 2,
            resume_votes: 8,
            // A validator that votes but never proposes then costs well under 1% of the rate.
            max_resume_votes: 16384,
            forgive_after: 20,
        }
    }
}

/// What a valid block may hold. Sizes count the transactions' own bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Limits {
    /// The largest transaction.
    pub max_transaction_bytes: u64,
    /// The largest payload of one block (X1).
    pub max_block_bytes: u64,
    /// How many blocks execution may trail before blocks must be empty (X4).
    pub max_execution_lag: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_transaction_bytes: 1 << 20, max_block_bytes: 8 << 20, max_execution_lag: 64 }
    }
}
