//! `sealift gc`: the store's collection, with what only the builder keeps there.

use crate::builder::fetch;
use crate::builder::pipeline::{self, locked_blobs};
use crate::console::{Result, Status};
use crate::store::Store;
use crate::store::collect::{self, Extras, Options};

pub fn run(options: &Options, store: &Store) -> Result<Status> {
    let writer = if options.dry_run { None } else { Some(store.lock()?) };
    let pinned = locked_blobs::blobs(store, writer.as_ref())?;
    collect::run(
        store,
        writer.as_ref(),
        options,
        &Extras { scratch: &[fetch::DOWNLOADS, pipeline::RENDERED], pinned },
    )?;
    Ok(Status::Done)
}
