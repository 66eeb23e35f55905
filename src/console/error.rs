//! The one error type that reaches a user, and the exit statuses.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How a command ended. The numbers are a contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    Failed = 1,
    /// Bad usage, or a bad input file.
    BadInput = 2,
    /// A signature, digest, malformed bundle, rollback or policy.
    Refused = 3,
    /// Accepted, but more must arrive.
    Incomplete = 4,
}

impl Status {
    /// The status of a command that did two things.
    pub fn worst(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |status| match status {
            Self::Done => 0,
            Self::Incomplete => 1,
            Self::Failed => 2,
            Self::BadInput => 3,
            Self::Refused => 4,
        })
    }
}

/// An error for a person: what failed, on what, and what to do next. An operator behind an air gap cannot search the
/// web, so the hints must be enough.
#[derive(Clone, Debug)]
pub struct Error {
    status: Status,
    message: String,
    details: Vec<String>,
    hints: Vec<String>,
    #[cfg(feature = "builder")]
    upstream: Option<Upstream>,
}

/// What an upstream did, for callers that can do without some answers.
#[cfg(feature = "builder")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upstream {
    /// It has no such thing.
    Lacks,
    /// It gave another status that asking again would not change.
    Declined(u16),
    /// It was busy, silent or broken, so nothing is known.
    Unanswered,
}

#[cfg(feature = "builder")]
impl Error {
    pub fn because(self, upstream: Upstream) -> Self {
        Self { upstream: Some(upstream), ..self }
    }

    pub fn upstream(&self) -> Option<Upstream> {
        self.upstream
    }

    /// Whether another run might succeed. Nothing may then be pinned as if the answer had been no.
    pub fn is_passing(&self) -> bool {
        self.upstream == Some(Upstream::Unanswered)
    }
}

impl Error {
    pub fn new(status: Status, message: impl Display) -> Self {
        Self {
            status,
            message: message.to_string(),
            details: Vec::new(),
            hints: Vec::new(),
            #[cfg(feature = "builder")]
            upstream: None,
        }
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(Status::Failed, message)
    }

    pub fn bad_input(message: impl Display) -> Self {
        Self::new(Status::BadInput, message)
    }

    pub fn refused(message: impl Display) -> Self {
        Self::new(Status::Refused, message)
    }

    /// Adds advice, unless it is already there.
    pub fn hint(mut self, hint: impl Display) -> Self {
        let hint = hint.to_string();
        if !self.hints.contains(&hint) {
            self.hints.push(hint);
        }
        self
    }

    /// Adds a line that is listed under the message.
    pub fn detail(mut self, detail: impl Display) -> Self {
        self.details.push(detail.to_string());
        self
    }

    /// Puts what was being worked on in front of the message.
    pub fn context(mut self, context: impl Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    pub fn with_status(mut self, status: Status) -> Self {
        self.status = status;
        self
    }

    pub fn status(&self) -> Status {
        self.status
    }

    pub fn details(&self) -> &[String] {
        &self.details
    }

    pub fn hints(&self) -> &[String] {
        &self.hints
    }

    /// A failed file operation. `action` completes "cannot …".
    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let error = Self::failed(format!("cannot {action} {}: {cause}", path.display()));
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => error.hint(
                "free some space (`gc` clears a store of what it no longer needs), then run the same command again",
            ),
            io::ErrorKind::PermissionDenied => {
                error.hint("run this as a user who may use that path, or choose another path")
            }
            io::ErrorKind::ReadOnlyFilesystem => error.hint("choose a path on a writable file system"),
            io::ErrorKind::FileTooLarge => {
                error.hint("this file system limits the size of a file; pack with `--part-size fat32`")
            }
            _ => error,
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Names the file and the action in an I/O error.
pub trait IoContext<T> {
    /// For a file that the program manages: exit status 1.
    fn cannot(self, action: &str, path: &Path) -> Result<T>;

    /// For a file that the user named: exit status 2.
    fn cannot_use(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn cannot(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(action, path, &cause.into()))
    }

    fn cannot_use(self, action: &str, path: &Path) -> Result<T> {
        self.cannot(action, path).map_err(|error| error.with_status(Status::BadInput))
    }
}
