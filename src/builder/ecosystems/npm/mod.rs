//! JavaScript packages, served as a registry to npm, pnpm, yarn, bun and deno.

mod audit;
mod caches;
mod entry;
mod fingerprint;
mod folders;
mod git;
mod library;
mod lockfile;
mod manager;
mod modules;
mod names;
mod platform;
mod profile;
mod project;
mod record;
mod rehearse;
mod render;
mod resolve;
mod review;
mod settings;
mod solve;
mod tarball;
mod upstream;
mod wants;
mod workspace;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use self::caches::Caches;
use self::entry::{Entry, Source};
use self::folders::Found;
pub use self::library::NpmLibrary;
use self::manager::Manager;
use self::modules::Modules;
use self::platform::Limits;
use self::project::Unlocked;
use self::settings::Settings;
use self::solve::Spec;
use self::upstream::Upstreams;
use self::workspace::Additions;
use crate::builder::advisories::Finding;
use crate::builder::ecosystem::{Ecosystem, Kept, Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::model::fingerprint::{Fingerprint, Json};
use crate::builder::model::{Artifact, Checksum, Fetched, Handover, Place, Platform, Profile, PublicUrl, Purl};
use crate::builder::project::{InputFile, Project, Secrets};
use crate::builder::routes::RouteTable;
use crate::console::{Error, Result};
use crate::format::{NameRule, Time};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    upstream: Option<Spanned<String>>,
    packages: Vec<Spanned<Spec>>,
    folders: Vec<Spanned<String>>,
    jsr: Option<Spanned<String>>,
    library: Option<Spanned<crate::builder::library::Section>>,
}

pub struct Npm {
    /// Each lock file's entries, with the settings beside it.
    locks: Vec<(Vec<Entry>, Settings)>,
    /// One for each lock file.
    additions: Vec<Additions>,
    modules: Modules,
    jsr: PublicUrl,
    projects: Vec<Unlocked>,
    managers: Vec<Manager>,
    loose: Vec<(Spec, Place)>,
    /// The settings beside the manifest, which apply to the loose specs.
    settings: Settings,
    found: Vec<Found>,
    /// A package is the same whichever mirror it comes from.
    upstreams: Upstreams,
    caches: Caches,
    dir: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Facts {
    Registry(Box<Package>),
    /// A file that is known by its URL, and is in no packument.
    Url {
        name: String,
        version: String,
    },
    /// A file that deno imports, with its path if it is JSR's.
    Module {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        jsr: Option<String>,
    },
}

/// A package for other platforms. Clients are told of it, and do not fetch it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Elsewhere {
    package: Package,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checksum: Option<Checksum>,
    limits: Limits,
}

/// One version of a package, and where the inputs expect it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Package {
    name: String,
    version: String,
    /// The addresses by which inputs know the default registry.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    registries: BTreeSet<PublicUrl>,
    /// Its scope's own registry, for which no mirror stands in.
    #[serde(skip_serializing_if = "Option::is_none")]
    scope_registry: Option<PublicUrl>,
    /// Its addresses in lock files, where they do not follow from its registry's.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    urls: BTreeSet<PublicUrl>,
    /// A copy in `folders`, from the manifest's folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    /// Whether its lock told enough for the warnings about it, which otherwise wait for its tarball.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reviewed: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Shared {
    platforms: BTreeSet<Platform>,
    /// The one that is built into npm, for which the depot answers in stand-in mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    default_registry: Option<PublicUrl>,
    /// What each loose spec was solved to, so that it stays pinned when another changes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    packages: BTreeMap<Spec, Solved>,
    /// The same for each package.json.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    projects: BTreeMap<String, Solved>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    elsewhere: BTreeMap<Purl, Elsewhere>,
    #[serde(skip_serializing_if = "Option::is_none")]
    jsr: Option<PublicUrl>,
    /// What tags meant to recorded tasks.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    tags: BTreeSet<record::Tag>,
    /// Whether a lock has a git dependency.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_git: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Solved {
    /// That of the package that a spec names, or the digest of a project's manifests.
    version: String,
    /// The package, and all that it needs.
    purls: BTreeSet<Purl>,
    /// The policy's `released-before` at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before: Option<Time>,
    /// The tags by which its packages ask for each other.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    tags: BTreeSet<record::Tag>,
}

