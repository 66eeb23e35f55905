//! What one listener serves: from a request to a route, a response of the depot's own, or a miss. Paths are keys in a
//! table, and never touch the file system.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use tokio_rustls::TlsAcceptor;

use super::catalog::{Found, Unavailable};
use super::connection::Peer;
use super::entry::{self, Entry};
use super::lookup::LoadedSnapshot;
use super::own_responses::{
    blocked, forbidden, greeting, not_found, read_only, registry_version, unavailable, unreadable,
};
use super::respond::{Response, RoutedRequest, ServerState, set, text};
use super::stand_in::{self, OriginalHost};
use super::trace::Subject;
use super::{BaseUrl, counters, faults};
use crate::console::Result;
use crate::depot::ticket::{RunName, Ticket};
use crate::format::{BlobRef, Channel, Reference, query, reserved};

const SNAPSHOT_ID: HeaderName = HeaderName::from_static("sealift-snapshot");
/// What browsers and crawlers ask of any server.
const ROUTINE: [&str; 2] = ["/favicon.ico", "/robots.txt"];
/// The relay asks for this and a name when a program has looked that name up, only so that it is logged.
const LOOKUP: &str = "/.depot/lookup/";

/// The request handler of one listener, or of one connection that has brought a ticket.
///
/// All share one [`ServerState`]. With `only` set, a view serves that one channel or release, and answers as if nothing
/// else existed.
pub struct View {
    pub shared: Arc<ServerState>,
    pub only: Option<Reference>,
    pub tls: Option<TlsAcceptor>,
    address: Option<IpAddr>,
    pass: Pass,
}

/// What a connection showed before its first request.
pub enum Pass {
    None,
    Forged,
    Ticket(Ticket),
}

type Answer = (Response, Subject);

/// A path that names a release.
pub struct Target<'a> {
    /// As the client spelled it.
    spelled: &'a str,
    pub reference: Reference,
    path: Cow<'a, str>,
}

/// A request, with its path decoded and split.
pub struct ParsedRequest<'a> {
    pub request: &'a Parts,
    pub peer: Peer,
    /// Decoded.
    path: &'a str,
    pub target: Option<Target<'a>>,
    /// Only under stand-in.
    pub host: Option<OriginalHost>,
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
    pub fn is_read(&self) -> bool {
        matches!(self.request.method, Method::GET | Method::HEAD)
    }
}

impl View {
    pub fn new(
        shared: Arc<ServerState>,
        only: Option<Reference>,
        address: Option<IpAddr>,
        tls: Option<TlsAcceptor>,
    ) -> Self {
        Self { shared, only, tls, address, pass: Pass::None }
    }

    /// The view of one connection to this listener. A ticket never replaces the listener's own view.
    pub fn with_pass(&self, pass: Pass) -> Self {
        let only = match (&self.only, &pass) {
            (None, Pass::Ticket(ticket)) => Some(ticket.reference.clone()),
            (own, _) => own.clone(),
        };
        Self { shared: self.shared.clone(), only, tls: self.tls.clone(), address: self.address, pass }
    }

    pub fn needs_ticket(&self) -> bool {
        self.only.is_none() && self.shared.ticket_key.is_some()
    }

    pub fn run(&self) -> Option<&RunName> {
        match &self.pass {
            Pass::Ticket(ticket) => Some(&ticket.run),
            Pass::None | Pass::Forged => None,
        }
    }

