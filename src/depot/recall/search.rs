//! Finds the releases that hold a package or a file.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::Target;
use crate::console::{self, Result, Status, Table};
use crate::format::{BlobRef, Digest, ReleaseName, RoutePath, Snapshot, page};
use crate::parallel;
use crate::review::{also_holds, identity};
use crate::store::Store;
use crate::trust::State;

const NEAR_SHOWN: usize = 5;

#[derive(Default, Serialize)]
pub struct Search {
    pub releases: Vec<Holder>,
    /// Packages that may have been meant. It is empty if any release holds the target itself.
    pub near: BTreeSet<String>,
    /// Why some releases could not be searched.
    unread: Vec<String>,
}

#[derive(Serialize)]
pub struct Holder {
    release: ReleaseName,
    /// `active`, `kept` or `waiting`.
    state: &'static str,
    files: Vec<File>,
}

#[derive(Clone, Serialize)]
struct File {
    package: Option<String>,
    path: RoutePath,
    sha256: Digest,
}

/// What one page has.
#[derive(Default)]
struct Hits {
    files: Vec<File>,
    near: Vec<String>,
}

fn search_page(store: &Store, snapshot: &Snapshot, index: usize, target: &Target) -> Result<Hits> {
    let mut hits = Hits::default();
    for route in page::routes(&store.read_blob(snapshot.pages[index].blob)?, snapshot, index) {
        let route = route?;
        let purls = route.package.as_deref().into_iter().chain(also_holds(&route));
        if target.matches(purls, route.blobs().map(|blob| blob.sha256)) {
            hits.files.push(File { package: route.package, path: route.path, sha256: route.content.blob.sha256 });
        } else if let Some(purl) = route.package.filter(|purl| target.resembles(purl)) {
            hits.near.push(identity(&purl).into());
        }
    }
    Ok(hits)
}

impl Search {
    pub fn of(store: &Store, target: &Target) -> Result<Self> {
        let (channels, mut search) = (store.channels()?, Self::default());
        search.unread.extend(channels.damaged.iter().map(|damaged| damaged.error.to_string()));
        // Releases share most of their pages.
        let mut pages = HashMap::<BlobRef, Result<Hits>>::new();
        for (ledger, entry) in channels.sound.iter().flat_map(|ledger| ledger.held().map(move |entry| (ledger, entry)))
        {
            let (release, mut files, mut fault) = (entry.release.name(), Vec::new(), None);
            let snapshot = store.snapshot(entry.release.snapshot).unwrap_or_else(|error| {
                fault = Some(error);
                Snapshot::default()
            });
            let new =
                Vec::from_iter((0..snapshot.pages.len()).filter(|at| !pages.contains_key(&snapshot.pages[*at].blob)));
            pages.extend(parallel::map(&new, |at| {
                (snapshot.pages[*at].blob, search_page(store, &snapshot, *at, target))
            }));
            for listed in &snapshot.pages {
                match &pages[&listed.blob] {
                    Ok(hits) => files.extend_from_slice(&hits.files),
                    Err(error) => fault = Some(error.clone()),
                }
            }
            let is_waiting = entry.state == State::Waiting;
            search.unread.extend(fault.map(|error| {
                if is_waiting { format!("{release} has not all arrived") } else { format!("{release}: {error}") }
            }));
            if !files.is_empty() {
                let state = if ledger.active() == Some(entry) {
                    "active"
                } else if is_waiting {
                    "waiting"
                } else {
                    "kept"
                };
                search.releases.push(Holder { release, state, files });
            }
        }
        if search.releases.is_empty() {
            let near = BTreeSet::from_iter(pages.into_values().flatten().flat_map(|hits| hits.near));
            search.near = near.into_iter().take(NEAR_SHOWN).collect();
        }
        Ok(search)
    }

    pub fn print(&self) -> Result<()> {
        if self.releases.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(["RELEASE", "STATE", "PACKAGE", "SHA256"]);
        for Holder { release, state, files } in &self.releases {
            let files = files.iter().map(|file| (file.package.as_deref().unwrap_or(file.path.as_str()), file.sha256));
            for (package, sha256) in BTreeSet::from_iter(files) {
                table.row([release.to_string(), (*state).into(), package.into(), sha256.to_string()]);
            }
        }
        table.print()
    }

    /// Says why the list may not be all. Then the command is incomplete.
    pub fn conclude(&self, target: &Target) -> Status {
        self.unread.iter().for_each(|why| console::warn(format_args!("not all was searched: {why}")));
        if self.releases.is_empty() {
            console::note(format_args!("no release here holds {target}"));
        }
        self.near
            .iter()
            .for_each(|purl| console::warn(format_args!("{purl} is here, and is not matched; was that meant?")));
        if self.unread.is_empty() && self.near.is_empty() { Status::Done } else { Status::Incomplete }
    }
}
