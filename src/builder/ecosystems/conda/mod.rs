//! conda packages, served as one channel for each that they came from.

mod address;
mod archive;
mod channels;
mod fingerprint;
mod folders;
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

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::address::Address;
use self::channels::Channel;
use self::package::Package;
use self::repodata::{Indexes, Upstreams};
pub use self::wants::Conda;
use crate::builder::ecosystem::{Ecosystem, Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::model::{Artifact, Fetched, Handover, Profile, Purl};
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
        lockfile::Format::of(text).is_some()
    }

    fn pins(lock: &InputFile, secrets: &Secrets) -> Result<Vec<Purl>> {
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
        if let Some(loose) = &self.loose {
            let urls = loose.channel_urls(resolver.project)?;
            let problem = solve::Problem::new(loose, &urls, &artifacts, &previous.artifacts, resolver.project);
            rows.extend(problem.solve(&self.subdirs, &upstreams, resolver.missing, &mut warnings)?);
            sources.extend(urls.into_iter().map(channels::Source::Url));
        }
        artifacts.extend(pin::pin(rows, &previous.artifacts, &upstreams, resolver, &mut warnings)?);
        sources.extend(artifacts.iter().map(|(_, package)| package.channel.clone()));
        let channels = channels::name(sources, &previous.shared.channels);
        Ok(Pinned { shared: Shared { channels, subdirs: self.subdirs.clone() }, artifacts, warnings })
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
