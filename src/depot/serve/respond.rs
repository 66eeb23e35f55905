//! From a route to its response, through the caches that all listeners share.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::BaseUrl;
use super::body::{Body, Source};
use super::cache::Cache;
use super::catalog::Catalog;
use super::negotiate::{self, Span};
use super::stand_in::{self, Authority, Origins, Site};
use crate::console::{self, Error, Result};
use crate::depot::misses;
use crate::format::{BlobRef, Content, Digest, Hasher, Headers, Insertion, Route, Snapshot, page};
use crate::store::Store;

pub type Response = hyper::Response<Body>;

/// Blobs up to this size are checked against their digest and kept in memory.
const SMALL_BLOB: u64 = 256 << 10;

/// What all listeners have in common.
pub struct Shared {
    store: Store,
    pub catalog: Catalog,
    public_url: Option<BaseUrl>,
    /// Under stand-in.
    pub authority: Option<Authority>,
    pub misses: Option<misses::Log>,
    snapshots: Cache<Arc<Table>>,
    pages: Cache<Bytes>,
    /// By the digest of their page's digest and their path.
    routes: Cache<Arc<Route>>,
    blobs: Cache<Bytes>,
    last_fault: Mutex<Option<Instant>>,
}

/// A snapshot in memory.
pub struct Table {
    pub blob: BlobRef,
    pub snapshot: Snapshot,
    origins: OnceLock<Origins>,
}

impl Table {
    pub fn origins(&self) -> &Origins {
        self.origins.get_or_init(|| Origins::new(&self.snapshot.origins))
    }
}

/// A request that has found its route.
pub struct Asked<'a> {
    pub request: &'a Parts,
    /// The REF, as the client spelled it.
    pub release: &'a str,
    pub site: Option<&'a Site>,
}

pub fn text(status: StatusCode, body: impl Into<String>) -> Response {
    let body = body.into();
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response.headers_mut().insert(header::CONTENT_LENGTH, body.len().into());
    response.map(|_| body.into())
}

/// The format admits only legal names and values, as does everything composed here.
pub fn set(headers: &mut HeaderMap, name: impl TryInto<HeaderName>, value: &str) {
    if let (Ok(name), Ok(value)) = (name.try_into(), HeaderValue::from_str(value)) {
        headers.insert(name, value);
    }
}

pub fn set_all(headers: &mut HeaderMap, extra: &Headers) {
    extra.iter().for_each(|(name, value)| set(headers, name, value));
}

fn values(request: &Parts, name: HeaderName) -> impl Iterator<Item = &str> {
    request.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}

impl Shared {
    pub fn new(
        store: Store,
        public_url: Option<BaseUrl>,
        authority: Option<Authority>,
        misses: Option<misses::Log>,
    ) -> Self {
        let (snapshots, pages, blobs) = (Cache::new(16 << 20), Cache::new(32 << 20), Cache::new(32 << 20));
        let (catalog, last_fault) = (Catalog::new(store.clone()), Mutex::default());
        Self {
            store,
            catalog,
            public_url,
            authority,
            misses,
            snapshots,
            pages,
            routes: Cache::new(16 << 20),
            blobs,
            last_fault,
        }
    }

    /// At most one a second, since clients choose how often it happens.
    pub fn log_fault(&self, error: &Error) {
        if let Ok(mut last) = self.last_fault.try_lock()
            && last.is_none_or(|last| last.elapsed() >= Duration::from_secs(1))
        {
            *last = Some(Instant::now());
            console::report(error);
        }
    }

