//! The open transfers, and the bounds on their number, memory and disk space.

use std::collections::{BTreeMap, VecDeque};
use std::io::IoSlice;
use std::sync::Arc;

use super::Limits;
use super::partial::Partial;
use super::transfer::Transfer;
use super::workers::{Done, Step, Workers};
use crate::console::{self, Error, Result, units};
use crate::diode::layout::Slot;
use crate::diode::report::TransferState;
use crate::diode::spool::{FINISHED, Spool};
use crate::diode::wire::{FileId, Place, SendId};
use crate::format::Digest;

const TRANSFERS: usize = 64;
/// Each takes a little over 1 KiB of memory, and as much again while it is saved or rebuilt.
const OPEN_BLOCKS: usize = 1 << 15;
const FINISHED_SENDS: usize = 256;
const DISK_BLOCK_BYTES: u64 = 4096;

/// Newest first.
pub(super) type Finished = VecDeque<(SendId, Digest)>;

/// The files that are arriving. Anybody on the link can open a transfer, so this bounds their number, memory and disk
/// space, and evicts stalled ones to make room.
pub(super) struct Table {
    spool: Spool,
    limits: Limits,
    pub workers: Workers,
    pub transfers: BTreeMap<FileId, Transfer>,
    /// Sends whose file has arrived. Their later passes are ignored, even once the importer has cleared it.
    pub finished: Finished,
    pub discarded: u64,
    /// Bytes that are free and not promised. Measured when needed, and kept until the next tick.
    room: Option<i128>,
}

impl Table {
    pub fn resume(spool: Spool, limits: Limits, workers: Workers) -> Result<Self> {
        let mut transfers = BTreeMap::new();
        for partial in Partial::find_all(&spool)? {
            transfers.insert(partial.id, Transfer::resume(partial, &workers)?);
        }
        // Without this list a file may arrive twice, which does no harm.
        let finished = spool.read(FINISHED).ok().flatten().unwrap_or_default();
        Ok(Self { spool, limits, workers, transfers, finished, discarded: 0, room: None })
    }

    /// Takes consecutive shards, of which the first is at `place`. An error means that they were dropped.
    pub fn accept(&mut self, send: SendId, place: &Place, shards: &mut [IoSlice]) -> Result<()> {
        let id = place.file;
        if !self.transfers.contains_key(&id) {
            self.admit(send, id)?;
        }
        let Some(transfer) = self.transfers.get_mut(&id) else { return Ok(()) };
        transfer.hear(send, place);
        if transfer.map.needed(place.block) == 0 {
            return Ok(());
        }
        if transfer.map.record(place.block).is_none() {
            self.make_room_for_block()?;
        }
        if let Slot::Repair(_) = place.slot {
            self.take_room((shards.len() * id.layout.shard_bytes()) as u64 + DISK_BLOCK_BYTES)?;
        }
        let Some(transfer) = self.transfers.get_mut(&id) else { return Ok(()) };
        transfer.store(place, shards, &self.workers)
    }

    /// Opens a transfer, unless the file is already here.
    fn admit(&mut self, send: SendId, id: FileId) -> Result<()> {
        if self.finished.contains(&(send, id.sha256)) {
            return Ok(());
        }
        if self.spool.published(id.sha256).is_file() {
            console::note(format_args!("ignoring {}, which is already in the spool", id.sha256));
            self.finish(send, id.sha256);
            return Ok(());
        }
        self.take_room(Partial::full_bytes(&id.layout))?;
        let has_place = if self.transfers.len() < TRANSFERS { true } else { self.evict() };
        if !has_place {
            // Nothing was opened, so the room that was just taken is still there.
            self.room = self.room.map(|room| room + i128::from(Partial::full_bytes(&id.layout)));
            return Err(Error::failed(format!("{TRANSFERS} files are already arriving"))
                .hint("send fewer at once; if you did not send them, find what else sends to this port"));
        }
        self.transfers.insert(id, Transfer::new(Partial::create(&self.spool, id)?));
        console::note(format_args!("receiving {} ({})", id.sha256, units::bytes(id.layout.size())));
        Ok(())
    }

    fn finish(&mut self, send: SendId, sha256: Digest) {
        self.finished.truncate(FINISHED_SENDS - 1);
        self.finished.push_front((send, sha256));
    }

    fn stalled(&self) -> impl Iterator<Item = &Transfer> {
        self.transfers.values().filter(|transfer| transfer.state() == TransferState::Stalled)
    }

