//! JavaScript packages, served as a registry to npm, pnpm, yarn and bun.

mod caches;
mod entry;
mod fingerprint;
mod folders;
mod git;
mod lockfile;
mod manager;
mod names;
mod platform;
mod profile;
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

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use self::caches::Caches;
use self::entry::{Entry, Source};
use self::folders::Found;
use self::manager::Manager;
use self::settings::Settings;
use self::solve::Spec;
use self::upstream::Upstreams;
use crate::builder::ecosystem::{Ecosystem, Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::model::{Artifact, Fetched, Handover, Place, Platform, Profile, PublicUrl, Purl};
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
}

pub struct Npm {
    /// Each lock file's entries, with the settings beside it.
    locks: Vec<(Vec<Entry>, Settings)>,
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
    /// What tags meant to recorded tasks.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    tags: BTreeSet<record::Tag>,
    /// Whether a lock has a git dependency.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_git: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Solved {
    version: String,
    /// The package, and all that it needs.
    purls: BTreeSet<Purl>,
    /// The policy's `released-before` at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before: Option<Time>,
}

impl Npm {
    fn all_settings(&self) -> impl Iterator<Item = &Settings> {
        self.locks.iter().map(|(_, settings)| settings).chain([&self.settings])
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

    fn claims_text(text: &str) -> bool {
        lockfile::is_one(text)
    }

    fn pins(lock: &InputFile, secrets: &Secrets) -> Result<Vec<Purl>> {
        lockfile::read(lock, secrets)?.iter().filter_map(|entry| entry.purl().transpose()).collect()
    }

    fn read(project: &Project, locks: &[InputFile], handover: &mut Handover) -> Result<Option<Self>> {
        let Project { manifest, secrets, .. } = project;
        let Section { upstream, packages, folders } = manifest.get(Self::NAME)?.unwrap_or_default();
        let upstream = upstream.map(|text| project.url(&text)).transpose()?.map(|url| url.below(""));
        if locks.is_empty() && packages.is_empty() && folders.is_empty() && !project.records.have(Self::NAME) {
            return Ok(None);
        }
        let beside = |file: &InputFile| Settings::beside(file, secrets);
        let managers = locks.iter().filter_map(Manager::beside).collect();
        let locks = locks.iter().map(|lock| Ok((lockfile::read(lock, secrets)?, beside(lock)?)));
        let locks = locks.collect::<Result<Vec<_>>>()?;
        for entry in locks.iter().flat_map(|(entries, _)| entries) {
            if let Source::Git(repository) = &entry.source {
                handover.git.push(repository.pin.clone());
            }
        }
        let found = folders.iter().map(|pattern| folders::scan(project, pattern)).collect::<Result<Vec<_>>>()?;
        let npm = Self {
            locks,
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

    fn resolve(&self, resolver: &mut Resolver<'_>, previous: Pinned<Self>) -> Result<Pinned<Self>> {
        let mut pinned = resolve::resolve(self, resolver, &previous)?;
        let mut entries = self.locks.iter().flat_map(|(entries, _)| entries);
        pinned.shared.has_git = entries.any(|entry| matches!(entry.source, Source::Git(_)));
        Ok(pinned)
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

    fn name_rules() -> Vec<NameRule> {
        names::rules()
    }

    fn render_absent(table: &mut RouteTable<'_>) -> Result<()> {
        render::absent(table)
    }

    fn render(shared: &Shared, artifacts: &[Fetched<'_, Facts>], table: &mut RouteTable<'_>) -> Result<()> {
        render::render(shared, artifacts, table)
    }
}
