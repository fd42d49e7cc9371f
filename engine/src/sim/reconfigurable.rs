//! Lets the simulator change the committee under any application.

use std::sync::{Arc, Mutex};

use crate::api::{Application, Applied, CommittedBlock, Context, NamingError, Snapshots};
use crate::committee::CommitteeSpec;
use crate::primitives::{BoxError, Digest, Height};

/// For each epoch, the next committee and the height from which it is named.
pub(super) type NextCommittees = Arc<Mutex<Vec<(Height, CommitteeSpec)>>>;

pub(super) struct Reconfigurable<A> {
    pub inner: A,
    pub schedule: NextCommittees,
}

impl<A: Application> Application for Reconfigurable<A> {
    fn last_applied(&self) -> (Height, Digest) {
        self.inner.last_applied()
    }

    /// Names the next committee in every block from its height on. Naming it again changes nothing.
    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        let schedule = self.schedule.lock().expect("a simulation runs on one thread");
        let next = schedule.get(block.summary.epoch.0 as usize);
        if let Some((_, spec)) = next.filter(|(height, _)| *height <= block.summary.height)
            && let Err(NamingError::Invalid(error)) = context.name_next_committee(spec.clone())
        {
            return Err(error.into());
        }
        self.inner.apply(block, context)
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        self.inner.snapshots()
    }
}
