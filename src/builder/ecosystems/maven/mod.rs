//! Maven repositories, for Maven and Gradle: from Gradle's verification metadata, or from folders.

mod fingerprint;
mod folder;
mod gradle;
mod layout;
mod lockfile;
mod names;
mod pom;
mod profile;
mod record;
mod rehearse;
mod render;
mod resolve;
mod upstream;
mod version;
mod versions;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;

use self::folder::Folder;
use self::layout::Coordinates;
use self::upstream::Upstreams;
use crate::builder::ecosystem::{Ecosystem, Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::model::{Artifact, Checksum, Fetched, Handover, Profile, PublicUrl, Purl, Subject};
use crate::builder::project::{InputFile, Project, Secrets, folders, workspace};
use crate::builder::routes::RouteTable;
use crate::console::Result;
use crate::format::NameRule;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    upstream: Option<Spanned<Urls>>,
    #[serde(default)]
    folders: Vec<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a URL, or a list of them")]
enum Urls {
    One(String),
    Several(Vec<String>),
}

pub struct Maven {
    locks: Vec<gradle::Metadata>,
    /// The POMs that each gradle.lockfile names.
    versions: Vec<Vec<gradle::Locked>>,
    folders: Vec<Folder>,
    upstream: Vec<PublicUrl>,
    upstreams: Upstreams,
}

/// The addresses that the snapshot stands in for.
#[derive(Default, Serialize, Deserialize)]
pub struct Repositories {
    repositories: Vec<PublicUrl>,
}

fn admit(project: &Project, urls: Spanned<Urls>) -> Result<Vec<PublicUrl>> {
    let span = urls.span();
    let urls = match urls.into_inner() {
        Urls::One(url) => vec![url],
        Urls::Several(urls) => urls,
    };
    urls.into_iter().map(|url| project.url(&Spanned::new(span.clone(), url))).collect()
}

fn is_lockfile(file: &InputFile) -> bool {
    lockfile::is_name(&file.name()) || file.read().is_ok_and(|text| lockfile::is_one(&text))
}

impl Ecosystem for Maven {
    const NAME: &'static str = "maven";
    const PROFILE: &'static Profile = &profile::PROFILE;
    type Facts = Coordinates;
    type Shared = Repositories;

    fn claims_name(name: &str) -> bool {
        name == "verification-metadata.xml" || lockfile::is_name(name)
    }

    fn covers(input: &InputFile) -> Vec<InputFile> {
        let up = if is_lockfile(input) { "" } else { "../" };
        let top = input.sibling(format!("{up}build.gradle"));
        let below = ["*", "*/*", "*/*/*"].iter().filter(|_| !up.is_empty()).flat_map(|depth| {
            let names = ["build.gradle", "build.gradle.kts"].map(|name| top.sibling(name));
            names.into_iter().flat_map(|file| workspace::members(&file, &[depth.to_string()], &[]))
        });
        below.chain([top.clone(), top.sibling("build.gradle.kts")]).collect()
    }

    fn claims_text(text: &str) -> bool {
        (text.trim_start().starts_with('<') && text.contains("<verification-metadata")) || lockfile::is_one(text)
    }

    fn pins(lock: &InputFile, _secrets: &Secrets) -> Result<Vec<Purl>> {
        let files = if is_lockfile(lock) { lockfile::read(lock)? } else { gradle::read(lock)?.files };
        files.iter().map(|locked| locked.id.purl()).collect()
    }

    fn read(project: &Project, locks: &[InputFile], _handover: &mut Handover) -> Result<Option<Self>> {
        let Section { upstream, folders: patterns } = project.manifest.get(Self::NAME)?.unwrap_or_default();
        let upstream = upstream.map(|urls| admit(project, urls)).transpose()?.unwrap_or_default();
        if locks.is_empty() && patterns.is_empty() && !project.records.have(Self::NAME) {
            return Ok(None);
        }
        let listings = folders::list(&project.manifest, &patterns)?.into_iter();
        let folders = listings.map(|listing| Folder::scan(project, listing)).collect::<Result<_>>()?;
        let upstreams = Upstreams::new(upstream.clone(), project.secrets.clone());
        let (lockfiles, metadata): (Vec<_>, Vec<_>) = locks.iter().partition(|lock| is_lockfile(lock));
        let locks = metadata.into_iter().map(gradle::read).collect::<Result<_>>()?;
        let versions = lockfiles.into_iter().map(lockfile::read).collect::<Result<_>>()?;
        Ok(Some(Self { locks, versions, folders, upstream, upstreams }))
    }

    fn resolve(&self, resolver: &mut Resolver<'_>, previous: Pinned<Self>) -> Result<Pinned<Self>> {
        resolve::resolve(self, resolver, &previous)
    }

    fn caches(&self, artifact: &Artifact, id: &Coordinates) -> Vec<PathBuf> {
        self.copies(id, Some(artifact.checksum))
    }

    fn locate(&self, _artifact: &Artifact, id: &Coordinates, _fetcher: &Fetcher<'_>) -> Result<Ways> {
        self.upstreams.request(id)
    }

    fn add_recorded(&self, resolver: &Resolver<'_>, pinned: &mut Pinned<Self>) -> Result<()> {
        record::add_recorded(resolver, pinned)
    }

    fn origin(shared: &Repositories, _artifact: &Artifact, _id: &Coordinates) -> Option<String> {
        PublicUrl::any_of(&shared.repositories)
    }

    fn subject(artifact: &Artifact, id: &Coordinates) -> Option<Subject> {
        (!id.file.ends_with(".pom") && !id.file.ends_with(".module")).then(|| artifact.purl.clone().into())
    }

    fn name_rules() -> Vec<NameRule> {
        names::rules()
    }

    fn render(shared: &Repositories, files: &[Fetched<'_, Coordinates>], table: &mut RouteTable<'_>) -> Result<()> {
        render::render(&shared.repositories, files, table)
    }
}

impl Maven {
    /// The files on this machine that may be this one. Without a checksum, only its name can tell.
    fn copies(&self, id: &Coordinates, checksum: Option<Checksum>) -> Vec<PathBuf> {
        let paths = self.folders.iter().map(|folder| folder.top.join(id.path())).chain(upstream::caches(id));
        let is_like = |path: &PathBuf| {
            path.ends_with(&id.file) || (checksum.is_some() && path.extension() == Path::new(&id.file).extension())
        };
        paths.filter(|path| is_like(path) && path.is_file()).collect()
    }
}
