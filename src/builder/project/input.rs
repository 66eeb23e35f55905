//! Files that people write, read as they save them.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::text;
use crate::builder::model::{Install, Place, suggest};
use crate::console::{Error, IoContext, Result, units};
use crate::format::limits;

/// A manifest, a lock file, or a file that one of them includes.
///
/// Every file that a person may have saved is read through [`InputFile::read`], which bounds its size and decodes it.
/// Errors that are made through it name the file as the user would, and exit with status 2.
#[derive(Clone, Debug)]
pub struct InputFile {
    pub path: PathBuf,
    shown: Arc<str>,
}

impl InputFile {
    /// `shown` names it in messages and in `sealift.lock`.
    pub fn new(path: PathBuf, shown: &Path) -> Self {
        Self { path, shown: shown.to_string_lossy().into() }
    }

    pub fn named(path: &Path) -> Self {
        Self::new(path.to_owned(), path)
    }

    /// The file that this one names by a relative path.
    pub fn sibling(&self, relative: impl AsRef<Path>) -> Self {
        let beside = |file: &Path| -> PathBuf {
            let joined = file.parent().unwrap_or(Path::new("")).join(&relative);
            joined.components().filter(|part| *part != std::path::Component::CurDir).collect()
        };
        Self::new(beside(&self.path), &beside(Path::new(&*self.shown)))
    }

    /// Its last part, in lower case, by which its format is told.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    pub fn place(&self, line: Option<usize>) -> Place {
        Place { file: self.shown.clone(), line }
    }

    /// The start of an [`Install`] of this lock file.
    pub fn install(&self) -> Install {
        Install::of_lock(self.place(None).to_string(), self.path.clone())
    }

    /// A fault in this file: exit status 2.
    pub fn error(&self, line: Option<usize>, what: impl Display) -> Error {
        Error::bad_input(what).context(self.place(line))
    }

    /// A TOML fault, with its line but not the line's text, which may hold a credential.
    pub fn toml_error(&self, text: &str, cause: &toml::de::Error) -> Error {
        let error = self.error(cause.span().map(|span| Lines::of(text).at(span.start)), cause.message().trim_end());
        // Serde words it "unknown field `x`, expected one of `a`, `b`".
        let mut names = cause.message().strip_prefix("unknown ").unwrap_or_default().split('`').skip(1).step_by(2);
        match names.next() {
            Some(unknown) => suggest(error, unknown, names),
            None => error,
        }
    }

    /// The text, in UTF-8 with plain newlines, whichever way it was saved.
    pub fn read(&self) -> Result<String> {
        let file = File::open(&self.path).cannot_use("read", &self.path)?;
        let too_large =
            || self.error(None, format!("it is over the limit of {}", units::bytes(limits::LOCK_FILE_BYTES)));
        if file.metadata().cannot_use("read", &self.path)?.len() > limits::LOCK_FILE_BYTES {
            return Err(too_large());
        }
        let mut bytes = Vec::new();
        file.take(limits::LOCK_FILE_BYTES + 1).read_to_end(&mut bytes).cannot_use("read", &self.path)?;
        if bytes.len() as u64 > limits::LOCK_FILE_BYTES {
            return Err(too_large());
        }
        let text = text::decode(&bytes).map_err(|cause| self.error(None, cause).hint("save it as UTF-8"))?;
        match text.lines().position(|line| line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> ")) {
            Some(index) => Err(self
                .error(Some(index + 1), "it has merge-conflict markers")
                .hint("finish the merge, or have the file's own tool write it again")),
            None => Ok(text),
        }
    }
}

/// Turns byte offsets into line numbers.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|newline| *newline < offset) + 1
    }
}
