//! From a snapshot and a path to a route and its bytes, through caches that all listeners share.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hyper::header::HeaderValue;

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
    /// From the digest of a page's digest and a path, to the digest of that route's line.
    lines: Cache<BlobRef>,
    /// By the digest of their line, so channels that share a package share its entry.
    entries: Cache<Arc<Entry>>,
    blobs: Cache<Bytes>,
}

/// A snapshot in memory.
pub struct Table {
    pub blob: BlobRef,
    pub snapshot: Snapshot,
    pub id: HeaderValue,
    origins: OnceLock<Origins>,
}

impl Table {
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
        }
    }

    async fn on_disk<T: Send + 'static>(&self, read: impl FnOnce(&Store) -> Result<T> + Send + 'static) -> Result<T> {
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || read(&store)).await.map_err(Error::failed)?
    }

    async fn cached(&self, cache: &Cache<Bytes>, blob: BlobRef) -> Result<Bytes> {
        if let Some(bytes) = cache.get(blob) {
            return Ok(bytes);
        }
        let bytes = self.on_disk(move |store| store.read_blob(blob)).await?;
        Ok(cache.insert(blob, bytes.into_boxed_slice().into()))
    }

    pub async fn table(&self, blob: BlobRef) -> Result<Arc<Table>> {
        if let Some(table) = self.snapshots.get(blob) {
            return Ok(table);
        }
        let snapshot = self.on_disk(move |store| store.snapshot(blob)).await?;
        let id = entry::value(&blob.sha256.to_string())?;
        Ok(self.snapshots.insert(blob, Table { blob, snapshot, id, origins: OnceLock::new() }.into()))
    }

    pub async fn entry(&self, table: &Table, path: &str) -> Result<Option<Arc<Entry>>> {
        let Some(listed) = table.snapshot.page_for(path) else { return Ok(None) };
        let mut place = Hasher::default();
        place.update(listed.blob.sha256.as_bytes());
        place.update(path.as_bytes());
        let place = place.finish();
        if let Some(entry) = self.lines.get(place).and_then(|line| self.entries.get(line)) {
            return Ok(Some(entry));
        }
        let page = self.cached(&self.pages, listed.blob).await?;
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
            Source::Memory(self.cached(&self.blobs, blob).await?)
        } else {
            Source::File(self.on_disk(move |store| store.open_blob(blob)).await?.into())
        })
    }
}
