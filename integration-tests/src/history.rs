//! Histories of the key-value store, and the model that porcupine checks them against.

use std::collections::BTreeMap;

use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

use crate::PATIENCE;

/// One request, and what came of it.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Which key.
    pub key: u32,
    /// When it was first sent.
    pub sent: i64,
    /// When its answer came. Without one, it may take effect at any later time, or never.
    pub answered: Option<i64>,
    /// What it did.
    pub action: Action,
}

/// A value of `None` is an absent key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// A get that gave this value.
    Read(Option<u64>),
    /// A put or a delete.
    Write(Option<u64>),
    /// A put or a delete with a condition.
    Swap {
        /// The value that the key must have.
        from: Option<u64>,
        /// Its new value.
        to: Option<u64>,
        /// Whether the condition held, if that is known.
        held: Option<bool>,
    },
}

#[derive(Clone)]
struct Register;

impl Model for Register {
    type State = Option<u64>;
    type Op = Action;
    type Metadata = ();

    fn init() -> Self::State {
        None
    }

    fn step(&value: &Self::State, action: &Action) -> (bool, Self::State) {
        match *action {
            Action::Read(seen) => (seen == value, value),
            Action::Write(to) => (true, to),
            Action::Swap { from, to, held } => {
                let holds = from == value;
                (held.is_none_or(|held| held == holds), if holds { to } else { value })
            }
        }
    }
}

/// The calls on the first key whose history is not linearizable, if there is one.
pub fn find_violation(history: &[Call]) -> Option<Vec<Call>> {
    let mut keys = BTreeMap::<u32, Vec<Call>>::new();
    history.iter().for_each(|call| keys.entry(call.key).or_default().push(*call));
    keys.into_values().find(|calls| {
        let operations = calls.iter().map(|call| Operation::<Register> {
            client_id: None,
            call_time: call.sent,
            return_time: call.answered.unwrap_or(i64::MAX),
            op: call.action,
            metadata: None,
        });
        let verdict = check_operations_timeout(&operations.collect::<Vec<_>>(), PATIENCE);
        assert_ne!(verdict, CheckResult::Unknown, "the checker gave up");
        verdict == CheckResult::Illegal
    })
}

#[cfg(test)]
mod tests {
    use super::Action::{Read, Swap, Write};
    use super::*;

    fn accepts(calls: &[(i64, Option<i64>, Action)]) -> bool {
        let call = |&(sent, answered, action)| Call { key: 0, sent, answered, action };
        find_violation(&calls.iter().map(call).collect::<Vec<_>>()).is_none()
    }

    #[test]
    fn a_stale_read_is_rejected_and_a_concurrent_one_is_not() {
        let write = (0, Some(2), Write(Some(1)));
        assert!(accepts(&[write, (1, Some(4), Read(None))]));
        assert!(!accepts(&[write, (3, Some(4), Read(None))]));
    }

    #[test]
    fn two_swaps_from_one_value_cannot_both_hold() {
        let swap = |to, held| (0, Some(1), Swap { from: None, to: Some(to), held: Some(held) });
        assert!(accepts(&[swap(1, true), swap(2, false)]));
        assert!(!accepts(&[swap(1, true), swap(2, true)]));
        assert!(!accepts(&[swap(1, false), swap(2, false)]));
    }

    #[test]
    fn an_unanswered_write_may_come_late_but_not_twice() {
        let late =
            [(0, None, Write(Some(1))), (1, Some(2), Write(None)), (3, Some(4), Read(Some(1)))];
        assert!(accepts(&late));
        let again = [(5, Some(6), Write(None)), (7, Some(8), Read(Some(1)))];
        assert!(!accepts(&[&late[..], &again].concat()));
    }
}
