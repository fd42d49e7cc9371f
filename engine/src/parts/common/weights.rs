//! Adding up what validators have said.

use crate::committee::Committee;
use crate::primitives::{ValidatorIndex, Weight};

/// The highest value that validators with `enough` weight have reached or passed.
pub(crate) fn highest_reached<T: Ord>(
    committee: &Committee,
    values: impl Iterator<Item = (ValidatorIndex, T)>,
    enough: impl Fn(Weight) -> bool,
) -> Option<T> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by(|(_, first), (_, second)| second.cmp(first));
    let mut weight = Weight(0);
    values.into_iter().find_map(|(validator, value)| {
        weight += committee.weight(validator);
        enough(weight).then_some(value)
    })
}
