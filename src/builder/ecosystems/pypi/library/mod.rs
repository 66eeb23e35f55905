//! `[pypi.library]`: projects of the default index. A build is one file, for the targets that would pick it.

mod index;
mod needs;

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use self::index::Index;
use super::archive::{self, Metadata};
use super::pep::{self, Name, Specifiers};
use super::render::index_pages::{self, Listed};
use super::render::layout;
use super::target::{Python, Target};
use super::upstream::Upstreams;
use super::{Facts, Listing, Pypi, Section, Shared, on_platforms, wants};
use crate::builder::ecosystem::{Around, Library, Pin, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::library::{Build, Catalog, Entry, File, Lines, Rules, Settings, Source, Standing, Stored, Targets};
use crate::builder::model::fingerprint::{Fingerprint, Json};
use crate::builder::model::{Fetched, PublicUrl, Purl};
use crate::builder::project::Project;
use crate::builder::routes::{BINARY, RouteTable, TEXT};
use crate::console::Result;
use crate::format::Content;

const METADATA: &str = ".metadata";

pub struct PypiLibrary {
    targets: Vec<Target>,
    upstreams: Upstreams,
}

#[derive(Serialize, Deserialize)]
pub struct Described {
    /// The fields of its metadata that an index repeats.
    metadata: String,
    /// The reason, which may be empty, if its upstream has yanked it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    yanked: Option<String>,
}

/// The folders that its files are in at their upstream.
#[derive(Default, Serialize, Deserialize)]
pub struct Bases(BTreeSet<PublicUrl>);

impl Fingerprint for PypiLibrary {
    fn fingerprint(&self) -> Json {
        let Self { targets, upstreams } = self;
        let targets = Json::list(targets.iter().map(|target| target.key()));
        Json::object().and("targets", targets).and("upstream", &upstreams.stated).end()
    }
}

impl Rules for PypiLibrary {
    const CARRIES_WHOLE_VERSIONS: bool = true;

    fn matcher(builds: &[Build<&str>]) -> impl Fn(&str, &[String]) -> Vec<usize> {
        let versions: Vec<_> = builds.iter().map(|build| pep::version(build.version).ok()).collect();
        let has_final = builds.iter().any(|build| build.standing == Standing::Usual);
        move |range, _extras| {
            let Ok(range) = range.parse::<Specifiers>() else { return Vec::new() };
            let (is_pin, names_prerelease) = (pep::pin(&range).is_some(), range.iter().any(|one| one.any_prerelease()));
            let allows = |at: &usize| {
                let stands = match builds[*at].standing {
                    Standing::Yanked => is_pin,
                    Standing::Unusual => names_prerelease || !has_final,
                    _ => true,
                };
                stands && versions[*at].as_ref().is_some_and(|version| range.contains(version))
            };
            (0..builds.len()).filter(allows).collect()
        }
    }

    fn purl(name: &str, version: &str) -> Result<Purl> {
        Purl::new("pypi", name, version, &[])
    }
}

impl Library for PypiLibrary {
    type Of = Pypi;
    type Facts = Described;
    type Shared = Bases;

    const HAS_PAGE_FOR_EACH_VERSION: bool = true;

    fn read(project: &Project) -> Result<Vec<(String, Settings, Self)>> {
        let Some(Section { upstream, python, library: Some(section), .. }) = project.manifest.get("pypi")? else {
            return Ok(Vec::new());
        };
        let settings =
            Settings::read(&section, project, (3, false), |name| Some(name.parse::<Name>().ok()?.to_string()))?;
        let pythons = python.map_or_else(|| Python::usual().collect(), toml::Spanned::into_inner);
        let targets = Vec::from_iter(on_platforms(&pythons, project));
        if targets.len() > Targets::BITS as usize {
            let problem = format!("a library can be for {} pairs of a Python and a platform", Targets::BITS);
            return Err(project.manifest.error_at(&section, problem).hint("name fewer in `python` or `platforms`"));
        }
        let upstreams = Upstreams::new(project, upstream.map(|text| project.url(&text)).transpose()?);
        Ok(vec![("pypi".into(), settings, Self { targets, upstreams })])
    }

    fn open<'a>(&'a self, _settings: &Settings, resolver: &'a Resolver<'a>) -> Result<(impl Source, Catalog, Bases)> {
        let address = self.upstreams.default_index()?;
        let catalog = Catalog::open(&Json::case("pypi", (self, address)), resolver.fetcher)?;
        Ok((Index::new(self, address, resolver), catalog, Bases::default()))
    }

    fn seal(
        &self,
        bases: &mut Bases,
        _earlier: &Bases,
        lines: &Lines,
        _resolver: &Resolver<'_>,
    ) -> Result<Vec<String>> {
        const MOST: usize = 64;

        let mut groups = lines.groups()?;
        while let Some(group) = groups.next()?.filter(|_| bases.0.len() < MOST) {
            let first = group.lines().next().and_then(|line| serde_json::from_slice::<Entry<IgnoredAny>>(line).ok());
            bases.0.extend(first.iter().filter_map(|entry| entry.files.first()?.url.as_ref()).map(layout::base));
        }
        Ok(Vec::new())
    }

    fn caches(&self, _entry: &Entry<Described>, file: &File) -> Vec<PathBuf> {
        file.url.iter().filter_map(|url| self.upstreams.in_pips_cache(url)).collect()
    }

    fn locate(
        &self,
        _bases: &Bases,
        name: &str,
        _entry: &Entry<Described>,
        file: &File,
        _fetcher: &Fetcher<'_>,
    ) -> Result<Ways> {
        let index = self.upstreams.default_index()?;
        match file.url.as_ref().filter(|_| file.name.ends_with(METADATA)) {
            Some(url) => Ok(url.into()),
            None => {
                let file = wants::File { name: file.name.clone(), url: file.url.clone(), ..wants::File::default() };
                Ok(self.upstreams.locate_on(index, &Name::read(name)?, &file))
            }
        }
    }

    fn package_of(pin: &Pin<'_, Self>, shared: &Shared) -> Option<String> {
        let is_unlisted = pin.facts.listing == Listing::Unlisted && pin.artifact.url.is_some();
        (!is_unlisted && layout::Index::of(&pin.facts.listing, shared) == layout::Index::Main)
            .then(|| pin.facts.project.to_string())
    }

    fn layout(around: &Around<'_, Self>) -> String {
        layout::Index::Main.folders(around.of).join(" ")
    }

    fn render_package(
        around: &Around<'_, Self>,
        name: &str,
        builds: &[Stored<Described>],
        pins: &[&Pin<'_, Self>],
        table: &mut RouteTable<'_>,
    ) -> Result<()> {
        let (project, prefix) = (Name::read(name)?, layout::Index::Main.prefix());
        let mut own = Vec::new();
        for build in builds.iter().filter(|build| pins.iter().all(|pin| pin.artifact.name != build.entry.variant)) {
            let ((file, blob), version) = (build.first_file()?, &build.entry.version);
            let artifact = build.entry.artifact(file, Purl::new("pypi", name, version, &[("file_name", &file.name)])?);
            let facts = Facts {
                project: project.clone(),
                version: Some(version.clone()),
                listing: Listing::Default,
                blake2b: None,
            };
            own.push((build, artifact, facts, blob));
        }
        let fetched: Vec<_> =
            own.iter().map(|(_, artifact, facts, blob)| Fetched { artifact, facts, blob: *blob }).collect();
        let mut listed = Vec::new();
        for ((build, ..), file) in own.iter().zip(&fetched) {
            let (Described { metadata, yanked }, tail) = (&build.entry.facts, layout::tail(file));
            let (metadata, path) = (Metadata::from(metadata.clone()), format!("{prefix}packages/{tail}"));
            table.artifact(&path, BINARY, file, metadata.license().as_deref())?;
            let apart = build.blobs.get(1).copied();
            if let Some(blob) = apart {
                table.route(
                    &format!("{path}{METADATA}"),
                    Content { media_type: TEXT.parse()?, blob, insert: Vec::new() },
                )?;
            }
            listed.push(Listed {
                file,
                tail,
                metadata,
                metadata_sha256: apart.map(|blob| blob.sha256),
                yanked: yanked.as_deref(),
            });
        }
        for pin in pins {
            listed.push(Listed::of_pin(
                pin,
                archive::noted_metadata(&pin.artifact.name, pin.blob, table.blobs)?.ok().flatten(),
            ));
        }
        index_pages::project(&prefix, &layout::Index::Main.folders(around.of), &project, listed, true, table)
    }

    fn render_whole(
        around: &Around<'_, Self>,
        lines: &Lines,
        pins: &[Pin<'_, Self>],
        table: &mut RouteTable<'_>,
    ) -> Result<()> {
        let prefix = layout::Index::Main.prefix();
        around.library.0.iter().try_for_each(|base| table.origin(base, &format!("{prefix}packages/")))?;
        if !table.lists_packages {
            return Ok(());
        }
        let mut names: BTreeSet<_> = pins.iter().filter_map(|pin| Self::package_of(pin, around.of)).collect();
        let mut groups = lines.groups()?;
        while let Some(group) = groups.next()? {
            names.insert(Name::read(&group.name)?.to_string());
        }
        index_pages::root(&prefix, names.iter().map(String::as_str), table)
    }
}
