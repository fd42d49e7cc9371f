//! Watching the free space under a shard, to warn and then to push back before its disk is full.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use rustix::fs::statvfs;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::{error, info, warn};

use crate::Shard;
use crate::http::FullDisks;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Ample,
    Low,
    /// What is left is for the chain, which goes on growing.
    Full,
}

impl Level {
    fn of(free: u64, total: u64) -> Self {
        if free < (total / 20).min(ByteSize::gib(1).0) {
            Self::Full
        } else if free < (total / 10).min(ByteSize::gib(50).0) {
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

/// Logs each change of level, and keeps `full_disks` up to date.
pub async fn watch(shard: Shard, data: PathBuf, full_disks: FullDisks) -> Infallible {
    let mut level = Level::Ample;
    loop {
        let dir = data.clone();
        // If the disk does not answer, the shard's own writes will say why.
        if let Ok(Ok(disk)) = spawn_blocking(move || statvfs(dir)).await {
            let [free, total] =
                [disk.f_bavail, disk.f_blocks].map(|n| n.saturating_mul(disk.f_frsize));
            let before = level;
            level = before.next(free, total);
            full_disks.set(shard, level == Level::Full);
            if level != before {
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
            level = level.next(free, 1000);
            assert_eq!(level, expected, "{free}");
        }
        let levels = [51, 49, 0].map(|gibibytes| Ample.next(gibibytes << 30, 8 << 40));
        assert_eq!(levels, [Ample, Low, Full]);
    }
}
