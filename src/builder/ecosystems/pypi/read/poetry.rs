//! poetry.lock 1.0 to 2.1, and pdm.lock, which has the same shape.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Spanned, Table, Value};

use super::unmarked::{allows, follow};
use super::{Format, Reader, check_version, checksum, other_vcs, toml};
use crate::builder::ecosystems::pypi::pep::{self, Marker, Name};
use crate::builder::ecosystems::pypi::pyproject::Pyproject;
use crate::builder::ecosystems::pypi::target::{Targets, narrow, perhaps};
use crate::builder::ecosystems::pypi::wants::{Entry, File, Files, Source};
use crate::builder::model::{GitPin, Place};
use crate::builder::project::{InputFile, Lines};
use crate::console::{Error, Result};

#[derive(Deserialize)]
struct Head {
    #[serde(default)]
    metadata: Table,
}

#[derive(Deserialize)]
struct Wire {
    #[serde(default)]
    package: Vec<Spanned<Package>>,
    metadata: Meta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Meta {
    #[serde(rename = "python-versions")]
    python: String,
    strategy: Vec<String>,
    targets: Vec<Table>,
    /// Each package's files, by `NAME` for Poetry, and by `NAME VERSION` for PDM.
    files: BTreeMap<String, Vec<Archive>>,
}

#[derive(Deserialize)]
pub struct Package {
    pub name: Name,
    pub version: Option<String>,
    #[serde(default, rename = "python-versions", alias = "requires_python")]
    pub python: String,
    /// One marker, or one for each group.
    #[serde(alias = "marker")]
    markers: Option<Value>,
    #[serde(default)]
    groups: Vec<String>,
    pub dependencies: Option<Value>,
    #[serde(default)]
    files: Vec<Archive>,
    source: Option<Origin>,
    // PDM's sources.
    git: Option<String>,
    r#ref: Option<String>,
    revision: Option<String>,
    url: Option<String>,
    path: Option<String>,
}

#[derive(Clone, Deserialize)]
struct Origin {
    #[serde(default)]
    r#type: String,
    url: String,
    reference: Option<String>,
    resolved_reference: Option<String>,
}

#[derive(Deserialize)]
struct Archive {
    file: Option<String>,
    url: Option<String>,
    hash: Option<String>,
}

pub fn read(reader: &mut Reader<'_>, file: &InputFile, text: &str, format: Format) -> Result<()> {
    let Head { metadata } = toml(file, text)?;
    let (key, newest) = if format == Format::Pdm { ("lock_version", 4) } else { ("lock-version", 2) };
    let unstated = || metadata.contains_key("content-hash").then(|| "1.0".to_owned());
    check_version(file, metadata.get(key).map(Value::to_string).or_else(unstated), newest)?;
    let Wire { package: packages, metadata } = toml(file, text)?;
    let ranges: Vec<_> = metadata.targets.iter().filter_map(|target| target.get("requires_python")?.as_str()).collect();
    reader.allow(|target| allows(&metadata.python, target.python) && allows(&ranges.join("||"), target.python))?;

    let has_markers = match format {
        Format::Pdm => metadata.strategy.iter().any(|name| name == "inherit_metadata"),
        _ => packages.iter().any(|package| !package.get_ref().groups.is_empty()),
    };
    let pyproject = reader.pyproject(file, ".")?.map(|(pyproject, _)| pyproject);
    let targets = reader.input.targets.clone();
    reader.lacks_markers = !has_markers;
    let followed = (!has_markers).then(|| follow(&packages, pyproject.as_ref(), &targets));
    if let (Some(pyproject), Format::Pdm) = (&pyproject, format) {
        let place = file.sibling("pyproject.toml").place(None);
        reader.input.sources = pdm_sources(reader, pyproject, &place).map_err(|error| error.context(&place))?;
    }
    let lines = Lines::of(text);
    for (at, package) in packages.iter().enumerate() {
        let (place, package) = (file.place(Some(lines.at(package.span().start))), package.get_ref());
        let mut add_it = || {
            let wanted = match &followed {
                Some(followed) => {
                    let [needed, possible, usually] = followed[at].clone();
                    let simply = (usually != possible).then(|| (needed.clone(), usually));
                    (needed, possible, simply)
                }
                None => {
                    let marker = package.marker()?.with_any_extras();
                    (narrow(&targets, marker), perhaps(&targets, marker), None)
                }
            };
            add(reader, file, format, package, &metadata, wanted, place.clone())
        };
        add_it().map_err(|error| error.context(&place))?;
    }
    Ok(())
}

impl Package {
    fn marker(&self) -> Result<Marker> {
        match &self.markers {
            Some(Value::String(marker)) => Marker::read(marker),
            // A group without a marker needs it everywhere.
            Some(Value::Table(by_group)) if self.groups.iter().all(|group| by_group.contains_key(group)) => {
                let each: Vec<_> =
                    by_group.values().filter_map(Value::as_str).map(|marker| format!("({marker})")).collect();
                Marker::read(&each.join(" or "))
            }
            _ => Ok(Marker::default()),
        }
    }
}

/// PDM's lock names no index. Its hashes tell which of the project's indexes has a file.
pub fn pdm_sources(reader: &Reader<'_>, pyproject: &Pyproject, place: &Place) -> Result<Vec<Source>> {
    let (mut sources, mut keeps_default) = (Vec::new(), true);
    for source in pyproject.get(&["tool", "pdm", "source"]).and_then(Value::as_array).into_iter().flatten() {
        let text = |key: &str| source.get(key).and_then(Value::as_str);
        let Some(url) = text("url").map(|url| reader.expand(url, place)).filter(|url| super::is_remote(url)) else {
            continue;
        };
        let url = reader.url(&url)?;
        keeps_default &= text("name") != Some("pypi");
        sources.push(if text("type") == Some("find_links") { Source::Links(url) } else { Source::index(&url) });
    }
    sources.extend(keeps_default.then_some(Source::Default));
    Ok(sources)
}

fn add(
    reader: &mut Reader<'_>,
    lock: &InputFile,
    format: Format,
    package: &Package,
    metadata: &Meta,
    (needed, possible, simply): (Targets, Targets, Option<(Targets, Targets)>),
    place: Place,
) -> Result<()> {
    let (name, version) = (package.name.clone(), package.version.as_deref().map(pep::version).transpose()?);
    let listed_apart = metadata.files.iter().filter(|(key, _)| {
        package.files.is_empty()
            && key.split([' ', '[']).next().and_then(|own| own.parse().ok()).as_ref() == Some(&name)
    });
    let mut files = Vec::new();
    for Archive { file, url, hash } in package.files.iter().chain(listed_apart.flat_map(|(_, files)| files)) {
        let located = url
            .as_ref()
            .filter(|url| super::is_remote(url))
            .map(|url| reader.file(url))
            .transpose()?
            .unwrap_or_default();
        let checksum = hash.as_deref().filter(|hash| !hash.is_empty()).map(checksum).transpose()?.flatten();
        files.push(File { name: file.clone().unwrap_or(located.name), url: located.url, checksum, ..File::default() });
    }
    let pdm_origin = [("git", &package.git), ("url", &package.url), ("directory", &package.path)].into_iter().find_map(
        |(kind, url)| {
            Some(Origin {
                r#type: kind.into(),
                url: reader.expand(url.as_ref()?, &place),
                reference: package.r#ref.clone(),
                resolved_reference: package.revision.clone(),
            })
        },
    );
    let origin = package.source.clone().or(pdm_origin);
    let source = match origin.as_ref().map(|origin| (origin.r#type.as_str(), origin)) {
        None => (format == Format::Poetry).then_some(Source::Default),
        Some(("legacy" | "", origin)) => Some(Source::index(&reader.url(&origin.url)?)),
        Some(("git", origin)) => {
            let reference = origin.reference.clone().filter(|reference| reference != "HEAD");
            let pin = match &origin.resolved_reference {
                Some(commit) => GitPin::new(&origin.url, reference, Some(commit.clone()), place),
                None => super::git_pin(&origin.url, reference, place),
            };
            reader.add_git(name, version, pin, &(&needed | &possible));
            return Ok(());
        }
        Some(("url", origin)) if super::is_remote(&origin.url) => {
            let file = reader.file(&origin.url)?;
            let checksum = files
                .iter()
                .find(|listed| listed.name == file.name)
                .and_then(|listed| listed.checksum)
                .or(file.checksum);
            reader.input.entries.push(Entry {
                possible,
                simply,
                ..Entry::new(name, version, Files::Direct(File { checksum, ..file }), needed, place)
            });
            return Ok(());
        }
        Some(("directory" | "file" | "url", origin)) => return reader.add_local(lock, name, &origin.url),
        Some((kind, _)) => return Err(other_vcs(kind)),
    };
    if version.is_none() {
        return Err(Error::bad_input(format!("{name} has no version")));
    }
    let files = match files.iter().all(|file| file.url.is_some()) {
        _ if files.is_empty() => Files::Hashed(Vec::new()),
        true => Files::Located(files),
        false => Files::Named(files),
    };
    reader.input.entries.push(Entry { source, possible, simply, ..Entry::new(name, version, files, needed, place) });
    Ok(())
}
