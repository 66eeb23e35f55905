//! Which shards of a file are held.
//!
//! Bits are only ever set, never cleared. So if the power fails while a record is written, every bit that is set is
//! still true, and the map needs no journal.

use std::collections::{BTreeMap, BTreeSet};

use crate::diode::layout::{Layout, Slot, WIDTH};

pub(super) const RECORD_BYTES: usize = 2 * WIDTH / 8;

/// One block: a bit for each source shard, then one for each repair shard, low bit first.
#[derive(Clone)]
pub(super) struct Record(pub Box<[u8; RECORD_BYTES]>);

impl Record {
    pub fn empty() -> Self {
        Self(Box::new([0; RECORD_BYTES]))
    }

    pub fn has(&self, slot: Slot) -> bool {
        is_set(&*self.0, position(slot))
    }

    fn count(&self) -> usize {
        ones(&*self.0)
    }

    fn sources(&self) -> usize {
        ones(&self.0[..WIDTH / 8])
    }

    fn whole(sources: usize) -> Self {
        let mut record = Self::empty();
        record.0[..sources / 8].fill(u8::MAX);
        for index in sources / 8 * 8..sources {
            set(&mut *record.0, index);
        }
        record
    }
}

fn position(slot: Slot) -> usize {
    match slot {
        Slot::Source(index) => index,
        Slot::Repair(index) => WIDTH + index,
    }
}

fn is_set(bits: &[u8], position: usize) -> bool {
    bits[position / 8] & 1 << (position % 8) != 0
}

fn set(bits: &mut [u8], position: usize) {
    bits[position / 8] |= 1 << (position % 8);
}

fn ones(bits: &[u8]) -> usize {
    bits.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word).count_ones() as usize).sum()
}

/// A block that has some shards, and is not whole yet.
struct Open {
    record: Record,
    needed: usize,
}

pub(super) struct ShardMap {
    layout: Layout,
    open: BTreeMap<usize, Open>,
    /// A bit for each block whose source shards are all in place.
    whole: Vec<u8>,
    leading_whole: usize,
    unsaved: BTreeSet<usize>,
    missing: u64,
}

impl ShardMap {
    pub fn new(layout: Layout) -> Self {
        let whole = vec![0; layout.blocks().div_ceil(8)];
        Self {
            layout,
            open: BTreeMap::new(),
            whole,
            leading_whole: 0,
            unsaved: BTreeSet::new(),
            missing: layout.shards(),
        }
    }

    /// Takes in a saved record. Bits that name no shard are left out.
    pub fn restore(&mut self, block: usize, saved: &Record) {
        let sources = self.layout.sources(block);
        if saved.count() == 0 {
            return;
        }
        if saved.0 == Record::whole(sources).0 {
            self.missing -= sources as u64;
            self.set_whole(block);
        } else {
            let slots = (0..sources).map(Slot::Source).chain((0..self.layout.repairs()).map(Slot::Repair));
            for slot in slots.filter(|slot| saved.has(*slot)) {
                self.add(block, slot, 1);
            }
        }
        self.unsaved.remove(&block);
    }

    /// How many more shards, of any kind, the whole file needs.
    pub fn missing(&self) -> u64 {
        self.missing
    }

    /// How many more shards, of any kind, a block needs.
    pub fn needed(&self, block: usize) -> usize {
        match self.open.get(&block) {
            Some(open) => open.needed,
            None if is_set(&self.whole, block) => 0,
            None => self.layout.sources(block),
        }
    }

    pub fn record(&self, block: usize) -> Option<&Record> {
        self.open.get(&block).map(|open| &open.record)
    }

    pub fn open_blocks(&self) -> impl ExactSizeIterator<Item = usize> {
        self.open.keys().copied()
    }

    /// How many bytes at the start of the file are final.
    pub fn whole_bytes(&self) -> u64 {
        self.layout.offset(self.leading_whole, 0).min(self.layout.size())
    }

    pub fn is_whole(&self) -> bool {
        self.leading_whole == self.layout.blocks()
    }

    /// Notes consecutive shards that were not held, and are now written.
    pub fn add(&mut self, block: usize, first: Slot, count: usize) {
        let (sources, needed) = (self.layout.sources(block), self.needed(block));
        let count = count.min(needed);
        if count == 0 {
            return;
        }
        let open = self.open.entry(block).or_insert_with(|| Open { record: Record::empty(), needed });
        for step in 0..count {
            set(&mut *open.record.0, position(first) + step);
        }
        open.needed -= count;
        self.missing -= count as u64;
        self.unsaved.insert(block);
        if open.needed == 0 && open.record.sources() == sources {
            self.set_whole(block);
        }
    }

    pub fn set_whole(&mut self, block: usize) {
        self.open.remove(&block);
        self.unsaved.insert(block);
        set(&mut self.whole, block);
        while !self.is_whole() && is_set(&self.whole, self.leading_whole) {
            self.leading_whole += 1;
        }
    }

    /// The records that changed since the last call.
    pub fn take_unsaved(&mut self) -> Vec<(usize, Record)> {
        let blocks = std::mem::take(&mut self.unsaved).into_iter();
        let record = |block| self.record(block).cloned().unwrap_or_else(|| Record::whole(self.layout.sources(block)));
        blocks.map(|block| (block, record(block))).collect()
    }
}
