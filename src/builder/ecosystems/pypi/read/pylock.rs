//! pylock.toml (PEP 751).

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use toml::{Spanned, Value};

use super::{Reader, check_version, checksum, other_vcs, toml};
use crate::builder::ecosystems::pypi::pep::{self, FileName, Marker, Name};
use crate::builder::ecosystems::pypi::target::Targets;
use crate::builder::ecosystems::pypi::wants::{self, Entry, File, Files, Source};
use crate::builder::model::{GitPin, Place};
use crate::builder::project::{InputFile, Lines};
use crate::console::{Error, Result};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Head {
    lock_version: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Wire {
    requires_python: String,
    environments: Vec<String>,
    extras: Vec<Name>,
    dependency_groups: Vec<Name>,
    default_groups: Vec<Name>,
    created_by: String,
    packages: Vec<Spanned<Package>>,
}

#[derive(Deserialize)]
struct Package {
    name: Name,
    version: Option<String>,
    #[serde(default)]
    marker: String,
    index: Option<String>,
    vcs: Option<Vcs>,
    directory: Option<Archive>,
    archive: Option<Archive>,
    sdist: Option<Archive>,
    #[serde(default)]
    wheels: Vec<Archive>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Vcs {
    r#type: String,
    url: Option<String>,
    path: Option<String>,
    requested_revision: Option<String>,
    commit_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Archive {
    name: Option<String>,
    url: Option<String>,
    path: Option<String>,
    size: Option<u64>,
    upload_time: Option<Value>,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

impl Archive {
    fn file(&self, reader: &Reader<'_>) -> Result<File> {
        let hashes = ["sha256", "sha512"].iter().filter_map(|kind| Some(format!("{kind}:{}", self.hashes.get(*kind)?)));
        let checksum = hashes.map(|hash| checksum(&hash)).next().transpose()?.flatten();
        let released = self.upload_time.as_ref().and_then(|time| wants::time(time.to_string().trim_matches('"')));
        let located = self.url.as_ref().map(|url| reader.file(url)).transpose()?.unwrap_or_default();
        Ok(File {
            name: self.name.clone().unwrap_or(located.name),
            url: located.url,
            checksum,
            size: self.size,
            released,
            ..File::default()
        })
    }

    fn local_path(&self) -> Option<&str> {
        self.path.as_deref().filter(|_| self.url.is_none()).or_else(|| self.url.as_ref()?.strip_prefix("file://"))
    }
}

pub fn read(reader: &mut Reader<'_>, file: &InputFile, text: &str) -> Result<()> {
    check_version(file, toml::<Head>(file, text)?.lock_version.map(|version| version.to_string()), 1)?;
    let wire: Wire = toml(file, text)?;
    let environments = wire.environments.iter().map(|marker| Marker::read(marker)).collect::<Result<Vec<_>>>();
    let environments = environments.map_err(|error| error.context(file.place(None)))?;
    reader.allow(|target| {
        target.python.is_in(&wire.requires_python)
            && (environments.is_empty() || environments.iter().any(|marker| target.meets(*marker, &[])))
    })?;
    let lines = Lines::of(text);
    for package in &wire.packages {
        let place = file.place(Some(lines.at(package.span().start)));
        add(reader, file, &wire, package.get_ref(), place.clone()).map_err(|error| error.context(place))?;
    }
    Ok(())
}

fn add(reader: &mut Reader<'_>, lock: &InputFile, wire: &Wire, package: &Package, place: Place) -> Result<()> {
    let (name, version) = (package.name.clone(), package.version.as_deref().map(pep::version).transpose()?);
    // It is needed if it is with no extra or group, with any one of them, or with all.
    let all = [&wire.extras[..], &wire.dependency_groups, &wire.default_groups].concat();
    let marker = Marker::read(&package.marker)?;
    let choices = || all.chunks(1).chain([&all[..], &[]]);
    let needed: Targets = reader
        .input
        .targets
        .iter()
        .copied()
        .filter(|target| choices().any(|chosen| target.meets(marker, chosen)))
        .collect();
    let others = reader.input.targets.difference(&needed).copied();
    let possible = others.filter(|target| choices().any(|chosen| target.may_meet(marker, chosen))).collect();
    if let Some(vcs) = &package.vcs {
        return match (&vcs.url, vcs.r#type.as_str()) {
            (Some(url), "git") => {
                let pin = GitPin::new(url, vcs.requested_revision.clone(), vcs.commit_id.clone(), place);
                reader.add_git(name, version, pin, &needed);
                Ok(())
            }
            (Some(_), kind) => Err(other_vcs(kind)),
            (None, _) => reader.add_local(lock, name, vcs.path.as_deref().unwrap_or(".")),
        };
    }
    let archives: Vec<_> = package.wheels.iter().chain(&package.sdist).chain(&package.archive).collect();
    if let Some(path) = package.directory.iter().chain(archives.iter().copied()).find_map(Archive::local_path) {
        return reader.add_local(lock, name, path);
    }
    let mut files = archives.iter().map(|archive| archive.file(reader)).collect::<Result<Vec<_>>>()?;
    let version = version.or_else(|| FileName::read(&files.first()?.name, Some(&name)).map(|read| read.version));
    // pipenv lists true hashes under file names and URLs that it makes up.
    let urls: BTreeSet<_> = files.iter().filter_map(|file| file.url.as_ref()).collect();
    let files = if package.archive.is_some() && urls.len() == files.len() {
        Files::Direct(files.remove(0))
    } else if version.is_none() {
        return Err(Error::bad_input(format!("{name} has neither a version nor a file")));
    } else if wire.created_by == "pipenv" || urls.len() < files.len() || files.is_empty() {
        Files::Hashed(files.iter().filter_map(|file| file.checksum).collect())
    } else {
        Files::Located(files)
    };
    let index = package.index.as_ref().map(|index| reader.url(index)).transpose()?;
    let source = Some(index.as_ref().map_or(Source::Default, Source::index));
    reader.input.entries.push(Entry { source, possible, ..Entry::new(name, version, files, needed, place) });
    Ok(())
}
