//! Reading what has been fetched.

use std::fs::{self, File};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{MEMOS, Notes, sha1_cache};
use crate::builder::model::{MultiHasher, Sums};
use crate::console::{Error, IoContext, Result};
use crate::format::{BlobRef, Digest, encode_line};
use crate::store::Store;

/// A reader of the store's blobs. It is all that an ecosystem sees of the store.
#[derive(Clone, Copy)]
pub struct Blobs<'a> {
    store: &'a Store,
    notes: Option<&'a Notes>,
}

impl<'a> Blobs<'a> {
    pub fn of(store: &'a Store) -> Self {
        Self { store, notes: None }
    }

    /// For rendering, which may meet a blob that only the depot has.
    pub fn with_notes(self, notes: &'a Notes) -> Self {
        Self { notes: Some(notes), ..self }
    }

    /// What `read` gets out of a blob. A builder that has only a release's index gets the same without the blob.
    /// `kind` names the reading, with all else that it depends on.
    pub fn noted<T: Serialize + DeserializeOwned>(
        self,
        kind: &str,
        blob: BlobRef,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        match self.notes {
            Some(notes) => notes.get_or_read(kind, blob, read),
            None => read(),
        }
    }

    /// What `read` gets out of a blob, which is read for it once and not at every build.
    pub fn remembered<T: Serialize + DeserializeOwned>(
        self,
        kind: &str,
        blob: BlobRef,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = format!("{} {kind} {}", env!("CARGO_PKG_VERSION"), blob.sha256);
        let folder = self.store.dir().join(MEMOS);
        let path = folder.join(Digest::of(key.as_bytes()).to_string());
        if let Some(known) = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            return Ok(known);
        }
        let value = read()?;
        // What was read out of a damaged blob must not outlast it. One that is cut short does not parse, and is read again.
        if !self.store.is_intact(blob) {
            return Err(self.store.damaged_blob(blob));
        }
        drop(fs::create_dir_all(&folder).and_then(|()| fs::write(&path, encode_line(&value))));
        Ok(value)
    }

    fn noting_absence<T>(self, blob: BlobRef, outcome: Result<T>) -> Result<T> {
        if let (Err(_), Some(notes)) = (&outcome, self.notes)
            && !self.store.has_blob(blob)
        {
            notes.lacks(blob);
        }
        outcome
    }

    #[cfg(test)]
    pub fn in_new_store(dir: &std::path::Path) -> Self {
        Self::of(Box::leak(Store::open_builder(dir).unwrap().into()))
    }

    /// A file with no name, on the store's disk. The temporary folder may be too small for it, or be in memory.
    pub fn scratch_file(self) -> Result<File> {
        tempfile::tempfile_in(self.store.staging_dir()).map_err(|cause| self.scratch_error(&cause))
    }

    pub fn scratch_error(self, cause: &std::io::Error) -> Error {
        Error::io("use a scratch file in", &self.store.staging_dir(), cause)
    }

    pub fn find(self, sha256: Digest) -> Option<BlobRef> {
        self.store.find_blob(sha256)
    }

    /// Opens a blob to stream it. Only its size is checked.
    pub fn open(self, blob: BlobRef) -> Result<File> {
        self.noting_absence(blob, self.store.open_blob(blob))
    }

    /// Reads a small blob whole, and checks it.
    pub fn read(self, blob: BlobRef) -> Result<Vec<u8>> {
        self.noting_absence(blob, self.store.read_blob(blob))
    }

    /// Takes a blob's other checksums. It fails for a damaged blob, which a new checksum must not vouch for.
    pub fn sums(self, blob: BlobRef, mut hasher: MultiHasher) -> Result<Sums> {
        hasher.read_all(self.open(blob)?, |_| Ok(())).cannot("read", &self.store.blob_path(blob.sha256))?;
        let sums = hasher.finish();
        if sums.blob == blob { Ok(sums) } else { Err(self.store.damaged_blob(blob)) }
    }

    /// The SHA-1 of each blob, in order. A blob is read for this once, and not at every build.
    pub fn sha1_of_each(self, blobs: &[BlobRef]) -> Result<Vec<[u8; 20]>> {
        sha1_cache::sha1_of_each(blobs, self, self.store)
    }
}
