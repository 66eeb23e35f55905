//! uv.lock.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;
use toml::{Spanned, Table};
use url::Url;

use super::graph::{self, Edge};
use super::{Reader, check_version, checksum, is_remote, settings, toml};
use crate::builder::ecosystems::pypi::pep::{self, Marker, Name, Requirement};
use crate::builder::ecosystems::pypi::target::Targets;
use crate::builder::ecosystems::pypi::wants::{self, Entry, File, Files, Loose, Source};
use crate::builder::model::{GitPin, Place};
use crate::builder::project::{InputFile, Lines};
use crate::console::{Error, Result};

const MOST_CONFLICTING: usize = 1000;

#[derive(Deserialize)]
struct Head {
    version: Option<toml::Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Wire {
    #[serde(default)]
    requires_python: String,
    #[serde(default)]
    supported_markers: Vec<String>,
    #[serde(default)]
    manifest: Workspace,
    #[serde(default)]
    conflicts: Vec<Vec<Conflicting>>,
    #[serde(default)]
    options: Table,
    #[serde(default, alias = "distribution")]
    package: Vec<Spanned<Package>>,
}

/// One of several extras, groups or whole packages that cannot be installed together.
#[derive(Deserialize)]
struct Conflicting {
    package: Option<Name>,
    extra: Option<String>,
    group: Option<String>,
}

impl Conflicting {
    /// Markers test for it as an extra of this name.
    fn marker(&self) -> Result<Marker> {
        let package = self.package.as_ref().map(Name::as_str).unwrap_or_default();
        let name = match (&self.extra, &self.group) {
            (Some(extra), _) => format!("extra-{}-{package}-{extra}", package.len()),
            (None, Some(group)) => format!("group-{}-{package}-{group}", package.len()),
            (None, None) => format!("project-{}-{package}", package.len()),
        };
        Marker::read(&format!("extra == '{}'", Name::read(&name)?))
    }
}

/// Where a package is wanted.
struct Wanted {
    needed: Targets,
    possible: Targets,
    simply_needed: Option<Targets>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Workspace {
    members: Vec<Name>,
    /// A script's dependencies.
    requirements: Vec<Dependency>,
    dependency_groups: BTreeMap<String, Vec<Dependency>>,
    build_constraints: Vec<Constraint>,
}

#[derive(Deserialize)]
struct Constraint {
    name: Name,
    #[serde(default)]
    specifier: String,
    #[serde(default)]
    marker: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Package {
    name: Name,
    version: Option<String>,
    source: Table,
    #[serde(default)]
    resolution_markers: Vec<String>,
    #[serde(default)]
    dependencies: Vec<Dependency>,
    #[serde(default)]
    optional_dependencies: BTreeMap<String, Vec<Dependency>>,
    #[serde(default, alias = "dependency-groups")]
    dev_dependencies: BTreeMap<String, Vec<Dependency>>,
    sdist: Option<Archive>,
    #[serde(default)]
    wheels: Vec<Archive>,
}

#[derive(Deserialize)]
struct Dependency {
    name: Name,
    version: Option<String>,
    source: Option<Table>,
    #[serde(default)]
    marker: String,
    #[serde(default, alias = "extras")]
    extra: Vec<String>,
}

#[derive(Deserialize)]
struct Archive {
    url: Option<String>,
    hash: Option<String>,
    size: Option<u64>,
    #[serde(rename = "upload-time", alias = "upload_time")]
    upload_time: Option<String>,
}

impl Package {
    fn source(&self, kind: &str) -> Option<&str> {
        self.source.get(kind)?.as_str()
    }

