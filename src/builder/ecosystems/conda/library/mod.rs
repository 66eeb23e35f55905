//! `[conda.library]`: packages of the section's channels. A name comes from the first channel that has it.

mod index;
mod indexes;
mod specs;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::address::{Address, FileName, Tokens, is_word, subdir_of};
use super::channels::{self, Source as ChannelSource};
use super::repodata::{Indexes, Upstreams};
use super::wants::{Loose, Section};
use super::{Conda, Shared, pin};
use crate::builder::ecosystem::{Around, Library, Pin, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::library::{Build, Catalog, Entry, File, Lines, Rules, Settings, Source, Stored};
use crate::builder::model::fingerprint::{Fingerprint, Json};
use crate::builder::model::{Fetched, PublicUrl, Purl};
use crate::builder::project::Project;
use crate::builder::routes::{BINARY, RouteTable};
use crate::console::{Error, Result};

pub struct CondaLibrary {
    /// Its channels and its machine.
    loose: Loose,
    subdirs: Vec<&'static str>,
    tokens: Tokens,
    indexes: Indexes,
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    channel: PublicUrl,
    subdir: String,
    /// As it is served.
    record: Box<RawValue>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Channels {
    channels: Vec<PublicUrl>,
    has_pip: bool,
}

/// All is in the catalog before anything is chosen.
struct Subdirs(Vec<String>);

impl Source for Subdirs {
    fn targets(&self) -> Vec<String> {
        self.0.clone()
    }
}

impl Fingerprint for CondaLibrary {
    fn fingerprint(&self) -> Json {
        let Self { loose: Loose { channels, system, .. }, subdirs: _, tokens: _, indexes: _ } = self;
        let system: BTreeMap<_, _> = system.iter().map(|(key, version)| (key.name(), version)).collect();
        Json::object().and("channels", channels).and("system", system).end()
    }
}

impl Rules for CondaLibrary {
    fn matcher(builds: &[Build<&str>]) -> impl Fn(&str, &[String]) -> Vec<usize> {
        let versions = builds.chunk_by(|a, b| a.version == b.version).map(|same| (same[0].version.parse().ok(), same));
        let versions: Vec<_> = versions.collect();
        move |range, _| {
            let (Some(range), mut found, mut start) = (specs::Range::parse(range), Vec::new(), 0) else {
                return Vec::new();
            };
            for (version, same) in &versions {
                if version.as_ref().is_some_and(|version| range.allows_version(version)) {
                    found.extend(
                        (start..).zip(*same).filter(|(_, build)| range.allows_build(build.labels)).map(|(at, _)| at),
                    );
                }
                start += same.len();
            }
            found
        }
    }

    fn purl(name: &str, version: &str) -> Result<Purl> {
        Purl::new("conda", name, version, &[])
    }
}

/// The name under which a channel is served.
fn name_of<'a>(channel: &ChannelSource, shared: &'a Shared) -> Result<&'a str> {
    let known = shared.channels.iter().find(|known| known.source == *channel).ok_or_else(|| {
        Error::bad_input("the lock does not list its channel")
            .hint("restore it from version control, or run `sealift lock --upgrade`")
    })?;
    Ok(&known.name)
}

fn is_pinned(entry: &Entry<Listed>, pins: &[&Pin<'_, CondaLibrary>]) -> bool {
    let is_same = |pin: &&Pin<'_, CondaLibrary>| {
        let is_beside = pin.facts.channel.url() == Some(&entry.facts.channel) && pin.facts.subdir == entry.facts.subdir;
        is_beside && entry.files.first().is_some_and(|file| file.name == pin.artifact.name)
    };
    pins.iter().any(is_same)
}

impl Library for CondaLibrary {
    type Of = Conda;
    type Facts = Listed;
    type Shared = Channels;

    fn read(project: &Project) -> Result<Vec<(String, Settings, Self)>> {
        let section: Section = project.manifest.get("conda")?.unwrap_or_default();
        let Some(own) = &section.library else { return Ok(Vec::new()) };
        let settings = Settings::read(own, project, (3, false), |name| {
            is_word(name).then(|| name.to_ascii_lowercase()).filter(|name| !name.contains('='))
        })?;
        let (mut tokens, subdirs) = (Tokens::default(), project.platforms.iter().filter_map(subdir_of).collect());
        let loose = section.loose(project, &mut tokens)?;
        Ok(vec![("conda".into(), settings, Self { loose, subdirs, tokens, indexes: Indexes::default() })])
    }

