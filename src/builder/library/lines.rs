//! A library's lines in `sealift.lock`, which are read a package at a time.
//!
//! ```text
//! {"library":ID,"name":NAME,"version":…        a build. They are sorted by name
//! {"left-out":ID,"name":NAME,"version":…       a version that was wanted, and may not install
//! ```

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, mpsc};

use rustix::fs::{FallocateFlags, fallocate};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Entry;
use crate::console::{Error, Result};
use crate::format::Digest;
use crate::parallel;

const BUILD: &str = r#"{"library":""#;
const LEFT_OUT: &str = r#"{"left-out":""#;
const PIECE_BYTES: u64 = 8 << 20;

pub fn is_library_line(line: &str) -> bool {
    line.starts_with(BUILD) || line.starts_with(LEFT_OUT)
}

/// What each of a library's builds starts with, up to its package's name.
pub(super) fn start_of_builds(id: &str) -> String {
    format!(r#"{BUILD}{id}","name":""#)
}

#[derive(Serialize, Deserialize)]
pub struct LeftOut {
    #[serde(rename = "left-out")]
    pub library: String,
    pub name: String,
    /// Empty if the package has none that could be tried.
    pub version: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub variant: String,
    /// Empty if it holds for every target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    pub kind: String,
    pub reason: String,
}

impl std::fmt::Display for LeftOut {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { name, version, variant, targets, reason, .. } = self;
        let what =
            Vec::from_iter([name, version, variant].into_iter().map(String::as_str).filter(|part| !part.is_empty()));
        let on = if targets.is_empty() { String::new() } else { format!(" for {}", targets.join(", ")) };
        write!(f, "{}{on}: {reason}", what.join(" "))
    }
}

/// Where a library's lines are: in a lock, among those of others, or in a scratch file.
#[derive(Clone)]
pub struct Lines {
    pub id: String,
    pub file: Arc<File>,
    pub start: u64,
    /// What the file is, for messages.
    pub shown: Arc<str>,
    /// Each package's digest, if they were taken while the file was written.
    pub digests: Option<Arc<File>>,
}

/// The lines of one package.
#[derive(Clone, Default)]
pub struct Group {
    pub name: String,
    /// Each ends with a plain newline.
    pub text: Vec<u8>,
    /// The digest and the number of the lines, if they need not be worked out.
    pub(super) known: Option<(Digest, u64)>,
}

pub struct Groups<'a> {
    lines: &'a Lines,
    reader: BufReader<At<'a>>,
    start: String,
    /// The first line of the next group, or nothing at the end.
    line: Vec<u8>,
    group: Group,
}

/// A reader with a position of its own.
pub(super) struct At<'a>(pub &'a File, pub u64);

impl Read for At<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read_at(buffer, self.1)?;
        self.1 += length as u64;
        Ok(length)
    }
}

/// Copies a file and gives its room back piece by piece, so that gigabytes are not on the disk and in its cache twice.
fn drain(mut source: &File, mut target: &File) -> io::Result<()> {
    source.rewind()?;
    let (copied, ends) = mpsc::channel();
    let copy = move || {
        let mut end = 0;
        while let length @ 1.. = io::copy(&mut source.take(PIECE_BYTES), &mut target)? {
            end += length;
            _ = copied.send(end);
        }
        Ok(())
    };
    // Where a file system has no holes, the room comes back when the file is closed.
    let punch = |end| _ = fallocate(source, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, end);
    parallel::join(copy, || ends.into_iter().for_each(punch)).0
}

