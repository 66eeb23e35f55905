//! Reading blobs: `blobs/sha256/ab/<hex>`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::{BLOBS, Store, list, list_if_any};
use crate::console::{Error, IoContext, Result};
use crate::format::{BlobRef, Digest, Hasher, unhex};
use crate::os::file::{absent_is_fine, read_capped};
use crate::parallel;

/// A sort key under which eight folders are in use at a time: few enough to stay cached, and enough to fill in
/// parallel.
#[cfg(feature = "builder")]
pub fn disk_order(digest: Digest) -> impl Ord {
    let [folder, rest @ ..] = *digest.as_bytes();
    (folder / 8, rest, folder)
}

impl Store {
    pub fn blob_path(&self, digest: Digest) -> PathBuf {
        let hex = digest.to_string();
        self.dir.join(format!("{BLOBS}/{}/{hex}", &hex[..2]))
    }

    /// The blob with this digest, if there is one. Its bytes are not read.
    pub fn find_blob(&self, sha256: Digest) -> Option<BlobRef> {
        let metadata = fs::metadata(self.blob_path(sha256)).ok().filter(fs::Metadata::is_file)?;
        Some(BlobRef { sha256, size: metadata.len() })
    }

    /// Those of many blobs that are here, in order of digest.
    #[cfg(feature = "builder")]
    pub fn find_blobs(&self, mut digests: Vec<Digest>) -> Vec<BlobRef> {
        digests.sort_unstable();
        parallel::read_runs(&digests, |run| run.iter().filter_map(|digest| self.find_blob(*digest)).collect())
    }

    /// Those of many blobs that are not here, each once and in order.
    pub(super) fn absent(&self, mut blobs: Vec<BlobRef>) -> Vec<BlobRef> {
        blobs.sort_unstable();
        blobs.dedup();
        parallel::read_runs(&blobs, |run| run.iter().copied().filter(|blob| !self.has_blob(*blob)).collect())
    }

    pub fn has_blob(&self, blob: BlobRef) -> bool {
        self.find_blob(blob.sha256) == Some(blob)
    }

    /// Whether a blob is here and its bytes still match. A failing disk counts as damage.
    pub fn is_intact(&self, blob: BlobRef) -> bool {
        File::open(self.blob_path(blob.sha256)).and_then(Hasher::read_all).is_ok_and(|found| found == blob)
    }

    /// Opens a blob to stream it. Only its size is checked.
    pub fn open_blob(&self, blob: BlobRef) -> Result<File> {
        let path = self.blob_path(blob.sha256);
        match absent_is_fine(File::open(&path)).cannot("open", &path)? {
            Some(file) if file.metadata().cannot("open", &path)?.len() == blob.size => Ok(file),
            _ => Err(self.damaged_blob(blob)),
        }
    }

    /// Reads a small blob whole, and checks it. `None` if it is absent or damaged.
    pub fn try_read_blob(&self, blob: BlobRef) -> Result<Option<Vec<u8>>> {
        Ok(read_capped(&self.blob_path(blob.sha256), blob.size)?.filter(|bytes| BlobRef::of(bytes) == blob))
    }

    pub fn read_blob(&self, blob: BlobRef) -> Result<Vec<u8>> {
        self.try_read_blob(blob)?.ok_or_else(|| self.damaged_blob(blob))
    }

    pub fn damaged_blob(&self, blob: BlobRef) -> Error {
        Error::failed(format!("{} is missing or damaged", self.blob_path(blob.sha256).display()))
            .hint("`fsck` names what is affected, and how to mend it")
    }

    /// Visits every blob on disk, whether or not a release lists it.
    pub fn each_blob(&self, mut visit: impl FnMut(BlobRef) -> Result<()>) -> Result<()> {
        for folder in self.digest_folders(BLOBS)? {
            digests_in(&folder)?.into_iter().filter_map(|digest| self.find_blob(digest)).try_for_each(&mut visit)?;
        }
        Ok(())
    }

    /// The folders under `top` that are named for the first byte of a digest.
    pub(super) fn digest_folders(&self, top: &str) -> Result<Vec<PathBuf>> {
        let top = self.dir.join(top);
        Ok(list_if_any(&top)?.iter().filter(|name| unhex::<1>(name).is_some()).map(|name| top.join(name)).collect())
    }
}

/// The digests that name files in one of those folders, and that belong there.
pub(super) fn digests_in(folder: &Path) -> Result<Vec<Digest>> {
    let belongs = |name: &&String| name.get(..2).is_some_and(|start| folder.ends_with(start));
    Ok(list(folder)?.iter().filter(belongs).filter_map(|name| name.parse().ok()).collect())
}
