//! Pipfile.lock.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Reader, check_version, checksum, git_pin, is_remote, other_vcs};
use crate::builder::ecosystems::pypi::pep::{self, Marker, Name};
use crate::builder::ecosystems::pypi::target::{Python, narrow, perhaps};
use crate::builder::ecosystems::pypi::wants::{Entry, File, Files, Source};
use crate::builder::model::Place;
use crate::builder::project::{InputFile, Lines};
use crate::console::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Meta {
    #[serde(rename = "pipfile-spec")]
    spec: Option<u64>,
    requires: BTreeMap<String, String>,
    sources: Vec<Index>,
}

#[derive(Deserialize)]
struct Index {
    name: Option<String>,
    url: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Package {
    version: Option<String>,
    hashes: Vec<String>,
    markers: String,
    index: Option<String>,
    git: Option<String>,
    r#ref: Option<String>,
    file: Option<String>,
    path: Option<String>,
    hg: Option<String>,
    svn: Option<String>,
    bzr: Option<String>,
}

pub fn read(reader: &mut Reader<'_>, file: &InputFile, text: &str) -> Result<()> {
    let lines = Lines::of(text);
    let line_of = |part: &RawValue| lines.at(part.get().as_ptr().addr() - text.as_ptr().addr());
    let fault = |line: usize, cause: serde_json::Error| {
        file.error(Some(line), format!("it is not as pipenv writes it: {cause}"))
            .hint("have pipenv write it again, with `pipenv lock`")
    };
    let mut groups: BTreeMap<String, &RawValue> =
        serde_json::from_str(text).map_err(|cause| fault(cause.line(), cause))?;
    let meta =
        groups.remove("_meta").map(|raw| serde_json::from_str(raw.get()).map_err(|cause| fault(line_of(raw), cause)));
    let meta: Meta = meta.transpose()?.unwrap_or_default();
    check_version(file, meta.spec.map(|spec| spec.to_string()), 6)?;
    let python = meta.requires.get("python_version").or(meta.requires.get("python_full_version"));
    let python = python.and_then(|text| text.parse::<Python>().ok());
    reader.allow(|target| python.is_none_or(|python| python == target.python))?;
    for group in groups.into_values() {
        let packages: BTreeMap<String, &RawValue> =
            serde_json::from_str(group.get()).map_err(|cause| fault(line_of(group), cause))?;
        for (name, raw) in packages {
            let package = serde_json::from_str(raw.get()).map_err(|cause| fault(line_of(raw), cause))?;
            let place = file.place(Some(line_of(raw)));
            add(reader, file, &meta, &name, package, place.clone()).map_err(|error| error.context(place))?;
        }
    }
    Ok(())
}

fn add(
    reader: &mut Reader<'_>,
    lock: &InputFile,
    meta: &Meta,
    name: &str,
    package: Package,
    place: Place,
) -> Result<()> {
    let name = Name::read(name)?;
    let version = package
        .version
        .filter(|text| text != "*")
        .map(|text| pep::version(text.trim_start_matches('=')))
        .transpose()?;
    let marker = Marker::read(&package.markers)?.with_any_extras();
    let (needed, possible) = (narrow(&reader.input.targets, marker), perhaps(&reader.input.targets, marker));
    let hashes: Vec<_> = package.hashes.iter().filter_map(|hash| checksum(hash).transpose()).collect::<Result<_>>()?;
    if let Some((kind, _)) =
        [("hg", package.hg), ("svn", package.svn), ("bzr", package.bzr)].iter().find(|(_, url)| url.is_some())
    {
        return Err(other_vcs(kind));
    }
    if let Some(url) = package.git {
        let url = reader.expand(&url, &place);
        reader.add_git(name, version, git_pin(&url, package.r#ref, place), &needed);
        return Ok(());
    }
    let entry = match package.file.or(package.path).map(|address| reader.expand(&address, &place)) {
        Some(url) if is_remote(&url) => {
            let file = reader.file(&url)?;
            let version = version.or_else(|| file.version(&name));
            Entry::new(
                name,
                version,
                Files::Direct(File { checksum: hashes.first().copied().or(file.checksum), ..file }),
                needed,
                place,
            )
        }
        Some(path) => return reader.add_local(lock, name, path.trim_start_matches("file://")),
        None if version.is_none() => {
            return Err(Error::bad_input(format!("{name} has no version"))
                .hint("have pipenv write it again, with `pipenv lock`"));
        }
        None => {
            // A package that names no index comes from the first.
            let index = meta.sources.iter().find(|index| package.index.is_none() || index.name == package.index);
            let source = match (index, package.index) {
                (Some(index), _) => Source::index(&reader.url(&reader.expand(&index.url, &lock.place(None)))?),
                (None, None) => Source::Default,
                (None, Some(unknown)) => {
                    return Err(Error::bad_input(format!(
                        "{name} is from the index `{unknown}`, which `sources` does not list"
                    )));
                }
            };
            Entry { source: Some(source), ..Entry::new(name, version, Files::Hashed(hashes), needed, place) }
        }
    };
    reader.input.entries.push(Entry { possible, ..entry });
    Ok(())
}
