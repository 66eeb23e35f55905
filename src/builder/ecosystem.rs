//! What an ecosystem is: three steps, and the types between them.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::fetch::{Fetcher, Request};
use super::input::InputFile;
use super::model::{Artifact, Checksum, Missing, Place, PublicUrl, Purl};
use super::project::Project;
use super::rehearse::{Install, Miss, Remedy};
use super::site::Site;
use crate::console::{Error, Result};
use crate::format::BlobRef;

/// A value of this type is what a project wants from one ecosystem.
///
/// Its JSON is the fingerprint by which `sealift.lock` goes stale, so it holds everything that
/// [`Ecosystem::resolve`] depends on, in a fixed order, and nothing of this machine or any secret.
pub trait Ecosystem: Serialize + Sized + 'static {
    /// Its key in the manifest, and its name in `sealift.lock`.
    const NAME: &'static str;

    /// Whether its inputs may have variables, and its pins the URLs that an index gave, which may repeat their values.
    const HAS_VARIABLES: bool = false;

    /// What rendering needs to know about one artifact. It is stored in `sealift.lock`.
    type Facts: Serialize + DeserializeOwned + Sync;
    /// What rendering needs to know once. It is stored in `sealift.lock`.
    type Shared: Serialize + DeserializeOwned + Default;

    /// Whether a file of this lower-case name is one of its lock files. `init` finds files by this.
    fn claims_name(_name: &str) -> bool {
        false
    }

    /// The same, by content, for a name that nobody claims.
    fn claims_text(_text: &str) -> bool {
        false
    }

    /// What one of its lock files pins, for every platform. No network.
    fn pins(_lock: &InputFile) -> Result<Vec<Purl>> {
        Ok(Vec::new())
    }

    /// **Read** its lock files and its section of the manifest. No network. `None` if nothing is wanted.
    fn read(project: &Project, locks: &[InputFile], handover: &mut Handover) -> Result<Option<Self>>;

    /// **Resolve** into artifacts, asking upstreams where the inputs are silent. Pins in `previous`
    /// are kept wherever their input has not changed; under `--upgrade` it is empty.
    fn resolve(&self, resolver: &mut Resolver<'_>, previous: Pinned<Self>) -> Result<Pinned<Self>>;

    /// Further purls by which `deny` can name what an artifact holds. An error keeps it from being carried.
    fn other_purls(_facts: &Self::Facts, _project: &Project) -> Result<Vec<Purl>> {
        Ok(Vec::new())
    }

    /// The rules of `deny` that made resolving leave something out. Its pins are stale once one of them is gone.
    fn limiting_rules(_shared: &Self::Shared) -> impl Iterator<Item = &Purl> {
        std::iter::empty()
    }

    /// Files on this machine that may be the artifact, such as in its client's cache.
    fn caches(&self, _artifact: &Artifact, _facts: &Self::Facts) -> Vec<PathBuf> {
        Vec::new()
    }

    /// How to download an artifact. Asked only for those that are nowhere on this machine.
    fn locate(&self, artifact: &Artifact, _facts: &Self::Facts, _fetcher: &Fetcher<'_>) -> Result<Request> {
        artifact.url.as_ref().map(Request::from).ok_or_else(|| {
            Error::failed("it is not on this machine, and has no address to fetch it from")
                .hint("put it in a `from` folder, run `sealift restore` on a bundle that has it, or lock again with `--upgrade`")
        })
    }

    /// **Render** routes and a piece of `setup.sh`, from the lock and the blobs alone. No network, clock or randomness.
    fn render(shared: &Self::Shared, artifacts: &[Fetched<'_, Self::Facts>], site: &mut Site<'_>) -> Result<()>;

    /// How `rehearse` has the real client install one of its lock files.
    fn install_lock(_project: &Project, lock: &InputFile) -> Result<Install> {
        Ok(Install::of_lock(lock))
    }

    /// The same, for what its section of the manifest lists.
    fn install_section(project: &Project) -> Result<Vec<Install>> {
        let section = project.manifest.get::<IgnoredAny>(Self::NAME)?;
        Ok(section.map(|_| Install::of_section(format!("[{}]", Self::NAME))).into_iter().collect())
    }

    /// The manifest lines that would carry something that a client missed, if that is this ecosystem's.
    fn remedy(_miss: &Miss) -> Option<Remedy> {
        None
    }
}

/// One ecosystem's part of `sealift.lock`.
pub struct Pinned<E: Ecosystem> {
    pub shared: E::Shared,
    /// The same file may be listed for each place that asks for it; those are merged.
    pub artifacts: Vec<(Artifact, E::Facts)>,
    /// Shown by every `lock`, `plan` and `build`.
    pub warnings: Vec<String>,
}

impl<E: Ecosystem> Default for Pinned<E> {
    fn default() -> Self {
        Self { shared: E::Shared::default(), artifacts: Vec::new(), warnings: Vec::new() }
    }
}

/// An artifact whose bytes are in the store.
pub struct Fetched<'a, Facts> {
    pub artifact: &'a Artifact,
    pub facts: &'a Facts,
    pub blob: BlobRef,
}

pub struct Resolver<'a> {
    pub project: &'a Project,
    pub fetcher: &'a Fetcher<'a>,
    /// What cannot be carried goes here, and resolving goes on, so that one run lists it all.
    pub missing: &'a mut Vec<Missing>,
}

/// Entries of one ecosystem's lock files that another ecosystem carries. The taker is read later, and drains its list.
#[derive(Default)]
pub struct Handover {
    pub git: Vec<GitPin>,
    pub pypi: Vec<PypiPin>,
}

/// One exact file of a Python package, already chosen for the target.
#[derive(Clone, Debug, Serialize)]
pub struct PypiPin {
    pub name: String,
    pub version: String,
    pub url: PublicUrl,
    pub checksum: Option<Checksum>,
    pub place: Place,
}

/// A repository that a lock file names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct GitPin {
    /// As git takes it: no `git+`, query, fragment or password.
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
