//! `sealift.toml`. The keys that concern every ecosystem are read here; each reads its own section.

use std::path::{Component, Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;

use super::InputFile;
use super::parts::Parts;
use crate::builder::model::Place;
use crate::console::{Error, Result};

pub const DEFAULT_NAME: &str = "sealift.toml";

/// A manifest with all that it includes.
pub struct Manifest {
    pub file: InputFile,
    parts: Parts,
}

fn folder_of(file: &InputFile) -> &Path {
    file.path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Manifest {
    /// Reads a manifest, or the one in a folder, and refuses top-level keys other than `keys`.
    pub fn read(path: &Path, keys: &[&str]) -> Result<Self> {
        let path = if path.is_dir() { path.join(DEFAULT_NAME) } else { path.to_owned() };
        let file = InputFile::new(path.clone(), Path::new(path.file_name().unwrap_or_default()));
        let parts = Parts::read(file.clone(), keys).map_err(|error| match path.extension() {
            _ if !path.exists() => error.hint("`sealift init` finds lock files and writes a manifest"),
            Some(end) if end == "toml" => error,
            _ => error.hint("name a manifest here; lock files go in its `locks`, which `sealift init` fills"),
        })?;
        Ok(Self { file, parts })
    }

    /// One that names a channel and nothing else, as if it were in the current folder.
    pub fn of_channel(channel: &str) -> Self {
        Self::of_text(Path::new(""), format!("channel = \"{channel}\""))
    }

    /// As if a folder had a manifest with this text, which includes no other.
    pub fn of_text(folder: &Path, text: String) -> Self {
        let file = InputFile::new(folder.join(DEFAULT_NAME), Path::new(DEFAULT_NAME));
        Self { parts: Parts::of_text(file.clone(), text), file }
    }

    /// One top-level key or section. Use [`Spanned`] in `T`, with [`Manifest::place`], for line numbers.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.parts.get(key)
    }

    pub fn place<T>(&self, value: &Spanned<T>) -> Place {
        self.parts.place(value.span().start)
    }

    /// A fault in a value: exit status 2.
    pub fn error_at<T>(&self, value: &Spanned<T>, what: impl std::fmt::Display) -> Error {
        Error::bad_input(what).context(self.place(value))
    }

    /// The folder that paths are relative to once they have been expanded.
    pub fn dir(&self) -> &Path {
        folder_of(&self.file)
    }

    /// The manifest in which a value is written.
    pub fn file_of<T>(&self, value: &Spanned<T>) -> &InputFile {
        self.parts.file_at(value.span().start)
    }

    /// The folder that a path in this value is relative to.
    pub fn dir_of<T>(&self, value: &Spanned<T>) -> &Path {
        folder_of(self.file_of(value))
    }

    /// The locks of the included manifests, nearest first.
    pub fn included_locks(&self) -> impl Iterator<Item = PathBuf> {
        self.parts.included().map(|file| file.path.with_extension("lock"))
    }

    /// `NAME.lock` for `NAME.toml`.
    pub fn lock_path(&self) -> PathBuf {
        self.file.path.with_extension("lock")
    }

    /// What a path or a glob names, in order, relative to [`Manifest::dir`]. Naming nothing is an error.
    pub fn expand(&self, pattern: &Spanned<String>) -> Result<Vec<PathBuf>> {
        let fault = |what: String| self.error_at(pattern, what);
        let (own_dir, own) = (self.dir_of(pattern), self.file_of(pattern));
        let from_top = Path::new(&*own.place(None).file).with_file_name("");
        let tidy = |path: &Path| from_top.join(path).components().filter(|part| *part != Component::CurDir).collect();
        // A manifest written on Windows parts its paths with backslashes.
        let spellings = [pattern.get_ref().clone(), pattern.get_ref().trim().replace('\\', "/")];
        if let Some(literal) = spellings.iter().find(|text| !text.is_empty() && own_dir.join(text).exists()) {
            return Ok(vec![tidy(Path::new(literal))]);
        }
        let [_, text] = &spellings;
        let dir = std::path::absolute(own_dir).map_err(|cause| fault(cause.to_string()))?;
        let full = Path::new(&glob::Pattern::escape(&dir.to_string_lossy())).join(text);
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = glob::glob_with(&full.to_string_lossy(), options)
            .map_err(|cause| fault(format!("`{text}` is not a valid glob: {}", cause.msg)))?;
        let paths: Vec<_> = matches.collect::<Result<_, _>>().map_err(|cause| fault(cause.to_string()))?;
        if paths.is_empty() || text.is_empty() {
            return Err(fault(format!("`{text}` names no file"))
                .hint(format_args!("paths are relative to the manifest's folder, {}", dir.display())));
        }
        Ok(paths.iter().map(|path| tidy(path.strip_prefix(&dir).unwrap_or(path))).collect())
    }
}
