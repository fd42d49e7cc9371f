//! Putting items into the outboxes, and stating them at the end of a block.

use std::collections::BTreeMap;
use std::sync::Arc;

use borsh::BorshSerialize;

use super::state::State;
use crate::shards::model::limits::{BATCH_BYTES, OUTBOX_BATCHES, WINDOW_BATCHES, WINDOW_BYTES};
use crate::shards::model::{Channel, Item, Leaf, Parcel, Sealed, extend, merkle};
use crate::{Height, Shard};

pub fn size(item: &Item) -> u64 {
    borsh::object_length(item).expect("counting never fails") as u64
}

impl State {
    /// Whether the outbox for `to` is within `limit` with `more`. An empty one takes anything.
    pub fn has_room(&self, to: Shard, more: u64, limit: usize) -> bool {
        self.channels.get(&to).is_none_or(|channel| {
            (channel.bytes == 0 || channel.bytes + more <= limit as u64)
                && channel.total - channel.heard.acknowledged < OUTBOX_BATCHES
        })
    }

    /// Sends `item`, whether or not there is room. A shard that has closed is told nothing.
    pub fn tell(&mut self, to: Shard, item: Item) {
        if !self.has_closed(to) {
            self.channel(to).bytes += size(&item);
            self.drafts.push((to, item));
        }
    }

    pub fn tell_all(&mut self, item: &Item) {
        let others: Vec<_> = self.directory().others().collect();
        others.into_iter().for_each(|to| self.tell(to, item.clone()));
    }

    pub fn tell_in_pieces(&mut self, to: Shard, state: &[u8]) {
        for piece in state.chunks(BATCH_BYTES) {
            self.tell(to, Item::Piece { bytes: piece.into(), is_last: false });
        }
        self.tell(to, Item::Piece { bytes: Vec::new(), is_last: true });
    }

    /// Takes back some of what the present block has sent to `to`.
    pub fn undraft(&mut self, to: Shard, which: fn(&Item) -> bool) -> Vec<Item> {
        let items = self.drafts.extract_if(.., |(other, item)| *other == to && which(item));
        let items: Vec<_> = items.map(|(_, item)| item).collect();
        self.channel(to).bytes -= items.iter().map(size).sum::<u64>();
        items
    }

    /// Cuts the drafts into batches, which are even so that their carriers' work is. A batch is its
    /// items, one after the other.
    pub fn seal(&mut self) {
        // Each batch may travel with a seal of its own, which grows with the committee.
        let most =
            (self.directory().own_committee().size() << 10).clamp(BATCH_BYTES / 4, BATCH_BYTES);
        let mut drafts = BTreeMap::<Shard, Vec<Item>>::new();
        for (to, item) in std::mem::take(&mut self.drafts) {
            drafts.entry(to).or_default().push(item);
        }
        for (to, items) in drafts {
            let bytes = items.iter().map(size).sum::<u64>() as usize;
            let (enough, mut batch) = (bytes.div_ceil(bytes.div_ceil(most)), Vec::new());
            for item in items {
                if matches!(item, Item::Message(_)) {
                    let channel = self.channel(to);
                    channel.owed = channel.total + 1;
                }
                item.serialize(&mut batch).expect("a Vec takes any bytes");
                if batch.len() >= enough {
                    self.append(to, std::mem::take(&mut batch));
                }
            }
            if !batch.is_empty() {
                self.append(to, batch);
            }
        }
    }

    fn append(&mut self, to: Shard, batch: Vec<u8>) {
        let (batch, channel) = (Arc::new(batch), self.channel(to));
        let (number, base, digest) = (channel.total, channel.head, Parcel::digest_of(&batch));
        (channel.total, channel.head) = (number + 1, extend(base, digest));
        self.batches.set((to, number), Sealed { base, digest, batch });
        self.touched.insert(to);
    }

    /// The front of an outbox, as much as may be under way.
    pub fn window(&self, to: Shard, channel: &Channel) -> impl Iterator<Item = &Sealed> {
        let all = self.batches.range((to, channel.heard.acknowledged)..(to, channel.total));
        all.take(WINDOW_BATCHES as usize).scan(0, |bytes, (_, sealed)| {
            *bytes += sealed.batch.len();
            (*bytes <= WINDOW_BYTES).then_some(sealed)
        })
    }

    /// Makes a leaf for each shard that has something new to hear, all under one root.
    pub fn state_leaves(&mut self, height: Height) {
        let (touched, directory) = (std::mem::take(&mut self.touched), self.directory());
        let mut leaves = Vec::new();
        for (to, committee) in
            touched.iter().filter_map(|to| Some((*to, directory.committee(*to)?)))
        {
            self.channel(to);
            let channel = &self.channels[&to];
            let offered = channel.heard.acknowledged + self.window(to, channel).count() as u64;
            leaves.push(Leaf {
                from: self.shard,
                to,
                height,
                offered,
                head: self.batches.get(&(to, offered)).map_or(channel.head, |next| next.base),
                total: channel.total,
                received: channel.received,
                refused_from: channel.refused_from,
                knows: committee.epoch(),
                route: channel.heard.route,
                founds: channel.founds,
            });
        }
        let paths = merkle::paths(&leaves.iter().map(Leaf::digest).collect::<Vec<_>>());
        for (leaf, path) in leaves.into_iter().zip(paths) {
            let channel = self.channel(leaf.to);
            channel.stated = Some((leaf, path));
        }
    }
}
