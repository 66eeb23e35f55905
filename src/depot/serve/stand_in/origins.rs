//! From original URLs to a snapshot's paths, and back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use percent_encoding::percent_decode_str;

use crate::format::{Origin, RoutePath, is_insertable};

/// The site that a request was meant for.
pub struct Site {
    is_https: bool,
    /// In lower case, with its port unless that is the usual one.
    pub host: String,
}

impl Site {
    pub fn new(is_https: bool, authority: &Authority) -> Self {
        let name = authority.host().trim_end_matches('.').to_ascii_lowercase();
        let host = match authority.port_u16().filter(|port| *port != if is_https { 443 } else { 80 }) {
            Some(port) => format!("{name}:{port}"),
            None => name,
        };
        Self { is_https, host }
    }

    pub fn of(request: &Parts, is_tls: bool) -> Option<Self> {
        let in_header = || request.headers.get(hyper::header::HOST)?.as_bytes().try_into().ok();
        let authority = request.uri.authority().cloned().or_else(in_header)?;
        Some(Self::new(is_tls || request.uri.scheme_str() == Some("https"), &authority))
    }

    /// With no final slash.
    pub fn url(&self) -> String {
        format!("{}://{}", scheme(self.is_https), self.host)
    }
}

fn scheme(is_https: bool) -> &'static str {
    if is_https { "https" } else { "http" }
}

fn host_of(url: &str) -> &str {
    url.split('/').nth(2).unwrap_or_default()
}

pub struct Origins {
    /// By decoded URL.
    prefixes: BTreeMap<Vec<u8>, RoutePath>,
    /// By prefix, those URLs that can be put in a document.
    urls: HashMap<String, Vec<String>>,
    hosts: BTreeSet<String>,
}

impl Origins {
    pub fn new(origins: &[Origin]) -> Self {
        let mut urls: HashMap<_, Vec<_>> = HashMap::new();
        for origin in origins.iter().filter(|origin| is_insertable(&origin.url)) {
            urls.entry(origin.prefix.to_string()).or_default().push(origin.url.clone());
        }
        let decoded = origins.iter().map(|origin| (percent_decode_str(&origin.url).collect(), origin.prefix.clone()));
        let hosts = origins.iter().map(|origin| host_of(&origin.url).to_owned());
        Self { prefixes: decoded.collect(), urls, hosts: hosts.collect() }
    }

    pub fn has(&self, site: &Site) -> bool {
        self.hosts.contains(&site.host)
    }

    /// Host names and IP addresses, without ports.
    pub fn names(&self) -> BTreeSet<&str> {
        self.hosts.iter().map(|host| without_port(host)).collect()
    }

    /// Where a decoded path of a site could be: under the longest origin first, and then under the other scheme's.
    pub fn paths(&self, site: &Site, path: &str) -> Vec<String> {
        let mut paths = Vec::new();
        for is_https in [site.is_https, !site.is_https] {
            let url = format!("{}://{}{path}", scheme(is_https), site.host);
            let mut start = url.as_bytes();
            // An origin that begins `start` sorts before it, and begins every origin that lies between the two.
            while let Some((origin, prefix)) =
                self.prefixes.range::<[u8], _>((Bound::Unbounded, Bound::Included(start))).next_back()
            {
                let common = origin.iter().zip(start).take_while(|(a, b)| a == b).count();
                if common == origin.len() {
                    paths.extend(url.get(common..).map(|rest| format!("{prefix}{rest}")));
                }
                start = &start[..common.min(origin.len().saturating_sub(1))];
            }
        }
        paths
    }

    /// The original URL of a path prefix. Where there are several, a client stays on the site that it asked.
    pub fn url_of(&self, prefix: &str, asked: Option<&Site>) -> Option<String> {
        (1..=prefix.len()).rev().find_map(|end| {
            let (mapped, rest) = prefix.split_at_checked(end)?;
            let urls = self.urls.get(mapped)?;
            let own = urls.iter().find(|url| asked.is_some_and(|site| site.host == host_of(url)));
            Some(format!("{}{rest}", own.or(urls.first())?))
        })
    }
}

pub fn without_port(host: &str) -> &str {
    host.rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .map_or(host, |(name, _)| name)
        .trim_matches(['[', ']'])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origins() -> Origins {
        let pairs = [
            ("https://a.example.test/", "a/"),
            ("https://a.example.test/x/", "x/"),
            ("https://a.example.test/x/a%20b", "files/a b"),
            ("https://a.example.test/x/a'", "quoted/"),
            ("https://b.example.test/", "a/"),
        ];
        Origins::new(&pairs.map(|(url, prefix)| Origin { url: url.into(), prefix: prefix.parse().unwrap() }))
    }

    fn site(is_https: bool, host: &str) -> Site {
        Site::new(is_https, &host.parse().unwrap())
    }

    #[test]
    fn every_origin_that_begins_a_url_is_tried_longest_first() {
        let paths = |is_https, host, path| origins().paths(&site(is_https, host), path);
        assert_eq!(paths(true, "A.example.test.:443", "/x/a b"), ["files/a b", "x/a b", "a/x/a b"]);
        assert_eq!(paths(false, "user@a.example.test", "/x/z"), ["x/z", "a/x/z"]);
        assert_eq!(paths(true, "a.example.test", "/y"), ["a/y"]);
        for other in ["a.example.test:444", "a.example.tes", "a.example.test.c", "c.example.test"] {
            assert!(paths(true, other, "/x/z").is_empty(), "{other}");
        }
    }

    #[test]
    fn a_prefix_maps_back_to_the_site_that_was_asked_and_never_to_unsafe_text() {
        let asked = site(true, "b.example.test");
        assert_eq!(origins().url_of("a/sub/", Some(&asked)).unwrap(), "https://b.example.test/sub/");
        assert_eq!(origins().url_of("a/", None).unwrap(), "https://a.example.test/");
        assert_eq!([origins().url_of("quoted/", None), origins().url_of("", None)], [None, None]);
    }
}
