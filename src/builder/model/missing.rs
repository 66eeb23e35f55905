//! What cannot be carried. A build gathers all of it before it fails.

use std::collections::HashMap;
use std::fmt::Display;

use serde::Serialize;

use crate::console::{Error, Result, Status, redact, units};

/// What precedes the failure of a request for a date.
pub const UNDATED: &str = "it cannot be checked against `released-before`";

/// One thing that was asked for and cannot be carried, with the reason.
///
/// Resolving and fetching add to a list of these and go on, so that one run tells the user everything that is wrong.
#[derive(Clone, Debug, Serialize)]
pub struct Missing {
    pub what: String,
    /// The files, with lines where known, that asked for it.
    pub by: Vec<String>,
    #[serde(serialize_with = "as_text")]
    pub reason: Error,
}

fn as_text<S: serde::Serializer>(error: &Error, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&redact(&error.to_string()))
}

impl Missing {
    pub fn new(what: impl Display, by: impl IntoIterator<Item: Display>, reason: Error) -> Self {
        Self { what: redact(&what.to_string()), by: by.into_iter().map(|place| place.to_string()).collect(), reason }
    }

    /// Fails with one error that lists every item, unless there are none.
    pub fn none_of(missing: &[Self]) -> Result<(), Error> {
        if missing.is_empty() {
            return Ok(());
        }
        let is_refusal = missing.iter().any(|item| item.reason.status() == Status::Refused);
        let status = if is_refusal { Status::Refused } else { Status::Failed };
        let mut error = Error::new(status, format!("{} cannot be carried", units::count(missing.len(), "item")));
        // A host that has been given up fails all of its files for one reason.
        let mut alike = HashMap::<_, usize>::new();
        for item in missing.iter().filter(|item| item.reason.is_passing()) {
            *alike.entry((item.reason.to_string(), item.reason.details())).or_default() += 1;
        }
        for Self { what, by, reason } in missing {
            let others = match alike.get_mut(&(reason.to_string(), reason.details())).map(std::mem::take) {
                Some(0) => continue,
                Some(count @ 2..) => format!(", and {} more", count - 1),
                _ => String::new(),
            };
            error = error.detail(format_args!("{what}, asked for by {}{others}: {reason}", by.join(", ")));
            error = reason.details().iter().fold(error, |error, line| error.detail(format_args!("  {line}")));
            error = reason.hints().iter().fold(error, Error::hint);
        }
        Err(error)
    }
}