impl Npm {
    fn all_settings(&self) -> impl Iterator<Item = &Settings> {
        self.locks
            .iter()
            .map(|(_, settings)| settings)
            .chain(self.projects.iter().map(|one| &one.settings))
            .chain([&self.settings])
    }
}

impl Facts {
    fn package(&self) -> Option<&Package> {
        if let Self::Registry(package) = self { Some(package) } else { None }
    }
}

impl Ecosystem for Npm {
    const NAME: &'static str = "npm";
    const PROFILE: &'static Profile = &profile::PROFILE;
    const HAS_VARIABLES: bool = true;
    type Facts = Facts;
    type Shared = Shared;

    fn claims_name(name: &str) -> bool {
        lockfile::NAMES.contains(&name)
    }

    fn claims_project(name: &str) -> bool {
        name == "package.json"
    }

    fn has_dependencies(manifest: &InputFile) -> bool {
        project::has_dependencies(manifest)
    }

    fn covers(input: &InputFile) -> Vec<InputFile> {
        project::covered_by(input)
    }

    fn claims_text(text: &str) -> bool {
        lockfile::is_one(text)
    }

    fn pins(lock: &InputFile, secrets: &Secrets) -> Result<Vec<Purl>> {
        if Self::claims_project(&lock.name()) {
            return Unlocked::read(lock, secrets).map(|_| Vec::new());
        }
        let (entries, modules) = (lockfile::read(lock, secrets)?, lockfile::deno::modules(lock, secrets)?);
        let modules = modules.wanted.iter().map(|(module, ..)| module.purl());
        entries.iter().filter_map(|entry| entry.purl().transpose()).chain(modules).collect()
    }

    fn read(project: &Project, locks: &[InputFile], handover: &mut Handover) -> Result<Option<Self>> {
        let Project { manifest, secrets, .. } = project;
        let Section { upstream, packages, folders, jsr, library } = manifest.get(Self::NAME)?.unwrap_or_default();
        let upstream = upstream.map(|text| project.url(&text)).transpose()?.map(|url| url.below(""));
        if locks.is_empty()
            && packages.is_empty()
            && folders.is_empty()
            && library.is_none()
            && !project.records.have(Self::NAME)
        {
            return Ok(None);
        }
        let beside = |file: &InputFile| Settings::beside(file, secrets);
        let managers = locks.iter().filter_map(Manager::beside).collect();
        let (projects, files): (Vec<_>, Vec<_>) = locks.iter().partition(|file| Self::claims_project(&file.name()));
        let projects = projects.into_iter().map(|file| Unlocked::read(file, secrets)).collect::<Result<_>>()?;
        let (mut locks, mut additions, mut modules) = (Vec::new(), Vec::new(), Modules::default());
        for file in files {
            let (entries, more) = (lockfile::read(file, secrets)?, lockfile::deno::modules(file, secrets)?);
            additions.push(Additions::beside(file, &entries, secrets)?);
            locks.push((entries, beside(file)?));
            modules.wanted.extend(more.wanted);
            modules.warnings.extend(more.warnings);
        }
        let jsr = jsr.map_or_else(|| secrets.admit(modules::JSR), |text| project.url(&text))?.below("");
        for entry in locks.iter().flat_map(|(entries, _)| entries) {
            if let Source::Git(repository) = &entry.source {
                handover.git.push(repository.pin.clone());
            }
        }
        let found = folders.iter().map(|pattern| folders::scan(project, pattern)).collect::<Result<Vec<_>>>()?;
        let npm = Self {
            locks,
            additions,
            modules,
            jsr,
            projects,
            managers,
            loose: packages.iter().map(|spec| (spec.get_ref().clone(), manifest.place(spec))).collect(),
            settings: if packages.is_empty() { Settings::default() } else { beside(&manifest.file)? },
            found: found.into_iter().flatten().collect(),
            upstreams: Upstreams::new(upstream, secrets)?,
            caches: Caches::default(),
            dir: manifest.dir().into(),
        };
        npm.upstreams.share_tokens(npm.all_settings());
        Ok(Some(npm))
    }

