//! From a snapshot and a path to a route and its bytes, through caches that all listeners share.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hyper::header::HeaderValue;
use tokio::sync::{Mutex, OnceCell};

use super::body::Source;
use super::cache::Cache;
use super::entry::{self, Entry};
use super::large::LargeBlobs;
use super::page_index::PageIndex;
use super::stand_in::Origins;
use crate::console::{Error, Result};
use crate::format::{BlobRef, Hasher, NameRule, Snapshot, page, reserved};
use crate::store::Store;
use crate::store::checksums::SMALL_BLOB_BYTES;

/// Finds routes and blobs for requests. Every cache is keyed by digest, so none is ever stale, and releases that share
/// content share its entry.
pub struct Lookup {
    store: Arc<Store>,
    snapshots: Cache<Arc<LoadedSnapshot>>,
    /// By the digest of their page.
    page_indexes: Cache<Arc<PageIndex>>,
    sections: Cache<Bytes>,
    /// Maps the hash of a snapshot's id and a path to the digest of that route's line.
    lines: Cache<BlobRef>,
    /// By the digest of their line, so channels that share a package share its entry.
    entries: Cache<Arc<Entry>>,
    blobs: Cache<Bytes>,
    large: Arc<LargeBlobs>,
    /// Striped locks, chosen by the first byte of a digest. One is held while a blob is read into a cache.
    read_locks: [Mutex<()>; 256],
}

/// A snapshot in memory.
pub struct LoadedSnapshot {
    pub blob: BlobRef,
    pub snapshot: Snapshot,
    pub id: HeaderValue,
    origins: OnceLock<Origins>,
    name_rules: OnceCell<Vec<NameRule>>,
}

/// A value for a cache, and about how much memory it takes.
type WithSize<T> = (T, u64);

fn with_size(bytes: Vec<u8>) -> WithSize<Bytes> {
    let size = bytes.len() as u64;
    (bytes.into_boxed_slice().into(), size)
}

fn read_page_index(store: &Store, page: BlobRef) -> Result<WithSize<Arc<PageIndex>>> {
    let page_index = PageIndex::of(page, &store.read_blob(page)?)?;
    let bytes = page_index.bytes();
    Ok((page_index.into(), bytes))
}

impl LoadedSnapshot {
    fn read(store: &Store, blob: BlobRef) -> Result<WithSize<Arc<Self>>> {
        let id = entry::value(&blob.sha256.to_string())?;
        Ok((
            Self { blob, snapshot: store.snapshot(blob)?, id, origins: OnceLock::new(), name_rules: OnceCell::new() }
                .into(),
            blob.size,
        ))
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
            page_indexes: Cache::new(16 << 20),
            sections: Cache::new(8 << 20),
            lines: Cache::new(12 << 20),
            entries: Cache::new(12 << 20),
            blobs: Cache::new(32 << 20),
            read_locks: std::array::from_fn(|_| Mutex::default()),
        }
    }

    async fn on_disk<T: Send + 'static>(&self, read: impl FnOnce(&Store) -> Result<T> + Send + 'static) -> Result<T> {
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || read(&store)).await.map_err(Error::failed)?
    }

    /// Gets a value from a cache, or reads it. When many requests miss the same one at once, only the first reads it.
    async fn cached<T: Clone + Send + 'static>(
        &self,
        cache: &Cache<T>,
        blob: BlobRef,
        read: impl FnOnce(&Store, BlobRef) -> Result<WithSize<T>> + Send + 'static,
    ) -> Result<T> {
        if let Some(value) = cache.get(blob) {
            return Ok(value);
        }
        // Rare steps are boxed, here and elsewhere, since each request's future is as large as its largest step.
        Box::pin(async move {
            let _read_lock = self.read_locks[usize::from(blob.sha256.as_bytes()[0])].lock().await;
            if let Some(value) = cache.get(blob) {
                return Ok(value);
            }
            let (value, bytes) = self.on_disk(move |store| read(store, blob)).await?;
            Ok(cache.insert(blob, value, bytes))
        })
        .await
    }

    pub async fn table(&self, blob: BlobRef) -> Result<Arc<LoadedSnapshot>> {
        self.cached(&self.snapshots, blob, LoadedSnapshot::read).await
    }

    pub async fn entry(&self, table: &LoadedSnapshot, path: &str) -> Result<Option<Arc<Entry>>> {
        let mut route_key = Hasher::default();
        route_key.update(table.blob.sha256.as_bytes());
        route_key.update(path.as_bytes());
        let route_key = route_key.finish();
        match self.lines.get(route_key).and_then(|line| self.entries.get(line)) {
            Some(entry) => Ok(Some(entry)),
            None => Box::pin(self.read_entry(table, path, route_key)).await,
        }
    }

    async fn read_entry(&self, table: &LoadedSnapshot, path: &str, route_key: BlobRef) -> Result<Option<Arc<Entry>>> {
        let Some(listed) = table.snapshot.page_for(path) else { return Ok(None) };
        let page_index = self.cached(&self.page_indexes, listed.blob, read_page_index).await?;
        let Some(section) = page_index.section_for(path) else { return Ok(None) };
        let lines =
            self.cached(&self.sections, section.lines, move |store, _| section.read(store).map(with_size)).await?;
        let Some(line) = page::find_line(&lines, path)? else { return Ok(None) };
        let key = self.lines.insert(route_key, BlobRef::of(line), 0);
        if let Some(entry) = self.entries.get(key) {
            return Ok(Some(entry));
        }
        let entry = Entry::new(page::decode_route(line)?)?;
        let bytes = entry.bytes();
        Ok(Some(self.entries.insert(key, entry.into(), bytes)))
    }

    /// Empty for a snapshot that has none, or whose rules cannot be read: its requests are then logged by path alone.
    pub async fn name_rules<'a>(&self, table: &'a LoadedSnapshot) -> &'a [NameRule] {
        let read = || {
            Box::pin(async {
                let entry = self.entry(table, reserved::NAMES).await?;
                let blob = entry.map(|entry| entry.default.content.blob).filter(|blob| blob.size <= SMALL_BLOB_BYTES);
                let Some(blob) = blob else { return Ok(Vec::new()) };
                self.on_disk(move |store| Ok(serde_json::from_slice(&store.read_blob(blob)?).unwrap_or_default())).await
            })
        };
        table.name_rules.get_or_try_init(read).await.map_or(&[], Vec::as_slice)
    }

    /// A blob that is to be sent from `offset` on. A small one is checked against its digest, and kept in memory.
    pub async fn source(&self, blob: BlobRef, offset: u64) -> Result<Source> {
        Ok(if blob.size <= SMALL_BLOB_BYTES {
            Source::Memory(self.cached(&self.blobs, blob, |store, blob| store.read_blob(blob).map(with_size)).await?)
        } else {
            Source::File(Box::pin(self.large.open(blob, offset)).await?.into())
        })
    }
}
