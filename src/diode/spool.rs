//! The folder that files arrive in, and the receiver's state inside it.
//!
//! ```text
//! <sha256>.sealift       a whole file, which the importer clears
//! .receive/format        the version of all that follows
//! .receive/lock          held by the running receiver
//! .receive/status.json   for `status`
//! .receive/finished.json recent sends that need no more datagrams
//! .receive/partial/      three files for each open transfer
//! ```

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::report::Report;
use crate::console::{Error, IoContext, Result};
use crate::format::Digest;

const FORMAT: u32 = 1;
const STATE: &str = ".receive";
const STATE_FILE_BYTES: u64 = 1 << 20;
pub(super) const STATUS: &str = "status.json";
pub(super) const FINISHED: &str = "finished.json";
/// The receiver leaves this much of the disk free, or a twentieth of a small one.
const SPARE_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub struct Spool {
    dir: PathBuf,
}

impl Spool {
    /// Looks at a spool without changing it.
    pub fn open(dir: &Path) -> Result<Self> {
        fs::read_dir(dir).cannot_use("read the spool", dir)?;
        let spool = Self { dir: dir.to_owned() };
        match spool.read::<u32>("format")? {
            None | Some(FORMAT) => Ok(spool),
            Some(found) => Err(Error::failed(format!(
                "the spool {} has format {found}, and this program knows format {FORMAT}",
                dir.display()
            ))
            .hint("use the newer sealift-depot that made it, or another folder")),
        }
    }

    /// Makes the spool if need be, and keeps other receivers out for as long as the file is open.
    pub(super) fn claim(dir: &Path) -> Result<(Self, File)> {
        fs::create_dir_all(dir).cannot_use("create the spool", dir)?;
        let spool = Self::open(dir)?;
        fs::create_dir_all(spool.partials()).cannot_use("create", &spool.partials())?;
        let path = spool.state("lock");
        let lock = File::create(&path).cannot_use("create", &path)?;
        // `status` holds the lock for an instant, to see whether anyone else does.
        let mut locked = lock.try_lock();
        if locked.is_err() {
            thread::sleep(Duration::from_millis(200));
            locked = lock.try_lock();
        }
        match locked {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(Error::io("lock", &path, &cause)),
            Err(TryLockError::WouldBlock) => {
                return Err(Error::failed(format!("another receiver is using the spool {}", dir.display()))
                    .hint("stop it, or give each receiver a spool of its own"));
            }
        }
        if !spool.state("format").exists() {
            spool.replace("format", &FORMAT, File::sync_all)?;
        }
        Ok((spool, lock))
    }

    /// Whether a receiver holds the spool now.
    pub fn is_claimed(&self) -> bool {
        File::open(self.state("lock")).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether its disk has no room for a new file, and so perhaps none for the receiver's report.
    pub fn is_full(&self) -> Result<bool> {
        let disk = rustix::fs::statvfs(&self.dir).cannot("measure the free space in", &self.dir)?;
        // A file system that makes inodes as it goes counts none.
        Ok(self.room(None)? <= 0 || (disk.f_files > 0 && disk.f_favail == 0))
    }

    /// `None` if no receiver has used this spool.
    pub fn report(&self) -> Result<Option<Report>> {
        self.read(STATUS)
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(super) fn partials(&self) -> PathBuf {
        self.state("partial")
    }

    pub(super) fn published(&self, sha256: Digest) -> PathBuf {
        self.dir.join(format!("{sha256}.sealift"))
    }

    /// How many more bytes may be written. It is negative when the spool is over its bounds.
    pub(super) fn room(&self, limit: Option<u64>) -> Result<i128> {
        let disk = rustix::fs::statvfs(&self.dir).cannot("measure the free space in", &self.dir)?;
        let bytes = |blocks: u64| i128::from(blocks) * i128::from(disk.f_frsize);
        let free = match bytes(disk.f_blocks) {
            // Some network file systems report no size at all.
            0 => i128::from(u64::MAX),
            total => bytes(disk.f_bavail) - (total / 20).min(SPARE_BYTES.into()),
        };
        // `refused/` is not counted: the importer bounds it, and one large junk file there could otherwise block the
        // link.
        let held = || i128::from(used(&self.dir, 2)) - i128::from(used(&self.dir.join("refused"), 1));
        Ok(limit.map_or(free, |limit| free.min(i128::from(limit) - held())))
    }

    pub(super) fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let (path, mut bytes) = (self.state(name), Vec::new());
        match File::open(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.and_then(|file| file.take(STATE_FILE_BYTES).read_to_end(&mut bytes)).cannot("read", &path)?,
        };
        serde_json::from_slice(&bytes).map(Some).map_err(|cause| {
            Error::failed(format!("{} is damaged: {cause}", path.display()))
                .hint("delete it; `sealift-depot receive` writes it anew")
        })
    }

    /// Replaces a file that the receiver can do without, and so is not worth a sync.
    pub(super) fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.replace(name, value, |_| Ok(()))
    }

    fn replace(&self, name: &str, value: &impl Serialize, sync: fn(&File) -> io::Result<()>) -> Result<()> {
        let (path, aside) = (self.state(name), self.state(&format!("{name}.new")));
        let write = || {
            fs::write(&aside, serde_json::to_vec(value)?)?;
            sync(&File::open(&aside)?)?;
            fs::rename(&aside, &path)
        };
        write().map_err(|cause| cannot_write(&path, &cause))
    }

    fn state(&self, name: &str) -> PathBuf {
        self.dir.join(STATE).join(name)
    }
}

/// Like [`Error::io`], whose hint for a full disk is about `gc` and does not apply to a spool.
pub(super) fn cannot_write(path: &Path, cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            Error::failed(format!("cannot write {}: {cause}", path.display()))
                .hint("free some space on the spool's disk, and send again; until then `status` is out of date")
        }
        _ => Error::io("write", path, cause),
    }
}

/// Disk space under a folder. What the importer clears meanwhile counts as nothing.
fn used(folder: &Path, depth: u8) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() && depth > 0 => used(&entry.path(), depth - 1),
        Ok(metadata) => metadata.blocks() * 512,
        Err(_) => 0,
    };
    entries.map(size).sum()
}
