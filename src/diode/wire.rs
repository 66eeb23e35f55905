//! Wire version 1. Every datagram has the whole header, so any of them may be lost.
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

use std::ops::Range;

use super::layout::{Layout, Slot};
use crate::format::Digest;

pub const VERSION: u8 = 1;
pub const HEADER_BYTES: usize = 64;
const MAGIC: &[u8; 3] = b"SLD";

// The fields of the header, as drawn above and in "Wire format" of `docs/diode.md`.
const CHECKSUM_FIELD: Range<usize> = 0..4;
const MAGIC_FIELD: Range<usize> = 4..7;
const VERSION_FIELD: usize = 7;
const SEND_FIELD: Range<usize> = 8..12;
const SEQUENCE_FIELD: Range<usize> = 12..18;
const KIND_FIELD: usize = 18;
const SIZE_FIELD: Range<usize> = 19..25;
const BLOCK_FIELD: Range<usize> = 25..28;
const INDEX_FIELD: Range<usize> = 28..30;
const REPAIR_SENT_FIELD: Range<usize> = 30..32;
const SHA256_FIELD: Range<usize> = 32..HEADER_BYTES;
/// The fields that are zero in a heartbeat.
const AFTER_KIND: Range<usize> = KIND_FIELD + 1..HEADER_BYTES;

// The kinds of datagram.
const HEARTBEAT: u8 = 0;
const SOURCE: u8 = 1;
const REPAIR: u8 = 2;

/// A random id that all passes of one sending of one file share. With it the receiver can ignore later passes of a file
/// that has arrived, but accept the file when an operator sends it again.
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
    /// Writes the header and checksum of a datagram whose shard is already in place.
    #[cfg(any(feature = "builder", test))]
    pub fn write_to(&self, datagram: &mut [u8]) {
        fn put(field: &mut [u8], number: u64) {
            field.copy_from_slice(&number.to_be_bytes()[size_of::<u64>() - field.len()..]);
        }
        datagram[MAGIC_FIELD].copy_from_slice(MAGIC);
        datagram[VERSION_FIELD] = VERSION;
        put(&mut datagram[SEND_FIELD], self.send.into());
        put(&mut datagram[SEQUENCE_FIELD], self.sequence);
        if let Some(place) = &self.place {
            let (kind, index) = match place.slot {
                Slot::Source(index) => (SOURCE, index),
                Slot::Repair(index) => (REPAIR, index),
            };
            datagram[KIND_FIELD] = kind;
            put(&mut datagram[SIZE_FIELD], place.file.layout.size());
            put(&mut datagram[BLOCK_FIELD], place.block as u64);
            put(&mut datagram[INDEX_FIELD], index as u64);
            put(&mut datagram[REPAIR_SENT_FIELD], place.repair_sent.into());
            datagram[SHA256_FIELD].copy_from_slice(place.file.sha256.as_bytes());
        } else {
            datagram[KIND_FIELD] = HEARTBEAT;
            datagram[AFTER_KIND].fill(0);
        }
        let checksum = crc32fast::hash(&datagram[CHECKSUM_FIELD.end..]);
        put(&mut datagram[CHECKSUM_FIELD], checksum.into());
    }

    /// Splits a datagram into its header and its shard. The place, if any, lies inside its layout.
    pub fn read(datagram: &[u8]) -> Result<(Self, &[u8]), Unreadable> {
        let (head, shard) = datagram.split_first_chunk::<HEADER_BYTES>().ok_or(Unreadable::Damaged)?;
        let number = |field: Range<usize>| {
            let mut bytes = [0; size_of::<u64>()];
            bytes[size_of::<u64>() - field.len()..].copy_from_slice(&head[field]);
            u64::from_be_bytes(bytes)
        };
        if head[MAGIC_FIELD] != *MAGIC
            || number(CHECKSUM_FIELD) != u64::from(crc32fast::hash(&datagram[CHECKSUM_FIELD.end..]))
        {
            return Err(Unreadable::Damaged);
        }
        if head[VERSION_FIELD] != VERSION {
            return Err(Unreadable::OtherVersion(head[VERSION_FIELD]));
        }
        let header = Self { send: number(SEND_FIELD) as SendId, sequence: number(SEQUENCE_FIELD), place: None };
        let slot = match head[KIND_FIELD] {
            HEARTBEAT if shard.is_empty() && head[AFTER_KIND].iter().all(|byte| *byte == 0) => {
                return Ok((header, shard));
            }
            SOURCE => Slot::Source(number(INDEX_FIELD) as usize),
            REPAIR => Slot::Repair(number(INDEX_FIELD) as usize),
            _ => return Err(Unreadable::Damaged),
        };
        let block = number(BLOCK_FIELD) as usize;
        let layout = Layout::new(number(SIZE_FIELD), shard.len()).filter(|layout| layout.has(block, slot));
        let (Some(layout), Ok(sha256)) = (layout, head[SHA256_FIELD].try_into()) else {
            return Err(Unreadable::Damaged);
        };
        let file = FileId { sha256: Digest::from_bytes(sha256), layout };
        let place = Place { file, block, slot, repair_sent: number(REPAIR_SENT_FIELD) as u16 };
        Ok((Self { place: Some(place), ..header }, shard))
    }
}
