//! What the builder has found in advisories, as a snapshot carries it: each statement is the `about` of an empty route.
//!
//! So they are signed, never served, and cross in a delta only where they change. Every reader of pages has them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Name;
use crate::console::{Error, Result};
use crate::format::{Digest, Route};

/// How the path of each such route starts.
pub const PREFIX: &str = ".sealift/scan/";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Statement {
    Source(Source),
    Coverage(Coverage),
    Finding(Finding),
}

/// A file of advisories that was read.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    pub sha256: Digest,
    pub records: u64,
    /// When the newest of them was changed, as it says. It may be empty.
    pub newest: String,
}

/// The packages of one type, or of one release of a distribution.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Coverage {
    pub ecosystem: String,
    pub packages: u64,
    /// The first few.
    pub examples: Vec<String>,
    /// Why nothing can be said of them. Empty if they are covered.
    pub gap: String,
}

/// One advisory that concerns one package.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub package: String,
    pub ecosystem: String,
    pub advisory: String,
    pub aliases: Vec<String>,
    pub severity: Severity,
    pub summary: String,
    /// The lowest later version that mends it. Empty if the advisory has none.
    pub fixed: String,
    /// The advisory names the package, and the versions cannot be compared.
    pub uncertain: bool,
}

/// In rising order. A finding of unknown severity may be of any, so it is shown before the lesser ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    None,
    Low,
    Medium,
    Unknown,
    High,
    Critical,
    Malware,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Statement {
    pub fn of(route: &Route) -> Result<Option<Self>> {
        if !route.path.as_str().starts_with(PREFIX) {
            return Ok(None);
        }
        serde_json::to_value(&route.about).and_then(serde_json::from_value).map(Some).map_err(|cause| {
            Error::failed(format!("cannot read what the release says of advisories, at {}: {cause}", route.path))
                .hint("a newer sealift may have built it")
        })
    }

    #[cfg(feature = "builder")]
    pub fn path(&self) -> String {
        let digest = |parts: &[&str]| Digest::of(parts.join("\n").as_bytes()).to_string()[..24].to_owned();
        match self {
            Self::Source(source) => format!("{PREFIX}sources/{}", digest(&[&source.name])),
            Self::Coverage(coverage) => format!("{PREFIX}coverage/{}", digest(&[&coverage.ecosystem])),
            // A new advisory's findings are neighbours, and so change few pages.
            Self::Finding(Finding { package, ecosystem, advisory, .. }) => {
                format!("{PREFIX}findings/{advisory}/{}", digest(&[ecosystem, package]))
            }
        }
    }
}

impl Finding {
    pub const HEADINGS: [&str; 7] = ["SEVERITY", "ECOSYSTEM", "PACKAGE", "VERSION", "ADVISORY", "FIXED", "SUMMARY"];

    /// The worst first.
    pub fn sort(findings: &mut [Self]) {
        findings.sort_by(|a, b| {
            b.severity.cmp(&a.severity).then_with(|| (&a.package, &a.advisory).cmp(&(&b.package, &b.advisory)))
        });
    }

    pub fn row(&self) -> [String; 7] {
        const SUMMARY_SHOWN: usize = 70;

        let [_, name, version] = Name::of(&self.package).decoded().map(String::from);
        let mut summary = format!("{}{}", if self.uncertain { "(uncertain) " } else { "" }, self.summary);
        if let Some((end, _)) = summary.char_indices().nth(SUMMARY_SHOWN) {
            summary.replace_range(end.., "...");
        }
        let fixed = if self.fixed.is_empty() { "-".into() } else { self.fixed.clone() };
        [self.severity.to_string(), self.ecosystem.clone(), name, version, self.advisory.clone(), fixed, summary]
    }
}

/// The findings that one snapshot adds to another, and removes.
#[derive(Default, Serialize)]
pub struct Changes {
    pub added: Vec<Finding>,
    pub removed: Vec<Finding>,
    /// The ecosystems that advisories covered and no longer do. Their findings are not gone, but unknown.
    pub no_longer_covered: Vec<String>,
}

impl Changes {
    /// Takes in what each side has at one path.
    pub(super) fn compare(&mut self, [old, new]: [Option<Statement>; 2]) {
        match (old, new) {
            (Some(Statement::Finding(old)), None) => self.removed.push(old),
            (None, Some(Statement::Finding(new))) => self.added.push(new),
            (Some(Statement::Finding(old)), Some(Statement::Finding(new))) if old.severity != new.severity => {
                self.removed.push(old);
                self.added.push(new);
            }
            (_, Some(Statement::Coverage(new))) if new.gap.is_empty() => {}
            (Some(Statement::Coverage(old)), _) if old.gap.is_empty() => self.no_longer_covered.push(old.ecosystem),
            _ => {}
        }
    }

    /// `is_gone` tells whether the new snapshot has lost a package.
    pub(super) fn finish(&mut self, is_gone: impl Fn(&str) -> bool) {
        self.no_longer_covered.sort_unstable();
        self.removed.retain(|old| !self.no_longer_covered.contains(&old.ecosystem) || is_gone(&old.package));
        Finding::sort(&mut self.added);
        Finding::sort(&mut self.removed);
    }
}
