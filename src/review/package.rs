//! What a route says about its package.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use crate::format::{Datum, Route};

/// A purl without its qualifiers, which is what the files of one package have in common.
pub fn identity(purl: &str) -> &str {
    purl.split(['?', '#']).next().unwrap_or_default()
}

/// The parts of a purl, still percent-encoded. Any text can be split so, because the format does not check a purl's
/// syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name<'a> {
    pub ecosystem: &'a str,
    /// The name, after any namespace.
    pub path: &'a str,
    /// Empty if there is none.
    pub version: &'a str,
}

impl<'a> Name<'a> {
    pub fn of(purl: &'a str) -> Self {
        let plain = identity(purl.strip_prefix("pkg:").unwrap_or(purl));
        let (ecosystem, rest) = plain.split_once('/').unwrap_or(("", plain));
        let (path, version) = rest.rsplit_once('@').filter(|(path, _)| !path.is_empty()).unwrap_or((rest, ""));
        Self { ecosystem, path, version }
    }

    /// The ecosystem, name and version as people write them.
    pub fn decoded(self) -> [Cow<'a, str>; 3] {
        [self.ecosystem, self.path, self.version].map(|part| percent_decode_str(part).decode_utf8_lossy())
    }
}

fn text<'a>(route: &'a Route, key: &str) -> Option<&'a str> {
    match route.about.get(key)? {
        Datum::Text(text) if !text.is_empty() => Some(text),
        _ => None,
    }
}

/// As the package declares it.
pub fn license(route: &Route) -> Option<&str> {
    text(route, "license")
}

/// The key of a route's `about` that has the purls of further packages in the same file. Spaces part them, since a list
/// has room for only so many.
const HOLDS: &str = "holds";

fn texts<'a>(route: &'a Route, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let items = if let Some(Datum::List(items)) = route.about.get(key) { &items[..] } else { &[] };
    items.iter().filter_map(|item| if let Datum::Text(text) = item { Some(text.as_str()) } else { None })
}

pub fn also_holds(route: &Route) -> impl Iterator<Item = &str> {
    text(route, HOLDS).into_iter().flat_map(|purls| purls.split(' '))
}

/// Adds to what a route's file holds, so that `diff` does not take those packages for gone, and a block finds them.
#[cfg(feature = "builder")]
pub fn add_held<'a>(route: &mut Route, purls: impl IntoIterator<Item = &'a str>) {
    let mut all = std::collections::BTreeSet::from_iter(also_holds(route));
    purls.into_iter().for_each(|purl| _ = all.insert(identity(purl)));
    if !all.is_empty() {
        let purls = Vec::from_iter(all).join(" ");
        route.about.insert(HOLDS.into(), Datum::Text(purls));
    }
}

/// Its licence as an SPDX expression, where the builder could tell one.
pub fn spdx(route: &Route) -> Option<&str> {
    text(route, "spdx")
}

/// Where the file came from: a URL, a path in the project, or a registry.
pub fn origin(route: &Route) -> Option<&str> {
    text(route, "from")
}

/// The project's files, or the library, that asked for it.
pub fn askers(route: &Route) -> impl Iterator<Item = &str> {
    texts(route, "by")
}

pub fn released(route: &Route) -> Option<&str> {
    text(route, "released")
}
