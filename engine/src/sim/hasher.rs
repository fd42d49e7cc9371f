//! The simulator's own application.

use std::io;

use crate::api::{Application, Applied, CommittedBlock, Context, Export, Snapshots};
use crate::primitives::{BoxError, Digest, Height};

/// An application whose state is the hash of every transaction so far. It replies to each
/// transaction with that transaction's own bytes.
#[derive(Clone, Debug, Default)]
pub struct Hasher {
    height: Height,
    root: Digest,
}

impl Application for Hasher {
    fn last_applied(&self) -> (Height, Digest) {
        (self.height, self.root)
    }

    fn apply(&mut self, block: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
        if block.summary.height != self.height.next() {
            return Err(format!("got block {} after {}", block.summary.height, self.height).into());
        }
        self.height = block.summary.height;
        let all: Vec<_> = block.transactions().map(|transaction| transaction.bytes).collect();
        if !all.is_empty() {
            self.root = Digest::of("rota simulated state", &(self.root, &all));
        }
        let replies = block.local.clone().map(|place| (place, all[place].to_vec().into()));
        Ok(Applied { root: self.root, replies: replies.collect() })
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        Some(self)
    }
}

impl Snapshots for Hasher {
    fn export(&mut self) -> Result<Export, BoxError> {
        let root = self.root;
        Ok(Box::new(move |out| Ok(out.write_all(&root.0)?)))
    }

    fn import(&mut self, height: Height, bytes: &mut dyn io::Read) -> Result<(), BoxError> {
        self.height = height;
        Ok(bytes.read_exact(&mut self.root.0)?)
    }
}
