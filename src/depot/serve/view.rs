//! What one listener serves: from a request to a route, a response of the depot's own, or a miss. Paths are keys in a
//! table, and never touch the file system.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::SystemTime;

use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use super::catalog::{Found, Unavailable};
use super::connection::{Client, Peer};
use super::lookup::LoadedSnapshot;
use super::respond::{Response, RoutedRequest, ServerState, set, text};
use super::stand_in::{self, OriginalHost};
use super::{entry, faults};
use crate::console::Result;
use crate::depot::misses::{Miss, Wanted};
use crate::format::{BlobRef, Reference};

const SNAPSHOT_ID: HeaderName = HeaderName::from_static("sealift-snapshot");
const MISS: &str = "Not found. This is an offline mirror with no upstream: it holds a fixed set of packages, \
                    and a retry will not help.\nAsk whoever runs it to add what you need to the next release.\n";
/// What browsers and crawlers ask of any server.
const ROUTINE: [&str; 2] = ["/favicon.ico", "/robots.txt"];

/// The request handler of one listener.
///
/// All listeners share one [`ServerState`]. A view adds what is particular to its listener: with `only` set, it serves
/// that one channel or release, and answers as if nothing else existed.
pub struct View {
    pub shared: Arc<ServerState>,
    pub only: Option<Reference>,
    pub address: Option<IpAddr>,
}

/// A path that names a release.
struct Target<'a> {
    /// As the client spelled it.
    spelled: &'a str,
    reference: Reference,
    path: Cow<'a, str>,
}

/// A request, with its path decoded and split.
struct ParsedRequest<'a> {
    request: &'a Parts,
    peer: Peer,
    /// Decoded.
    path: &'a str,
    target: Option<Target<'a>>,
    /// Only under stand-in.
    host: Option<OriginalHost>,
}

impl<'a> Target<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let (is_image, path) = path.strip_prefix("/v2/").map_or((false, path.strip_prefix('/')?), |path| (true, path));
        let (spelled, path) = path.split_once('/')?;
        Some(Self {
            spelled,
            reference: spelled.parse().ok()?,
            path: if is_image { format!("oci/{path}").into() } else { path.into() },
        })
    }
}

impl ParsedRequest<'_> {
    fn is_read(&self) -> bool {
        matches!(self.request.method, Method::GET | Method::HEAD)
    }
}

fn read_only() -> Response {
    let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "This is a read-only mirror: it answers GET and HEAD.\n");
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}

fn unavailable() -> Response {
    let why = "The mirror cannot read its record of this channel, so it serves none of it. Tell whoever runs it.\n";
    text(StatusCode::SERVICE_UNAVAILABLE, why)
}

impl View {
    pub async fn respond(&self, request: &Parts, peer: Peer) -> Response {
        let path = percent_decode_str(request.uri.path()).decode_utf8().unwrap_or_default();
        let host = if self.shared.authority.is_some() { OriginalHost::of(request, peer.is_tls) } else { None };
        let parsed = ParsedRequest { request, peer, path: &path, target: Target::parse(&path), host };
        let release = self.only.as_ref().or(parsed.target.as_ref().map(|target| &target.reference));
        let find = || release.map_or(Ok(None), |release| self.shared.catalog.find(release));
        loop {
            let Ok(found) = find() else { return finish(unavailable(), None) };
            let error = match self.look_up(&parsed, found).await {
                Ok(response) => return response,
                Err(error) => error,
            };
            // The release may have been replaced and collected since the last poll. If so, its successor answers.
            if let Some(channel) = release.map(|release| release.channel.clone()) {
                let shared = self.shared.clone();
                drop(tokio::task::spawn_blocking(move || shared.catalog.refresh_channel(&channel)).await);
            }
            if find() == Ok(found) {
                faults::log(&error);
                let why = "The mirror cannot read this from its disk. Tell whoever runs it.\n";
                let id = found.and_then(|(_, snapshot)| id_of(snapshot));
                return finish(text(StatusCode::INTERNAL_SERVER_ERROR, why), id);
            }
        }
    }

    /// The response to a CONNECT. The client then speaks to the depot as if it were the original host.
    pub fn open_tunnel(&self) -> Response {
        finish(Response::default(), self.own_snapshot().and_then(id_of))
    }

