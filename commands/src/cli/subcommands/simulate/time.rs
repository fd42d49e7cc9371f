//! A length of time on the command line.

use std::time::Duration;

pub fn time(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text.trim()) {
        Ok(time) if time > Duration::from_secs(24 * 3600) => Err("the most is 24h".into()),
        time => time.map_err(|error| error.to_string()),
    }
}
