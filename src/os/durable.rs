//! Writes a file durably: under a temporary name, then synced, renamed, and its folder synced.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Advice;

use super::interrupt;
use crate::console::{IoContext, Result};

const WRITE_BEHIND_BYTES: u64 = 8 << 20;

pub const READ_ONLY: u32 = 0o444;
#[cfg(feature = "builder")]
pub const ORDINARY: u32 = 0o666;

/// A file under a temporary name. If it is dropped before it is renamed, the file is removed.
pub struct Pending {
    temporary: PathBuf,
    finished: bool,
}

impl Pending {
    /// Creates a file at `temporary`, replacing what an interrupted run left there.
    pub fn create(temporary: PathBuf, mode: u32) -> Result<(Self, File)> {
        let deferral = interrupt::defer();
        let open = || File::options().write(true).create_new(true).mode(mode).open(&temporary);
        let file = match open() {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                fs::remove_file(&temporary).and_then(|()| open())
            }
            file => file,
        };
        let file = file.cannot("create", &temporary)?;
        deferral.unfinished(&temporary);
        Ok((Self::adopt(temporary), file))
    }

    /// Takes charge of a file that is already written.
    pub fn adopt(temporary: PathBuf) -> Self {
        Self { temporary, finished: false }
    }

    pub fn path(&self) -> &Path {
        &self.temporary
    }

    /// The caller syncs the file before, and the folder after.
    pub fn rename(mut self, path: &Path) -> Result<()> {
        let _deferral = interrupt::defer();
        move_file(&self.temporary, path).cannot("write", path)?;
        self.finished = true;
        Ok(())
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if !self.finished {
            // An error is already on its way to the user; the next run replaces a leftover.
            drop(fs::remove_file(&self.temporary));
        }
        interrupt::finished(&self.temporary);
    }
}

/// Renames a file. The first version of Landlock lets none change its folder, so there it is copied, and still appears
/// whole or not at all.
pub fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {}
        outcome => return outcome,
    }
    let (mut source, copy) = (File::open(from)?, Pending::adopt(aside(to)));
    drop(fs::remove_file(copy.path()));
    let mode = source.metadata()?.permissions().mode();
    let mut target = File::options().write(true).create_new(true).mode(mode).open(copy.path())?;
    io::copy(&mut source, &mut target)?;
    target.sync_all()?;
    fs::rename(copy.path(), to)?;
    fs::remove_file(from)
}

/// Starts a large file on its way to the disk while it is being written, so that the sync at the end has little left to do.
pub struct WriteBehind<F> {
    file: F,
    started: u64,
    written: u64,
}

impl<F> WriteBehind<F> {
    pub fn new(file: F) -> Self {
        Self { file, started: 0, written: 0 }
    }
}

impl<F: Write + AsFd> Write for WriteBehind<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.file.write(bytes)?;
        self.written += length as u64;
        if self.written - self.started >= WRITE_BEHIND_BYTES {
            // This starts writeback and does not wait for it. It is only an optimisation, so a failure is ignored.
            let _ = rustix::fs::fadvise(
                &self.file,
                self.started,
                (self.written - self.started).try_into().ok(),
                Advice::DontNeed,
            );
            self.started = self.written;
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// The hidden temporary name under which a file is written, in the same folder.
pub fn aside(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.partial", path.file_name().unwrap_or_default().to_string_lossy()))
}

/// Replaces a file durably.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    write_through(&aside(path), path, bytes, mode)
}

pub fn write_through(temporary: &Path, path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let (pending, mut file) = Pending::create(temporary.to_owned(), mode)?;
    file.write_all(bytes).and_then(|()| file.sync_all()).cannot("write", path)?;
    pending.rename(path)?;
    sync_parent(path)
}

/// Whether the store's one `syncfs` would miss a file or folder. On FUSE that call succeeds without reaching the
/// server, and a write that was lost would show only in `close`, whose error is dropped.
pub fn needs_own_sync(file: &File) -> bool {
    !rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type != libc::FUSE_SUPER_MAGIC)
}

/// Syncs a file or folder that needs it.
pub fn sync_if_needed(file: &File, path: &Path) -> Result<()> {
    if needs_own_sync(file) { file.sync_all().cannot("write", path) } else { Ok(()) }
}

/// Makes a new, renamed or removed name durable.
pub fn sync_parent(path: &Path) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    File::open(folder).and_then(|folder| folder.sync_all()).cannot("sync", folder)
}

pub fn free_bytes(dir: &Path) -> Result<u64> {
    let space = rustix::fs::statvfs(dir).cannot("measure the free space in", dir)?;
    // Some network file systems report no size at all.
    Ok(if space.f_blocks == 0 { u64::MAX } else { space.f_bavail.saturating_mul(space.f_frsize) })
}
