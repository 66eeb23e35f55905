//! Debian packages, solved and verified by apt, and served as one repository that sealift signs.

mod folders;
mod index;
mod openpgp;
mod package;
mod rehearse;
mod render;
mod select;
mod solver;
mod sources;
mod wants;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::openpgp::Seal;
use self::package::Package;
pub use self::wants::Apt;
use crate::builder::ecosystem::{Ecosystem, Fetched, Handover, Pinned, Resolver};
use crate::builder::input::InputFile;
use crate::builder::model::{Artifact, Purl};
use crate::builder::project::Project;
use crate::builder::rehearse::Install;
use crate::builder::site::Site;
use crate::console::Result;
use crate::format::Digest;

/// Where apt keeps what it has downloaded.
const ARCHIVES: &str = "/var/cache/apt/archives";

#[derive(Default, Serialize, Deserialize)]
pub struct Shared {
    /// Those that have an index, even an empty one.
    architectures: Vec<String>,
    /// Pins are kept only while the sources stay the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sources: Option<Digest>,
    /// Over the `Release` text. It is in the lock so that anyone can rebuild the snapshot without the key.
    seal: Option<Seal>,
}

impl Ecosystem for Apt {
    const NAME: &'static str = "apt";
    type Facts = Package;
    type Shared = Shared;

    fn claims_name(name: &str) -> bool {
        matches!(name, "apt.txt" | "apt-packages.txt" | "aptfile")
    }

    fn pins(lock: &InputFile) -> Result<Vec<Purl>> {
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
        let seal = match previous.shared.seal {
            Some(earlier) if earlier.in_release(&release).is_some() => earlier,
            earlier => {
                let seal = Seal::sign(&release, resolver.fetcher.writer)?;
                if earlier.is_some_and(|earlier| !earlier.has_key_of(&seal)) {
                    warnings.push(format!(
                        "apt: this store's `{}` is not the key that signed the earlier lock, so a sandbox that is \
                         already set up must run setup.sh again",
                        openpgp::KEY_FILE
                    ));
                }
                seal
            }
        };
        Ok(Pinned { shared: Shared { architectures, sources, seal: Some(seal) }, artifacts, warnings })
    }

    fn caches(&self, _artifact: &Artifact, package: &Package) -> Vec<PathBuf> {
        let own = package.path.iter().map(|path| self.dir.join(path));
        own.chain([PathBuf::from(ARCHIVES).join(package.file_name().replace(':', "%3a"))]).collect()
    }

    fn render(shared: &Shared, artifacts: &[Fetched<'_, Package>], site: &mut Site<'_>) -> Result<()> {
        render::render(shared, artifacts, site)
    }

    fn install_lock(project: &Project, lock: &InputFile) -> Result<Install> {
        rehearse::install_lock(project, lock)
    }

    fn install_section(project: &Project) -> Result<Vec<Install>> {
        rehearse::install_section(project)
    }
}