    fn open<'a>(&'a self, settings: &Settings, resolver: &'a Resolver<'a>) -> Result<(impl Source, Catalog, Channels)> {
        let channels = self.loose.channel_urls(resolver.project)?;
        let allows_pip =
            !settings.exclude.contains("pip") && resolver.project.policy.rule_against_all("conda", "pip").is_none();
        let catalog = index::read(self, &channels, allows_pip, resolver.fetcher)?;
        Ok((
            Subdirs(self.subdirs.iter().map(ToString::to_string).collect()),
            catalog,
            Channels { channels, has_pip: false },
        ))
    }

    fn seal(
        &self,
        shared: &mut Channels,
        earlier: &Channels,
        lines: &Lines,
        _resolver: &Resolver<'_>,
    ) -> Result<Vec<String>> {
        let mut gone: Vec<_> = earlier.channels.iter().filter(|url| !shared.channels.contains(url)).collect();
        let mut groups = lines.groups()?;
        while let Some(group) = groups.next()? {
            shared.has_pip |= group.name == "pip";
            // `keep` may have builds of a channel that is no longer asked.
            if !gone.is_empty() {
                let entries = lines.entries::<Listed>(group)?;
                shared.channels.extend(
                    gone.extract_if(.., |url| entries.iter().any(|entry| entry.facts.channel == **url)).cloned(),
                );
            }
        }
        Ok(Vec::new())
    }

    fn caches(&self, entry: &Entry<Listed>, file: &File) -> Vec<PathBuf> {
        pin::cached(&entry.facts.channel.below(&entry.facts.subdir).below(&file.name))
    }

    fn locate(
        &self,
        _shared: &Channels,
        _name: &str,
        entry: &Entry<Listed>,
        file: &File,
        fetcher: &Fetcher<'_>,
    ) -> Result<Ways> {
        let address = Address {
            channel: entry.facts.channel.clone(),
            subdir: entry.facts.subdir.clone(),
            file: file.name.clone(),
        };
        let url = file.url.clone().unwrap_or_else(|| address.url());
        Upstreams::new(fetcher, &self.tokens, &self.indexes).request(&url, &address).map(Ways::from)
    }

    fn announce(own: &Channels, shared: &mut Shared) {
        let pinned = shared.channels.iter().map(|channel| channel.source.clone());
        let (folders, remote): (Vec<_>, Vec<_>) = pinned.partition(|source| source.url().is_none());
        // Under strict priority, a channel that only a lock file names would hide the library's versions.
        let sources = folders.into_iter().chain(own.channels.iter().cloned().map(ChannelSource::Url)).chain(remote);
        shared.channels = channels::name(sources, &shared.channels);
        shared.library_has_pip |= own.has_pip;
    }

    fn package_of(pin: &Pin<'_, Self>, _shared: &Shared) -> Option<String> {
        FileName::parse(&pin.artifact.name).ok().map(|file| file.name.into())
    }

    fn layout(around: &Around<'_, Self>) -> String {
        let name = |url: &PublicUrl| {
            format!("{url} {}", name_of(&ChannelSource::Url(url.clone()), around.of).unwrap_or_default())
        };
        Vec::from_iter(around.library.channels.iter().map(name)).join(" ")
    }

    fn render_package(
        around: &Around<'_, Self>,
        _name: &str,
        builds: &[Stored<Listed>],
        pins: &[&Pin<'_, Self>],
        table: &mut RouteTable<'_>,
    ) -> Result<()> {
        #[derive(Default, Deserialize)]
        struct Licensed {
            license: Option<String>,
        }

        for build in builds.iter().filter(|build| !is_pinned(&build.entry, pins)) {
            let ((file, blob), Listed { channel, subdir, record }) = (build.first_file()?, &build.entry.facts);
            let source = ChannelSource::Url(channel.clone());
            let artifact = build.entry.artifact(file, FileName::parse(&file.name)?.purl(&source.usual_name(), subdir)?);
            let Licensed { license } = serde_json::from_str(record.get()).unwrap_or_default();
            let path = format!("conda/{}/{subdir}/{}", name_of(&source, around.of)?, file.name);
            table.artifact(&path, BINARY, &Fetched { artifact: &artifact, facts: &(), blob }, license.as_deref())?;
        }
        Ok(())
    }

    fn render_whole(
        around: &Around<'_, Self>,
        lines: &Lines,
        pins: &[Pin<'_, Self>],
        table: &mut RouteTable<'_>,
    ) -> Result<()> {
        indexes::render(around, lines, pins, table)
    }
}
