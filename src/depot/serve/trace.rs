//! What the logs say about a request.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use hyper::body::Body as _;
use hyper::{Method, StatusCode};

use super::connection::Client;
use super::entry::Entry;
use super::lookup::LoadedSnapshot;
use super::respond::Response;
use super::stand_in::OriginalHost;
use super::view::{ParsedRequest, View};
use crate::depot::logs::{Line, Outcome, Wanted, sanitised};
use crate::format::{BlobRef, Naming};

/// What a request turned out to be for. `is_original` says that it came for an original URL.
pub enum Subject {
    /// Something of the depot's own.
    Depot,
    Route {
        entry: Arc<Entry>,
        is_original: bool,
    },
    Absent {
        /// Where it would be in the snapshot.
        path: Option<String>,
        is_original: bool,
        is_probe: bool,
    },
    /// The relay says that a program has looked this name up.
    Name(String),
}

fn outcome_of(subject: &Subject, method: &Method, status: StatusCode) -> Outcome {
    let is_sent = *method == Method::GET && (status.is_success() || status == StatusCode::NOT_MODIFIED);
    match subject {
        _ if status.is_server_error() => Outcome::Fault,
        Subject::Route { .. } if status == StatusCode::FORBIDDEN => Outcome::Blocked,
        _ if status == StatusCode::FORBIDDEN => Outcome::Refused,
        Subject::Route { entry, .. } if is_sent && entry.package.is_some() => Outcome::Download,
        Subject::Route { .. } | Subject::Depot => Outcome::Other,
        Subject::Absent { is_probe: true, .. } => Outcome::Probe,
        Subject::Absent { .. } => Outcome::Miss,
        Subject::Name(_) => Outcome::Lookup,
    }
}

fn held_by(entry: &Entry) -> Vec<String> {
    const MOST: usize = 8;

    let name = |purl| str::rsplit_once(purl, '@').filter(|_| entry.holds.len() > MOST).map_or(purl, |(name, _)| name);
    let names = BTreeSet::from_iter(entry.holds.iter().map(|purl| name(purl.as_str())));
    names.into_iter().take(MOST).map(sanitised).collect()
}

impl View {
    pub(super) async fn log(
        &self,
        parsed: &ParsedRequest<'_>,
        table: Option<&LoadedSnapshot>,
        subject: &Subject,
        response: &Response,
    ) {
        let outcome = outcome_of(subject, &parsed.request.method, response.status());
        if self.shared.logs.wants(outcome) {
            self.queue_line(parsed, table, subject, response, outcome).await;
        }
        // Other requests that are waiting get as far as this first. One write then logs them all. It pays without a log
        // too, since each step runs while its code is in the processor's cache.
        tokio::task::yield_now().await;
        self.shared.logs.flush(outcome);
    }

    async fn queue_line(
        &self,
        parsed: &ParsedRequest<'_>,
        table: Option<&LoadedSnapshot>,
        subject: &Subject,
        response: &Response,
        mut outcome: Outcome,
    ) {
        let (path, is_original) = match subject {
            Subject::Route { entry, is_original } => (Some(entry.path.as_str()), *is_original),
            Subject::Absent { path, is_original, .. } => (path.as_deref(), *is_original),
            Subject::Depot | Subject::Name(_) => (None, parsed.peer.is_tls),
        };
        // Without the query, which may hold a secret.
        let sent = parsed.request.uri.path();
        let url = match subject {
            Subject::Name(name) => Some(format!("dns://{name}")),
            _ => parsed.host.as_ref().filter(|_| is_original).map(|host| host.url() + sent),
        };
        let (path, url) = (path.map(sanitised), url.as_deref().map(sanitised));
        let naming = match (subject, table) {
            (Subject::Route { entry, .. }, _) if entry.package.is_some() => {
                Naming { package: entry.package.clone(), ..Naming::default() }
            }
            (Subject::Route { .. } | Subject::Absent { .. }, Some(table)) if parsed.is_read() => {
                let agent =
                    parsed.request.headers.get(hyper::header::USER_AGENT).map_or(&[][..], |name| name.as_bytes());
                Naming::of(self.shared.lookup.name_rules(table).await, path.as_deref(), url.as_deref(), agent)
            }
            _ => Naming::default(),
        };
        if outcome == Outcome::Other && naming.is_index {
            outcome = Outcome::Index;
        }
        let named = table.and(parsed.target.as_ref());
        let wanted = Wanted {
            channel: named.map(|target| target.reference.channel.clone()),
            path: path.or_else(|| url.is_none().then(|| sanitised(sent))),
            url,
            method: (!parsed.is_read()).then(|| sanitised(parsed.request.method.as_str())),
            package: naming.package.as_deref().map(sanitised),
            add: naming.add.filter(|_| outcome == Outcome::Miss),
        };
        let line = self.line(parsed.peer.client, table.map(|table| table.blob), outcome, wanted);
        let bytes = response.body().size_hint().exact().filter(|_| outcome == Outcome::Download);
        let (sha256, holds) = match subject {
            Subject::Route { entry, .. } if outcome == Outcome::Download => {
                (Some(entry.default.content.blob.sha256), held_by(entry))
            }
            _ => (None, Vec::new()),
        };
        self.shared.logs.queue(&Line { status: Some(response.status().as_u16()), bytes, sha256, holds, ..line });
    }

    /// Logs a connection in which the client sent no request, as when it does not trust the certificate authority.
    pub fn log_unused_connection(&self, host: &OriginalHost, client: Client) {
        if self.refusal().is_none() {
            let (url, method) = (Some(sanitised(&format!("{}/", host.url()))), Some(Method::CONNECT.to_string()));
            let wanted = Wanted { url, method, ..Wanted::default() };
            self.shared.logs.queue(&self.line(client, self.own_snapshot(), Outcome::Miss, wanted));
            self.shared.logs.flush(Outcome::Miss);
        }
    }

    fn line(&self, client: Client, snapshot: Option<BlobRef>, outcome: Outcome, mut wanted: Wanted) -> Line {
        wanted.channel = self.only.as_ref().map(|only| only.channel.clone()).or(wanted.channel);
        Line {
            time: SystemTime::now().into(),
            client: client.to_string(),
            run: self.run().map(ToString::to_string),
            snapshot: snapshot.map(|snapshot| snapshot.sha256),
            outcome,
            status: None,
            bytes: None,
            sha256: None,
            holds: Vec::new(),
            wanted,
        }
    }
}
