//! Reading a run.
//!
//! Its file is a series of blocks, each of which ends with a checksum: the rows, the [`Index`], the
//! checkpoint's summary, and last the offsets of those two. Nothing is read without being checked.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;

use super::filter::Filter;
use super::rows::{self, Row, Rows};
use super::span::Span;
use crate::kv::codec::decode;
use crate::kv::disk::damage::Damage;
use crate::kv::error::{KvError, at};

const CHECKSUM_BYTES: usize = 8;
const TRAILER_BYTES: u64 = 2 * 8 + CHECKSUM_BYTES as u64;

/// All of a run that is held in memory.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub struct Index {
    /// For each block of rows, a key that is above all earlier rows and not above its own, and its
    /// offset.
    pub blocks: Vec<(Box<[u8]>, u64)>,
    /// For each stretch of rows, its last key and a filter of all its keys.
    pub filters: Vec<(Box<[u8]>, Filter)>,
}

pub struct Run {
    pub span: Span,
    pub bytes: u64,
    file: File,
    path: PathBuf,
    damage: Damage,
    index: Index,
    /// Where the index and the summary begin.
    tail: [u64; 2],
}

impl Run {
    pub fn open(dir: &Path, span: Span, damage: &Damage) -> Result<Self, KvError> {
        let path = span.path(dir);
        let file = File::open(&path).map_err(at(&path))?;
        let (bytes, damage) = (file.metadata().map_err(at(&path))?.len(), damage.clone());
        let mut run =
            Self { span, bytes, file, path, damage, index: Index::default(), tail: [0; 2] };
        run.tail = decode(&run.read(bytes.saturating_sub(TRAILER_BYTES)..bytes)?)?;
        run.index = decode(&run.block(0)?)?;
        Ok(run)
    }

    pub fn summary(&self) -> Result<Bytes, KvError> {
        self.block(self.index.blocks.len() + 1)
    }

    /// What its row for `key` says, if it has one. `hash` is the key's, for the filter.
    pub fn get(&self, key: &[u8], hash: u64) -> Result<Option<Option<Bytes>>, KvError> {
        let filters = &self.index.filters;
        let filter = filters.get(filters.partition_point(|(last, _)| **last < *key));
        if !filter.is_some_and(|(_, filter)| filter.may_hold(hash)) {
            return Ok(None);
        }
        let block = self.block(self.block_of(key))?;
        let mut rest = &block[..];
        while !rest.is_empty() {
            let (found, value) = rows::take(&mut rest)?;
            if found == key {
                return Ok(Some(value.map(|value| block.slice_ref(value))));
            }
        }
        Ok(None)
    }

    /// Its rows from the key `start` on.
    pub fn rows<'a>(self: Arc<Self>, start: &[u8]) -> Rows<'a> {
        let mut numbers = self.block_of(start)..self.index.blocks.len();
        let (start, mut block) = (start.to_vec(), Bytes::new());
        let mut next = move || -> Result<Option<Row>, KvError> {
            while block.is_empty() {
                let Some(number) = numbers.next() else { return Ok(None) };
                block = self.block(number)?;
            }
            let mut rest = &block[..];
            let (key, value) = rows::take(&mut rest)?;
            let row = (block.slice_ref(key), value.map(|value| block.slice_ref(value)));
            let taken = block.len() - rest.len();
            bytes::Buf::advance(&mut block, taken);
            Ok(Some(row))
        };
        let rows = std::iter::from_fn(move || next().transpose());
        Box::new(rows.skip_while(move |row| row.as_ref().is_ok_and(|(key, _)| **key < *start)))
    }

    /// Checks the block that holds the byte at `offset`, and gives the offset of the next.
    pub fn check(&self, offset: u64) -> Result<u64, KvError> {
        let rows = self.index.blocks.partition_point(|(_, start)| *start <= offset);
        let others = (0..3).filter(|n| self.start(self.index.blocks.len() + n) <= offset).count();
        let number = (rows + others).saturating_sub(1);
        self.block(number).map(|_| self.start(number + 1))
    }

    fn block_of(&self, key: &[u8]) -> usize {
        self.index.blocks.partition_point(|(first, _)| **first <= *key).saturating_sub(1)
    }

    fn start(&self, number: usize) -> u64 {
        match number.checked_sub(self.index.blocks.len()) {
            None => self.index.blocks[number].1,
            Some(number @ 0..2) => self.tail[number],
            Some(2) => self.bytes - TRAILER_BYTES,
            Some(_) => self.bytes,
        }
    }

    fn block(&self, number: usize) -> Result<Bytes, KvError> {
        self.read(self.start(number)..self.start(number + 1))
    }

    fn read(&self, Range { start, end }: Range<u64>) -> Result<Bytes, KvError> {
        let damaged = |cause| {
            self.damage.report(cause, Some((self.path.clone(), start)));
            KvError::Damaged(cause)
        };
        let mut block = vec![0; end.min(self.bytes).saturating_sub(start) as usize];
        self.file.read_exact_at(&mut block, start).map_err(|error| {
            let is_lost = error.kind() == io::ErrorKind::UnexpectedEof
                || error.raw_os_error() == Some(libc::EIO);
            if is_lost { damaged("a part of a file cannot be read") } else { at(&self.path)(error) }
        })?;
        match block.split_last_chunk() {
            Some((contents, checksum)) if *checksum == self.span.checksum(start, contents) => {
                block.truncate(block.len() - CHECKSUM_BYTES);
                Ok(block.into())
            }
            _ => Err(damaged("a block fails its checksum")),
        }
    }
}
