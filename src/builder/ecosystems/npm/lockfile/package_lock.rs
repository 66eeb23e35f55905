//! package-lock.json and npm-shrinkwrap.json, versions 1 to 3.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Text, malformed};
use crate::builder::ecosystems::npm::entry::{Declared, Entry, Source, is_tag, is_version, split_name};
use crate::builder::ecosystems::npm::platform::Limits;
use crate::builder::ecosystems::npm::record::Tag;
use crate::builder::model::{Place, PublicUrl};
use crate::console::Result;

/// The deepest tree in version 1. Each level is parsed with all that it holds, so an endless one would take hours.
const MOST_LEVELS: usize = 64;

type Parts<'a> = BTreeMap<String, &'a RawValue>;
type Ranges = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Wire<'a> {
    /// The oldest shrinkwraps have none.
    #[serde(rename = "lockfileVersion")]
    version: Option<u64>,
    #[serde(borrow)]
    packages: Option<&'a RawValue>,
    /// Version 1's tree, which version 2 repeats.
    #[serde(borrow)]
    dependencies: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    name: Option<String>,
    version: String,
    /// A URL, or `false`.
    resolved: Value,
    integrity: Option<String>,
    link: bool,
    optional: bool,
    in_bundle: bool,
    bundle_dependencies: Option<IgnoredAny>,
    has_install_script: bool,
    dependencies: Ranges,
    dev_dependencies: Ranges,
    optional_dependencies: Ranges,
    peer_dependencies: Ranges,
    #[serde(flatten)]
    limits: Limits,
}

/// An entry of version 1, where `version` may be an alias or an address.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Node<'a> {
    version: String,
    resolved: Value,
    integrity: Option<String>,
    bundled: bool,
    #[serde(borrow)]
    dependencies: Parts<'a>,
}

type Packages = BTreeMap<String, (Package, Place)>;

pub fn read(text: &Text<'_>) -> Result<Vec<Entry>> {
    match text.json()? {
        Wire { version: Some(version @ 4..), .. } => Err(text.too_new(version, "versions 1 to 3")),
        Wire { packages: Some(raw), .. } => flat(text, &packages(text, raw)?),
        Wire { dependencies: Some(raw), .. } => tree(text, text.part(raw)?.0),
        Wire { version: Some(_), .. } => Ok(Vec::new()),
        Wire { version: None, .. } => Err(malformed(text.file, None, "it has no `lockfileVersion`")),
    }
}

/// Every range by which the lock's packages ask for a name.
pub fn ranges_for(text: &Text<'_>, name: &str) -> Result<Vec<String>> {
    let packages = text.json::<Wire>()?.packages.map(|raw| packages(text, raw)).transpose()?.unwrap_or_default();
    let asked = packages.values().flat_map(|(package, _)| package.asks_for());
    Ok(asked.filter(|(asked, _)| *asked == name).map(|(_, range)| range.clone()).collect())
}

/// What each tag meant by which one of the lock's packages asks for another.
pub fn tags(text: &Text<'_>) -> Result<BTreeSet<Tag>> {
    let all = text.json::<Wire>()?.packages.map(|raw| packages(text, raw)).transpose()?.unwrap_or_default();
    let mut tags = BTreeSet::new();
    for (path, (package, _)) in &all {
        for (alias, wanted) in package.asks_for() {
            let (name, tag) = wanted.strip_prefix("npm:").and_then(split_name).unwrap_or((alias, wanted));
            // Node looks in each folder above.
            let mut above = Path::new(path).ancestors().map(|folder| folder.join("node_modules").join(alias));
            if is_tag(tag)
                && let Some((found, _)) = above.find_map(|place| all.get(place.to_str()?))
            {
                tags.insert(Tag { name: name.into(), tag: tag.into(), version: found.version.clone() });
            }
        }
    }
    Ok(tags)
}

/// The name, version and address of each registry package in a package's own shrinkwrap.
pub fn addresses(shrinkwrap: &[u8]) -> Vec<(String, String, PublicUrl)> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Listed {
        name: Option<String>,
        version: String,
        resolved: Option<Box<RawValue>>,
        packages: BTreeMap<String, Listed>,
        dependencies: BTreeMap<String, Box<RawValue>>,
    }

    let mut found = Vec::new();
    let mut waiting = Vec::from_iter(serde_json::from_slice::<Listed>(shrinkwrap).map(|top| (String::new(), top, 0)));
    while let Some((path, Listed { name, version, resolved, packages, dependencies }, depth)) = waiting.pop() {
        let name = name.unwrap_or_else(|| installed_as(&path).unwrap_or(&path).into());
        found.extend(resolved.and_then(|raw| serde_json::from_str(raw.get()).ok()).map(|url| (name, version, url)));
        let nested =
            dependencies.into_iter().filter_map(|(name, raw)| Some((name, serde_json::from_str(raw.get()).ok()?)));
        waiting.extend(
            packages
                .into_iter()
                .chain(nested)
                .filter(|_| depth < MOST_LEVELS)
                .map(|(path, one)| (path, one, depth + 1)),
        );
    }
    found
}

