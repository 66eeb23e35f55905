//! `[npm.library]`: named packages, with their versions as their registry describes them.

mod registry;

use std::collections::BTreeSet;
use std::path::PathBuf;

use nodejs_semver::{Range, Version};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::registry::Registry;
use super::caches::Caches;
use super::entry::{is_name, scope};
use super::render::{self, Listed, PACKAGE_MANAGERS, PREFIX, Release};
use super::upstream::Upstreams;
use super::{Npm, Package, Section, Shared, settings};
use crate::builder::ecosystem::{Around, Library, Pin, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::library::{Build, Catalog, Entry, File, Lines, Rules, Settings, Source, Standing, Stored};
use crate::builder::model::fingerprint::{Fingerprint, Json};
use crate::builder::model::{Checksum, Fetched, Platform, PublicUrl, Purl};
use crate::builder::project::Project;
use crate::builder::routes::{BINARY, RouteTable};
use crate::console::Result;

/// Starts the range of an optional dependency, which a package for other platforms meets too.
const OPTIONAL: char = '?';

pub struct NpmLibrary {
    chosen: Option<PublicUrl>,
    /// Those beside the manifest.
    settings: settings::Settings,
    platforms: Vec<Platform>,
    upstreams: Upstreams,
}

#[derive(Serialize, Deserialize)]
pub struct Published {
    /// Its object in a packument, without `dist`.
    object: Value,
    /// Those that its file does not have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    checksums: Vec<Checksum>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
}

/// Whether it has a package manager.
#[derive(Default, Serialize, Deserialize)]
pub struct ForCorepack(bool);

impl NpmLibrary {
    fn package(&self, name: &str, version: &str) -> Package {
        let scope_registry = scope(name).and_then(|scope| self.settings.scopes.get(scope)).cloned();
        let registries = self.settings.registry.iter().cloned().collect();
        Package { name: name.into(), version: version.into(), registries, scope_registry, ..Package::default() }
    }

    fn ways(&self, package: &Package, file: &File) -> Result<Ways> {
        match &file.url {
            Some(url) => Ok(self.upstreams.at(url, Some(package), [&self.settings].into_iter())),
            None => self.upstreams.download(package),
        }
    }
}

impl Fingerprint for NpmLibrary {
    fn fingerprint(&self) -> Json {
        let Self { chosen, settings, platforms, upstreams: _ } = self;
        Json::object().and("upstream", chosen).and("settings", settings).and("platforms", platforms).end()
    }
}

impl Rules for NpmLibrary {
    fn matcher(builds: &[Build<&str>]) -> impl Fn(&str, &[String]) -> Vec<usize> {
        let versions: Vec<_> = builds.iter().map(|build| Version::parse(build.version).ok()).collect();
        move |text, _| {
            let (is_optional, text) = text.strip_prefix(OPTIONAL).map_or((false, text), |rest| (true, rest));
            // The parser finds a version in nearly anything, such as a repository's address.
            let range =
                Range::parse(if text.is_empty() { "*" } else { text }).ok().filter(|_| !text.contains([':', '/']));
            let tag = if ["", "*"].contains(&text) { "latest" } else { text };
            let allows = |at: &usize| {
                let is_in_range =
                    range.as_ref().zip(versions[*at].as_ref()).is_some_and(|(range, version)| range.satisfies(version));
                (is_in_range || builds[*at].labels.split(' ').any(|own| own == tag))
                    && (is_optional || builds[*at].standing != Standing::Aside)
            };
            (0..builds.len()).filter(allows).collect()
        }
    }

    fn purl(name: &str, version: &str) -> Result<Purl> {
        Purl::keeping_case("npm", name, version, &[])
    }
}

impl Library for NpmLibrary {
    type Of = Npm;
    type Facts = Published;
    type Shared = ForCorepack;

    fn read(project: &Project) -> Result<Vec<(String, Settings, Self)>> {
        let Project { manifest, secrets, .. } = project;
        let Some(Section { upstream, library: Some(section), .. }) = manifest.get("npm")? else {
            return Ok(Vec::new());
        };
        let own = Settings::read(&section, project, (3, false), |name| is_name(name).then(|| name.into()))?;
        if own.names.has_patterns() {
            let error = manifest.error_at(&section, "a name has `*`, but an npm registry cannot be listed");
            return Err(error.hint("list the names, here or in a file that `names-from` names; `exclude` may have `*`"));
        }
        let chosen = upstream.map(|text| project.url(&text)).transpose()?.map(|url| url.below(""));
        let (settings, upstreams) =
            (settings::Settings::beside(&manifest.file, secrets)?, Upstreams::new(chosen.clone(), secrets)?);
        upstreams.share_tokens([&settings].into_iter());
        Ok(vec![(
            "npm".into(),
            own,
            Self { chosen, settings, platforms: project.platforms.iter().copied().collect(), upstreams },
        )])
    }

    fn open<'a>(
        &'a self,
        _settings: &Settings,
        resolver: &'a Resolver<'a>,
    ) -> Result<(impl Source, Catalog, ForCorepack)> {
        let registries = (self.upstreams.default_registry(&self.settings.registry)?, self.upstreams.user_scopes());
        let catalog = Catalog::open(&Json::case("npm", (self, registries)), resolver.fetcher)?;
        Ok((Registry { library: self, fetcher: resolver.fetcher }, catalog, ForCorepack::default()))
    }

    fn seal(
        &self,
        shared: &mut ForCorepack,
        _earlier: &ForCorepack,
        lines: &Lines,
        _resolver: &Resolver<'_>,
    ) -> Result<Vec<String>> {
        let mut with_scripts = BTreeSet::new();
        lines.each::<Published>(|name, entries| {
            shared.0 |= PACKAGE_MANAGERS.contains(&name);
            if entries.iter().any(|entry| !entry.files.is_empty() && entry.facts.object["hasInstallScript"] == true) {
                with_scripts.insert(name.to_owned());
            }
            Ok(())
        })?;
        let (count, some) = (with_scripts.len(), Vec::from_iter(with_scripts.into_iter().take(8)).join(", "));
        Ok(Vec::from_iter((count > 0).then(|| {
            format!("the npm library has {count} with an install script, which may download more, such as {some}")
        })))
    }

    fn caches(&self, _entry: &Entry<Published>, file: &File) -> Vec<PathBuf> {
        Caches::npm(file.checksum).into_iter().collect()
    }

    fn locate(
        &self,
        _shared: &ForCorepack,
        name: &str,
        entry: &Entry<Published>,
        file: &File,
        _fetcher: &Fetcher<'_>,
    ) -> Result<Ways> {
        self.ways(&self.package(name, &entry.version), file)
    }

    fn package_of(pin: &Pin<'_, Self>, _shared: &Shared) -> Option<String> {
        pin.facts.package().map(|package| package.name.clone())
    }

    fn also_pinned(shared: &Shared) -> Vec<String> {
        shared.elsewhere.values().map(|one| one.package.name.clone()).collect()
    }

    fn render_package(
        around: &Around<'_, Self>,
        name: &str,
        builds: &[Stored<Published>],
        pins: &[&Pin<'_, Self>],
        table: &mut RouteTable<'_>,
    ) -> Result<()> {
        let pinned = pins.iter().filter_map(|pin| Some(Release::derive(pin, pin.facts.package()?, table.blobs)));
        let pinned = pinned.collect::<Result<Vec<_>>>()?;
        let is_pinned = |version: &str| {
            pins.iter().any(|pin| pin.facts.package().is_some_and(|package| package.version == version))
        };
        let package = |build: &Stored<Published>| Package {
            name: name.into(),
            version: build.entry.version.clone(),
            ..Package::default()
        };
        let (packages, mut own, mut tags) = (Vec::from_iter(builds.iter().map(package)), Vec::new(), Vec::new());
        for (build @ Stored { entry, .. }, package) in builds.iter().zip(&packages) {
            let Published { object, checksums, tags: own_tags } = &entry.facts;
            tags.extend(
                own_tags.iter().filter(|_| entry.dropped.is_none()).map(|tag| (tag.as_str(), entry.version.as_str())),
            );
            let listed = Listed::new(
                package,
                object,
                entry.files.iter().map(|file| file.checksum).chain(checksums.iter().copied()),
            );
            match build.files().next().filter(|_| !is_pinned(&entry.version)) {
                None => own.push(listed),
                Some((file, blob)) => {
                    let artifact = entry.artifact(file, Self::purl(name, &entry.version)?);
                    let file = Fetched { artifact: &artifact, facts: &(), blob };
                    table.artifact(&format!("{PREFIX}{}", listed.path()), BINARY, &file, object["license"].as_str())?;
                    own.push(listed.carried(&artifact));
                }
            }
        }
        let elsewhere: Vec<_> =
            around.of.elsewhere.values().filter(|one| one.package.name == name).map(Listed::elsewhere).collect();
        render::documents(
            name,
            elsewhere.iter().chain(&own).chain(pinned.iter().map(|release| &release.listed)),
            &tags,
            around.of,
            table,
        )
    }

    fn render_whole(
        around: &Around<'_, Self>,
        _lines: &Lines,
        _pins: &[Pin<'_, Self>],
        table: &mut RouteTable<'_>,
    ) -> Result<()> {
        if around.library.0 {
            render::set_up_corepack(table);
        }
        Ok(())
    }
}
