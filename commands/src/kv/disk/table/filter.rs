//! A Bloom filter that keeps each key in one word, so that a lookup touches memory once.

use borsh::{BorshDeserialize, BorshSerialize};

/// With [`BITS_SET`], one absent key in about 250 passes.
const KEYS_PER_WORD: usize = 4;
const BITS_SET: u32 = 6;

pub fn hash(key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(key)
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Filter(Vec<u64>);

impl Filter {
    pub fn of(hashes: &[u64]) -> Self {
        let mut filter = Self(vec![0; hashes.len().div_ceil(KEYS_PER_WORD)]);
        for hash in hashes {
            let (word, bits) = filter.place(*hash);
            filter.0[word] |= bits;
        }
        filter
    }

    pub fn may_hold(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        self.0.get(word).is_some_and(|word| word & bits == bits)
    }

    /// The hash's high bits choose the word, and its low ones the bits.
    fn place(&self, hash: u64) -> (usize, u64) {
        let word = (u128::from(hash) * self.0.len() as u128) >> 64;
        (word as usize, (0..BITS_SET).fold(0, |bits, n| bits | 1 << ((hash >> (6 * n)) % 64)))
    }
}