    /// Why nothing may be shown. It is asked at each request, since a connection can outlast its ticket.
    pub fn refusal(&self) -> Option<&'static str> {
        match &self.pass {
            Pass::None if self.needs_ticket() => Some("This mirror answers only a relay that has a ticket."),
            Pass::None => None,
            Pass::Forged => Some("This ticket is damaged, or was not made with this mirror's key."),
            Pass::Ticket(ticket) if ticket.has_expired() => Some("This ticket has expired."),
            Pass::Ticket(ticket) if self.only.as_ref() != Some(&ticket.reference) => {
                Some("This ticket is for another view than this listener's.")
            }
            Pass::Ticket(_) => None,
        }
    }

    /// A ticket comes through a relay, which has an address of its own.
    fn public_url(&self) -> Option<&BaseUrl> {
        self.shared.public_url.as_ref().filter(|_| self.run().is_none())
    }

    pub async fn respond(&self, request: &Parts, peer: Peer) -> Response {
        let path = percent_decode_str(request.uri.path()).decode_utf8().unwrap_or_default();
        let host = if self.shared.authority.is_some() { OriginalHost::of(request, peer.is_tls) } else { None };
        let parsed = ParsedRequest { request, peer, path: &path, target: Target::parse(&path), host };
        if let Some(why) = self.refusal() {
            counters::WITHOUT_TICKET.add(1);
            return self.fail(&parsed, forbidden(why), None).await;
        }
        let release = self.only.as_ref().or(parsed.target.as_ref().map(|target| &target.reference));
        let find = || release.map_or(Ok(None), |release| self.shared.catalog.find(release));
        loop {
            let Ok(found) = find() else { return self.fail(&parsed, unavailable(), None).await };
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
                return self.fail(&parsed, unreadable(), found.map(|(_, snapshot)| snapshot)).await;
            }
        }
    }

    async fn fail(&self, parsed: &ParsedRequest<'_>, response: Response, snapshot: Option<BlobRef>) -> Response {
        self.log(parsed, None, &Subject::Depot, &response).await;
        finish(response, snapshot.and_then(id_of))
    }

    /// The response to a CONNECT. The client then speaks to the depot as if it were the original host.
    pub fn open_tunnel(&self) -> Response {
        finish(Response::default(), self.own_snapshot().and_then(id_of))
    }

    pub fn own_snapshot(&self) -> Option<BlobRef> {
        Some(self.shared.catalog.find(self.only.as_ref()?).ok()??.1)
    }

    async fn look_up(&self, parsed: &ParsedRequest<'_>, found: Option<Found>) -> Result<Response> {
        let table = match found {
            Some((_, snapshot)) => Some(self.shared.lookup.table(snapshot).await?),
            None => None,
        };
        let (response, subject) = self.answer(parsed, found, table.as_deref()).await?;
        self.log(parsed, table.as_deref(), &subject, &response).await;
        Ok(finish(response, table.map(|table| table.id.clone())))
    }

    async fn answer(
        &self,
        parsed: &ParsedRequest<'_>,
        found: Option<Found>,
        table: Option<&LoadedSnapshot>,
    ) -> Result<Answer> {
        // Under `--only`, the one release answers to its channel's name and to its own number, and nothing else exists.
        let target = parsed.target.as_ref().filter(|target| self.shows(&target.reference, found));
        if let (Some(host), Some(table)) = (&parsed.host, table)
            && let Some(answer) = self.as_origin(parsed, host, table, target.is_some()).await?
        {
            return Ok(answer);
        }
        if !parsed.is_read() {
            let mut answer = None;
            if let (Some(target), Some(table)) = (target, table) {
                answer = Box::pin(self.post(parsed, table, &target.path, false)).await?;
            }
            return Ok(answer.unwrap_or_else(|| (read_only(), Subject::Depot)));
        }
        let (Some(target), Some(table)) = (target, table) else {
            let answer = Box::pin(self.top_level(parsed, table)).await?;
            return Ok(answer.unwrap_or_else(|| miss(parsed, table, None, parsed.host.is_some())));
        };
        if let Some(entry) = self.shared.lookup.entry(table, &target.path).await? {
            let sequence = found.map(|(sequence, _)| sequence);
            return self
                .send(RoutedRequest { sequence, ..self.routed(parsed, target.spelled) }, table, entry, false)
                .await;
        }
        let own = match (&self.shared.authority, &*target.path) {
            (Some(authority), ".depot/ca.pem") => authority.certificate.clone(),
            (Some(_), ".depot/hosts") => {
                let base = self.shared.base(&self.routed(parsed, target.spelled));
                stand_in::hosts_file(table.origins(), base.as_ref(), self.address)
            }
            // The relay asks for it to learn whether this depot stands in.
            (None, ".depot/ca.pem") => return Ok((not_found(parsed.request), Subject::Depot)),
            (_, path) => return Ok(miss(parsed, Some(table), Some(path), false)),
        };
        Ok((text(StatusCode::OK, own), Subject::Depot))
    }

    fn routed<'a>(&'a self, parsed: &'a ParsedRequest<'_>, release: &'a str) -> RoutedRequest<'a> {
        let ParsedRequest { request, peer, host, .. } = parsed;
        let is_https = peer.is_https && !peer.is_tls && !peer.is_tunnelled && request.uri.authority().is_none();
        RoutedRequest { request, release, sequence: None, host: host.as_ref(), is_https, public_url: self.public_url() }
    }

    /// Every route is sent from here, so no cache and no condition in a request comes before a block.
    async fn send(
        &self,
        routed: RoutedRequest<'_>,
        table: &LoadedSnapshot,
        entry: Arc<Entry>,
        is_original: bool,
    ) -> Result<Answer> {
        let response = match self.shared.catalog.block_of(&entry) {
            Some(block) => {
                counters::BLOCKED.add(1);
                blocked(routed.request, &block)
            }
            None => self.shared.send(&routed, table, &entry).await?,
        };
        Ok((response, Subject::Route { entry, is_original }))
    }

    /// The one answer that a snapshot may have for any POST to a path.
    async fn post(
        &self,
        parsed: &ParsedRequest<'_>,
        table: &LoadedSnapshot,
        path: &str,
        is_original: bool,
    ) -> Result<Option<Answer>> {
        if parsed.request.method != Method::POST {
            return Ok(None);
        }
        let entry = self.shared.lookup.entry(table, &format!("{}{path}", reserved::POSTS)).await?;
        let Some(entry) = entry.filter(|entry| entry.default.content.insert.is_empty()) else { return Ok(None) };
        self.send(self.routed(parsed, ""), table, entry, is_original).await.map(Some)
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
    ) -> Result<Option<Answer>> {
        let ParsedRequest { request, peer, path, .. } = *parsed;
        let is_known = table.origins().has(host);
        let paths = table.origins().paths(host, path);
        if parsed.is_read() {
            // A query may choose among files, so the route for the exact URL then goes first.
            let exact = |query| is_known.then(|| query::route_of(host.name(), path, query));
            let first = request.uri.query().and_then(exact);
            let last = std::iter::once_with(|| exact("")).flatten();
            for path in first.into_iter().map(Cow::from).chain(paths.iter().map(Cow::from)).chain(last.map(Cow::from)) {
                if let Some(entry) = self.shared.lookup.entry(table, &path).await? {
                    if let Some(response) = redirect(&entry) {
                        return Ok(Some((response, Subject::Route { entry, is_original: true })));
                    }
                    let release = self.only.as_ref().map(Reference::to_string).unwrap_or_default();
                    return self.send(self.routed(parsed, &release), table, entry, true).await.map(Some);
                }
            }
        }
        for path in &paths {
            if let Some(answer) = Box::pin(self.post(parsed, table, path, true)).await? {
                return Ok(Some(answer));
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
            (false, true) => Some(miss(parsed, Some(table), paths.first().map(String::as_str), true)),
            // With a path, it is such as npm's audit, in a release that has no advisories.
            (false, false) => {
                Some((read_only(), Subject::Absent { path: None, is_original: true, is_probe: !paths.is_empty() }))
            }
        })
    }

    /// Answers the paths that name no release: `/`, `/v2/`, a view's scripts, and a channel's name without its slash.
    async fn top_level(&self, parsed: &ParsedRequest<'_>, table: Option<&LoadedSnapshot>) -> Result<Option<Answer>> {
        // Another site's own `/setup.sh` must be a miss, and never quietly ours.
        let is_for_depot = parsed.host.as_ref().is_none_or(|host| host.may_be_depot(self.public_url()));
        let response = match (parsed.path, parsed.path.strip_prefix('/').unwrap_or_default()) {
            // Over TLS the client meant some original host, so it must not get the depot's own list of channels.
            _ if parsed.host.is_some() && parsed.peer.is_tls && parsed.path != "/v2/" => None,
            ("/", _) if is_for_depot || self.run().is_none() => Some(greeting(parsed.request, &self.channels())),
            ("/v2/" | "/v2", _) => Some(registry_version()),
            (_, script @ (reserved::SETUP_SCRIPT | reserved::SYSTEM_SCRIPT)) => {
                let (Some(only), Some(table), true) = (&self.only, table, is_for_depot) else { return Ok(None) };
                let Some(entry) = self.shared.lookup.entry(table, script).await? else { return Ok(None) };
                return self.send(self.routed(parsed, &only.to_string()), table, entry, false).await.map(Some);
            }
            (path, bare) => match path.strip_prefix(LOOKUP) {
                Some(name) => return Ok(Some((text(StatusCode::OK, ""), Subject::Name(name.into())))),
                None => bare.parse().ok().and_then(|bare| self.add_slash(&bare)),
            },
        };
        Ok(response.map(|response| (response, Subject::Depot)))
    }

    fn channels(&self) -> BTreeSet<Channel> {
        match &self.only {
            Some(only) => [only.channel.clone()].into(),
            None => self.shared.catalog.active_channels(),
        }
    }

    fn add_slash(&self, bare: &Reference) -> Option<Response> {
        let found = match self.shared.catalog.find(self.only.as_ref().unwrap_or(bare)) {
            Ok(found) => found,
            Err(Unavailable) => return Some(unavailable()),
        };
        let mut response = text(StatusCode::PERMANENT_REDIRECT, "");
        set(response.headers_mut(), header::LOCATION, &format!("{bare}/"));
        self.shows(bare, found).then_some(response)
    }
}

