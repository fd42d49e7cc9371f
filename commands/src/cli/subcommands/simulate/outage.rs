//! One entry of the schedule.

use std::str::FromStr;
use std::time::Duration;

use crate::cli::support::units::time;

#[derive(Clone)]
pub struct Outage {
    pub validator: String,
    pub start: Duration,
    pub end: Option<Duration>,
}

impl Outage {
    pub fn last_moment(&self) -> Duration {
        self.end.unwrap_or(self.start)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let lasts_into = |one: &Self, next: &Self| one.end.is_none_or(|end| end > next.start);
        self.validator == other.validator && lasts_into(self, other) && lasts_into(other, self)
    }
}

impl FromStr for Outage {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = "write it as node3@10s..40s, or as node3@10s.. if it never returns";
        let (validator, span) = text.rsplit_once('@').ok_or(form)?;
        let (start, end) = span.split_once("..").ok_or(form)?;
        let (start, end) = (time(start)?, (!end.trim().is_empty()).then(|| time(end)).transpose()?);
        if end.is_some_and(|end| end <= start) {
            return Err("it must end after it starts".into());
        }
        Ok(Self { validator: validator.into(), start, end })
    }
}
