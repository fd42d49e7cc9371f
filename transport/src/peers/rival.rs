//! A second instance of a peer. It is a restart if the first no longer answers, and else a twin.

use std::time::Duration;

use tokio::time::Instant;

use crate::wire::link::{Greeted, Link};

/// How long the first has to answer, besides three round trips.
const PATIENCE: Duration = Duration::from_millis(500);

pub(crate) struct Rival {
    pub greeted: Greeted,
    pub deadline: Instant,
    /// How many acknowledgements the link had brought when the rival came.
    acknowledgements: u64,
}

impl Rival {
    pub fn challenge(greeted: Greeted, link: &Link) -> Self {
        link.nudge();
        let deadline = Instant::now() + PATIENCE + link.connection.rtt() * 3;
        Self { greeted, deadline, acknowledgements: link.connection.stats().frame_rx.acks }
    }

    pub fn is_twin_of(&self, link: &Link) -> bool {
        link.connection.close_reason().is_none()
            && link.connection.stats().frame_rx.acks > self.acknowledgements
    }
}
