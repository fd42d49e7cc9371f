//! A node's view of itself and its committee.

use std::time::Duration;

use crate::{Committee, Height, Standing, ValidatorIndex, View};

/// A node's state at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// The committee of the epoch that its chain is in.
    pub committee: Committee,
    /// Its own place in that committee. A follower has none.
    pub index: Option<ValidatorIndex>,
    /// Whether it is a member and its voting record lets it sign (S6).
    pub signing: bool,
    /// The first block that it still holds.
    pub oldest: Height,
    /// The view that it is in.
    pub view: View,
    /// Its last committed block that is safe on its disk.
    pub height: Height,
    /// The last block that its application has applied.
    pub applied: Height,
    /// The views that it gave up on since it started.
    pub timeouts: u64,
    /// The NEWVIEWs that it broadcast since it started, repeats included.
    pub newviews_sent: u64,
    /// The time since its last commit, if it has had one since it started.
    pub since_commit: Option<Duration>,
    /// Whether that was within 10 seconds, or within 3 idle intervals if that is longer.
    pub healthy: bool,
    /// Whether it is well behind the committee.
    pub catching_up: bool,
    /// The leaders of this view and of the next few, if the standings stay as they are.
    pub next_leaders: Vec<ValidatorIndex>,
    /// Every member, in committee order.
    pub validators: Vec<ValidatorStatus>,
}

/// What a node knows of one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValidatorStatus {
    /// Its row of the standings at the node's height.
    pub standing: Standing,
    /// Whether there is a link to it. True for the node itself.
    pub connected: bool,
    /// How many of its messages were dropped as malformed or false.
    pub bad_messages: u64,
}
