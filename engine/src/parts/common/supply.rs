//! What the store has for an application that is behind, and what that needs from the peers.

use std::sync::Arc;

use crate::chain::{Manifest, SnapshotId};
use crate::primitives::Height;

#[derive(Clone, Copy)]
pub(crate) struct Supply<'a> {
    /// The first block that it can be given.
    pub oldest: Height,
    /// What it gets in place of earlier ones, if that reaches there.
    pub snapshot: Option<&'a Arc<Manifest>>,
    /// A snapshot that it could not import.
    pub refused: Option<SnapshotId>,
}

/// An application that cannot go on from what the store holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Need {
    /// The lowest snapshot that would do.
    pub lowest: Height,
    /// One that it could not import.
    pub refused: Option<SnapshotId>,
}

impl Supply<'_> {
    /// What an application needs for which this is not enough.
    pub fn shortfall(self) -> Need {
        Need { lowest: Height(self.oldest.0 - 1), refused: self.refused }
    }
}
