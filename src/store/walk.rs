//! From a release down to its blobs: snapshot, pages, routes.

use std::collections::HashSet;

use serde::Serialize;

use super::Store;
use crate::console::Result;
use crate::format::{BlobRef, Document, Release, Route, Snapshot, page};
use crate::parallel;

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
        let shared: HashSet<_> = shared.pages.iter().map(|page| page.blob).collect();
        let Some(bytes) = self.try_read_blob(snapshot)? else { return Ok(Gap { indexes: 1, ..Gap::default() }) };
        let snapshot = Snapshot::decode(&bytes)?;
        let by_page = parallel::map(&Vec::from_iter(snapshot.pages.iter().enumerate()), |(index, listed)| {
            if shared.contains(&listed.blob) && self.has_blob(listed.blob) {
                return Ok(Some(Vec::new()));
            }
            self.try_read_blob(listed.blob)?.map(|bytes| listed_by(&bytes, &snapshot, *index)).transpose()
        });
        let (mut gap, mut needed) = (Gap::default(), Vec::new());
        for listed in by_page {
            match listed? {
                Some(blobs) => needed.extend(blobs),
                None => gap.indexes += 1,
            }
        }
        let missing = self.absent(needed);
        gap.blobs = missing.len() as u64;
        gap.bytes = missing.iter().fold(0, |sum, blob| sum.saturating_add(blob.size - self.staged_bytes(*blob)));
        Ok(gap)
    }
}

fn listed_by(page: &[u8], snapshot: &Snapshot, index: usize) -> Result<Vec<BlobRef>> {
    let mut blobs = Vec::new();
    for route in page::routes(page, snapshot, index) {
        blobs.extend(route?.blobs());
    }
    blobs.shrink_to_fit();
    Ok(blobs)
}
