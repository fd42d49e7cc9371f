//! Putting items into the outboxes, and stating them at the end of a block.

use super::draft::Draft;
use super::state::State;
use crate::shards::model::limits::{BATCH_BYTES, OUTBOX_BATCHES, WINDOW_BATCHES, WINDOW_BYTES};
use crate::shards::model::{Batch, Channel, Item, Leaf, Parcel, Sealed, extend, merkle};
use crate::{Height, Shard};

impl State {
    /// Whether the outbox for `to` is within `limit` with `more`. An empty one takes anything.
    pub fn has_room(&self, to: Shard, more: u64, limit: usize) -> bool {
        self.channels.get(&to).is_none_or(|channel| {
            let bytes = channel.bytes + self.drafts.get(&to).map_or(0, Draft::len) as u64;
            (bytes == 0 || bytes + more <= limit as u64)
                && channel.total - channel.heard.acknowledged < OUTBOX_BATCHES
        })
    }

    /// Sends `item`, whether or not there is room. A shard that has closed is told nothing.
    pub fn tell(&mut self, to: Shard, item: Item) {
        if !self.has_closed(to) {
            self.draft(to).add(&item);
        }
    }

    pub fn draft(&mut self, to: Shard) -> &mut Draft {
        if !self.drafts.contains_key(&to) {
            self.channel(to);
        }
        self.drafts.entry(to).or_default()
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
        self.drafts.get_mut(&to).map(|draft| draft.remove(which)).unwrap_or_default()
    }

    /// Moves the drafts into the outboxes.
    pub fn seal(&mut self) {
        let carriers = self.directory().own_committee().size();
        for (to, draft) in std::mem::take(&mut self.drafts) {
            for (batch, is_owed) in draft.cut(carriers) {
                self.append(to, batch, is_owed);
            }
        }
    }

    fn append(&mut self, to: Shard, batch: Batch, is_owed: bool) {
        let channel = self.channel(to);
        channel.bytes += batch.len() as u64;
        if is_owed {
            channel.owed = channel.total + 1;
        }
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
