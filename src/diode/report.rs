//! What the receiver tells `status`. It is stored in the spool, and is part of that format.

use serde::{Deserialize, Serialize};

use crate::format::{Digest, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub last_heartbeat: Option<Time>,
    pub last_shard: Option<Time>,
    pub datagrams: Datagrams,
    /// The share of recent datagrams that were lost on the wire, from 0 to 1.
    pub loss: f64,
    /// The `--repair` that covers that loss; `None` if none does.
    pub enough_repair_percent: Option<u8>,
    pub socket_buffer_bytes: u64,
    /// Since the receiver started, like the other counts.
    pub files_published: u64,
    /// Transfers that did not match their digest, expired, or gave way to others.
    pub files_discarded: u64,
    pub transfers: Vec<TransferReport>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Datagrams {
    /// Arrived intact, not counting duplicates.
    pub received: u64,
    /// Missing by their sequence numbers, and not through overflow.
    pub lost_on_wire: u64,
    /// Dropped by this host's full socket buffer.
    pub overflowed: u64,
    /// Failed their checksum, or were not ours at all.
    pub damaged: u64,
    /// Intact, but dropped because the spool or the table of transfers was full.
    pub no_room: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TransferReport {
    pub sha256: Digest,
    pub size: u64,
    pub state: TransferState,
    pub missing_bytes: u64,
    /// For a stalled transfer, the `--repair` that would have been enough, if any would.
    pub enough_repair_percent: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TransferState {
    Receiving,
    /// Enough has arrived; it is being rebuilt, hashed and synced.
    Checking,
    /// Incomplete, and nothing more is arriving.
    Stalled,
}
