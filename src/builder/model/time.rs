//! Times as upstreams write them.

use crate::format::Time;

/// Reads RFC 3339, with any offset, and drops a fraction of a second. `None` for a time before 1970.
pub fn from_rfc3339(text: &str) -> Option<Time> {
    let stamp: jiff::Timestamp = text.parse().ok()?;
    stamp.as_second().try_into().ok().map(Time::from_unix)
}
