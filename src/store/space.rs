//! Disk space: what is used, and what is free.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde::Serialize;

use super::Store;
use crate::console::{Error, Result, units};
use crate::os::durable;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Usage {
    pub blobs: u64,
    pub bytes: u64,
    /// Pieces of blobs that are not whole yet.
    pub staged_bytes: u64,
    pub free_bytes: u64,
}

impl Store {
    pub fn usage(&self) -> Result<Usage> {
        let mut usage = Usage { free_bytes: durable::free_bytes(&self.dir)?, ..Usage::default() };
        self.each_blob(|blob| {
            usage.blobs += 1;
            usage.bytes += blob.size;
            Ok(())
        })?;
        let files = self.piece_files()?;
        usage.staged_bytes =
            files.iter().filter_map(|(_, path)| fs::metadata(path).ok()).map(|file| file.blocks() * 512).sum();
        Ok(usage)
    }

    /// Fails unless `bytes` more would fit.
    pub fn ensure_room(&self, bytes: u64) -> Result<()> {
        let free = durable::free_bytes(&self.dir)?;
        if bytes <= free {
            return Ok(());
        }
        Err(Error::failed(format!(
            "not enough space in {}: {} is needed and {} is free",
            self.dir.display(),
            units::bytes(bytes),
            units::bytes(free)
        ))
        .hint("free some space, with `gc --keep N` for one, then run the same command again"))
    }
}
