//! Moves a bundle's verified blobs into a store. Those that were verified stay, even if the bundle then fails.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;

use super::{Indexes, Item, Salvage, malformed};
use crate::console::{IoContext, Result};
use crate::format::{BlobRef, Release, limits};
use crate::os::durable::{WriteBehind, sync_if_needed};
use crate::store::checksums::{ChunkHasher, SMALL_BLOB_BYTES};
use crate::store::{Batch, DISK_BLOCK, Store, Writer};

/// What the store did not have before.
#[derive(Clone, Copy, Debug, Default)]
pub struct Taken {
    pub blobs: u64,
    pub pieces: u64,
    pub bytes: u64,
}

impl Taken {
    pub fn is_nothing(&self) -> bool {
        self.blobs == 0 && self.pieces == 0
    }
}

struct Intake<'a> {
    writer: &'a Writer,
    batch: Batch<'a>,
    taken: Taken,
    /// For each blob that comes in pieces, whether the store already has it intact. This saves hashing it for each
    /// piece.
    intact: HashMap<BlobRef, bool>,
}

/// Where a blob's bytes go as they are read.
type Emit<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Reads a bundle to its end. `carried` is the size of its blobs according to the label, and is used only in the check
/// for space.
pub fn take<R: Read>(writer: &Writer, indexes: Indexes<R>, carried: u64) -> Result<Taken> {
    Intake::run(writer, |intake| {
        // The stored copy is hashed, not just looked for, so that importing again replaces a damaged one.
        let mut contents = indexes
            .read(|blob, bytes| if writer.is_intact(blob) { Ok(()) } else { intake.blob(blob, |emit| emit(bytes)) })?;
        // Looking for each blob in the store is slow, so that is done only if they might not all fit.
        let at_most = contents.listed().fold(0_u64, |sum, blob| sum.saturating_add(blob.size + DISK_BLOCK));
        if writer.ensure_room(at_most).is_err() {
            writer.ensure_room(room_needed(writer, contents.listed(), carried))?;
        }
        while let Some(item) = contents.next()? {
            match item {
                Item::Blob(blob) if writer.is_intact(blob) => {}
                Item::Blob(blob) => intake.blob(blob, |emit| contents.copy_blob(emit))?,
                Item::Piece { blob, index, bytes } => intake.piece(blob, index, &bytes)?,
            }
        }
        Ok(())
    })
}

/// Takes only what the held releases lack.
pub fn salvage<R: Read>(writer: &Writer, mut salvage: Salvage<R>, held: &[Release]) -> Result<Taken> {
    Intake::run(writer, |intake| {
        while let Some(member) = salvage.next(writer, held, || intake.batch.commit())? {
            writer.ensure_room(room_needed(writer, [member.blob].into_iter(), u64::MAX))?;
            if member.is_whole() {
                intake.blob(member.blob, |emit| salvage.read(&member, emit).map(drop))?;
            } else if let Some((index, bytes)) = salvage.read(&member, |_| Ok(()))? {
                intake.piece(member.blob, index, &bytes)?;
            }
        }
        Ok(())
    })
}

/// The space that importing these blobs could take, where at most `carried` bytes of them come.
pub fn room_needed(store: &Store, blobs: impl Iterator<Item = BlobRef>, carried: u64) -> u64 {
    let (mut files, mut bytes, mut on_disk) = (0, 0_u64, 0_u64);
    for blob in blobs.filter(|blob| !store.has_blob(*blob)) {
        let size = blob.size - store.staged_bytes(blob);
        files += 1;
        bytes = bytes.saturating_add(size);
        on_disk = on_disk.saturating_add(size.next_multiple_of(DISK_BLOCK));
    }
    if bytes <= carried { on_disk } else { on_disk.min(carried + files * DISK_BLOCK) }
}

impl<'a> Intake<'a> {
    fn run(writer: &'a Writer, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<Taken> {
        let mut intake = Self { writer, batch: writer.batch(), taken: Taken::default(), intact: HashMap::new() };
        let outcome = read(&mut intake);
        // What was verified before a failure is committed too.
        let committed = intake.batch.commit();
        outcome?;
        committed?;
        Ok(intake.taken)
    }

    /// `read` fails unless the bytes that it gave match the blob.
    fn blob(&mut self, blob: BlobRef, read: impl FnOnce(Emit<'_>) -> Result<()>) -> Result<()> {
        // Creating a small blob's file costs more than writing it, so the batch queues them and creates many in
        // parallel.
        if blob.size <= SMALL_BLOB_BYTES {
            let mut bytes = Vec::with_capacity(blob.size as usize);
            read(&mut |chunk| {
                bytes.extend_from_slice(chunk);
                Ok(())
            })?;
            self.batch.add_small(blob, bytes)?;
        } else {
            let (pending, file) = self.writer.stage()?;
            let (mut output, mut checksums) = (WriteBehind::new(&file), ChunkHasher::default());
            read(&mut |chunk| {
                checksums.update(chunk);
                output.write_all(chunk).cannot("write", pending.path())
            })?;
            self.writer.save_checksums(blob, &checksums.finish())?;
            sync_if_needed(&file, pending.path())?;
            self.batch.add(blob, pending)?;
        }
        self.taken.blobs += 1;
        self.taken.bytes += blob.size;
        Ok(())
    }

    fn piece(&mut self, blob: BlobRef, index: u32, bytes: &[u8]) -> Result<()> {
        if !*self.intact.entry(blob).or_insert_with(|| self.writer.is_intact(blob)) {
            self.taken.pieces += 1;
            self.taken.bytes += bytes.len() as u64;
            return self.batch.add_piece(blob, index, bytes);
        }
        let mut stored = vec![0; bytes.len()];
        let read = self.writer.open_blob(blob)?.read_exact_at(&mut stored, u64::from(index) * limits::PIECE_BYTES);
        read.cannot("read", &self.writer.blob_path(blob.sha256))?;
        if stored != bytes {
            return Err(malformed(format_args!("piece {index} of blob {} does not match its digest", blob.sha256)));
        }
        Ok(())
    }
}
