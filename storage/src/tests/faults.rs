//! Sectors that the system fails to read, for the thread of one test.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::io::Errno;

use crate::journal::parity::SECTOR_BYTES;

struct Fault {
    /// Held open, so that no other file gets its inode.
    file: File,
    sector: usize,
    errors: Box<dyn Iterator<Item = Option<Errno>>>,
}

thread_local!(static FAULT: RefCell<Option<Fault>> = const { RefCell::new(None) });

/// Each use of the sector at `offset` meets the next of `errors`. It replaces any earlier fault.
pub fn fail(path: &Path, offset: usize, errors: impl Iterator<Item = Option<Errno>> + 'static) {
    let (file, sector) = (File::open(path).unwrap(), offset / SECTOR_BYTES);
    FAULT.set(Some(Fault { file, sector, errors: Box::new(errors) }));
}

pub fn fail_for_good(path: &Path, offset: usize) {
    fail(path, offset, std::iter::repeat(Some(Errno::IO)));
}

pub fn mend() {
    FAULT.set(None);
}

pub fn check(file: &File, offset: usize, len: usize) -> io::Result<()> {
    let inode = |file: &File| file.metadata().unwrap().ino();
    let sectors = offset / SECTOR_BYTES..(offset + len).div_ceil(SECTOR_BYTES);
    let is_hit =
        |one: &&mut Fault| inode(&one.file) == inode(file) && sectors.contains(&one.sector);
    let error = FAULT.with_borrow_mut(|fault| fault.as_mut().filter(is_hit)?.errors.next()?);
    error.map_or(Ok(()), |error| Err(error.into()))
}
