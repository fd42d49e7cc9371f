//! Compression of small values. The engine's own records are full of zeros and repeated hashes.

use std::ops::RangeInclusive;

/// Shorter values gain too little to be worth the time, and longer ones are payload.
const PACKED_BYTES: RangeInclusive<usize> = 512..=16 << 10;

/// The length of `value` and its LZ4 block, if those are shorter than it is.
pub fn pack(value: &[u8]) -> Option<Vec<u8>> {
    let len = Some(value.len()).filter(|len| PACKED_BYTES.contains(len))?;
    let mut packed = (len as u16).to_le_bytes().to_vec();
    packed.extend(lz4_flex::block::compress(value));
    (packed.len() < len).then_some(packed)
}

pub fn unpack(packed: &[u8]) -> Option<Vec<u8>> {
    let (len, block) = packed.split_first_chunk()?;
    let len = usize::from(u16::from_le_bytes(*len));
    lz4_flex::block::decompress(block, len).ok().filter(|value| value.len() == len)
}
