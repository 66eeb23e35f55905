//! Keeps downloads from filling the disk.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use url::Url;

use super::status::shown;
use crate::console::{Error, Result, units};
use crate::format::limits;
use crate::os::durable;

/// The limit on a body whose length nobody has stated.
const UNSTATED_BYTES: u64 = 16 << 30;
const BETWEEN_CHECKS: u64 = 1 << 20;

/// What all such bodies have taken so far.
#[derive(Default)]
pub(super) struct Room(AtomicU64);

/// One body's share.
pub(super) struct Share<'a> {
    room: &'a Room,
    url: &'a Url,
    file: &'a Path,
    is_stated: bool,
    taken: u64,
}

impl Room {
    /// `stated` is how many more bytes are to come.
    pub fn share<'a>(&'a self, url: &'a Url, file: &'a Path, stated: Option<u64>) -> Result<Share<'a>> {
        if let Some(length) = stated.filter(|length| *length > BETWEEN_CHECKS) {
            let room = durable::free_bytes(file)?.min(limits::BLOB_BYTES);
            if length > room {
                let (length, room) = (units::bytes(length), units::bytes(room));
                return Err(Error::failed(format!("{} has {length}, and the store has room for {room}", shown(url)))
                    .hint("free some space, with `gc --keep N` for one, then run the same command again"));
            }
        }
        Ok(Share { room: self, url, file, is_stated: stated.is_some(), taken: 0 })
    }
}

impl Share<'_> {
    /// Fails once the bodies of unstated length have taken half of what was free.
    pub fn take(&mut self, bytes: usize) -> Result<()> {
        if self.is_stated {
            return Ok(());
        }
        let (before, bytes) = (self.taken, bytes as u64);
        self.taken += bytes;
        let by_all = self.room.0.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let is_due = self.taken / BETWEEN_CHECKS > before / BETWEEN_CHECKS;
        if is_due && (self.taken > UNSTATED_BYTES || by_all > durable::free_bytes(self.file)?) {
            let taken = units::bytes(self.taken);
            return Err(Error::failed(format!(
                "{} states no length, and has not ended after {taken}",
                shown(self.url)
            ))
            .hint(format_args!(
                "such a file may take {}, or half of the free space; download a larger one into a `from` folder",
                units::bytes(UNSTATED_BYTES)
            )));
        }
        Ok(())
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.room.0.fetch_sub(self.taken, Ordering::Relaxed);
    }
}
