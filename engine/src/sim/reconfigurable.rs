//! Lets the simulator change the committee under any application, spoil its roots, and see what
//! evidence it gets.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::conduct::SharedConduct;
use crate::api::{Application, Applied, CommittedBlock, Context, NamingError, Peer, Snapshots};
use crate::committee::CommitteeSpec;
use crate::primitives::{BoxError, Digest, Epoch, Height, PublicKey};

/// For each epoch, the next committee and the height from which it is named.
pub(super) type NextCommittees = Arc<Mutex<Vec<(Height, CommitteeSpec)>>>;

pub(super) struct Reconfigurable<A> {
    pub inner: A,
    pub schedule: NextCommittees,
    conduct: SharedConduct,
    /// The height from which it gives wrong roots.
    pub flawed_from: Option<Height>,
    /// Against whom it has had evidence, and of which epoch.
    pub convicted: BTreeSet<(Epoch, PublicKey)>,
}

impl<A> Reconfigurable<A> {
    pub fn new(inner: A, schedule: NextCommittees, conduct: SharedConduct) -> Self {
        Self { inner, schedule, conduct, flawed_from: None, convicted: BTreeSet::new() }
    }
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
        let own = block.summary.evidence.iter().map(|evidence| (context.committee(), evidence));
        for (committee, evidence) in own.chain(context.late_evidence()) {
            self.convicted.insert((committee.epoch(), committee.validator(evidence.offender).key));
        }
        context.named = None;
        let mut applied = self.inner.apply(block, context)?;
        let mut conduct = self.conduct.lock().expect("a simulation runs on one thread");
        conduct.note(block.summary.height, applied.root, context.named.as_ref())?;
        applied.root.0[0] ^=
            u8::from(self.flawed_from.is_some_and(|from| from <= block.summary.height));
        Ok(applied)
    }

    fn peers(&self) -> &[Peer] {
        self.inner.peers()
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        self.inner.snapshots()
    }
}
