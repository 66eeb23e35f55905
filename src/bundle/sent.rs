//! What a pack may leave out, because the depot has it or will get it in another bundle.

use std::collections::HashSet;

use super::Pack;
use crate::format::sketch::{Mark, Sketches};
use crate::format::{BlobRef, PageRef, Release, ReleaseName, Sequence, page};
use crate::os::file::read_capped;
use crate::parallel;
use crate::store::Store;

/// How many pages a thread reads at a time.
const RUN: usize = 64;

#[derive(Default)]
pub struct Sent {
    /// What earlier packs of this command carry. An index is there with all that it lists.
    pub(super) indexes: HashSet<BlobRef>,
    pub(super) blobs: HashSet<BlobRef>,
    /// Each base's snapshot, and whether its files are in this store.
    snapshots: Vec<(BlobRef, bool)>,
    bases: Vec<ReleaseName>,
    has_packs: bool,
    /// They only save reading.
    pub sketches: Sketches,
}

/// Takes out of `blobs` those that some pages list. A page that is absent or damaged lists none.
pub(super) fn remove_listed(store: &Store, pages: &[BlobRef], sketches: &Sketches, blobs: &mut HashSet<BlobRef>) {
    if blobs.is_empty() {
        return;
    }
    let marks = if sketches.0.is_empty() {
        HashSet::new()
    } else {
        blobs.iter().map(|blob| Mark::of(blob.sha256.as_bytes())).collect()
    };
    let listed_on = |page: &BlobRef| {
        sketches.may_have(*page, &marks).then_some(())?;
        let bytes = read_capped(&store.blob_path(page.sha256), page.size).ok()??;
        let found = Vec::from_iter(page::skim_blobs(&bytes).filter(|blob| blobs.contains(blob)));
        // Most pages list none, and then need no check.
        (found.is_empty() || BlobRef::of(&bytes) == *page).then_some(found)
    };
    let find = |run: &&[BlobRef]| Vec::from_iter(run.iter().filter_map(listed_on).flatten());
    for blob in parallel::map(&Vec::from_iter(pages.chunks(RUN)), find).into_iter().flatten() {
        blobs.remove(&blob);
    }
}

impl Sent {
    pub fn add_base(&mut self, base: &Release, has_files: bool) {
        if !self.bases.contains(&base.name()) {
            self.bases.push(base.name());
            self.snapshots.push((base.snapshot, has_files));
        }
    }

    /// The snapshots of the bases of which this store has only the index.
    pub fn partial_bases(&self) -> impl Iterator<Item = BlobRef> {
        self.snapshots.iter().filter(|(_, has_files)| !has_files).map(|(snapshot, _)| *snapshot)
    }

    pub(super) fn has_snapshot(&self, snapshot: BlobRef) -> bool {
        self.indexes.contains(&snapshot) || self.snapshots.iter().any(|(own, _)| *own == snapshot)
    }

    /// The pages of all the bases.
    pub(super) fn pages(&self, store: &Store) -> HashSet<BlobRef> {
        let snapshots = self.snapshots.iter().filter_map(|(snapshot, _)| store.snapshot(*snapshot).ok());
        snapshots.flat_map(|snapshot| snapshot.pages).map(|PageRef { blob, .. }| blob).collect()
    }

    /// For a pack that has been written, and goes across with the later ones.
    pub fn add_pack(&mut self, pack: &Pack) {
        self.has_packs = true;
        for contents in pack.parts.iter().map(|part| &part.contents) {
            self.indexes.extend(contents.snapshot.iter().chain(&contents.pages));
            self.blobs.extend(contents.blobs.iter().chain(contents.pieces.iter().map(|(blob, _)| blob)));
        }
    }

    /// The base in the release's own channel, which is the only kind that a label can name.
    pub fn own_base(&self, release: &ReleaseName) -> Option<Sequence> {
        self.bases.iter().filter(|base| base.channel == release.channel).map(|base| base.sequence).max()
    }

    pub fn other_bases(&self, release: &ReleaseName) -> Vec<&ReleaseName> {
        let own = self.own_base(release);
        self.bases.iter().filter(|base| base.channel != release.channel || Some(base.sequence) != own).collect()
    }

    /// What a file's name says about the rest that it needs.
    pub(super) fn name_part(&self, release: &ReleaseName) -> String {
        match (self.other_bases(release).as_slice(), self.has_packs) {
            ([], false) => String::new(),
            ([only], false) => format!(".since-{only}"),
            _ => ".shared".into(),
        }
    }
}
