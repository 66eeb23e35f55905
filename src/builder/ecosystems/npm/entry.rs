//! One entry of a lock file, whichever client wrote it.

use std::collections::BTreeMap;

use base64::Engine;
use serde::{Deserialize, Serialize};

use super::git::Repository;
use super::platform::Limits;
use crate::builder::model::{Checksum, Place, PublicUrl, Purl};
use crate::builder::project::Secrets;
use crate::console::{Error, Result};
use crate::format::hex;

#[derive(Clone)]
pub struct Entry {
    /// Its real name, never an alias.
    pub name: String,
    /// Empty where the lock does not say, as for some git entries.
    pub version: String,
    pub source: Source,
    pub checksum: Option<Checksum>,
    /// Only npm's own newer locks say this much.
    pub declared: Option<Declared>,
    /// The machines that it is for, if its client fetches it on no others.
    pub only_for: Option<Limits>,
    pub place: Place,
}

#[derive(Clone)]
pub enum Source {
    /// A registry, with the tarball's address, if the lock has that.
    Registry(Option<PublicUrl>),
    Tarball(PublicUrl),
    Git(Repository),
    /// A build of a program such as node, which pnpm installs on the machines that it fits.
    Runtime(PublicUrl, Vec<Limits>),
    /// In the project's own tree, or bundled in another package's tarball.
    Included,
    /// Fetched by a plug-in, under this protocol.
    Unknown(String),
}

/// What a package says that may make its install need more than its tarball.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Declared {
    pub has_install_script: bool,
    pub optional: BTreeMap<String, String>,
    pub limits: Limits,
}

impl Entry {
    pub fn new(name: &str, version: &str, source: Source, place: Place) -> Result<Self> {
        let (name, version) = (name.trim(), version.trim());
        if matches!(source, Source::Registry(_)) {
            check_id(name, version)?;
        }
        Ok(Self {
            name: name.into(),
            version: version.into(),
            source,
            checksum: None,
            declared: None,
            only_for: None,
            place,
        })
    }

    /// Takes the strongest digest of a Subresource Integrity string.
    pub fn with_integrity(mut self, integrity: Option<&str>) -> Result<Self> {
        if let Some(text) = integrity.filter(|text| !text.trim().is_empty()) {
            let wrong = || Error::bad_input(format!("the integrity of {} is not a sha512, sha256 or sha1", self.name));
            self.checksum = Some(strongest(text).ok_or_else(wrong)?);
        }
        Ok(self)
    }

    /// `None` for what is not fetched.
    pub fn purl(&self) -> Result<Option<Purl>> {
        let (kind, qualifier) = match &self.source {
            Source::Included => return Ok(None),
            Source::Registry(_) | Source::Unknown(_) => ("npm", None),
            Source::Tarball(url) => ("npm", Some(("download_url", url.to_string()))),
            Source::Runtime(url, _) => ("generic", Some(("download_url", url.to_string()))),
            Source::Git(repository) => ("npm", Some(("vcs_url", repository.pin.vcs_url()))),
        };
        let qualifier = qualifier.as_ref().map(|(key, value)| (*key, value.as_str()));
        let purl = Purl::keeping_case(kind, &self.name, &self.version, qualifier.as_slice());
        purl.map(Some).map_err(|error| error.context(&self.place))
    }
}

impl Source {
    /// What an address means where a version could have stood.
    pub fn at(address: &str, secrets: &Secrets, place: &Place) -> Result<Self> {
        if let Some(repository) = Repository::parse(address, place) {
            return Ok(Self::Git(repository));
        }
        Ok(match address.split_once(':').map(|(protocol, _)| protocol.to_ascii_lowercase()).as_deref() {
            Some("http" | "https") => Self::Tarball(secrets.admit(address)?),
            None | Some("file" | "link" | "portal" | "workspace" | "root") => Self::Included,
            Some(protocol) => Self::Unknown(protocol.into()),
        })
    }

    /// For an entry that was asked for by version, a URL is only where its registry keeps it.
    pub fn in_registry(self) -> Self {
        if let Self::Tarball(url) = self { Self::Registry(Some(url)) } else { self }
    }
}

pub fn strongest(integrity: &str) -> Option<Checksum> {
    let of = |algorithm: &str| {
        integrity.split_whitespace().find_map(|word| {
            let (_, digits) = word.split_once('-').filter(|(named, _)| named.eq_ignore_ascii_case(algorithm))?;
            let digits = digits.split('?').next()?.trim_end_matches('=');
            Checksum::from_hex(algorithm, &hex(&base64::engine::general_purpose::STANDARD_NO_PAD.decode(digits).ok()?))
        })
    };
    ["sha512", "sha256", "sha1"].into_iter().find_map(of)
}

/// Parts `name@rest` after the name, which may itself start with `@`.
pub fn split_name(text: &str) -> Option<(&str, &str)> {
    let (at, _) = text.match_indices('@').find(|(at, _)| *at > 0)?;
    Some((&text[..at], &text[at + 1..]))
}

/// The scope of a package's name, with its `@`.
pub fn scope(name: &str) -> Option<&str> {
    name.split_once('/').map(|(scope, _)| scope)
}

/// Names become parts of paths and URLs. Capitals and the odd marks are in old names.
pub fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        !matches!(part, "" | "." | "..") && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._~!*'()".contains(&b))
    };
    match name.strip_prefix('@') {
        Some(scoped) => scoped.split_once('/').is_some_and(|(scope, name)| is_part(scope) && is_part(name)),
        None => is_part(name),
    }
}

pub fn is_version(version: &str) -> bool {
    version.bytes().all(|b| b.is_ascii_alphanumeric() || b".+-".contains(&b))
        && nodejs_semver::Version::parse(version).is_ok()
}

pub fn is_tag(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic())
        && word.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b))
        && nodejs_semver::Range::parse(word).is_err()
}

pub fn check_id(name: &str, version: &str) -> Result<()> {
    if is_name(name) && is_version(version) {
        return Ok(());
    }
    Err(Error::bad_input(format!("`{name}@{version}` is not a package's name and version")))
}

/// The registry that a tarball's address is in, if it has the usual form `REGISTRY/NAME/-/FILE`.
pub fn registry_of(url: &PublicUrl, name: &str) -> Option<PublicUrl> {
    let path = format!("/{}", url.path());
    let (above, _) = path.rsplit_once(&format!("/{name}/-/"))?;
    Some(url.root().below(above.trim_start_matches('/')).below(""))
}

/// Where a registry keeps a tarball. Most clients make this up rather than ask.
pub fn tarball_path(name: &str, version: &str) -> String {
    format!("{name}/-/{}-{version}.tgz", name.rsplit('/').next().unwrap_or(name))
}

/// Whether an address says no more than which registry it is in.
pub fn is_usual(url: &PublicUrl, name: &str, version: &str) -> bool {
    format!("/{}", url.path()).ends_with(&format!("/{}", tarball_path(name, version)))
}
