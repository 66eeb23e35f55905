//! Finds the bundles that a command was given, and sorts them oldest first.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{EXTENSION, Opened};
use crate::console::{self, Error, IoContext, Progress, Result, units};
use crate::format::{Digest, ReleaseName};

/// Expands folders, and fails if a path gives nothing. It reads no bundle.
pub fn list(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !fs::metadata(path).cannot_use("read", path)?.is_dir() {
            files.push(path.clone());
            continue;
        }
        let found = in_folder(path)?;
        if found.is_empty() {
            return Err(Error::bad_input(format!("{} holds no *.{EXTENSION} file", path.display()))
                .hint("name the folder that the bundles are in; its subfolders are not searched"));
        }
        files.extend(found);
    }
    Ok(files)
}

/// The bundles directly in a folder. Hidden files are unfinished, or another system's metadata.
pub fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>).cannot_use("list", folder)?;
    let visible = entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let is_bundle =
        |path: &PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case(EXTENSION)) && path.is_file();
    Ok(visible.map(fs::DirEntry::path).filter(is_bundle).collect())
}

/// Where a bundle belongs among others: after older roots, releases and parts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey {
    roots: u32,
    release: Option<ReleaseName>,
    pack: Digest,
    part: u32,
}

/// From the unsigned label, so it is used only for sorting. `None` if the file has no readable label.
pub fn sort_key(path: &Path) -> Option<SortKey> {
    // A pipe can be read only once.
    if !path.is_file() {
        return None;
    }
    let label = Opened::new(File::open(path).ok()?).ok()?.label().clone();
    Some(SortKey { roots: label.roots, release: label.release, pack: label.part.pack, part: label.part.number })
}

/// Oldest first, so that no bundle of a batch makes another look like a rollback.
pub fn in_order(mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    files.sort();
    files.dedup();
    files.sort_by_cached_key(|path| sort_key(path));
    files
}

/// The same, for a folder that is being filled: a file waits while an older release of its channel is still `arriving`.
pub fn in_turn(ready: Vec<PathBuf>, arriving: &[PathBuf]) -> Vec<PathBuf> {
    if ready.is_empty() {
        return ready;
    }
    let arriving: Vec<_> = arriving.iter().filter_map(|path| sort_key(path)?.release).collect();
    let must_wait = |path: &PathBuf| {
        let Some(ours) = sort_key(path).and_then(|sort_key| sort_key.release) else { return false };
        arriving.iter().any(|other| other.channel == ours.channel && other.sequence < ours.sequence)
    };
    in_order(ready.into_iter().filter(|path| !must_wait(path)).collect())
}

/// A file that shows progress as it is read.
pub struct Input {
    file: File,
    progress: Progress,
}

pub fn open(path: &Path, job: &str) -> Result<Opened<Input>> {
    let file = File::open(path).cannot("open", path)?;
    let size = file.metadata().cannot("open", path)?.len();
    console::verbose(format_args!("{job} {} ({})", path.display(), units::bytes(size)));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Opened::new(Input { file, progress: Progress::new(&format!("{job} {name}"), size) })
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.progress.advance(length as u64);
        Ok(length)
    }
}
