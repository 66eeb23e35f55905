//! How a file is cut into shards and blocks.
//!
//! The cut depends only on the sizes of the file and of a shard. Sends at any rate and
//! with any repair therefore name the same shards, and add up.

use std::ops::RangeInclusive;

pub const FILE_BYTES: u64 = 1 << 40;
pub const SHARD_BYTES: RangeInclusive<usize> = 464..=9124;
/// The most source shards that a block can have, and the most repair shards.
pub const WIDTH: usize = 4096;
/// How many shards are sent together. A block is a multiple of this, which at MTU 1500 aligns writes to memory pages.
pub const RUN: usize = 32;

/// One of a block's shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Source(usize),
    Repair(usize),
}

impl Slot {
    pub fn plus(self, steps: usize) -> Self {
        match self {
            Self::Source(index) => Self::Source(index + steps),
            Self::Repair(index) => Self::Repair(index + steps),
        }
    }
}

/// How one file is cut: into equal source shards, which are grouped in blocks. Each block is repaired by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Layout {
    size: u64,
    shard_bytes: usize,
    shards: u64,
    block_shards: usize,
}

impl Layout {
    pub fn new(size: u64, shard_bytes: usize) -> Option<Self> {
        if size > FILE_BYTES || !SHARD_BYTES.contains(&shard_bytes) || !shard_bytes.is_multiple_of(2) {
            return None;
        }
        // An empty file still needs a datagram to announce it.
        let shards = size.div_ceil(shard_bytes as u64).max(1);
        // Blocks of nearly equal length share a burst of loss evenly.
        let blocks = shards.div_ceil(width(shard_bytes) as u64);
        let block_shards = (shards.div_ceil(blocks) as usize).next_multiple_of(RUN);
        Some(Self { size, shard_bytes, shards, block_shards })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn shard_bytes(&self) -> usize {
        self.shard_bytes
    }

    /// Source shards in the whole file.
    pub fn shards(&self) -> u64 {
        self.shards
    }

    /// The size with the zeros that fill the last shard.
    pub fn padded_size(&self) -> u64 {
        self.shards * self.shard_bytes as u64
    }

    pub fn blocks(&self) -> usize {
        self.shards.div_ceil(self.block_shards as u64) as usize
    }

    /// Source shards in a block, which is also how many shards of any kind rebuild it.
    pub fn sources(&self, block: usize) -> usize {
        self.shards.saturating_sub(block as u64 * self.block_shards as u64).min(self.block_shards as u64) as usize
    }

    /// How many different repair shards a block has.
    pub fn repairs(&self) -> usize {
        width(self.shard_bytes)
    }

    /// Where a repair shard starts, if those of all blocks are laid end to end.
    pub fn repair_offset(&self, block: usize, index: usize) -> u64 {
        (block as u64 * self.repairs() as u64 + index as u64) * self.shard_bytes as u64
    }

    pub fn has(&self, block: usize, slot: Slot) -> bool {
        match slot {
            Slot::Source(index) => index < self.sources(block),
            Slot::Repair(index) => self.sources(block) > 0 && index < self.repairs(),
        }
    }

    /// Where a source shard starts in the file.
    pub fn offset(&self, block: usize, index: usize) -> u64 {
        (block as u64 * self.block_shards as u64 + index as u64) * self.shard_bytes as u64
    }
}

/// Jumbo shards get narrower blocks, so that a decoder stays under 20 MB ("Blocks" in `docs/diode.md`).
fn width(shard_bytes: usize) -> usize {
    const LARGEST_ORDINARY_SHARD: usize = 2048;
    const JUMBO_WIDTH: usize = 1024;
    if shard_bytes <= LARGEST_ORDINARY_SHARD { WIDTH } else { JUMBO_WIDTH }
}
