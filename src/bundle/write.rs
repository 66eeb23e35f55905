//! Writes one planned part. Each blob is compressed by itself, and only if that saves enough.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter;

use super::{BLOCK, Pack, PlannedPart};
use crate::console::{IoContext, Progress, Result};
use crate::format::{
    BlobRef, Digest, Document, Encoding, Hasher, Member, Payload, PieceChecksum, limits, piece_count, piece_length,
};
use crate::parallel;
use crate::store::Store;

/// Small blobs are read and compressed in parallel, in rounds of up to this many blobs and bytes.
const ROUND_BLOBS: usize = 4096;
const ROUND_BYTES: u64 = 32 << 20;
const CHUNK_BYTES: usize = 256 << 10;
/// This much of a blob is compressed first, to see if the whole is worth it. Most packages are compressed already.
const SAMPLE_BYTES: usize = 32 << 10;

/// Writes the parts of one pack, in order.
pub struct Packer<'a> {
    pack: &'a Pack,
    store: &'a Store,
    progress: &'a Progress,
    /// The blob whose pieces are being written, which may go on in the next part.
    pieces: Hasher,
    /// Whether a part is written without those around it.
    is_alone: bool,
}

struct Output<'a> {
    file: BufWriter<&'a File>,
    path: &'a Path,
}

/// `None` unless it saves at least a sixteenth.
fn compress(compressor: &mut Compressor<'_>, bytes: &[u8]) -> Option<Vec<u8>> {
    if bytes.len() <= BLOCK {
        return None;
    }
    if let Some(sample) = bytes.get(bytes.len() / 2..).and_then(|half| half.get(..SAMPLE_BYTES)) {
        compress(compressor, sample)?;
    }
    compressor.compress(bytes).ok().filter(|compressed| compressed.len() < bytes.len() - bytes.len() / 16)
}

fn encode(compressor: &mut Compressor<'_>, bytes: Vec<u8>) -> (Encoding, Vec<u8>) {
    compress(compressor, &bytes).map_or((Encoding::Plain, bytes), |compressed| (Encoding::Zstd, compressed))
}

/// How many of the next blobs can be held in memory together. Zero if the first must be streamed.
fn round_length(blobs: &[BlobRef]) -> usize {
    let mut bytes = 0;
    for (count, blob) in blobs.iter().take(ROUND_BLOBS).enumerate() {
        bytes += blob.size;
        if blob.size > limits::PIECE_BYTES || bytes > ROUND_BYTES {
            return count;
        }
    }
    blobs.len().min(ROUND_BLOBS)
}

impl<'a> Packer<'a> {
    pub fn new(pack: &'a Pack, store: &'a Store, progress: &'a Progress, is_alone: bool) -> Self {
        Self { pack, store, progress, pieces: Hasher::default(), is_alone }
    }

    /// Every blob is checked against its digest on the way, so a damaged store makes no bundle.
    pub fn write(&mut self, part: &PlannedPart, file: &File, path: &Path) -> Result<()> {
        let mut output = Output { file: BufWriter::with_capacity(CHUNK_BYTES, file), path };
        output.member(Member::Label, &part.label.to_checksummed()?)?;
        self.pack.head.members.iter().try_for_each(|(member, bytes)| output.member(*member, bytes))?;
        self.blobs(&mut output, Payload::Snapshot, part.contents.snapshot.as_slice())?;
        self.blobs(&mut output, Payload::Page, &part.contents.pages)?;
        self.blobs(&mut output, Payload::Blob, &part.contents.blobs)?;
        for same in part.contents.pieces.chunk_by(|(a, _), (b, _)| a == b).filter(|_| self.is_alone) {
            let (blob, _) = same[0];
            if !self.store.is_intact(blob) {
                return Err(self.store.damaged_blob(blob));
            }
        }
        part.contents.pieces.iter().try_for_each(|(blob, index)| self.piece(&mut output, *blob, *index))?;
        output.put(&[0; 2 * BLOCK])?;
        output.file.flush().and_then(|()| file.sync_all()).cannot("write", path)
    }

    fn blobs(&self, output: &mut Output<'_>, payload: fn(Digest) -> Payload, mut rest: &[BlobRef]) -> Result<()> {
        while let Some((first, after)) = rest.split_first() {
            let round;
            (round, rest) = rest.split_at(round_length(rest));
            if round.is_empty() {
                self.large(output, payload(first.sha256), *first)?;
                rest = after;
            }
            let encoded = parallel::read_runs(round, |run| {
                let mut compressor = Compressor::default();
                run.iter().map(|blob| self.store.read_blob(*blob).map(|bytes| encode(&mut compressor, bytes))).collect()
            });
            for (blob, encoded) in round.iter().zip(encoded) {
                let (encoding, bytes) = encoded?;
                output.member(Member::Payload(payload(blob.sha256), encoding), &bytes)?;
                self.progress.advance(blob.size);
            }
        }
        Ok(())
    }

