//! Appends to a file past the page cache.
//!
//! The journal is seldom read. Through the cache, each append would need cold memory and push out the
//! application's pages, and each sync would write a whole page.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The alignment that every disk takes, in the file and in memory.
const PAGE_BYTES: usize = 4 << 10;
/// The most that one system call writes.
const BUFFER_BYTES: usize = 1 << 20;
/// How far ahead of a write the file's blocks are allocated.
const ALLOCATED_BYTES: u64 = 1 << 20;

pub struct Appender {
    file: File,
    /// The file is written in whole units of this size.
    unit: usize,
    /// Where the next byte goes.
    end: u64,
    /// What the file holds of the unit that `end` is in.
    partial: Vec<u8>,
    buffer: Vec<u8>,
    /// Where the blocks that are allocated stop.
    allocated: u64,
}

impl Appender {
    /// Goes on at `end`. `before` is what the file holds up to there, from the start of a page on.
    pub fn new(file: File, end: u64, before: &[u8]) -> Self {
        let unit = bypass_cache(&file).unwrap_or(PAGE_BYTES);
        let partial = before[before.len() / unit * unit..].to_vec();
        Self { file, unit, end, partial, buffer: Vec::new(), allocated: 0 }
    }

    /// Zeros follow the bytes, to the end of a unit.
    pub fn append(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let mut left: usize = parts.iter().map(|part| part.len()).sum();
        self.allocate(self.end + left as u64);
        let mut parts = parts.iter().copied();
        let mut part: &[u8] = &[];
        while left > 0 {
            let kept = self.partial.len();
            let length = (kept + left).min(BUFFER_BYTES);
            let buffer = aligned(&mut self.buffer, length.next_multiple_of(self.unit));
            buffer[..kept].copy_from_slice(&self.partial);
            let mut free = &mut buffer[kept..length];
            while !free.is_empty() {
                let taken = io::Write::write(&mut free, part)?;
                part =
                    if taken < part.len() { &part[taken..] } else { parts.next().unwrap_or(&[]) };
            }
            buffer[length..].fill(0);
            self.file.write_all_at(buffer, self.end - kept as u64)?;
            self.partial.clear();
            self.partial.extend(&buffer[length / self.unit * self.unit..length]);
            (self.end, left) = (self.end + (length - kept) as u64, left - (length - kept));
        }
        Ok(())
    }

    /// Writes `bytes` of zeros after the unit that the last append reached, and tells where they stop.
    pub fn zero_ahead(&mut self, bytes: usize) -> io::Result<u64> {
        let start = self.end.next_multiple_of(self.unit as u64);
        self.allocate(start + bytes as u64);
        let zeros = aligned(&mut self.buffer, bytes);
        zeros.fill(0);
        self.file.write_all_at(zeros, start).map(|()| start + bytes as u64)
    }

    /// Drops all that follows the appended bytes.
    pub fn truncate(&mut self) -> io::Result<()> {
        self.allocated = 0;
        self.file.set_len(self.end)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// Some filesystems can grow a file before they write its new blocks, and after a power cut show
    /// what those held before, which reads as damage. Blocks that are allocated first read as zeros.
    fn allocate(&mut self, end: u64) {
        if end > self.allocated {
            self.allocated = end + ALLOCATED_BYTES;
            // Not every filesystem can, and if the disk is full the write says so.
            #[cfg(target_os = "linux")]
            rustix::fs::fallocate(
                &self.file,
                rustix::fs::FallocateFlags::KEEP_SIZE,
                self.end,
                self.allocated - self.end,
            )
            .ok();
        }
    }
}

/// `length` bytes of `buffer` that begin a page.
fn aligned(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    buffer.resize(buffer.len().max(length + PAGE_BYTES), 0);
    let start = buffer.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
    &mut buffer[start..][..length]
}

/// Gives the least unit that the disk takes, if the system says. A filesystem that has no direct
/// writes takes the same ones through its cache.
#[cfg(target_os = "linux")]
fn bypass_cache(file: &File) -> Option<usize> {
    use rustix::fs::{AtFlags, OFlags, StatxFlags, fcntl_setfl, statx};
    let stated = statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN);
    let unit = stated.map_or(0, |file| file.stx_dio_offset_align as usize);
    (unit <= PAGE_BYTES && fcntl_setfl(file, OFlags::DIRECT).is_ok() && unit > 0).then_some(unit)
}

#[cfg(not(target_os = "linux"))]
fn bypass_cache(_: &File) -> Option<usize> {
    None
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(24))]
        #[test]
        fn a_reader_sees_each_append_whole_and_then_zeros(
            appends in vec(vec(prop_oneof![8 => 0..700usize, 1 => 0..3 * BUFFER_BYTES / 2], 1..4), 1..8),
        ) {
            let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
            let open = |written: &[u8]| {
                let file = File::options().write(true).open(&path).unwrap();
                Appender::new(file, written.len() as u64, written)
            };
            let (mut appender, mut written) = (open(&[]), Vec::new());
            for (turn, lengths) in appends.iter().enumerate() {
                let part = |length: &usize| (turn..turn + length).map(|at| (at % 251) as u8 + 1).collect();
                let parts: Vec<Vec<u8>> = lengths.iter().map(part).collect();
                appender.append(&parts.iter().map(|part| &part[..]).collect::<Vec<_>>()).unwrap();
                written.extend(parts.concat());
                match turn % 3 {
                    0 => _ = appender.zero_ahead(2 * PAGE_BYTES).unwrap(),
                    1 => appender = open(&written),
                    _ => {}
                }
                let read = std::fs::read(&path).unwrap();
                prop_assert!(read.strip_prefix(&written[..]).is_some_and(|rest| rest.iter().all(|byte| *byte == 0)));
            }
            appender.truncate().unwrap();
            prop_assert!(std::fs::read(&path).unwrap() == written);
        }
    }
}
