//! The store: blobs, root chains, channels and the journal, on local disk.
//!
//! What is always true on disk, whenever the power fails:
//!
//! - A file under `blobs/` is whole and has the digest that names it.
//! - A channel file points at a whole ledger, and every kept release in it has all its blobs, unless the
//!   disk has lost some. `fsck` marks a store in which it finds that.
//!
//! So writes go in this order, with a sync after each: blobs, the ledger, the channel file. Deletion goes in reverse.
//! Readers need no lock; a [`Writer`] holds a kernel lock.

mod background;
mod batch;
mod blobs;
mod channels;
pub mod check;
pub mod checksums;
pub mod collect;
mod controls;
mod copies;
mod gaps;
mod journal;
mod pieces;
mod reserve;
pub mod roots;
mod space;
mod tree;
mod walk;

use std::fs::{self, File, TryLockError};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use serde::{Deserialize, Serialize};

pub use batch::{Batch, DISK_BLOCK};
#[cfg(feature = "builder")]
pub use blobs::disk_order;
pub use channels::Channels;
pub use controls::{Block, Controls};
pub use copies::DamagedChannel;
pub use gaps::{Gap, GapFinder};
pub use journal::Event;
pub use space::Usage;
#[cfg(feature = "builder")]
pub use walk::Step;

use crate::console::{self, Error, IoContext, Result, Status};
use crate::format::{Digest, Document, FormatError};
use crate::os::durable;
use crate::os::file::read_capped;
use crate::trust::Chain;

const MARKER: &str = "store.json";
const LOCK: &str = "lock";
const BLOBS: &str = "blobs/sha256";
const CHANNELS: &str = "channels";
const CHECKSUMS: &str = "checksums";
const COPIES: &str = "copies";
const LEDGERS: &str = "ledgers";
const PIECES: &str = "pieces";
const STAGING: &str = "staging";
const TRUST: &str = "trust";
/// Every store has these. The others are made when they are first needed, which a full disk may not allow.
const FOLDERS: [&str; 6] = [BLOBS, CHANNELS, LEDGERS, PIECES, STAGING, TRUST];

/// The file `store.json`, which says whose store this is. It is written last, so a folder that has it is a whole store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "side", rename_all = "lowercase", deny_unknown_fields)]
enum Marker {
    Builder,
    Depot {
        /// The site that signs every channel that is no team's.
        site: Digest,
        /// Whether it has the file of that name.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        controls: bool,
    },
}

impl Marker {
    /// A depot's server runs as another user, so files must be readable by all, whatever the importer's umask. The mode
    /// of the store's top folder decides who gets in, and whether the group may write.
    fn set_umask(self, dir: &Path) {
        const GROUP_WRITES: u32 = 0o020;

        if self != Self::Builder {
            let shared = fs::metadata(dir).map_or(0, |folder| folder.permissions().mode() & GROUP_WRITES);
            rustix::process::umask(Mode::from_raw_mode(0o022 & !shared));
        }
    }
}

impl Document for Marker {
    const KIND: &'static str = "store";
    /// The version of the store's layout. Raise it when an older program could no longer use the store safely. Ledgers
    /// and roots have versions of their own.
    const FORMAT: u64 = 2;
    const MAX_BYTES: u64 = 4096;

    fn format(&self) -> u64 {
        if matches!(self, Self::Depot { controls: true, .. }) { 2 } else { 1 }
    }

    fn check(&self) -> Result<(), FormatError> {
        Ok(())
    }
}

/// A handle for reading a store: the folder in which a builder or a depot keeps blobs, roots and ledgers.
///
/// It takes no lock and caches nothing, so it is cheap to clone and sees what other processes write. To change the
/// store, get a [`Writer`] from [`Store::lock`].
#[derive(Clone, Debug)]
pub struct Store {
    dir: PathBuf,
    marker: Marker,
}

