//! `checksums/ab/<hex>`: a CRC-32 for each chunk of a depot's large blobs.
//!
//! A digest can be checked only after the whole blob is read, and SHA-256 is slower than a network. With these, the
//! server checks each chunk just before it sends it. They find accidental damage, not forgery.
//!
//! They are computed only from bytes that match their digest. The file ends with a digest of its own, so it needs no
//! sync: if it is absent or truncated, the checksums are computed again.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use super::{CHECKSUMS, Marker, Store, Writer};
use crate::console::{IoContext, Result};
use crate::format::{BlobRef, Digest, Hasher};
use crate::os::durable::READ_ONLY;
use crate::os::file::{read_capped, remove};

/// A blob up to this size is read whole and checked by its digest, so it has no checksums.
pub const SMALL_BLOB_BYTES: u64 = 256 << 10;
pub const CHUNK_BYTES: usize = 64 << 10;

/// One for each chunk of a blob, in little-endian order. The last chunk may be short.
#[derive(Default, PartialEq, Eq)]
pub struct Checksums(Vec<[u8; 4]>);

#[derive(Default)]
pub struct ChunkHasher {
    done: Checksums,
    chunk: crc32fast::Hasher,
    filled: usize,
}

impl ChunkHasher {
    pub fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at(bytes.len().min(CHUNK_BYTES - self.filled));
            self.chunk.update(part);
            self.filled += part.len();
            if self.filled == CHUNK_BYTES {
                self.end_chunk();
            }
            bytes = rest;
        }
    }

    fn end_chunk(&mut self) {
        self.done.0.push(std::mem::take(&mut self.chunk).finalize().to_le_bytes());
        self.filled = 0;
    }

    pub fn finish(mut self) -> Checksums {
        if self.filled > 0 {
            self.end_chunk();
        }
        self.done
    }
}

fn read_through(file: &File, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let mut reader = io::BufReader::with_capacity(4 * CHUNK_BYTES, file);
    while let bytes @ [_, ..] = reader.fill_buf()? {
        take(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
    Ok(())
}

impl Checksums {
    /// Reads a file to its end, and gives its digest, size and checksums.
    pub fn compute(file: &File) -> io::Result<(BlobRef, Self)> {
        let (mut hasher, mut chunks) = (Hasher::default(), ChunkHasher::default());
        read_through(file, |bytes| {
            hasher.update(bytes);
            chunks.update(bytes);
        })?;
        Ok((hasher.finish(), chunks.finish()))
    }

    /// Reads a file to its end, and says whether it has these checksums.
    pub fn match_file(&self, file: &File) -> io::Result<bool> {
        let mut chunks = ChunkHasher::default();
        read_through(file, |bytes| chunks.update(bytes))?;
        Ok(chunks.finish() == *self)
    }

    /// Whether these are the blob's bytes from the start of chunk number `first` to the end of some chunk.
    pub fn match_chunks(&self, first: usize, bytes: &[u8]) -> bool {
        let mut chunks = (first..).zip(bytes.chunks(CHUNK_BYTES));
        chunks.all(|(number, chunk)| self.0.get(number) == Some(&crc32fast::hash(chunk).to_le_bytes()))
    }

    /// How much memory they take.
    pub fn bytes(&self) -> u64 {
        self.0.as_flattened().len() as u64
    }

    /// The digest that ends the file. It covers the blob's digest too, so another blob's checksums do not pass.
    fn trailer(&self, blob: Digest) -> Digest {
        Digest::of(&[blob.as_bytes(), self.0.as_flattened()].concat())
    }
}

impl Store {
    pub(super) fn checksums_path(&self, digest: Digest) -> PathBuf {
        let hex = digest.to_string();
        self.dir.join(format!("{CHECKSUMS}/{}/{hex}", &hex[..2]))
    }

    /// Only a depot's store has checksums, since only a depot serves.
    pub(super) fn needs_checksums(&self, blob: BlobRef) -> bool {
        self.marker != Marker::Builder && blob.size > SMALL_BLOB_BYTES
    }

    /// `None` if they are absent, damaged or unreadable.
    pub fn checksums(&self, blob: BlobRef) -> Option<Checksums> {
        let length = size_of::<u32>() as u64 * blob.size.div_ceil(CHUNK_BYTES as u64) + size_of::<Digest>() as u64;
        let bytes = read_capped(&self.checksums_path(blob.sha256), length).ok()??;
        let (sums, trailer) = bytes.split_last_chunk()?;
        let checksums = Checksums(sums.as_chunks().0.to_vec());
        (checksums.trailer(blob.sha256) == Digest::from_bytes(*trailer)).then_some(checksums)
    }
}

impl Writer {
    /// The caller must have computed them from bytes that match `blob`.
    pub fn save_checksums(&self, blob: BlobRef, checksums: &Checksums) -> Result<()> {
        if !self.needs_checksums(blob) {
            return Ok(());
        }
        let path = self.checksums_path(blob.sha256);
        if let Some(folder) = path.parent() {
            self.create_folder(folder).cannot("create the folder of", &path)?;
        }
        remove(&path)?;
        let mut file =
            File::options().write(true).create_new(true).mode(READ_ONLY).open(&path).cannot("create", &path)?;
        file.write_all(&[checksums.0.as_flattened(), checksums.trailer(blob.sha256).as_bytes()].concat())
            .cannot("write", &path)
    }
}
