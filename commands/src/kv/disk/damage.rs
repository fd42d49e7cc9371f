//! The note that a store is damaged, which whoever finds out leaves for all its other users.

use std::path::PathBuf;

use tokio::sync::watch;

use crate::kv::error::KvError;

/// What was found first.
#[derive(Clone, Debug)]
pub struct Finding {
    pub cause: &'static str,
    /// The file and the offset in it, if they are known.
    pub place: Option<(PathBuf, u64)>,
}

/// Clones share one note. It is never withdrawn: a damaged store is replaced, not mended.
#[derive(Clone, Debug, Default)]
pub struct Damage(watch::Sender<Option<Finding>>);

impl Damage {
    pub fn report(&self, cause: &'static str, place: Option<(PathBuf, u64)>) {
        self.0.send_modify(|found| _ = found.get_or_insert(Finding { cause, place }));
    }

    pub fn finding(&self) -> Option<Finding> {
        self.0.borrow().clone()
    }

    /// Waits until there is a finding.
    pub async fn found(&self) {
        self.0.subscribe().wait_for(Option::is_some).await.expect("this is its sender");
    }

    /// Runs `work` unless the store is known to be damaged, and notes any damage that it meets.
    /// From then on every error is [`KvError::Damaged`], whatever the database made of it.
    pub fn guard<T>(&self, work: impl FnOnce() -> Result<T, KvError>) -> Result<T, KvError> {
        let known = || self.finding().map(|found| KvError::Damaged(found.cause));
        known().map_or_else(work, Err).map_err(|error| {
            match &error {
                KvError::Damaged(cause) => self.report(cause, None),
                KvError::Database(error) if is_corruption(error) => {
                    self.report("the database's structure is broken", None);
                }
                _ => {}
            }
            known().unwrap_or(error)
        })
    }
}

fn is_corruption(error: &redb::Error) -> bool {
    use std::io::ErrorKind::{InvalidData, UnexpectedEof};
    match error {
        redb::Error::Corrupted(_) | redb::Error::UpgradeRequired(_) => true,
        redb::Error::Io(error) => matches!(error.kind(), InvalidData | UnexpectedEof),
        _ => false,
    }
}
