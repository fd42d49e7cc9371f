//! Timestamps for people.

/// A block's time, which its proposer chose, and so may lie beyond any calendar.
pub fn time(millis: u64) -> String {
    const YEAR_10000: u64 = 253_402_300_800_000;
    let time = std::time::UNIX_EPOCH + std::time::Duration::from_millis(millis.min(YEAR_10000 - 1));
    humantime::format_rfc3339_millis(time).to_string()
}
