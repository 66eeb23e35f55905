//! The three files of an open transfer, all named `<sha256>-<size>-<shard bytes>`.
//!
//! `.data` has source shards at their final offsets, `.repair` has repair shards, and
//! `.map` says which. Shards are synced before the map names them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::map::{RECORD_BYTES, Record, ShardMap};
use crate::console::{IoContext, Result};
use crate::diode::coding::Decoder;
use crate::diode::layout::{Layout, Slot};
use crate::diode::spool::{Spool, cannot_write};
use crate::diode::wire::FileId;
use crate::format::Hasher;

const HASH_CHUNK_BYTES: usize = 256 << 10;

struct Part {
    path: PathBuf,
    file: File,
}

impl Part {
    fn disk_bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.blocks() * 512)
    }

    /// What was never written reads as zeros.
    fn read(&self, mut offset: u64, mut buffer: &mut [u8]) -> Result<()> {
        while let length @ 1.. = self.file.read_at(buffer, offset).cannot("read", &self.path)? {
            buffer = &mut buffer[length..];
            offset += length as u64;
            if buffer.is_empty() {
                break;
            }
        }
        buffer.fill(0);
        Ok(())
    }

    fn write(&self, mut offset: u64, mut pieces: &mut [IoSlice]) -> Result<()> {
        while !pieces.is_empty() {
            let length = rustix::io::pwritev(&self.file, pieces, offset)
                .map_err(|cause| cannot_write(&self.path, &cause.into()))?;
            IoSlice::advance_slices(&mut pieces, length);
            offset += length as u64;
        }
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        self.file.sync_data().cannot("sync", &self.path)
    }
}

pub(super) struct Partial {
    pub id: FileId,
    data: Part,
    repair: Part,
    map: Part,
}

impl Partial {
    pub fn create(spool: &Spool, id: FileId) -> Result<Self> {
        // New files every time: a job of an earlier attempt may still be writing to the old ones.
        Self::remove(spool, id);
        let opened = Self::open(spool, id, true);
        if opened.is_err() {
            Self::remove(spool, id);
        }
        opened
    }

    /// The transfers that an earlier run left. One that lacks a file was being made or removed.
    pub fn find_all(spool: &Spool) -> Result<Vec<Self>> {
        let folder = spool.partials();
        let entries = fs::read_dir(&folder).cannot("list", &folder)?.flatten();
        let ids: BTreeSet<_> = entries.filter_map(|entry| parse_name(&entry.path())).collect();
        let mut found = Vec::new();
        for id in ids {
            if paths(spool, id).iter().all(|path| path.exists()) {
                found.push(Self::open(spool, id, false)?);
            } else {
                Self::remove(spool, id);
            }
        }
        Ok(found)
    }

    fn open(spool: &Spool, id: FileId, new: bool) -> Result<Self> {
        let [map, repair, data] = paths(spool, id).map(|path| -> Result<Part> {
            let file = File::options().read(true).write(true).create_new(new).open(&path).cannot("open", &path)?;
            Ok(Part { path, file })
        });
        Ok(Self { id, data: data?, repair: repair?, map: map? })
    }

    pub fn remove(spool: &Spool, id: FileId) {
        // A file that cannot be removed is reported when its name is next needed.
        for path in paths(spool, id) {
            drop(fs::remove_file(path));
        }
    }

    /// The saved map, and its age.
    pub fn load(&self) -> Result<(ShardMap, Duration)> {
        let metadata = self.map.file.metadata().cannot("read", &self.map.path)?;
        let (mut map, mut record) = (ShardMap::new(self.id.layout), Record::empty());
        for block in 0..self.id.layout.blocks().min(metadata.len() as usize / RECORD_BYTES) {
            self.map.read((block * RECORD_BYTES) as u64, &mut *record.0)?;
            map.restore(block, &record);
        }
        Ok((map, metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()))
    }

    pub fn save(&self, records: &[(usize, Record)]) -> Result<()> {
        self.data.sync()?;
        self.repair.sync()?;
        let write = |(block, record): &(usize, Record)| {
            self.map.write((block * RECORD_BYTES) as u64, &mut [IoSlice::new(&*record.0)])
        };
        records.iter().try_for_each(write)
    }

    /// The space that a transfer takes once whole, repair shards aside.
    pub fn full_bytes(layout: &Layout) -> u64 {
        layout.padded_size() + (layout.blocks() * RECORD_BYTES) as u64
    }

    /// The part of that space which is not yet in use.
    pub fn promised_bytes(&self) -> u64 {
        Self::full_bytes(&self.id.layout).saturating_sub(self.data.disk_bytes() + self.map.disk_bytes())
    }

    /// The room that removing it would make.
    pub fn claimed_bytes(&self) -> u64 {
        Self::full_bytes(&self.id.layout) + self.repair.disk_bytes()
    }

    fn locate(&self, block: usize, slot: Slot) -> (&Part, u64) {
        match slot {
            Slot::Source(index) => (&self.data, self.id.layout.offset(block, index)),
            Slot::Repair(index) => (&self.repair, self.id.layout.repair_offset(block, index)),
        }
    }

    pub fn write(&self, block: usize, first: Slot, shards: &mut [IoSlice]) -> Result<()> {
        let (part, offset) = self.locate(block, first);
        part.write(offset, shards)
    }

    /// Computes and writes a block's missing source shards.
    pub fn rebuild(&self, decoder: &mut Decoder, block: usize, held: &Record) -> Result<()> {
        let read = |first, shards: &mut [u8]| {
            let (part, offset) = self.locate(block, first);
            part.read(offset, shards)
        };
        let write = |index, shards: &[u8]| self.write(block, Slot::Source(index), &mut [IoSlice::new(shards)]);
        decoder.decode(&self.id.layout, block, |slot| held.has(slot), read, write)
    }

    /// Hashes what is read back from the file, so that the digest covers exactly what will be published.
    pub fn hash(&self, hasher: &mut Hasher, range: Range<u64>) -> Result<()> {
        let mut buffer = vec![0; HASH_CHUNK_BYTES];
        for offset in range.clone().step_by(HASH_CHUNK_BYTES) {
            let chunk = &mut buffer[..(range.end - offset).min(HASH_CHUNK_BYTES as u64) as usize];
            self.data.read(offset, chunk)?;
            hasher.update(chunk);
        }
        Ok(())
    }

    pub fn publish(&self, spool: &Spool) -> Result<()> {
        let path = spool.published(self.id.sha256);
        let publish = || -> io::Result<()> {
            self.data.file.set_len(self.id.layout.size())?;
            self.data.file.sync_all()?;
            crate::os::durable::move_file(&self.data.path, &path)?;
            File::open(spool.dir())?.sync_all()
        };
        publish().map_err(|cause| cannot_write(&path, &cause))
    }
}

/// The map is first, so it is removed first, and never outlives the shards that it names.
fn paths(spool: &Spool, FileId { sha256, layout }: FileId) -> [PathBuf; 3] {
    let stem = format!("{sha256}-{}-{}", layout.size(), layout.shard_bytes());
    ["map", "repair", "data"].map(|kind| spool.partials().join(format!("{stem}.{kind}")))
}

fn parse_name(path: &Path) -> Option<FileId> {
    let (sha256, sizes) = path.file_stem()?.to_str()?.split_once('-')?;
    let (size, shard_bytes) = sizes.split_once('-')?;
    Some(FileId { sha256: sha256.parse().ok()?, layout: Layout::new(size.parse().ok()?, shard_bytes.parse().ok()?)? })
}
