//! What a release still lacks, which decides whether it may be served.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::Store;
use crate::console::Result;
use crate::format::{BlobRef, Document, PageRef, RoutePath, Snapshot, page};
use crate::parallel;

/// Up to this many routes, every blob is looked for, since that is quick.
const ROUTES_ALWAYS_CHECKED: u64 = 20_000;

/// How much of a release is not in the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Gap {
    /// Snapshots and pages. While any is missing, the other counts are lower bounds.
    pub indexes: u64,
    pub blobs: u64,
    pub bytes: u64,
}

impl Gap {
    pub fn is_empty(&self) -> bool {
        self.indexes == 0 && self.blobs == 0
    }
}

/// A page, with everything that its snapshot states about it. Reading the page checks those statements, so a cached
/// result holds only if they are the same.
#[derive(PartialEq, Eq, Hash)]
struct PageKey {
    blob: BlobRef,
    routes: u64,
    first: RoutePath,
    next_first: Option<RoutePath>,
}

/// Measures the gaps of releases, reading a page that several share only once.
/// It remembers what was missing, so it must not outlive a change to the store's blobs.
pub struct GapFinder<'a> {
    store: &'a Store,
    /// The absent blobs that each page lists. `None` for a page that is itself absent.
    pages: HashMap<PageKey, Option<Vec<BlobRef>>>,
}

fn keys(snapshot: &Snapshot) -> Vec<PageKey> {
    let key = |(index, listed): (usize, &PageRef)| PageKey {
        blob: listed.blob,
        routes: listed.routes,
        first: listed.first.clone(),
        next_first: snapshot.pages.get(index + 1).map(|next| next.first.clone()),
    };
    snapshot.pages.iter().enumerate().map(key).collect()
}

fn listed_by(page: &[u8], snapshot: &Snapshot, index: usize) -> Result<Vec<BlobRef>> {
    let mut blobs = Vec::new();
    for route in page::routes(page, snapshot, index) {
        blobs.extend(route?.blobs());
    }
    blobs.shrink_to_fit();
    Ok(blobs)
}

impl Store {
    /// Whether every blob of a snapshot is here.
    pub fn is_whole(&self, snapshot: BlobRef) -> Result<bool> {
        GapFinder::new(self).is_whole(snapshot, None)
    }
}

impl<'a> GapFinder<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, pages: HashMap::new() }
    }

    /// `kept` is the snapshot of a complete release, if there is one: see [`Self::assume_shared_pages`].
    pub fn gap(&mut self, snapshot: BlobRef, kept: Option<BlobRef>) -> Result<Gap> {
        let Some(bytes) = self.store.try_read_blob(snapshot)? else { return Ok(Gap { indexes: 1, ..Gap::default() }) };
        self.measure(&Snapshot::decode(&bytes)?, kept)
    }

    /// Whether the gap is empty. It returns early for a release that lacks a page, or a blob that is known to be
    /// absent.
    pub fn is_whole(&mut self, snapshot: BlobRef, kept: Option<BlobRef>) -> Result<bool> {
        let Some(bytes) = self.store.try_read_blob(snapshot)? else { return Ok(false) };
        let snapshot = Snapshot::decode(&bytes)?;
        let plainly_lacks = |key: &PageKey| match self.pages.get(key) {
            Some(known) => known.as_ref().is_none_or(|absent| !absent.is_empty()),
            None => !self.store.has_blob(key.blob),
        };
        if keys(&snapshot).iter().any(plainly_lacks) {
            return Ok(false);
        }
        Ok(self.measure(&snapshot, kept)?.is_empty())
    }

    /// For a large snapshot, assumes that the pages it shares with a kept release have all their blobs, so that a small
    /// change is quick to check. It assumes nothing while `fsck` has found blobs missing.
    fn assume_shared_pages(&mut self, snapshot: &Snapshot, kept: Option<BlobRef>) {
        if snapshot.routes() <= ROUTES_ALWAYS_CHECKED || self.store.has_lost_blobs() {
            return;
        }
        let Some(kept) = kept.and_then(|kept| self.store.snapshot(kept).ok()) else { return };
        for key in keys(&kept).into_iter().filter(|key| self.store.has_blob(key.blob)) {
            self.pages.entry(key).or_insert(Some(Vec::new()));
        }
    }

    fn measure(&mut self, snapshot: &Snapshot, kept: Option<BlobRef>) -> Result<Gap> {
        self.assume_shared_pages(snapshot, kept);
        self.read_new_pages(snapshot)?;
        let (mut gap, mut absent) = (Gap::default(), HashSet::new());
        for key in keys(snapshot) {
            match self.pages.get(&key).and_then(Option::as_ref) {
                Some(blobs) => absent.extend(blobs.iter().copied()),
                None => gap.indexes += 1,
            }
        }
        gap.blobs = absent.len() as u64;
        gap.bytes = absent.iter().fold(0, |sum, blob| sum.saturating_add(blob.size - self.store.staged_bytes(*blob)));
        Ok(gap)
    }

    fn read_new_pages(&mut self, snapshot: &Snapshot) -> Result<()> {
        let new: Vec<_> =
            keys(snapshot).into_iter().enumerate().filter(|(_, key)| !self.pages.contains_key(key)).collect();
        let listings = parallel::map(&new, |(index, key)| {
            self.store.try_read_blob(key.blob)?.map(|bytes| listed_by(&bytes, snapshot, *index)).transpose()
        });
        let listings = listings.into_iter().collect::<Result<Vec<_>>>()?;
        // All at once, which lets the store look for them in the order of its folders.
        let absent = self.store.absent(listings.iter().flatten().flatten().copied().collect());
        for ((_, key), listing) in new.into_iter().zip(listings) {
            let only_absent =
                |blobs: Vec<_>| blobs.iter().copied().filter(|blob| absent.binary_search(blob).is_ok()).collect();
            self.pages.insert(key, listing.map(only_absent));
        }
        Ok(())
    }
}
