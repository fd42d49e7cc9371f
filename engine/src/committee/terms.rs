//! The part of a committee that its id covers.

use borsh::{BorshDeserialize, BorshSerialize};

use super::spec::{CommitteeSpec, Limits, Suspension, Timing, Validator};
use crate::primitives::{Digest, Epoch, PublicKey, Shard, Weight};

/// All that decides whether a block is valid.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Terms {
    network: String,
    shard: Shard,
    pub epoch: Epoch,
    members: Vec<(PublicKey, Weight)>,
    suspension: Suspension,
    limits: Limits,
}

impl Terms {
    pub fn of(spec: &CommitteeSpec) -> Self {
        let CommitteeSpec { network, shard, epoch, suspension, limits, validators, .. } =
            spec.clone();
        let members = validators.iter().map(|one| (one.key, one.weight)).collect();
        Self { network, shard, epoch, members, suspension, limits }
    }

    pub fn id(&self) -> Digest {
        Digest::of("rota committee", self)
    }

    /// A committee with this id, good for verifying: its names and addresses are made up.
    pub fn spec(&self) -> CommitteeSpec {
        let Self { network, shard, epoch, members, suspension, limits } = self.clone();
        let validator = |(index, (key, weight)): (usize, _)| Validator {
            name: index.to_string(),
            key,
            address: format!("{index}.invalid:1"),
            weight,
        };
        let validators = members.into_iter().enumerate().map(validator).collect();
        let timing = Timing::default();
        CommitteeSpec { network, shard, epoch, timing, suspension, limits, validators }
    }
}