/// A [`Store`] together with its exclusive lock. Every method that changes a store is on this type, except
/// [`Store::change_blocks`].
///
/// The lock is the kernel's and ends with the process, so a crash never leaves it held.
pub struct Writer {
    store: Store,
    lock: File,
}

impl Store {
    /// Makes a depot's store, or opens it if it already trusts this site.
    pub fn create_depot(dir: &Path, chain: &Chain) -> Result<Self> {
        let store = Self::create(dir, Marker::Depot { site: chain.site(), controls: false }, |writer| {
            writer.save_chain(chain)
        })?;
        let trusted = store.expect_depot()?;
        console::verbose(format_args!("store {}, which trusts the site {trusted}", dir.display()));
        if trusted != chain.site() {
            return Err(Error::refused(format!("{} already trusts other keys, of the site {trusted}", dir.display()))
                .hint("a store's trust is never replaced: choose another folder with `--store`")
                .hint("to let these keys sign some of its channels, use `trust add`"));
        }
        Ok(store)
    }

    pub fn open_depot(dir: &Path) -> Result<Self> {
        let store = Self::open(dir)?.ok_or_else(|| {
            Error::bad_input(format!("{} is not a store", dir.display()))
                .hint("make one with `sealift-depot init --trust DIR`, or name yours with `--store` or SEALIFT_STORE")
        })?;
        let site = store.expect_depot()?;
        console::verbose(format_args!("store {}, which trusts the site {site}", dir.display()));
        Ok(store)
    }

    /// Opens the builder's store, making it on first use.
    #[cfg(feature = "builder")]
    pub fn open_builder(dir: &Path) -> Result<Self> {
        let store = Self::create(dir, Marker::Builder, |_| Ok(()))?;
        if store.marker != Marker::Builder {
            return Err(Error::bad_input(format!("{} is a depot's store", dir.display()))
                .hint("give the builder a store of its own with `--store`"));
        }
        Ok(store)
    }

    /// The site that `init` stored.
    pub fn expect_depot(&self) -> Result<Digest> {
        match self.marker {
            Marker::Depot { site, .. } => Ok(site),
            Marker::Builder => Err(Error::bad_input(format!("{} is a builder's store", self.dir.display()))
                .hint("give the depot a store of its own with `--store`")),
        }
    }

    pub fn exists(dir: &Path) -> Result<bool> {
        Ok(Self::open(dir)?.is_some())
    }

    fn open(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(MARKER);
        let Some(bytes) = read_capped(&path, Marker::MAX_BYTES)? else { return Ok(None) };
        let marker = Marker::decode(&bytes).map_err(|cause| damaged(&path, cause))?;
        Ok(Some(Self { dir: dir.to_owned(), marker }))
    }

    fn create(dir: &Path, marker: Marker, fill: impl FnOnce(&Writer) -> Result<()>) -> Result<Self> {
        if let Some(store) = Self::open(dir)? {
            return Ok(store);
        }
        marker.set_umask(dir);
        fs::create_dir_all(dir).cannot("create the store", dir)?;
        refuse_other_files(dir)?;
        let lock = take_lock(dir)?;
        if let Some(made_meanwhile) = Self::open(dir)? {
            return Ok(made_meanwhile);
        }
        let writer = Writer::begin(Self { dir: dir.to_owned(), marker }, lock)?;
        fill(&writer)?;
        writer.sync()?;
        writer.write_file(&dir.join(MARKER), &marker.encode()?)?;
        writer.keep_reserve();
        Ok(writer.store)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// What is left there is removed by the next writer.
    #[cfg(feature = "builder")]
    pub fn staging_dir(&self) -> PathBuf {
        self.dir.join(STAGING)
    }

    /// Waits for any other writer, then clears what an interrupted one left in staging.
    pub fn lock(&self) -> Result<Writer> {
        console::verbose(format_args!("locking {} for writing", self.dir.display()));
        self.marker.set_umask(&self.dir);
        Writer::begin(self.clone(), take_lock(&self.dir)?)
    }

    /// Whether this user may change the store, on the file system as it is mounted.
    fn is_writable(&self) -> bool {
        use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};

        let opened = File::options().append(true).open(self.dir.join(LOCK));
        !opened.is_err_and(|cause| matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem))
    }
}

