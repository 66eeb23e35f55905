//! conda packages, served as one channel for each that they came from.

mod address;
mod archive;
mod channels;
mod environment;
mod fingerprint;
mod folders;
mod library;
mod lockfile;
mod names;
mod package;
mod pin;
mod profile;
mod record;
mod rehearse;
mod render;
mod repodata;
mod settings;
mod solve;
mod wants;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::address::{Address, FileName};
use self::channels::Channel;
pub use self::library::CondaLibrary;
use self::package::{Package, Row};
use self::repodata::{Indexes, Upstreams};
pub use self::wants::Conda;
use crate::builder::ecosystem::{Ecosystem, Kept, Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::model::{Artifact, Fetched, Found, Handover, Profile, Purl};
use crate::builder::project::{InputFile, Project, Secrets};
use crate::builder::routes::RouteTable;
use crate::console::{Error, Result};
use crate::format::NameRule;

#[derive(Default, Serialize, Deserialize)]
pub struct Shared {
    /// The channels, in the order in which clients prefer them.
    channels: Vec<Channel>,
    /// The subdirs that have an index in every channel, even an empty one.
    subdirs: Vec<String>,
    /// The version of Python that each environment file gets in each subdir.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pythons: BTreeMap<String, BTreeMap<String, String>>,
    #[serde(skip)]
    library_has_pip: bool,
}

impl Ecosystem for Conda {
    const NAME: &'static str = "conda";
    const PROFILE: &'static Profile = &profile::PROFILE;
    type Facts = Package;
    type Shared = Shared;

    fn claims_name(name: &str) -> bool {
        let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
        match extension {
            "lock" => stem == "pixi" || stem.starts_with("conda-") || stem.ends_with(".conda"),
            "yml" | "yaml" => stem.contains("conda-lock"),
            "txt" => stem == "spec-file" || stem == "explicit",
            _ => false,
        }
    }

    fn claims_text(text: &str) -> bool {
        lockfile::Format::of(text).is_some() || environment::is_one(text)
    }

    fn claims_project(name: &str) -> bool {
        environment::is_name(name)
    }

    fn has_dependencies(file: &InputFile) -> bool {
        file.read().map_or(true, |text| text.lines().any(|line| line.starts_with("dependencies")))
    }

    fn covers(input: &InputFile) -> Vec<InputFile> {
        match input.name().as_str() {
            "pixi.lock" => ["pixi.toml", "pyproject.toml"].map(|name| input.sibling(name)).into(),
            name if Self::claims_name(name) => {
                ["environment.yml", "environment.yaml"].map(|name| input.sibling(name)).into()
            }
            _ => Vec::new(),
        }
    }

    fn pins(lock: &InputFile, secrets: &Secrets) -> Result<Vec<Purl>> {
        if wants::is_environment(lock)? {
            return environment::read(lock).map(|_| Vec::new());
        }
        lockfile::pins(lock, secrets)
    }

    fn read(project: &Project, locks: &[InputFile], handover: &mut Handover) -> Result<Option<Self>> {
        wants::read(project, locks, handover)
    }

    fn resolve(&self, resolver: &mut Resolver<'_>, previous: Pinned<Self>) -> Result<Pinned<Self>> {
        let indexes = Indexes::default();
        let upstreams = Upstreams::new(resolver.fetcher, &self.tokens, &indexes);
        let mut warnings = self.omissions.iter().map(|(file, omission)| format!("{file} {omission}")).collect();
        let mut artifacts = folders::packages(&self.folders, &previous.artifacts, resolver);
        let mut sources: Vec<_> = artifacts.iter().map(|(_, package)| package.channel.clone()).collect();
        let mut rows = self.locked.clone();
        let is_environment = |file: &String| self.environments.iter().any(|one| *one.place.file == **file);
        for loose in self.loose.iter().chain(&self.environments) {
            let (urls, own) = (loose.channel_urls(resolver.project)?, loose.place.file.to_string());
            let is_own = |file: &String| if is_environment(&own) { *file == own } else { !is_environment(file) };
            let earlier: Vec<_> =
                previous.artifacts.iter().filter(|(one, _)| one.by.iter().any(is_own)).cloned().collect();
            let problem = solve::Problem::new(loose, &urls, &artifacts, &earlier, resolver.project);
            rows.extend(problem.solve(&self.subdirs, &upstreams, resolver.missing, &mut warnings)?);
            sources.extend(urls.into_iter().map(channels::Source::Url));
        }
        let mut pythons = BTreeMap::<_, BTreeMap<_, _>>::new();
        for Row { address, place, .. } in rows.iter().filter(|row| is_environment(&row.place.file.to_string())) {
            let python = FileName::parse(&address.file).ok().filter(|file| file.name == "python");
            let minor = python.map(|file| Vec::from_iter(file.version.split('.').take(2)).join("."));
            pythons
                .entry(place.file.to_string())
                .or_default()
                .extend(minor.map(|minor| (address.subdir.clone(), minor)));
        }
        pythons.retain(|_, by_subdir| !by_subdir.is_empty());
        artifacts.extend(pin::pin(rows, &previous.artifacts, &upstreams, resolver, &mut warnings)?);
        sources.extend(artifacts.iter().map(|(_, package)| package.channel.clone()));
        let channels = channels::name(sources, &previous.shared.channels);
        Ok(Pinned {
            shared: Shared { channels, subdirs: self.subdirs.clone(), pythons, library_has_pip: false },
            artifacts,
            warnings,
        })
    }

    fn keep(
        _wants: Option<&Self>,
        _resolver: &mut Resolver<'_>,
        kept: Kept<Self>,
        pinned: &mut Pinned<Self>,
    ) -> Result<()> {
        let Shared { channels, .. } = &mut pinned.shared;
        let sources = channels
            .iter()
            .map(|channel| &channel.source)
            .chain(kept.artifacts.iter().map(|(_, package)| &package.channel));
        // An earlier channel whose name another has taken gets a new one.
        let earlier = kept
            .earlier
            .shared
            .channels
            .into_iter()
            .filter(|earlier| channels.iter().all(|now| now.name != earlier.name));
        *channels = channels::name(sources.cloned(), &Vec::from_iter(channels.iter().cloned().chain(earlier)));
        pinned.artifacts.extend(kept.artifacts);
        Ok(())
    }

    fn hand_on(pinned: &Pinned<Self>, found: &mut Found) {
        found.pythons.clone_from(&pinned.shared.pythons);
    }

    fn caches(&self, artifact: &Artifact, package: &Package) -> Vec<PathBuf> {
        let own = package.path.iter().map(|path| self.dir.join(path));
        own.chain(artifact.url.iter().flat_map(pin::cached)).collect()
    }

    fn locate(&self, artifact: &Artifact, package: &Package, fetcher: &Fetcher<'_>) -> Result<Ways> {
        let (Some(url), Some(channel)) = (&artifact.url, package.channel.url()) else {
            let path = package.path.as_ref().unwrap_or(&artifact.name);
            return Err(Error::failed(format!("{path} has changed or is gone"))
                .hint("run the same command again once the folder is at rest"));
        };
        let address = Address { channel: channel.clone(), subdir: package.subdir.clone(), file: artifact.name.clone() };
        Upstreams::new(fetcher, &self.tokens, &self.indexes).request(url, &address).map(Ways::from)
    }

    fn add_recorded(&self, resolver: &Resolver<'_>, pinned: &mut Pinned<Self>) -> Result<()> {
        record::add_recorded(resolver, pinned)
    }

    fn origin(_shared: &Shared, _artifact: &Artifact, package: &Package) -> Option<String> {
        package.path.clone()
    }

    fn name_rules() -> Vec<NameRule> {
        names::rules()
    }

    fn render_absent(table: &mut RouteTable<'_>) -> Result<()> {
        render::trust(table);
        Ok(())
    }

    fn render(shared: &Shared, artifacts: &[Fetched<'_, Package>], table: &mut RouteTable<'_>) -> Result<()> {
        render::render(shared, artifacts, table)
    }
}
