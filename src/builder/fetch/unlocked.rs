//! Downloads that no lock names yet. A run that fails leaves notes of them, so that the next need not ask again.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::console::{IoContext, Result};
use crate::format::BlobRef;
use crate::os::file::read_capped;
use crate::store::Store;

/// After this, an upstream is asked what it has now.
const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// The notes that this run has read or written.
#[derive(Default)]
pub(super) struct Unlocked(Mutex<Vec<(PathBuf, BlobRef)>>);

impl Unlocked {
    fn notes(&self) -> MutexGuard<'_, Vec<(PathBuf, BlobRef)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A note only saves work, so one that cannot be read counts as absent.
    pub fn recall(&self, download: &Path, store: &Store) -> Option<BlobRef> {
        let note = download.with_extension("blob");
        fs::metadata(&note).ok()?.modified().ok()?.elapsed().ok().filter(|age| *age < KEPT_FOR)?;
        let blob = store.find_blob(str::from_utf8(&read_capped(&note, 100).ok()??).ok()?.parse().ok()?)?;
        self.notes().push((note, blob));
        Some(blob)
    }

    pub fn note(&self, download: &Path, blob: BlobRef) -> Result<()> {
        let note = download.with_extension("blob");
        fs::write(&note, blob.sha256.to_string()).cannot("write", &note)?;
        self.notes().push((note, blob));
        Ok(())
    }

    pub fn forget(&self, is_meant: impl Fn(BlobRef) -> bool) {
        for (note, _) in self.notes().extract_if(.., |(_, blob)| is_meant(*blob)) {
            // One that stays expires, and `gc` removes it.
            drop(fs::remove_file(note));
        }
    }
}
