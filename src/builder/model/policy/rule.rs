//! One entry of `deny`: a package URL whose name may have wildcards, and whose version may be a range.

use std::collections::BTreeSet;
use std::fmt;

use glob::Pattern;

use super::purl_type::{PurlType, Versions};
use super::range::Range;
use crate::builder::model::{Purl, suggest};
use crate::console::{Error, Result};

/// The fewest digits that name a commit or a digest, as in git's own short ids.
const SHORTEST_ID: usize = 7;

#[derive(Clone, Debug)]
pub struct Rule {
    written: String,
    purl: Purl,
    kind: &'static PurlType,
    name: Pattern,
    versions: Denied,
}

#[derive(Clone, Debug)]
enum Denied {
    Every,
    Range(Range),
    /// The start of a commit's id or of a digest.
    Id(String),
    Label(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    Denied,
    /// The rule names the package, but cannot be held against its version. That denies it too.
    Unreadable,
}

impl Denied {
    fn parse(text: &str, kind: &PurlType) -> Result<Self> {
        match kind.versions {
            _ if text.trim() == "*" => Ok(Self::Every),
            Versions::Ordered(order) => Range::parse(text, order).map(Self::Range).map_err(|cause| {
                Error::bad_input(cause)
                    .hint("after the `@`, write a version (`2.31.0`), a series (`2.31.*`) or bounds (`>=2,<2.32`)")
            }),
            Versions::Ids { prefix } => {
                let text = text.to_ascii_lowercase();
                let digits = text.strip_prefix(prefix).unwrap_or(&text);
                if digits.len() < SHORTEST_ID || !digits.bytes().all(|b| b.is_ascii_hexdigit()) {
                    let what = if prefix.is_empty() { "a commit's id" } else { "a sha256 digest" };
                    return Err(Error::bad_input(format!(
                        "`{text}` is not {what}, and tags and ranges cannot be checked"
                    ))
                    .hint(format_args!(
                        "give at least {SHORTEST_ID} digits of {what}, or leave out the `@` part to deny all of it"
                    )));
                }
                Ok(Self::Id(format!("{prefix}{digits}")))
            }
            Versions::Labels if text.is_empty() || text.contains(|c| "<>=!~^|*, ".contains(c)) => {
                Err(Error::bad_input(format!("`{text}` is not one version, and files have no order of versions"))
                    .hint("leave out the `@` part, and use `*` in the name, as in `pkg:generic/tool-1.*`"))
            }
            Versions::Labels => Ok(Self::Label(text.into())),
        }
    }
}

impl Rule {
    /// `types` are those that sealift carries.
    pub fn parse(text: &str, types: &[&'static PurlType]) -> Result<Self> {
        let mut purl: Purl = text.parse().map_err(Error::bad_input)?;
        if types.iter().any(|kind| kind.name == purl.kind() && !kind.keeps_case) {
            purl = Purl::parse_and_fold(text).map_err(Error::bad_input)?;
        }
        Self::of(text.trim(), purl, types)
            .map_err(|error| error.context(format_args!("cannot understand the rule `{text}`")))
    }

    fn of(written: &str, purl: Purl, types: &[&'static PurlType]) -> Result<Self> {
        let known = || BTreeSet::from_iter(types.iter().map(|kind| kind.name));
        let Some(&kind) = types.iter().find(|kind| kind.name == purl.kind()) else {
            let error = Error::bad_input(format!("no package that sealift carries has the type `{}`", purl.kind()));
            let all = Vec::from_iter(known()).join(", ");
            return Err(suggest(error, purl.kind(), known()).hint(format_args!("the types are {all}")));
        };
        // A package URL's parser drops these, and would leave a rule for some other name.
        let qualifiers = written.split_once('?').map(|(_, qualifiers)| qualifiers);
        if qualifiers.is_some_and(|text| !text.contains('=')) {
            return Err(Error::bad_input("`?` is no wildcard").hint("write `*` for any run of characters"));
        }
        let name = kind.folded(&purl.name());
        // An `@` before the last slash is read as part of the name, as in `HOST/PATH@feature/x`.
        let plain = written.split(['?', '#']).next().unwrap_or_default().replacen("/@", "/", 1);
        let has_stray_at = plain.rsplit_once('/').is_some_and(|(above, _)| above.contains('@'));
        if has_stray_at || name.is_empty() || name.contains(['<', '>']) || !(kind.could_name)(&name) {
            return Err(Error::bad_input(format!("no {} package can be named `{}`", kind.name, purl.name())).hint(
                format_args!(
                    "after `pkg:{}/` comes {}, with `*` as a wildcard, and versions after an `@`",
                    kind.name, kind.form
                ),
            ));
        }
        let mut pattern = Vec::from_iter(name.split('*').map(Pattern::escape)).join("*");
        while pattern.contains("**") {
            pattern = pattern.replace("**", "*");
        }
        let name = Pattern::new(&pattern).map_err(|cause| Error::bad_input(cause.msg))?;
        let versions = purl.version().map_or(Ok(Denied::Every), |text| Denied::parse(&text, kind))?;
        Ok(Self { written: written.into(), purl, kind, name, versions })
    }

    /// The rule in its canonical spelling.
    pub fn purl(&self) -> &Purl {
        &self.purl
    }

    pub fn denies_every_version(&self) -> bool {
        matches!(self.versions, Denied::Every)
    }

    /// `version` is empty for a package that has none.
    pub fn judge(&self, kind: &str, name: &str, version: &str) -> Verdict {
        if kind != self.kind.name || !self.name.matches(&self.kind.folded(name)) {
            return Verdict::Allowed;
        }
        let is_denied = match &self.versions {
            Denied::Every => Some(true),
            _ if version.is_empty() => None,
            Denied::Range(range) => range.contains(version),
            Denied::Id(start) => Some(version.to_ascii_lowercase().starts_with(start)),
            Denied::Label(label) => Some(version.trim_start_matches('v') == label.trim_start_matches('v')),
        };
        match is_denied {
            Some(true) => Verdict::Denied,
            Some(false) => Verdict::Allowed,
            None => Verdict::Unreadable,
        }
    }

    /// Whether it is certainly about this package, as an exception must be.
    pub fn names(&self, package: &Purl) -> bool {
        self.judge(package.kind(), &package.name(), &package.version().unwrap_or_default()) == Verdict::Denied
    }

    pub fn denies(&self, kind: &str, name: &str, version: &str) -> bool {
        self.judge(kind, name, version) != Verdict::Allowed
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}
