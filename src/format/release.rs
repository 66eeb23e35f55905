//! The release: the statement that is signed.

use serde::{Deserialize, Serialize};

use super::{BlobRef, Channel, Digest, Document, FormatError, ReleaseName, Sequence, Time, ensure, limits};

/// The signed statement that a snapshot is number `sequence` of a channel.
///
/// It is the only document below the root that has signatures. Everything else is trusted because a chain of digests
/// leads to it from `snapshot`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    /// The site's id, which is the digest of its root 1. It keeps the release from counting at another site.
    pub site: Digest,
    pub channel: Channel,
    pub sequence: Sequence,
    pub created: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Time>,
    pub snapshot: BlobRef,
}

impl Release {
    pub fn name(&self) -> ReleaseName {
        ReleaseName { channel: self.channel.clone(), sequence: self.sequence }
    }

    /// The expiry, if it has come.
    pub fn expired(&self, now: Time) -> Option<Time> {
        self.expires.filter(|expiry| *expiry <= now)
    }
}

impl Document for Release {
    const KIND: &'static str = "release";
    const FORMAT: u64 = 1;
    const MAX_BYTES: u64 = limits::RELEASE_BYTES;

    fn check(&self) -> Result<(), FormatError> {
        ensure!(self.expired(self.created).is_none(), "the release expires no later than it was created");
        ensure!(
            self.snapshot.size <= limits::SNAPSHOT_BYTES,
            "the release's snapshot is over the limit of {} bytes",
            limits::SNAPSHOT_BYTES
        );
        Ok(())
    }
}
