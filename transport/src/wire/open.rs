//! Records to which a later release may append fields.

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};

/// Encoded after its length. What follows the fields that this release knows is skipped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Open<T>(pub T);

impl<T: BorshSerialize> BorshSerialize for Open<T> {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        borsh::to_vec(&self.0)?.serialize(writer)
    }
}

impl<T: BorshDeserialize> BorshDeserialize for Open<T> {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        T::deserialize(&mut &Vec::<u8>::deserialize_reader(reader)?[..]).map(Self)
    }
}