    /// Logs a tunnel in which the client sent no request, as when it does not trust the certificate authority.
    pub fn log_unused_tunnel(&self, host: &OriginalHost, client: Client) {
        let (url, method) = (Some(format!("{}/", host.url())), Some(Method::CONNECT.to_string()));
        self.log(client, self.own_snapshot(), Wanted { channel: None, path: None, url, method });
    }

    fn own_snapshot(&self) -> Option<BlobRef> {
        Some(self.shared.catalog.find(self.only.as_ref()?).ok()??.1)
    }

    async fn look_up(&self, parsed: &ParsedRequest<'_>, found: Option<Found>) -> Result<Response> {
        let table = match found {
            Some((_, snapshot)) => Some(self.shared.lookup.table(snapshot).await?),
            None => None,
        };
        let response = self.answer(parsed, found, table.as_deref()).await?;
        Ok(finish(response, table.map(|table| table.id.clone())))
    }

    async fn answer(
        &self,
        parsed: &ParsedRequest<'_>,
        found: Option<Found>,
        table: Option<&LoadedSnapshot>,
    ) -> Result<Response> {
        // Under `--only`, the one release answers to its channel's name and to its own number, and nothing else exists.
        let target = parsed.target.as_ref().filter(|target| self.shows(&target.reference, found));
        if let (Some(host), Some(table)) = (&parsed.host, table)
            && let Some(response) = self.as_origin(parsed, host, table, target.is_some()).await?
        {
            return Ok(response);
        }
        if !parsed.is_read() {
            return Ok(read_only());
        }
        let (Some(target), Some(table)) = (target, table) else {
            return Ok(match self.top_level_response(parsed) {
                Some(response) => response,
                None => self.miss(parsed, table, None, parsed.host.as_ref()),
            });
        };
        let routed = RoutedRequest { request: parsed.request, release: target.spelled, host: parsed.host.as_ref() };
        if let Some(entry) = self.shared.lookup.entry(table, &target.path).await? {
            return self.shared.send(&routed, table, &entry).await;
        }
        Ok(match (&self.shared.authority, &*target.path) {
            (Some(authority), ".depot/ca.pem") => text(StatusCode::OK, &authority.certificate),
            (Some(_), ".depot/hosts") => {
                let base = self.shared.base(&routed);
                text(StatusCode::OK, stand_in::hosts_file(table.origins(), base.as_ref(), self.address))
            }
            (_, path) => self.miss(parsed, Some(table), Some(path), None),
        })
    }

    /// Whether this listener serves a reference, given the release that was found for the request.
    fn shows(&self, reference: &Reference, found: Option<Found>) -> bool {
        self.only.as_ref().is_none_or(|only| only.channel == reference.channel)
            && found.is_some_and(|(sequence, _)| reference.sequence.is_none_or(|named| named == sequence))
    }

    /// Answers a request for an original URL. Gives nothing if the request is for the depot under its usual paths.
    async fn as_origin(
        &self,
        parsed: &ParsedRequest<'_>,
        host: &OriginalHost,
        table: &LoadedSnapshot,
        names_release: bool,
    ) -> Result<Option<Response>> {
        let ParsedRequest { request, peer, path, .. } = *parsed;
        let is_known = table.origins().has(host);
        let paths = table.origins().paths(host, path);
        if parsed.is_read() {
            for path in &paths {
                if let Some(entry) = self.shared.lookup.entry(table, path).await? {
                    let release = self.only.as_ref().map(Reference::to_string).unwrap_or_default();
                    let routed = RoutedRequest { request, release: &release, host: Some(host) };
                    return self.shared.send(&routed, table, &entry).await.map(Some);
                }
            }
        }
        // The depot does not know its own name, so a plain request for a host that it lacks may be meant for it.
        let is_for_depot = match (is_known, peer.is_tls) {
            (true, _) => names_release || path == "/v2/",
            (false, true) => false,
            (false, false) => names_release || !(peer.is_tunnelled || request.uri.authority().is_some()),
        };
        Ok(match (is_for_depot, parsed.is_read()) {
            (true, _) => None,
            (false, true) => Some(self.miss(parsed, Some(table), paths.first().map(String::as_str), Some(host))),
            // Such as npm's audit, which no mirror could answer.
            (false, false) if !paths.is_empty() => Some(read_only()),
            (false, false) => {
                self.miss(parsed, Some(table), None, Some(host));
                Some(read_only())
            }
        })
    }

