//! Large blobs, which are checked chunk by chunk on their way out.
//!
//! Bytes are checked in the same buffer that is then sent, so a change to the file cannot reach a client unchecked. If
//! damage is found after a response has begun, the response ends short of its `Content-Length`.

use std::fs::File;
use std::io::IoSliceMut;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Once};

use bytes::Bytes;
use rustix::io::{ReadWriteFlags, preadv2};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::spawn_blocking;

use super::buffers::Buffer;
use super::cache::Cache;
use super::file_stamp::FileStamp;
use crate::console::{self, Error, IoContext, Result};
use crate::format::{BlobRef, encode_line};
use crate::store::Store;
use crate::store::checksums::{CHUNK_BYTES, Checksums};

/// A blob up to this size is read through before it is first sent, so that damage gets a plain 500, for HEAD too.
/// For a larger one, clients would wait too long.
const READ_AHEAD_BYTES: u64 = 64 << 20;

/// An open blob. It stays readable even if `gc` removes its file.
pub struct LargeBlob {
    store: Arc<Store>,
    blob: BlobRef,
    file: File,
    checksums: Arc<Checksums>,
}

/// Opens large blobs, and remembers what it has found out about each for as long as the file is the same.
pub struct LargeBlobs {
    store: Arc<Store>,
    /// By the digest of a blob's name and its file's stamp. `None` for a file that is damaged.
    checked: Cache<Option<Arc<Checksums>>>,
    /// Striped locks, chosen by the first byte of a digest. When many clients ask for one unchecked blob, only the
    /// first reads it through.
    read_locks: [Arc<Mutex<()>>; 256],
}

impl LargeBlobs {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, checked: Cache::new(32 << 20), read_locks: std::array::from_fn(|_| Arc::default()) }
    }

    /// Opens a blob that is to be sent from `offset` on.
    pub async fn open(self: &Arc<Self>, blob: BlobRef, offset: u64) -> Result<LargeBlob> {
        let mut read_lock = None;
        loop {
            // The lock moves into the blocking task, which goes on even if this client disconnects.
            let blobs = self.clone();
            let opened =
                spawn_blocking(move || blobs.open_on_disk(blob, offset, read_lock)).await.map_err(Error::failed)?;
            if let Some(large) = opened? {
                return Ok(large);
            }
            read_lock = Some(self.read_locks[usize::from(blob.sha256.as_bytes()[0])].clone().lock_owned().await);
        }
    }

    /// `None` if the blob has not been checked yet, and the caller does not hold its lock.
    fn open_on_disk(
        &self,
        blob: BlobRef,
        offset: u64,
        read_lock: Option<OwnedMutexGuard<()>>,
    ) -> Result<Option<LargeBlob>> {
        let (file, path) = (self.store.open_blob(blob)?, self.store.blob_path(blob.sha256));
        let key = BlobRef::of(&encode_line(&(blob, FileStamp::from(&file.metadata().cannot("read", &path)?))));
        let checksums = match (self.checked.get(key), read_lock) {
            (Some(known), _) => known,
            (None, None) => return Ok(None),
            (None, Some(_read_lock)) => {
                let checksums = self.check(blob, &file).cannot("read", &path)?;
                let bytes = checksums.as_ref().map_or(0, Checksums::bytes);
                self.checked.insert(key, checksums.map(Arc::new), bytes)
            }
        };
        let checksums = checksums.ok_or_else(|| self.store.damaged_blob(blob))?;
        let large = LargeBlob { store: self.store.clone(), blob, file, checksums };
        if blob.size > READ_AHEAD_BYTES && offset < blob.size {
            large.read(offset..offset + 1)?;
        }
        Ok(Some(large))
    }

    fn check(&self, blob: BlobRef, file: &File) -> std::io::Result<Option<Checksums>> {
        static ADVICE: Once = Once::new();

        let Some(stored) = self.store.checksums(blob) else {
            ADVICE.call_once(|| {
                console::note(
                    "some large files have no checksums, so each is read whole before it is first sent; \
                     `sealift-depot fsck` saves them",
                );
            });
            let (found, computed) = Checksums::compute(file)?;
            return Ok((found == blob).then_some(computed));
        };
        let is_sound = blob.size > READ_AHEAD_BYTES || stored.match_file(file)?;
        Ok(is_sound.then_some(stored))
    }
}

impl LargeBlob {
    /// Reads the start of a range, at least one byte of it. This waits for the disk.
    pub fn read(&self, wanted: Range<u64>) -> Result<Bytes> {
        let mut buffer = Buffer::take();
        let (start, length) = self.chunks_for(&wanted, &buffer);
        let read = self.file.read_exact_at(&mut buffer.as_mut()[..length], start);
        if read.as_ref().is_err_and(|cause| cause.kind() == std::io::ErrorKind::UnexpectedEof) {
            return Err(self.store.damaged_blob(self.blob));
        }
        read.cannot("read", &self.store.blob_path(self.blob.sha256))?;
        self.checked(buffer, &wanted).ok_or_else(|| self.store.damaged_blob(self.blob))
    }

    /// The same, if the kernel has those bytes in memory and they are sound.
    pub fn read_cached(&self, wanted: Range<u64>) -> Option<Bytes> {
        let mut buffer = Buffer::take();
        let (start, length) = self.chunks_for(&wanted, &buffer);
        let place = IoSliceMut::new(&mut buffer.as_mut()[..length]);
        if preadv2(&self.file, &mut [place], start, ReadWriteFlags::NOWAIT) != Ok(length) {
            return None;
        }
        self.checked(buffer, &wanted)
    }

    /// The offset and length of the whole chunks that cover as much of a range as fits in the buffer.
    fn chunks_for(&self, wanted: &Range<u64>, buffer: &Buffer) -> (u64, usize) {
        let start = wanted.start - wanted.start % CHUNK_BYTES as u64;
        let end = wanted.end.next_multiple_of(CHUNK_BYTES as u64).min(self.blob.size);
        (start, (end - start).min(buffer.as_ref().len() as u64) as usize)
    }

    fn checked(&self, buffer: Buffer, wanted: &Range<u64>) -> Option<Bytes> {
        let (start, length) = self.chunks_for(wanted, &buffer);
        if !self.checksums.match_chunks((start / CHUNK_BYTES as u64) as usize, &buffer.as_ref()[..length]) {
            return None;
        }
        let (from, to) = (wanted.start - start, (wanted.end - start).min(length as u64));
        Some(Bytes::from_owner(buffer).slice(from as usize..to as usize))
    }
}
