//! From a release down to its blobs: snapshot, pages, routes.

use std::collections::HashSet;

use serde::Serialize;

use super::Store;
use crate::console::Result;
use crate::format::{BlobRef, Document, Release, Route, Snapshot, page};

/// Something that a walk comes upon.
pub enum Step<'a> {
    /// A snapshot or a page. What lies below one that is absent or damaged stays unknown.
    Index {
        blob: BlobRef,
        present: bool,
    },
    Route(&'a Route),
}

/// What a release still lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Gap {
    /// Snapshots and pages. While any is missing, the other counts are lower bounds.
    pub indexes: u64,
    pub blobs: u64,
    pub bytes: u64,
}

impl Gap {
    pub fn is_closed(&self) -> bool {
        self.indexes == 0 && self.blobs == 0
    }
}

impl Store {
    pub fn snapshot(&self, blob: BlobRef) -> Result<Snapshot> {
        Ok(Snapshot::decode(&self.read_blob(blob)?)?)
    }

    /// Visits what is here of a snapshot, except the indexes in `seen`, to which it adds.
    pub fn walk(
        &self,
        blob: BlobRef,
        seen: &mut HashSet<BlobRef>,
        mut visit: impl FnMut(Step<'_>) -> Result<()>,
    ) -> Result<()> {
        if !seen.insert(blob) {
            return Ok(());
        }
        let bytes = self.try_read_blob(blob)?;
        visit(Step::Index { blob, present: bytes.is_some() })?;
        let Some(bytes) = bytes else { return Ok(()) };
        let snapshot = Snapshot::decode(&bytes)?;
        for (index, listed) in snapshot.pages.iter().enumerate().filter(|(_, listed)| seen.insert(listed.blob)) {
            let bytes = self.try_read_blob(listed.blob)?;
            visit(Step::Index { blob: listed.blob, present: bytes.is_some() })?;
            if let Some(bytes) = bytes {
                page::routes(&bytes, &snapshot, index).try_for_each(|route| visit(Step::Route(&route?)))?;
            }
        }
        Ok(())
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
                    Step::Index { blob, .. } => visit(blob),
                    Step::Route(route) => route.blobs().for_each(&mut visit),
                }
                Ok(())
            })
        })
    }

    /// Measures what a snapshot lacks. Pages that it shares with `complete` are not read, so
    /// a small change to a large snapshot costs little.
    pub fn gap(&self, snapshot: BlobRef, complete: Option<BlobRef>) -> Result<Gap> {
        let shared = complete.and_then(|complete| self.snapshot(complete).ok()).unwrap_or_default();
        let mut seen = shared.pages.iter().map(|page| page.blob).filter(|page| self.has_blob(*page)).collect();
        let mut gap = Gap::default();
        let mut missing = HashSet::new();
        self.walk(snapshot, &mut seen, |step| {
            match step {
                Step::Index { present, .. } => gap.indexes += u64::from(!present),
                Step::Route(route) => {
                    for blob in route.blobs().filter(|blob| !self.has_blob(*blob) && missing.insert(*blob)) {
                        gap.blobs += 1;
                        gap.bytes = gap.bytes.saturating_add(blob.size - self.staged_bytes(blob));
                    }
                }
            }
            Ok(())
        })?;
        Ok(gap)
    }
}
