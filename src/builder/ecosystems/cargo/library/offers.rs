//! What a crate's file in the index offers.

use std::collections::{BTreeMap, BTreeSet};

use semver::Version;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::builder::library::{Build, File, Kind, Need, Offer, Standing};
use crate::builder::model::{Checksum, time};
use crate::console::Result;
use crate::format::Time;

/// The newest schema of a line that cargo reads.
const SCHEMA: u32 = 2;

type Features = BTreeMap<String, Vec<String>>;

#[derive(Deserialize)]
struct Line {
    name: String,
    vers: String,
    deps: Vec<Dependency>,
    cksum: String,
    #[serde(default)]
    features: Features,
    features2: Option<Features>,
    yanked: Option<bool>,
    links: Option<String>,
    pubtime: Option<String>,
    v: Option<u32>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    req: String,
    #[serde(default)]
    features: Vec<String>,
    #[serde(default)]
    optional: bool,
    default_features: Option<bool>,
    kind: Option<String>,
    registry: Option<String>,
    package: Option<String>,
}

impl Dependency {
    fn need<'a>(&'a self, more: impl Iterator<Item = &'a str>, when: Option<&str>) -> Need {
        let usual = (self.default_features != Some(false)).then_some("default");
        let features =
            self.features.iter().map(String::as_str).chain(usual).chain(more).filter(|name| !name.is_empty());
        // No version has this, which is right for a crate of another registry.
        let range = if self.registry.is_some() { "of another registry" } else { &self.req };
        let need = Need::new(Kind::Required, self.package.as_ref().unwrap_or(&self.name).to_ascii_lowercase(), range);
        Need {
            features: BTreeSet::from_iter(features).into_iter().map(Into::into).collect(),
            when: when.map(Into::into),
            ..need
        }
    }
}

/// The dependencies that a feature turns on, itself or through others, each with the features that it asks of them.
fn turned_on<'a>(feature: &'a str, features: &'a Features) -> BTreeMap<&'a str, Vec<&'a str>> {
    let (mut found, mut seen, mut waiting) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::from([feature]), vec![feature]);
    while let Some(value) = waiting.pop() {
        match (value.split_once('/'), features.get(value)) {
            // A weak one is built only if something else asks for it, but is locked regardless.
            (Some((name, asked)), _) => found.entry(name.trim_end_matches('?')).or_default().push(asked),
            (None, Some(values)) => {
                waiting.extend(values.iter().map(String::as_str).filter(|value| seen.insert(value)))
            }
            (None, None) => _ = found.entry(value.trim_start_matches("dep:")).or_default(),
        }
    }
    found
}

impl Line {
    fn offer(mut self, version: &Version, checksum: Checksum, text: &RawValue) -> Result<Offer> {
        for (name, values) in self.features2.take().unwrap_or_default() {
            self.features.entry(name).or_default().extend(values);
        }
        self.deps.retain(|dependency| dependency.kind.as_deref() != Some("dev"));
        let optional = self.deps.iter().filter(|dependency| dependency.optional).map(|dependency| &dependency.name);
        let names: BTreeSet<_> = self.features.keys().chain(optional).map(String::as_str).collect();
        let required = self.deps.iter().filter(|dependency| !dependency.optional);
        let mut needs: Vec<_> = required.map(|dependency| dependency.need(std::iter::empty(), None)).collect();
        for feature in &names {
            for (name, asked) in turned_on(feature, &self.features) {
                let meant = self.deps.iter().filter(|dependency| dependency.name == name);
                needs.extend(meant.map(|dependency| dependency.need(asked.iter().copied(), Some(feature))));
            }
        }
        // Cargo takes one version of each compatible series, and one crate for each native library.
        let slot = self.links.clone().unwrap_or_else(|| match version {
            Version { major: 0, minor: 0, patch, .. } => format!("0.0.{patch}"),
            Version { major: 0, minor, .. } => format!("0.{minor}"),
            Version { major, .. } => major.to_string(),
        });
        let standing = match (self.yanked, version.pre.is_empty()) {
            (Some(true), _) => Standing::Yanked,
            (_, true) => Standing::Usual,
            (_, false) => Standing::Unusual,
        };
        let (labels, released) =
            (Vec::from_iter(names).join(" "), self.pubtime.as_deref().and_then(time::from_rfc3339).map(Time::unix));
        let file = File { name: format!("{}-{}.crate", self.name, self.vers), checksum, size: None, url: None };
        let build =
            Build { version: self.vers.clone(), labels, slot, targets: 1, released, standing, ..Build::default() };
        Offer::new(build, &needs, vec![file], text)
    }
}

/// A line that does not parse is a later schema's, which cargo passes over too.
pub fn of(name: &str, file: &[u8]) -> Result<Vec<Offer>> {
    let mut offers = BTreeMap::new();
    for text in file.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<&RawValue>(line).ok()) {
        let Ok(line) = serde_json::from_str::<Line>(text.get()) else { continue };
        if let (Ok(version), Some(checksum)) = (Version::parse(&line.vers), Checksum::from_hex("sha256", &line.cksum))
            && line.name.eq_ignore_ascii_case(name)
            && line.v.is_none_or(|schema| schema <= SCHEMA)
        {
            let offer = line.offer(&version, checksum, text)?;
            offers.insert(version, offer);
        }
    }
    Ok(offers.into_values().rev().collect())
}
