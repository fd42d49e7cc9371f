//! Watching the free space under a shard, to warn and then to push back before its disk is full.
//!
//! The chain goes on growing all the same. So once space is low, a file holds some back for a start
//! that prunes.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use rustix::fs::{FallocateFlags, fallocate};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::{error, info, warn};

use crate::Shard;
use crate::http::FullDisks;
use crate::system::Disk;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const RESERVE_FILE: &str = "reserve";
/// A start takes this much for a checkpoint of the key-value store, and the journal's next writes.
const START_BYTES: u64 = 12 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Ample,
    Low,
    /// What is left is for the chain, which goes on growing.
    Full,
}

impl Level {
    fn of(free: u64, total: u64) -> Self {
        if free < (total / 20).min(ByteSize::gib(1).0).max(least_margin(total)) {
            Self::Full
        } else if free < (total / 10).min(ByteSize::gib(50).0).max(3 * least_margin(total)) {
            Self::Low
        } else {
            Self::Ample
        }
    }

    /// It gets better only with a fifth to spare, so that a disk at a threshold does not flap.
    fn next(self, free: u64, total: u64) -> Self {
        self.clamp(Self::of(free, total), Self::of(free - free / 5, total))
    }
}

/// On a small disk, a percentage would not do.
fn least_margin(total: u64) -> u64 {
    START_BYTES.min(total / 8)
}

/// The free and the total bytes of the disk under `dir`.
fn space(dir: &Path) -> io::Result<[u64; 2]> {
    Disk::of(dir).map(|disk| [disk.free_bytes, disk.size_bytes])
}

/// Frees the space that is held back under `data`, if the disk is full.
pub fn release_reserve(data: &Path) {
    if space(data).is_ok_and(|[free, total]| Level::of(free, total) == Level::Full) {
        // If this fails, the start says what is wrong with the disk.
        let _ = fs::remove_file(data.join(RESERVE_FILE));
    }
}

/// Holds back one shard's part of the reserve while space is low.
fn keep_reserve(data: &Path, level: Level, [free, total]: [u64; 2], shards: u64) -> io::Result<()> {
    let path = data.join(RESERVE_FILE);
    if level == Level::Ample {
        return fs::remove_file(path);
    }
    let bytes = (total / 50).min(ByteSize::mib(512).0).max(least_margin(total)).min(free / 2);
    let file = File::options().create(true).append(true).open(path)?;
    Ok(fallocate(file, FallocateFlags::empty(), 0, bytes / shards)?)
}

/// Logs each change of level, and keeps `full_disks` and the reserve up to date. So many `shards` may
/// share the disk.
pub async fn watch(shard: Shard, data: PathBuf, shards: u64, full_disks: FullDisks) -> Infallible {
    let mut last = None;
    loop {
        let dir = data.clone();
        let look = move || {
            let [free, total] = space(&dir)?;
            let level = last.unwrap_or(Level::Ample).next(free, total);
            // A start on a full disk needs all that is left.
            if last.map_or(level != Level::Full, |last| last != level) {
                let _ = keep_reserve(&dir, level, [free, total], shards);
            }
            io::Result::Ok((level, free, total))
        };
        // If the disk does not answer, the shard's own writes will say why.
        if let Ok(Ok((level, free, total))) = spawn_blocking(look).await {
            full_disks.set(shard, level == Level::Full);
            if last.replace(level).unwrap_or(Level::Ample) != level {
                log(shard, level, free, total);
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}

fn log(Shard(shard): Shard, level: Level, free_bytes: u64, total_bytes: u64) {
    let space = format!("the disk has {} of {} free", ByteSize(free_bytes), ByteSize(total_bytes));
    match level {
        Level::Ample => info!(event = "disk_ample", shard, free_bytes, "{space}"),
        Level::Low => warn!(
            event = "disk_low",
            shard, free_bytes, "{space}: make room, or set retain so that old blocks are pruned"
        ),
        Level::Full => error!(
            event = "disk_full",
            shard,
            free_bytes,
            "{space}: the node refuses new data from its clients, and will stop if the disk fills up"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::Level::{Ample, Full, Low};

    #[test]
    fn the_level_falls_at_once_and_recovers_with_room_to_spare() {
        let mut level = Ample;
        for (free, expected) in
            [(100, Ample), (99, Low), (110, Low), (49, Full), (55, Full), (70, Low), (130, Ample)]
        {
            level = level.next(free << 20, 1000 << 20);
            assert_eq!(level, expected, "{free}");
        }
        let levels = [51, 49, 0].map(|gibibytes| Ample.next(gibibytes << 30, 8 << 40));
        assert_eq!(levels, [Ample, Low, Full]);
        let levels = [36, 35, 11].map(|mebibytes| Ample.next(mebibytes << 20, 96 << 20));
        assert_eq!(levels, [Ample, Low, Full]);
    }
}
