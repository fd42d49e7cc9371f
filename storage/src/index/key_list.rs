//! The sorted keys of one sealed segment, in pages that can be searched without loading the file.
//!
//! A list is never synced. Each page is checked when read, and a bad list is made again from its
//! segment. After the pages comes a copy of the seal's id, on which their checksums depend.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use borsh::{BorshDeserialize, BorshSerialize};

use super::query::{Entry, Query};
use crate::error::{Context, Result};
use crate::journal::frame::{Checksum, checksum};
use crate::journal::{Journal, Keys, Location, SealId, directory};

const PAGE_BYTES: usize = 4096;
const BODY_BYTES: usize = PAGE_BYTES - size_of::<Checksum>();
/// Changing the layout of a page takes a new label, which makes older lists fail their check.
const LABEL: &[u8] = b"key list 1";
const EXTENSION: &str = ".keys";
/// How many lists stay open. Each holds a file, and at most one key for each of its pages.
const OPEN_LISTS: usize = 4;

pub struct KeyLists {
    journal: Journal,
    dir: PathBuf,
    /// Where to look for a list that is not in `dir`. Nothing is written there.
    originals: Option<PathBuf>,
    repairing: Mutex<()>,
    /// The keys of the segment that was sealed last, until its list is written. Whoever writes any
    /// list holds this lock, and a seal waits for it.
    unwritten: Mutex<Option<(u64, SealId, Keys)>>,
    /// The most recently used first.
    open: Mutex<VecDeque<(u64, Arc<List>)>>,
}

impl KeyLists {
    pub fn new(journal: Journal, dir: &Path, originals: Option<PathBuf>) -> Self {
        Self {
            journal,
            dir: dir.to_owned(),
            originals,
            repairing: Mutex::new(()),
            unwritten: Mutex::new(None),
            open: Mutex::default(),
        }
    }

    /// Leaves the list to whoever needs it first, since votes would wait for the writing. Any earlier one
    /// must have been [settled](Self::settle).
    pub fn defer(&self, segment: u64, id: SealId, keys: Keys) {
        *self.unwritten.lock().unwrap_or_else(PoisonError::into_inner) = Some((segment, id, keys));
    }

    /// Writes the list that was deferred, if any.
    pub fn settle(&self) -> Result<()> {
        let mut unwritten = self.unwritten.lock().unwrap_or_else(PoisonError::into_inner);
        unwritten.iter().try_for_each(|(segment, id, keys)| self.write(*segment, id, keys))?;
        *unwritten = None;
        Ok(())
    }

    fn write(&self, segment: u64, id: &SealId, keys: &Keys) -> Result<()> {
        let path = self.path(segment);
        fs::create_dir_all(&self.dir).on("create", &self.dir)?;
        let out = File::create(&path).map(|file| BufWriter::with_capacity(16 * PAGE_BYTES, file));
        out.and_then(|out| encode(id, keys, out)).on("write", &path)
    }

    pub fn remove_before(&self, first: u64) -> Result<()> {
        self.open().retain(|(segment, _)| *segment >= first);
        directory::remove_before(&self.dir, EXTENSION, first)
    }

    pub fn search(&self, segment: u64, query: Query) -> Result<Vec<Entry>> {
        self.with_list(segment, |list| list.search(query))
    }

    pub fn all(&self, segment: u64) -> Result<Vec<Entry>> {
        self.with_list(segment, |list| {
            (0..list.pages).try_fold(Vec::new(), |mut all, page| {
                all.extend(list.page(page)?);
                Ok(all)
            })
        })
    }

    /// A damaged seal must not take all of its segment's keys with it, so the list's copy stands in.
    pub fn seal_id(&self, segment: u64) -> Result<SealId> {
        self.journal.seal_id(segment).or_else(|error| {
            let list = fs::read(self.source(segment)).unwrap_or_default();
            list[list.len() / PAGE_BYTES * PAGE_BYTES..].try_into().map_err(|_| error)
        })
    }

    fn with_list<T>(&self, segment: u64, read: impl Fn(&List) -> io::Result<T>) -> Result<T> {
        let cached = self.open().iter().find(|(number, _)| *number == segment).cloned();
        let read = |list: Arc<List>| {
            let answer = read(&list)?;
            let mut open = self.open();
            open.retain(|(number, _)| *number != segment);
            open.push_front((segment, list));
            open.truncate(OPEN_LISTS);
            Ok(answer)
        };
        if let Some(Ok(answer)) = cached.map(|(_, list)| read(list)) {
            return Ok(answer);
        }
        // If that fails, it matters only for its own segment, whose list is tried again below.
        self.settle().ok();
        let id = self.seal_id(segment)?;
        let path = self.path(segment);
        let attempt = || List::open(&self.source(segment), id).map(Arc::new).and_then(read);
        attempt().or_else(|_| {
            let _alone = self.repairing.lock().unwrap_or_else(PoisonError::into_inner);
            // Another thread may have repaired it meanwhile.
            attempt().or_else(|error| {
                tracing::debug!(event = "key_list_rebuilding", file = ?path, %error, "making a key list again");
                let keys = self.journal.scan_sealed(segment)?;
                let _writing = self.unwritten.lock().unwrap_or_else(PoisonError::into_inner);
                self.write(segment, &id, &keys)?;
                attempt().on("read", &path)
            })
        })
    }