fn packages(text: &Text<'_>, raw: &RawValue) -> Result<Packages> {
    text.part::<Parts>(raw)?.0.into_iter().map(|(path, raw)| Ok((path, text.part(raw)?))).collect()
}

impl Package {
    fn asks_for(&self) -> impl Iterator<Item = (&String, &String)> {
        [&self.dependencies, &self.dev_dependencies, &self.optional_dependencies, &self.peer_dependencies]
            .into_iter()
            .flatten()
    }

    /// What the project itself bundles is marked alike, but is fetched like any other package.
    fn is_in_another(&self, path: &str, all: &Packages) -> bool {
        let above = path.match_indices("/node_modules/").map(|(at, _)| &path[..at]);
        let mut above = above.filter(|path| installed_as(path).is_some()).filter_map(|path| all.get(path));
        self.in_bundle
            && above
                .any(|(outer, _)| !outer.in_bundle || (outer.bundle_dependencies.is_some() && self.integrity.is_none()))
    }
}

/// `None` for the project's own folders.
fn installed_as(path: &str) -> Option<&str> {
    path.rsplit_once("/node_modules/").map(|(_, name)| name).or_else(|| path.strip_prefix("node_modules/"))
}

fn flat(text: &Text<'_>, all: &Packages) -> Result<Vec<Entry>> {
    let specs: HashSet<_> = all.values().flat_map(|(one, _)| one.asks_for()).map(|(_, spec)| spec.as_str()).collect();
    let entry = |path: &str, package: &Package, place: &Place| {
        let source = match package.resolved.as_str() {
            _ if package.link || installed_as(path).is_none() || package.is_in_another(path, all) => Source::Included,
            Some(address) if specs.contains(address) => Source::at(address, text.secrets, place)?,
            Some(address) if !address.is_empty() => Source::at(address, text.secrets, place)?.in_registry(),
            _ => Source::Registry(None),
        };
        let name = package.name.as_deref().or(installed_as(path)).unwrap_or(path);
        let declared = Declared {
            has_install_script: package.has_install_script,
            optional: package.optional_dependencies.clone(),
            limits: package.limits.clone(),
        };
        let entry = finish(Entry::new(name, &package.version, source, place.clone())?, package.integrity.as_deref())?;
        Ok(Entry { declared: Some(declared), only_for: package.optional.then(|| package.limits.clone()), ..entry })
    };
    let placed = |(path, (package, place)): (&String, &(Package, Place))| {
        entry(path, package, place).map_err(|error: crate::console::Error| error.context(place))
    };
    all.iter().map(placed).collect()
}

fn tree(text: &Text<'_>, top: Parts<'_>) -> Result<Vec<Entry>> {
    let (mut entries, mut waiting) = (Vec::new(), Vec::from_iter(top.into_iter().map(|part| (part, 1))));
    while let Some(((name, raw), depth)) = waiting.pop() {
        let (node, place) = text.part::<Node>(raw)?;
        if depth > MOST_LEVELS {
            return Err(malformed(text.file, place.line, format!("its packages are over {MOST_LEVELS} deep")));
        }
        entries.push(node.entry(&name, text, &place).map_err(|error| error.context(place))?);
        waiting.extend(node.dependencies.into_iter().map(|part| (part, depth + 1)));
    }
    Ok(entries)
}

impl Node<'_> {
    fn entry(&self, name: &str, text: &Text<'_>, place: &Place) -> Result<Entry> {
        let (name, version) = self.version.strip_prefix("npm:").and_then(split_name).unwrap_or((name, &self.version));
        let (version, source) = match self.resolved.as_str().filter(|address| !address.is_empty()) {
            None if self.bundled && self.integrity.is_none() => (version, Source::Included),
            _ if version.contains(':') && !is_version(version) => ("", Source::at(version, text.secrets, place)?),
            Some(address) => (version, Source::at(address, text.secrets, place)?.in_registry()),
            None => (version, Source::Registry(None)),
        };
        finish(Entry::new(name, version, source, place.clone())?, self.integrity.as_deref())
    }
}

fn finish(mut entry: Entry, integrity: Option<&str>) -> Result<Entry> {
    let Source::Git(repository) = &mut entry.source else { return entry.with_integrity(integrity) };
    // The integrity here is of what npm packed from the commit, and fits nothing that can be fetched.
    repository.archive = repository.npm_archive();
    Ok(entry)
}
