//! What hashing has already shown, so that it is not done again: which blob has a SHA-512 or a
//! SHA-1, and which blob an unchanged local file is. Losing it costs only time.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use crate::builder::model::{Checksum, MultiHasher, Sums};
use crate::console::{IoContext, Result};
use crate::format::{BlobRef, Digest, encode_line};
use crate::store::Store;

/// The cache's file in the builder's store.
const FILE: &str = "hints";
/// A key, a digest, a size, and a CRC-32 of those.
const RECORD: usize = 32 + 32 + 8 + 4;

pub struct HashCache {
    path: PathBuf,
    known: OnceLock<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    blobs: HashMap<Digest, BlobRef>,
    unsaved: Vec<u8>,
}

fn decode(record: &[u8; RECORD]) -> Option<(Digest, BlobRef)> {
    let (body, crc) = record.split_last_chunk()?;
    let (key, rest) = body.split_first_chunk()?;
    let (sha256, size) = rest.split_first_chunk()?;
    let blob = BlobRef { sha256: Digest::from_bytes(*sha256), size: u64::from_le_bytes(size.try_into().ok()?) };
    (crc32fast::hash(body).to_le_bytes() == *crc).then_some((Digest::from_bytes(*key), blob))
}

fn checksum_key(checksum: &Checksum) -> Digest {
    Digest::of(checksum.to_string().as_bytes())
}

/// `None` for a file changed so lately that another change could leave its times the same.
fn file_key(file: &Metadata, all_sums: bool) -> Option<Digest> {
    let tick = Duration::from_millis(if file.ctime_nsec() == 0 { 2000 } else { 20 });
    let changed =
        SystemTime::UNIX_EPOCH + Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    let identity = (
        file.dev(),
        file.ino(),
        file.len(),
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
        all_sums,
    );
    changed.elapsed().is_ok_and(|age| age > tick).then(|| Digest::of(&encode_line(&identity)))
}

impl HashCache {
    pub fn in_store(store: &Store) -> Self {
        Self { path: store.dir().join(FILE), known: OnceLock::new() }
    }

    /// For a command that has no store.
    pub fn in_memory() -> Self {
        Self { path: "/dev/null".into(), known: OnceLock::new() }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        let load = || {
            let blobs = fs::read(&self.path).unwrap_or_default().as_chunks().0.iter().filter_map(decode).collect();
            Mutex::new(Known { blobs, unsaved: Vec::new() })
        };
        self.known.get_or_init(load).lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn insert(&self, key: Digest, blob: BlobRef) {
        let mut known = self.known();
        if known.blobs.insert(key, blob) != Some(blob) {
            let body = [&key.as_bytes()[..], blob.sha256.as_bytes(), &blob.size.to_le_bytes()].concat();
            known.unsaved.extend(body.iter().chain(&crc32fast::hash(&body).to_le_bytes()));
        }
    }

    /// The SHA-256 of the file with this checksum, if it is known.
    pub fn sha256_of(&self, checksum: &Checksum) -> Option<Digest> {
        checksum.sha256().or_else(|| self.known().blobs.get(&checksum_key(checksum)).map(|blob| blob.sha256))
    }

    pub fn learn(&self, sums: &Sums) {
        for checksum in &sums.others {
            self.insert(checksum_key(checksum), sums.blob);
        }
    }

    /// Names a local file, reading it only if it has changed. With `all_sums`, its other checksums are learnt too.
    pub fn scan(&self, path: &Path, all_sums: bool) -> Result<BlobRef> {
        let key = file_key(&fs::metadata(path).cannot_use("read", path)?, all_sums);
        if let Some(blob) = key.and_then(|key| self.known().blobs.get(&key).copied()) {
            return Ok(blob);
        }
        let mut hasher = if all_sums { MultiHasher::all() } else { MultiHasher::default() };
        File::open(path).and_then(|file| hasher.read_all(file, |_| Ok(()))).cannot_use("read", path)?;
        let sums = hasher.finish();
        self.learn(&sums);
        // The key is from before the read, so a change during it makes a key that never matches again.
        if let Some(key) = key {
            self.insert(key, sums.blob);
        }
        Ok(sums.blob)
    }

    /// Appends what is new. The caller holds the store's lock.
    pub fn save(&self) {
        if self.known.get().is_none() {
            return;
        }
        let unsaved = std::mem::take(&mut self.known().unsaved);
        if unsaved.is_empty() {
            return;
        }
        let appended = File::options().create(true).append(true).open(&self.path).and_then(|mut file| {
            let length = file.metadata()?.len();
            file.set_len(length - length % RECORD as u64)?;
            file.write_all(&unsaved)
        });
        if let Err(error) = appended.cannot("write", &self.path) {
            crate::console::warn(format_args!("{error}; some files will be read again"));
        }
    }
}

impl Drop for HashCache {
    fn drop(&mut self) {
        self.save();
    }
}
