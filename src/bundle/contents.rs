//! What follows a verified release. Each member must be listed by the one above it:
//! the release lists the snapshot, the snapshot its pages, and the pages in this bundle its blobs.

use std::collections::HashSet;
use std::io::Read;

use super::Salvage;
use super::archive::{Archive, Header};
use super::head::out_of_place;
use super::payload::{self, unlisted};
use crate::console::{self, Error, Result, units};
use crate::format::{BlobRef, Digest, Document, Member, Payload, Snapshot, page};
use crate::trust::VerifiedRelease;

/// The last step of reading a bundle: its blobs and pieces, each checked against what the bundle's pages list.
pub struct Contents<R> {
    archive: Archive<R>,
    snapshot: Snapshot,
    /// The blobs that this bundle's pages list, sorted by digest.
    listing: Vec<Listed>,
    /// The pieces read so far, by blob and index.
    pieces: HashSet<(Digest, u32)>,
    /// A blob that was announced, and whose bytes are still to be read.
    unread: Option<(Header, BlobRef)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Listed {
    blob: BlobRef,
    was_read: bool,
}

/// A blob, or a piece of one, that the bundle's pages list.
pub enum Item {
    /// Its bytes follow, through [`Contents::copy_blob`].
    Blob(BlobRef),
    /// Its checksum finds only accidental damage. It is verified once its whole blob matches the signed digest.
    Piece { blob: BlobRef, index: u32, bytes: Vec<u8> },
}

/// The third step of reading a bundle. The release is verified, and the *indexes* come next: the snapshot and its
/// pages. Each is checked against its digest before it is parsed.
pub struct Indexes<R> {
    contents: Contents<R>,
    snapshot: BlobRef,
}

impl<R: Read> Indexes<R> {
    pub(super) fn new(archive: Archive<R>, verified: &VerifiedRelease) -> Self {
        let contents = Contents {
            archive,
            snapshot: Snapshot::default(),
            listing: Vec::new(),
            pieces: HashSet::new(),
            unread: None,
        };
        Self { contents, snapshot: verified.release().snapshot }
    }

    /// Reads the rest without parsing it, for a release that its ledger did not admit.
    pub fn into_salvage(self) -> Salvage<R> {
        Salvage::new(self.contents.archive)
    }

    /// Verifies and parses the snapshot and pages that the bundle has, and hands each to `take`.
    pub fn read(self, mut take: impl FnMut(BlobRef, &[u8]) -> Result<()>) -> Result<Contents<R>> {
        let Self { mut contents, snapshot } = self;
        if let Some((header, Payload::Snapshot(digest))) = contents.peek()? {
            if digest != snapshot.sha256 {
                return Err(unlisted(header));
            }
            let bytes = payload::read_index(&mut contents.archive, header, snapshot)?;
            contents.snapshot = Snapshot::decode(&bytes)?;
            take(snapshot, &bytes)?;
        }
        let mut next_page = 0;
        let mut pages_read = 0_u64;
        while let Some((header, Payload::Page(digest))) = contents.peek()? {
            let pages = &contents.snapshot.pages;
            let Some(index) = (next_page..pages.len()).find(|index| pages[*index].blob.sha256 == digest) else {
                let is_listed = pages.iter().any(|page| page.blob.sha256 == digest);
                return Err(if is_listed { out_of_place(header) } else { unlisted(header) });
            };
            next_page = index + 1;
            pages_read += 1;
            let blob = pages[index].blob;
            let bytes = payload::read_index(&mut contents.archive, header, blob)?;
            for route in page::routes(&bytes, &contents.snapshot, index) {
                contents.listing.extend(route?.blobs().map(|blob| Listed { blob, was_read: false }));
            }
            take(blob, &bytes)?;
        }
        contents.listing.sort_unstable();
        contents.listing.dedup();
        if let Some(pair) = contents.listing.windows(2).find(|pair| pair[0].blob.sha256 == pair[1].blob.sha256) {
            return Err(Error::refused(format!("the snapshot gives blob {} two sizes", pair[0].blob.sha256)));
        }
        console::verbose(format_args!(
            "indexes: the bundle has {} of snapshot {}, listing {}",
            units::count(pages_read, "page"),
            snapshot.sha256,
            units::count(contents.listing.len(), "blob")
        ));
        Ok(contents)
    }
}

impl<R: Read> Contents<R> {
    /// The blobs that this bundle may carry, in order of digest.
    pub fn listed(&self) -> impl Iterator<Item = BlobRef> {
        self.listing.iter().map(|listed| listed.blob)
    }

    fn peek(&mut self) -> Result<Option<(Header, Payload)>> {
        match self.archive.peek()? {
            Some(header @ Header { member: Member::Payload(payload, _), .. }) => Ok(Some((header, payload))),
            Some(header) => Err(out_of_place(header)),
            None => Ok(None),
        }
    }

    fn position(&self, header: Header, digest: Digest) -> Result<usize> {
        self.listing.binary_search_by_key(&digest, |listed| listed.blob.sha256).map_err(|_| unlisted(header))
    }

    /// The next blob or piece; `None` once the file has ended soundly. A blob that the caller
    /// did not copy is still verified.
    pub fn next(&mut self) -> Result<Option<Item>> {
        self.copy_blob(|_| Ok(()))?;
        let Some((header, payload)) = self.peek()? else {
            let blobs = units::count(self.listing.iter().filter(|listed| listed.was_read).count(), "blob");
            let pieces = units::count(self.pieces.len(), "piece");
            console::verbose(format_args!("blobs: checked {blobs} and {pieces}, and reached the end marker"));
            return Ok(None);
        };
        match payload {
            Payload::Snapshot(_) | Payload::Page(_) => Err(unlisted(header).detail("it may be out of order")),
            Payload::Blob(digest) => {
                let position = self.position(header, digest)?;
                let listed = &mut self.listing[position];
                if listed.was_read {
                    return Err(out_of_place(header));
                }
                listed.was_read = true;
                self.unread = Some((header, listed.blob));
                Ok(Some(Item::Blob(listed.blob)))
            }
            Payload::Piece { blob, index, checksum } => {
                let blob = self.listing[self.position(header, blob)?].blob;
                if !self.pieces.insert((blob.sha256, index)) {
                    return Err(out_of_place(header));
                }
                let bytes = payload::read_piece(&mut self.archive, header, blob, index, checksum)?;
                Ok(Some(Item::Piece { blob, index, bytes }))
            }
        }
    }

    /// Streams the blob that [`Contents::next`] announced. The caller must discard the bytes unless this returns `Ok`.
    pub fn copy_blob(&mut self, emit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let Some((header, blob)) = self.unread.take() else { return Ok(()) };
        payload::copy_blob(&mut self.archive, header, blob, emit)
    }
}
