//! What the benchmark and its validators use.

use std::path::Path;

use bytesize::ByteSize;

use super::record::Usage;
use crate::cli::support::failure::{Attempt, Result};
use crate::system::{Disk, ProcessFigures};

/// Nothing where there is no `/proc`.
pub fn of_process(pid: u32) -> Option<Usage> {
    let figures = ProcessFigures::of(pid)?;
    Some(Usage {
        cpu_seconds: figures.cpu_seconds,
        written_bytes: figures.written_bytes?,
        memory_bytes: figures.resident_bytes,
        peak_memory_bytes: figures.peak_resident_bytes,
    })
}

pub fn together(a: Usage, b: Usage) -> Usage {
    Usage {
        cpu_seconds: a.cpu_seconds + b.cpu_seconds,
        written_bytes: a.written_bytes + b.written_bytes,
        memory_bytes: a.memory_bytes.max(b.memory_bytes),
        peak_memory_bytes: a.peak_memory_bytes.max(b.peak_memory_bytes),
    }
}

pub fn free_space(dir: &Path) -> Result<ByteSize> {
    Ok(ByteSize(Disk::of(dir).to(format!("use {}", dir.display()))?.free_bytes))
}
