//! A library's suite. Locks hold a signature over these bytes, so their spelling can never change.
//!
//! Its packages are spread over components by their source packages, so that an update changes few indexes.

use std::collections::BTreeMap;
use std::io::Write;

use serde::{Deserialize, Serialize};

use super::{Listed, SOURCE, folder, top};
use crate::builder::ecosystem::Resolver;
use crate::builder::ecosystems::apt::index::{DATE, ORIGIN};
use crate::builder::ecosystems::apt::os::Os;
use crate::builder::ecosystems::apt::{render, sign};
use crate::builder::fetch::Blobs;
use crate::builder::library::{Entry, Lines};
use crate::builder::routes::{RouteTable, TEXT};
use crate::builder::toolkit::openpgp::TextSignature;
use crate::builder::toolkit::sorter::Sorter;
use crate::console::{Error, Result};
use crate::format::{BlobRef, Digest};
use crate::parallel;

const SUITE: &str = "sealift-library";
/// Sandboxes name them in their sources, so the number stays the same whatever a library has.
const COMPONENTS: u8 = 32;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Sealed {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub os: Option<Os>,
    architectures: Vec<String>,
    has_sources: bool,
    /// Each index compressed, by its path. A later compressor may give other bytes, and apt then takes the plain one.
    gzipped: BTreeMap<String, BlobRef>,
    seal: Option<TextSignature>,
}

/// What a sandbox must be told of it.
pub struct Suite {
    pub key: String,
    /// Those of its entry in apt's sources that do not say where it is.
    pub fields: String,
}

/// A `Packages` or a `Sources`, with its path in the suite.
struct List {
    path: String,
    plain: Vec<u8>,
    gzipped: Vec<u8>,
}

fn component(number: u8) -> String {
    format!("part-{number:02}")
}

fn components() -> String {
    Vec::from_iter((0..COMPONENTS).map(component)).join(" ")
}

fn paragraph(name: &str, entry: &Entry<Listed>) -> Result<String> {
    let (control, folder) = (&entry.facts.control, folder(name, &entry.version));
    let mut files = Vec::new();
    for file in &entry.files {
        files.push((file.checksum.sha256().zip(file.size).ok_or_else(render::unsigned)?, &file.name));
    }
    if let (false, [((sha256, size), file)]) = (name.starts_with(SOURCE), &files[..]) {
        return Ok(format!("{control}Filename: {folder}/{file}\nSize: {size}\nSHA256: {sha256}\n\n"));
    }
    let files: String = files.iter().map(|((sha256, size), file)| format!(" {sha256} {size} {file}\n")).collect();
    Ok(format!("{control}Directory: {folder}\nChecksums-Sha256:\n{files}\n"))
}

fn gzip(plain: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(plain).and_then(|()| encoder.finish()).map_err(Error::failed)
}

impl Sealed {
    pub fn new(os: Option<Os>, architectures: Vec<String>) -> Self {
        Self { os, architectures, ..Self::default() }
    }

    pub fn suite(&self) -> Option<Suite> {
        let types = if self.has_sources { "deb deb-src" } else { "deb" };
        let fields = format!("Types: {types}\nSuites: {SUITE}\nComponents: {}", components());
        Some(Suite { key: self.seal.as_ref()?.certificate()?, fields })
    }