    /// Discards the stalled transfer that holds the fewest shards. Returns false if none is stalled.
    fn evict(&mut self) -> bool {
        let held = |transfer: &&Transfer| transfer.partial.id.layout.shards() - transfer.map.missing();
        let Some(id) = self.stalled().min_by_key(held).map(|transfer| transfer.partial.id) else { return false };
        self.discard(id, Error::failed("it had stalled, and another file needs the room").hint("send it again"));
        true
    }

    fn make_room_for_block(&mut self) -> Result<()> {
        while self.transfers.values().map(|transfer| transfer.map.open_blocks().len()).sum::<usize>() >= OPEN_BLOCKS {
            if !self.evict() {
                return Err(Error::failed("too much is incomplete at once").hint("send with a higher --repair"));
            }
        }
        Ok(())
    }

    fn room(&mut self) -> Result<i128> {
        if let Some(room) = self.room {
            return Ok(room);
        }
        let promised: u64 = self.transfers.values().map(|transfer| transfer.partial.promised_bytes()).sum();
        Ok(*self.room.insert(self.spool.room(self.limits.spool_bytes)? - i128::from(promised)))
    }

    fn take_room(&mut self, bytes: u64) -> Result<()> {
        let needed = i128::from(bytes);
        while self.room()? < needed {
            let room = self.room()?;
            // Nothing is given up for a file that would still not fit.
            let reclaimable: u64 = self.stalled().map(|transfer| transfer.partial.claimed_bytes()).sum();
            let has_evicted = if room + i128::from(reclaimable) >= needed { self.evict() } else { false };
            if !has_evicted {
                let (bytes, room) = (units::bytes(bytes), units::bytes(room.max(0) as u64));
                return Err(Error::failed(format!("it needs {bytes}, and the spool has room for {room}"))
                    .hint("clear the spool, free some disk or raise --max-spool, and send again"));
            }
        }
        self.room = self.room.map(|room| room - needed);
        Ok(())
    }

    fn remove(&mut self, id: FileId) -> Option<Transfer> {
        let transfer = self.transfers.remove(&id)?;
        Partial::remove(&self.spool, id);
        self.room = self.room.map(|room| room + i128::from(transfer.partial.claimed_bytes()));
        Some(transfer)
    }

    fn discard(&mut self, id: FileId, why: Error) {
        console::report(&why.context(format_args!("discarded {}", id.sha256)));
        self.discarded += 1;
        self.remove(id);
    }

    /// Records the result of a worker's job, and gives the file's id if that job published it.
    pub fn record(&mut self, Done { id, partial, outcome }: Done) -> Option<FileId> {
        let transfer = self.transfers.get_mut(&id).filter(|open| Arc::as_ptr(&open.partial) == partial.as_ptr())?;
        match outcome {
            Ok(Step::Published) => {
                // The same file may also have been sent with another --mtu.
                let same = |open: &&Transfer| open.partial.id.sha256 == id.sha256 && open.map.missing() > 0;
                let others: Vec<_> = self.transfers.values().filter(same).map(|open| open.partial.id).collect();
                for attempt in others.into_iter().chain([id]) {
                    let sends = self.remove(attempt).map(|transfer| transfer.sends).unwrap_or_default();
                    for send in sends {
                        self.finish(send, id.sha256);
                    }
                }
                self.room = None;
                return Some(id);
            }
            Ok(step) => transfer.record(step),
            Err(error) => self.discard(id, error),
        }
        None
    }

    /// Starts whatever hashing and publishing has become possible.
    pub fn advance(&mut self) {
        // Files that have all arrived appear in the order in which they were sent. A small release would otherwise
        // pass a large one that is still being checked, and the depot would refuse that as a rollback.
        let arrived = self.transfers.values().filter(|open| open.state() == TransferState::Checking);
        let next = arrived.min_by_key(|open| open.opened).map(|open| open.partial.id);
        let mut failed = Vec::new();
        for (id, open) in &mut self.transfers {
            if let Err(error) = open.advance(&self.spool, &self.workers, next == Some(*id)) {
                failed.push((*id, error));
            }
        }
        for (id, error) in failed {
            self.discard(id, error);
        }
    }

    /// Expires what was abandoned, and saves the rest.
    pub fn tick(&mut self) {
        let limit = self.limits.expire;
        let expired: Vec<_> =
            self.stalled().filter(|open| open.silence() >= limit).map(|open| open.partial.id).collect();
        for id in expired {
            let why = Error::failed(format!("nothing more of it came for {}", units::duration(limit)));
            self.discard(id, why.hint("send it again; --expire sets how long the receiver waits"));
        }
        for transfer in self.transfers.values_mut() {
            transfer.save(&self.workers);
        }
        self.room = None;
    }
}
