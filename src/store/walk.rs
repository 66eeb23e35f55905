//! From a release down to its blobs: snapshot, pages, routes.

use std::collections::HashSet;

use super::Store;
use crate::console::{Error, Result};
use crate::format::{BlobRef, Document, Release, Route, Snapshot, page};

/// What [`Store::walk`] visits.
pub enum Step<'a> {
    /// A snapshot or a page. What lies below one that is absent or damaged stays unknown.
    Index {
        blob: BlobRef,
        present: bool,
    },
    /// A snapshot or a page that could not be read because of an I/O error. It may still be intact.
    Unreadable {
        blob: BlobRef,
        error: Error,
    },
    Route(&'a Route),
}

impl Store {
    pub fn snapshot(&self, blob: BlobRef) -> Result<Snapshot> {
        Ok(Snapshot::decode(&self.read_blob(blob)?)?)
    }

    /// Visits what the store has of a snapshot. It skips the snapshots and pages in `seen`, and adds those that it
    /// visits.
    pub fn walk(
        &self,
        blob: BlobRef,
        seen: &mut HashSet<BlobRef>,
        mut visit: impl FnMut(Step<'_>) -> Result<()>,
    ) -> Result<()> {
        let is_new = seen.insert(blob);
        if !is_new {
            return Ok(());
        }
        let Some(bytes) = self.visit_index(blob, &mut visit)? else { return Ok(()) };
        let snapshot = Snapshot::decode(&bytes)?;
        for (index, listed) in snapshot.pages.iter().enumerate() {
            let is_new = seen.insert(listed.blob);
            if !is_new {
                continue;
            }
            if let Some(bytes) = self.visit_index(listed.blob, &mut visit)? {
                page::routes(&bytes, &snapshot, index).try_for_each(|route| visit(Step::Route(&route?)))?;
            }
        }
        Ok(())
    }

    fn visit_index(&self, blob: BlobRef, mut visit: impl FnMut(Step<'_>) -> Result<()>) -> Result<Option<Vec<u8>>> {
        match self.try_read_blob(blob) {
            Ok(bytes) => visit(Step::Index { blob, present: bytes.is_some() }).map(|()| bytes),
            Err(error) => visit(Step::Unreadable { blob, error }).map(|()| None),
        }
    }

    /// Visits every blob that some releases are known to need: snapshots and pages too.
    pub fn each_listed<'a>(
        &self,
        releases: impl IntoIterator<Item = &'a Release>,
        mut visit: impl FnMut(BlobRef),
    ) -> Result<()> {
        let mut seen = HashSet::new();
        releases.into_iter().try_for_each(|release| {
            self.walk(release.snapshot, &mut seen, |step| {
                match step {
                    Step::Index { blob, .. } | Step::Unreadable { blob, .. } => visit(blob),
                    Step::Route(route) => route.blobs().for_each(&mut visit),
                }
                Ok(())
            })
        })
    }
}
