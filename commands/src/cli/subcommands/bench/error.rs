//! Why a benchmark was refused or cut short.

use std::path::PathBuf;

use bytesize::ByteSize;

use crate::cli::support::failure::SubcommandError;

#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    #[error(
        "--kill and --restart must alternate, a kill first, at rising seconds after 0 and before \
         --seconds ({0})"
    )]
    Schedule(u32),
    #[error(
        "a committee of {validators} stops with more than {tolerated} down: give more \
         --validators or fewer --victims"
    )]
    NoQuorum { validators: u16, tolerated: u16 },
    #[error(
        "this run needs {needed}, and the disk of {} has {free} free: lower --rate or --seconds, \
         or choose another --dir", dir.display()
    )]
    NoRoom { dir: PathBuf, needed: ByteSize, free: ByteSize },
    #[error("stopped, because the disk of {} has only {free} left", dir.display())]
    DiskFilling { dir: PathBuf, free: ByteSize },
    #[error("the committee does not sustain even {0} tx/s")]
    NothingSustained(u32),
    #[error("a get of the key {0:016x} gave another value than was put")]
    WrongValue(u64),
    #[error("gets need at least one key to find: raise --keys")]
    NoKeys,
}

impl SubcommandError for BenchError {}
