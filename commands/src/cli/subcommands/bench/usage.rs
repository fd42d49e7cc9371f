//! What the system says of processes and disks.

use std::fs;
use std::path::Path;

use bytesize::ByteSize;

use super::record::Usage;
use crate::cli::support::failure::{Attempt, Result};

/// Nothing where there is no `/proc`.
pub fn of_process(pid: u32) -> Option<Usage> {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    let (stat, status, io) = (read("stat")?, read("status")?, read("io")?);
    let field = |text: &str, name: &str| -> Option<u64> {
        text.lines()
            .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
    };
    // User and system time, counted from the name, which may hold spaces.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: u64 = times.map(|ticks| ticks.parse::<u64>().ok()).sum::<Option<_>>()?;
    Some(Usage {
        cpu_seconds: ticks as f64 / rustix::param::clock_ticks_per_second() as f64,
        written_bytes: field(&io, "write_bytes:")?,
        memory_bytes: field(&status, "VmRSS:")? << 10,
        peak_memory_bytes: field(&status, "VmHWM:")? << 10,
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
    let disk = rustix::fs::statvfs(dir).map_err(Into::into).to(format!("use {}", dir.display()))?;
    Ok(ByteSize(disk.f_bavail.saturating_mul(disk.f_frsize)))
}
