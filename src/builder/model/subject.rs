//! A package, as advisories would name it.

use super::Purl;

pub struct Subject {
    pub purl: Purl,
    pub built_from: Option<SourcePackage>,
}

/// A distribution's advisories are about source packages, in each of its releases.
pub struct SourcePackage {
    /// Such as `debian:12`. `None` if it is not known.
    pub release: Option<String>,
    pub name: String,
    pub version: String,
}

impl From<Purl> for Subject {
    fn from(purl: Purl) -> Self {
        Self { purl, built_from: None }
    }
}

impl Subject {
    /// Its release, or else the type of its purl.
    pub fn ecosystem(&self) -> &str {
        self.built_from.as_ref().and_then(|source| source.release.as_deref()).unwrap_or(self.purl.kind())
    }
}
