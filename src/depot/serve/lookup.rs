//! From a snapshot and a path to a route and its bytes, through caches that all listeners share.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hyper::header::HeaderValue;
use tokio::sync::Mutex;

use super::body::Source;
use super::cache::Cache;
use super::entry::{self, Entry};
use super::stand_in::Origins;
use crate::console::{Error, Result};
use crate::format::{BlobRef, Hasher, Snapshot, page};
use crate::store::Store;

/// Blobs up to this size are checked against their digest and kept in memory.
const SMALL_BLOB: u64 = 256 << 10;

pub struct Lookup {
    store: Arc<Store>,
    snapshots: Cache<Arc<Table>>,
    pages: Cache<Bytes>,
    /// From the digest of a snapshot's digest and a path, to the digest of that route's line.
    lines: Cache<BlobRef>,
    /// By the digest of their line, so channels that share a package share its entry.
    entries: Cache<Arc<Entry>>,
    blobs: Cache<Bytes>,
    /// At reading, by the first byte of a digest.
    turns: [Mutex<()>; 256],
}

/// A snapshot in memory.
pub struct Table {
    pub blob: BlobRef,
    pub snapshot: Snapshot,
    pub id: HeaderValue,
    origins: OnceLock<Origins>,
}

fn read_bytes(store: &Store, blob: BlobRef) -> Result<Bytes> {
    Ok(store.read_blob(blob)?.into_boxed_slice().into())
}

impl Table {
    fn read(store: &Store, blob: BlobRef) -> Result<Arc<Self>> {
        let id = entry::value(&blob.sha256.to_string())?;
        Ok(Self { blob, snapshot: store.snapshot(blob)?, id, origins: OnceLock::new() }.into())
    }

    pub fn origins(&self) -> &Origins {
        self.origins.get_or_init(|| Origins::new(&self.snapshot.origins))
    }
}

impl Lookup {
    pub fn new(store: Store) -> Self {
        Self {
            store: store.into(),
            snapshots: Cache::new(16 << 20),
            pages: Cache::new(24 << 20),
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
        read: fn(&Store, BlobRef) -> Result<T>,
    ) -> Result<T> {
        if let Some(value) = cache.get(blob) {
            return Ok(value);
        }
        let _turn = self.turns[usize::from(blob.sha256.as_bytes()[0])].lock().await;
        if let Some(value) = cache.get(blob) {
            return Ok(value);
        }
        Ok(cache.insert(blob, self.on_disk(move |store| read(store, blob)).await?))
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
        let page = self.cached(&self.pages, listed.blob, read_bytes).await?;
        let Some(line) = page::find_line(&page, path)? else { return Ok(None) };
        let key = self.lines.insert_sized(place, BlobRef::of(line), 0);
        if let Some(entry) = self.entries.get(key) {
            return Ok(Some(entry));
        }
        let entry = Entry::new(page::decode_route(line)?)?;
        let bytes = entry.bytes();
        Ok(Some(self.entries.insert_sized(key, entry.into(), bytes)))
    }

    pub async fn source(&self, blob: BlobRef) -> Result<Source> {
        Ok(if blob.size <= SMALL_BLOB {
            Source::Memory(self.cached(&self.blobs, blob, read_bytes).await?)
        } else {
            Source::File(self.on_disk(move |store| store.open_blob(blob)).await?.into())
        })
    }
}
