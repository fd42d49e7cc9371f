//! What a faulty relay makes up.

use std::time::Duration;

use super::member::Member;
use crate::shards::ShardApplication;
use crate::shards::model::{Arrival, Item, Leaf, Parcel, Seal, encode, extend, pack, sign};
use crate::shards::relay::{Note, Share};
use crate::{BoxError, Digest, Shard, Signer};

/// A parcel with one more batch than `leaf` offers, and its root. Faulty validators make the same.
fn forgery(leaf: &Leaf) -> (Parcel, Digest) {
    let batch = encode(&Item::Message("forged".into())).into();
    let (first, base) = (leaf.offered, leaf.head);
    let head = extend(base, Parcel::digest_of(&batch));
    let leaf = Leaf { offered: first + 1, total: first + 1, head, ..leaf.clone() };
    let root = leaf.digest();
    (Parcel { leaf, path: Vec::new(), first, base, batches: vec![batch], rest: Vec::new() }, root)
}

impl<A: ShardApplication> Member<A> {
    /// Signs for a message that the shard never sent, and offers it to all of the receiver.
    pub fn send_forgery(&mut self, host: usize, now: Duration, to: Shard) -> Result<(), BoxError> {
        let update = self.feed(host).all();
        let (directory, lane) =
            (&update.outlook.directory, update.lanes.iter().find(|it| it.to == to));
        let stated = lane.and_then(|lane| lane.channel.stated.as_ref());
        let Some(((leaf, _), other)) = stated.zip(directory.committee(to)) else { return Ok(()) };
        let ((parcel, root), own) = (forgery(leaf), directory.own_committee());
        let signature = sign(&*self.seats[host].key, own, root)?;
        let share = Note::Share(Share { epoch: own.epoch(), root, signature, is_wide: true });
        for member in &other.spec().validators {
            for note in [share.clone(), Note::Parcel(parcel.clone().into())] {
                self.send(host, now, (self.shard, to, member.key), note);
            }
        }
        Ok(())
    }

    /// Submits a false parcel in the place of a true one, with its own signature for a seal.
    pub fn submit_forgery(&mut self, host: usize, note: &Note) -> Result<(), BoxError> {
        let Note::Parcel(parcel) = note else { return Ok(()) };
        let (outlook, key) = (self.feed(host).outlook(), self.seats[host].key.clone());
        let sender = outlook.directory.committee(parcel.leaf.from);
        let Some(sender) = sender.filter(|_| self.dice.below(4) == 0) else { return Ok(()) };
        let (parcel, root) = forgery(&parcel.leaf);
        let (signature, own) = (sign(&*key, sender, root)?, sender.index_of(&key.public_key()));
        // Hosts of one number have one key in all shards, and there it may be an honest member's.
        if Seal::suffice(sender, own.into_iter()) {
            return Ok(());
        }
        let signers = match self.dice.below(3) {
            0 => own.into_iter().collect(),
            1 => own.into_iter().cycle().take(sender.size()).collect(),
            _ => sender.indexes().collect::<Vec<_>>(),
        };
        let seal = Seal(signers.into_iter().map(|signer| (signer, signature)).collect());
        self.submit_arrival(host, &pack(&Arrival::Delivery(parcel.into(), seal, None)));
        Ok(())
    }
}
