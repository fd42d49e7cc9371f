//! Rows as bytes, and sorted sources of them as one.

use bytes::Bytes;

use crate::kv::error::KvError;

/// A key, and its value unless the row marks its deletion.
pub type Row<B = Bytes> = (B, Option<B>);

/// In the order of their keys, with none twice.
pub type Rows<'a> = Box<dyn Iterator<Item = Result<Row, KvError>> + 'a>;

/// Appends the key's length, the value's plus one or else 0, the key and the value.
pub fn put(out: &mut Vec<u8>, (key, value): Row<&[u8]>) {
    for mut length in [key.len(), value.map_or(0, |value| value.len() + 1)] {
        while length >= 0x80 {
            out.push(length as u8 | 0x80);
            length >>= 7;
        }
        out.push(length as u8);
    }
    out.extend_from_slice(key);
    out.extend_from_slice(value.unwrap_or_default());
}

/// Takes the first row off `bytes`.
pub fn take<'a>(bytes: &mut &'a [u8]) -> Result<Row<&'a [u8]>, KvError> {
    let mut parse = || {
        let (key, value) = (take_length(bytes)?, take_length(bytes)?);
        let key = bytes.split_off(..key)?;
        let Some(value) = value.checked_sub(1) else { return Some((key, None)) };
        Some((key, Some(bytes.split_off(..value)?)))
    };
    parse().ok_or(KvError::Damaged("a row cannot be read"))
}

fn take_length(bytes: &mut &[u8]) -> Option<usize> {
    let last = bytes.iter().take(4).position(|byte| *byte < 0x80)?;
    let digits = bytes.split_off(..=last)?.iter().rev();
    Some(digits.fold(0, |length, digit| length << 7 | usize::from(digit & 0x7f)))
}

/// Of rows with the same key it gives that of the last source. An error comes before any row that
/// the failed source might have replaced.
pub fn merge<'a>(sources: impl Iterator<Item = Rows<'a>>) -> Rows<'a> {
    let mut sources: Vec<_> = sources.map(Iterator::peekable).collect();
    Box::new(std::iter::from_fn(move || {
        let heads = sources.iter_mut().enumerate().rev().filter_map(|(index, source)| {
            Some((index, source.peek()?.as_ref().ok().map(|(key, _)| key)))
        });
        let (first, _) = heads.min_by_key(|(_, key)| *key)?;
        let row = sources[first].next()?;
        if let Ok((key, _)) = &row {
            for older in &mut sources[..first] {
                older.next_if(|row| row.as_ref().is_ok_and(|(other, _)| other == key));
            }
        }
        Some(row)
    }))
}
