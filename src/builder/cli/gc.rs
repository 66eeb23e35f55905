//! `sealift gc`: the store's collection, with what only the builder keeps there.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crate::builder::fetch::{self, notes};
use crate::builder::pipeline::{self, Memo, locked_blobs, overview};
use crate::console::{IoContext, Result, Status};
use crate::store::collect::{self, Extras, Options};
use crate::store::{Store, Writer};
use crate::trust::Ledger;

/// What a library's upstream has said is dropped once it has not been asked for so long.
const CATALOG_AGE: Duration = Duration::from_secs(90 * 24 * 60 * 60);

fn entries(store: &Store, folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(store.dir().join(folder)).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Removes the work that was saved for snapshots that no release has.
fn drop_saved_work(writer: &Writer) -> Result<()> {
    let channels = writer.channels()?;
    let snapshots: HashSet<_> =
        channels.sound.iter().flat_map(Ledger::held).map(|entry| entry.release.snapshot).collect();
    Memo::keep_only(writer, &snapshots)?;
    let noted = snapshots.iter().filter_map(|snapshot| Some(overview::notes(writer, *snapshot).ok()??.to_string()));
    let noted: HashSet<_> = noted.map(|name| writer.dir().join(notes::NOTES).join(name)).collect();
    let is_old = |path: &PathBuf| {
        fs::metadata(path)
            .and_then(|file| file.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > CATALOG_AGE))
    };
    for path in entries(writer, notes::NOTES)
        .filter(|path| !noted.contains(path))
        .chain(entries(writer, fetch::CATALOGS).filter(is_old))
    {
        if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }.cannot("remove", &path)?;
    }
    Ok(())
}

pub fn run(options: &Options, store: &Store) -> Result<Status> {
    let writer = if options.dry_run { None } else { Some(store.lock()?) };
    let pinned = locked_blobs::blobs(store, writer.as_ref())?;
    // A memo vouches for its snapshot's blobs, so it must go before they do.
    writer.iter().try_for_each(drop_saved_work)?;
    collect::run(
        store,
        writer.as_ref(),
        options,
        &Extras { scratch: &[fetch::DOWNLOADS, pipeline::RENDERED], pinned },
    )?;
    writer.iter().try_for_each(drop_saved_work)?;
    Ok(Status::Done)
}