    /// Shows `visit` each index, and gives the `Release` that has them, with the compressed forms that it names.
    fn release(
        &self,
        lines: &Lines,
        blobs: Blobs<'_>,
        mut visit: impl FnMut(List) -> Result<Option<BlobRef>>,
    ) -> Result<String> {
        let binary = |number, architecture: &String| format!("{}/binary-{architecture}/Packages", component(number));
        let (sources, mut sorter) = (|number| format!("{}/source/Sources", component(number)), Sorter::new(blobs));
        // apt asks for every component's, even an empty one.
        for number in 0..COMPONENTS {
            let paths = self.architectures.iter().map(|architecture| binary(number, architecture));
            paths.chain([sources(number)]).try_for_each(|path| sorter.push(&path, &[]))?;
        }
        lines.each::<Listed>(|name, entries| {
            for entry in &entries {
                let stated =
                    entry.facts.control.lines().find_map(|line| line.strip_prefix("Source: ")?.split(' ').next());
                let source = name.strip_prefix(SOURCE).or(stated).unwrap_or(name);
                let (number, text) =
                    (Digest::of(source.as_bytes()).as_bytes()[0] % COMPONENTS, paragraph(name, entry)?);
                let paths = entry.facts.indexes.iter().map(|architecture| binary(number, architecture));
                paths
                    .chain(name.starts_with(SOURCE).then(|| sources(number)))
                    .try_for_each(|path| sorter.push(&path, &[text.as_bytes()]))?;
            }
            Ok(())
        })?;
        let mut release = format!(
            "Origin: {ORIGIN}\nLabel: {ORIGIN}\nSuite: {SUITE}\nCodename: {SUITE}\nDate: {DATE}\nArchitectures: {}\n\
             Components: {}\nAcquire-By-Hash: yes\nSHA256:\n",
            self.architectures.join(" "),
            components()
        );
        let mut sorted = sorter.finish()?;
        while sorted.peek().is_some() {
            let mut round = Vec::new();
            while round.len() < 2 * parallel::cores()
                && let Some((path, paragraphs)) = sorted.next()?
            {
                round.push((path, paragraphs.concat()));
            }
            let compressed = parallel::map(&round, |(_, plain)| gzip(plain));
            for ((path, plain), gzipped) in round.into_iter().zip(compressed) {
                release += &format!(" {} {} {path}\n", Digest::of(&plain), plain.len());
                if let Some(BlobRef { sha256, size }) = visit(List { path: path.clone(), plain, gzipped: gzipped? })? {
                    release += &format!(" {sha256} {size} {path}.gz\n");
                }
            }
        }
        Ok(release)
    }

    pub fn seal(&mut self, earlier: &Self, lines: &Lines, resolver: &Resolver<'_>) -> Result<Vec<String>> {
        let (mut all, mut has_sources, mut warnings) = (BTreeMap::new(), false, Vec::new());
        let release = self.release(lines, resolver.fetcher.blobs(), |List { path, plain, gzipped }| {
            has_sources |= path.ends_with("/Sources") && !plain.is_empty();
            Ok((!plain.is_empty()).then(|| *all.entry(path).or_insert(BlobRef::of(&gzipped))))
        })?;
        (self.gzipped, self.has_sources) = (all, has_sources);
        self.seal = Some(sign(&release, earlier.seal.as_ref(), resolver, &mut warnings)?);
        Ok(warnings)
    }

    pub fn render(&self, lines: &Lines, table: &mut RouteTable<'_>) -> Result<()> {
        let suite = format!("{}/dists/{SUITE}", top(self.os.as_ref()));
        let release = self.release(lines, table.blobs, |List { path, plain, gzipped }| {
            let (signed, folder) = (self.gzipped.get(&path).copied(), path.rsplit_once('/').unwrap_or_default().0);
            let gzipped = (signed == Some(BlobRef::of(&gzipped))).then_some((".gz", "application/gzip", gzipped));
            for (ending, media_type, bytes) in [("", TEXT, plain)].into_iter().chain(gzipped) {
                let content = table.content(media_type, bytes)?;
                table.route(&format!("{suite}/{folder}/by-hash/SHA256/{}", content.blob.sha256), content.clone())?;
                table.route(&format!("{suite}/{path}{ending}"), content)?;
            }
            Ok(signed)
        })?;
        let in_release = self.seal.as_ref().and_then(|seal| seal.clearsigned(&release)).ok_or_else(render::unsigned)?;
        table.document(&format!("{suite}/InRelease"), TEXT, in_release).map(drop)
    }
}