impl Lines {
    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::bad_input(format!("{}: the lines of the {} library are damaged: {cause}", self.shown, self.id))
            .hint("restore the file from version control, or write it anew with `sealift lock --upgrade`")
    }

    fn reader(&self) -> BufReader<At<'_>> {
        BufReader::with_capacity(256 << 10, At(&self.file, self.start))
    }

    /// Reads the next line that starts so, and ends it with a plain newline. It is left empty at the end.
    fn read_line(&self, reader: &mut impl BufRead, start: &str, line: &mut Vec<u8>) -> Result<()> {
        loop {
            line.clear();
            if reader.read_until(b'\n', line).map_err(|cause| self.damaged(cause))? == 0 {
                return Ok(());
            }
            line.truncate(line.trim_ascii_end().len());
            if line.starts_with(start.as_bytes()) {
                line.push(b'\n');
                return Ok(());
            }
            if !line.is_empty() && !line.starts_with(BUILD.as_bytes()) && !line.starts_with(LEFT_OUT.as_bytes()) {
                let is_conflict = line.starts_with(b"<<<<<<< ");
                return Err(self.damaged(if is_conflict {
                    "they have merge-conflict markers"
                } else {
                    "one is no library's"
                }));
            }
        }
    }

    pub fn groups(&self) -> Result<Groups<'_>> {
        let (mut reader, start, mut line) = (self.reader(), start_of_builds(&self.id), Vec::new());
        self.read_line(&mut reader, &start, &mut line)?;
        Ok(Groups { lines: self, reader, start, line, group: Group::default() })
    }

    /// Visits each package with its entries.
    pub fn each<Facts: DeserializeOwned>(
        &self,
        mut visit: impl FnMut(&str, Vec<Entry<Facts>>) -> Result<()>,
    ) -> Result<()> {
        let mut groups = self.groups()?;
        while let Some(group) = groups.next()? {
            visit(&group.name, self.entries(group)?)?;
        }
        Ok(())
    }

    pub fn entries<Facts: DeserializeOwned>(&self, group: &Group) -> Result<Vec<Entry<Facts>>> {
        let parse =
            |line| serde_json::from_slice(line).map_err(|cause| self.damaged(format_args!("{}: {cause}", group.name)));
        group.lines().map(parse).collect()
    }

    fn each_line(&self, start: &str, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (mut reader, start, mut line) = (self.reader(), format!("{start}{}\"", self.id), Vec::new());
        loop {
            self.read_line(&mut reader, &start, &mut line)?;
            if line.is_empty() {
                return Ok(());
            }
            visit(&line)?;
        }
    }

    pub fn each_left_out(&self, mut visit: impl FnMut(LeftOut)) -> Result<()> {
        self.each_line(LEFT_OUT, |line| {
            serde_json::from_slice(line).map(&mut visit).map_err(|cause| self.damaged(cause))
        })
    }

    /// Appends them to a lock that is being written. Those of a scratch file are then read from there, through `reader`.
    pub fn move_to(&mut self, lock: &File, reader: &Arc<File>, failed: impl Fn(io::Error) -> Error) -> Result<()> {
        // A scratch file has nothing else, and the kernel can copy it.
        if self.start == 0 {
            self.start = lock.metadata().map_err(&failed)?.len();
            let scratch = std::mem::replace(&mut self.file, reader.clone());
            return drain(&scratch, lock).map_err(failed);
        }
        let mut output = io::BufWriter::with_capacity(256 << 10, lock);
        for start in [BUILD, LEFT_OUT] {
            self.each_line(start, |line| output.write_all(line).map_err(&failed))?;
        }
        output.flush().map_err(failed)
    }
}

impl Group {
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        memchr::memchr_iter(b'\n', &self.text).map(move |end| &self.text[std::mem::replace(&mut start, end + 1)..end])
    }
}

impl Groups<'_> {
    fn name_in_line(&self) -> Option<&[u8]> {
        let rest = self.line.get(self.start.len()..)?;
        Some(&rest[..memchr::memchr(b'"', rest)?])
    }

    /// The name of the group that comes next.
    pub fn peek(&self) -> Option<&str> {
        str::from_utf8(self.name_in_line()?).ok()
    }

    pub fn next(&mut self) -> Result<Option<&Group>> {
        if self.line.is_empty() {
            return Ok(None);
        }
        let name = self.peek().filter(|name| *name > self.group.name.as_str());
        self.group.name = name.ok_or_else(|| self.lines.damaged("they are out of order"))?.into();
        self.group.text.clear();
        while self.name_in_line() == Some(self.group.name.as_bytes()) {
            self.group.text.extend_from_slice(&self.line);
            self.lines.read_line(&mut self.reader, &self.start, &mut self.line)?;
        }
        Ok(Some(&self.group))
    }
}
