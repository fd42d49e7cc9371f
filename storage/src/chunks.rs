//! The pieces of snapshots: a directory for each snapshot, and a checksummed file for each piece.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use rota_engine::{Height, MAX_CHUNK_BYTES};

use crate::error::{Context, Result, StorageError};
use crate::journal::directory::numbered;
use crate::journal::files::{space, sync_dir};
use crate::journal::frame::{Checksum, checksum};

/// Chunks leave one part in this many of the disk to the journal, whose failed write stops the node,
const RESERVE_SHARE: u64 = 50;
/// but no more than this.
const MOST_RESERVE: u64 = 256 << 20;

pub struct Chunks {
    store: PathBuf,
    dir: PathBuf,
    salt: [u8; 32],
    /// No chunk is written while less than this is free.
    reserve: u64,
    /// Neither readers nor the journal's writer take it.
    changing: Mutex<()>,
}

impl Chunks {
    pub fn new(store: &Path, salt: [u8; 32]) -> Self {
        let reserve = space(store).map_or(0, |disk| MOST_RESERVE.min(disk.size / RESERVE_SHARE));
        Self {
            store: store.into(),
            dir: store.join("snapshots"),
            salt,
            reserve,
            changing: Mutex::new(()),
        }
    }

    /// The last process may have died between renaming a chunk and syncing that.
    pub fn recover(&self) -> Result<()> {
        let mut snapshots = numbered(&self.dir, "")?.into_iter().map(Height);
        snapshots.try_for_each(|snapshot| sync_dir(&self.snapshot(snapshot)))
    }

    pub fn put(&self, snapshot: Height, index: u32, bytes: &[u8]) -> Result<()> {
        if bytes.len() > MAX_CHUNK_BYTES {
            return Err(StorageError::InvalidChunk { bytes: bytes.len() });
        }
        let _alone = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        let dir = self.snapshot(snapshot);
        self.check_room().on("write", &dir)?;
        fs::create_dir_all(&dir).on("create", &dir)?;
        // An interrupted call may have made the directories without syncing them.
        sync_dir(&self.store)?;
        sync_dir(&self.dir)?;
        let draft = dir.join("draft");
        let mut file = File::create(&draft).on("create", &draft)?;
        file.write_all(&self.checksum(snapshot, index, bytes)).on("write", &draft)?;
        file.write_all(bytes).on("write", &draft)?;
        file.sync_all().on("sync", &draft)?;
        fs::rename(&draft, self.path(snapshot, index)).on("rename", &draft)?;
        sync_dir(&dir)
    }

    pub fn get(&self, snapshot: Height, index: u32) -> Result<Option<Bytes>> {
        let file = self.path(snapshot, index);
        let limit = (size_of::<Checksum>() + MAX_CHUNK_BYTES) as u64;
        let mut bytes = Vec::new();
        match File::open(&file).and_then(|file| file.take(limit).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.on("read", &file)?,
        };
        match bytes.split_first_chunk() {
            Some((stated, chunk)) if *stated == self.checksum(snapshot, index, chunk) => {
                Ok(Some(Bytes::from(bytes).slice(size_of::<Checksum>()..)))
            }
            _ => Err(StorageError::Damaged { file, offset: 0 }),
        }
    }

    pub fn keep(&self, keep: &[Height]) -> Result<()> {
        let _alone = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        for snapshot in numbered(&self.dir, "")?.into_iter().map(Height) {
            if !keep.contains(&snapshot) {
                let dir = self.snapshot(snapshot);
                fs::remove_dir_all(&dir).on("remove", &dir)?;
                sync_dir(&self.dir)?;
            }
        }
        Ok(())
    }

    fn check_room(&self) -> io::Result<()> {
        if space(&self.store).is_some_and(|disk| disk.free < self.reserve) {
            let cause = format!("the disk's last {} bytes are kept for the journal", self.reserve);
            return Err(io::Error::new(ErrorKind::StorageFull, cause));
        }
        Ok(())
    }

    /// Covers the chunk's name too, so that one file cannot pass for another.
    fn checksum(&self, snapshot: Height, index: u32, bytes: &[u8]) -> Checksum {
        checksum(&self.salt, &[bytes, &snapshot.0.to_le_bytes(), &index.to_le_bytes()])
    }

    fn snapshot(&self, snapshot: Height) -> PathBuf {
        self.dir.join(format!("{:010}", snapshot.0))
    }

    fn path(&self, snapshot: Height, index: u32) -> PathBuf {
        self.snapshot(snapshot).join(format!("{index:010}.chunk"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_chunk_takes_the_space_that_is_kept_for_the_journal() {
        let dir = tempfile::tempdir().unwrap();
        let mut chunks = Chunks::new(dir.path(), [0; 32]);
        assert!((1..=MOST_RESERVE).contains(&chunks.reserve));
        chunks.put(Height(1), 0, b"first").unwrap();
        chunks.reserve = u64::MAX;
        let error = chunks.put(Height(1), 1, b"second").unwrap_err();
        assert!(error.to_string().contains("kept for the journal"), "{error}");
        assert_eq!(chunks.get(Height(1), 1).unwrap(), None);
        chunks.keep(&[]).unwrap();
        assert_eq!(chunks.get(Height(1), 0).unwrap(), None);
    }
}
