//! Many small blobs, staged under their own names in a tree shaped like `blobs/sha256`.
//!
//! A rename costs the kernel nearly as much as creating a small file, and renames do not run in parallel. So if the
//! store does not have a folder yet, the whole folder is renamed into place.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::{BLOBS, Store, list};
use crate::console::{IoContext, Result};
use crate::format::{Digest, hex};
use crate::os::durable::{READ_ONLY, move_file, needs_own_sync, sync_if_needed};
use crate::os::interrupt;
use crate::parallel;

/// A staged tree, in which every file is whole. When it is dropped, whatever was not moved into the store is removed.
pub(super) struct Tree {
    top: PathBuf,
    /// It was opened before anything was written, so a sync through it reports every failed write.
    folder: File,
    needs_own_sync: bool,
    pub files: usize,
}

impl Tree {
    pub fn new(top: PathBuf) -> Result<Self> {
        let deferral = interrupt::defer();
        let folder = fs::create_dir(&top).and_then(|()| File::open(&top)).cannot("create", &top)?;
        deferral.unfinished(&top);
        Ok(Self { needs_own_sync: needs_own_sync(&folder), top, folder, files: 0 })
    }

    /// Adds blobs, which must be sorted by digest. A failure could leave a file truncated, so it discards the whole
    /// tree.
    pub fn with(mut self, blobs: &[(Digest, Vec<u8>)]) -> Result<Self> {
        let _deferral = interrupt::defer();
        // The kernel makes one file at a time in a folder, so each thread has its own.
        let by_folder: Vec<_> = blobs.chunk_by(|(a, _), (b, _)| a.as_bytes()[0] == b.as_bytes()[0]).collect();
        for filled in parallel::map(&by_folder, |blobs| self.fill_folder(blobs)) {
            filled?;
        }
        self.files += blobs.len();
        Ok(self)
    }

    fn fill_folder(&self, blobs: &[(Digest, Vec<u8>)]) -> Result<()> {
        let path = self.top.join(hex(&blobs[0].0.as_bytes()[..1]));
        let folder = match File::open(&path) {
            Ok(folder) => folder,
            Err(_) => fs::create_dir(&path).and_then(|()| File::open(&path)).cannot("create", &path)?,
        };
        blobs.iter().try_for_each(|(digest, bytes)| self.write(&folder, *digest, bytes).cannot("write in", &path))
    }

    fn write(&self, folder: &File, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = match rustix::fs::openat(folder, digest.to_string(), flags, Mode::from_raw_mode(READ_ONLY)) {
            Err(rustix::io::Errno::EXIST) => return Ok(()),
            opened => File::from(opened?),
        };
        file.write_all(bytes)?;
        if self.needs_own_sync { file.sync_all() } else { Ok(()) }
    }

    /// The caller syncs after.
    pub fn sync_and_move_into(self, store: &Store) -> Result<()> {
        rustix::fs::syncfs(&self.folder).cannot("sync", &store.dir)?;
        self.move_into(store)
    }

    /// The caller syncs before and after.
    pub fn move_into(self, store: &Store) -> Result<()> {
        let blobs = store.dir.join(BLOBS);
        for name in list(&self.top)? {
            let _deferral = interrupt::defer();
            let (from, to) = (self.top.join(&name), blobs.join(&name));
            // Renaming a folder fails if the store has files there. On FUSE it is not tried, since it may not be atomic.
            let is_moved = if self.needs_own_sync { false } else { fs::rename(&from, &to).is_ok() };
            if !is_moved {
                move_each(&from, &to)?;
            }
        }
        Ok(())
    }
}

fn move_each(from: &Path, to: &Path) -> Result<()> {
    let source = File::open(from).cannot("open", from)?;
    let target = fs::create_dir_all(to).and_then(|()| File::open(to)).cannot("create", to)?;
    for name in list(from)? {
        match rustix::fs::renameat(&source, &name, &target, &name) {
            Err(rustix::io::Errno::XDEV) => move_file(&from.join(&name), &to.join(&name)).cannot("write in", to)?,
            outcome => outcome.cannot("write in", to)?,
        }
    }
    sync_if_needed(&target, to)
}

impl Drop for Tree {
    fn drop(&mut self) {
        // The next writer clears a leftover.
        drop(fs::remove_dir_all(&self.top));
        interrupt::finished(&self.top);
    }
}
