//! Each ecosystem's own way to spell and compare versions.

use std::cmp::Ordering;

use super::{debian, maven};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Python,
    Npm,
    Cargo,
    Go,
    Debian,
    Conda,
    Maven,
}

#[derive(Clone, Debug)]
pub enum Version {
    Python(uv_pep440::Version),
    /// With how many of its three numbers were written.
    Semantic(semver::Version, usize),
    Debian(debian::Version),
    Conda(rattler_conda_version::Version),
    Maven(maven::Version),
}

impl Order {
    pub fn read(self, text: &str) -> Option<Version> {
        if !text.starts_with(|c: char| c.is_ascii_alphanumeric()) || text.contains('*') {
            return None;
        }
        match self {
            Self::Python => text.parse().ok().map(Version::Python),
            Self::Cargo | Self::Go => semantic(text),
            // Old packages have versions such as `1.0.0beta`, which npm tidies.
            Self::Npm => semantic(text).or_else(|| semantic(&nodejs_semver::Version::parse(text).ok()?.to_string())),
            Self::Debian => debian::Version::parse(text).map(Version::Debian),
            Self::Conda => text.parse().ok().map(Version::Conda),
            Self::Maven => maven::Version::parse(text).map(Version::Maven),
        }
    }

    /// Whether `>1.6` takes in the later ones of the versions that `1.6` names. To dpkg, `1.6-2` is above `1.6`,
    /// and to Go, `v1.6.2` is above `v1.6`. To npm and cargo it is not, nor is `1.6+cpu` to pip.
    pub fn is_strict(self) -> bool {
        matches!(self, Self::Debian | Self::Go)
    }
}

fn semantic(text: &str) -> Option<Version> {
    let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
    let spellings = [(text.to_owned(), 3), (format!("{text}.0"), 2), (format!("{text}.0.0"), 1)];
    spellings.into_iter().find_map(|(full, written)| Some(Version::Semantic(full.parse().ok()?, written)))
}

impl Version {
    /// `None` for versions of different orders.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        Some(match (self, other) {
            (Self::Python(ours), Self::Python(theirs)) => ours.cmp(theirs),
            (Self::Semantic(ours, _), Self::Semantic(theirs, _)) => ours.cmp_precedence(theirs),
            (Self::Debian(ours), Self::Debian(theirs)) => ours.compare(theirs),
            (Self::Conda(ours), Self::Conda(theirs)) => ours.cmp(theirs),
            (Self::Maven(ours), Self::Maven(theirs)) => ours.compare(theirs),
            _ => return None,
        })
    }

    /// Whether a rule that says `written` means this version: it is equal, or only adds what that leaves open.
    pub fn is_named_by(&self, written: &Self) -> bool {
        match (self, written) {
            (Self::Python(ours), Self::Python(theirs)) if !theirs.is_local() => ours.clone().without_local() == *theirs,
            (Self::Conda(ours), Self::Conda(theirs)) if !theirs.has_local() => *ours.strip_local() == *theirs,
            (Self::Semantic(ours, _), Self::Semantic(theirs, count @ (1 | 2))) => {
                ours.major == theirs.major && (*count == 1 || ours.minor == theirs.minor)
            }
            (Self::Debian(ours), Self::Debian(theirs)) => ours.is_named_by(theirs),
            _ => self.compare(written) == Some(Ordering::Equal),
        }
    }
}
