//! How a committee states the previous keys of its members (E8). One that states none is encoded in
//! format 1, and so has the same id and hash in every release.

use std::collections::BTreeMap;
use std::io;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::primitives::{PublicKey, read_format, write_format};

const FORMAT: u8 = 2;

pub(super) type PreviousKeys = BTreeMap<PublicKey, PublicKey>;

/// `fields` begin with the network's name, whose length keeps them from passing for a format's tag.
pub(super) fn write_extended(
    fields: &impl BorshSerialize,
    previous_keys: &PreviousKeys,
    writer: &mut impl io::Write,
) -> io::Result<()> {
    if previous_keys.is_empty() {
        return fields.serialize(writer);
    }
    write_format(FORMAT, writer)?;
    (fields, previous_keys).serialize(writer)
}

/// It takes only the one encoding that [`write_extended`] gives.
pub(super) fn read_extended<T: BorshDeserialize>(
    reader: &mut impl io::Read,
) -> io::Result<(T, PreviousKeys)> {
    let (format, mut reader) = read_format(FORMAT, reader)?;
    let fields = T::deserialize_reader(&mut reader)?;
    if format == 1 {
        return Ok((fields, PreviousKeys::new()));
    }
    let entries = Vec::<(PublicKey, PublicKey)>::deserialize_reader(&mut reader)?;
    if entries.is_empty() || !entries.is_sorted_by(|one, next| one.0 < next.0) {
        let cause = "its previous keys are missing or out of order";
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    Ok((fields, entries.into_iter().collect()))
}
