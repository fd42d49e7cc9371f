//! The first committee, when all that is vouched for is its id.

use crate::committee::{Committee, CommitteeSpec, Terms};

/// `told` with nothing in it that its id does not cover. The timeouts come from this node's `file`,
/// and so do the names and addresses of those who are still members, unless they clash.
pub(super) fn covered_by_id(told: &CommitteeSpec, file: &Committee) -> CommitteeSpec {
    let bare = CommitteeSpec { timing: file.spec().timing, ..Terms::of(told).spec() };
    let mut named = bare.clone();
    for member in &mut named.validators {
        if let Some(known) = file.index_of(&member.key).map(|index| file.validator(index)) {
            (member.name, member.address) = (known.name.clone(), known.address.clone());
        }
    }
    if Committee::new(named.clone()).is_ok() { named } else { bare }
}
