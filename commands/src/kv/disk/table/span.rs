//! The names of runs. They say which runs make up the table, so no other file has to.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::kv::disk::directory::DRAFT;
use crate::kv::error::{KvError, at};

/// The checkpoints whose changes a run holds. It replaces every run within its span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: u64,
    pub last: u64,
}

impl Span {
    pub fn path(self, dir: &Path) -> PathBuf {
        dir.join(format!("{}-{}.run", self.first, self.last))
    }

    pub fn covers(self, other: Self) -> bool {
        self.first <= other.first && other.last <= self.last
    }

    /// It covers the run and the place too, so that a block which belongs elsewhere does not pass.
    pub fn checksum(self, offset: u64, block: &[u8]) -> [u8; 8] {
        let place = [self.first, self.last, offset].map(u64::to_le_bytes);
        let seed = xxhash_rust::xxh3::xxh3_64(place.as_flattened());
        xxhash_rust::xxh3::xxh3_64_with_seed(block, seed).to_le_bytes()
    }

    fn of(path: &Path) -> Option<Self> {
        let (first, last) = path.file_name()?.to_str()?.strip_suffix(".run")?.split_once('-')?;
        let span = Self { first: first.parse().ok()?, last: last.parse().ok()? };
        let is_its_name = path.ends_with(span.path(Path::new("")));
        (is_its_name && span.first <= span.last && span.last < u64::MAX / 2).then_some(span)
    }
}

/// Every run in `dir` with its span, and every draft. Anything else there is not the table's.
pub fn files(dir: &Path) -> Result<Vec<(PathBuf, Option<Span>)>, KvError> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(at(dir))?,
    };
    let describe = |entry: fs::DirEntry| {
        let (path, span) = (entry.path(), Span::of(&entry.path()));
        (span.is_some() || path.extension() == Some(DRAFT.as_ref())).then_some((path, span))
    };
    entries.filter_map(|entry| entry.map(describe).map_err(at(dir)).transpose()).collect()
}

/// The runs in `dir` that no other replaces, the oldest first.
pub fn in_use(dir: &Path) -> Result<Vec<Span>, KvError> {
    let mut spans: Vec<_> = files(dir)?.into_iter().filter_map(|(_, span)| span).collect();
    spans.sort_by_key(|span| (span.first, Reverse(span.last)));
    spans.dedup_by(|span, before| before.covers(*span));
    Ok(spans)
}

/// Whether `spans` leave out no checkpoint before their last.
pub fn are_whole(spans: &[Span]) -> bool {
    let starts = std::iter::once(0).chain(spans.iter().map(|span| span.last + 1));
    spans.iter().zip(starts).all(|(span, start)| span.first == start)
}
