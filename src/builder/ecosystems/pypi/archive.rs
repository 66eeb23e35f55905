//! Reads metadata out of wheels and sdists. Nothing is unpacked to disk, and nothing is run.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize, Serializer};

use super::pep::{self, FileName, Name, Version};
use super::pyproject::{BuildSystem, Pyproject, under};
use super::rust::{self, Rust};
use crate::builder::fetch::Blobs;
use crate::builder::toolkit::archive::{Archive, Compression};
use crate::builder::toolkit::license;
use crate::builder::toolkit::parsing;
use crate::console::{Error, Result};
use crate::format::BlobRef;

/// The limit on the members that are read out of one zip.
const ZIP_BYTES: u64 = 1 << 30;
/// How far an sdist is decompressed in search of its metadata.
const SCANNED_BYTES: u64 = 8 << 30;

/// Core metadata: a wheel's METADATA or an sdist's PKG-INFO, byte for byte.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub struct Metadata(pub Vec<u8>);

impl From<String> for Metadata {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(str::from_utf8(&self.0).map_err(serde::ser::Error::custom)?)
    }
}

impl Metadata {
    pub fn all(&self, field: &str) -> Vec<String> {
        let mut values: Vec<String> = Vec::new();
        let mut is_inside = false;
        let lines = self.0.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        for line in lines.take_while(|line| !line.is_empty()).map(String::from_utf8_lossy) {
            if line.starts_with([' ', '\t']) {
                if is_inside && let Some(value) = values.last_mut() {
                    value.extend([" ", line.trim()]);
                }
            } else {
                let value = line.split_once(':').filter(|(name, _)| name.eq_ignore_ascii_case(field));
                is_inside = value.is_some();
                values.extend(value.map(|(_, value)| value.trim().to_owned()));
            }
        }
        values
    }

    pub fn get(&self, field: &str) -> Option<String> {
        self.all(field).into_iter().find(|value| !value.is_empty() && value != "UNKNOWN")
    }

    /// Only these fields.
    pub fn only(&self, fields: &[&str]) -> String {
        let lines =
            fields.iter().flat_map(|field| self.all(field).into_iter().map(move |value| format!("{field}: {value}\n")));
        lines.collect()
    }

    pub fn without_description(self) -> Self {
        let lines = self.0.split_inclusive(|byte| *byte == b'\n');
        Self(lines.take_while(|line| !matches!(*line, b"\n" | b"\r\n")).flatten().copied().collect())
    }

    pub fn license(&self) -> Option<String> {
        let classified = || {
            let classifiers = self.all("Classifier");
            let licenses = classifiers.iter().filter(|line| line.starts_with("License ::"));
            let names = licenses.filter_map(|line| line.rsplit(" :: ").next()).filter(|name| *name != "OSI Approved");
            // Classifiers do not say whether they are a choice, so all count.
            match Vec::from_iter(names)[..] {
                [] => None,
                [name] => Some(name.into()),
                ref names => {
                    let ids = names.iter().map(|name| license::spdx(name).unwrap_or_else(|| (*name).into()));
                    license::named(&Vec::from_iter(ids).join(" AND "))
                }
            }
        };
        // Some projects put the licence's whole text in the field.
        let named = || self.get("License").filter(|text| text.len() <= 200);
        self.get("License-Expression").or_else(named).or_else(classified)
    }

    /// PEP 643: whether every wheel built from this sdist has the dependencies that are listed here.
    fn has_final_dependencies(&self) -> bool {
        let version = self.get("Metadata-Version").and_then(|text| pep::version(&text).ok());
        version.is_some_and(|version| version >= Version::new([2, 2]))
            && !self.all("Dynamic").iter().any(|field| field.eq_ignore_ascii_case("requires-dist"))
    }
}

/// Shows `found` each member that `wants` picks by the parts of its path.
fn members(
    name: &str,
    file: File,
    wants: impl Fn(&[&str]) -> bool,
    mut found: impl FnMut(&str, Vec<u8>) -> ControlFlow<()>,
) -> io::Result<()> {
    let wants = |path: &str| wants(&path.split('/').filter(|part| *part != ".").collect::<Vec<_>>());
    let archive = if pep::is_wheel(name) || name.ends_with(".zip") {
        Archive::zip(file, ZIP_BYTES)?
    } else if name.ends_with(".gz") || name.ends_with(".tgz") {
        Archive::tar(file, Compression::Gzip, SCANNED_BYTES)?
    } else {
        return Err(io::Error::other("it is neither a zip nor a gzip archive"));
    };
    archive.visit(wants, |mut member| {
        let bytes = member.bytes()?;
        Ok(found(member.path.rsplit('/').next().unwrap_or_default(), bytes))
    })
}

fn unreadable(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot read the metadata of {name}: {cause}"))
}

