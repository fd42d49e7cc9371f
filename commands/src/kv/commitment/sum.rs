//! LtHash: Bellare and Micciancio's lattice hash, with 1,024 lanes of 16 bits. It depends on a set
//! alone, and takes additions and removals in any order.

use aes::Aes256Enc;
use borsh::{BorshDeserialize, BorshSerialize};
use ctr::Ctr32BE;
use ctr::cipher::{KeyIvInit, StreamCipher};
use rota_engine::Digest;

const LANE_BYTES: usize = 2048;

/// What stands for a record in a sum.
pub struct Element {
    pub digest: Digest,
    /// Its length, with the value that it stands for.
    pub bytes: u64,
}

/// The stream that an element's digest is the key of, and that gives its lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Stream {
    /// That of format 1. Without AVX-512 it takes seven times as long as the other.
    Blake3,
    /// AES-256 in counter mode, from a block of zeros.
    Aes,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Sum {
    bytes: u64,
    lanes: [u8; LANE_BYTES],
}

impl Sum {
    pub const EMPTY: Self = Self { bytes: 0, lanes: [0; LANE_BYTES] };

    /// Makes it the sum of one element. It is too large to be moved for each.
    pub fn set_to(&mut self, Element { digest, bytes }: Element, stream: Stream) -> &Self {
        self.bytes = bytes;
        let (key, lanes) = (digest.0, &mut self.lanes);
        match stream {
            Stream::Blake3 => blake3::Hasher::new_keyed(&key).finalize_xof().fill(lanes),
            Stream::Aes => {
                Ctr32BE::<Aes256Enc>::new(&key.into(), &[0; 16].into()).write_keystream(lanes)
            }
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are what `openssl enc -aes-256-ctr` gives for zeros.
    #[test]
    fn the_lanes_are_the_keystream_of_aes() {
        let mut sum = Sum::EMPTY;
        sum.set_to(Element { digest: Digest([7; 32]), bytes: 1 }, Stream::Aes);
        let [first, .., last] = *sum.lanes.as_chunks().0 else { unreachable!() };
        assert_eq!(u128::from_be_bytes(first), 0x0a4dee87e76ce0d47c6e1cdfc76d20a3);
        assert_eq!(u128::from_be_bytes(last), 0x0a0f4bbce8e0ba6b7e4c441c7d6ac1e9);
    }
}
