//! Lets an application reach the node's tokio runtime from the threads that call it.

use std::io;

use tokio::runtime::Handle;

use crate::api::{Application, Applied, CommittedBlock, Context, Export, Peer, Snapshots};
use crate::primitives::{BoxError, Digest, Height};

/// `Handle::current()` works in each call, and may block on a future: no call is made on a worker.
pub(super) struct InRuntime<A>(pub A, pub Handle);

impl<A: Application> Application for InRuntime<A> {
    fn last_applied(&self) -> (Height, Digest) {
        let _entered = self.1.enter();
        self.0.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        let _entered = self.1.enter();
        self.0.apply(block, context)
    }

    fn flush(&mut self) -> Result<(), BoxError> {
        let _entered = self.1.enter();
        self.0.flush()
    }

    fn peers(&self) -> &[Peer] {
        let _entered = self.1.enter();
        self.0.peers()
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        let entered = self.1.enter();
        self.0.snapshots()?;
        drop(entered);
        Some(self)
    }
}

impl<A: Application> Snapshots for InRuntime<A> {
    fn export(&mut self) -> Result<Export, BoxError> {
        let (_entered, runtime) = (self.1.enter(), self.1.clone());
        let export = self.0.snapshots().ok_or(GONE)?.export()?;
        Ok(Box::new(move |out| {
            let _entered = runtime.enter();
            export(out)
        }))
    }

    fn import(&mut self, height: Height, bytes: &mut dyn io::Read) -> Result<(), BoxError> {
        let _entered = self.1.enter();
        self.0.snapshots().ok_or(GONE)?.import(height, bytes)
    }
}

const GONE: &str = "it could take snapshots a moment ago, and now cannot";