    fn large(&self, output: &mut Output<'_>, payload: Payload, blob: BlobRef) -> Result<()> {
        let sample = self.read_at(blob, blob.size / 2, SAMPLE_BYTES)?;
        if compress(&mut Compressor::default(), &sample).is_some() {
            let is_written = self.stream_compressed(output, payload, blob)?;
            if is_written {
                return Ok(());
            }
        }
        output.put(header(Member::Payload(payload, Encoding::Plain), blob.size).as_bytes())?;
        self.stream(blob, |chunk| output.put(chunk))?;
        output.pad(blob.size)
    }

    fn piece(&mut self, output: &mut Output<'_>, blob: BlobRef, index: u32) -> Result<()> {
        let bytes =
            self.read_at(blob, u64::from(index) * limits::PIECE_BYTES, piece_length(blob.size, index) as usize)?;
        self.pieces.update(&bytes);
        if index + 1 == piece_count(blob.size) && !self.is_alone {
            let written = std::mem::take(&mut self.pieces).finish();
            if written != blob {
                return Err(self.store.damaged_blob(blob));
            }
        }
        self.progress.advance(bytes.len() as u64);
        let payload = Payload::Piece { blob: blob.sha256, index, checksum: PieceChecksum::of(&bytes) };
        let (encoding, bytes) = encode(&mut Compressor::default(), bytes);
        output.member(Member::Payload(payload, encoding), &bytes)
    }

    fn read_at(&self, blob: BlobRef, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.store
            .open_blob(blob)?
            .read_exact_at(&mut bytes, offset)
            .cannot("read", &self.store.blob_path(blob.sha256))?;
        Ok(bytes)
    }

    /// Compresses a large blob and then fills in its header. If it did not shrink, this undoes the write and returns
    /// false.
    fn stream_compressed(&self, output: &mut Output<'_>, payload: Payload, blob: BlobRef) -> Result<bool> {
        let path = output.path;
        let start = output.file.stream_position().cannot("write", path)?;
        output.put(&[0; BLOCK])?;
        let mut encoder =
            zstd::stream::Encoder::new(&mut output.file, zstd::DEFAULT_COMPRESSION_LEVEL).cannot("write", path)?;
        encoder.set_parameter(CParameter::WindowLog(limits::ZSTD_WINDOW_LOG)).cannot("write", path)?;
        self.stream(blob, |chunk| encoder.write_all(chunk).cannot("write", path))?;
        let end = encoder.finish().and_then(Seek::stream_position).cannot("write", path)?;
        let stored = end - start - BLOCK as u64;
        let file = *output.file.get_ref();
        if stored >= blob.size {
            output.file.seek(SeekFrom::Start(start)).cannot("write", path)?;
            file.set_len(start).cannot("write", path)?;
            return Ok(false);
        }
        let header = header(Member::Payload(payload, Encoding::Zstd), stored);
        output.file.flush().and_then(|()| file.write_all_at(header.as_bytes(), start)).cannot("write", path)?;
        output.pad(stored).map(|()| true)
    }

    fn stream(&self, blob: BlobRef, mut emit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut file = self.store.open_blob(blob)?;
        let mut hasher = Hasher::default();
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            let length = match file.read(&mut chunk) {
                Ok(0) => break,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                read => read.cannot("read", &self.store.blob_path(blob.sha256))?,
            };
            hasher.update(&chunk[..length]);
            emit(&chunk[..length])?;
            self.progress.advance(length as u64);
        }
        if hasher.finish() == blob { Ok(()) } else { Err(self.store.damaged_blob(blob)) }
    }
}

impl Output<'_> {
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).cannot("write", self.path)
    }

    fn pad(&mut self, size: u64) -> Result<()> {
        self.put(&[0; BLOCK][..size.wrapping_neg() as usize % BLOCK])
    }

    fn member(&mut self, member: Member, bytes: &[u8]) -> Result<()> {
        self.put(header(member, bytes.len() as u64).as_bytes())?;
        self.put(bytes)?;
        self.pad(bytes.len() as u64)
    }
}

/// A header with no owner and no time, so that packing twice gives the same bytes.
fn header(member: Member, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    // The longest name, a piece's, has 99 bytes.
    for (field, byte) in header.as_old_mut().name.iter_mut().zip(member.to_string().bytes()) {
        *field = byte;
    }
    header.set_entry_type(tar::EntryType::Regular);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_size(size);
    header.set_cksum();
    header
}