    fn settings(&self) -> Option<Json> {
        let used = self
            .additions
            .iter()
            .filter(|one| !one.entries.is_empty() || !one.warnings.is_empty() || one.wants_all_platforms);
        let used: Vec<_> = used.map(|one| ((&one.entries, &one.warnings), one.wants_all_platforms)).collect();
        let of_pnpm = self.all_settings().filter(|settings| settings.without_pnpms.is_some());
        let of_pnpm: Vec<_> = of_pnpm.map(|settings| (&settings.registry, &settings.scopes)).collect();
        (!used.is_empty() || !of_pnpm.is_empty()).then(|| (used, of_pnpm).fingerprint())
    }

    fn resolve(&self, resolver: &mut Resolver<'_>, previous: Pinned<Self>) -> Result<Pinned<Self>> {
        let mut pinned = resolve::resolve(self, resolver, &previous)?;
        modules::resolve(self, resolver, &mut pinned)?;
        let mut entries = self.locks.iter().flat_map(|(entries, _)| entries);
        pinned.shared.has_git = entries.any(|entry| matches!(entry.source, Source::Git(_)));
        Ok(pinned)
    }

    /// An earlier lock file's client still asks about the packages for other platforms.
    fn keep(
        _wants: Option<&Self>,
        _resolver: &mut Resolver<'_>,
        kept: Kept<Self>,
        pinned: &mut Pinned<Self>,
    ) -> Result<()> {
        if kept.artifacts.is_empty() {
            return Ok(());
        }
        let earlier = kept.earlier.shared;
        pinned.artifacts.extend(kept.artifacts);
        for (purl, elsewhere) in earlier.elsewhere {
            pinned.shared.elsewhere.entry(purl).or_insert(elsewhere);
        }
        pinned.shared.jsr = pinned.shared.jsr.take().or(earlier.jsr);
        pinned.shared.has_git |= earlier.has_git;
        Ok(())
    }

    fn caches(&self, artifact: &Artifact, facts: &Facts) -> Vec<PathBuf> {
        let in_folder = facts.package().and_then(|package| Some(self.dir.join(package.path.as_ref()?)));
        let in_yarn = facts.package().into_iter().flat_map(|package| self.caches.yarn(package));
        in_folder.into_iter().chain(Caches::npm(artifact.checksum)).chain(in_yarn).collect()
    }

    fn locate(&self, artifact: &Artifact, facts: &Facts, _fetcher: &Fetcher<'_>) -> Result<Ways> {
        match (&artifact.url, facts.package()) {
            (Some(url), package) => Ok(self.upstreams.at(url, package, self.all_settings())),
            (None, Some(package)) => self.upstreams.download(package),
            (None, None) => Err(Error::bad_input("its pin has no URL").hint("lock again with `--upgrade`")),
        }
    }

    fn add_recorded(&self, resolver: &Resolver<'_>, pinned: &mut Pinned<Self>) -> Result<()> {
        record::add_recorded(resolver, pinned)
    }

    fn origin(_shared: &Shared, _artifact: &Artifact, facts: &Facts) -> Option<String> {
        let Package { path, urls, scope_registry, registries, .. } = facts.package()?;
        path.clone().or_else(|| urls.iter().chain(scope_registry).chain(registries).next().map(ToString::to_string))
    }

    fn render_audit(findings: &[&Finding], table: &mut RouteTable<'_>) -> Result<()> {
        audit::render(findings, table)
    }

    fn name_rules() -> Vec<NameRule> {
        names::rules()
    }

    fn render_absent(table: &mut RouteTable<'_>) -> Result<()> {
        render::absent(table)
    }

    fn render(shared: &Shared, artifacts: &[Fetched<'_, Facts>], table: &mut RouteTable<'_>) -> Result<()> {
        modules::render(shared, artifacts, table)?;
        render::render(shared, artifacts, table)
    }
}
