//! The part of a committee that its id covers.

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};

use super::rotation::{PreviousKeys, read_extended, write_extended};
use super::spec::{CommitteeSpec, Limits, Suspension, Timing, Validator};
use crate::primitives::{Digest, Epoch, PublicKey, Shard, Weight};

/// All that decides whether a block is valid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    network: String,
    shard: Shard,
    pub epoch: Epoch,
    members: Vec<(PublicKey, Weight)>,
    suspension: Suspension,
    limits: Limits,
    previous_keys: PreviousKeys,
}

impl BorshSerialize for Terms {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        let Self { network, shard, epoch, members, suspension, limits, previous_keys } = self;
        write_extended(&(network, shard, epoch, members, suspension, limits), previous_keys, writer)
    }
}

impl BorshDeserialize for Terms {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let ((network, shard, epoch, members, suspension, limits), previous_keys) =
            read_extended(reader)?;
        Ok(Self { network, shard, epoch, members, suspension, limits, previous_keys })
    }
}

impl Terms {
    pub fn of(spec: &CommitteeSpec) -> Self {
        let CommitteeSpec { network, shard, epoch, suspension, limits, validators, .. } =
            spec.clone();
        let members = validators.iter().map(|one| (one.key, one.weight)).collect();
        // A committee file has no place for the entries of those who have left.
        let entry = |one: &Validator| Some((one.key, *spec.previous_keys.get(&one.key)?));
        let previous_keys = validators.iter().filter_map(entry).collect();
        Self { network, shard, epoch, members, suspension, limits, previous_keys }
    }

    pub fn id(&self) -> Digest {
        Digest::of("rota committee", self)
    }

    /// A committee with this id, good for verifying: its names and addresses are made up.
    pub fn spec(&self) -> CommitteeSpec {
        let Self { network, shard, epoch, members, suspension, limits, previous_keys } =
            self.clone();
        let validator = |(index, (key, weight)): (usize, _)| Validator {
            name: index.to_string(),
            key,
            address: format!("{index}.invalid:1"),
            weight,
        };
        let validators = members.into_iter().enumerate().map(validator).collect();
        let timing = Timing::default();
        CommitteeSpec {
            network,
            shard,
            epoch,
            timing,
            suspension,
            limits,
            validators,
            previous_keys,
        }
    }
}
