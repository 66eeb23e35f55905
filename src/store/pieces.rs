//! Blobs that arrive in pieces: `pieces/<hex>` holds them at their offsets, and
//! `pieces/<hex>.map` has a `1` or a `0` for each piece.
//!
//! A map is written only after its pieces are synced. It is only a hint: the blob is accepted when its whole digest
//! matches.

use std::fs::{File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;

use super::checksums::Checksums;
use super::{PIECES, Store, Writer, list};
use crate::console::{Error, IoContext, Result};
use crate::format::{BlobRef, Digest, limits, piece_count, piece_length};
use crate::os::durable::{Pending, READ_ONLY, sync_if_needed};
use crate::os::file::{absent_is_fine, read_capped, remove};

/// One blob that is being put together from pieces, possibly over several imports.
pub(super) struct Assembly {
    blob: BlobRef,
    path: PathBuf,
    file: File,
    map: Vec<u8>,
}

impl Store {
    fn pieces_path(&self, digest: Digest) -> PathBuf {
        self.dir.join(format!("{PIECES}/{digest}"))
    }

    fn piece_map(&self, blob: BlobRef) -> Vec<u8> {
        let path = self.pieces_path(blob.sha256);
        let pieces = piece_count(blob.size);
        let stored = read_capped(&path.with_extension("map"), pieces.into()).ok().flatten();
        stored
            .filter(|map| map.len() == pieces as usize && path.exists())
            .unwrap_or_else(|| vec![b'0'; pieces as usize])
    }

    /// How much of an absent blob has already come in pieces.
    pub fn staged_bytes(&self, blob: BlobRef) -> u64 {
        if blob.size <= limits::PIECE_BYTES {
            return 0;
        }
        (0..)
            .zip(self.piece_map(blob))
            .filter(|(_, mark)| *mark == b'1')
            .map(|(index, _)| piece_length(blob.size, index))
            .sum()
    }

    /// Every file under `pieces/`, with the blob that it belongs to.
    pub(super) fn piece_files(&self) -> Result<Vec<(Digest, PathBuf)>> {
        let folder = self.dir.join(PIECES);
        let owner = |name: String| Some((name.trim_end_matches(".map").parse().ok()?, folder.join(name)));
        Ok(list(&folder)?.into_iter().filter_map(owner).collect())
    }
}

impl Assembly {
    pub(super) fn resume(writer: &Writer, blob: BlobRef) -> Result<Self> {
        let path = writer.pieces_path(blob.sha256);
        // A run that was killed just before the rename left the file read-only.
        let writable = File::open(&path).and_then(|file| file.set_permissions(Permissions::from_mode(0o644)));
        if absent_is_fine(writable).cannot("open", &path)?.is_none() {
            remove(&path.with_extension("map"))?;
        }
        let map = writer.piece_map(blob);
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(&path).cannot("open", &path)?;
        Ok(Self { blob, path, file, map })
    }

    /// A piece that is already there is written again, so a resend replaces a forged one.
    pub(super) fn write(&mut self, index: u32, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, u64::from(index) * limits::PIECE_BYTES).cannot("write", &self.path)?;
        if let Some(mark) = self.map.get_mut(index as usize) {
            *mark = b'1';
        }
        Ok(())
    }

    /// After a sync: gives the file if it is whole, and otherwise records how far it has come.
    pub(super) fn finish(self, writer: &Writer) -> Result<Option<Pending>> {
        sync_if_needed(&self.file, &self.path)?;
        let map_path = self.path.with_extension("map");
        if self.map.iter().any(|mark| *mark != b'1') {
            return writer.write_file(&map_path, &self.map).map(|()| None);
        }
        let (found, checksums) = Checksums::compute(&self.file).cannot("read", &self.path)?;
        if found != self.blob {
            remove(&map_path)?;
            remove(&self.path)?;
            return Err(Error::refused(format!(
                "the pieces of blob {} do not add up to its digest: at least one was changed, and all are discarded",
                self.blob.sha256
            ))
            .hint("copy the parts again from their source, and import them all again"));
        }
        writer.save_checksums(self.blob, &checksums)?;
        self.file.set_permissions(Permissions::from_mode(READ_ONLY)).cannot("write", &self.path)?;
        Ok(Some(Pending::adopt(self.path)))
    }
}
