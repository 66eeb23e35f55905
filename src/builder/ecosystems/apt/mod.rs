//! Debian packages, solved and verified by apt, and served as one repository for each distribution, which sealift signs.

mod copyright;
mod fingerprint;
mod folders;
mod index;
mod library;
mod names;
mod os;
mod package;
mod profile;
mod record;
mod rehearse;
mod render;
mod select;
mod solver;
mod sources;
mod version;
mod wants;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::library::AptLibrary;
use self::os::Os;
use self::package::{Package, Pin};
pub use self::wants::Apt;
use self::wants::Wants;
use crate::builder::ecosystem::{Ecosystem, Kept, Pinned, Resolver};
use crate::builder::model::{Artifact, Fetched, Handover, Profile, Purl, Subject};
use crate::builder::project::keys_folder::REPOSITORY_KEY;
use crate::builder::project::{InputFile, Project, Secrets};
use crate::builder::routes::RouteTable;
use crate::builder::toolkit::openpgp::TextSignature;
use crate::console::Result;
use crate::format::{Digest, NameRule};

/// Where apt keeps what it has downloaded.
const ARCHIVES: &str = "/var/cache/apt/archives";

#[derive(Default, Serialize, Deserialize)]
pub struct Shared {
    /// For an image that is none of the distributions. It has no signature if there is no such repository.
    #[serde(flatten)]
    default: Repository,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    distributions: BTreeMap<Os, Repository>,
}

#[derive(Default, Serialize, Deserialize)]
struct Repository {
    /// The architectures that have an index, even an empty one.
    architectures: Vec<String>,
    /// Pins are kept only while the sources stay the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sources: Option<Digest>,
    /// Over the `Release` text. It is in the lock so that anyone can rebuild the snapshot without the key.
    #[serde(rename = "seal")]
    signature: Option<TextSignature>,
    #[serde(skip)]
    library: Option<library::Suite>,
}

impl Shared {
    fn repository(&mut self, os: Option<&Os>) -> &mut Repository {
        match os {
            None => &mut self.default,
            Some(os) => self.distributions.entry(os.clone()).or_default(),
        }
    }
}

impl Ecosystem for Apt {
    const NAME: &'static str = "apt";
    const PROFILE: &'static Profile = &profile::PROFILE;
    type Facts = Package;
    type Shared = Shared;

    fn claims_name(name: &str) -> bool {
        matches!(name, "apt.txt" | "apt-packages.txt" | "aptfile")
    }

    fn new_section(has_locks: bool) -> &'static str {
        if has_locks {
            "[apt]\n# As apt does by default. Without it, an install succeeds and leaves packages out.\nrecommends = true\n\
             # Until `sources` is set, the lists are left out with a warning.\nmay-lack-sources = true\n\
             # Copy this from the sandbox's image, from /etc/apt/sources.list.d.\n# sources = \"debian.sources\"\n"
        } else {
            "# [apt]\n# sources = \"debian.sources\"\n# packages = []\n# recommends = true\n"
        }
    }

    fn pins(lock: &InputFile, _secrets: &Secrets) -> Result<Vec<Purl>> {
        wants::read_list(lock)?.iter().filter_map(wants::Spec::pin).collect()
    }

    fn read(project: &Project, locks: &[InputFile], _handover: &mut Handover) -> Result<Option<Self>> {
        wants::read(project, locks)
    }

    fn resolve(&self, resolver: &mut Resolver<'_>, previous: Pinned<Self>) -> Result<Pinned<Self>> {
        let Pinned { shared: mut earlier, artifacts: earlier_pins, .. } = previous;
        let mut pinned = Pinned::<Self>::default();
        for wants in self.default.iter().chain(self.distributions.values()) {
            let pins: Vec<_> = earlier_pins.iter().filter(|(_, package)| package.os == wants.os).cloned().collect();
            match &wants.os {
                None => {
                    let earlier = std::mem::take(&mut earlier.default);
                    pinned.shared.default = wants.resolve(resolver, earlier, &pins, &mut pinned)?;
                }
                Some(os) => {
                    let earlier = earlier.distributions.remove(os).unwrap_or_default();
                    let repository = wants.resolve(resolver, earlier, &pins, &mut pinned)?;
                    pinned.shared.distributions.insert(os.clone(), repository);
                }
            }
        }
        Ok(pinned)
    }

    fn place(_artifact: &Artifact, package: &Package) -> String {
        format!("{:?} {}", package.os, package.file_name())
    }

    /// Each repository that has, or had, kept packages is signed again.
    fn keep(
        wants: Option<&Self>,
        resolver: &mut Resolver<'_>,
        mut kept: Kept<Self>,
        pinned: &mut Pinned<Self>,
    ) -> Result<()> {
        if wants.is_none() {
            pinned.shared = Shared::default();
        }
        for os in BTreeSet::from_iter(kept.artifacts.iter().map(|(_, package)| package.os.clone())) {
            let earlier = std::mem::take(kept.earlier.shared.repository(os.as_ref()));
            let now = std::mem::take(pinned.shared.repository(os.as_ref()));
            let own = pinned.artifacts.extract_if(.., |(_, package)| package.os == os);
            let pins = package::merge(own.chain(kept.artifacts.extract_if(.., |(_, package)| package.os == os)));
            let architectures = [&now.architectures[..], &earlier.architectures].concat();
            *pinned.shared.repository(os.as_ref()) =
                seal(&architectures, &pins, now.sources, earlier, resolver, &mut pinned.warnings)?;
            pinned.artifacts.extend(pins);
        }
        Ok(())
    }

    fn caches(&self, _artifact: &Artifact, package: &Package) -> Vec<PathBuf> {
        let own = package.path.iter().map(|path| self.dir.join(path));
        own.chain([PathBuf::from(ARCHIVES).join(package.file_name().replace(':', "%3a"))]).collect()
    }

    fn add_recorded(&self, resolver: &Resolver<'_>, pinned: &mut Pinned<Self>) -> Result<()> {
        record::add_recorded(resolver, pinned)
    }

    fn origin(_shared: &Shared, _artifact: &Artifact, package: &Package) -> Option<String> {
        package.path.clone()
    }

    fn subject(artifact: &Artifact, package: &Package) -> Option<Subject> {
        Some(package::subject(artifact.purl.clone(), &package.control, package.release.as_ref(), package.os.as_ref()))
    }

    fn name_rules() -> Vec<NameRule> {
        names::rules()
    }

    fn render_absent(table: &mut RouteTable<'_>) -> Result<()> {
        render::absent(table);
        Ok(())
    }

    fn render(shared: &Shared, artifacts: &[Fetched<'_, Package>], table: &mut RouteTable<'_>) -> Result<()> {
        render::render(shared, artifacts, table)
    }
}