    fn open(&self) -> MutexGuard<'_, VecDeque<(u64, Arc<List>)>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The file from which a list is read.
    fn source(&self, segment: u64) -> PathBuf {
        let path = self.path(segment);
        let originals = self.originals.as_ref().filter(|_| !path.exists());
        originals.map_or(path, |dir| dir.join(file_name(segment)))
    }

    fn path(&self, segment: u64) -> PathBuf {
        self.dir.join(file_name(segment))
    }
}

fn file_name(segment: u64) -> String {
    format!("{segment:010}{EXTENSION}")
}

fn encode(id: &SealId, keys: &Keys, mut out: impl Write) -> io::Result<()> {
    let (mut counts, mut used) = (vec![0], size_of::<u32>());
    for key in keys.keys() {
        let len = size_of::<u32>() + key.len() + size_of::<Location>();
        if used + len > BODY_BYTES {
            counts.push(0);
            used = size_of::<u32>();
        }
        *counts.last_mut().expect("there is a page") += 1;
        used += len;
    }
    let mut entries = keys.iter();
    for (number, count) in (0..).zip(&counts) {
        let mut body = [0; BODY_BYTES];
        Vec::from_iter(entries.by_ref().take(*count)).serialize(&mut &mut body[..])?;
        out.write_all(&body)?;
        out.write_all(&page_checksum(id, number, counts.len() as u64, &body))?;
    }
    out.write_all(id)?;
    out.flush()
}

/// Covers the number of pages too, so that any page shows a list that was cut short.
fn page_checksum(id: &SealId, number: u64, pages: u64, body: &[u8]) -> Checksum {
    checksum(id, &[body, &number.to_le_bytes(), &pages.to_le_bytes(), LABEL])
}

struct List {
    file: File,
    id: SealId,
    pages: u64,
    /// The first key of each page that a search has passed through.
    starts: Vec<OnceLock<Vec<u8>>>,
}

impl List {
    fn open(path: &Path, id: SealId) -> io::Result<Self> {
        let file = File::open(path)?;
        // Every list has a page, so an empty file must fail to be read and not pass for no keys.
        let pages = (file.metadata()?.len() / PAGE_BYTES as u64).max(1);
        let mut list = Self { file, id, pages, starts: Vec::new() };
        // Any page vouches for their number, which must not size an allocation until then.
        list.page(0)?;
        list.starts.resize(pages as usize, OnceLock::new());
        Ok(list)
    }

    fn start(&self, number: u64) -> io::Result<&[u8]> {
        let start = &self.starts[number as usize];
        if let Some(key) = start.get() {
            return Ok(key);
        }
        let (key, _) = self.page(number)?.into_iter().next().ok_or(ErrorKind::InvalidData)?;
        Ok(start.get_or_init(|| key))
    }

    fn page(&self, number: u64) -> io::Result<Vec<Entry>> {
        let mut page = [0; PAGE_BYTES];
        self.file.read_exact_at(&mut page, number * PAGE_BYTES as u64)?;
        let (mut body, sum) = page.split_at(BODY_BYTES);
        if sum != page_checksum(&self.id, number, self.pages, body) {
            return Err(io::Error::new(ErrorKind::InvalidData, "wrong checksum"));
        }
        Vec::deserialize(&mut body)
    }

    fn search(&self, query: Query) -> io::Result<Vec<Entry>> {
        // Find the last page that starts at or before the key from which the answer begins.
        let from = if query.reverse { query.high } else { query.low };
        let (mut start, mut after) = (0, self.pages);
        while after - start > 1 {
            let middle = start.midpoint(after);
            if self.start(middle)? <= from {
                start = middle;
            } else {
                after = middle;
            }
        }
        let mut found = Vec::new();
        let mut next = Some(start);
        while let Some(number) = next.filter(|&number| number < self.pages) {
            let mut entries = self.page(number)?;
            if query.reverse {
                entries.reverse();
            }
            let reaches_end = entries.last().is_some_and(|(key, _)| {
                if query.reverse { &key[..] <= query.low } else { &key[..] >= query.high }
            });
            let wanted = entries.into_iter().filter(|(key, _)| query.holds(key));
            found.extend(wanted.take(query.limit - found.len()));
            if reaches_end || found.len() == query.limit {
                break;
            }
            next = if query.reverse { number.checked_sub(1) } else { Some(number + 1) };
        }
        Ok(found)
    }
}
