//! Addresses that are safe to write down.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::Url;

use super::placeholder;
use crate::format::text_type;

/// An http or https URL without the parts that can hold a secret: user, password, query and fragment.
/// Where its path has a secret, `Secrets::admit` puts a placeholder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublicUrl(Url);

impl PublicUrl {
    /// Drops the secret parts. `Secrets::admit` does the same, and remembers them for fetching.
    pub fn of(url: &Url) -> Result<Self, String> {
        let mut public = url.clone();
        public.set_query(None);
        public.set_fragment(None);
        let has_host = public.set_username("").and(public.set_password(None)).is_ok();
        if !has_host || !matches!(url.scheme(), "http" | "https") {
            return Err(format!("only http and https URLs can be fetched, not `{}:`", url.scheme()));
        }
        Ok(Self(public))
    }

    /// Such as `A or B`, for upstreams that are tried in turn. `None` if there is none.
    pub fn any_of<'a>(urls: impl IntoIterator<Item = &'a Self>) -> Option<String> {
        urls.into_iter().map(ToString::to_string).reduce(|all, url| format!("{all} or {url}"))
    }

    pub fn as_url(&self) -> &Url {
        &self.0
    }

    /// The host with its port, unless that is the usual one.
    pub fn host(&self) -> &str {
        self.0.authority()
    }

    /// The path as the depot sees it: decoded, and without its first slash.
    pub fn path(&self) -> String {
        percent_decode_str(self.0.path().trim_start_matches('/')).decode_utf8_lossy().into_owned()
    }

    pub fn file_name(&self) -> String {
        self.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned()
    }

    /// `SCHEME://HOST/`.
    pub fn root(&self) -> Self {
        self.with_path("/")
    }

    /// `path` is already percent-encoded.
    pub fn with_path(&self, path: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(path);
        Self(url)
    }

    /// Appends a path, encoding each part of it. An empty one only adds the final slash.
    pub fn below(&self, path: &str) -> Self {
        let mut url = self.0.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.pop_if_empty().extend(path.split('/'));
        }
        Self(url)
    }
}

impl FromStr for PublicUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::of(&Url::parse(text.trim()).map_err(|cause| format!("not a URL: {cause}"))?)
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&placeholder::replace(self.0.as_str(), |label| Some(placeholder::written(label))))
    }
}

text_type!(PublicUrl);
