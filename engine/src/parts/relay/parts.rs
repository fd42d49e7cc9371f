//! What the validators that took this node's writes have authored lately, to check their claims by.

use std::collections::VecDeque;

use crate::api::Receipt;
use crate::io::{Authored, Span};
use crate::primitives::{Height, PublicKey, Transactions};

/// Beyond this the oldest parts are dropped, and a write that lies in one has an unknown outcome.
const MOST_BYTES: usize = 32 << 20;
/// What a part or a reply takes besides its bytes.
const OVERHEAD: usize = 128;

#[derive(Default)]
pub(super) struct Parts {
    /// In the order of their heights, each with its size.
    all: VecDeque<(Height, Authored, usize)>,
    bytes: usize,
}

impl Parts {
    pub fn add(&mut self, height: Height, part: Authored) {
        let replies = part.replies.values().map(|reply| reply.len());
        let sizes = part.transactions.iter().map(|batch| batch.packed().len()).chain(replies);
        let bytes = sizes.map(|size| size + OVERHEAD).sum();
        while self.bytes + bytes > MOST_BYTES && !self.all.is_empty() {
            self.forget_through(self.all[0].0);
        }
        self.bytes += bytes;
        self.all.push_back((height, part, bytes));
    }

    pub fn forget_through(&mut self, height: Height) {
        while let Some((.., bytes)) = self.all.pop_front_if(|(at, ..)| *at <= height) {
            self.bytes -= bytes;
        }
    }

    /// The receipt for `write`, if `author` has ordered just that at `spans`.
    pub fn receipt(
        &self,
        (author, spans): (&PublicKey, &[Span]),
        write: &Transactions,
        cursor: &mut Cursor,
    ) -> Option<Receipt> {
        let (mut receipt, mut expected, mut place) = (Receipt::default(), write.iter(), 0);
        for &Span { height, start, count } in spans {
            let first = self.all.partition_point(|(at, ..)| *at < height);
            let mut parts = self.all.range(first..).take_while(|(at, ..)| *at == height);
            let (_, part, _) = parts.find(|(_, part, _)| part.author == *author)?;
            let (start, count) = (start as usize, count as usize);
            let found = cursor.take((height, part), start, count).filter(|_| count > 0)?;
            if !found.iter().all(|one| expected.next().is_some_and(|own| own == one)) {
                return None;
            }
            let replies = part.replies.range(start..start + count);
            receipt.replies.extend(replies.map(|(at, one)| (at - start + place, one.clone())));
            (receipt.height, place) = (height, place + count);
        }
        (place == write.len()).then_some(receipt)
    }
}

/// How far one validator's claims have got. They only go forward, so no two writes are given the same
/// place, and a block is read once for all of them.
#[derive(Default)]
pub(super) struct Cursor {
    height: Height,
    place: usize,
    /// The author's transactions from there on.
    rest: VecDeque<Transactions>,
}

impl Cursor {
    fn take(
        &mut self,
        (height, part): (Height, &Authored),
        start: usize,
        count: usize,
    ) -> Option<Transactions> {
        if height > self.height {
            *self = Self { height, place: 0, rest: part.transactions.iter().cloned().collect() };
        }
        self.split(start.checked_sub(self.place).filter(|_| height == self.height)?)?;
        self.split(count).map(|pieces| Transactions::concat(&pieces))
    }

    fn split(&mut self, count: usize) -> Option<Vec<Transactions>> {
        let (end, mut pieces) = (self.place + count, Vec::new());
        while self.place < end {
            let piece = self.rest.front_mut()?.split_front(usize::MAX, end - self.place);
            self.rest.pop_front_if(|batch| batch.is_empty());
            self.place += piece.len();
            pieces.push(piece);
        }
        Some(pieces)
    }
}
