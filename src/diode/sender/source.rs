//! The file that is being sent.

use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::{io, thread};

use rustix::fs::{Advice, fadvise};

use crate::console::{Error, IoContext, Progress, Result};
use crate::format::{Digest, Hasher};

const CHUNK_BYTES: usize = 2 << 20;
/// The kernel may cut a longer request to read ahead short.
const AHEAD_BYTES: u64 = 128 << 10;

/// Changes when a file is written to or replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileStamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl From<&Metadata> for FileStamp {
    fn from(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), size: metadata.len(), modified: (metadata.mtime(), metadata.mtime_nsec()) }
    }
}

pub(super) struct Source {
    path: PathBuf,
    file: File,
    opened_as: FileStamp,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).cannot_use("read", path)?;
        let opened_as = FileStamp::from(&file.metadata().cannot_use("read", path)?);
        Ok(Self { path: path.to_owned(), file, opened_as })
    }

    pub fn size(&self) -> u64 {
        self.opened_as.size
    }

    /// Fills the buffer, with zeros after the end of the file.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let length = self.size().saturating_sub(offset).min(buffer.len() as u64) as usize;
        let (bytes, padding) = buffer.split_at_mut(length);
        padding.fill(0);
        match self.file.read_exact_at(bytes, offset) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Err(self.changed()),
            outcome => outcome.cannot_use("read", &self.path),
        }
    }

    /// Has the kernel fetch a part from the disk. A group is read at many places at once, and the link cannot wait for each.
    pub fn expect(&self, part: Range<u64>) {
        for offset in (part.start..part.end.min(self.size())).step_by(AHEAD_BYTES as usize) {
            // It only saves time.
            _ = fadvise(&self.file, offset, AHEAD_BYTES.try_into().ok(), Advice::WillNeed);
        }
    }

    /// The link waits for this, so one thread reads while another hashes.
    pub fn digest(&self, progress: &Progress) -> Result<Digest> {
        let (filled, to_hash) = mpsc::sync_channel::<Vec<u8>>(2);
        let (hashed, to_fill) = mpsc::channel();
        let mut hasher = Hasher::default();
        thread::scope(|scope| {
            scope.spawn(|| {
                for chunk in to_hash {
                    hasher.update(&chunk);
                    progress.advance(chunk.len() as u64);
                    drop(hashed.send(chunk));
                }
            });
            (0..self.size()).step_by(CHUNK_BYTES).try_for_each(move |offset| {
                let mut chunk = to_fill.try_recv().unwrap_or_else(|_| vec![0; CHUNK_BYTES]);
                chunk.truncate((self.size() - offset).min(CHUNK_BYTES as u64) as usize);
                self.read(offset, &mut chunk)?;
                drop(filled.send(chunk));
                Ok::<_, Error>(())
            })
        })?;
        self.ensure_unchanged()?;
        Ok(hasher.finish().sha256)
    }

    pub fn ensure_unchanged(&self) -> Result<()> {
        let now = self.file.metadata().cannot_use("read", &self.path)?;
        if FileStamp::from(&now) == self.opened_as { Ok(()) } else { Err(self.changed()) }
    }

    fn changed(&self) -> Error {
        Error::bad_input(format!("{} changed while it was being sent", self.path.display()))
            .hint("send it again once it is whole; in a watched folder, write under a hidden name and then rename")
    }
}
