//! A route as the server keeps it: only what serving needs, with its headers ready to send.

use hyper::header::{HeaderName, HeaderValue};

use crate::console::{Error, Result};
use crate::format::{Content, Digest, Headers, Route, RoutePath};
use crate::review::also_holds;

pub struct Entry {
    pub path: RoutePath,
    pub package: Option<String>,
    /// The further packages that its file holds.
    pub holds: Vec<String>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub default: Representation,
    pub variants: Vec<Representation>,
}

/// One representation of a path.
pub struct Representation {
    pub content: Content,
    pub media_type: HeaderValue,
    /// The ETag and length apply only if no URL is inserted.
    pub etag: HeaderValue,
    pub length: HeaderValue,
}

/// The format admits only legal names and values, as does everything composed here.
pub fn value(text: &str) -> Result<HeaderValue> {
    HeaderValue::from_str(text).map_err(Error::failed)
}

pub fn etag(digest: Digest) -> Result<HeaderValue> {
    value(&format!("\"{digest}\""))
}

pub fn headers(extra: &Headers) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
    extra.iter().filter_map(|(name, text)| Some((name.try_into().ok()?, value(text).ok()?)))
}

impl Representation {
    fn new(content: Content) -> Result<Self> {
        let (media_type, etag) = (value(content.media_type.as_str())?, etag(content.blob.sha256)?);
        Ok(Self { media_type, etag, length: content.blob.size.into(), content })
    }

    fn bytes(&self) -> usize {
        let insertions = self.content.insert.iter().map(|one| 64 + one.prefix.as_str().len());
        size_of::<Self>() + 256 + 2 * self.media_type.len() + insertions.sum::<usize>()
    }
}

impl Entry {
    pub fn new(route: Route) -> Result<Self> {
        Ok(Self {
            holds: also_holds(&route).filter(|purl| route.package.as_deref() != Some(purl)).map(Into::into).collect(),
            path: route.path,
            package: route.package,
            headers: headers(&route.headers).collect(),
            default: Representation::new(route.content)?,
            variants: route.variants.into_iter().map(Representation::new).collect::<Result<_>>()?,
        })
    }

    pub fn packages(&self) -> impl Iterator<Item = &str> {
        self.package.iter().chain(&self.holds).map(String::as_str)
    }

    pub fn files(&self) -> impl Iterator<Item = Digest> {
        self.variants.iter().chain([&self.default]).map(|one| one.content.blob.sha256)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name)?.1.to_str().ok()
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> u64 {
        let headers = self.headers.iter().map(|(name, value)| 160 + name.as_str().len() + value.len());
        let contents = self.variants.iter().chain([&self.default]).map(Representation::bytes);
        let names = self.packages().chain([self.path.as_str()]).map(str::len);
        headers.chain(contents).chain(names).sum::<usize>() as u64
    }
}
