//! A crate's line in the index, derived from the Cargo.toml inside it.

use std::collections::BTreeMap;
use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use super::Crate;
use super::registry::Registry;
use crate::builder::fetch::Blobs;
use crate::builder::model::Fetched;
use crate::builder::toolkit::archive::{Archive, Compression};
use crate::builder::toolkit::parsing;
use crate::console::{Error, Result};
use crate::format::Digest;

/// The most that cargo itself unpacks of one crate.
const UNPACKED_BYTES: u64 = 512 << 20;

#[derive(Deserialize)]
struct Manifest {
    #[serde(alias = "project")]
    package: Package,
    #[serde(default)]
    features: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    target: BTreeMap<String, Tables>,
    #[serde(flatten)]
    tables: Tables,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Package {
    links: Option<String>,
    rust_version: Option<String>,
    license: Option<String>,
}

type Table = BTreeMap<String, Declared>;

/// Old crates spell keys with underscores, and a few have both spellings.
#[derive(Deserialize)]
struct Tables {
    dependencies: Option<Table>,
    #[serde(rename = "dev-dependencies")]
    dev: Option<Table>,
    dev_dependencies: Option<Table>,
    #[serde(rename = "build-dependencies")]
    build: Option<Table>,
    build_dependencies: Option<Table>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Declared {
    Version(String),
    Detailed(Detail),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Detail {
    version: Option<String>,
    features: Vec<String>,
    optional: bool,
    #[serde(rename = "default-features")]
    default: Option<bool>,
    default_features: Option<bool>,
    package: Option<String>,
    #[serde(rename = "registry-index")]
    registry_index: Option<String>,
}

#[derive(Serialize)]
struct Line {
    name: String,
    vers: String,
    deps: Vec<Dependency>,
    cksum: Digest,
    features: BTreeMap<String, Vec<String>>,
    /// The features that cargo before 1.60 cannot parse.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    features2: BTreeMap<String, Vec<String>>,
    yanked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    links: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rust_version: Option<String>,
    v: u8,
}

/// A crate's line, with its newline, and its licence.
pub type Derived = (String, Option<String>);

#[derive(Serialize)]
struct Dependency {
    name: String,
    req: String,
    features: Vec<String>,
    optional: bool,
    default_features: bool,
    target: Option<String>,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    registry: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    package: Option<String>,
}

fn read_manifest(archive: impl Read) -> io::Result<Option<String>> {
    let is_manifest =
        |path: &str| path.split_once('/').is_some_and(|(_, name)| name.eq_ignore_ascii_case("Cargo.toml"));
    let bytes = Archive::tar(archive, Compression::Gzip, UNPACKED_BYTES)?.find(is_manifest)?;
    bytes.map(|bytes| String::from_utf8(bytes).map_err(io::Error::other)).transpose()
}

pub fn of(file: &Fetched<'_, Crate>, blobs: Blobs<'_>) -> Result<Derived> {
    let Fetched { artifact, facts, blob } = *file;
    blobs
        .noted(&artifact.purl.to_string(), blob, || derive(facts, blob.sha256, blobs.open(blob)?))
        .map_err(|error| error.context(&artifact.purl).hint("pin another version of it, or take it out of `folders`"))
}

pub fn derive(id: &Crate, cksum: Digest, archive: impl Read) -> Result<Derived> {
    let text = read_manifest(archive).map_err(|cause| Error::failed(format!("it is not a crate archive: {cause}")))?;
    let text = text.ok_or_else(|| Error::failed("it has no Cargo.toml"))?;
    let Manifest { package, features, target, tables } = parsing::TOML
        .parse(text.as_bytes(), || toml::from_str(&text))
        .map_err(|error| error.context("its Cargo.toml"))?
        .map_err(|cause| Error::failed(format!("its Cargo.toml is malformed: {}", cause.message())))?;
    let mut deps = Vec::new();
    for (target, tables) in
        std::iter::once((None, tables)).chain(target.into_iter().map(|(name, tables)| (Some(name), tables)))
    {
        let Tables { dependencies, dev, dev_dependencies, build, build_dependencies } = tables;
        for (kind, table) in
            [("normal", dependencies), ("dev", dev.or(dev_dependencies)), ("build", build.or(build_dependencies))]
        {
            deps.extend(
                table
                    .into_iter()
                    .flatten()
                    .map(|(name, declared)| dependency(name, declared, kind, &target, &id.registry)),
            );
        }
    }
    let is_new_syntax =
        |values: &[String]| values.iter().any(|value| value.starts_with("dep:") || value.contains("?/"));
    let (features2, features): (BTreeMap<_, _>, _) =
        features.into_iter().partition(|(_, values)| is_new_syntax(values));
    let Package { links, rust_version, license } = package;
    let v = if features2.is_empty() { 1 } else { 2 };
    let line = Line {
        name: id.name.clone(),
        vers: id.version.clone(),
        deps,
        cksum,
        features,
        features2,
        yanked: false,
        links,
        rust_version,
        v,
    };
    Ok((serde_json::to_string(&line).map_err(Error::failed)? + "\n", license))
}

fn dependency(
    name: String,
    declared: Declared,
    kind: &'static str,
    target: &Option<String>,
    own: &Registry,
) -> Dependency {
    let detail = match declared {
        Declared::Version(version) => Detail { version: Some(version), ..Detail::default() },
        Declared::Detailed(detail) => detail,
    };
    let req = detail.version.unwrap_or_else(|| "*".into());
    // In Cargo.toml no registry means the default one; in an index it means the index's own.
    let registry = detail.registry_index.unwrap_or_else(|| tame_index::CRATES_IO_INDEX.into());
    let is_own = Registry::from_source(&registry, None).is_ok_and(|registry| registry == *own);
    Dependency {
        name,
        req: semver::VersionReq::parse(&req).map_or(req, |parsed| parsed.to_string()),
        features: detail.features,
        optional: detail.optional,
        default_features: detail.default.or(detail.default_features).unwrap_or(true),
        target: target.clone(),
        kind,
        registry: (!is_own).then_some(registry),
        package: detail.package,
    }
}
