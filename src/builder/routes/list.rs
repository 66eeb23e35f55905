//! The list of packages, as shards of tab-separated text under `packages/`.
//!
//! A shard starts at a package that its digest picks, and is named after it. One changed package therefore rewrites one
//! shard: of about 2,000 lines for pins, and 250 for a library, where an update changes many.

use std::collections::BTreeMap;

use super::{RouteTable, TEXT};
use crate::builder::fetch::Blobs;
use crate::builder::toolkit::sorter::Sorter;
use crate::console::{Result, escape};
use crate::format::{BlobRef, Digest, Route};
use crate::review::{Name, license};

pub const INDEX: &str = "packages/index.txt";
/// Some packages declare a licence by quoting all of it.
const LICENSE_CHARS: usize = 80;

/// How much a release holds of one ecosystem.
#[derive(Clone, Copy, Default)]
pub struct Total {
    pub packages: u64,
    pub bytes: u64,
}

/// By the type of package URL.
pub type Totals = BTreeMap<String, Total>;

/// One file of a package, with its licence.
type File<'a> = (BlobRef, Option<&'a str>);

/// The files of pinned packages, in any order.
pub struct PinnedFiles<'a>(Sorter<'a>);

/// Takes the list's lines in order, and serves them.
#[derive(Default)]
pub struct List {
    /// The path and the lines of the shard that is being filled.
    shard: (String, String),
    index: String,
    totals: Totals,
    is_at_start: bool,
}

/// Escaping keeps a tab or a newline in a package's text from making a field or a line.
fn line(package: Name<'_>, files: &mut [File<'_>]) -> String {
    files.sort_unstable();
    let size = files.chunk_by(|a, b| a.0 == b.0).fold(0, |sum, same| same[0].0.size.saturating_add(sum));
    let [ecosystem, name, version] = package.decoded();
    let license = files.iter().find_map(|(_, license)| *license).unwrap_or_default();
    let license: String = license.chars().take(LICENSE_CHARS).collect();
    [&*ecosystem, &name, &version, &size.to_string(), &license].map(|field| escape(field).into_owned()).join("\t")
        + "\n"
}

/// The lines for the routes of one package of a library.
pub fn lines_of(routes: &[Route]) -> String {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for (purl, route) in routes.iter().filter_map(|route| Some((route.package.as_ref()?, route))) {
        versions.entry(Name::of(purl)).or_default().push((route.content.blob, license(route)));
    }
    versions.iter_mut().map(|(package, files)| line(*package, files)).collect()
}

impl<'a> PinnedFiles<'a> {
    pub fn new(blobs: Blobs<'a>) -> Self {
        Self(Sorter::new(blobs))
    }

    pub fn add(&mut self, route: &Route) -> Result<()> {
        let Some(Name { ecosystem, path, version }) = route.package.as_deref().map(Name::of) else { return Ok(()) };
        let (BlobRef { sha256, size }, license) = (route.content.blob, license(route).unwrap_or_default());
        self.0
            .push(&[ecosystem, path, version].join("\0"), &[sha256.as_bytes(), &size.to_le_bytes(), license.as_bytes()])
    }

    fn file(bytes: &[u8]) -> Option<File<'_>> {
        let (sha256, rest) = bytes.split_first_chunk()?;
        let (size, license) = rest.split_first_chunk()?;
        let blob = BlobRef { sha256: Digest::from_bytes(*sha256), size: u64::from_le_bytes(*size) };
        Some((blob, str::from_utf8(license).ok().filter(|license| !license.is_empty())))
    }
}

impl List {
    pub fn add_pinned(&mut self, files: PinnedFiles<'_>, table: &mut RouteTable<'_>) -> Result<()> {
        let (mut sorted, mut last_ecosystem) = (files.0.finish()?, None);
        while let Some((key, files)) = sorted.next()? {
            let [ecosystem, path, version] = key.split('\0').collect::<Vec<_>>()[..] else { continue };
            let mut files: Vec<_> = files.iter().filter_map(|file| PinnedFiles::file(file)).collect();
            let digest = Digest::of(format!("{path}@{version}").as_bytes());
            let is_first = last_ecosystem.as_deref() != Some(ecosystem);
            let shard = match digest.as_bytes() {
                [0, 0..0x20, ..] => Some(digest.to_string()[..24].to_owned()),
                _ => is_first.then(|| "first".into()),
            };
            last_ecosystem = Some(ecosystem.to_owned());
            self.add(&line(Name { ecosystem, path, version }, &mut files), shard, table)?;
        }
        Ok(())
    }

    pub fn start_library(&mut self) {
        self.is_at_start = true;
    }

    /// Adds what [`lines_of`] gave.
    pub fn add_of_library(&mut self, id: &str, lines: &str, table: &mut RouteTable<'_>) -> Result<()> {
        for line in lines.split_inclusive('\n') {
            let starts_shard =
                std::mem::take(&mut self.is_at_start) || crc32fast::hash(line.as_bytes()).is_multiple_of(256);
            let shard =
                starts_shard.then(|| Digest::of(format!("{id} {line}").as_bytes()).to_string()[..24].to_owned());
            self.add(line, shard, table)?;
        }
        Ok(())
    }

    /// `starts` names the shard that starts with this line.
    fn add(&mut self, line: &str, starts: Option<String>, table: &mut RouteTable<'_>) -> Result<()> {
        let (mut tabs, mut start) = (memchr::memchr_iter(b'\t', line.as_bytes()), 0);
        let mut field = |end| &line[std::mem::replace(&mut start, end + 1)..end];
        let [ecosystem, name, _, bytes] = std::array::from_fn(|_| tabs.next().map_or("", &mut field));
        if let Some(shard) = starts {
            self.end_shard(table)?;
            self.shard.0 = format!("packages/{ecosystem}/{shard}.txt");
            self.index += &format!("{}\t{ecosystem}\t{name}\n", self.shard.0);
        }
        self.shard.1 += line;
        let total = match self.totals.get_mut(ecosystem) {
            Some(total) => total,
            None => self.totals.entry(ecosystem.into()).or_default(),
        };
        total.packages += 1;
        total.bytes = total.bytes.saturating_add(bytes.parse().unwrap_or_default());
        Ok(())
    }

    fn end_shard(&mut self, table: &mut RouteTable<'_>) -> Result<()> {
        let (path, lines) = std::mem::take(&mut self.shard);
        if table.lists_packages && !lines.is_empty() {
            table.document(&path, TEXT, lines)?;
        }
        Ok(())
    }

    pub fn finish(mut self, table: &mut RouteTable<'_>) -> Result<Totals> {
        self.end_shard(table)?;
        if table.lists_packages {
            table.document(INDEX, TEXT, self.index)?;
        }
        Ok(self.totals)
    }
}
