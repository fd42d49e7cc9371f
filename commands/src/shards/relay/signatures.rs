//! The validator's latest signatures, and the shares that wait for one.

use std::collections::{BTreeMap, VecDeque};

use super::note::{Note, Output, Share};
use crate::{Committee, Digest, Epoch, PublicKey, Shard, Signature};

/// A block's root is signed once for all its lanes. Older ones are asked for again.
const KEPT: usize = 64;

/// To whom a share goes, and whether it is wide.
pub type Receivers = BTreeMap<(Shard, PublicKey), bool>;

struct Entry {
    subject: (Epoch, Digest),
    signature: Option<Signature>,
    waiting: Receivers,
}

#[derive(Default)]
pub struct Signatures(VecDeque<Entry>);

impl Signatures {
    /// Sends the signature of `root` as a member of `own`, now or once there is one.
    pub fn share(&mut self, own: &Committee, root: Digest, receivers: Receivers) -> Vec<Output> {
        let subject = (own.epoch(), root);
        if let Some(entry) = self.0.iter_mut().find(|entry| entry.subject == subject) {
            entry.waiting.extend(receivers);
            return entry.release(own.spec().shard);
        }
        self.0.truncate(KEPT);
        self.0.push_front(Entry { subject, signature: None, waiting: receivers });
        vec![Output::Sign(own.clone(), root)]
    }

    /// Without a `signature` the shares are dropped, and the next retry asks for it again.
    pub fn signed(
        &mut self,
        own: &Committee,
        root: Digest,
        signature: Option<Signature>,
    ) -> Vec<Output> {
        let subject = (own.epoch(), root);
        self.0.retain(|entry| entry.subject != subject || signature.is_some());
        let Some(entry) = self.0.iter_mut().find(|it| it.subject == subject) else {
            return Vec::new();
        };
        entry.signature = signature;
        entry.release(own.spec().shard)
    }
}

impl Entry {
    fn release(&mut self, from: Shard) -> Vec<Output> {
        let Self { subject: (epoch, root), signature: Some(signature), .. } = *self else {
            return Vec::new();
        };
        let send = |((to, key), is_wide)| Output::Send {
            from,
            to,
            key,
            note: Note::Share(Share { epoch, root, signature, is_wide }),
        };
        std::mem::take(&mut self.waiting).into_iter().map(send).collect()
    }
}