/// `path` is the path in the snapshot, if there is one.
fn miss(parsed: &ParsedRequest<'_>, table: Option<&LoadedSnapshot>, path: Option<&str>, is_original: bool) -> Answer {
    let mut response = not_found(parsed.request);
    let rule = table.zip(path).and_then(|(table, path)| table.snapshot.miss_rule(path));
    response.headers_mut().extend(rule.into_iter().flat_map(|rule| entry::headers(&rule.headers)));
    // An image client tries TLS on a plain mirror first.
    let tries_tls = parsed.path == "/v2/" && parsed.host.as_ref().is_some_and(|host| host.may_be_depot(None));
    let is_probe = tries_tls
        || ROUTINE.contains(&parsed.path)
        || rule.zip(path).is_some_and(|(rule, path)| rule.probes.iter().any(|end| path.ends_with(end)));
    (response, Subject::Absent { path: path.map(Into::into), is_original, is_probe })
}

/// Under stand-in every address leads back here, so a recorded redirect sends a client nowhere else.
fn redirect(entry: &Entry) -> Option<Response> {
    let (status, url) = entry.header(query::REDIRECT)?.split_once(' ')?;
    let mut response = text(status.parse().ok().filter(StatusCode::is_redirection)?, "");
    set(response.headers_mut(), header::LOCATION, url);
    Some(response)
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
