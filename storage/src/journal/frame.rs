//! The unit of the journal: a header, a key and a value.

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::{MAX_KEY_BYTES, MAX_VALUE_BYTES};

const FIELD_BYTES: usize = 22;
/// Where a head gives the length of its key.
pub const KEY_LEN_AT: usize = 9;
/// A head is the fields, a checksum of the fields and the key, and the key.
pub const HEADER_BYTES: usize = FIELD_BYTES + size_of::<Checksum>();
pub const MAX_HEAD_BYTES: usize = HEADER_BYTES + MAX_KEY_BYTES;

pub type Checksum = [u8; 8];

/// Keyed, because peers choose the bytes of values. With a CRC, even a salted one, they could
/// choose a page whose loss leaves the checksum as it was.
pub fn checksum(secret: &[u8; 32], parts: &[&[u8]]) -> Checksum {
    let mut hasher = blake3::Hasher::new_keyed(secret);
    for part in parts {
        hasher.update(part);
    }
    *hasher.finalize().as_bytes().first_chunk().expect("a hash has 32 bytes")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Kind {
    Record = 0,
    /// Says how far the segment is synced. Every segment starts with one. One with a value gives the
    /// [`blank_atoms`](super::atoms::blank_atoms) of the next frame's value, where there are any.
    Mark = 1,
    /// Ends a full segment. Its value is a random id, to which the index binds itself.
    Seal = 2,
    /// Stands for a damaged record whose segment was pruned, so that its key still reads as damaged.
    Lost = 3,
    /// A record whose value is compressed.
    Packed = 4,
}

#[derive(Clone, Copy, Debug, BorshSerialize, BorshDeserialize)]
pub struct Header {
    /// Where this frame starts in its segment.
    pub offset: u32,
    /// How much of the segment had been synced when this frame was written.
    pub synced: u32,
    pub kind: Kind,
    key_len: u8,
    pub value_len: u32,
    value_checksum: Checksum,
}

impl Header {
    pub fn head_len(&self) -> usize {
        HEADER_BYTES + usize::from(self.key_len)
    }
}

/// Writes and checks the frames of one segment of one store.
#[derive(Clone, Copy)]
pub struct Codec([u8; 32]);

impl Codec {
    pub fn new(salt: &[u8; 32], segment: u64) -> Self {
        Self(blake3::keyed_hash(salt, &segment.to_le_bytes()).into())
    }

    /// All of a frame but its value, which is written from the caller's buffer without a copy.
    pub fn head(&self, kind: Kind, offset: u32, synced: u32, key: &[u8], value: &[u8]) -> Vec<u8> {
        let header = Header {
            offset,
            synced,
            kind,
            key_len: key.len().try_into().expect("the key was checked"),
            value_len: value.len().try_into().expect("the value was checked"),
            value_checksum: checksum(&self.0, &[value]),
        };
        let mut head = Vec::with_capacity(header.head_len());
        header.serialize(&mut head).expect("a Vec takes any write");
        head.extend(checksum(&self.0, &[&head, key]));
        head.extend(key);
        head
    }

    /// The header and key that `bytes` start with, if they are intact and were written at `offset`.
    pub fn parse_head<'a>(&self, bytes: &'a [u8], offset: u64) -> Option<(Header, &'a [u8])> {
        // Recovery tries every offset of a torn tail, so the cheapest test comes first.
        if u64::from(u32::from_le_bytes(*bytes.first_chunk()?)) != offset {
            return None;
        }
        let (fields, stated) = bytes.get(..HEADER_BYTES)?.split_at(FIELD_BYTES);
        let header = Header::try_from_slice(fields).ok()?;
        let key = bytes.get(HEADER_BYTES..header.head_len())?;
        let intact = header.value_len as usize <= MAX_VALUE_BYTES
            && stated == checksum(&self.0, &[fields, key]);
        intact.then_some((header, key))
    }

    pub fn checksum(&self, parts: &[&[u8]]) -> Checksum {
        checksum(&self.0, parts)
    }

    pub fn value_is_intact(&self, header: &Header, value: &[u8]) -> bool {
        header.value_checksum == checksum(&self.0, &[value])
    }
}
