//! Reads one member against the digest and size that a signed release gives for it.

use std::io::Read;

use super::archive::{Archive, Header};
use super::malformed;
use crate::console::{Error, Result};
use crate::format::{BlobRef, Hasher, PieceChecksum, limits, piece_length};

pub(super) fn unlisted(header: Header) -> Error {
    malformed(format_args!("the member {} is not listed by the signed release", header.member))
}

fn mismatch(header: Header) -> Error {
    malformed(format_args!("the member {} does not match its digest: its bytes were changed", header.member))
}

/// Streams a blob to `emit`. The caller must discard the bytes unless this returns `Ok`.
pub(super) fn copy_blob<R: Read>(
    archive: &mut Archive<R>,
    header: Header,
    blob: BlobRef,
    mut emit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut hasher = Hasher::default();
    archive.read(header, blob.size, |chunk| {
        hasher.update(chunk);
        emit(chunk)
    })?;
    if hasher.finish() == blob { Ok(()) } else { Err(mismatch(header)) }
}

/// For a snapshot or a page, whose size is limited.
pub(super) fn read_index<R: Read>(archive: &mut Archive<R>, header: Header, blob: BlobRef) -> Result<Vec<u8>> {
    let bytes = archive.read_whole(header, blob.size)?;
    if BlobRef::of(&bytes) == blob { Ok(bytes) } else { Err(mismatch(header)) }
}

/// The checksum finds only accidental damage. A piece is verified once its whole blob matches the signed digest.
pub(super) fn read_piece<R: Read>(
    archive: &mut Archive<R>,
    header: Header,
    blob: BlobRef,
    index: u32,
    checksum: PieceChecksum,
) -> Result<Vec<u8>> {
    let length = piece_length(blob.size, index);
    if length == 0 || blob.size <= limits::PIECE_BYTES {
        return Err(unlisted(header));
    }
    let bytes = archive.read_whole(header, length)?;
    if PieceChecksum::of(&bytes) == checksum { Ok(bytes) } else { Err(mismatch(header)) }
}
