//! How many failures a committee bears.

use serde::Serialize;

use crate::Committee;

/// How much of a committee may fail.
#[derive(Debug, PartialEq, Serialize)]
pub struct Tolerance {
    /// How many validators, whichever they are.
    pub validators: usize,
    /// How much weight.
    pub weight: u64,
}

impl Tolerance {
    pub fn of(committee: &Committee) -> Self {
        let weight = (committee.total_weight() - committee.quorum()).0;
        let mut weights: Vec<_> =
            committee.spec().validators.iter().map(|one| one.weight.0).collect();
        weights.sort_unstable();
        let heaviest_first = weights.iter().rev().scan(weight, |spare, weight| {
            *spare = spare.checked_sub(*weight)?;
            Some(())
        });
        Self { validators: heaviest_first.count(), weight }
    }
}

#[cfg(test)]
mod tests {
    use crate::{CommitteeSpec, SecretKey, Signer, Validator, Weight};

    use super::*;

    #[test]
    fn tolerance_assumes_that_the_heaviest_fail() {
        let cases: [(&[u64], usize, u64); 7] = [
            (&[1], 0, 0),
            (&[1; 3], 0, 0),
            (&[1; 4], 1, 1),
            (&[1; 6], 1, 1),
            (&[1; 10], 3, 3),
            (&[1, 1, 1, 1, 1, 5], 0, 3),
            (&[u64::MAX - 1, 1], 0, u64::MAX / 3 - 1),
        ];
        for (weights, validators, weight) in cases {
            let members = weights.iter().zip(1..).map(|(weight, i)| Validator {
                name: format!("v{i}"),
                key: SecretKey::from_seed([i; 32]).public_key(),
                address: format!("127.0.0.1:{i}"),
                weight: Weight(*weight),
            });
            let committee = Committee::new(CommitteeSpec::new("test", members.collect())).unwrap();
            assert_eq!(Tolerance::of(&committee), Tolerance { validators, weight }, "{weights:?}");
        }
    }
}
