//! `[cargo.library]`: crates of the default registry, with their lines as its index has them.

mod git_index;
mod offers;

use std::path::PathBuf;

use semver::{Version, VersionReq};
use serde_json::value::RawValue;

use self::git_index::GitIndex;
use super::registry::{Registry, index_path, is_crate_name};
use super::upstream::Upstreams;
use super::{Cargo, Crate, Section, Solved, chosen_registry, index, render};
use crate::builder::ecosystem::{Around, Library, Pin, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::library::{self, Build, Catalog, Entry, File, Pages, Rules, Settings, Source, Standing, Stored};
use crate::builder::model::fingerprint::{Fingerprint, Json};
use crate::builder::model::{Fetched, PublicUrl, Purl};
use crate::builder::project::Project;
use crate::builder::routes::RouteTable;
use crate::console::{Error, Result};

pub struct CargoLibrary {
    chosen: Option<Registry>,
    upstreams: Upstreams,
}

enum Index<'a> {
    Sparse(PublicUrl, &'a Fetcher<'a>),
    Git(GitIndex),
}

impl Fingerprint for CargoLibrary {
    fn fingerprint(&self) -> Json {
        let Self { chosen, upstreams: _ } = self;
        Json::object().and("upstream", chosen.as_ref().and_then(Registry::url)).end()
    }
}

impl Rules for CargoLibrary {
    const USUAL_FEATURE: Option<&str> = Some("default");

    fn matcher(builds: &[Build<&str>]) -> impl Fn(&str, &[String]) -> Vec<usize> {
        let versions: Vec<_> = builds.iter().map(|build| Version::parse(build.version).ok()).collect();
        move |range, features| {
            let Ok(range) = VersionReq::parse(range) else { return Vec::new() };
            let allows = |at: &usize| {
                let Build { standing, labels, .. } = &builds[*at];
                let has = |feature: &String| feature == "default" || labels.split(' ').any(|own| own == feature);
                *standing != Standing::Yanked
                    && versions[*at].as_ref().is_some_and(|version| range.matches(version))
                    && features.iter().all(has)
            };
            (0..builds.len()).filter(allows).collect()
        }
    }

    fn purl(name: &str, version: &str) -> Result<Purl> {
        Purl::new("cargo", name, version, &[])
    }
}

impl Source for Index<'_> {
    /// Cargo resolves for every platform at once.
    fn targets(&self) -> Vec<String> {
        vec!["any platform".into()]
    }

    fn names(&mut self, catalog: &mut Catalog) -> Result<Vec<String>> {
        match self {
            Self::Git(index) => Ok(index.names()),
            Self::Sparse(_, fetcher) if fetcher.options.offline => Ok(catalog.names()),
            Self::Sparse(url, _) => {
                Err(Error::bad_input(format!("a name has `*`, but {url} is a sparse index, which cannot be listed"))
                    .hint("set `upstream` in `[cargo]` to the same registry's git index, or list the names"))
            }
        }
    }

    fn round(&self) -> usize {
        match self {
            Self::Git(_) => git_index::ROUND,
            Self::Sparse(..) => library::ROUND,
        }
    }

    fn load(&mut self, names: &[&str], catalog: &mut Catalog) -> Result<()> {
        match self {
            Self::Git(index) => index.load(names, catalog),
            Self::Sparse(url, fetcher) => {
                let names: Vec<_> = names.iter().copied().filter(|name| is_crate_name(name)).collect();
                let request = |name: &str| Ok((&url.below(&index_path(name))).into());
                Pages::default().load(&names, catalog, fetcher, request, |name, answer, _| {
                    Ok((offers::of(name, &answer.body)?, None))
                })
            }
        }
    }
}

/// The index has names in lower case, and the file's has the crate's own.
fn id_of(entry: &Entry<Box<RawValue>>) -> Result<Crate> {
    let (file, version) = (&entry.first_file()?.name, entry.version.clone());
    let name = file.strip_suffix(&format!("-{version}.crate")).filter(|name| is_crate_name(name));
    let name = name.ok_or_else(|| Error::bad_input(format!("`{file}` is not the name of a crate's file")))?;
    Ok(Crate { name: name.into(), version, registry: Registry::default() })
}

impl Library for CargoLibrary {
    type Of = Cargo;
    /// Its line in the index.
    type Facts = Box<RawValue>;
    type Shared = ();

    fn read(project: &Project) -> Result<Vec<(String, Settings, Self)>> {
        let Some(Section { upstream, library: Some(section), .. }) = project.manifest.get("cargo")? else {
            return Ok(Vec::new());
        };
        let spell = |name: &str| is_crate_name(name).then(|| name.to_ascii_lowercase());
        let (settings, chosen) =
            (Settings::read(&section, project, (3, true), spell)?, chosen_registry(upstream, project)?);
        Ok(vec![("cargo".into(), settings, Self { upstreams: Upstreams::new(project, chosen.clone()), chosen })])
    }

    fn open<'a>(&'a self, settings: &Settings, resolver: &'a Resolver<'a>) -> Result<(impl Source, Catalog, ())> {
        let ((registry, _), fetcher) = (self.upstreams.effective(&Registry::default())?, resolver.fetcher);
        // The default registry has both kinds of index, and only the one in git can be listed.
        let sparse = registry.sparse_url().filter(|_| !(registry.is_default() && settings.names.has_patterns()));
        if let Some(url) = sparse {
            return Ok((Index::Sparse(url.clone(), fetcher), Catalog::open(&Json::case("cargo", url), fetcher)?, ()));
        }
        let url = registry.url().unwrap_or(tame_index::CRATES_IO_INDEX);
        let (catalog, index) =
            Catalog::open_beside(&Json::case("cargo", url), fetcher, || GitIndex::fetch(url, fetcher))?;
        self.upstreams.learn_config(&index.config()?, &Registry::default());
        Ok((Index::Git(index), catalog, ()))
    }

    fn caches(&self, _entry: &Entry<Self::Facts>, file: &File) -> Vec<PathBuf> {
        self.upstreams.cache_folders().iter().map(|folder| folder.join(&file.name)).collect()
    }

    fn locate(
        &self,
        (): &(),
        _name: &str,
        entry: &Entry<Self::Facts>,
        file: &File,
        fetcher: &Fetcher<'_>,
    ) -> Result<Ways> {
        self.upstreams.download(&id_of(entry)?, file.checksum, fetcher).map(Ways::from)
    }

    fn package_of(pin: &Pin<'_, Self>, _solved: &Solved) -> Option<String> {
        pin.facts.registry.is_default().then(|| pin.facts.name.to_ascii_lowercase())
    }

    fn render_package(
        _around: &Around<'_, Self>,
        name: &str,
        builds: &[Stored<Self::Facts>],
        pins: &[&Pin<'_, Self>],
        table: &mut RouteTable<'_>,
    ) -> Result<()> {
        let pinned = pins.iter().map(|pin| Ok((pin.facts.version.as_str(), index::of(pin, table.blobs)?.0)));
        let mut lines = pinned.collect::<Result<Vec<_>>>()?;
        for build in builds.iter().filter(|build| pins.iter().all(|pin| pin.facts.version != build.entry.version)) {
            let ((file, blob), id) = (build.first_file()?, id_of(&build.entry)?);
            render::serve(
                &Fetched { artifact: &build.entry.artifact(file, id.purl()?), facts: &id, blob },
                None,
                table,
            )?;
            lines.push((&build.entry.version, format!("{}\n", build.entry.facts)));
        }
        render::index_file(&format!("{}{}", Registry::default().prefix(), index_path(name)), lines, table)
    }
}
