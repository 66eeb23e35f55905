//! `sealift.toml`. The keys that concern every ecosystem are read here; each reads its own section.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, ValueDeserializer};

use super::{InputFile, Lines};
use crate::builder::model::{Place, suggest};
use crate::console::Result;

pub const DEFAULT_NAME: &str = "sealift.toml";

pub struct Manifest {
    pub file: InputFile,
    text: String,
    lines: Lines,
}

impl Manifest {
    /// Reads a manifest, or the one in a folder, and refuses top-level keys other than `keys`.
    pub fn read(path: &Path, keys: &[&str]) -> Result<Self> {
        let path = if path.is_dir() { path.join(DEFAULT_NAME) } else { path.to_owned() };
        let file = InputFile::new(path.clone(), Path::new(path.file_name().unwrap_or_default()));
        let text = file.read().map_err(|error| {
            if path.exists() { error } else { error.hint("`sealift init` finds lock files and writes a manifest") }
        })?;
        let manifest = Self { lines: Lines::of(&text), file, text };
        match manifest.check_keys(keys) {
            Ok(()) => Ok(manifest),
            Err(error) if path.extension().is_some_and(|end| end == "toml") => Err(error),
            Err(error) => {
                Err(error.hint("name a manifest here; lock files go in its `locks`, which `sealift init` fills"))
            }
        }
    }

    fn check_keys(&self, keys: &[&str]) -> Result<()> {
        let table = self.table()?;
        let Some(key) = table.keys().find(|key| !keys.contains(&key.get_ref().as_ref())) else { return Ok(()) };
        let error = self.file.error(self.place(key).line, format!("unknown key `{}`", key.get_ref()));
        Err(suggest(error, key.get_ref(), keys.iter().copied()).hint(format_args!("the keys are {}", keys.join(", "))))
    }

    fn table(&self) -> Result<DeTable<'_>> {
        DeTable::parse(&self.text).map(Spanned::into_inner).map_err(|cause| self.file.toml_error(&self.text, &cause))
    }

    /// One top-level key or section. Use [`Spanned`] in `T`, with [`Manifest::place`], for line numbers.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.table()?.into_iter().find(|(name, _)| name.get_ref() == key).map(|(_, value)| value);
        let Some(value) = value else { return Ok(None) };
        let line = self.place(&value).line;
        T::deserialize(ValueDeserializer::from(value)).map(Some).map_err(|cause| match cause.span() {
            Some(_) => self.file.toml_error(&self.text, &cause),
            // A type's own refusal gets its place from the table around it, and here there is none.
            None => self.file.error(line, cause.message().trim_end()),
        })
    }

    pub fn place<T>(&self, value: &Spanned<T>) -> Place {
        self.file.place(Some(self.lines.at(value.span().start)))
    }

    /// The folder that its paths are relative to.
    pub fn dir(&self) -> &Path {
        self.file.path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// `NAME.lock` for `NAME.toml`.
    pub fn lock_path(&self) -> PathBuf {
        self.file.path.with_extension("lock")
    }

    /// What a path or a glob names, in order, relative to [`Manifest::dir`]. Naming nothing is an error.
    pub fn expand(&self, pattern: &Spanned<String>) -> Result<Vec<PathBuf>> {
        let fault = |what: String| self.file.error(self.place(pattern).line, what);
        let tidy =
            |path: &Path| path.components().filter(|part| *part != std::path::Component::CurDir).collect::<PathBuf>();
        // A manifest written on Windows parts its paths with backslashes.
        let spellings = [pattern.get_ref().clone(), pattern.get_ref().trim().replace('\\', "/")];
        if let Some(literal) = spellings.iter().find(|text| !text.is_empty() && self.dir().join(text).exists()) {
            return Ok(vec![tidy(Path::new(literal))]);
        }
        let [_, text] = &spellings;
        let dir = std::path::absolute(self.dir()).map_err(|cause| fault(cause.to_string()))?;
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
