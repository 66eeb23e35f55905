//! What rendering has read out of package files, such as a wheel's metadata.
//!
//! A snapshot has the digest of its notes, and a release's index has the notes themselves. With them, a builder renders
//! the same packages again without their bytes. They never cross the gap.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::console::{IoContext, Result};
use crate::format::{BlobRef, Digest};
use crate::os::durable;
use crate::os::file::read_capped;
use crate::store::Store;

/// The folder of the store that has notes, each under its digest.
pub const NOTES: &str = "notes";
pub const NOTES_BYTES: u64 = 1 << 30;
/// A longer one is not kept, and its file is fetched again instead.
const NOTE_BYTES: usize = 1 << 20;
/// Another version may read other things out of the same file.
const FIRST_LINE: &str = concat!("sealift ", env!("CARGO_PKG_VERSION"), "\n");

#[derive(Default)]
pub struct Notes {
    /// Those of the bases. Each is JSON, by `KIND DIGEST`.
    known: BTreeMap<String, String>,
    used: Mutex<BTreeMap<String, String>>,
    /// The blobs that were asked for and are not in the store.
    absent: Mutex<HashSet<BlobRef>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn path(store: &Store, digest: Digest) -> PathBuf {
    store.dir().join(NOTES).join(digest.to_string())
}

/// `None` if they are absent or damaged.
pub fn read(store: &Store, digest: Digest) -> Result<Option<Vec<u8>>> {
    Ok(read_capped(&path(store, digest), NOTES_BYTES)?.filter(|bytes| Digest::of(bytes) == digest))
}

pub fn write(store: &Store, bytes: &[u8]) -> Result<Digest> {
    let (digest, folder) = (Digest::of(bytes), store.dir().join(NOTES));
    if read(store, digest)?.is_none() {
        fs::create_dir_all(&folder).cannot("create", &folder)?;
        durable::write(&path(store, digest), bytes, durable::READ_ONLY)?;
    }
    Ok(digest)
}

impl Notes {
    pub fn learn(&mut self, store: &Store, digest: Digest) -> Result<()> {
        let text = read(store, digest)?.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        let notes = text.strip_prefix(FIRST_LINE).unwrap_or_default().lines().filter_map(|line| line.split_once('\t'));
        self.known.extend(notes.map(|(key, note)| (key.into(), note.into())));
        Ok(())
    }

    pub(super) fn get_or_read<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        blob: BlobRef,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = format!("{} {}", kind.escape_default(), blob.sha256);
        let value = self.known.get(&key).and_then(|note| serde_json::from_str(note).ok()).map_or_else(read, Ok)?;
        let note = serde_json::to_string(&value).ok().filter(|note| note.len() <= NOTE_BYTES);
        locked(&self.used).extend(note.map(|note| (key, note)));
        Ok(value)
    }

    pub(super) fn lacks(&self, blob: BlobRef) {
        locked(&self.absent).insert(blob);
    }

    /// If there are any, what was rendered does not count, and neither do its notes.
    pub fn take_absent(&self) -> HashSet<BlobRef> {
        let absent = std::mem::take(&mut *locked(&self.absent));
        if !absent.is_empty() {
            locked(&self.used).clear();
        }
        absent
    }

    /// Stores those that were used. `None` if there are none.
    pub fn save(&self, store: &Store) -> Result<Option<Digest>> {
        let used = std::mem::take(&mut *locked(&self.used));
        if used.is_empty() {
            return Ok(None);
        }
        let lines = used.into_iter().map(|(key, note)| format!("{key}\t{note}\n"));
        write(store, String::from_iter([FIRST_LINE.into()].into_iter().chain(lines)).as_bytes()).map(Some)
    }
}
