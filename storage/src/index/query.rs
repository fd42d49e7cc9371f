//! The one question that every layer of the index answers.

use crate::journal::{Keys, Location};

pub type Entry = (Vec<u8>, Location);

/// Asks for the first `limit` entries from `low` to `high` inclusive, or the last if `reverse`.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub low: &'a [u8],
    pub high: &'a [u8],
    pub limit: usize,
    pub reverse: bool,
}

impl Query<'_> {
    pub fn is_empty(&self) -> bool {
        self.low > self.high || self.limit == 0
    }

    pub fn holds(&self, key: &[u8]) -> bool {
        self.low <= key && key <= self.high
    }

    /// Picks the answer out of the range's items, given in ascending order.
    pub fn pick<T, C: FromIterator<T>>(&self, items: impl DoubleEndedIterator<Item = T>) -> C {
        if self.reverse {
            items.rev().take(self.limit).collect()
        } else {
            items.take(self.limit).collect()
        }
    }

    /// Adds an older layer's answer to that of the newer ones.
    pub fn merge(&self, found: &mut Keys, older: Vec<Entry>) {
        for (key, location) in older {
            found.entry(key).or_insert(location);
        }
        while found.len() > self.limit {
            if self.reverse {
                found.pop_first()
            } else {
                found.pop_last()
            };
        }
    }
}
