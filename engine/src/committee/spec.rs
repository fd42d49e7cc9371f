//! A committee as its operators describe it, before it is checked.

use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Epoch, PublicKey, Shard, Weight};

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
        }
    }
}

/// One member of a committee.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// How far ahead of a replica's clock a block's timestamp may be (P9).
    pub max_clock_drift: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            // Several times the longest round trip on Earth.
            view_timeout: Duration::from_secs(1),
            // Bounds the wait for the first commit after an outage.
            max_view_timeout: Duration::from_secs(10),
            // An idle chain still has to notice the dead and resume the living.
            idle_interval: Duration::from_millis(500),
            // Far above what a synchronised clock is off by.
            max_clock_drift: Duration::from_secs(10),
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
