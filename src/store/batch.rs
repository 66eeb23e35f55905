//! Adding blobs: stage many, sync once, rename into place, sync again.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::background::Background;
use super::pieces::Assembly;
use super::tree::Tree;
use super::{BLOBS, STAGING, Store, Writer};
use crate::console::{IoContext, Result};
use crate::format::{BlobRef, Digest};
use crate::os::durable::{Pending, READ_ONLY, sync_if_needed};

/// Beyond either of these a batch commits by itself, which bounds memory and what a crash can lose.
const MOST_FILES: usize = 50_000;
const MOST_BYTES: u64 = 4 << 30;
/// A file takes whole blocks of this size.
pub const DISK_BLOCK: u64 = 4096;
/// The most blobs that are being assembled from pieces at once. Each holds a file open.
const MOST_ASSEMBLIES: usize = 64;
/// Small blobs wait in memory, up to this many files and bytes, and are then written in parallel.
const QUEUED_FILES: usize = 4096;
const QUEUED_BYTES: usize = 16 << 20;
/// A tree of this many files goes into the store while the batch goes on.
const LANDING_FILES: usize = 3 * QUEUED_FILES;
/// Below this many files, more threads and more folders do not help.
const FEW: usize = 64;
/// The kernel creates one file at a time in each folder, so staging uses several.
const STAGING_FOLDERS: usize = 8;

/// Adds many blobs to a store with few syncs, where a sync for each would be far too slow.
///
/// Blobs are written to `staging/`, and are sure to be under their digests only after [`Batch::commit`]. A batch
/// commits by itself when it grows large. What is not committed is removed when it is dropped.
pub struct Batch<'a> {
    writer: &'a Writer,
    staged: BTreeMap<Digest, Pending>,
    assemblies: BTreeMap<Digest, Assembly>,
    bytes: u64,
    queued: BTreeMap<Digest, Vec<u8>>,
    queued_bytes: usize,
    /// While blobs are queued, one thread writes the last queue into a tree, and another syncs and moves the last tree.
    filling: Background<Tree>,
    landing: Background<()>,
}

impl Writer {
    pub fn batch(&self) -> Batch<'_> {
        Batch {
            writer: self,
            staged: BTreeMap::new(),
            assemblies: BTreeMap::new(),
            bytes: 0,
            queued: BTreeMap::new(),
            queued_bytes: 0,
            filling: Background::NONE,
            landing: Background::NONE,
        }
    }

    /// A new file in staging, to be filled, checked, synced if need be, and given to [`Batch::add`].
    pub fn stage(&self) -> Result<(Pending, File)> {
        let (number, staging) = self.next_staging_number();
        let folder = if number < FEW { staging } else { staging.join(format!("many-{}", number % STAGING_FOLDERS)) };
        let create = || Pending::create(folder.join(number.to_string()), READ_ONLY);
        if let Ok(created) = create() {
            return Ok(created);
        }
        fs::create_dir_all(&folder).cannot("create", &folder)?;
        create()
    }

    /// A number that names nothing in staging yet, and the staging folder's path.
    fn next_staging_number(&self) -> (usize, PathBuf) {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        (NEXT.fetch_add(1, Ordering::Relaxed), self.dir.join(STAGING))
    }
}

