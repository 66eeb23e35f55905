//! Package URLs: one name for a package in any ecosystem.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use packageurl::PackageUrl;
use percent_encoding::percent_decode_str;

use crate::console::{Error, Result};
use crate::format::text_type;

/// The type whose rules leave a name as it is.
const PLAIN: &str = "generic";

/// A package URL, such as `pkg:pypi/requests@2.31.0`.
///
/// It names a package in the lock, the policy, the SBOM and messages. It is in canonical spelling, so equal text means
/// an equal package.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Purl(String);

impl Purl {
    /// Whatever precedes the last slash of `name` is its namespace. An empty version is none. The name is folded as
    /// the purl specification says for that type.
    pub fn new(kind: &str, name: &str, version: &str, qualifiers: &[(&str, &str)]) -> Result<Self> {
        Self::compose(kind, kind, name, version, qualifiers)
    }

    /// The same without folding, for a registry that tells `JSONStream` from `jsonstream` although the specification
    /// does not.
    pub fn keeping_case(kind: &str, name: &str, version: &str, qualifiers: &[(&str, &str)]) -> Result<Self> {
        Self::compose(kind, PLAIN, name, version, qualifiers)
    }

    /// Spells a purl of one type by the rules of `rules`, which is a type too.
    fn compose(kind: &str, rules: &str, name: &str, version: &str, qualifiers: &[(&str, &str)]) -> Result<Self> {
        let spell = || {
            let (namespace, name) = name.rsplit_once('/').map_or((None, name), |(space, name)| (Some(space), name));
            let mut purl = PackageUrl::new(rules, name)?;
            if let Some(namespace) = namespace {
                purl.with_namespace(namespace)?;
            }
            if !version.is_empty() {
                purl.with_version(version)?;
            }
            for (key, value) in qualifiers {
                purl.add_qualifier(*key, *value)?;
            }
            Ok::<_, packageurl::Error>(purl.to_string().replacen(&format!(":{rules}/"), &format!(":{kind}/"), 1))
        };
        // Reading it back gives the spelling that `sealift.lock` will give.
        let purl = spell().map_err(|cause| cause.to_string()).and_then(|text| Self::read(&text, rules));
        purl.map_err(|cause| Error::bad_input(format!("`{name}` is not a usable {kind} package name: {cause}")))
    }

    /// Reads a purl that a person wrote, and folds its name as [`Purl::new`] does.
    pub fn parse_and_fold(text: &str) -> Result<Self, String> {
        Self::read(text, type_in(text))
    }

    fn read(text: &str, rules: &str) -> Result<Self, String> {
        let kind = type_in(text);
        // People write the `@` that starts a namespace as it is.
        let escaped = text.trim().replacen(&format!("pkg:{kind}/@"), &format!("pkg:{kind}/%40"), 1);
        match PackageUrl::from_str(&escaped.replacen(&format!(":{kind}/"), &format!(":{rules}/"), 1)) {
            Ok(purl) => {
                let (theirs, ours) = (format!(":{rules}/"), format!(":{}/", kind.to_ascii_lowercase()));
                Ok(Self(if kind.is_empty() { purl.to_string() } else { purl.to_string().replacen(&theirs, &ours, 1) }))
            }
            Err(cause) => Err(format!("`{text}` is not a package URL like pkg:pypi/name@1.2: {cause}")),
        }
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
        type_in(&self.0)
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

fn type_in(text: &str) -> &str {
    text.split([':', '/']).nth(1).unwrap_or_default()
}

/// Keeps the name's case, as a lock has it.
impl FromStr for Purl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::read(text, PLAIN)
    }
}

impl fmt::Display for Purl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

text_type!(Purl);
