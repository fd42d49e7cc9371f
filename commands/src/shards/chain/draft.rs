//! What the present block has sent to one shard.

use borsh::BorshSerialize;

use crate::shards::model::limits::BATCH_BYTES;
use crate::shards::model::{Batch, Item};

/// Encoded items, one after the other.
#[derive(Clone, Default)]
pub struct Draft {
    bytes: Vec<u8>,
    /// Where each ends.
    ends: Vec<usize>,
    /// Where the last message does.
    messages_end: usize,
}

impl Draft {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn add(&mut self, item: &Item) {
        if let Item::Message(bytes) = item {
            return self.add_message(bytes);
        }
        item.serialize(&mut self.bytes).expect("a Vec takes any bytes");
        self.ends.push(self.bytes.len());
    }

    pub fn add_message(&mut self, message: &[u8]) {
        self.bytes.extend_from_slice(&Item::message_head(message.len()));
        self.bytes.extend_from_slice(message);
        self.messages_end = self.bytes.len();
        self.ends.push(self.bytes.len());
    }

    /// Takes some of the items back.
    pub fn remove(&mut self, which: fn(&Item) -> bool) -> Vec<Item> {
        let all = Batch::from(std::mem::take(self).bytes);
        let (taken, kept): (Vec<_>, Vec<_>) = Item::all_in(&all).partition(which);
        kept.iter().for_each(|item| self.add(item));
        taken
    }

    /// Cuts it into batches, each with whether it or a later one has a message. They are even, so that
    /// the work of the `carriers` is, and no more than it takes to give each a turn.
    pub fn cut(mut self, carriers: usize) -> Vec<(Batch, bool)> {
        // Each batch may travel with a seal of its own, which grows with the committee.
        let least = (carriers << 10).clamp(BATCH_BYTES / 4, BATCH_BYTES);
        let count = self.len().div_ceil(least).min(carriers).max(self.len().div_ceil(BATCH_BYTES));
        let (all, mut start) = (self.len(), 0);
        self.bytes.shrink_to_fit();
        let bytes = Batch::from(self.bytes);
        let mut batches = Vec::with_capacity(count);
        for end in self.ends {
            if end - start >= all.div_ceil(count) || end == all {
                batches.push((bytes.slice(start..end), start < self.messages_end));
                start = end;
            }
        }
        batches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_is_cut_between_items_into_even_batches_and_only_as_many_as_it_needs() {
        for (bytes, expected) in [(1000, 1), (BATCH_BYTES / 2, 2), (2 * BATCH_BYTES, 4)] {
            let mut draft = Draft::default();
            let messages: Vec<_> = (0..bytes / 110).map(|number| vec![number as u8; 100]).collect();
            messages.iter().for_each(|message| draft.add_message(message));
            let batches = draft.cut(4);
            assert_eq!(batches.len(), expected);
            let items = batches.iter().flat_map(|(batch, _)| Item::all_in(batch));
            let is_same =
                |(item, sent): (Item, &Vec<u8>)| matches!(item, Item::Message(got) if got == *sent);
            assert_eq!(
                items.zip(&messages).take_while(|pair| is_same(pair.clone())).count(),
                messages.len()
            );
            assert!(
                batches.iter().all(|(batch, _)| batch.len().abs_diff(batches[0].0.len()) < 500)
            );
        }
    }
}