/// The same as [`metadata`], for a file in the store. The inner error is the file's own fault.
pub fn noted_metadata(name: &str, blob: BlobRef, blobs: Blobs<'_>) -> Result<Result<Option<Metadata>>> {
    let read = || Ok(metadata(name, blobs.open(blob)?).map_err(|fault| fault.to_string()));
    Ok(blobs.noted(name, blob, read)?.map_err(Error::failed))
}

/// An sdist may have none.
pub fn metadata(name: &str, file: File) -> Result<Option<Metadata>> {
    let project = FileName::read(name, None).map(|read| read.name);
    let is_own = |folder: &str| {
        let stem = folder.strip_suffix(".dist-info").and_then(|stem| stem.rsplit_once('-'));
        stem.is_some_and(|(own, _)| own.parse::<Name>().ok() == project)
    };
    let wants = |path: &[&str]| match path {
        [folder, "METADATA"] => pep::is_wheel(name) && is_own(folder),
        [_, "PKG-INFO"] => !pep::is_wheel(name),
        _ => false,
    };
    let mut metadata = None;
    let keep = |_: &str, bytes| {
        metadata = Some(Metadata(bytes));
        ControlFlow::Break(())
    };
    members(name, file, wants, keep).map_err(|cause| unreadable(name, cause))?;
    if metadata.is_none() && pep::is_wheel(name) {
        return Err(unreadable(name, "it has no .dist-info/METADATA of that project"));
    }
    Ok(metadata)
}

/// What installing a file takes.
#[derive(Clone)]
pub struct Needs {
    /// `Requires-Dist` lines.
    pub requires: Vec<String>,
    /// Whether running the package's code could give other ones.
    pub are_guessed: bool,
    pub build: Option<BuildSystem>,
    /// Whether a setup.py could ask for more than `build` lists.
    pub is_build_guessed: bool,
    pub python: Option<String>,
    pub rust: Rust,
}

impl Needs {
    pub fn of_wheel(metadata: &Metadata) -> Self {
        let (requires, python) = (metadata.all("Requires-Dist"), metadata.get("Requires-Python"));
        Self { requires, are_guessed: false, build: None, is_build_guessed: false, python, rust: Rust::default() }
    }

    pub fn read(name: &str, file: File) -> Result<Self> {
        if pep::is_wheel(name) {
            return Ok(Self::of_wheel(&metadata(name, file)?.unwrap_or_default()));
        }
        let wants = |path: &[&str]| match path {
            [_, "PKG-INFO" | "pyproject.toml" | "setup.py" | "setup.cfg"] => true,
            [_, folder, "requires.txt"] | [_, "src" | "lib", folder, "requires.txt"] => folder.ends_with(".egg-info"),
            _ => rust::is_for_cargo(path),
        };
        let mut rust = Rust::default();
        let (mut metadata, mut pyproject, mut egg, mut asks_more) =
            (Metadata::default(), Pyproject::default(), None, false);
        let outcome = members(name, file, wants, |member, bytes| {
            let text = String::from_utf8_lossy(&bytes);
            match member {
                "PKG-INFO" => metadata = Metadata(bytes),
                "pyproject.toml" => match parsing::TOML.parse(&bytes, || text.parse().unwrap_or_default()) {
                    Ok(table) => pyproject = Pyproject(table),
                    Err(_) => asks_more = true,
                },
                "Cargo.lock" => rust.add_lock(&text),
                "Cargo.toml" => rust.has_manifest = true,
                ".cargo-checksum.json" => rust.is_vendored = true,
                "requires.txt" => egg = Some(egg_requirements(&text)),
                _ => asks_more |= text.contains("setup_requires"),
            }
            ControlFlow::Continue(())
        });
        let listed = metadata.all("Requires-Dist");
        let certain = metadata.has_final_dependencies().then(|| listed.clone()).or_else(|| pyproject.dependencies());
        Ok(Self {
            python: metadata.get("Requires-Python"),
            rust,
            are_guessed: certain.is_none(),
            requires: certain.or(egg.filter(|_| listed.is_empty())).unwrap_or(listed),
            build: Some(pyproject.build_system()),
            is_build_guessed: outcome.is_err()
                || asks_more
                || !(pyproject.has_build_system() || pyproject.names_its_backend()),
        })
    }
}

/// setuptools' requires.txt, whose sections are `[EXTRA]`, `[:MARKER]` or `[EXTRA:MARKER]`.
fn egg_requirements(text: &str) -> Vec<String> {
    let mut conditions = Vec::new();
    let mut requirements = Vec::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if let Some(section) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let (extra, marker) = section.split_once(':').unwrap_or((section, ""));
            conditions.clear();
            conditions.extend((!extra.is_empty()).then(|| format!("extra == '{extra}'")));
            conditions.extend((!marker.is_empty()).then(|| marker.to_owned()));
        } else {
            requirements.push(conditions.iter().fold(line.to_owned(), |line, condition| under(&line, condition)));
        }
    }
    requirements
}