    /// Answers the paths that are in no release: `/`, `/v2/`, and a channel's name without its slash.
    fn top_level_response(&self, parsed: &ParsedRequest<'_>) -> Option<Response> {
        match parsed.path {
            // Over TLS the client meant some original host, so it must not get the depot's own list of channels.
            _ if parsed.host.is_some() && parsed.peer.is_tls && parsed.path != "/v2/" => None,
            "/" => {
                let channels = self
                    .only
                    .as_ref()
                    .map_or_else(|| self.shared.catalog.active_channels(), |only| [only.channel.clone()].into());
                let lines: String = channels.iter().map(|channel| format!("/{channel}/setup.sh\n")).collect();
                let greeting = "This is an offline package mirror. To use a channel, run its script in your shell:";
                Some(text(StatusCode::OK, format!("{greeting}\n{lines}")))
            }
            // Image clients ask this first, to learn that they need no login.
            "/v2/" | "/v2" => {
                let mut response = text(StatusCode::OK, "{}");
                set(response.headers_mut(), header::CONTENT_TYPE, "application/json");
                set(response.headers_mut(), HeaderName::from_static("docker-distribution-api-version"), "registry/2.0");
                Some(response)
            }
            path => {
                let bare: Reference = path.strip_prefix('/')?.parse().ok()?;
                let found = match self.shared.catalog.find(self.only.as_ref().unwrap_or(&bare)) {
                    Ok(found) => found,
                    Err(Unavailable) => return Some(unavailable()),
                };
                let mut response = text(StatusCode::PERMANENT_REDIRECT, "");
                set(response.headers_mut(), header::LOCATION, &format!("{bare}/"));
                self.shows(&bare, found).then_some(response)
            }
        }
    }

    /// The 404 response, and a line in the miss log. `path` is the path in the snapshot, if there is one. `host` is set
    /// if the request was for an original URL.
    fn miss(
        &self,
        parsed: &ParsedRequest<'_>,
        table: Option<&LoadedSnapshot>,
        path: Option<&str>,
        host: Option<&OriginalHost>,
    ) -> Response {
        let mut response = text(StatusCode::NOT_FOUND, MISS);
        let rule = table.zip(path).and_then(|(table, path)| table.snapshot.miss_rule(path));
        response.headers_mut().extend(rule.into_iter().flat_map(|rule| entry::headers(&rule.headers)));
        let is_probe = rule.zip(path).is_some_and(|(rule, path)| rule.probes.iter().any(|end| path.ends_with(end)));
        if self.shared.misses.is_some() && !is_probe && !ROUTINE.contains(&parsed.path) {
            let request = parsed.request;
            let named = if table.is_some() { parsed.target.as_ref() } else { None };
            // Without the query, which may hold a secret.
            let sent = request.uri.path();
            let wanted = Wanted {
                channel: named.map(|target| target.reference.channel.clone()),
                path: path.or(host.is_none().then_some(sent)).map(Into::into),
                url: host.map(|host| host.url() + sent),
                method: (!parsed.is_read()).then(|| request.method.to_string()),
            };
            self.log(parsed.peer.client, table.map(|table| table.blob), wanted);
        }
        response
    }

    fn log(&self, client: Client, snapshot: Option<BlobRef>, mut wanted: Wanted) {
        if let Some(log) = &self.shared.misses {
            wanted.channel = self.only.as_ref().map(|only| only.channel.clone()).or(wanted.channel);
            let snapshot = snapshot.map(|snapshot| snapshot.sha256);
            log.record(Miss { time: SystemTime::now().into(), client: client.to_string(), snapshot, wanted });
        }
    }
}

fn id_of(snapshot: BlobRef) -> Option<HeaderValue> {
    entry::value(&snapshot.sha256.to_string()).ok()
}

fn finish(mut response: Response, snapshot_id: Option<HeaderValue>) -> Response {
    let headers = response.headers_mut();
    if let Some(id) = snapshot_id {
        headers.insert(SNAPSHOT_ID, id);
    }
    // A channel's paths change with its release, so clients must ask again each time.
    headers.entry(header::CACHE_CONTROL).or_insert(const { HeaderValue::from_static("no-cache, max-age=0") });
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
    response
}
