//! What the releases in some bundles would change, from their pages and the store's. It writes nothing.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use crate::console::{self, Error, Result};
use crate::format::{BlobRef, Channel, Document, Release, ReleaseName, Snapshot, page};
use crate::review::Diff;
use crate::store::Store;
use crate::trust::Ledger;

const PACKAGES_SHOWN: usize = 40;

/// Collects the indexes of the bundles that `verify` reads, to show which packages their releases would change.
pub struct Preview<'a> {
    store: &'a Store,
    /// Verified snapshots and pages that the store lacks. They are compressed, since a million routes take half a gigabyte.
    indexes: HashMap<BlobRef, Vec<u8>>,
    releases: BTreeMap<ReleaseName, BlobRef>,
}

#[derive(Serialize)]
pub struct Changes {
    release: ReleaseName,
    /// The release that is served now.
    against: Option<ReleaseName>,
    /// `None` if the snapshot itself is not at hand.
    packages: Option<Diff>,
}

fn cannot_hold(cause: std::io::Error) -> Error {
    Error::failed(format!("cannot hold a page in memory: {cause}"))
}

impl<'a> Preview<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, indexes: HashMap::new(), releases: BTreeMap::new() }
    }

    pub fn add_index(&mut self, blob: BlobRef, bytes: &[u8]) -> Result<()> {
        if !self.indexes.contains_key(&blob) && !self.store.has_blob(blob) {
            let mut packed = zstd::bulk::compress(bytes, 1).map_err(cannot_hold)?;
            packed.shrink_to_fit();
            self.indexes.insert(blob, packed);
        }
        Ok(())
    }

    pub fn add_release(&mut self, release: &Release) {
        self.releases.insert(release.name(), release.snapshot);
    }

    fn read(&self, blob: BlobRef) -> Result<Option<Vec<u8>>> {
        match self.indexes.get(&blob) {
            Some(packed) => zstd::bulk::decompress(packed, blob.size as usize).map(Some).map_err(cannot_hold),
            None => self.store.try_read_blob(blob),
        }
    }

    fn snapshot(&self, blob: BlobRef) -> Result<Option<Snapshot>> {
        Ok(self.read(blob)?.map(|bytes| Snapshot::decode(&bytes)).transpose()?)
    }

    /// Whether a snapshot's pages are at hand, and a test holds for every blob of those that `kept` does not have.
    pub fn all_blobs(&self, snapshot: BlobRef, kept: Option<BlobRef>, holds: impl Fn(BlobRef) -> bool) -> Result<bool> {
        let Some(snapshot) = self.snapshot(snapshot)? else { return Ok(false) };
        let kept = kept.and_then(|kept| self.store.snapshot(kept).ok()).unwrap_or_default();
        let kept: HashSet<_> = kept.pages.iter().map(|listed| listed.blob).collect();
        for (index, listed) in snapshot.pages.iter().enumerate().filter(|(_, listed)| !kept.contains(&listed.blob)) {
            let Some(bytes) = self.read(listed.blob)? else { return Ok(false) };
            for route in page::routes(&bytes, &snapshot, index) {
                if !route?.blobs().all(&holds) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// One for each release that could replace its channel's active one.
    pub fn changes(&self, stored: &BTreeMap<Channel, Ledger>) -> Result<Vec<Changes>> {
        let mut changes = Vec::new();
        for (name, snapshot) in &self.releases {
            let ledger = stored.get(&name.channel);
            if ledger.and_then(Ledger::guard).is_some_and(|guard| guard >= name.sequence) {
                continue;
            }
            let active = ledger.and_then(Ledger::active).map(|entry| &entry.release);
            let old = active.map_or(Ok(Some(Snapshot::default())), |active| self.snapshot(active.snapshot))?;
            let both = old.zip(self.snapshot(*snapshot)?);
            let packages =
                both.map(|(old, new)| Diff::between(&old, &new, &|page| self.read(page), &Default::default()));
            let packages = packages.transpose().map_err(|error| error.context(name))?;
            changes.push(Changes { release: name.clone(), against: active.map(Release::name), packages });
        }
        Ok(changes)
    }
}

impl Changes {
    pub fn print(&self) -> Result<()> {
        let against = self.against.as_ref().map_or("an empty channel".into(), ToString::to_string);
        let summary = self.packages.as_ref().map_or("unknown, since a snapshot is not at hand".into(), Diff::summary);
        console::print("")?;
        console::print(format_args!("{} against {against}: {summary}", self.release))?;
        self.packages.iter().try_for_each(|diff| diff.print_table(PACKAGES_SHOWN))
    }
}
