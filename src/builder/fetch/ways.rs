//! The ways to one file, which are tried in turn as part of its download. So no download waits for another's lookup.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OnceCell;
use url::Url;

use super::http::Http;
use super::status::shown;
use super::{Answer, Request};
use crate::builder::model::{Checksum, PublicUrl};
use crate::console::{Error, Result, Status, Upstream};

/// A file as an index lists it.
pub struct Link {
    pub name: String,
    pub checksum: Option<Checksum>,
    pub url: PublicUrl,
}

type ReadLinks = dyn Fn(Answer) -> Result<Vec<Link>> + Send + Sync;

#[derive(Clone)]
pub struct Way {
    request: Request,
    /// If set, the request is for an index, which has the file's address under this name.
    listed: Option<(String, Arc<ReadLinks>)>,
}

/// After which failures the next way is tried. A file that does not match its pin is always one of them.
#[derive(Clone, Copy)]
pub enum After {
    Absence,
    /// Also a refusal, such as that of a link whose signature is missing or has expired.
    Refusal,
    AnyFailure,
}

#[derive(Clone)]
pub struct Ways {
    first: Way,
    others: Vec<(After, Way)>,
}

impl Way {
    pub fn listed(
        name: &str,
        index: Request,
        read: impl Fn(Answer) -> Result<Vec<Link>> + Send + Sync + 'static,
    ) -> Self {
        Self { request: index, listed: Some((name.into(), Arc::new(read))) }
    }
}

impl<T: Into<Request>> From<T> for Way {
    fn from(request: T) -> Self {
        Self { request: request.into(), listed: None }
    }
}

impl<T: Into<Way>> From<T> for Ways {
    fn from(way: T) -> Self {
        Self { first: way.into(), others: Vec::new() }
    }
}

impl After {
    fn covers(self, error: &Error) -> bool {
        error.status() == Status::Refused
            || matches!(
                (self, error.upstream()),
                // Artifactory answers 409 for a version of a kind that a repository does not hold.
                (_, Some(Upstream::Lacks | Upstream::Declined(409)))
                    | (Self::Refusal, Some(Upstream::Declined(_)))
                    | (Self::AnyFailure, _)
            )
    }
}

/// Of several failures, the weightiest is reported.
fn weight(error: &Error) -> u8 {
    match error.upstream() {
        _ if error.status() == Status::Refused => 3,
        Some(Upstream::Unanswered) => 2,
        Some(Upstream::Declined(_)) | None => 1,
        Some(Upstream::Lacks) => 0,
    }
}

impl Ways {
    /// The same path at each upstream, which comes with the failures after which the next is asked.
    pub fn in_turn(upstreams: impl IntoIterator<Item = (PublicUrl, After)>, path: &str) -> Option<Self> {
        let mut upstreams = upstreams.into_iter().map(|(upstream, after)| (upstream.below(path), after));
        let (first, after) = upstreams.next()?;
        Some(upstreams.fold((Self::from(&first), after), |(ways, after), (url, next)| (ways.or(after, &url), next)).0)
    }

    pub fn or(mut self, after: After, way: impl Into<Way>) -> Self {
        self.others.push((after, way.into()));
        self
    }

    /// What tells it from the ways to other files.
    pub(super) fn address(&self) -> (&Url, &str) {
        (self.first.request.url(), self.first.listed.as_ref().map_or("", |(name, _)| name))
    }

    pub(super) async fn follow<T, Work: Future<Output = Result<T>>>(self, attempt: impl Fn(Way) -> Work) -> Result<T> {
        let mut last = match attempt(self.first).await {
            Ok(found) => return Ok(found),
            Err(error) => error,
        };
        let mut reported = last.clone();
        for (after, way) in self.others {
            if !after.covers(&last) {
                break;
            }
            last = match attempt(way).await {
                Ok(found) => return Ok(found),
                Err(error) => error,
            };
            if weight(&last) > weight(&reported) {
                reported = last.clone();
            }
        }
        Err(reported)
    }
}

/// The indexes that have been read for some downloads. Each is asked for once.
#[derive(Default)]
pub(super) struct Indexes {
    by_url: Mutex<HashMap<Url, Arc<Links>>>,
    /// Only one is unpacked and parsed at a time.
    parsing: tokio::sync::Mutex<()>,
}

type Links = OnceCell<Result<Vec<Link>>>;

impl Indexes {
    /// The request for the file itself.
    pub async fn request(&self, way: Way, pin: Option<Checksum>, http: &Http) -> Result<Request> {
        let Way { request: index, listed } = way;
        let Some((name, read)) = listed else { return Ok(index) };
        let links =
            self.by_url.lock().unwrap_or_else(PoisonError::into_inner).entry(index.url.clone()).or_default().clone();
        let ask = || async {
            let sent = http.document(&index).await?;
            let _alone = self.parsing.lock().await;
            tokio::task::block_in_place(|| read(sent.decoded()?))
        };
        let links = links.get_or_init(ask).await.as_ref().map_err(Error::clone)?;
        let link = links.iter().filter(|link| link.name == name).max_by_key(|link| link.checksum == pin);
        let link = link.ok_or_else(|| {
            Error::failed(format!("{} does not list {name}", shown(&index.url)))
                .because(Upstream::Lacks)
                .hint("put a copy of the file in a `from` folder")
        })?;
        Ok(Request { login_of: index.login_of, ..Request::from(&link.url) })
    }
}
