//! Debian packages, solved and verified by apt, and served as one repository that sealift signs.

mod fingerprint;
mod folders;
mod index;
mod package;
mod profile;
mod rehearse;
mod render;
mod select;
mod solver;
mod sources;
mod version;
mod wants;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::package::Package;
pub use self::wants::Apt;
use crate::builder::ecosystem::{Ecosystem, Pinned, Resolver};
use crate::builder::model::{Artifact, Fetched, Handover, Profile, Purl};
use crate::builder::project::{InputFile, Project, Secrets};
use crate::builder::routes::RouteTable;
use crate::builder::toolkit::openpgp::TextSignature;
use crate::builder::toolkit::repository_key;
use crate::console::Result;
use crate::format::Digest;

/// Where apt keeps what it has downloaded.
const ARCHIVES: &str = "/var/cache/apt/archives";

#[derive(Default, Serialize, Deserialize)]
pub struct Shared {
    /// The architectures that have an index, even an empty one.
    architectures: Vec<String>,
    /// Pins are kept only while the sources stay the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sources: Option<Digest>,
    /// Over the `Release` text. It is in the lock so that anyone can rebuild the snapshot without the key.
    #[serde(rename = "seal")]
    signature: Option<TextSignature>,
}

impl Ecosystem for Apt {
    const NAME: &'static str = "apt";
    const PROFILE: &'static Profile = &profile::PROFILE;
    type Facts = Package;
    type Shared = Shared;

    fn claims_name(name: &str) -> bool {
        matches!(name, "apt.txt" | "apt-packages.txt" | "aptfile")
    }

    fn pins(lock: &InputFile, _secrets: &Secrets) -> Result<Vec<Purl>> {
        wants::read_list(lock)?.iter().filter_map(wants::Spec::pin).collect()
    }

    fn read(project: &Project, locks: &[InputFile], _handover: &mut Handover) -> Result<Option<Self>> {
        wants::read(project, locks)
    }

    fn resolve(&self, resolver: &mut Resolver<'_>, previous: Pinned<Self>) -> Result<Pinned<Self>> {
        let mut warnings = self.sources.iter().flat_map(sources::Sources::warning).collect();
        let sources = self.sources.as_ref().map(sources::Sources::digest);
        let local = folders::packages(&self.folders, &previous.artifacts, resolver)?;
        let kept = previous.artifacts.iter().filter(|(artifact, _)| artifact.url.is_some());
        let kept: Vec<_> = kept.filter(|_| previous.shared.sources == sources).cloned().collect();
        let solved = select::select(self, &local, &kept, resolver, &mut warnings)?;
        let artifacts = package::merge(local.into_iter().chain(solved));

        let named = artifacts.iter().flat_map(|(_, package)| &package.indexes);
        let mut architectures: Vec<_> = self.architectures.iter().chain(named).cloned().collect();
        architectures.sort();
        architectures.dedup();
        let listed = artifacts.iter().map(|(artifact, package)| (artifact, package));
        let release = index::Index::new(index::ORIGIN, &architectures, listed).release;
        let signature = match previous.shared.signature {
            Some(earlier) if earlier.clearsigned(&release).is_some() => earlier,
            earlier => {
                let signature = resolver.repository_key.sign(&release)?;
                if earlier.is_some_and(|earlier| !earlier.has_key_of(&signature)) {
                    warnings.push(format!(
                        "apt: this store's `{}` is not the key that signed the earlier lock, so a sandbox that is \
                         already set up must run setup.sh again",
                        repository_key::KEY_FILE
                    ));
                }
                signature
            }
        };
        Ok(Pinned { shared: Shared { architectures, sources, signature: Some(signature) }, artifacts, warnings })
    }

    fn caches(&self, _artifact: &Artifact, package: &Package) -> Vec<PathBuf> {
        let own = package.path.iter().map(|path| self.dir.join(path));
        own.chain([PathBuf::from(ARCHIVES).join(package.file_name().replace(':', "%3a"))]).collect()
    }

    fn render(shared: &Shared, artifacts: &[Fetched<'_, Package>], table: &mut RouteTable<'_>) -> Result<()> {
        render::render(shared, artifacts, table)
    }
}
