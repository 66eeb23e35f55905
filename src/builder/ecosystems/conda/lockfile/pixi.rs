//! pixi.lock, versions 4 to 7. Environments name packages by their location, and `packages` describes each once.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use serde_saphyr::Spanned;

use super::{Entries, Entry, Omission, Reader, git, known};
use crate::console::Result;

#[derive(Deserialize)]
struct Lock {
    #[serde(default)]
    platforms: Vec<Platform>,
    environments: BTreeMap<String, Environment>,
    packages: Vec<Spanned<Package>>,
}

/// From version 7, a platform may have a name of its own.
#[derive(Deserialize)]
struct Platform {
    name: String,
    subdir: Option<String>,
}

#[derive(Deserialize)]
struct Environment {
    #[serde(default)]
    packages: BTreeMap<String, Vec<Package>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Package {
    conda: Option<String>,
    conda_source: Option<String>,
    pypi: Option<String>,
    /// Before version 6, these three stand for those.
    kind: Option<String>,
    url: Option<String>,
    path: Option<String>,

    name: String,
    version: String,
    sha256: Option<String>,
    md5: Option<String>,
    depends: Vec<String>,
    constrains: Vec<String>,
    track_features: Value,
    extra_depends: Value,
    license: Option<String>,
    size: Option<u64>,
    timestamp: Value,
    /// What a source package is built with.
    build_packages: Vec<Package>,
    host_packages: Vec<Package>,
}

impl Package {
    fn location(&self) -> Option<&str> {
        [&self.conda, &self.conda_source, &self.pypi, &self.url, &self.path].into_iter().find_map(Option::as_deref)
    }

    fn is_pypi(&self) -> bool {
        self.pypi.is_some() || self.kind.as_deref() == Some("pypi")
    }

    /// A list that the lock leaves out is empty, whatever the package itself says.
    fn record(&self) -> Value {
        let features = match &self.track_features {
            Value::Array(features) => features.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
            other => other.as_str().unwrap_or_default().into(),
        };
        json!({
            "sha256": self.sha256, "md5": self.md5, "size": self.size, "timestamp": self.timestamp.as_u64(),
            "depends": self.depends, "constrains": self.constrains, "extra_depends": self.extra_depends,
            "track_features": features, "license": self.license,
        })
    }
}

impl Lock {
    /// The subdirs that each location is locked for.
    fn uses(&self) -> BTreeMap<&str, Vec<String>> {
        let sources = self.packages.iter().map(|package| &package.value).filter(|it| it.conda_source.is_some());
        let sources: BTreeMap<_, _> = sources.map(|package| (package.location(), package)).collect();
        let mut uses: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (name, packages) in self.environments.values().flat_map(|environment| &environment.packages) {
            let subdir = self.platforms.iter().find(|it| it.name == *name).and_then(|it| it.subdir.as_ref());
            let built = packages.iter().filter_map(|package| sources.get(&package.location()));
            let tools = built.flat_map(|source| source.build_packages.iter().chain(&source.host_packages));
            for location in packages.iter().chain(tools).filter_map(Package::location) {
                uses.entry(location).or_default().push(subdir.unwrap_or(name).clone());
            }
        }
        uses
    }
}

pub fn read(text: &str, reader: &mut Reader<'_>) -> Result<Entries> {
    reader.check_version(text, 4..=7)?;
    let lock: Lock = reader.yaml(text)?;
    let uses = lock.uses();
    let mut undescribed = uses.clone();
    let mut entries = Entries::new();
    for Spanned { value: package, referenced, .. } in &lock.packages {
        let place = reader.file.place(Some(referenced.line() as usize));
        let location = package.location().ok_or_else(|| reader.file.error(place.line, "a package has no location"))?;
        undescribed.remove(location);
        let Some(subdirs) = uses.get(location) else { continue };
        let mut add = |entry| entries.push((subdirs.clone(), entry));
        let Package { name, version, sha256, .. } = package;
        let file = location.split(['?', '#']).next().unwrap_or_default();
        if package.is_pypi() {
            if let Some(entry) = reader.pypi(name, version, location, sha256.as_deref(), place)? {
                add(entry);
            }
        } else if package.conda_source.is_none() && (file.ends_with(".conda") || file.ends_with(".tar.bz2")) {
            add(reader.conda(location, known(package.record()), place)?);
        } else {
            // Version 7 writes `NAME[HASH] @ LOCATION`.
            let (name, source) = location.split_once(" @ ").unwrap_or((name, location));
            let name = name.split('[').next().unwrap_or_default();
            add(Entry::Uncarried(Omission::Source { name: name.into() }));
            if source.starts_with("git+") {
                add(Entry::Git {
                    kind: "conda",
                    name: name.into(),
                    version: version.clone(),
                    pin: git(source, place)?,
                });
            }
        }
    }
    match undescribed.len() {
        0 => Ok(entries),
        count => Err(reader
            .file
            .error(None, format!("it is cut short or badly merged: `packages` lacks {count} that its environments use"))
            .hint("run `pixi lock`")),
    }
}
