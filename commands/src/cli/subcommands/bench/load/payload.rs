//! Random transactions, made once and already encoded, so that a request is a slice of them.

use std::io;

use crate::cli::support::failure::{Attempt, Result};

/// Larger than the window of any compressor that is fast enough for a disk or a link.
const POOL_BYTES: usize = 16 << 20;
const REQUEST_BYTES: usize = 512 << 10;

pub struct Payload {
    pool: Vec<u8>,
    /// A transaction and its length.
    stride: usize,
}

impl Payload {
    pub fn random(size: u32) -> Result<Self> {
        let stride = size as usize + 4;
        let mut pool = vec![0; POOL_BYTES / stride * stride];
        let filled =
            getrandom::fill(&mut pool).map_err(|error| io::Error::other(error.to_string()));
        filled.to("make transactions")?;
        pool.chunks_mut(stride).for_each(|one| one[..4].copy_from_slice(&size.to_le_bytes()));
        Ok(Self { pool, stride })
    }

    pub fn most_in_a_request(&self) -> u64 {
        (REQUEST_BYTES / self.stride).max(1) as u64
    }

    /// The bytes of transaction `number`.
    pub fn one(&self, number: u64) -> &[u8] {
        &self.slice(number, 1)[4..]
    }

    /// `count` transactions from number `first` on, or from the pool's start if it has too few left.
    pub fn slice(&self, first: u64, count: u64) -> &[u8] {
        let start = (first % (self.pool.len() / self.stride) as u64) as usize * self.stride;
        let length = count as usize * self.stride;
        self.pool.get(start..start + length).unwrap_or(&self.pool[..length])
    }
}
