//! Writing a run.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::mem;
use std::path::Path;

use super::filter::{self, Filter};
use super::rows::{self, Row};
use super::run::Index;
use super::span::Span;
use crate::kv::codec::encode;
use crate::kv::disk::directory;
use crate::kv::error::{KvError, at};

/// What a lookup reads, unless one row is longer.
const BLOCK_BYTES: usize = 8 << 10;
const KEYS_PER_FILTER: usize = 1 << 16;
const BUFFER_BYTES: usize = 256 << 10;
/// One sync of a whole large run would hold up the journal's syncs, and so the node's votes.
const SYNC_BYTES: u64 = 8 << 20;

/// Makes the run of `span` from sorted `rows`. It has its name only once it is whole and synced.
pub fn write<B: AsRef<[u8]>>(
    dir: &Path,
    span: Span,
    rows: impl Iterator<Item = Result<Row<B>, KvError>>,
    summary: &[u8],
) -> Result<(), KvError> {
    let path = span.path(dir);
    directory::create(&path, |file| {
        let mut writer = Writer::new(file, span);
        for row in rows {
            let (key, value) = row?;
            // Below the oldest run there is nothing for a deletion to hide.
            if value.is_some() || span.first > 0 {
                writer.push((key.as_ref(), value.as_ref().map(B::as_ref))).map_err(at(&path))?;
            }
        }
        writer.finish(summary).map_err(at(&path))
    })
}

struct Writer<'a> {
    out: BufWriter<&'a File>,
    span: Span,
    offset: u64,
    synced: u64,
    index: Index,
    block: Vec<u8>,
    hashes: Vec<u64>,
    last_key: Vec<u8>,
}

impl<'a> Writer<'a> {
    fn new(file: &'a File, span: Span) -> Self {
        let (offset, synced, index, block, hashes, last_key) = Default::default();
        let out = BufWriter::with_capacity(BUFFER_BYTES, file);
        Self { out, span, offset, synced, index, block, hashes, last_key }
    }

    fn push(&mut self, (key, value): Row<&[u8]>) -> io::Result<()> {
        if self.block.len() + key.len() + value.map_or(0, <[u8]>::len) > BLOCK_BYTES {
            self.end_rows()?;
        }
        if self.block.is_empty() {
            let shared = key.iter().zip(&self.last_key).take_while(|(a, b)| a == b).count();
            self.index.blocks.push((key[..key.len().min(shared + 1)].into(), self.offset));
        }
        rows::put(&mut self.block, (key, value));
        key.clone_into(&mut self.last_key);
        self.hashes.push(filter::hash(key));
        if self.hashes.len() == KEYS_PER_FILTER {
            self.end_filter();
        }
        Ok(())
    }

    fn finish(mut self, summary: &[u8]) -> io::Result<()> {
        self.end_rows()?;
        self.end_filter();
        let tail = [self.put_block(&encode(&self.index))?, self.put_block(summary)?];
        self.put_block(&encode(&tail))?;
        self.out.flush()
    }

    fn end_rows(&mut self) -> io::Result<()> {
        if !self.block.is_empty() {
            let block = mem::replace(&mut self.block, Vec::with_capacity(BLOCK_BYTES));
            self.put_block(&block)?;
        }
        Ok(())
    }

    fn end_filter(&mut self) {
        if !self.hashes.is_empty() {
            self.index.filters.push((self.last_key[..].into(), Filter::of(&self.hashes)));
            self.hashes.clear();
        }
    }

    /// Gives the offset at which it begins.
    fn put_block(&mut self, block: &[u8]) -> io::Result<u64> {
        let (start, checksum) = (self.offset, self.span.checksum(self.offset, block));
        self.out.write_all(block)?;
        self.out.write_all(&checksum)?;
        self.offset += (block.len() + checksum.len()) as u64;
        if self.offset >= self.synced + SYNC_BYTES {
            self.out.get_ref().sync_data()?;
            self.synced = self.offset;
        }
        Ok(start)
    }
}
