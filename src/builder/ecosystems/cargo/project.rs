//! A Cargo.toml without a lock, with the other manifests that cargo reads for it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::builder::model::Place;
use crate::builder::project::{InputFile, workspace};
use crate::console::{IoContext, Result};
use crate::format::Digest;

const MOST_MANIFESTS: usize = 10_000;
const DEPENDENCY_TABLES: [&str; 6] =
    ["dependencies", "dev-dependencies", "build-dependencies", "dev_dependencies", "build_dependencies", "replace"];
/// What solving needs. The rest names source files, which are not copied.
const KEPT: [&str; 7] = ["cargo-features", "package", "project", "workspace", "features", "target", "patch"];

pub struct Unlocked {
    pub place: Place,
    /// By real path, the first being the one that was named.
    manifests: Vec<(PathBuf, InputFile, Table)>,
}

fn read_table(file: &InputFile) -> Result<Table> {
    let text = file.read()?;
    toml::from_str(&text).map_err(|cause| file.toml_error(&text, &cause))
}

/// Every dependency, patch and replacement.
fn dependencies(manifest: &Table) -> impl Iterator<Item = &Value> {
    let values = |key| manifest.get(key).and_then(Value::as_table).into_iter().flat_map(Table::values);
    let holders = values("target").chain(manifest.get("workspace")).filter_map(Value::as_table).chain([manifest]);
    let tables = holders.flat_map(|holder| DEPENDENCY_TABLES.iter().filter_map(|key| holder.get(*key)));
    tables.chain(values("patch")).filter_map(Value::as_table).flat_map(Table::values)
}

/// The members of its workspace, and the folders that it depends on.
fn neighbours(file: &InputFile, manifest: &Table) -> Vec<InputFile> {
    let listed = |key| manifest.get("workspace").and_then(|own| own.get(key)?.clone().try_into::<Vec<String>>().ok());
    let members = workspace::members(file, &listed("members").unwrap_or_default(), &[]);
    let folders = dependencies(manifest).filter_map(|dependency| dependency.get("path")?.as_str());
    folders.map(|folder| file.sibling(Path::new(folder).join("Cargo.toml"))).chain(members).collect()
}

/// The nearest manifest above that has a workspace.
fn workspace_above(file: &InputFile, real: &Path) -> Option<InputFile> {
    let above =
        (1..real.components().count().saturating_sub(1)).map(|up| file.sibling("../".repeat(up) + "Cargo.toml"));
    above
        .filter(|other| other.path.is_file())
        .find(|other| read_table(other).is_ok_and(|it| it.contains_key("workspace")))
}

pub fn has_dependencies(file: &InputFile) -> bool {
    read_table(file)
        .map_or(true, |manifest| dependencies(&manifest).next().is_some() || manifest.contains_key("workspace"))
}

pub fn covered_by(input: &InputFile) -> Vec<InputFile> {
    let own = input.sibling("Cargo.toml");
    Unlocked::gather(&own, false).map_or(vec![own], |all| all.manifests.into_iter().map(|(_, file, _)| file).collect())
}

impl Unlocked {
    pub fn read(file: &InputFile) -> Result<Self> {
        Self::gather(file, true)
    }

    fn gather(first: &InputFile, looks_above: bool) -> Result<Self> {
        let (mut manifests, mut pending) = (Vec::<(PathBuf, _, _)>::new(), vec![first.clone()]);
        while let Some(file) = pending.pop() {
            let real = file.path.canonicalize().cannot_use("read", &file.path)?;
            if manifests.iter().any(|(known, ..)| *known == real) {
                continue;
            }
            if manifests.len() == MOST_MANIFESTS {
                return Err(first.error(None, format!("it leads to over {MOST_MANIFESTS} other manifests")));
            }
            let mut manifest = read_table(&file)?;
            if !["package", "project", "workspace"].iter().any(|key| manifest.contains_key(*key)) {
                return Err(file.error(None, "it has neither [package] nor [workspace]"));
            }
            pending.extend(neighbours(&file, &manifest));
            if looks_above && !manifest.contains_key("workspace") {
                let above = workspace_above(&file, &real);
                // Otherwise cargo would look for one above the copy, where another user could have left it.
                if above.is_none() && manifests.is_empty() {
                    manifest.insert("workspace".into(), Table::new().into());
                }
                pending.extend(above);
            }
            manifest.retain(|key, _| KEPT.contains(&key) || DEPENDENCY_TABLES.contains(&key));
            if manifest.contains_key("package") || manifest.contains_key("project") {
                manifest.insert("lib".into(), Table::from_iter([("path".into(), "none.rs".into())]).into());
            }
            if let Some(package) = manifest.get_mut("package").and_then(Value::as_table_mut) {
                package.retain(|key, _| !["default-run", "metadata"].contains(&key));
                // A crate that links a library must have a build script.
                let script = if package.contains_key("links") { "none.rs".into() } else { false.into() };
                package.insert("build".into(), script);
            }
            manifests.push((real, file, manifest));
        }
        Ok(Self { place: first.place(None), manifests })
    }

    pub fn digest(&self) -> Digest {
        let texts =
            self.manifests.iter().map(|(_, file, manifest)| (file.place(None).to_string(), manifest.to_string()));
        Digest::of(&crate::format::encode_line(&BTreeMap::from_iter(texts)))
    }

    /// Writes the manifests below a folder, each at its own whole path. Gives their places, the named one's first.
    pub fn lay_out(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let write = |(real, _, manifest): &(PathBuf, InputFile, Table)| {
            let path = folder.join(real.strip_prefix("/").unwrap_or(real)).with_file_name("Cargo.toml");
            let written =
                fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, manifest.to_string()));
            written.cannot("write", &path).map(|()| path)
        };
        self.manifests.iter().map(write).collect()
    }
}
