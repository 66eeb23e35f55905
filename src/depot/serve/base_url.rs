//! The depot's own address, as it is inserted in documents.

use std::str::FromStr;

use crate::format::{RoutePath, is_insertable};

/// `SCHEME://HOST[/PATH]`, with no final slash and only characters that need no escaping.
#[derive(Clone, Debug)]
pub struct BaseUrl(String);

impl BaseUrl {
    pub fn usual() -> Self {
        Self("http://depot".into())
    }

    /// From a request's `Host`, which the client chose.
    pub fn from_host(host: &str, is_https: bool) -> Option<Self> {
        let is_host = (1..=255).contains(&host.len()) && is_insertable(host) && !host.contains('/');
        is_host.then(|| Self(format!("{}://{host}", if is_https { "https" } else { "http" })))
    }

    /// With its port, if it has one.
    pub fn host(&self) -> &str {
        self.0.split('/').nth(2).unwrap_or_default()
    }

    /// `SCHEME://HOST:PORT`. curl and git take a proxy without a port to be on 1080.
    pub fn as_proxy(&self) -> String {
        let (scheme, port) = if self.0.starts_with("https:") { ("https", ":443") } else { ("http", ":80") };
        let has_port = self.host().rsplit_once(':').is_some_and(|(_, port)| !port.contains(']'));
        format!("{scheme}://{}{}", self.host(), if has_port { "" } else { port })
    }

    /// The absolute URL of a path prefix. `reference` has been parsed as a REF.
    pub fn of(&self, reference: &str, prefix: &RoutePath) -> String {
        format!("{}/{reference}/{prefix}", self.0)
    }
}

impl FromStr for BaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim_end_matches('/');
        let rest = text.strip_prefix("http://").or_else(|| text.strip_prefix("https://"));
        match rest.filter(|rest| !rest.is_empty() && !rest.starts_with('/') && is_insertable(rest)) {
            Some(_) => Ok(Self(text.into())),
            None => Err("write it like http://depot:8080, with only the characters A-Za-z0-9._:/[]-".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_always_has_its_port() {
        for (url, proxy) in [
            ("http://depot", "http://depot:80"),
            ("https://depot/below", "https://depot:443"),
            ("http://[::1]", "http://[::1]:80"),
            ("http://[::1]:8080", "http://[::1]:8080"),
        ] {
            assert_eq!(url.parse::<BaseUrl>().unwrap().as_proxy(), proxy);
        }
    }
}
