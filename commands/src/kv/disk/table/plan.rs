//! Which runs to merge. Sizes are in bytes, the oldest run first.

use crate::system::Disk;

/// Below this no waste is worth a merge. It has room for two summaries with all their buckets.
const SLACK_BYTES: u64 = 5 << 20;
/// From this many runs on, two are merged whatever their sizes.
const MANY_RUNS: usize = 10;
/// Merges leave this much of the disk to the journal, or a fiftieth of it if that is less.
const RESERVE_BYTES: u64 = 256 << 20;

/// How much of `disk` a merge may take. Many `runs` may borrow from the reserve, since otherwise each
/// checkpoint would keep more of it for good, and another open file.
pub fn room(disk: &Disk, runs: usize) -> u64 {
    let spare = disk.free_bytes.saturating_sub(RESERVE_BYTES.min(disk.size_bytes / 50));
    if runs >= MANY_RUNS { spare.max(disk.free_bytes / 2) } else { spare }
}

/// The most that `live_bytes` of rows may take on disk.
pub fn allowance(live_bytes: u64) -> u64 {
    live_bytes + live_bytes / 3 + SLACK_BYTES
}

/// The first of the runs that should become one, with all after it. Runs before `free` are being
/// merged already, and the disk has `room` for the new one.
pub fn first_to_merge(sizes: &[u64], free: usize, live_bytes: u64, room: u64) -> Option<usize> {
    let from = |first: usize| sizes[first..].iter().sum::<u64>();
    let allowance = allowance(live_bytes);
    (free..sizes.len().saturating_sub(1)).find(|&first| {
        let is_wasteful = first == 0 && from(0) > allowance;
        // A row's run triples with each such merge, so the row is written only a few times.
        let is_outgrown = 3 * sizes[first] <= from(first);
        let is_crowded = sizes.len() >= MANY_RUNS && first + 2 == sizes.len();
        let needed = if is_wasteful { allowance } else { from(first) };
        (is_wasteful || is_outgrown || is_crowded) && needed <= room
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn a_thousand_checkpoints_of_new_keys_leave_few_runs_and_are_written_few_times() {
        let (mut sizes, mut written) = (Vec::new(), 0);
        for count in 1..=1000 {
            sizes.push(4 * MIB + count % 7);
            written += 4 * MIB;
            while let Some(first) = first_to_merge(&sizes, 0, count * 4 * MIB, u64::MAX) {
                let merged = sizes.drain(first..).sum();
                sizes.push(merged);
                written += merged;
            }
            assert!(sizes.len() < MANY_RUNS, "{sizes:?}");
        }
        assert!(written < 7 * 4000 * MIB, "{}", written / (4000 * MIB));
    }

    #[test]
    fn runs_stay_few_on_a_disk_that_is_down_to_its_reserve() {
        let (disk, mut sizes) = (Disk { size_bytes: 1 << 40, free_bytes: 200 * MIB }, vec![]);
        for _ in 0..100 {
            // The same keys each time.
            sizes.push(2 * MIB);
            while let Some(first) = first_to_merge(&sizes, 0, MIB, room(&disk, sizes.len())) {
                sizes.truncate(first + 1);
            }
            assert!(sizes.len() < MANY_RUNS);
        }
        assert_eq!(room(&disk, 2), 0);
    }

    #[test]
    fn waste_is_merged_away_if_what_is_left_fits() {
        let sizes = [900 * MIB, MIB];
        assert_eq!(first_to_merge(&sizes, 0, 800 * MIB, u64::MAX), None);
        assert_eq!(first_to_merge(&sizes, 0, 30 * MIB, 50 * MIB), Some(0));
        assert_eq!(first_to_merge(&sizes, 0, 300 * MIB, 50 * MIB), None);
        assert_eq!(first_to_merge(&sizes, 1, 30 * MIB, u64::MAX), None);
    }
}
