//! From a route to its response.

use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::BaseUrl;
use super::body::Body;
use super::catalog::Catalog;
use super::entry::{self, Entry};
use super::lookup::{LoadedSnapshot, Lookup};
use super::negotiate::{self, Span};
use super::stand_in::{self, Authority, OriginalHost};
use crate::console::Result;
use crate::depot::logs::Logs;
use crate::depot::ticket::TicketKey;
use crate::format::{Content, Digest, Hasher, Insertion, Sequence, reserved};
use crate::store::Store;

pub type Response = hyper::Response<Body>;

/// What all listeners share: the catalog, the caches, and the settings that responses depend on.
pub struct ServerState {
    pub catalog: Catalog,
    pub lookup: Lookup,
    pub public_url: Option<BaseUrl>,
    /// The certificate authority, under stand-in.
    pub authority: Option<Authority>,
    pub ticket_key: Option<TicketKey>,
    pub logs: Logs,
}

/// A request that has found its route.
pub struct RoutedRequest<'a> {
    pub request: &'a Parts,
    /// The REF, as the client spelled it.
    pub release: &'a str,
    /// Its number, if the path named the release.
    pub sequence: Option<Sequence>,
    pub host: Option<&'a OriginalHost>,
    /// Whether the client has asked for the depot's own name over TLS.
    pub is_https: bool,
    /// `--public-url`, unless the client reaches the depot under another address.
    pub public_url: Option<&'a BaseUrl>,
}

pub fn text(status: StatusCode, body: impl Into<String>) -> Response {
    let body = body.into();
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response.headers_mut().insert(header::CONTENT_LENGTH, body.len().into());
    *response.body_mut() = body.into();
    response
}

pub fn set(headers: &mut HeaderMap, name: HeaderName, text: &str) {
    headers.extend(entry::value(text).ok().map(|value| (name, value)));
}

fn values(request: &Parts, name: HeaderName) -> impl Iterator<Item = &str> {
    request.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}

impl ServerState {
    pub fn new(
        store: Store,
        public_url: Option<BaseUrl>,
        authority: Option<Authority>,
        ticket_key: Option<TicketKey>,
        logs: Logs,
    ) -> Self {
        let (catalog, lookup) = (Catalog::new(store.clone()), Lookup::new(store));
        Self { catalog, lookup, public_url, authority, ticket_key, logs }
    }

    /// The depot's address, for the client that asks.
    pub fn base(&self, routed: &RoutedRequest<'_>) -> Option<BaseUrl> {
        let in_target = routed.request.uri.authority().map(|authority| authority.as_str());
        let named = || in_target.or_else(|| values(routed.request, header::HOST).next());
        routed.public_url.cloned().or_else(|| match routed.host {
            Some(host) if !routed.is_https => host.url().parse().ok(),
            _ => BaseUrl::from_host(named()?, routed.is_https),
        })
    }

    /// The text to insert in a document, by offset. `None` if the depot's address is not known.
    fn insertions(
        &self,
        routed: &RoutedRequest<'_>,
        table: &LoadedSnapshot,
        entry: &Entry,
        content: &Content,
    ) -> Option<Vec<(u64, Bytes)>> {
        let base = self.base(routed)?;
        let url = |Insertion { at, prefix }: &Insertion| {
            let original =
                if self.authority.is_some() { table.origins().url_of(prefix.as_str(), routed.host) } else { None };
            (*at, original.unwrap_or_else(|| base.of(routed.release, prefix)).into())
        };
        let is_script = [reserved::SETUP_SCRIPT, reserved::SYSTEM_SCRIPT].contains(&entry.path.as_str());
        let authority = self.authority.as_ref().filter(|_| is_script);
        let preamble =
            authority.map(|authority| (0, stand_in::preamble(authority, table.origins(), &base, &[]).into()));
        let mut all = Vec::from_iter(preamble.into_iter().chain(content.insert.iter().map(url)));
        // A snapshot does not know which releases it will be in.
        let at =
            entry.header(reserved::RELEASE_AT).and_then(|at| at.parse().ok()).filter(|at| *at <= content.blob.size);
        if let Some((at, sequence)) = at.zip(routed.sequence) {
            let channel = routed.release.split('.').next().unwrap_or_default();
            all.push((at, format!("This is release {channel}.{sequence}.").into()));
            all.sort_by_key(|(at, _)| *at);
        }
        Some(all)
    }

    pub async fn send(&self, routed: &RoutedRequest<'_>, table: &LoadedSnapshot, entry: &Entry) -> Result<Response> {
        let request = routed.request;
        let representation = negotiate::variant(entry, || values(request, header::ACCEPT));
        let blob = representation.content.blob;
        let (urls, etag) = if representation.content.insert.is_empty() {
            (Vec::new(), representation.etag.clone())
        } else if let Some(urls) = self.insertions(routed, table, entry, &representation.content) {
            let etag = entry::etag(digest_with(blob.sha256, &urls))?;
            (urls, etag)
        } else {
            let why = "This document holds the mirror's address, so it needs a plain Host header.\n";
            return Ok(text(StatusCode::BAD_REQUEST, why));
        };
        let length = blob.size + urls.iter().map(|(_, url)| url.len() as u64).sum::<u64>();
        let is_unmodified = negotiate::is_unmodified(etag.as_bytes(), values(request, header::IF_NONE_MATCH));
        let is_range_current = values(request, header::IF_RANGE).all(|tag| etag == tag);
        let range = if is_range_current { values(request, header::RANGE).next() } else { None };

        let mut response = Response::new(Body::default());
        let headers = response.headers_mut();
        headers.reserve(10);
        headers.extend(entry.headers.iter().cloned());
        headers.insert(header::ETAG, etag);
        if !entry.variants.is_empty() {
            headers.insert(header::VARY, const { HeaderValue::from_static("Accept") });
        }
        if is_unmodified {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            return Ok(response);
        }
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
        let sent = span.end - span.start;
        headers.insert(header::CONTENT_TYPE, representation.media_type.clone());
        headers.insert(
            header::CONTENT_LENGTH,
            if sent == blob.size { representation.length.clone() } else { sent.into() },
        );
        headers.insert(header::ACCEPT_RANGES, const { HeaderValue::from_static("bytes") });
        *response.status_mut() = status;
        // The blob is opened for HEAD too, so that HEAD fails where GET would.
        let source = self.lookup.source(blob, span.start).await?;
        if request.method != Method::HEAD {
            *response.body_mut() = Body::new(&source, blob.size, urls, span);
        }
        Ok(response)
    }
}

/// The digest for the ETag of a blob with insertions.
fn digest_with(blob: Digest, urls: &[(u64, Bytes)]) -> Digest {
    /// No inserted text has this byte, so two different lists never hash the same bytes.
    const END_OF_INSERTION: u8 = 0;

    let mut hasher = Hasher::default();
    hasher.update(blob.as_bytes());
    for (at, url) in urls {
        hasher.update(&at.to_le_bytes());
        hasher.update(url);
        hasher.update(&[END_OF_INSERTION]);
    }
    hasher.finish().sha256
}
