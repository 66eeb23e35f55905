//! Reading what has been fetched.

use std::fs::File;

use super::sha1_cache;
use crate::builder::model::{MultiHasher, Sums};
use crate::console::{IoContext, Result};
use crate::format::{BlobRef, Digest};
use crate::store::Store;

/// A reader of the store's blobs. It is all that an ecosystem sees of the store.
#[derive(Clone, Copy)]
pub struct Blobs<'a>(&'a Store);

impl<'a> Blobs<'a> {
    pub fn of(store: &'a Store) -> Self {
        Self(store)
    }

    pub fn find(self, sha256: Digest) -> Option<BlobRef> {
        self.0.find_blob(sha256)
    }

    /// Opens a blob to stream it. Only its size is checked.
    pub fn open(self, blob: BlobRef) -> Result<File> {
        self.0.open_blob(blob)
    }

    /// Reads a small blob whole, and checks it.
    pub fn read(self, blob: BlobRef) -> Result<Vec<u8>> {
        self.0.read_blob(blob)
    }

    /// Takes a blob's other checksums. It fails for a damaged blob, which a new checksum must not vouch for.
    pub fn sums(self, blob: BlobRef, mut hasher: MultiHasher) -> Result<Sums> {
        hasher.read_all(self.open(blob)?, |_| Ok(())).cannot("read", &self.0.blob_path(blob.sha256))?;
        let sums = hasher.finish();
        if sums.blob == blob { Ok(sums) } else { Err(self.0.damaged_blob(blob)) }
    }

    /// The SHA-1 of each blob, in order. A blob is read for this once, and not at every build.
    pub fn sha1_of_each(self, blobs: &[BlobRef]) -> Result<Vec<[u8; 20]>> {
        sha1_cache::sha1_of_each(blobs, self.0)
    }
}
