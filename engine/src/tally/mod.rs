//! What each validator has said, in a bounded space for each, and what that adds up to.

mod clocks;
mod newviews;
mod proposals;
mod results;
mod votes;

pub(crate) use clocks::Clocks;
pub(crate) use newviews::NewViews;
pub(crate) use proposals::{Proposals, Seen, Stage};
pub(crate) use results::Results;
pub(crate) use votes::Votes;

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
