//! A route: what the depot answers for one path.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::about::{self, About};
use super::headers::is_header_value;
use super::{BlobRef, FormatError, Headers, RoutePath, ensure, is_insertable, limits, text_type};

/// The whole answer for one path: which blob to send, with which type and headers.
///
/// The builder renders every ecosystem's files and indexes as routes, which is why the depot needs to know no
/// ecosystem. `package` and `about` are for review and for blocks, and do not otherwise affect serving.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// First in the line, so that a lookup need not parse the rest.
    pub path: RoutePath,
    pub content: Content,
    /// Served instead of `content` to a client whose `Accept` prefers their type.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Content>,
    #[serde(default, skip_serializing_if = "Headers::is_empty")]
    pub headers: Headers,
    /// The purl of the package that this is a file of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    #[serde(default, skip_serializing_if = "About::is_empty", deserialize_with = "about::read")]
    pub about: About,
}

/// One representation of a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Content {
    #[serde(rename = "type")]
    pub media_type: MediaType,
    pub blob: BlobRef,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub insert: Vec<Insertion>,
}

/// The depot puts the absolute URL of `prefix` before the blob's byte `at`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Insertion {
    pub at: u64,
    pub prefix: RoutePath,
}

impl Route {
    /// The default content, then each variant.
    pub fn contents(&self) -> impl Iterator<Item = &Content> {
        std::iter::once(&self.content).chain(&self.variants)
    }

    pub fn blobs(&self) -> impl Iterator<Item = BlobRef> {
        self.contents().map(|content| content.blob)
    }

    pub(super) fn check(&self) -> Result<(), FormatError> {
        let path = &self.path;
        ensure!(self.variants.len() <= limits::VARIANTS, "`{path}` has more than {} variants", limits::VARIANTS);
        for (index, content) in self.contents().enumerate() {
            content.check(path)?;
            let essence = content.media_type.essence();
            ensure!(
                self.contents().take(index).all(|earlier| earlier.media_type.essence() != essence),
                "`{path}` has two variants of the type {essence}"
            );
        }
        ensure!(
            self.package.as_ref().is_none_or(|purl| {
                purl.starts_with("pkg:")
                    && purl.len() <= 2 * limits::PATH_BYTES
                    && purl.bytes().all(|b| b.is_ascii_graphic())
            }),
            "the package of `{path}` is not a purl"
        );
        Ok(())
    }
}

impl Content {
    fn check(&self, path: &RoutePath) -> Result<(), FormatError> {
        let limit = if self.insert.is_empty() { limits::BLOB_BYTES } else { limits::TEMPLATE_BYTES };
        ensure!(self.blob.size <= limit, "`{path}` is over the limit of {limit} bytes");
        ensure!(
            self.insert.is_sorted_by(|a, b| a.at < b.at) && self.insert.iter().all(|one| one.at <= self.blob.size),
            "the URL insertions of `{path}` are out of order or beyond its end"
        );
        ensure!(
            self.insert.iter().all(|one| is_insertable(one.prefix.as_str())),
            "a URL inserted in `{path}` has a character outside A-Za-z0-9._:/[]-"
        );
        Ok(())
    }
}

/// A `Content-Type`: a lower-case `type/subtype`, and any parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MediaType(String);

impl MediaType {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The type without its parameters.
    pub fn essence(&self) -> &str {
        self.0.split_once(';').map_or(&self.0, |(essence, _)| essence)
    }
}

impl FromStr for MediaType {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        let is_token = |token: &str| {
            !token.is_empty()
                && token.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'+' | b'-' | b'_'))
        };
        let media_type = Self(text.to_owned());
        let is_named = media_type.essence().split_once('/').is_some_and(|(main, sub)| is_token(main) && is_token(sub));
        ensure!(is_named && text.len() <= 255 && is_header_value(text), "`{text}` is not a content type");
        Ok(media_type)
    }
}

impl fmt::Display for MediaType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

text_type!(MediaType);
