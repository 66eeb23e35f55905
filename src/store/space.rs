//! Disk space: what is used, and a reserve that lets a full store still forget and collect.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde::Serialize;

use super::{Store, Writer, durable, remove};
use crate::console::{Error, Result, units};
use crate::trust::Ledger;

const RESERVE: &str = "reserve";
const RESERVE_BYTES: usize = 256 << 10;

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

impl Writer {
    /// Sets the reserve aside if there is room. Without it the store works as well, until it is full.
    pub fn keep_reserve(&self) {
        let path = self.dir.join(RESERVE);
        if !path.exists() {
            drop(self.write_file(&path, &vec![0; RESERVE_BYTES]));
        }
    }

    /// Makes a small write that must work on a full disk, drawing on the reserve if it has to.
    pub(super) fn with_reserve(&self, write: impl Fn() -> Result<()>) -> Result<()> {
        write().or_else(|_| {
            remove(&self.dir.join(RESERVE))?;
            write()
        })
    }

    /// Saves a ledger that lets go of releases.
    pub fn save_shrinking_ledger(&self, ledger: &Ledger) -> Result<()> {
        self.with_reserve(|| self.save_ledger(ledger))
    }
}
