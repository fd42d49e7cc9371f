//! LtHash: Bellare and Micciancio's lattice hash, with 1,024 lanes of 16 bits. It depends on a set
//! alone, and takes additions and removals in any order.

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::Digest;

const LANE_BYTES: usize = 2048;

/// What stands for a record in a sum.
pub struct Element {
    pub digest: Digest,
    /// Its length, with the value that it stands for.
    pub bytes: u64,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Sum {
    bytes: u64,
    lanes: [u8; LANE_BYTES],
}

impl Sum {
    pub const EMPTY: Self = Self { bytes: 0, lanes: [0; LANE_BYTES] };

    /// Makes it the sum of one element. It is too large to be moved for each.
    pub fn set_to(&mut self, Element { digest, bytes }: Element) -> &Self {
        self.bytes = bytes;
        blake3::Hasher::new_keyed(&digest.0).finalize_xof().fill(&mut self.lanes);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Adds a set that has nothing in common with this one.
    pub fn add(&mut self, other: &Self) {
        self.bytes = self.bytes.wrapping_add(other.bytes);
        self.mix(other, u16::wrapping_add);
    }

    /// Removes a part of this set.
    pub fn remove(&mut self, part: &Self) {
        self.bytes = self.bytes.wrapping_sub(part.bytes);
        self.mix(part, u16::wrapping_sub);
    }

    fn mix(&mut self, other: &Self, combine: impl Fn(u16, u16) -> u16) {
        for (own, lane) in self.lanes.as_chunks_mut().0.iter_mut().zip(other.lanes.as_chunks().0) {
            *own = combine(u16::from_le_bytes(*own), u16::from_le_bytes(*lane)).to_le_bytes();
        }
    }
}
