//! One file on its way in: store, rebuild, hash, publish.

use std::io::IoSlice;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::map::ShardMap;
use super::partial::Partial;
use super::workers::{Step, Workers};
use crate::console::{Error, Result};
use crate::diode::advice;
use crate::diode::report::{TransferReport, TransferState};
use crate::diode::spool::Spool;
use crate::diode::wire::{Place, SendId};
use crate::format::Hasher;

/// After this much silence an incomplete transfer is reported, and may give way to another.
const STALL: Duration = Duration::from_secs(3);
/// One hashing job, so that a long file does not keep the others from being hashed.
const HASH_STEP_BYTES: u64 = 256 << 20;
const SENDS: usize = 16;

enum Check {
    /// No hashing job is running. The hasher has covered the start of the file.
    Waiting(Hasher),
    Hashing,
    Publishing,
}

pub(super) struct Transfer {
    pub partial: Arc<Partial>,
    pub map: ShardMap,
    /// The latest sends that have been heard.
    pub sends: Vec<SendId>,
    pub opened: Instant,
    heard: Instant,
    repair_sent: Option<u16>,
    check: Check,
    saving: bool,
}

impl Transfer {
    pub fn new(partial: Partial) -> Self {
        let (map, check) = (ShardMap::new(partial.id.layout), Check::Waiting(Hasher::default()));
        let (partial, heard) = (Arc::new(partial), Instant::now());
        Self { partial, map, sends: Vec::new(), opened: heard, heard, repair_sent: None, check, saving: false }
    }

    pub fn resume(partial: Partial, workers: &Workers) -> Result<Self> {
        let (map, age) = partial.load()?;
        let fresh = Self::new(partial);
        let transfer = Self { map, heard: fresh.heard.checked_sub(age).unwrap_or(fresh.heard), ..fresh };
        for block in transfer.map.open_blocks() {
            transfer.rebuild_if_ready(block, workers);
        }
        Ok(transfer)
    }

    pub fn hear(&mut self, send: SendId, place: &Place) {
        (self.heard, self.repair_sent) = (Instant::now(), Some(place.repair_sent));
        // A send that is first heard while the file is being published is not counted as finished: the importer may
        // have cleared the file already, and the operator may be sending it again.
        if !self.sends.contains(&send) && !matches!(self.check, Check::Publishing) {
            self.sends.truncate(SENDS - 1);
            self.sends.insert(0, send);
        }
    }

    /// Writes those of some consecutive shards that are of use. The first is at `place`.
    pub fn store(&mut self, place: &Place, shards: &mut [IoSlice], workers: &Workers) -> Result<()> {
        let Place { block, slot, .. } = *place;
        let mut start = 0;
        while start < shards.len()
            && let needed @ 1.. = self.map.needed(block)
        {
            let held = self.map.record(block);
            let is_new = |step: &usize| held.is_none_or(|held| !held.has(slot.plus(*step)));
            let count = (start..shards.len()).take(needed).take_while(is_new).count();
            if count > 0 {
                self.partial.write(block, slot.plus(start), &mut shards[start..start + count])?;
                self.map.add(block, slot.plus(start), count);
                self.rebuild_if_ready(block, workers);
            }
            start += count.max(1);
        }
        Ok(())
    }

    fn rebuild_if_ready(&self, block: usize, workers: &Workers) {
        if self.map.needed(block) == 0
            && let Some(held) = self.map.record(block).cloned()
        {
            workers.rebuild.step(&self.partial, move |partial, decoder| {
                partial.rebuild(decoder, block, &held).map(|()| Step::Rebuilt(block))
            });
        }
    }

    pub fn record(&mut self, step: Step) {
        match step {
            Step::Rebuilt(block) => self.map.set_whole(block),
            Step::Hashed(hasher) => self.check = Check::Waiting(hasher),
            Step::Saved => self.saving = false,
            Step::Published => {}
        }
    }

    /// Hashes what has become whole, and publishes the file once all of it matches and it `is_next`.
    pub fn advance(&mut self, spool: &Spool, workers: &Workers, is_next: bool) -> Result<()> {
        let Check::Waiting(hasher) = &self.check else {
            return Ok(());
        };
        let range = hasher.size()..self.map.whole_bytes().min(hasher.size() + HASH_STEP_BYTES);
        if !range.is_empty() {
            let mut hasher = hasher.clone();
            self.check = Check::Hashing;
            workers
                .hash
                .step(&self.partial, |partial, ()| partial.hash(&mut hasher, range).map(|()| Step::Hashed(hasher)));
        } else if self.map.is_whole() && !self.saving && is_next {
            // No other job is running now, so no failure can remove the files under the rename.
            if hasher.clone().finish().sha256 != self.partial.id.sha256 {
                return Err(Error::failed("what arrived does not match its SHA-256").hint(
                    "send it again; if this goes on, something else is sending to this port, or the disk is failing",
                ));
            }
            let spool = spool.clone();
            self.check = Check::Publishing;
            workers.sync.step(&self.partial, move |partial, ()| partial.publish(&spool).map(|()| Step::Published));
        }
        Ok(())
    }

    /// Syncs recent shards, and saves the map that names them. This also spreads the final sync over the transfer.
    pub fn save(&mut self, workers: &Workers) {
        if self.is_syncing() {
            return;
        }
        let records = self.map.take_unsaved();
        if !records.is_empty() {
            self.saving = true;
            workers.sync.step(&self.partial, move |partial, ()| partial.save(&records).map(|()| Step::Saved));
        }
    }

    pub fn is_syncing(&self) -> bool {
        self.saving || matches!(self.check, Check::Publishing)
    }

    pub fn silence(&self) -> Duration {
        self.heard.elapsed()
    }

    pub fn state(&self) -> TransferState {
        match self.map.missing() {
            0 => TransferState::Checking,
            _ if self.silence() >= STALL => TransferState::Stalled,
            _ => TransferState::Receiving,
        }
    }

    pub fn report(&self, link_loss: f64) -> TransferReport {
        let (id, state) = (self.partial.id, self.state());
        let size = id.layout.size();
        let missing_bytes = (self.map.missing() * id.layout.shard_bytes() as u64).min(size);
        let loss = if state == TransferState::Stalled { self.worst_loss() } else { None };
        let enough_repair_percent = loss.and_then(|loss| advice::repair_for(loss.max(link_loss)));
        TransferReport { sha256: id.sha256, size, state, missing_bytes, enough_repair_percent }
    }

    /// The share of one pass that the worst block lacks. Bursts make it more than the link's loss.
    fn worst_loss(&self) -> Option<f64> {
        let (layout, repair) = (self.partial.id.layout, usize::from(self.repair_sent?));
        let loss = |block| match self.map.needed(block) {
            0 => 0.0,
            needed => (needed + repair) as f64 / (layout.sources(block) + repair) as f64,
        };
        // Stopping at a block that has nothing keeps this quick for a forged size.
        (0..layout.blocks()).map(loss).try_fold(0.0, |worst, loss| (loss < 1.0).then(|| loss.max(worst)))
    }
}
