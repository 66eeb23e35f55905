//! Pinning by fetching: for a file whose SHA-256 no input states, or that must be read while resolving.
//!
//! Each function gives every item back, in order, with its blob or with the reason why it could not be had. The outer
//! error is a fault of the store.

use std::fs::File;

use crate::builder::fetch::{Fetcher, Request, Wanted, Ways};
use crate::console::{Error, Result};
use crate::format::BlobRef;
use crate::parallel;

pub type Outcomes<T> = Vec<(T, Result<BlobRef>)>;

/// What it means when a file on this machine fails its check.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WrongCopy {
    /// Nothing, since other files have the same name.
    IsAnotherFile,
    /// It was changed, which is reported if the upstream cannot give the file either.
    IsDamaged,
}

/// Fetches each item's file. One without a checksum is taken as it is first seen.
pub fn fetch<T>(
    fetcher: &Fetcher<'_>,
    items: Vec<T>,
    describe: impl Fn(&T) -> Wanted,
    locate: impl Fn(&T) -> Result<Ways>,
) -> Result<Outcomes<T>> {
    let wanted: Vec<_> = items.iter().map(describe).collect();
    let blobs = fetcher.obtain(&wanted, |index| locate(&items[index]))?;
    Ok(items.into_iter().zip(blobs).collect())
}

/// The same for one file.
pub fn fetch_one(fetcher: &Fetcher<'_>, wanted: Wanted, request: &Request) -> Result<Result<BlobRef>> {
    let blob = fetcher.obtain(&[wanted], |_| Ok(request.clone().into()))?.pop();
    Ok(blob.unwrap_or_else(|| Err(Error::failed("it was not fetched"))))
}

/// Fetches files that an input pins by a digest that only `check` can take, such as an MD5 or a git id.
///
/// A copy on this machine is checked before it is taken into the store, and the blob is checked again whichever way it
/// came, so the SHA-256 that is pinned is always that of checked bytes.
pub fn fetch_checked<T: Sync>(
    fetcher: &Fetcher<'_>,
    items: Vec<T>,
    describe: impl Fn(&T) -> Wanted,
    locate: impl Fn(&T) -> Result<Ways>,
    check: impl Fn(&T, File) -> Result<()> + Sync,
    wrong_copy: WrongCopy,
) -> Result<Outcomes<T>> {
    let described: Vec<_> =
        items.iter().map(|item| (item, Wanted { is_checked_later: true, ..describe(item) })).collect();
    let (wanted, copy_faults): (Vec<_>, Vec<_>) =
        parallel::map(&described, |(item, wanted)| with_right_copy(wanted, |file| check(item, file)))
            .into_iter()
            .unzip();
    let fetched: Vec<_> =
        items.iter().zip(fetcher.obtain(&wanted, |index| locate(&items[index]))?).zip(copy_faults).collect();
    let blobs = fetcher.blobs();
    let checked = parallel::map(&fetched, |((item, outcome), copy_fault)| match (outcome, copy_fault) {
        (Ok(blob), _) => check(item, blobs.open(*blob)?).map(|()| *blob),
        (Err(_), Some(fault)) if wrong_copy == WrongCopy::IsDamaged => Err(fault.clone()),
        (Err(reason), _) => Err(reason.clone()),
    });
    let failed = fetched.iter().zip(&checked).filter(|(_, checked)| checked.is_err());
    let wrong: Vec<_> = failed.filter_map(|(((_, outcome), _), _)| outcome.as_ref().ok()).collect();
    fetcher.forget(|blob| wrong.contains(&&blob));
    Ok(items.into_iter().zip(checked).collect())
}

/// Leaves only the first local copy that passes, and gives the fault of the last one before it.
fn with_right_copy(wanted: &Wanted, check: impl Fn(File) -> Result<()>) -> (Wanted, Option<Error>) {
    let mut fault = None;
    // Opening a pipe would wait for ever.
    for path in wanted.local.iter().filter(|path| path.is_file()) {
        let Ok(file) = File::open(path) else { continue };
        match check(file) {
            Ok(()) => return (Wanted { local: vec![path.clone()], ..wanted.clone() }, fault),
            Err(error) => {
                tracing::debug!("{} is passed over: {error}", path.display());
                fault = Some(error.detail(path.display()));
            }
        }
    }
    (Wanted { local: Vec::new(), ..wanted.clone() }, fault)
}
