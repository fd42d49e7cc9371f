//! What a simulation starts from, and the conditions that can be changed while it runs.

use std::time::Duration;

use super::Signatures;
use super::signing::secret_key;
use crate::{CommitteeSpec, Signer, Validator, ValidatorIndex, Weight};

/// The start of a simulation.
#[derive(Clone, Debug)]
pub struct Setup {
    /// Decides every random choice.
    pub seed: u64,
    /// The committee. The simulator puts keys of its own in place of those given.
    pub spec: CommitteeSpec,
    /// How validators sign.
    pub signatures: Signatures,
    /// Every link at the start.
    pub link: Link,
    /// Validators whose key runs on a second host too. Those hosts are numbered after the others.
    pub twins: Vec<ValidatorIndex>,
    /// Whether to keep a line for everything that happens.
    pub trace: bool,
}

impl Setup {
    /// Validators of these weights with the default settings, 25 ms apart.
    pub fn weighted(weights: impl IntoIterator<Item = u64>) -> Self {
        let validator = |(index, weight)| Validator {
            name: format!("node{index}"),
            key: secret_key(index).public_key(),
            address: format!("node{index}.invalid:1"),
            weight: Weight(weight),
        };
        let validators = weights.into_iter().enumerate().map(validator).collect();
        Self {
            seed: 0,
            spec: CommitteeSpec::new("simulation", validators),
            signatures: Signatures::default(),
            link: Link::with_delay(Duration::from_millis(25)),
            twins: Vec::new(),
            trace: false,
        }
    }

    /// As [`weighted`](Self::weighted), with equal weights.
    pub fn equal(validators: usize) -> Self {
        Self::weighted(std::iter::repeat_n(1, validators))
    }
}

/// One direction of the link between two hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    /// The least time that a message takes.
    pub delay: Duration,
    /// The most that is added to that at random, which also reorders messages.
    pub jitter: Duration,
    /// The chance that a message is lost. At 1 the link is cut.
    pub loss: f32,
    /// The chance that a message arrives twice.
    pub duplication: f32,
}

impl Link {
    /// A link that delivers everything, in order, after `delay`.
    pub fn with_delay(delay: Duration) -> Self {
        Self { delay, ..Self::default() }
    }
}

/// How fast and how right one host's machine is. The default is instant and exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    /// From an input to the replica's reaction.
    pub reaction: Duration,
    /// How long a sync takes.
    pub sync: Duration,
    /// How long the application takes for a block with transactions.
    pub apply: Duration,
    /// How many milliseconds its wall clock is ahead, or behind if negative.
    pub clock_skew: i64,
}
