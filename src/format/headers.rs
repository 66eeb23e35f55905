//! Extra response headers that a snapshot may set.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{FormatError, ensure, limits};

/// Headers that frame a response, send a client elsewhere, keep state in it, or are the depot's to set.
const FORBIDDEN: [&str; 28] = [
    "accept-ranges",
    "alt-svc",
    "authentication-info",
    "connection",
    "content-encoding",
    "content-length",
    "content-location",
    "content-range",
    "content-type",
    "date",
    "etag",
    "keep-alive",
    "last-modified",
    "link",
    "location",
    "refresh",
    "set-cookie",
    "set-cookie2",
    "strict-transport-security",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "vary",
    "www-authenticate",
    "x-content-type-options",
    "x-lighttpd-send-file",
    "x-sendfile",
];

/// `x-accel-` would steer an nginx in front of the depot.
const FORBIDDEN_PREFIXES: [&str; 3] = ["proxy-", "sealift-", "x-accel-"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Headers(BTreeMap<String, String>);

impl Headers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

/// Printable ASCII with no space at either end.
pub(super) fn is_header_value(value: &str) -> bool {
    value.bytes().all(|b| matches!(b, b' '..=b'~')) && value.trim() == value
}

impl TryFrom<BTreeMap<String, String>> for Headers {
    type Error = FormatError;

    fn try_from(headers: BTreeMap<String, String>) -> Result<Self, FormatError> {
        let bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        ensure!(
            headers.len() <= limits::HEADERS && bytes <= limits::HEADER_BYTES,
            "extra headers are over the limit of {} headers or {} bytes",
            limits::HEADERS,
            limits::HEADER_BYTES
        );
        for (name, value) in &headers {
            ensure!(
                !name.is_empty() && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-')),
                "`{name}` is not a lower-case header name"
            );
            ensure!(
                !FORBIDDEN.contains(&name.as_str()) && !FORBIDDEN_PREFIXES.iter().any(|start| name.starts_with(start)),
                "a snapshot may not set the header `{name}`"
            );
            ensure!(is_header_value(value), "the value of the header `{name}` is not printable ASCII");
        }
        Ok(Self(headers))
    }
}
