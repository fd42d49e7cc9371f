//! How records lie in the table. A row's key is one byte for its sort, and then a name.
//!
//! | first byte | name | value |
//! |---|---|---|
//! | 0 | a key | 0 and a short value, or 1 and the [`Entry`] of a long one |
//! | 1, 2 | that of a record of this class | the record |
//! | 3 | a key | its long value |
//! | 4 | a request's expiry, big-endian, and its id | nothing |

use bytes::Bytes;
use rota_engine::Timestamp;

use super::codec::{decode, encode};
use super::disk::table::{Scan, View, footprint};
use super::error::KvError;
use super::record::{Entry, Record};
use super::snapshot::Item;

pub(super) const LONG_VALUE: u8 = 3;
pub(super) const EXPIRY: u8 = 4;

/// A longer value has a row of its own, so that a condition never has to read or hash much.
const MAX_SHORT_BYTES: u64 = 2048;

pub(super) fn key(sort: u8, name: &[u8]) -> Vec<u8> {
    [&[sort], name].concat()
}

pub(super) fn expiry_key(expires: Timestamp, id: &[u8]) -> Bytes {
    [&[EXPIRY][..], &expires.0.to_be_bytes(), id].concat().into()
}

/// What [`expiry_key`] was given.
pub(super) fn expiry_of(key: &[u8]) -> Result<(Timestamp, &[u8]), KvError> {
    let parts = key.strip_prefix(&[EXPIRY]).and_then(<[u8]>::split_first_chunk);
    let (time, id) = parts.ok_or(KvError::Damaged("an expiry cannot be read"))?;
    Ok((Timestamp(u64::from_be_bytes(*time)), id))
}

/// The rows of `scan` for as long as their keys start with `prefix`.
pub(super) fn within<'a>(scan: Scan<'a>, prefix: Vec<u8>) -> Scan<'a> {
    Box::new(scan.take_while(move |row| !row.as_ref().is_ok_and(|row| !row.0.starts_with(&prefix))))
}

/// What a key's row says.
pub(super) struct Stored {
    pub entry: Entry,
    short: Option<Bytes>,
}

impl Stored {
    pub fn encode(entry: &Entry, value: &[u8]) -> Vec<u8> {
        if is_long(entry) { [&[1], &encode(entry)[..]].concat() } else { [&[0], value].concat() }
    }

    pub fn decode(row: Bytes) -> Result<Self, KvError> {
        match &row[..] {
            [0, value @ ..] => Ok(Self { entry: Entry::of(value), short: Some(row.slice(1..)) }),
            _ => Ok(Self { entry: decode::<(u8, _)>(&row)?.1, short: None }),
        }
    }

    /// The value of the key `name`, for which `get` may have to read another row.
    pub fn value(
        self,
        name: &[u8],
        get: impl FnOnce(&[u8]) -> Result<Option<Bytes>, KvError>,
    ) -> Result<Bytes, KvError> {
        let Self { entry, short: None } = self else { return Ok(self.short.unwrap_or_default()) };
        let value = get(&key(LONG_VALUE, name))?.filter(|value| Entry::of(value) == entry);
        value.ok_or(KvError::Damaged("a key has lost its value"))
    }
}

pub(super) fn is_long(entry: &Entry) -> bool {
    entry.length > MAX_SHORT_BYTES
}

/// What the rows of the key `name` take on disk.
pub(super) fn entry_footprint(name: &[u8], entry: &Entry) -> u64 {
    let extra = if is_long(entry) { footprint(1 + name.len(), size_of::<Entry>()) } else { 0 };
    footprint(1 + name.len(), 1 + entry.length as usize) + extra
}

/// All that a snapshot holds of `view`.
pub(super) fn items(view: &View) -> impl Iterator<Item = Result<Item, KvError>> {
    let is_record =
        |row: &Result<(Bytes, _), _>| !row.as_ref().is_ok_and(|row| *row.0 >= [LONG_VALUE][..]);
    view.scan(&[]).take_while(is_record).map(|row| {
        let (key, row) = row?;
        match *key {
            [Entry::CLASS, ref name @ ..] => {
                let value = Stored::decode(row)?.value(name, |key| view.get(key))?;
                Ok(Item::Value { key: name.into(), value: value.into() })
            }
            [class, ref name @ ..] => {
                Ok(Item::Record { class, name: name.into(), encoded: row.into() })
            }
            [] => Err(KvError::Damaged("a row has no key")),
        }
    })
}
