//! `[cargo] folders`: every crate in a tree such as panamax keeps, as one of the default registry.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::Spanned;

use super::Crate;
use super::lockfile::Locked;
use super::registry::{Registry, is_crate_name};
use crate::builder::model::Checksum;
use crate::builder::project::{Project, folders};
use crate::console::{Error, Result};

#[derive(Default)]
pub struct Folders {
    pub crates: Vec<Locked>,
    paths: BTreeMap<Crate, PathBuf>,
}

fn named(name: &str, version: &str) -> Option<Crate> {
    (is_crate_name(name) && semver::Version::parse(version).is_ok()).then(|| Crate {
        name: name.into(),
        version: version.into(),
        registry: Registry::default(),
    })
}

/// The name and version in `NAME-VERSION.crate` or `NAME/VERSION/download`. Nothing for the other files of a mirror.
fn identify(path: &Path) -> Option<Result<Crate>> {
    let mut parts = path.iter().rev().map(|part| part.to_string_lossy());
    let file = parts.next()?;
    if file == "download" {
        let (version, name) = (parts.next()?, parts.next()?);
        return named(&name, &version).map(Ok);
    }
    let stem = file.strip_suffix(".crate").filter(|stem| !stem.starts_with('.'))?;
    let id = stem.match_indices('-').find_map(|(at, _)| named(&stem[..at], &stem[at + 1..]));
    Some(id.ok_or_else(|| {
        Error::bad_input(format!("{} is not named like NAME-VERSION.crate", path.display()))
            .hint("rename it, or move it away")
    }))
}

impl Folders {
    pub fn read(project: &Project, patterns: &[Spanned<String>]) -> Result<Self> {
        let manifest = &project.manifest;
        let mut found = BTreeMap::new();
        for pattern in patterns {
            let place = manifest.place(pattern);
            let files = folders::files_of(manifest, pattern)?;
            let (ids, crates): (Vec<_>, Vec<_>) =
                files.into_iter().filter_map(|path| Some((identify(&path)?, path))).unzip();
            if crates.is_empty() {
                let error = Error::bad_input(format!("`{}` holds no .crate file", pattern.get_ref())).context(place);
                return Err(error.hint("`cargo fetch` leaves such files under `registry/cache` in cargo's home"));
            }
            for (id, file) in ids.into_iter().zip(folders::hash(project, &crates, &place)?) {
                let (id, checksum, path) = (id?, Checksum::Sha256(file.blob.sha256), manifest.dir().join(file.path));
                let (first, other, _) = found.entry(id).or_insert_with(|| (checksum, path.clone(), place.clone()));
                if *first != checksum {
                    let clash = format!("{} and {} are one version, but differ", other.display(), path.display());
                    return Err(Error::bad_input(clash).hint("remove the wrong one"));
                }
            }
        }
        let (crates, paths) = (found.into_iter())
            .map(|(id, (checksum, path, place))| {
                (Locked { id: id.clone(), checksum: Some(checksum), place }, (id, path))
            })
            .unzip();
        Ok(Self { crates, paths })
    }

    pub fn is_empty(&self) -> bool {
        self.crates.is_empty()
    }

    pub fn path_of(&self, id: &Crate) -> Option<PathBuf> {
        self.paths.get(id).cloned()
    }
}
