//! What a commit needs that is not in its repository.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::address::Address;
use super::scratch::Scratch;
use crate::builder::model::{GitPin, Place};
use crate::builder::toolkit::parsing;
use crate::console::Result;

/// With any of these scripts, npm installs a git dependency's own development dependencies to prepare it.
const NPM_BUILD_SCRIPTS: [&str; 6] = ["build", "install", "postinstall", "preinstall", "prepack", "prepare"];
/// A requirements file, unlike a lock, may leave them out.
const OWN_NEEDS: &str = "with any of its own dependencies that no input lists";

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub submodules: Vec<Submodule>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lfs: bool,
    /// What building the package at its top asks for, by section of the manifest.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub build: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submodule {
    pub path: String,
    /// `None` if `.gitmodules` gives none, or says that it is not to be fetched.
    pub url: Option<String>,
    pub commit: String,
}

impl Contents {
    pub fn of(scratch: &Scratch, address: &Address, commit: &str, place: &Place) -> Result<Self> {
        // Folders are listed too, so that endless empty ones also reach the limit.
        let listing = scratch.read(&["ls-tree", "-r", "-t", "-z", commit])?;
        // Each is `MODE TYPE ID<tab>PATH`.
        let entries = listing.split('\0').filter_map(|entry| {
            let (facts, path) = entry.split_once('\t')?;
            Some((path, facts.split_once(' ')?.1.split_once(' ')?))
        });
        let entries: BTreeMap<_, _> = entries.collect();
        let blob = |path: &str| entries.get(path).filter(|(kind, _)| *kind == "blob").map(|(_, id)| *id);
        let file = |path: &str| blob(path).map(|id| scratch.read(&["cat-file", "blob", id])).transpose();

        let mut contents = Self::default();
        let links: Vec<_> = entries.iter().filter(|(_, (kind, _))| *kind == "commit").collect();
        let settings = blob(".gitmodules").filter(|_| !links.is_empty());
        let settings = settings.map(|id| scratch.read(&["config", "--no-includes", "-z", "--list", "--blob", id]));
        let settings = settings.transpose()?.unwrap_or_default();
        let urls = submodule_urls(&settings);
        for (path, (_, commit)) in links {
            let url = urls.get(path).map(|url| GitPin::new(&address.join(url), None, None, place.clone()).url);
            contents.submodules.push(Submodule { path: (*path).into(), url, commit: (*commit).into() });
        }
        let attributes = entries.keys().filter(|path| path.rsplit('/').next() == Some(".gitattributes"));
        for id in attributes.filter_map(|path| blob(path)).collect::<BTreeSet<_>>() {
            contents.lfs |= scratch.read(&["cat-file", "blob", id])?.contains("filter=lfs");
        }
        if let Some(text) = file("pyproject.toml")?.or_else(|| blob("setup.py").map(|_| String::new())) {
            contents.build.insert("pypi".into(), python_needs(&text));
        }
        contents.build.extend(file("package.json")?.map(|text| ("npm".into(), npm_needs(&text))));
        Ok(contents)
    }

    pub fn is_npm_package(&self) -> bool {
        self.build.contains_key("npm")
    }

    /// For a package that its client builds from this commit.
    pub fn build_warnings(&self, name: &str) -> Vec<String> {
        if self.build.is_empty() {
            return vec![format!(
                "building {name} may need packages that no lock lists; add those to `packages` under [pypi] or [npm], \
                 {OWN_NEEDS}"
            )];
        }
        let needs = self.build.iter().filter(|(_, needs)| !needs.is_empty());
        let warn = |(section, needs): (&String, &Vec<String>)| {
            format!(
                "building {name} needs packages that a lock does not list; unless they are carried already, \
                 add `packages = {}` under [{section}], {OWN_NEEDS}",
                toml::Value::from(needs.clone())
            )
        };
        needs.map(warn).collect()
    }
}

/// Each submodule's URL by its path, from what `git config -z --list` prints.
fn submodule_urls(settings: &str) -> BTreeMap<&str, &str> {
    let settings: BTreeMap<_, _> = settings.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
    let paths = settings.iter().filter_map(|(key, path)| Some((key.strip_suffix(".path")?, *path)));
    let setting = |section: &str, key: &str| settings.get(format!("{section}.{key}").as_str()).copied();
    paths
        .filter(|(section, _)| setting(section, "update") != Some("none"))
        .filter_map(|(section, path)| Some((path.trim_end_matches('/'), setting(section, "url")?)))
        .collect()
}

fn python_needs(pyproject: &str) -> Vec<String> {
    let read = || pyproject.parse::<toml::Table>().ok()?.get("build-system")?.get("requires")?.clone().try_into().ok();
    let stated = parsing::TOML.parse(pyproject.as_bytes(), read).ok().flatten();
    stated.unwrap_or_else(|| vec!["setuptools".into(), "wheel".into()])
}

fn npm_needs(package: &str) -> Vec<String> {
    let package = parsing::JSON.parse(package.as_bytes(), || serde_json::from_str(package).ok());
    let package: serde_json::Value = package.ok().flatten().unwrap_or_default();
    let is_built = NPM_BUILD_SCRIPTS.iter().any(|script| package["scripts"][script].is_string());
    let needs = package["devDependencies"].as_object().filter(|_| is_built).into_iter().flatten();
    needs.filter_map(|(name, range)| Some(format!("{name}@{}", range.as_str()?))).collect()
}
