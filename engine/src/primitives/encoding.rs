//! borsh, as the wire, the disk and the hashes use it.

use std::io::{self, Read};

use borsh::{BorshDeserialize, BorshSerialize};

pub(crate) fn encode(value: &impl BorshSerialize) -> Vec<u8> {
    // Measuring first spares the copies of a growing buffer, which matter for batches.
    let mut bytes = Vec::with_capacity(borsh::object_length(value).unwrap_or(0));
    value
        .serialize(&mut bytes)
        .expect("every collection of the protocol is bounded far below borsh's 4 GiB");
    bytes
}

/// Begins a value that states its format. Values of format 1 state none: each begins with a view or an
/// epoch, and no chain gets this far.
const TAGGED: [u8; 8] = [0xff; 8];

/// Writes the tag that [`read_format`] reads.
pub(crate) fn write_format(format: u8, writer: &mut impl io::Write) -> io::Result<()> {
    if format == 1 { Ok(()) } else { (TAGGED, format).serialize(writer) }
}

/// The format of the value that comes next, if it is at most `latest`, and a reader of its fields.
pub(crate) fn read_format<R: io::Read>(
    latest: u8,
    reader: &mut R,
) -> io::Result<(u8, impl io::Read)> {
    let mut first = io::Cursor::new(<[u8; 8]>::deserialize_reader(reader)?);
    let mut format = 1;
    if *first.get_ref() == TAGGED {
        first.set_position(TAGGED.len() as u64);
        format = u8::deserialize_reader(reader)?;
        if !(2..=latest).contains(&format) {
            let cause = format!("it has format {format}, and this release reads up to {latest}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
    }
    Ok((format, first.chain(reader)))
}
