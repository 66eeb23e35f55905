//! What one listener shows: from a request to a route, a page of the depot's own, or a miss.
//! Paths are keys in a table, and never touch the file system.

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
use super::lookup::Table;
use super::respond::{Asked, Response, Shared, set, text};
use super::stand_in::{self, Site};
use super::{entry, faults};
use crate::console::Result;
use crate::depot::misses::{Miss, Wanted};
use crate::format::{BlobRef, Reference};

const SNAPSHOT_ID: HeaderName = HeaderName::from_static("sealift-snapshot");
const MISS: &str = "Not found. This is an offline mirror with no upstream: it holds a fixed set of packages, \
                    and a retry will not help.\nAsk whoever runs it to add what you need to the next release.\n";
/// What browsers and crawlers ask of any server.
const ROUTINE: [&str; 2] = ["/favicon.ico", "/robots.txt"];

pub struct View {
    pub shared: Arc<Shared>,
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

/// A request, taken apart.
struct Question<'a> {
    request: &'a Parts,
    peer: Peer,
    /// Decoded.
    path: &'a str,
    target: Option<Target<'a>>,
    /// Only under stand-in.
    site: Option<Site>,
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

impl Question<'_> {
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
        let site = self.shared.authority.as_ref().and_then(|_| Site::of(request, peer.is_tls));
        let question = Question { request, peer, path: &path, target: Target::parse(&path), site };
        let release = self.only.as_ref().or(question.target.as_ref().map(|target| &target.reference));
        let find = || release.map_or(Ok(None), |release| self.shared.catalog.find(release));
        loop {
            let Ok(found) = find() else { return finish(unavailable(), None) };
            let error = match self.look_up(&question, found).await {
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
                let apology = "The mirror cannot read this from its disk. Tell whoever runs it.\n";
                let id = found.and_then(|(_, snapshot)| id_of(snapshot));
                return finish(text(StatusCode::INTERNAL_SERVER_ERROR, apology), id);
            }
        }
    }

    /// The answer to a proxy's client, before it speaks to what it takes for the original site.
    pub fn open_tunnel(&self) -> Response {
        finish(Response::default(), self.own_snapshot().and_then(id_of))
    }

    /// A tunnel in which the client asked nothing, as when it does not trust the authority.
    pub fn log_unused_tunnel(&self, site: &Site, client: Client) {
        let (url, method) = (Some(format!("{}/", site.url())), Some(Method::CONNECT.to_string()));
        self.log(client, self.own_snapshot(), Wanted { channel: None, path: None, url, method });
    }

    fn own_snapshot(&self) -> Option<BlobRef> {
        Some(self.shared.catalog.find(self.only.as_ref()?).ok()??.1)
    }

    async fn look_up(&self, question: &Question<'_>, found: Option<Found>) -> Result<Response> {
        let table = match found {
            Some((_, snapshot)) => Some(self.shared.lookup.table(snapshot).await?),
            None => None,
        };
        let response = self.answer(question, found, table.as_deref()).await?;
        Ok(finish(response, table.map(|table| table.id.clone())))
    }

    async fn answer(&self, question: &Question<'_>, found: Option<Found>, table: Option<&Table>) -> Result<Response> {
        // Under `--only`, the one release answers to its channel's name and to its own number, and nothing else exists.
        let target = question.target.as_ref().filter(|target| self.shows(&target.reference, found));
        if let (Some(site), Some(table)) = (&question.site, table)
            && let Some(response) = self.as_origin(question, site, table, target.is_some()).await?
        {
            return Ok(response);
        }
        if !question.is_read() {
            return Ok(read_only());
        }
        let (Some(target), Some(table)) = (target, table) else {
            let miss = || self.miss(question, table, None, question.site.as_ref());
            return Ok(self.own_page(question).unwrap_or_else(miss));
        };
        let asked = Asked { request: question.request, release: target.spelled, site: question.site.as_ref() };
        if let Some(entry) = self.shared.lookup.entry(table, &target.path).await? {
            return self.shared.send(&asked, table, &entry).await;
        }
        Ok(match (&self.shared.authority, &*target.path) {
            (Some(authority), ".depot/ca.pem") => text(StatusCode::OK, &authority.certificate),
            (Some(_), ".depot/hosts") => {
                let base = self.shared.base(&asked);
                text(StatusCode::OK, stand_in::hosts_file(table.origins(), base.as_ref(), self.address))
            }
            (_, path) => self.miss(question, Some(table), Some(path), None),
        })
    }

    fn shows(&self, asked: &Reference, found: Option<Found>) -> bool {
        self.only.as_ref().is_none_or(|only| only.channel == asked.channel)
            && found.is_some_and(|(sequence, _)| asked.sequence.is_none_or(|asked| asked == sequence))
    }

    /// Answers a request for an original URL. Gives nothing if the request is for the depot under its usual paths.
    async fn as_origin(
        &self,
        question: &Question<'_>,
        site: &Site,
        table: &Table,
        names_release: bool,
    ) -> Result<Option<Response>> {
        let Question { request, peer, path, .. } = *question;
        let (is_known, paths) = (table.origins().has(site), table.origins().paths(site, path));
        for path in paths.iter().filter(|_| question.is_read()) {
            if let Some(entry) = self.shared.lookup.entry(table, path).await? {
                let release = self.only.as_ref().map(Reference::to_string).unwrap_or_default();
                let asked = Asked { request, release: &release, site: Some(site) };
                return self.shared.send(&asked, table, &entry).await.map(Some);
            }
        }
        // The depot does not know its own name, so a plain request for a site that it lacks may be meant for it.
        let is_for_depot = match (is_known, peer.is_tls) {
            (true, _) => names_release || path == "/v2/",
            (false, true) => false,
            (false, false) => names_release || !(peer.is_tunnelled || request.uri.authority().is_some()),
        };
        Ok(match (is_for_depot, question.is_read()) {
            (true, _) => None,
            (false, true) => Some(self.miss(question, Some(table), paths.first().map(String::as_str), Some(site))),
            // Such as npm's audit, which no mirror could answer.
            (false, false) if !paths.is_empty() => Some(read_only()),
            (false, false) => {
                self.miss(question, Some(table), None, Some(site));
                Some(read_only())
            }
        })
    }

    /// The paths above the channels.
    fn own_page(&self, question: &Question<'_>) -> Option<Response> {
        match question.path {
            // Until its release arrives, a stand-in must not pass this page off as another site's.
            _ if question.site.is_some() && question.peer.is_tls && question.path != "/v2/" => None,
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

    /// `path` is where the thing would be in the snapshot, and `site` where it was asked for, if not at the depot.
    fn miss(
        &self,
        question: &Question<'_>,
        table: Option<&Table>,
        path: Option<&str>,
        site: Option<&Site>,
    ) -> Response {
        let mut response = text(StatusCode::NOT_FOUND, MISS);
        let rule = table.zip(path).and_then(|(table, path)| table.snapshot.miss_rule(path));
        response.headers_mut().extend(rule.into_iter().flat_map(|rule| entry::headers(&rule.headers)));
        let is_probe = rule.zip(path).is_some_and(|(rule, path)| rule.probes.iter().any(|end| path.ends_with(end)));
        if self.shared.misses.is_some() && !is_probe && !ROUTINE.contains(&question.path) {
            let (request, named) = (question.request, question.target.as_ref().filter(|_| table.is_some()));
            // Without the query, which may hold a secret.
            let sent = request.uri.path();
            let wanted = Wanted {
                channel: named.map(|target| target.reference.channel.clone()),
                path: path.or(site.is_none().then_some(sent)).map(Into::into),
                url: site.map(|site| site.url() + sent),
                method: (!question.is_read()).then(|| request.method.to_string()),
            };
            self.log(question.peer.client, table.map(|table| table.blob), wanted);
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
