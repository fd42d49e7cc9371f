//! What a simulation starts from, and the conditions that can be changed while it runs.

use std::time::Duration;

use super::signing::{Signatures, validator};
use crate::api::Options;
use crate::committee::CommitteeSpec;
use crate::primitives::ValidatorIndex;

/// The start of a simulation.
#[derive(Clone, Debug)]
pub struct Setup {
    /// Decides every random choice.
    pub seed: u64,
    /// The committee. The simulator puts keys of its own in place of those given.
    pub spec: CommitteeSpec,
    /// How validators sign under the simulator's own application. Under any other they use Ed25519.
    pub signatures: Signatures,
    /// Every link at the start.
    pub link: Link,
    /// Hosts that are not in the first committee, numbered after those that are. Everyone admits the
    /// `followers`. Nobody links with the `strangers`, who come next, until a committee lists them.
    pub followers: usize,
    /// See `followers`.
    pub strangers: usize,
    /// Every node's own settings. The simulator fills in the peers.
    pub options: Options,
    /// Validators whose key runs on a second host too. Those hosts are numbered last.
    pub twins: Vec<ValidatorIndex>,
    /// Whether to keep a line for everything that happens.
    pub trace: bool,
}

impl Setup {
    /// Validators of these weights with the default settings, 25 ms apart.
    pub fn weighted(weights: impl IntoIterator<Item = u64>) -> Self {
        let numbered = weights.into_iter().enumerate();
        let validators = numbered.map(|(number, weight)| validator(number, weight)).collect();
        Self {
            seed: 0,
            spec: CommitteeSpec::new("simulation", validators),
            signatures: Signatures::default(),
            link: Link::with_delay(Duration::from_millis(25)),
            followers: 0,
            strangers: 0,
            options: Options::default(),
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