    fn folder(&self) -> Option<&str> {
        self.source("editable").or(self.source("directory")).or(self.source("virtual"))
    }
}

pub fn read(reader: &mut Reader<'_>, file: &InputFile, text: &str) -> Result<()> {
    check_version(file, toml::<Head>(file, text)?.version.map(|version| version.to_string()), 1)?;
    let wire: Wire = toml(file, text)?;
    let in_file = |error: Error| error.context(file.place(None));
    let supported = any_of(&wire.supported_markers).map_err(in_file)?;
    reader.allow(|target| target.python.is_in(&wire.requires_python) && target.meets(supported, &[]))?;
    let needed = needed(&wire, &reader.input.targets).map_err(in_file)?;
    let lines = Lines::of(text);
    for (package, needed) in wire.package.iter().zip(needed) {
        let place = file.place(Some(lines.at(package.span().start)));
        add(reader, file, package.get_ref(), needed, place.clone()).map_err(|error| error.context(place))?;
    }
    reader.input.settings.cut_offs = settings::cut_offs(&wire.options).map_err(in_file)?;
    let constraints = wire.manifest.build_constraints.iter().map(|Constraint { name, specifier, marker }| {
        let requirement =
            Requirement { marker: Marker::read(marker)?, ..Requirement::read(&format!("{name}{specifier}"))? };
        Ok(Loose::new(requirement, &reader.input.targets, &file.place(None)))
    });
    reader.input.settings.build_constraints = constraints.collect::<Result<_>>().map_err(in_file)?;
    Ok(())
}

fn any_of(markers: &[String]) -> Result<Marker> {
    Marker::read(&markers.iter().map(|marker| format!("({marker})")).collect::<Vec<_>>().join(" or "))
}

/// Follows the project's dependencies, with all of its extras and groups. Each extra of a package is a node of its own.
fn needed(wire: &Wire, targets: &Targets) -> Result<Vec<Wanted>> {
    let packages: Vec<_> = wire.package.iter().map(Spanned::get_ref).collect();
    let mut lists: Vec<_> = packages.iter().map(|package| &package.dependencies).collect();
    let (mut by_name, mut extras, mut roots) = (HashMap::<_, Vec<_>>::new(), HashMap::new(), Vec::new());
    let mut chosen_roots = HashSet::new();
    for (at, package) in packages.iter().enumerate() {
        by_name.entry(&package.name).or_default().push(at);
        let first = lists.len();
        for (extra, list) in &package.optional_dependencies {
            extras.insert((at, extra), lists.len());
            lists.push(list);
        }
        lists.extend(package.dev_dependencies.values());
        let own = wire.conflicts.iter().flatten().filter(|one| one.package.as_ref() == Some(&package.name));
        for Conflicting { extra, group, .. } in own {
            let names = package.optional_dependencies.keys().map(|name| (Some(name), None));
            let names = names.chain(package.dev_dependencies.keys().map(|name| (None, Some(name))));
            let is_whole = extra.is_none() && group.is_none();
            let nodes = (first..).zip(names).filter(|(_, name)| is_whole || *name == (extra.as_ref(), group.as_ref()));
            chosen_roots.extend(nodes.map(|(node, _)| node).chain(is_whole.then_some(at)));
        }
        if wire.manifest.members.contains(&package.name) || matches!(package.folder(), Some("." | "")) {
            roots.extend((first..lists.len()).chain([at]).map(|node| (node, Marker::default())));
        }
    }
    let edges_of = |list: &Vec<Dependency>| -> Result<Vec<Edge>> {
        let mut edges = Vec::new();
        for wanted in list {
            let named = by_name.get(&wanted.name).map_or(&[][..], Vec::as_slice);
            for &at in named {
                let package = packages[at];
                if wanted.version.as_ref().is_some_and(|version| Some(version) != package.version.as_ref())
                    || wanted.source.as_ref().is_some_and(|source| *source != package.source)
                {
                    continue;
                }
                // A script's requirement does not say which of several versions it means.
                let is_vague = named.len() > 1 && wanted.version.is_none() && wanted.source.is_none();
                let marker = if is_vague { any_of(&package.resolution_markers) } else { Marker::read(&wanted.marker) }?;
                let nodes = wanted.extra.iter().filter_map(|extra| extras.get(&(at, extra)).copied()).chain([at]);
                edges.extend(nodes.map(|node| (node, marker)));
            }
        }
        Ok(edges)
    };
    for list in wire.manifest.dependency_groups.values().chain([&wire.manifest.requirements]) {
        roots.extend(edges_of(list)?);
    }
    if roots.is_empty() {
        roots.extend((0..lists.len()).map(|node| (node, Marker::default())));
    }
    let edges = lists.into_iter().map(edges_of).collect::<Result<Vec<_>>>()?;
    let with_all = graph::needed(&edges, &roots, targets).into_iter();
    if wire.conflicts.is_empty() {
        return Ok(with_all.map(|(needed, possible)| Wanted { needed, possible, simply_needed: None }).collect());
    }
    // What only one side of a conflict needs is carried where it has a file, since the other may be the one in use.
    let peace = peace(&wire.conflicts)?;
    let possible = graph::reach(&edges, &roots, targets, |target, marker| {
        target.may_meet(marker.and(peace).with_any_extras(), &[])
    });
    roots.retain(|(node, _)| !chosen_roots.contains(node));
    let needed = graph::reach(&edges, &roots, targets, |target, marker| target.meets(marker, &[]));
    let each = needed.into_iter().zip(possible).zip(with_all);
    Ok(each.map(|((needed, possible), (all, _))| Wanted { needed, possible, simply_needed: Some(all) }).collect())
}

/// The condition that no two that conflict are chosen.
fn peace(conflicts: &[Vec<Conflicting>]) -> Result<Marker> {
    if conflicts.iter().flatten().count() > MOST_CONFLICTING {
        return Err(Error::bad_input(format!("it has over {MOST_CONFLICTING} entries in `conflicts`")));
    }
    let mut peace = Marker::default();
    for set in conflicts {
        let markers = set.iter().map(Conflicting::marker).collect::<Result<Vec<_>>>()?;
        for (at, one) in markers.iter().enumerate() {
            peace = markers[..at].iter().fold(peace, |peace, other| peace.and(one.and(*other).not()));
        }
    }
    Ok(peace)
}

fn add(reader: &mut Reader<'_>, lock: &InputFile, package: &Package, wanted: Wanted, place: Place) -> Result<()> {
    let Wanted { needed, possible, simply_needed } = wanted;
    let anywhere = &needed | &possible;
    let entry = |name, version, files| Entry {
        possible,
        simply: simply_needed.map(|needed| (needed, Targets::new())),
        ..Entry::new(name, version, files, needed, place.clone())
    };
    let (name, version) = (package.name.clone(), package.version.as_deref().map(pep::version).transpose()?);
    let file = |reader: &Reader<'_>, archive: &Archive, url: Option<&str>| -> Result<File> {
        let url =
            archive.url.as_deref().or(url).ok_or_else(|| Error::bad_input(format!("a file of {name} has no URL")))?;
        let checksum = archive.hash.as_deref().map(checksum).transpose()?.flatten();
        let released = archive.upload_time.as_deref().and_then(wants::time);
        Ok(File { checksum, size: archive.size, released, ..reader.file(url)? })
    };
    let mut archives = package.wheels.iter().chain(&package.sdist);
    if let Some(index) = package.source("registry").filter(|index| is_remote(index)) {
        let files = Files::Located(archives.map(|archive| file(reader, archive, None)).collect::<Result<_>>()?);
        let source = Some(Source::index(&reader.url(index)?));
        reader.input.entries.push(Entry { source, ..entry(name, version, files) });
    } else if let Some(url) = package.source("url") {
        let only = archives.next().map_or_else(|| reader.file(url), |archive| file(reader, archive, Some(url)))?;
        reader.input.entries.push(entry(name, version, Files::Direct(only)));
    } else if let Some(address) = package.source("git") {
        let url = Url::parse(address)
            .map_err(|cause| Error::bad_input(format!("the source of {name} is not a URL: {cause}")))?;
        let reference = url.query_pairs().find(|(key, _)| ["branch", "tag", "rev"].contains(&key.as_ref()));
        let pin = GitPin::new(address, reference.map(|(_, value)| value.into()), url.fragment().map(Into::into), place);
        reader.add_git(name, version, pin, &anywhere);
    } else if let Some(folder) = package.source("registry") {
        reader.input.warnings.push(format!(
            "{} takes packages from the folder {folder}, which must travel with the project",
            place.file
        ));
    } else if let Some(path) = package.source("editable").or(package.source("directory")).or(package.source("path")) {
        if !anywhere.is_empty() {
            reader.add_local(lock, name, path)?;
        }
    } else if package.source("virtual").is_none() {
        return Err(Error::bad_input(format!("{name} has a source of an unknown kind"))
            .hint("install a newer version of sealift"));
    }
    Ok(())
}
