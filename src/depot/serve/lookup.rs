//! From a snapshot and a path to a route and its bytes, through caches that all listeners share.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hyper::header::HeaderValue;
use tokio::sync::Mutex;

use super::body::Source;
use super::cache::Cache;
use super::entry::{self, Entry};
use super::large::LargeBlobs;
use super::outline::Outline;
use super::stand_in::Origins;
use crate::console::{Error, Result};
use crate::format::{BlobRef, Hasher, Snapshot, page};
use crate::store::Store;
use crate::store::checksums::SMALL_BLOB_BYTES;

pub struct Lookup {
    store: Arc<Store>,
    snapshots: Cache<Arc<Table>>,
    /// By the digest of their page.
    outlines: Cache<Arc<Outline>>,
    sections: Cache<Bytes>,
    /// From the digest of a snapshot's digest and a path, to the digest of that route's line.
    lines: Cache<BlobRef>,
    /// By the digest of their line, so channels that share a package share its entry.
    entries: Cache<Arc<Entry>>,
    blobs: Cache<Bytes>,
    large: Arc<LargeBlobs>,
    /// Held while a blob is read. Indexed by the first byte of its digest.
    turns: [Mutex<()>; 256],
}

/// A snapshot in memory.
pub struct Table {
    pub blob: BlobRef,
    pub snapshot: Snapshot,
    pub id: HeaderValue,
    origins: OnceLock<Origins>,
}

/// A value for a cache, and about how much memory it takes.
type Weighed<T> = (T, u64);

fn weigh(bytes: Vec<u8>) -> Weighed<Bytes> {
    let size = bytes.len() as u64;
    (bytes.into_boxed_slice().into(), size)
}

fn read_outline(store: &Store, page: BlobRef) -> Result<Weighed<Arc<Outline>>> {
    let outline = Outline::of(page, &store.read_blob(page)?)?;
    let bytes = outline.bytes();
    Ok((outline.into(), bytes))
}

impl Table {
    fn read(store: &Store, blob: BlobRef) -> Result<Weighed<Arc<Self>>> {
        let id = entry::value(&blob.sha256.to_string())?;
        Ok((Self { blob, snapshot: store.snapshot(blob)?, id, origins: OnceLock::new() }.into(), blob.size))
    }

    pub fn origins(&self) -> &Origins {
        self.origins.get_or_init(|| Origins::new(&self.snapshot.origins))
    }
}

impl Lookup {
    pub fn new(store: Store) -> Self {
        let store = Arc::new(store);
        Self {
            large: LargeBlobs::new(store.clone()).into(),
            store,
            snapshots: Cache::new(16 << 20),
            outlines: Cache::new(16 << 20),
            sections: Cache::new(8 << 20),
            lines: Cache::new(12 << 20),
            entries: Cache::new(12 << 20),
            blobs: Cache::new(32 << 20),
            turns: std::array::from_fn(|_| Mutex::default()),
        }
    }

    async fn on_disk<T: Send + 'static>(&self, read: impl FnOnce(&Store) -> Result<T> + Send + 'static) -> Result<T> {
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || read(&store)).await.map_err(Error::failed)?
    }

    /// Of all who miss one blob at once, only the first reads it. The others would each hold a copy.
    async fn cached<T: Clone + Send + 'static>(
        &self,
        cache: &Cache<T>,
        blob: BlobRef,
        read: impl FnOnce(&Store, BlobRef) -> Result<Weighed<T>> + Send + 'static,
    ) -> Result<T> {
        if let Some(value) = cache.get(blob) {
            return Ok(value);
        }
        let _turn = self.turns[usize::from(blob.sha256.as_bytes()[0])].lock().await;
        if let Some(value) = cache.get(blob) {
            return Ok(value);
        }
        let (value, bytes) = self.on_disk(move |store| read(store, blob)).await?;
        Ok(cache.insert(blob, value, bytes))
    }

    pub async fn table(&self, blob: BlobRef) -> Result<Arc<Table>> {
        self.cached(&self.snapshots, blob, Table::read).await
    }

    pub async fn entry(&self, table: &Table, path: &str) -> Result<Option<Arc<Entry>>> {
        let mut place = Hasher::default();
        place.update(table.blob.sha256.as_bytes());
        place.update(path.as_bytes());
        let place = place.finish();
        if let Some(entry) = self.lines.get(place).and_then(|line| self.entries.get(line)) {
            return Ok(Some(entry));
        }
        let Some(listed) = table.snapshot.page_for(path) else { return Ok(None) };
        let outline = self.cached(&self.outlines, listed.blob, read_outline).await?;
        let Some(section) = outline.section_for(path) else { return Ok(None) };
        let lines = self.cached(&self.sections, section.lines, move |store, _| section.read(store).map(weigh)).await?;
        let Some(line) = page::find_line(&lines, path)? else { return Ok(None) };
        let key = self.lines.insert(place, BlobRef::of(line), 0);
        if let Some(entry) = self.entries.get(key) {
            return Ok(Some(entry));
        }
        let entry = Entry::new(page::decode_route(line)?)?;
        let bytes = entry.bytes();
        Ok(Some(self.entries.insert(key, entry.into(), bytes)))
    }

    /// A blob that is to be sent from `offset` on. A small one is checked against its digest, and kept in memory.
    pub async fn source(&self, blob: BlobRef, offset: u64) -> Result<Source> {
        Ok(if blob.size <= SMALL_BLOB_BYTES {
            Source::Memory(self.cached(&self.blobs, blob, |store, blob| store.read_blob(blob).map(weigh)).await?)
        } else {
            Source::File(self.large.open(blob, offset).await?.into())
        })
    }
}
