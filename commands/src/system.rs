//! What the operating system says of processes and disks.

use std::path::Path;
use std::{fs, io};

/// The figures of one process.
pub struct ProcessFigures {
    pub cpu_seconds: f64,
    /// In seconds since 1970.
    pub start_time: f64,
    pub threads: u64,
    pub virtual_bytes: u64,
    pub resident_bytes: u64,
    pub peak_resident_bytes: u64,
    /// `None` if the kernel does not count them.
    pub written_bytes: Option<u64>,
    /// `None` if there is no limit.
    pub max_descriptors: Option<u64>,
}

impl ProcessFigures {
    /// Nothing where there is no `/proc`.
    pub fn of(pid: u32) -> Option<Self> {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
        let (stat, status) = (read("stat")?, read("status")?);
        // Counted from the name, which may hold spaces.
        let stat: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let seconds = |place: usize| {
            let ticks = stat.get(place)?.parse::<f64>().ok()?;
            Some(ticks / rustix::param::clock_ticks_per_second() as f64)
        };
        let booted = field(&fs::read_to_string("/proc/stat").ok()?, "btime")?;
        Some(Self {
            cpu_seconds: seconds(11)? + seconds(12)?,
            start_time: booted as f64 + seconds(19)?,
            threads: field(&status, "Threads:")?,
            virtual_bytes: field(&status, "VmSize:")? << 10,
            resident_bytes: field(&status, "VmRSS:")? << 10,
            peak_resident_bytes: field(&status, "VmHWM:")? << 10,
            written_bytes: read("io").and_then(|io| field(&io, "write_bytes:")),
            max_descriptors: read("limits").and_then(|limits| field(&limits, "Max open files")),
        })
    }
}

/// The number after `name`, on the line that starts with it.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// Those of this process. Nothing where there is no `/proc`.
pub fn open_descriptors() -> Option<usize> {
    Some(fs::read_dir("/proc/self/fd").ok()?.count())
}

/// The file system that holds some directory.
pub struct Disk {
    pub size_bytes: u64,
    /// For a user other than root.
    pub free_bytes: u64,
}

impl Disk {
    pub fn of(dir: &Path) -> io::Result<Self> {
        let disk = rustix::fs::statvfs(dir)?;
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        Ok(Self { size_bytes: bytes(disk.f_blocks), free_bytes: bytes(disk.f_bavail) })
    }
}

/// The disk space that the files under `dir` take. Files that go meanwhile are left out.
pub fn bytes_under(dir: &Path) -> u64 {
    use std::os::unix::fs::MetadataExt;

    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let sizes = entries.filter_map(|entry| match entry.metadata().ok()? {
        inner if inner.is_dir() => Some(bytes_under(&entry.path())),
        file => Some(file.blocks() * 512),
    });
    sizes.sum()
}
