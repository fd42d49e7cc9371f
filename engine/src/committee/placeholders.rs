//! What an application sees in place of the first committee's names, addresses and timeouts.
//!
//! No block states those, and the nodes' files may differ in them.

use std::time::Duration;

use super::checked::Committee;
use super::spec::{CommitteeSpec, Timing, Validator};

const NAME: &str = "unnamed-";
const ADDRESS: &str = ".unstated.invalid:1";
/// Added to each default, so that an application which states the default is not misunderstood.
const MARK: Duration = Duration::from_nanos(1);

fn marked_timing() -> Timing {
    let mut timing = Timing::default();
    timing.fields().into_iter().for_each(|field| *field += MARK);
    timing
}

impl Validator {
    /// Whether its address is one of the placeholders that [`Context::committee`](crate::Context::committee)
    /// shows in epoch 0.
    pub fn has_placeholder_address(&self) -> bool {
        self.address.ends_with(ADDRESS)
    }
}

impl CommitteeSpec {
    /// The same on every node that has a committee with this id.
    pub(crate) fn with_placeholders(mut self) -> Self {
        for (index, member) in self.validators.iter_mut().enumerate() {
            (member.name, member.address) = (format!("{NAME}{index}"), format!("{index}{ADDRESS}"));
        }
        // A committee file has no place for the entries of those who have left.
        self.previous_keys.retain(|key, _| self.validators.iter().any(|one| one.key == *key));
        Self { timing: marked_timing(), ..self }
    }
}

impl Committee {
    /// Puts this committee's own values in place of any placeholders in its valid successor `next`. Addresses,
    /// timeouts or names that would make that invalid stay as they are, so that no node refuses it.
    pub(crate) fn fill_in(&self, mut next: CommitteeSpec) -> CommitteeSpec {
        let previous = next.previous_keys.clone();
        let present = |member: &Validator| {
            let index =
                self.index_of(&member.key).or_else(|| self.index_of(previous.get(&member.key)?));
            index.map(|index| self.validator(index))
        };
        let addresses = |next: &mut CommitteeSpec| {
            for member in next.validators.iter_mut().filter(|one| one.has_placeholder_address()) {
                present(member).inspect(|own| member.address.clone_from(&own.address));
            }
        };
        let names = |next: &mut CommitteeSpec| {
            for member in next.validators.iter_mut().filter(|one| one.name.starts_with(NAME)) {
                present(member).inspect(|own| member.name.clone_from(&own.name));
            }
        };
        let timeouts = |next: &mut CommitteeSpec| {
            let (mut marked, mut own) = (marked_timing(), self.spec().timing);
            let known = marked.fields().into_iter().zip(own.fields());
            for (field, (marked, own)) in next.timing.fields().into_iter().zip(known) {
                *field = if field == marked { *own } else { *field };
            }
        };
        for fill in [&addresses as &dyn Fn(&mut CommitteeSpec), &timeouts, &names] {
            let mut filled = next.clone();
            fill(&mut filled);
            if filled != next && self.successor(filled.clone()).is_ok() {
                next = filled;
            }
        }
        next
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::primitives::{Epoch, SecretKey, Signer};
    use crate::sim::Setup;

    fn present_and_copy() -> (Committee, CommitteeSpec) {
        let mut spec = Setup::equal(4).spec;
        spec.timing.view_timeout *= 2;
        let copy = CommitteeSpec { epoch: Epoch(1), ..spec.clone().with_placeholders() };
        (Committee::new(spec).unwrap(), copy)
    }

    #[test]
    fn what_is_left_as_it_was_shown_is_filled_in_by_key_and_what_is_stated_stands() {
        let (present, mut next) = present_and_copy();
        let mut expected = CommitteeSpec { epoch: Epoch(1), ..present.spec().clone() };
        assert_eq!(present.fill_in(next.clone()), expected);
        for spec in [&mut next, &mut expected] {
            spec.validators.remove(0);
            spec.validators[1].address = "example.org:7000".into();
            spec.timing.view_timeout = Timing::default().view_timeout;
            assert!(
                spec.rotate_key(
                    spec.validators[0].key,
                    SecretKey::from_seed([99; 32]).public_key()
                )
            );
        }
        assert_eq!(present.fill_in(next), expected);
    }

    #[test]
    fn a_name_that_would_clash_stays_a_placeholder_and_the_addresses_do_not() {
        let (present, mut next) = present_and_copy();
        next.validators[0].name.clone_from(&present.spec().validators[1].name);
        let filled = present.successor(present.fill_in(next)).unwrap();
        assert_eq!(filled.spec().validators[1].name, "unnamed-1");
        assert_eq!(filled.spec().validators[1].address, present.spec().validators[1].address);
    }
}
