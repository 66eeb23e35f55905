//! yarn.lock of yarn 2 and later. Its checksums are of yarn's own zip files, so they pin no tarball.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::Text;
use crate::builder::ecosystems::npm::entry::{Entry, Source, split_name};
use crate::builder::ecosystems::npm::platform::Limits;
use crate::builder::model::Place;
use crate::console::{Error, Result};

const NEWEST_VERSION: u64 = 10;
/// The most patches on one package. Each is decoded with all that it holds, so an endless chain would take hours.
const MOST_PATCHES: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Package {
    version: String,
    resolution: String,
    conditions: Option<String>,
    dependencies: BTreeMap<String, IgnoredAny>,
    #[serde(rename = "dependenciesMeta")]
    meta: BTreeMap<String, Meta>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Meta {
    optional: bool,
}

#[derive(Deserialize)]
struct Head {
    #[serde(rename = "__metadata")]
    metadata: Package,
}

pub fn read(text: &Text<'_>) -> Result<Vec<Entry>> {
    let check = |Package { version, .. }: &Package| match version.parse::<u64>() {
        Ok(..=NEWEST_VERSION) => Ok(()),
        _ => Err(text.too_new(version, &format!("versions up to {NEWEST_VERSION}"))),
    };
    // Another version may have another shape, and then its number is the better message.
    let documents = text
        .yaml::<BTreeMap<String, Spanned<Package>>>()
        .or_else(|error| text.yaml::<Head>()?.iter().try_for_each(|head| check(&head.metadata)).and(Err(error)))?;
    let mut packages: BTreeMap<_, _> = documents.into_iter().flatten().collect();
    if let Some(metadata) = packages.remove("__metadata") {
        check(&metadata.value)?;
    }
    // Yarn fetches a package for another platform unless all that ask for it can do without it.
    let mut required = BTreeSet::new();
    for Package { dependencies, meta, .. } in packages.values().map(|package| &package.value) {
        required.extend(
            dependencies.keys().filter(|name| !meta.get(*name).is_some_and(|meta| meta.optional)).map(String::as_str),
        );
    }
    let placed = |(key, package): (&String, &Spanned<Package>)| {
        let place = text.yaml_place(package);
        let entry = entry(&package.value, text, &place).map_err(|error| error.context(place))?;
        let is_optional = key.split(", ").filter_map(split_name).all(|(name, _)| !required.contains(name));
        Ok(Entry {
            only_for: package.value.conditions.as_deref().filter(|_| is_optional).map(Limits::of_conditions),
            ..entry
        })
    };
    packages.iter().map(placed).collect()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The key may be an alias, so only `resolution` counts: `name@protocol:selector::parameters`.
fn entry(package: &Package, text: &Text<'_>, place: &Place) -> Result<Entry> {
    let mut locator = package.resolution.clone();
    // A patch is in the project or in yarn. What it patches must be fetched.
    for _ in 0..MOST_PATCHES {
        let Some(patched) = split_name(&locator).and_then(|(_, reference)| reference.strip_prefix("patch:")) else {
            break;
        };
        locator = decode(patched.split('#').next().unwrap_or_default());
    }
    let (name, reference) = split_name(&locator).ok_or_else(|| Error::bad_input("an entry has no `resolution`"))?;
    if let Some(reference) = reference.strip_prefix("npm:") {
        let (version, parameters) = reference.split_once("::").unwrap_or((reference, ""));
        let address = parameters.split('&').find_map(|pair| pair.strip_prefix("__archiveUrl="));
        let url = address.map(|address| text.secrets.admit(&decode(address))).transpose()?;
        return Entry::new(name, &decode(version), Source::Registry(url), place.clone());
    }
    let mut source = Source::at(reference, text.secrets, place)?;
    if let Source::Git(repository) = &mut source {
        repository.archive = repository.berry_archive();
    }
    Entry::new(name, &package.version, source, place.clone())
}
