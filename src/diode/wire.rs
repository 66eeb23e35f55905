//! Wire version 1. Every datagram describes itself, so none is special.
//!
//! ```text
//!  0  CRC-32 of 4..    4      19  file size         6
//!  4  "SLD"            3      25  block             3
//!  7  version          1      28  index             2
//!  8  send id          4      30  repair per block  2
//! 12  sequence         6      32  SHA-256 of file  32
//! 18  kind             1      64  the shard
//! ```
//!
//! Numbers are big-endian. A heartbeat is the header alone, with zeros after its kind.

use super::layout::{Layout, Slot};
use crate::format::Digest;

pub const VERSION: u8 = 1;
pub const HEADER_BYTES: usize = 64;
const MAGIC: &[u8; 3] = b"SLD";

const HEARTBEAT: u8 = 0;
const SOURCE: u8 = 1;
const REPAIR: u8 = 2;

/// Random, and shared by all passes of one sending of one file. It tells a later pass,
/// which may be ignored, from an operator who sends the file again.
pub type SendId = u32;

/// A file, as it is cut for the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId {
    pub sha256: Digest,
    pub layout: Layout,
}

/// Which shard a datagram carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: FileId,
    pub block: usize,
    pub slot: Slot,
    /// How many repair shards this pass sends for each block. It only informs advice.
    pub repair_sent: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub send: SendId,
    /// Counts the datagrams of one send, so that loss can be measured.
    pub sequence: u64,
    /// `None` in a heartbeat.
    pub place: Option<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged,
    OtherVersion(u8),
}

impl Header {
    /// Completes a datagram whose shard is already in place.
    #[cfg(any(feature = "builder", test))]
    pub fn seal(&self, datagram: &mut [u8]) {
        fn put(field: &mut [u8], number: u64) {
            field.copy_from_slice(&number.to_be_bytes()[8 - field.len()..]);
        }
        datagram[4..7].copy_from_slice(MAGIC);
        datagram[7] = VERSION;
        put(&mut datagram[8..12], self.send.into());
        put(&mut datagram[12..18], self.sequence);
        if let Some(place) = &self.place {
            let (kind, index) = match place.slot {
                Slot::Source(index) => (SOURCE, index),
                Slot::Repair(index) => (REPAIR, index),
            };
            datagram[18] = kind;
            put(&mut datagram[19..25], place.file.layout.size());
            put(&mut datagram[25..28], place.block as u64);
            put(&mut datagram[28..30], index as u64);
            put(&mut datagram[30..32], place.repair_sent.into());
            datagram[32..HEADER_BYTES].copy_from_slice(place.file.sha256.as_bytes());
        } else {
            datagram[18] = HEARTBEAT;
            datagram[19..HEADER_BYTES].fill(0);
        }
        let checksum = crc32fast::hash(&datagram[4..]);
        put(&mut datagram[..4], checksum.into());
    }

    /// Splits a datagram into its header and its shard. The place, if any, lies inside its layout.
    pub fn read(datagram: &[u8]) -> Result<(Self, &[u8]), Unreadable> {
        let (head, shard) = datagram.split_first_chunk::<HEADER_BYTES>().ok_or(Unreadable::Damaged)?;
        let number = |start: usize, end: usize| {
            let mut bytes = [0; 8];
            bytes[8 - (end - start)..].copy_from_slice(&head[start..end]);
            u64::from_be_bytes(bytes)
        };
        if head[4..7] != *MAGIC || number(0, 4) != u64::from(crc32fast::hash(&datagram[4..])) {
            return Err(Unreadable::Damaged);
        }
        if head[7] != VERSION {
            return Err(Unreadable::OtherVersion(head[7]));
        }
        let header = Self { send: number(8, 12) as SendId, sequence: number(12, 18), place: None };
        let slot = match head[18] {
            HEARTBEAT if shard.is_empty() && head[19..].iter().all(|byte| *byte == 0) => return Ok((header, shard)),
            SOURCE => Slot::Source(number(28, 30) as usize),
            REPAIR => Slot::Repair(number(28, 30) as usize),
            _ => return Err(Unreadable::Damaged),
        };
        let block = number(25, 28) as usize;
        let layout = Layout::new(number(19, 25), shard.len()).filter(|layout| layout.has(block, slot));
        let (Some(layout), Some(sha256)) = (layout, head.last_chunk()) else {
            return Err(Unreadable::Damaged);
        };
        let file = FileId { sha256: Digest::from_bytes(*sha256), layout };
        let place = Place { file, block, slot, repair_sent: number(30, 32) as u16 };
        Ok((Self { place: Some(place), ..header }, shard))
    }
}
