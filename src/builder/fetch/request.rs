//! What to ask an upstream for.

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::status::shown;
use crate::builder::model::PublicUrl;
use crate::console::{Error, Result};

/// Several times the longest list of versions that a public registry has.
const DOCUMENT_BYTES: u64 = 256 << 20;

/// A GET, unless it has a body. Credentials are added by the fetcher, for each host on its own.
#[derive(Clone)]
pub struct Request {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Option<String>,
    /// Addresses on other hosts whose answers led here.
    pub(super) led_by: Vec<Url>,
    /// An address whose credential is sent if this one, on the same origin, has none.
    pub(super) login_of: Option<Url>,
    /// The most bytes that it may have as a document.
    pub(super) limit: u64,
}

/// A URL as an upstream gave it, perhaps with a query. It is never shown as it is.
impl From<Url> for Request {
    fn from(url: Url) -> Self {
        Self { url, headers: HeaderMap::new(), body: None, led_by: Vec::new(), login_of: None, limit: DOCUMENT_BYTES }
    }
}

impl From<&PublicUrl> for Request {
    fn from(url: &PublicUrl) -> Self {
        url.as_url().clone().into()
    }
}

impl Request {
    /// Sent to every host on the way, except a login or a cookie, which stays with the first.
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// For the one protocol that reads by POST.
    pub fn posting(self, body: String) -> Self {
        Self { body: Some(body), ..self }
    }

    pub fn with_login_of(self, index: &PublicUrl) -> Self {
        Self { login_of: Some(index.as_url().clone()), ..self }
    }

    /// For a document that has a limit of its own.
    pub fn up_to(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    /// Notes that an answer from `from` gave its address.
    pub fn led_by(mut self, from: &Url) -> Self {
        self.led_by.extend((from.origin() != self.url.origin()).then(|| from.clone()));
        self
    }

    pub(super) fn redirected(mut self, next: Url) -> Result<Self> {
        // A POST is a read only at an address that means one, such as Git LFS's `objects/batch`.
        let has_same_end = next.path().rsplit('/').take(2).eq(self.url.path().rsplit('/').take(2));
        if self.body.is_some() && !(has_same_end && next.query().is_none_or(|query| Some(query) == self.url.query())) {
            return Err(Error::refused(format!("{} redirects a POST to {}", shown(&self.url), shown(&next))));
        }
        if next.origin() != self.url.origin() {
            self.headers.remove(header::AUTHORIZATION);
            self.headers.remove(header::COOKIE);
        }
        let from = std::mem::replace(&mut self.url, next);
        Ok(self.led_by(&from))
    }

    pub fn url(&self) -> &Url {
        &self.url
    }
}