    async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.clone();
        tokio::task::spawn_blocking(move || read(&shared.store)).await.map_err(Error::failed)?
    }

    async fn cached(self: &Arc<Self>, cache: &Cache<Bytes>, blob: BlobRef) -> Result<Bytes> {
        match cache.get(blob) {
            Some(bytes) => Ok(bytes),
            None => {
                Ok(cache
                    .insert(blob, self.on_disk(move |store| store.read_blob(blob)).await?.into_boxed_slice().into()))
            }
        }
    }

    pub async fn table(self: &Arc<Self>, blob: BlobRef) -> Result<Arc<Table>> {
        if let Some(table) = self.snapshots.get(blob) {
            return Ok(table);
        }
        let snapshot = self.on_disk(move |store| store.snapshot(blob)).await?;
        Ok(self.snapshots.insert(blob, Table { blob, snapshot, origins: OnceLock::new() }.into()))
    }

    pub async fn route(self: &Arc<Self>, table: &Table, path: &str) -> Result<Option<Arc<Route>>> {
        let Some(listed) = table.snapshot.page_for(path) else { return Ok(None) };
        let mut key = Hasher::default();
        key.update(listed.blob.sha256.as_bytes());
        key.update(path.as_bytes());
        let key = key.finish();
        if let Some(route) = self.routes.get(key) {
            return Ok(Some(route));
        }
        let Some(mut route) = page::find(&self.cached(&self.pages, listed.blob).await?, path)? else { return Ok(None) };
        // Serving needs neither, and without them a route's size is easy to bound.
        (route.about, route.package) = Default::default();
        let texts = route.contents().flat_map(|content| &content.insert).map(|one| one.prefix.as_str().len());
        let texts = texts.chain(route.headers.iter().map(|(name, value)| name.len() + value.len()));
        let bytes = path.len() + 256 * (1 + route.variants.len()) + texts.map(|length| length + 64).sum::<usize>();
        Ok(Some(self.routes.insert_sized(key, route.into(), bytes as u64)))
    }

    /// The depot's address, for the client that asks.
    pub fn base(&self, asked: &Asked<'_>) -> Option<BaseUrl> {
        let in_target = asked.request.uri.authority().map(|authority| authority.as_str());
        self.public_url.clone().or_else(|| match asked.site {
            Some(site) => site.url().parse().ok(),
            None => BaseUrl::from_host(in_target.or_else(|| values(asked.request, header::HOST).next())?),
        })
    }

    /// What goes into a document, and where. Nothing if the depot's address is not known.
    fn insertions(
        &self,
        asked: &Asked<'_>,
        table: &Table,
        route: &Route,
        content: &Content,
    ) -> Option<Vec<(u64, Bytes)>> {
        let base = self.base(asked)?;
        let url = |Insertion { at, prefix }: &Insertion| {
            let original = self.authority.as_ref().and_then(|_| table.origins().url_of(prefix.as_str(), asked.site));
            (*at, original.unwrap_or_else(|| base.of(asked.release, prefix)).into())
        };
        let authority = self.authority.as_ref().filter(|_| route.path.as_str() == "setup.sh");
        let preamble = authority.map(|authority| (0, stand_in::preamble(authority, table.origins(), &base).into()));
        Some(preamble.into_iter().chain(content.insert.iter().map(url)).collect())
    }

    pub async fn send(self: &Arc<Self>, asked: &Asked<'_>, table: &Table, route: &Route) -> Result<Response> {
        let request = asked.request;
        let content = if route.variants.is_empty() {
            &route.content
        } else {
            negotiate::variant(route, values(request, header::ACCEPT).collect::<Vec<_>>().into_iter())
        };
        let blob = content.blob;
        let (mut urls, mut tag) = (Vec::new(), blob.sha256);
        if !content.insert.is_empty() {
            let Some(insertions) = self.insertions(asked, table, route, content) else {
                return Ok(text(
                    StatusCode::BAD_REQUEST,
                    "This document holds the mirror's address, so it needs a plain Host header.\n",
                ));
            };
            urls = insertions;
            let inserted =
                urls.iter().flat_map(|(at, url)| at.to_le_bytes().into_iter().chain(url.iter().copied()).chain([0]));
            tag = Digest::of(&blob.sha256.as_bytes().iter().copied().chain(inserted).collect::<Vec<_>>());
        }
        let length = blob.size + urls.iter().map(|(_, url)| url.len() as u64).sum::<u64>();
        let etag = format!("\"{tag}\"");

        let mut response = Response::new(Body::default());
        let headers = response.headers_mut();
        headers.reserve(10);
        set_all(headers, &route.headers);
        set(headers, header::ETAG, &etag);
        if !route.variants.is_empty() {
            headers.insert(header::VARY, HeaderValue::from_static("Accept"));
        }
        if negotiate::is_unmodified(&etag, values(request, header::IF_NONE_MATCH)) {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            return Ok(response);
        }
        let range =
            values(request, header::RANGE).next().filter(|_| values(request, header::IF_RANGE).all(|tag| tag == etag));
        let (status, span) = match range.map_or(Span::Whole, |range| negotiate::span(range, length)) {
            Span::Whole => (StatusCode::OK, 0..length),
            Span::Part(span) => {
                set(headers, header::CONTENT_RANGE, &format!("bytes {}-{}/{length}", span.start, span.end - 1));
                (StatusCode::PARTIAL_CONTENT, span)
            }
            Span::Unsatisfiable => {
                set(headers, header::CONTENT_RANGE, &format!("bytes */{length}"));
                (StatusCode::RANGE_NOT_SATISFIABLE, 0..0)
            }
        };
        set(headers, header::CONTENT_TYPE, content.media_type.as_str());
        headers.insert(header::CONTENT_LENGTH, (span.end - span.start).into());
        headers.insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
        *response.status_mut() = status;
        if request.method == Method::GET {
            let source = if blob.size <= SMALL_BLOB {
                Source::Memory(self.cached(&self.blobs, blob).await?)
            } else {
                Source::File(self.on_disk(move |store| store.open_blob(blob)).await?.into())
            };
            *response.body_mut() = Body::new(&source, blob.size, urls, span);
        }
        Ok(response)
    }
}
