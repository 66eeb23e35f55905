//! Blocks and inodes that are set aside, so that a full store can still revoke, forget, activate and collect.
//!
//! Each of those writes a new ledger before it removes the old one, so the reserve is sized by the largest ledger.
//! Failing to set it aside never fails a command: on a full disk, the reserve is as large as fits.

use std::fs::{self, File};
use std::io::{self, Write};

use ring::rand::{SecureRandom, SystemRandom};

use super::{LEDGERS, Writer, list};
use crate::console::Result;
use crate::format::limits;

/// A file that holds blocks.
const BLOCKS: &str = "reserve";
/// A folder of empty files.
const INODES: &str = "spare-inodes";
/// The reserve has at least this much beyond the largest ledger, and grows by as much.
const STEP_BYTES: u64 = 256 << 10;
/// A root with every signature that it may have, a ledger, and some to spare.
const SPARE_INODES: u32 = limits::SIGNATURES_ON_DOCUMENT + 16;

fn reserve_for(ledger_bytes: u64) -> u64 {
    ledger_bytes.next_multiple_of(STEP_BYTES) + STEP_BYTES
}

impl Writer {
    /// Fits the reserve to the ledgers that there are now.
    pub(super) fn keep_reserve(&self) {
        let folder = self.dir.join(LEDGERS);
        let Ok(ledgers) = list(&folder) else { return };
        let sizes = ledgers.iter().filter_map(|name| fs::metadata(folder.join(name)).ok()).map(|file| file.len());
        drop(self.resize_reserve(reserve_for(sizes.max().unwrap_or(0))));
        // Inodes come last: they may use up all that are left, and the file of blocks needs one.
        drop(self.keep_inodes());
    }

    /// Makes the reserve large enough for a ledger of this size.
    pub(super) fn grow_reserve(&self, ledger_bytes: u64) {
        if self.reserved_bytes() < reserve_for(ledger_bytes) {
            drop(self.resize_reserve(reserve_for(ledger_bytes)));
        }
    }

    fn reserved_bytes(&self) -> u64 {
        fs::metadata(self.dir.join(BLOCKS)).map_or(0, |file| file.len())
    }

    fn resize_reserve(&self, wanted: u64) -> io::Result<()> {
        let path = self.dir.join(BLOCKS);
        if self.reserved_bytes() == wanted {
            return Ok(());
        }
        let open = || File::options().create(true).append(true).open(&path);
        // One that is read-only, or another user's, is made anew.
        let mut file = match open() {
            Ok(file) => file,
            Err(_) => {
                fs::remove_file(&path)?;
                open()?
            }
        };
        let mut noise = vec![0; STEP_BYTES as usize];
        while self.reserved_bytes() < wanted {
            // Zeros would take no room on a file system that compresses.
            SystemRandom::new().fill(&mut noise).map_err(|_| io::ErrorKind::Other)?;
            file.write_all(&noise)?;
        }
        file.set_len(wanted)
    }

    fn keep_inodes(&self) -> io::Result<()> {
        let folder = self.dir.join(INODES);
        self.create_folder(&folder)?;
        let present = list(&folder).unwrap_or_default();
        for name in (0..SPARE_INODES).map(|number| number.to_string()).filter(|name| !present.contains(name)) {
            File::create(folder.join(name))?;
        }
        Ok(())
    }

    /// Makes a write that must work on a full disk, drawing on the reserve if it has to.
    pub(super) fn with_reserve(&self, write: impl Fn() -> Result<()>) -> Result<()> {
        if write().is_ok() {
            return Ok(());
        }
        let folder = self.dir.join(INODES);
        let inodes = list(&folder).unwrap_or_default();
        // Errors are ignored, since freeing only a part of the reserve may be enough.
        for path in inodes.iter().map(|name| folder.join(name)).chain([self.dir.join(BLOCKS)]) {
            drop(fs::remove_file(path));
        }
        // Some file systems hand out freed room only after a sync.
        let outcome = self.sync().and_then(|()| write());
        // Refill the reserve at once, before whatever filled the disk takes that room too.
        self.keep_reserve();
        outcome
    }
}
