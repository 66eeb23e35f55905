//! The snapshot: a whole table of routes, as a list of pages. Its digest is its id.

use serde::{Deserialize, Serialize};

use super::{BlobRef, Document, FormatError, Headers, RoutePath, ensure, limits};

/// Everything that one release serves, as a table of routes that is cut into pages.
///
/// The snapshot only lists the pages, so two snapshots that differ in a few routes share the rest, and a lookup reads
/// one page. It has no channel, sequence or time: the same lock gives the same snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    pub pages: Vec<PageRef>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub misses: Vec<MissRule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<Origin>,
}

/// A page, as its snapshot lists it. `first` is the path of its first route.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PageRef {
    pub first: RoutePath,
    /// Lets a reader apply the limit on routes before it reads any page.
    pub routes: u64,
    pub blob: BlobRef,
}

/// How to answer for paths under `prefix` that have no route.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MissRule {
    pub prefix: RoutePath,
    #[serde(default, skip_serializing_if = "Headers::is_empty")]
    pub headers: Headers,
    /// Endings of paths that clients try as a matter of routine. The empty one matches all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<String>,
}

/// What was at `url` + x upstream is at `prefix` + x here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    pub url: String,
    pub prefix: RoutePath,
}

impl Snapshot {
    /// The one page that could hold a path.
    pub fn page_for(&self, path: &str) -> Option<&PageRef> {
        let after = self.pages.partition_point(|page| page.first.as_str() <= path);
        self.pages.get(after.checked_sub(1)?)
    }

    /// The rule with the longest prefix of a path.
    pub fn miss_rule(&self, path: &str) -> Option<&MissRule> {
        // Among the prefixes of one path, the longest sorts last.
        self.misses.iter().rfind(|rule| path.starts_with(rule.prefix.as_str()))
    }

    pub fn routes(&self) -> u64 {
        self.pages.iter().fold(0, |sum, page| sum.saturating_add(page.routes))
    }
}

impl Origin {
    fn is_plain_url(&self) -> bool {
        let rest = self.url.strip_prefix("https://").or_else(|| self.url.strip_prefix("http://"));
        let is_host = |host: &str| {
            !host.is_empty() && super::is_insertable(host) && !host.bytes().any(|b| b.is_ascii_uppercase())
        };
        self.url.len() <= limits::PATH_BYTES
            && self.url.bytes().all(|b| b.is_ascii_graphic() && b != b'?' && b != b'#')
            && rest.and_then(|rest| rest.split_once('/')).is_some_and(|(host, _)| is_host(host))
    }
}

impl Document for Snapshot {
    const KIND: &'static str = "snapshot";
    const FORMAT: u64 = 1;
    const MAX_BYTES: u64 = limits::SNAPSHOT_BYTES;

    fn check(&self) -> Result<(), FormatError> {
        ensure!(self.pages.is_sorted_by(|a, b| a.first < b.first), "the snapshot's pages are out of order");
        ensure!(self.pages.iter().all(|page| page.routes > 0), "the snapshot lists an empty page");
        ensure!(
            self.pages.iter().all(|page| page.blob.size <= limits::PAGE_BYTES),
            "the snapshot lists a page over the limit of {} bytes",
            limits::PAGE_BYTES
        );
        ensure!(self.routes() <= limits::ROUTES, "the snapshot is over the limit of {} routes", limits::ROUTES);
        let mut digests: Vec<_> = self.pages.iter().map(|page| page.blob.sha256).collect();
        digests.sort_unstable();
        ensure!(digests.is_sorted_by(|a, b| a < b), "the snapshot lists one page twice");
        ensure!(self.misses.is_sorted_by(|a, b| a.prefix < b.prefix), "the snapshot's miss rules are out of order");
        ensure!(
            self.misses.iter().all(|rule| rule.probes.is_sorted_by(|a, b| a < b)),
            "a miss rule's probes are out of order"
        );
        ensure!(self.origins.is_sorted_by(|a, b| a.url < b.url), "the snapshot's origins are out of order");
        ensure!(
            self.origins.iter().all(Origin::is_plain_url),
            "an origin is not an http or https URL with a path and without a user, query or fragment"
        );
        Ok(())
    }
}
