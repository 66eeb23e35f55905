//! `sealift.lock`: a header, then sorted JSON lines. Each ecosystem has one line of its own,
//! and one for each artifact, so a change to a package is a change to a line.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::ecosystem::{Ecosystem, Pinned};
use super::model::Artifact;
use crate::console::{Error, IoContext, Result, units};
use crate::format::{Digest, limits};
use crate::os::durable;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(rename = "sealift-lock")]
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct EcosystemLine<Name, Shared, Warnings> {
    ecosystem: Name,
    input: Digest,
    shared: Shared,
    warnings: Warnings,
}

#[derive(Serialize, Deserialize)]
struct ArtifactLine<Name, A, Facts> {
    ecosystem: Name,
    #[serde(flatten)]
    artifact: A,
    facts: Facts,
}

/// One ecosystem's lines, each with its number in the file that it was read from.
#[derive(Clone, Debug)]
pub struct Section {
    /// The fingerprint of the inputs that it was resolved from.
    pub input: Digest,
    own: (usize, String),
    artifacts: Vec<(usize, String)>,
}

impl Section {
    pub fn lines(&mut self) -> impl Iterator<Item = &mut String> {
        std::iter::once(&mut self.own).chain(&mut self.artifacts).map(|(_, line)| line)
    }
}

/// By ecosystem.
pub type Lock = BTreeMap<String, Section>;

pub fn encode<E: Ecosystem>(input: Digest, pinned: &Pinned<E>) -> Result<Section> {
    fn line(value: &impl Serialize) -> Result<(usize, String)> {
        serde_json::to_string(value)
            .map(|line| (0, line))
            .map_err(|cause| Error::failed(format!("cannot write a pin: {cause}")))
    }

    let lines =
        pinned.artifacts.iter().map(|(artifact, facts)| line(&ArtifactLine { ecosystem: E::NAME, artifact, facts }));
    let mut artifacts = lines.collect::<Result<Vec<_>>>()?;
    artifacts.sort_unstable();
    artifacts.dedup();
    let own = line(&EcosystemLine { ecosystem: E::NAME, input, shared: &pinned.shared, warnings: &pinned.warnings })?;
    Ok(Section { input, own, artifacts })
}

pub fn decode<E: Ecosystem>(section: &Section) -> Result<Pinned<E>> {
    type Skipped = serde::de::IgnoredAny;

    let own: EcosystemLine<Skipped, E::Shared, Vec<String>> = parse(&section.own)?;
    let artifacts = section
        .artifacts
        .iter()
        .map(|line| parse::<ArtifactLine<Skipped, Artifact, E::Facts>>(line).map(|line| (line.artifact, line.facts)));
    Ok(Pinned { shared: own.shared, warnings: own.warnings, artifacts: artifacts.collect::<Result<_>>()? })
}

fn parse<'a, T: Deserialize<'a>>((number, line): &'a (usize, String)) -> Result<T> {
    serde_json::from_str(line).map_err(|cause| damaged(*number, cause))
}

fn damaged(number: usize, cause: impl std::fmt::Display) -> Error {
    Error::bad_input(format!("line {number} is damaged: {cause}"))
        .hint("restore the file from version control, or write it anew with `sealift lock --upgrade`")
}

/// The version in a file's header, and the rest of the file.
fn open(path: &Path) -> Result<(Option<u64>, BufReader<File>)> {
    let mut reader = BufReader::new(File::open(path).cannot_use("read", path)?);
    let mut first = Vec::new();
    reader.by_ref().take(1024).read_until(b'\n', &mut first).cannot_use("read", path)?;
    let first = first.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&first);
    Ok((serde_json::from_slice::<Header>(first).ok().map(|header| header.version), reader))
}

pub fn is_ours(path: &Path) -> bool {
    matches!(open(path), Ok((Some(_), _)))
}

pub fn foreign(path: &Path) -> Error {
    Error::bad_input(format!("{} was not written by sealift, and will not be replaced", path.display()))
        .hint("the lock takes the manifest's name, so rename the manifest, or move that file away")
}

/// Fails unless the file is absent, or is a lock that this version may replace.
pub fn check_header(path: &Path) -> Result<Option<BufReader<File>>> {
    if !path.exists() {
        return Ok(None);
    }
    match open(path)? {
        (Some(VERSION), rest) => Ok(Some(rest)),
        (Some(found), _) => Err(Error::bad_input(format!(
            "{} has version {found}, but this program reads only version {VERSION}",
            path.display()
        ))
        .hint("install a newer version of sealift")),
        (None, _) => Err(foreign(path)),
    }
}

pub fn read(path: &Path) -> Result<Option<Lock>> {
    let Some(rest) = check_header(path)? else { return Ok(None) };
    if rest.get_ref().metadata().cannot_use("read", path)?.len() > limits::SEALIFT_LOCK_BYTES {
        let limit = units::bytes(limits::SEALIFT_LOCK_BYTES);
        return Err(Error::bad_input(format!("{} is over the limit of {limit}", path.display())));
    }
    sections(rest).map(Some).map_err(|error| error.context(path.display()))
}

fn sections(rest: BufReader<File>) -> Result<Lock> {
    #[derive(Deserialize)]
    struct Opening<'a> {
        ecosystem: &'a str,
        input: Option<Digest>,
    }

    let mut lock = Lock::new();
    for (number, line) in (2..).zip(rest.lines()) {
        let line = (number, line.map_err(|cause| damaged(number, cause))?);
        if line.1.starts_with("<<<<<<< ") {
            return Err(damaged(number, "it has merge-conflict markers"));
        }
        if line.1.trim().is_empty() {
            continue;
        }
        let Opening { ecosystem, input } = parse(&line)?;
        match (input, lock.get_mut(ecosystem)) {
            (Some(input), None) => {
                drop(lock.insert(ecosystem.to_owned(), Section { input, own: line, artifacts: Vec::new() }))
            }
            (None, Some(section)) => section.artifacts.push(line),
            _ => return Err(damaged(number, "it is repeated or out of order")),
        }
    }
    Ok(lock)
}

pub fn to_bytes(lock: &Lock) -> Vec<u8> {
    let mut bytes = crate::format::encode_line(&Header { version: VERSION });
    for (_, line) in lock.values().flat_map(|section| std::iter::once(&section.own).chain(&section.artifacts)) {
        bytes.extend_from_slice(line.as_bytes());
        bytes.push(b'\n');
    }
    bytes
}

pub fn write(path: &Path, lock: &Lock) -> Result<()> {
    check_header(path)?;
    durable::write(path, &to_bytes(lock), durable::ORDINARY)
}
