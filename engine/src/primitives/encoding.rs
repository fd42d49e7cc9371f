//! borsh, as the wire, the disk and the hashes use it.

use borsh::BorshSerialize;

pub(crate) fn encode(value: &impl BorshSerialize) -> Vec<u8> {
    // Measuring first spares the copies of a growing buffer, which matter for batches.
    let mut bytes = Vec::with_capacity(borsh::object_length(value).unwrap_or(0));
    value
        .serialize(&mut bytes)
        .expect("every collection of the protocol is bounded far below borsh's 4 GiB");
    bytes
}
