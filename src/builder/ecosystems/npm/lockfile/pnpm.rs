//! pnpm-lock.yaml, versions 6 and 9. A first document, where there are two, locks pnpm itself.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use serde_saphyr::Spanned;

use super::{Text, malformed};
use crate::builder::ecosystems::npm::entry::{Entry, Source, is_usual, is_version, split_name};
use crate::builder::ecosystems::npm::platform::Limits;
use crate::builder::model::Place;
use crate::console::Result;

#[derive(Deserialize)]
struct Version {
    #[serde(rename = "lockfileVersion")]
    version: String,
}

#[derive(Deserialize)]
struct Wire {
    #[serde(rename = "lockfileVersion")]
    version: String,
    packages: Option<BTreeMap<String, Spanned<Package>>>,
    /// From version 9 on, how each package is used.
    snapshots: Option<BTreeMap<String, Use>>,
}

#[derive(Deserialize)]
struct Use {
    #[serde(default)]
    optional: bool,
}

#[derive(Deserialize)]
struct Package {
    /// These two are there only where the key does not give them.
    name: Option<String>,
    version: Option<String>,
    resolution: Resolution,
    #[serde(default)]
    optional: bool,
    os: Option<Value>,
    cpu: Option<Value>,
    libc: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resolution {
    #[serde(rename = "type")]
    kind: Option<String>,
    integrity: Option<String>,
    tarball: Option<String>,
    repo: String,
    commit: String,
    url: String,
    variants: Vec<Variant>,
}

#[derive(Deserialize)]
struct Variant {
    resolution: Resolution,
    targets: Vec<Limits>,
}

pub fn read(text: &Text<'_>) -> Result<Vec<Entry>> {
    // Another version may have another shape, and then its number is the better message.
    let documents = text.yaml::<Wire>().or_else(|error| {
        text.yaml::<Version>()?.iter().try_for_each(|Version { version }| check(text, version)).and(Err(error))
    })?;
    if documents.is_empty() {
        return Err(malformed(text.file, None, "it has no `lockfileVersion`"));
    }
    let mut entries = Vec::new();
    for Wire { version, packages, snapshots } in documents {
        check(text, &version)?;
        let mut is_optional = BTreeMap::new();
        for (key, Use { optional }) in snapshots.iter().flatten() {
            *is_optional.entry(key.split('(').next().unwrap_or(key)).or_insert(true) &= optional;
        }
        for (key, package) in packages.unwrap_or_default() {
            let place = text.yaml_place(&package);
            let Package { optional, os, cpu, libc, .. } = &package.value;
            let limits = || Limits::deserialize(json!({ "os": os, "cpu": cpu, "libc": libc })).ok();
            let only_for = is_optional.get(key.as_str()).unwrap_or(optional).then(limits).flatten();
            let own = package.value.entries(&key, text, &place).map_err(|error| error.context(place))?;
            entries.extend(own.into_iter().map(|entry| Entry { only_for: only_for.clone(), ..entry }));
        }
    }
    Ok(entries)
}

fn check(text: &Text<'_>, version: &str) -> Result<()> {
    match version.split('.').next().and_then(|major| major.parse::<u64>().ok()) {
        Some(6..=9) => Ok(()),
        Some(..6) => Err(text
            .file
            .error(None, format!("it has version {version}, but this program reads only versions 6 to 9"))
            .hint("have pnpm 8 convert it, with `pnpm install --lockfile-only`")),
        _ => Err(text.too_new(version, "versions 6 to 9")),
    }
}

impl Package {
    fn entries(&self, key: &str, text: &Text<'_>, place: &Place) -> Result<Vec<Entry>> {
        // Version 6 writes `/name@version(peer@version)`.
        let id = key.strip_prefix('/').unwrap_or(key);
        let (name, rest) = split_name(id).unwrap_or((id, ""));
        let keyed = rest.split('(').next().map(|version| version.trim_start_matches("runtime:"));
        let keyed = keyed.filter(|version| is_version(version));
        let name = self.name.as_deref().unwrap_or(name);
        let version = self.version.as_deref().or(keyed).unwrap_or_default();
        let entry = |source, resolution: &Resolution| {
            Entry::new(name, version, source, place.clone())?.with_integrity(resolution.integrity.as_deref())
        };
        let runtime = |resolution: &Resolution, targets| {
            let url = resolution.tarball.as_ref().unwrap_or(&resolution.url);
            entry(Source::Runtime(text.secrets.admit(url)?, targets), resolution)
        };
        let Resolution { kind, tarball, repo, commit, variants, .. } = &self.resolution;
        let source = match (kind.as_deref(), tarball) {
            (Some("variations"), _) => {
                return variants.iter().map(|one| runtime(&one.resolution, one.targets.clone())).collect();
            }
            (Some("binary"), _) => return Ok(vec![runtime(&self.resolution, vec![Limits::default()])?]),
            (Some("directory"), _) => Source::Included,
            (Some("git"), _) => {
                Source::at(&format!("git+{}#{commit}", repo.trim_start_matches("git+")), text.secrets, place)?
            }
            (Some(other), _) => Source::Unknown(other.into()),
            (None, Some(address)) if address.contains(':') => match Source::at(address, text.secrets, place)? {
                Source::Tarball(url) if keyed.is_some() || (rest.is_empty() && is_usual(&url, name, version)) => {
                    Source::Registry(Some(url))
                }
                source => source,
            },
            (None, _) => Source::Registry(None),
        };
        Ok(vec![entry(source, &self.resolution)?])
    }
}
