//! The release before the one that is being built.
//!
//! A delta and the summary each search all its pages. So those are sketched while the new snapshot is made, which leaves a
//! core idle for much of its time.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::console::Result;
use crate::format::sketch::Sketches;
use crate::format::{Release, Snapshot};
use crate::store::Store;
use crate::{parallel, review};

pub struct Earlier {
    pub release: Release,
    /// Damage is reported by whoever needs it.
    pub snapshot: Result<Snapshot>,
}

/// Does `work`, and reads as much of the release as it can meanwhile.
pub fn read_beside<T>(
    store: &Store,
    release: Option<Release>,
    work: impl FnOnce() -> T,
) -> (T, Option<Earlier>, Sketches) {
    let (is_done, mut sketches) = (AtomicBool::new(false), Sketches::default());
    let read = |release: Release| {
        let snapshot = store.snapshot(release.snapshot);
        for listed in snapshot.iter().flat_map(|all| &all.pages).take_while(|_| !is_done.load(Ordering::Relaxed)) {
            if let Ok(Ok(text)) = store.read_blob(listed.blob).map(String::from_utf8) {
                sketches.0.insert(listed.blob, review::sketch(&text));
            }
        }
        Earlier { release, snapshot }
    };
    let work = || {
        let done = work();
        is_done.store(true, Ordering::Relaxed);
        done
    };
    let (done, earlier) = parallel::join(work, || release.map(read));
    (done, earlier, sketches)
}
