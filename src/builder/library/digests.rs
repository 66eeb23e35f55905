//! The digest of each package's lines, by which an update finds the packages that have changed.
//!
//! For a package that was chosen whole the catalog has it, and any other is hashed while it is written. The lines of a lock
//! must be read for it.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, Receiver, SyncSender};

use super::lines::{At, start_of_builds};
use super::{Group, Lines};
use crate::builder::toolkit::records;
use crate::console::Result;
use crate::format::{Digest, Hasher};
use crate::parallel;

/// How many packages go from one thread to the other at a time.
const RUN: usize = 64;

/// One package's lines.
pub struct Hashed<'a> {
    pub name: &'a str,
    pub digest: Digest,
    pub builds: u64,
    text: Text<'a>,
}

enum Text<'a> {
    Read(&'a [u8]),
    Unread { file: &'a File, start: u64, length: u64 },
}

/// Hands packages to another thread.
pub(super) struct Sender {
    run: Vec<Group>,
    runs: SyncSender<Vec<Group>>,
}

impl Hashed<'_> {
    pub fn copy_to(&self, output: &mut impl Write) -> io::Result<()> {
        match self.text {
            Text::Read(text) => output.write_all(text),
            Text::Unread { file, start, length } => {
                let mut text = vec![0; length as usize];
                file.read_exact_at(&mut text, start).and_then(|()| output.write_all(&text))
            }
        }
    }
}

impl Sender {
    pub fn new() -> (Self, Receiver<Vec<Group>>) {
        let (runs, receiver) = mpsc::sync_channel(4);
        (Self { run: Vec::new(), runs }, receiver)
    }

    /// Gives false once the other thread has failed, which then has the error.
    pub fn send(&mut self, group: Group) -> bool {
        self.run.push(group);
        self.run.len() < RUN || self.runs.send(std::mem::take(&mut self.run)).is_ok()
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        drop(self.runs.send(std::mem::take(&mut self.run)));
    }
}

/// Each item is what a line has after its library and its name.
pub(super) fn of_fields<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Digest {
    let mut hasher = Hasher::default();
    for fields in lines {
        hasher.update(fields);
        hasher.update(b"\n");
    }
    hasher.finish().sha256
}

/// A package's digest, and the number of its lines.
fn sum_up(id: &str, group: &Group) -> (Digest, u64) {
    group.known.unwrap_or_else(|| {
        let skipped = start_of_builds(id).len() + group.name.len() + "\",".len();
        (of_fields(group.lines().map(|line| line.get(skipped..).unwrap_or_default())), group.lines().count() as u64)
    })
}

/// Writes packages to one file, and their digests to another.
pub(super) fn write(id: &str, runs: Receiver<Vec<Group>>, lines: &File, digests: &File) -> io::Result<()> {
    let (mut lines, mut digests) = (BufWriter::with_capacity(256 << 10, lines), BufWriter::new(digests));
    for group in runs.into_iter().flatten() {
        let (digest, builds) = sum_up(id, &group);
        let [builds, length] = [builds, group.text.len() as u64].map(u64::to_le_bytes);
        records::write(&mut digests, &[group.name.as_bytes(), digest.as_bytes(), &builds, &length])?;
        lines.write_all(&group.text)?;
    }
    lines.flush().and_then(|()| digests.flush())
}

impl Lines {
    pub fn each_hashed(&self, mut visit: impl FnMut(Hashed<'_>) -> Result<()>) -> Result<()> {
        let Some(digests) = &self.digests else { return self.hash(visit) };
        let (mut reader, mut record, mut start) =
            (BufReader::new(At(digests, 0)), <[Vec<u8>; 4]>::default(), self.start);
        while records::read(&mut reader, &mut record).map_err(|cause| self.damaged(cause))? {
            let (name, digest, [builds, length]) = decode(&record).ok_or_else(|| self.damaged("a digest is cut"))?;
            visit(Hashed { name, digest, builds, text: Text::Unread { file: &self.file, start, length } })?;
            start += length;
        }
        Ok(())
    }

    /// Another thread reads the next packages while these are hashed.
    fn hash(&self, mut visit: impl FnMut(Hashed<'_>) -> Result<()>) -> Result<()> {
        let (mut sender, runs) = Sender::new();
        let read = move || {
            let mut groups = self.groups()?;
            while groups.next()?.is_some_and(|group| sender.send(group.clone())) {}
            Ok(())
        };
        let hash = |group: Group| {
            let (digest, builds) = sum_up(&self.id, &group);
            visit(Hashed { name: &group.name, digest, builds, text: Text::Read(&group.text) })
        };
        let (hashed, read) = parallel::join(|| runs.into_iter().flatten().try_for_each(hash), read);
        hashed.and(read)
    }
}

fn decode([name, digest, builds, length]: &[Vec<u8>; 4]) -> Option<(&str, Digest, [u64; 2])> {
    let number = |bytes: &[u8]| bytes.try_into().ok().map(u64::from_le_bytes);
    Some((
        str::from_utf8(name).ok()?,
        Digest::from_bytes(digest[..].try_into().ok()?),
        [number(builds)?, number(length)?],
    ))
}