impl Wants {
    /// Solves one repository, and adds its packages and warnings to `pinned`.
    fn resolve(
        &self,
        resolver: &mut Resolver<'_>,
        earlier: Repository,
        earlier_pins: &[Pin],
        pinned: &mut Pinned<Apt>,
    ) -> Result<Repository> {
        let warnings = &mut pinned.warnings;
        warnings.extend(self.sources.iter().flat_map(sources::Sources::warning));
        let sources = self.sources.as_ref().map(sources::Sources::digest);
        let local = folders::packages(&self.folders, earlier_pins, resolver, warnings)?;
        let kept = earlier_pins.iter().filter(|(artifact, _)| artifact.url.is_some());
        let kept: Vec<_> = kept.filter(|_| earlier.sources == sources).cloned().collect();
        let solved = select::select(self, &local, &kept, resolver, warnings)?;
        let mut artifacts = package::merge(local.into_iter().chain(solved));
        for (_, package) in &mut artifacts {
            package.os.clone_from(&self.os);
        }

        let repository = seal(&self.architectures, &artifacts, sources, earlier, resolver, warnings)?;
        pinned.artifacts.extend(artifacts);
        Ok(repository)
    }
}

/// Signs the repository of these packages, unless the earlier signature still holds.
fn seal(
    wanted: &[String],
    artifacts: &[Pin],
    sources: Option<Digest>,
    earlier: Repository,
    resolver: &Resolver<'_>,
    warnings: &mut Vec<String>,
) -> Result<Repository> {
    let named = artifacts.iter().flat_map(|(_, package)| &package.indexes);
    let mut architectures: Vec<_> = wanted.iter().chain(named).cloned().collect();
    architectures.sort();
    architectures.dedup();
    let listed = artifacts.iter().map(|(artifact, package)| (artifact, package));
    let release = index::Index::new(index::ORIGIN, &architectures, listed).release;
    let signature = Some(sign(&release, earlier.signature.as_ref(), resolver, warnings)?);
    Ok(Repository { architectures, sources, signature, library: None })
}

/// Signs a `Release`, unless the earlier signature still holds.
fn sign(
    release: &str,
    earlier: Option<&TextSignature>,
    resolver: &Resolver<'_>,
    warnings: &mut Vec<String>,
) -> Result<TextSignature> {
    if let Some(earlier) = earlier.filter(|earlier| earlier.clearsigned(release).is_some()) {
        return Ok(earlier.clone());
    }
    let signature = resolver.repository_key.sign(release, earlier)?;
    if earlier.is_some_and(|earlier| !earlier.has_key_of(&signature)) {
        warnings.push(format!(
            "apt: the `{REPOSITORY_KEY}` at hand is not the key that signed the earlier lock, so a sandbox that is \
             already set up must run setup.sh again"
        ));
    }
    Ok(signature)
}