impl Batch<'_> {
    /// Adds a file whose bytes the caller has seen to match `blob`.
    pub fn add(&mut self, blob: BlobRef, file: Pending) -> Result<()> {
        self.staged.insert(blob.sha256, file);
        self.commit_if_full(blob.size)
    }

    /// Adds bytes as a blob unless the store has them intact.
    #[cfg(feature = "builder")]
    pub fn add_bytes(&mut self, blob: BlobRef, bytes: &[u8]) -> Result<()> {
        if self.staged.contains_key(&blob.sha256)
            || self.queued.contains_key(&blob.sha256)
            || crate::os::file::read_capped(&self.writer.blob_path(blob.sha256), blob.size)
                .is_ok_and(|stored| stored.as_deref() == Some(bytes))
        {
            return Ok(());
        }
        self.add_small(blob, bytes.into())
    }

    /// Adds bytes that the caller has seen to match `blob`.
    pub fn add_small(&mut self, blob: BlobRef, bytes: Vec<u8>) -> Result<()> {
        self.queued_bytes += bytes.len();
        self.queued.insert(blob.sha256, bytes);
        if self.queued.len() >= QUEUED_FILES || self.queued_bytes >= QUEUED_BYTES {
            self.start_writing()?;
        }
        self.commit_if_full(blob.size)
    }

    fn start_writing(&mut self) -> Result<()> {
        let mut tree = self.filling.finish()?;
        if let Some(full) = tree.take_if(|tree| tree.files >= LANDING_FILES && !self.landing.is_busy()) {
            self.landing.finish()?;
            let store = Store::clone(self.writer);
            self.landing = Background::start(move || full.sync_and_move_into(&store))?;
        }
        let (tree, queued) = (tree.map_or_else(|| self.new_tree(), Ok)?, self.take_queued());
        self.filling = Background::start(move || tree.with(&queued))?;
        Ok(())
    }

    /// Writes all that is queued, and gives the tree if there is one.
    fn finish_writing(&mut self) -> Result<Option<Tree>> {
        let queued = self.take_queued();
        match self.filling.finish()? {
            Some(tree) => tree.with(&queued).map(Some),
            None if queued.len() < FEW => {
                queued.iter().try_for_each(|(digest, bytes)| self.write_alone(*digest, bytes)).map(|()| None)
            }
            None => self.new_tree()?.with(&queued).map(Some),
        }
    }

    fn take_queued(&mut self) -> Vec<(Digest, Vec<u8>)> {
        self.queued_bytes = 0;
        std::mem::take(&mut self.queued).into_iter().collect()
    }

    fn new_tree(&self) -> Result<Tree> {
        let (number, staging) = self.writer.next_staging_number();
        Tree::new(staging.join(number.to_string()))
    }

    fn write_alone(&mut self, digest: Digest, bytes: &[u8]) -> Result<()> {
        let (pending, mut file) = self.writer.stage()?;
        file.write_all(bytes).cannot("write", pending.path())?;
        sync_if_needed(&file, pending.path())?;
        self.staged.insert(digest, pending);
        Ok(())
    }

    /// Stages one piece at its offset. The blob appears once all its pieces match its digest.
    pub fn add_piece(&mut self, blob: BlobRef, index: u32, bytes: &[u8]) -> Result<()> {
        let assembly = match self.assemblies.remove(&blob.sha256) {
            Some(assembly) => assembly,
            None => Assembly::resume(self.writer, blob)?,
        };
        self.assemblies.entry(blob.sha256).or_insert(assembly).write(index, bytes)?;
        self.commit_if_full(bytes.len() as u64)
    }

    fn commit_if_full(&mut self, bytes: u64) -> Result<()> {
        self.bytes += bytes.max(DISK_BLOCK);
        let is_full =
            self.staged.len() >= MOST_FILES || self.bytes >= MOST_BYTES || self.assemblies.len() >= MOST_ASSEMBLIES;
        if is_full { self.commit() } else { Ok(()) }
    }

    pub fn commit(&mut self) -> Result<()> {
        let tree = self.finish_writing()?;
        // A tree lands only as the next is begun, so with no tree nothing is landing.
        if self.staged.is_empty() && self.assemblies.is_empty() && tree.is_none() {
            return Ok(());
        }
        let mut staged = std::mem::take(&mut self.staged);
        let assemblies = std::mem::take(&mut self.assemblies);
        self.bytes = 0;
        self.writer.sync()?;
        self.landing.finish()?;
        if let Some(tree) = tree {
            tree.move_into(self.writer)?;
        }

        // A blob with a forged piece must not keep the others from being committed, so its error is kept until the end.
        let mut outcome = Ok(());
        for (digest, assembly) in assemblies {
            match assembly.finish(self.writer) {
                Ok(whole) => staged.extend(whole.map(|file| (digest, file))),
                Err(error) => outcome = Err(error),
            }
        }
        let mut folders = vec![self.writer.dir.join(BLOBS)];
        for (digest, file) in staged {
            let path = self.writer.blob_path(digest);
            if let Some(folder) = path.parent().filter(|folder| folders.last().is_none_or(|last| last != folder)) {
                fs::create_dir_all(folder).cannot("create", folder)?;
                folders.push(folder.to_owned());
            }
            file.rename(&path)?;
        }
        folders.iter().try_for_each(|folder| sync_if_needed(&File::open(folder).cannot("sync", folder)?, folder))?;
        self.writer.sync()?;
        outcome
    }
}

#[cfg(all(test, feature = "builder"))]
mod tests {
    use super::*;

    #[test]
    fn a_large_batch_lands_whole_blobs_early_and_the_rest_when_it_commits() {
        let dir = tempfile::tempdir().unwrap();
        let writer = Store::open_builder(dir.path()).unwrap().lock().unwrap();
        let all = Vec::from_iter((0..LANDING_FILES + QUEUED_FILES).map(|number| number.to_string().into_bytes()));
        let mut batch = writer.batch();
        all.iter().for_each(|bytes| batch.add_small(BlobRef::of(bytes), bytes.clone()).unwrap());
        assert!(batch.landing.finish().unwrap().is_some());
        assert!(all[..LANDING_FILES].iter().all(|bytes| writer.is_intact(BlobRef::of(bytes))));
        batch.commit().unwrap();
        assert!(all.iter().all(|bytes| writer.is_intact(BlobRef::of(bytes))));
        assert_eq!(fs::read_dir(writer.staging_dir()).unwrap().count(), 0);
    }
}
