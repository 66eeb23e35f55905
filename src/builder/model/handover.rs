//! What one ecosystem finds in its lock files and another carries, such as a git dependency in Cargo.lock.

use super::{Checksum, Place, PublicUrl};

/// The entries that wait for another ecosystem. That one is read later, and empties its list.
#[derive(Default)]
pub struct Handover {
    pub git: Vec<GitPin>,
    pub pypi: Vec<PypiPin>,
}

/// One exact file of a Python package, already chosen for the target.
#[derive(Clone, Debug)]
pub struct PypiPin {
    pub name: String,
    pub version: String,
    pub url: PublicUrl,
    pub checksum: Option<Checksum>,
    pub place: Place,
}

/// A repository that a lock file names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GitPin {
    /// The URL as git takes it: no `git+`, query, fragment or password.
    pub url: String,
    /// The branch, tag or revision that the project asks for.
    pub reference: Option<String>,
    pub commit: Option<String>,
    pub place: Place,
}

impl GitPin {
    /// Tidies a URL as lock files write it. A credential in it is dropped: git has its own helpers for those.
    pub fn new(url: &str, reference: Option<String>, commit: Option<String>, place: Place) -> Self {
        let url = url.strip_prefix("git+").unwrap_or(url).split(['?', '#']).next().unwrap_or_default();
        let url = match url::Url::parse(url) {
            Ok(mut parsed)
                if parsed.password().is_some() || (parsed.scheme() != "ssh" && !parsed.username().is_empty()) =>
            {
                let user = if parsed.scheme() == "ssh" { parsed.username().to_owned() } else { String::new() };
                parsed
                    .set_password(None)
                    .and(parsed.set_username(&user))
                    .map_or_else(|()| String::new(), |()| parsed.into())
            }
            _ => url.to_owned(),
        };
        Self { url, reference, commit, place }
    }

    /// The value of a purl's `vcs_url` qualifier, which is how `pins` shows a git entry.
    pub fn vcs_url(&self) -> String {
        let revision = self.commit.as_ref().or(self.reference.as_ref());
        format!("git+{}{}", self.url, revision.map(|revision| format!("@{revision}")).unwrap_or_default())
    }
}

/// Whether text is the whole id of a commit, by SHA-1 or SHA-256.
pub fn is_commit_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
