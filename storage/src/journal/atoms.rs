//! Whether an interrupted write explains a bad frame. A disk writes each atom whole or not at all,
//! and one that it has not written reads as zeros.

use super::frame::{Codec, HEADER_BYTES, Header, KEY_LEN_AT, MAX_HEAD_BYTES};

/// The least that a disk writes all at once.
pub const ATOM_BYTES: usize = 512;

/// How many atoms have only zeros of `value`, which lies at `offset`.
pub fn blank_atoms(value: &[u8], offset: u32) -> u32 {
    let (first, rest) = value.split_at(value.len().min(to_next_atom(offset)));
    let parts = first.chunks(ATOM_BYTES).chain(rest.chunks(ATOM_BYTES));
    parts.filter(|part| is_blank(part)).count() as u32
}

/// `tail` is the segment from a bad head at `offset` on, to the segment's end or an atom past any head.
pub fn explain_head(tail: &[u8], offset: u32, codec: Codec) -> bool {
    let (first, rest) = tail.split_at(tail.len().min(ATOM_BYTES - offset as usize % ATOM_BYTES));
    if is_blank(first) {
        return true;
    }
    // The first atom was written, so what it holds of the head must be right.
    let fits_key_len = |key_len: usize| {
        let mut head = tail.to_vec();
        head.get_mut(KEY_LEN_AT).into_iter().for_each(|byte| *byte = key_len as u8);
        codec.parse_head(&head, offset.into()).is_some()
    };
    if first.iter().zip(offset.to_le_bytes()).any(|(found, right)| *found != right)
        || (0..=MAX_HEAD_BYTES - HEADER_BYTES).any(fits_key_len)
    {
        return false;
    }
    let key_len = tail.get(KEY_LEN_AT).copied().unwrap_or_default();
    let len = MAX_HEAD_BYTES.min(HEADER_BYTES + usize::from(key_len));
    tail.len() < len || (first.len() < len && is_blank(&rest[..rest.len().min(ATOM_BYTES)]))
}

/// `tail` is the segment from the intact `head` of a bad value on, to the segment's end or an atom past
/// the value's. The value was written with `own` [`blank_atoms`], which show nothing.
pub fn explain_value(tail: &[u8], head: &Header, own: u32) -> bool {
    let (start, len) = (head.head_len(), head.head_len() + head.value_len as usize);
    let Some(value) = tail.get(start..len) else { return true };
    let end = tail.len().min(len + to_next_atom(head.offset + len as u32));
    let atoms = tail.get(to_next_atom(head.offset)..end).unwrap_or_default();
    blank_atoms(value, head.offset + start as u32) > own && atoms.chunks(ATOM_BYTES).any(is_blank)
}

fn to_next_atom(offset: u32) -> usize {
    offset.wrapping_neg() as usize % ATOM_BYTES
}

fn is_blank(atom: &[u8]) -> bool {
    *atom == [0; ATOM_BYTES][..atom.len()]
}
