//! A bundle whose release does not count, read only for blobs that other releases list.
//!
//! Its signer may be a key that is no longer trusted, so nothing in it is parsed: a member is
//! read only if a trusted release gives its digest and size, and the rest are passed over.

use std::collections::HashMap;
use std::io::Read;

use super::archive::{Archive, Header};
use super::head::out_of_place;
use super::payload;
use crate::console::Result;
use crate::format::{BlobRef, Digest, Member, Payload, Release};
use crate::store::Store;

/// The last step of reading a bundle whose release was not admitted, such as an old one that is the base of a waiting
/// delta. It yields only members that a kept or waiting release lists and the store lacks.
pub struct Salvage<R> {
    archive: Archive<R>,
    /// The level of the last member. Each level that is stored can reveal more that is lacking at the next.
    level: Option<Level>,
    /// The signed size of each blob that is wanted.
    lacking: HashMap<Digest, u64>,
}

/// In the order in which a bundle has them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Snapshot,
    Page,
    Blob,
}

/// A member that some release lacks.
pub struct WantedMember {
    header: Header,
    pub blob: BlobRef,
}

impl WantedMember {
    pub fn is_whole(&self) -> bool {
        !matches!(self.header.member, Member::Payload(Payload::Piece { .. }, _))
    }
}

impl<R: Read> Salvage<R> {
    pub(super) fn new(archive: Archive<R>) -> Self {
        Self { archive, level: None, lacking: HashMap::new() }
    }

    /// The next member that `held` list and the store lacks. It must be read before this is called again.
    /// `between_levels` runs before each new look at the store, so that the caller can commit what it has taken.
    pub fn next(
        &mut self,
        store: &Store,
        held: &[Release],
        mut between_levels: impl FnMut() -> Result<()>,
    ) -> Result<Option<WantedMember>> {
        while let Some(header) = self.archive.peek()? {
            let (level, sha256) = match header.member {
                Member::Payload(Payload::Snapshot(digest), _) => (Level::Snapshot, digest),
                Member::Payload(Payload::Page(digest), _) => (Level::Page, digest),
                Member::Payload(Payload::Blob(digest) | Payload::Piece { blob: digest, .. }, _) => {
                    (Level::Blob, digest)
                }
                _ => return Err(out_of_place(header)),
            };
            if self.level > Some(level) {
                return Err(out_of_place(header));
            }
            if self.level != Some(level) {
                self.level = Some(level);
                between_levels()?;
                self.lacking.clear();
                store.each_listed(held, |blob| {
                    if !store.has_blob(blob) {
                        self.lacking.insert(blob.sha256, blob.size);
                    }
                })?;
            }
            // A whole blob is wanted once. A blob that comes in pieces stays wanted for its other pieces.
            let is_piece = matches!(header.member, Member::Payload(Payload::Piece { .. }, _));
            let size = if is_piece { self.lacking.get(&sha256).copied() } else { self.lacking.remove(&sha256) };
            match size {
                Some(size) => return Ok(Some(WantedMember { header, blob: BlobRef { sha256, size } })),
                None => self.archive.skip(header)?,
            }
        }
        Ok(None)
    }

    /// Gives a piece with its index, or streams a whole blob to `emit`. The caller must discard the bytes unless this
    /// returns `Ok`.
    pub fn read(
        &mut self,
        member: &WantedMember,
        emit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Option<(u32, Vec<u8>)>> {
        match member.header.member {
            Member::Payload(Payload::Piece { index, checksum, .. }, _) => {
                payload::read_piece(&mut self.archive, member.header, member.blob, index, checksum)
                    .map(|bytes| Some((index, bytes)))
            }
            _ => payload::copy_blob(&mut self.archive, member.header, member.blob, emit).map(|()| None),
        }
    }
}
