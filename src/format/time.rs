//! A moment in UTC, to the second.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use super::{FormatError, text_type};

/// Written as `2026-01-31T12:00:00Z`, and never before 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(Timestamp);

impl Time {
    /// Clamps to the range that can be written.
    pub fn from_unix(seconds: u64) -> Self {
        let seconds = i64::try_from(seconds).unwrap_or(i64::MAX).min(Timestamp::MAX.as_second());
        Self(Timestamp::from_second(seconds).unwrap_or_default())
    }

    pub fn unix(self) -> u64 {
        self.0.as_second().unsigned_abs()
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_secs(self.unix().saturating_sub(earlier.unix()))
    }

    /// Reads what a person types: a full time, or a date, which means its first second.
    pub fn parse_typed(text: &str) -> Result<Self, FormatError> {
        format!("{text}T00:00:00Z").parse().or_else(|_| text.parse())
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self::from_unix(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |span| span.as_secs()))
    }
}

impl FromStr for Time {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        // Only the spelling that `Display` writes is accepted.
        let seconds = text.parse::<Timestamp>().ok().and_then(|time| u64::try_from(time.as_second()).ok());
        seconds
            .map(Self::from_unix)
            .filter(|time| time.to_string() == text)
            .ok_or_else(|| FormatError::Invalid(format!("`{text}` is not a time like 2026-01-31T12:00:00Z")))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

text_type!(Time);
