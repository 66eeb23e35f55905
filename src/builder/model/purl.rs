//! Package URLs: one name for a package in any ecosystem.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use packageurl::PackageUrl;
use percent_encoding::percent_decode_str;

use crate::console::{Error, Result};
use crate::format::text_type;

/// Types whose names `packageurl` puts in lower case, although their registries tell `JSONStream` from `jsonstream`.
const CASED: [&str; 2] = ["golang", "npm"];

/// Spells a purl of some type with `spell`, which is given the type whose rules to follow.
fn keeping_case<E>(kind: &str, spell: impl FnOnce(&str) -> Result<String, E>) -> Result<String, E> {
    match CASED.iter().find(|cased| cased.eq_ignore_ascii_case(kind)) {
        Some(kind) => spell("generic").map(|text| text.replacen("generic", kind, 1)),
        None => spell(kind),
    }
}

/// In canonical spelling, so that equal text means an equal package.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Purl(String);

impl Purl {
    /// Whatever precedes the last slash of `name` is its namespace. An empty version is none.
    pub fn new(kind: &str, name: &str, version: &str, qualifiers: &[(&str, &str)]) -> Result<Self> {
        let compose = |kind: &str| {
            let (namespace, name) = name.rsplit_once('/').map_or((None, name), |(space, name)| (Some(space), name));
            let mut purl = PackageUrl::new(kind, name)?;
            if let Some(namespace) = namespace {
                purl.with_namespace(namespace)?;
            }
            if !version.is_empty() {
                purl.with_version(version)?;
            }
            for (key, value) in qualifiers {
                purl.add_qualifier(*key, *value)?;
            }
            Ok::<_, packageurl::Error>(purl.to_string())
        };
        // Reading it back gives the spelling that `sealift.lock` will give.
        let purl = keeping_case(kind, compose).map_err(|cause| cause.to_string()).and_then(|text| text.parse());
        purl.map_err(|cause| Error::bad_input(format!("`{name}` is not a usable {kind} package name: {cause}")))
    }

    /// What the files of one package have in common.
    pub fn without_qualifiers(&self) -> &str {
        self.0.split(['?', '#']).next().unwrap_or_default()
    }

    /// `pkg:TYPE/NAME`, and the version, both still percent-encoded.
    fn name_and_version(&self) -> (&str, Option<&str>) {
        let plain = self.without_qualifiers();
        plain.split_once('@').map_or((plain, None), |(name, version)| (name, Some(version)))
    }

    /// Its type, such as `pypi`.
    pub fn kind(&self) -> &str {
        self.0.split([':', '/']).nth(1).unwrap_or_default()
    }

    /// Decoded, with its namespace.
    pub fn name(&self) -> Cow<'_, str> {
        let (_, name) = self.name_and_version().0.split_once('/').unwrap_or_default();
        percent_decode_str(name).decode_utf8_lossy()
    }

    pub fn version(&self) -> Option<Cow<'_, str>> {
        self.name_and_version().1.map(|version| percent_decode_str(version).decode_utf8_lossy())
    }
}

impl FromStr for Purl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // People write an npm scope's `@` as it is.
        let escaped = text.trim().replacen("pkg:npm/@", "pkg:npm/%40", 1);
        let kind = escaped.split([':', '/']).nth(1).unwrap_or_default();
        let spell = |rules: &str| PackageUrl::from_str(&escaped.replacen(kind, rules, 1)).map(|purl| purl.to_string());
        match keeping_case(kind, spell) {
            Ok(purl) => Ok(Self(purl)),
            Err(cause) => Err(format!("`{text}` is not a package URL like pkg:pypi/name@1.2: {cause}")),
        }
    }
}

impl fmt::Display for Purl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

text_type!(Purl);
