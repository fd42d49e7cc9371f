//! Entry points through which a fuzzer drives the journal reader, with no disk. Not a stable API.

use std::io::Cursor;

use crate::journal::frame::{Codec, Kind};
use crate::journal::scan::scan;

const SALT: [u8; 32] = [7; 32];

/// Reads `bytes` as the last segment of a journal. Returns the length that recovery would keep, or
/// the offset of the damage for which it would refuse.
pub fn read_segment(bytes: &[u8]) -> Result<usize, usize> {
    let scan = scan(Cursor::new(bytes), Codec::new(&SALT, 1), 1, 0).expect("memory can be read");
    let end = scan.end as usize;
    assert!(end <= bytes.len());
    assert!(scan.keys.values().all(|at| at.offset + at.len <= scan.end));
    if scan.damaged() { Err(end) } else { Ok(end) }
}

/// A valid segment for a fuzzer to spoil, since it cannot guess checksums. Each item is a key, a
/// value and whether a sync follows. Keys must have at most 128 bytes.
pub fn write_segment<'a>(records: impl IntoIterator<Item = (&'a [u8], &'a [u8], bool)>) -> Vec<u8> {
    let codec = Codec::new(&SALT, 1);
    let mut bytes = codec.head(Kind::Mark, 0, 0, &[], &[]);
    let mut synced = bytes.len() as u32;
    for (key, value, sync) in records {
        bytes.extend(codec.head(Kind::Record, bytes.len() as u32, synced, key, value));
        bytes.extend(value);
        if sync {
            synced = bytes.len() as u32;
        }
    }
    bytes
}
