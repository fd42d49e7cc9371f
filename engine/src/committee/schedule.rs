//! Who leads each view.

use crate::primitives::{ValidatorIndex, View, Weight};

/// The leader schedule: a pure function of the weights and the view.
#[derive(Clone, Debug)]
pub(super) struct Schedule {
    /// `below[i]` is the weight of the validators before `i`; the last entry is the total.
    below: Vec<u64>,
    equal: bool,
}

impl Schedule {
    pub(super) fn new(weights: &[Weight]) -> Self {
        let mut below = vec![0];
        for weight in weights {
            below.push(below[below.len() - 1] + weight.0);
        }
        Self { below, equal: weights.iter().all(|weight| *weight == weights[0]) }
    }

    /// A bound on the turns in a row that validators with under a third of the weight can have.
    /// Of `run` turns they get under `run / 3`, plus what each of them is off its exact share.
    pub(super) fn longest_minority_run(&self) -> u64 {
        let validators = self.below.len() as u64 - 1;
        let halvings = u64::from(validators.next_power_of_two().ilog2());
        if self.equal { validators / 3 } else { validators * halvings * 3 / 2 }
    }

    /// With unequal weights, the turns are dealt between the two halves of the list as evenly as
    /// their weights allow, and so on within each half. That needs no table however large the
    /// weights, and each halving puts a validator less than one turn off its exact share.
    pub(super) fn leader(&self, view: View) -> ValidatorIndex {
        let mut turn = u128::from(view.0.saturating_sub(1));
        let (mut first, mut end) = (0, self.below.len() - 1);
        if self.equal {
            return ValidatorIndex((turn % end as u128) as u16);
        }
        while end - first > 1 {
            let middle = (first + end).div_ceil(2);
            let left = u128::from(self.below[middle] - self.below[first]);
            let both = u128::from(self.below[end] - self.below[first]);
            let left_turns_before = |turn: u128| (turn * left).div_ceil(both);
            let so_far = left_turns_before(turn);
            if left_turns_before(turn + 1) > so_far {
                (end, turn) = (middle, so_far);
            } else {
                (first, turn) = (middle, turn - so_far);
            }
        }
        ValidatorIndex(first as u16)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn leaders(weights: &[u64], views: impl Iterator<Item = u64>) -> Vec<u16> {
        let schedule = Schedule::new(&weights.iter().copied().map(Weight).collect::<Vec<_>>());
        views.map(|view| schedule.leader(View(view)).0).collect()
    }

    #[test]
    fn the_schedule_is_pinned() {
        assert_eq!(leaders(&[7], 1..=3), [0, 0, 0]);
        assert_eq!(leaders(&[5, 5, 5, 5], 1..=9), [0, 1, 2, 3, 0, 1, 2, 3, 0]);
        assert_eq!(leaders(&[3, 1], 1..=8), [0, 0, 0, 1, 0, 0, 0, 1]);
        assert_eq!(leaders(&[1, 2, 3, 4], 1..=10), [0, 2, 3, 1, 2, 3, 1, 2, 3, 3]);
        assert_eq!(leaders(&[u64::MAX - 1, 1], u64::MAX - 1..=u64::MAX), [0, 1]);
    }

    proptest! {
        #[test]
        fn a_full_cycle_gives_each_its_weight_in_turns(
            weights in prop::collection::vec(1..30u64, 1..20),
            start in 1..u64::MAX / 2,
        ) {
            let turns = leaders(&weights, start..start + weights.iter().sum::<u64>());
            for (validator, weight) in (0..).zip(&weights) {
                prop_assert_eq!(turns.iter().filter(|turn| **turn == validator).count() as u64, *weight);
            }
        }

        #[test]
        fn any_stretch_is_close_to_the_exact_shares(
            weights in prop::collection::vec(prop_oneof![1..9u64, 1..1u64 << 55], 2..64),
            start in 1..u64::MAX / 2,
            length in 1..500u64,
        ) {
            let turns = leaders(&weights, start..start + length);
            let total: u64 = weights.iter().sum();
            let halvings = f64::from(weights.len().next_power_of_two().ilog2());
            for (validator, weight) in (0..).zip(&weights) {
                let got = turns.iter().filter(|turn| **turn == validator).count() as f64;
                let share = length as f64 * *weight as f64 / total as f64;
                prop_assert!((got - share).abs() <= halvings, "{got} turns for a share of {share}");
            }
        }
    }
}
