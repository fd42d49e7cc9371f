//! Which shard may give out which numbers.
//!
//! Each shard has a range, and gives a part of it to each child. So shards can found others at once
//! without agreeing on it, and none can take a number from outside its own line of descent. A hash
//! would not do: 32 bits are few enough to search.

use std::ops::RangeInclusive;

use borsh::{BorshDeserialize, BorshSerialize};

use super::limits::MAX_PLANS;
use crate::Shard;

/// The range of one shard. A founded shard has the first number itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Numbers {
    first: u32,
    last: u32,
}

impl Numbers {
    /// Those of the shard at `place` in a genesis of `count`.
    pub fn of_genesis(place: usize, count: usize) -> Self {
        let start = |place: usize| ((place as u64) << 32) / count as u64;
        Self { first: start(place) as u32, last: (start(place + 1) - 1) as u32 }
    }

    /// Those of the child of this `plan`, which gets one part in `plan * (plan + 1)`. None if that is
    /// no number at all.
    pub fn of_child(self, plan: u32) -> Option<Self> {
        let count = u64::from(self.last.checked_sub(self.first)?) + 1;
        let plan = u64::from((1..=MAX_PLANS).contains(&plan).then_some(plan)?);
        let (start, end) = (count / (plan + 1), count / plan);
        (0 < start && start < end)
            .then(|| Self { first: self.first + start as u32, last: self.first + (end - 1) as u32 })
    }

    pub fn shard(self) -> Shard {
        Shard(self.first)
    }

    pub fn range(self) -> RangeInclusive<Shard> {
        Shard(self.first)..=Shard(self.last)
    }

    /// Those of the child whose range has `shard`.
    pub fn towards(self, shard: Shard) -> Option<Self> {
        let (count, offset) =
            (self.last.checked_sub(self.first)?, shard.0.checked_sub(self.first)?);
        let plan = (u64::from(count) + 1) / (u64::from(offset) + 1);
        self.of_child(plan.try_into().ok()?).filter(|child| child.range().contains(&shard))
    }

    /// Whether the shard that has these may give out all of `other`.
    pub fn covers(self, other: Self) -> bool {
        self.first < other.first && other.first <= other.last && other.last <= self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_get_parts_of_their_parents_range_that_do_not_overlap() {
        let small = (0..40).map(|last| Numbers { first: 7, last });
        for parent in small.chain([1, 3, 1024].map(|count| Numbers::of_genesis(count - 1, count))) {
            let children: Vec<_> =
                (0..=MAX_PLANS + 1).filter_map(|it| parent.of_child(it)).collect();
            assert!(children.iter().all(|child| parent.covers(*child)));
            for child in &children {
                let ends = [child.first, child.last].map(|end| parent.towards(Shard(end)));
                assert_eq!(ends, [Some(*child); 2]);
            }
            assert!(children.is_sorted_by(|earlier, later| later.last < earlier.first));
        }
        assert_eq!(Numbers::of_genesis(0, 3).last + 1, Numbers::of_genesis(1, 3).first);
    }

    #[test]
    fn a_line_of_first_children_has_the_length_that_the_manual_gives() {
        let line = |count| {
            let first = Numbers::of_genesis(0, count).of_child(1);
            std::iter::successors(first, |parent| parent.of_child(1)).count()
        };
        assert_eq!([1, 1024].map(line), [32, 22]);
    }
}
