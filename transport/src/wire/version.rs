//! The wire versions that a node speaks, and the one that a link uses.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::WIRE_VERSION;

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Versions {
    pub lowest: u16,
    pub highest: u16,
}

impl Versions {
    /// A release that raises the highest keeps the one before, so that a committee can roll.
    pub const OURS: Self = Self { lowest: 2, highest: WIRE_VERSION };
    /// Those of release 0.1.0, which its handshake gives away.
    pub const FIRST: Self = Self { lowest: 1, highest: 1 };

    pub fn highest_in_common(self, other: Self) -> Option<u16> {
        Some(self.highest.min(other.highest)).filter(|it| *it >= self.lowest.max(other.lowest))
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { lowest, highest } if lowest == highest => write!(f, "{lowest}"),
            Self { lowest, highest } => write!(f, "{lowest} to {highest}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_pick_the_highest_that_they_share() {
        let ours = Versions { lowest: 3, highest: 5 };
        for (lowest, highest, common) in [
            (1, 2, None),
            (1, 3, Some(3)),
            (4, 4, Some(4)),
            (2, 9, Some(5)),
            (6, 7, None),
            (5, 3, None),
        ] {
            let theirs = Versions { lowest, highest };
            assert_eq!(
                [ours.highest_in_common(theirs), theirs.highest_in_common(ours)],
                [common; 2]
            );
        }
    }
}