impl Writer {
    fn begin(store: Store, lock: File) -> Result<Self> {
        let staging = store.dir.join(STAGING);
        // The folder itself stays, since a full disk might not let it be made again.
        for path in list_if_any(&staging)?.iter().map(|name| staging.join(name)) {
            if fs::remove_file(&path).is_err() {
                fs::remove_dir_all(&path).cannot("clear", &path)?;
            }
        }
        for folder in FOLDERS.map(|name| store.dir.join(name)) {
            fs::create_dir_all(&folder).cannot("create", &folder)?;
        }
        Ok(Self { store, lock })
    }

    /// Brings the reserve and the ledgers' copies up to date, as far as there is room. The store needs them only when
    /// its disk is full or a ledger is damaged.
    pub fn prepare_for_faults(&self) {
        self.keep_reserve();
        self.keep_copies();
    }

    /// One sync for everything written so far, by this process or by one that was killed.
    fn sync(&self) -> Result<()> {
        rustix::fs::syncfs(&self.lock).cannot("sync", &self.dir)
    }

    /// Makes a folder of the store if it is absent. One that root makes, during an `fsck` say, goes to the store's
    /// owner, who would otherwise be unable to import.
    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        if folder.is_dir() {
            return Ok(());
        }
        if let Some(parent) = folder.parent() {
            self.create_folder(parent)?;
        }
        fs::create_dir(folder)?;
        let owner = fs::metadata(self.dir.join(CHANNELS))?;
        // This fails for any user but root, whose folders need no change of owner.
        drop(std::os::unix::fs::chown(folder, Some(owner.uid()), Some(owner.gid())));
        Ok(())
    }

    /// Replaces one small file durably.
    fn write_file(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        durable::write_through(&self.dir.join(STAGING).join("file"), path, bytes, durable::READ_ONLY)
    }
}

impl Deref for Writer {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

fn take_lock(dir: &Path) -> Result<File> {
    let path = dir.join(LOCK);
    let lock = File::options().create(true).append(true).open(&path).cannot("lock", &path)?;
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            console::note(format_args!("waiting for another command that is writing to {}", dir.display()));
            lock.lock().cannot("lock", &path)?;
        }
        Err(TryLockError::Error(cause)) => return Err(Error::io("lock", &path, &cause)),
    }
    Ok(lock)
}

/// A store deletes files in its own folders, so it must not be created in a folder that has other files.
fn refuse_other_files(dir: &Path) -> Result<()> {
    let names = list(dir)?;
    let is_half_made = names.iter().any(|name| name == LOCK);
    let is_ours = |name: &str| [MARKER, LOCK, "blobs"].contains(&name) || FOLDERS.contains(&name);
    match names.iter().find(|name| *name != "lost+found" && !(is_half_made && is_ours(name))) {
        Some(_) if dir.join(MARKER).exists() => Ok(()),
        Some(name) => Err(Error::bad_input(format!("{} is not a store, and already holds `{name}`", dir.display()))
            .hint("name a new or empty folder with `--store`")),
        None => Ok(()),
    }
}

/// The names in a folder, sorted.
fn list(dir: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(dir).and_then(Iterator::collect::<io::Result<Vec<_>>>).cannot("list", dir)?;
    let mut names: Vec<_> = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort_unstable();
    Ok(names)
}

/// The same, for a folder that may be absent.
fn list_if_any(dir: &Path) -> Result<Vec<String>> {
    if fs::exists(dir).cannot("list", dir)? { list(dir) } else { Ok(Vec::new()) }
}

/// One of the store's own files does not decode.
fn damaged(path: &Path, cause: impl Into<Error>) -> Error {
    cause.into().context(format_args!("cannot use {}", path.display())).with_status(Status::Failed)
}
