//! Writes what was chosen as lines of the lock, with what `keep` holds on to and what was left out.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::catalog::fields_of;
use super::choice::{ADVISORY, Choice, Doubt, Refusal};
use super::digests::{self, Sender};
use super::graph::{BuildId, PackageId};
use super::lines::{Groups, start_of_builds};
use super::offer::Size;
use super::{Build, Entry, Group, LeftOut, Lines, Rules, Standing, Targets};
use crate::builder::fetch::Blobs;
use crate::console::{Error, Result};
use crate::format::{Time, encode_line};
use crate::parallel;

/// How many of the largest packages are named.
const LARGEST: usize = 10;

/// What a library holds. It is in the lock, so that `plan` need not read every line.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Summary {
    pub names: u64,
    pub versions: u64,
    /// The number of its builds' lines.
    pub builds: u64,
    pub size: Size,
    /// Builds with no known date.
    pub undated: u64,
    /// Builds that only `keep` has here, and when the first of them was dropped.
    pub kept: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_dropped: Option<Time>,
    pub largest: Vec<(String, u64)>,
    /// How many lines of each kind say that something was left out.
    pub left_out: BTreeMap<String, u64>,
}

/// The earlier lock's lines, and how long those that are no longer chosen stay.
pub struct Keeping<'a> {
    pub earlier: &'a Lines,
    pub period: Duration,
    pub now: Time,
}

struct Output<'a> {
    blobs: Blobs<'a>,
    id: &'a str,
    start: String,
    builds: Sender,
    left_out: BufWriter<File>,
    summary: Summary,
    /// The lines of the package at hand, with the version and the size of each.
    group: Group,
    versions: String,
    size: Size,
    /// Whether two of its builds might share a file.
    has_several_files: bool,
}

/// What tells a line from the others of its library.
fn key(line: &[u8]) -> &[u8] {
    &line[..memchr::memmem::find(line, br#","files":"#).unwrap_or(line.len())]
}

impl Output<'_> {
    fn add(&mut self, parts: &[&[u8]], version: &str, size: Size, is_dated: bool) {
        parts.iter().for_each(|part| self.group.text.extend_from_slice(part));
        self.group.text.push(b'\n');
        self.group.known = None;
        if size.files > 0 {
            self.versions.extend([version, "\0"]);
        }
        self.size = self.size.plus(size);
        self.has_several_files |= size.files > 1;
        self.summary.builds += 1;
        self.summary.undated += u64::from(!is_dated);
    }

    fn leave_out(&mut self, build: &Build<&str>, targets: Vec<String>, (kind, reason): Refusal) -> Result<()> {
        *self.summary.left_out.entry(kind.into()).or_default() += 1;
        let (library, name) = (self.id.into(), self.group.name.clone());
        let (version, variant, kind) = (build.version.into(), build.variant.into(), kind.into());
        let line = encode_line(&LeftOut { library, name, version, variant, targets, kind, reason });
        self.left_out.write_all(&line).map_err(|cause| self.blobs.scratch_error(&cause))
    }

    fn end_package(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_several_files) {
            let entries = self.group.lines().map(serde_json::from_slice::<Entry<IgnoredAny>>);
            let (entries, mut seen) = (entries.collect::<Result<Vec<_>, _>>().map_err(Error::failed)?, HashSet::new());
            self.size =
                Size::of(entries.iter().flat_map(|entry| &entry.files).filter(|file| seen.insert(file.checksum)));
        }
        let (summary, size) = (&mut self.summary, std::mem::take(&mut self.size));
        let mut versions = Vec::from_iter(self.versions.split_terminator(['\0']));
        versions.sort_unstable();
        versions.dedup();
        summary.names += u64::from(size.files > 0);
        summary.versions += versions.len() as u64;
        self.versions.clear();
        summary.size = summary.size.plus(size);
        if size.bytes > summary.largest.get(LARGEST - 1).map_or(0, |(_, bytes)| *bytes) {
            summary.largest.push((self.group.name.clone(), size.bytes));
            summary.largest.sort_by_key(|(_, bytes)| Reverse(*bytes));
            summary.largest.truncate(LARGEST);
        }
        let capacity = self.group.text.len();
        let group =
            std::mem::replace(&mut self.group, Group { text: Vec::with_capacity(capacity), ..Group::default() });
        let is_taken = group.text.is_empty() || self.builds.send(group);
        if is_taken { Ok(()) } else { Err(Error::failed("the library's lines could not be written")) }
    }
}

impl<R: Rules> Choice<'_, R> {
    pub fn write(self, id: &str, keeping: Option<Keeping<'_>>, blobs: Blobs<'_>) -> Result<(Lines, Summary)> {
        let (file, digests, (builds, runs)) = (blobs.scratch_file()?, blobs.scratch_file()?, Sender::new());
        let output = Output {
            blobs,
            id,
            start: start_of_builds(id),
            builds,
            left_out: BufWriter::new(blobs.scratch_file()?),
            summary: Summary::default(),
            group: Group::default(),
            versions: String::new(),
            size: Size::default(),
            has_several_files: false,
        };
        let (added, written) =
            parallel::join(|| self.add_all(keeping, output), || digests::write(id, runs, &file, &digests));
        written.map_err(|cause| blobs.scratch_error(&cause))?;
        let (left_out, summary) = added?;
        let appended = left_out.into_inner().map_err(Into::into).and_then(|mut left_out| {
            std::io::Seek::rewind(&mut left_out)?;
            std::io::copy(&mut left_out, &mut &file)
        });
        appended.map_err(|cause| blobs.scratch_error(&cause))?;
        let (shown, digests) = ("a scratch file in the store".into(), Some(digests.into()));
        Ok((Lines { id: id.into(), file: file.into(), start: 0, shown, digests }, summary))
    }

    /// Gives the lines about what was left out.
    fn add_all(&self, keeping: Option<Keeping<'_>>, mut output: Output<'_>) -> Result<(BufWriter<File>, Summary)> {
        let is_asked =
            |package: &PackageId| self.graph.builds_of(*package).any(|build| self.graph.node(build).asked() != 0);
        let others = self.named.len() as PackageId..self.graph.package_count();
        let mut packages: Vec<_> = self.named.iter().copied().chain(others.filter(is_asked)).collect();
        packages.sort_by_key(|package| self.graph.name(*package));
        let mut earlier =
            keeping.as_ref().map(|keeping| keeping.earlier.groups().map(|groups| (keeping, groups))).transpose()?;
        let mut buffers = [Vec::new(), Vec::new()];
        for package in packages.into_iter().map(Some).chain([None]) {
            let name = package.map(|package| self.graph.name(package));
            while let Some((keeping, groups)) = &mut earlier
                && let Some(gone) = groups.peek().filter(|earlier| name.is_none_or(|name| *earlier < name))
            {
                output.group.name = gone.into();
                self.add_kept(keeping, groups, &mut output)?;
                output.end_package()?;
            }
            let Some((package, name)) = package.zip(name) else { break };
            output.group.name = name.into();
            self.add_chosen(package, &mut buffers, &mut output)?;
            if let Some((keeping, groups)) = earlier.as_mut().filter(|(_, groups)| groups.peek() == Some(name)) {
                self.add_kept(keeping, groups, &mut output)?;
            }
            output.end_package()?;
        }
        Ok((output.left_out, output.summary))
    }

    fn add_chosen(
        &self,
        package: PackageId,
        [first, second]: &mut [Vec<u8>; 2],
        output: &mut Output<'_>,
    ) -> Result<()> {
        let name = self.graph.name(package);
        let (builds, bodies) = (self.catalog.builds(name, first)?, self.catalog.bodies(name, second)?);
        let (refusal, start) = (self.limits.refusals(name, R::public_name(name)), format!("{}{name}\",", output.start));
        let (mut is_mentioned, before) = (false, output.summary.builds);
        for ((id, build), body) in self.graph.builds_of(package).zip(&builds).zip(&bodies) {
            let (asked, usable) = (self.graph.node(id).asked(), self.graph.node(id).usable());
            is_mentioned |= asked != 0;
            if asked & usable != 0 {
                let fields = fields_of(body);
                output.add(&[start.as_bytes(), fields.as_bytes()], build.version, build.size, build.released.is_some());
            }
            if asked & !usable != 0 {
                let targets = if asked & usable == 0 { Vec::new() } else { self.names_of(asked & !usable) };
                output.leave_out(build, targets, refusal(build).unwrap_or_else(|| self.why_not(id)))?;
            }
            match self.doubts.get(&id).filter(|_| asked & usable != 0) {
                None => {}
                Some(Doubt::Undecided) => {
                    let reason = "it is carried, but its requirements are too tangled to tell whether it installs";
                    output.leave_out(build, Vec::new(), ("undecided", reason.into()))?;
                }
                Some(Doubt::NotAsUsual(unmet)) => {
                    let unmet =
                        unmet.map(|need| format!(", which need {}", self.graph.describe(need))).unwrap_or_default();
                    let reason = format!("it is carried, but does not install with its default features{unmet}");
                    output.leave_out(build, Vec::new(), ("incomplete", reason))?;
                }
            }
        }
        if output.summary.builds - before == builds.len() as u64 {
            output.group.known =
                bodies.get(builds.len()).and_then(|digest| Some((digest.parse().ok()?, builds.len() as u64)));
        }
        if !is_mentioned {
            let reason = match builds.iter().any(|build| build.standing != Standing::Aside && build.targets != 0) {
                true => ("no version", "each of its versions is yanked, or is from before `since`"),
                false => ("absent", "the upstream has no file of it for these targets"),
            };
            output.leave_out(&Build::default(), Vec::new(), (reason.0, reason.1.into()))?;
        }
        Ok(())
    }

    fn names_of(&self, targets: Targets) -> Vec<String> {
        let numbered = self.targets.iter().enumerate();
        numbered.filter(|(number, _)| targets >> number & 1 == 1).map(|(_, name)| name.clone()).collect()
    }

    fn why_not(&self, build: BuildId) -> Refusal {
        let reason = match self.graph.blame(build) {
            Some(need) => {
                format!("nothing that is allowed and installs with it satisfies {}", self.graph.describe(need))
            }
            None => "its own requirements rule it out".into(),
        };
        ("not installable", reason)
    }

    /// Adds the earlier lines of the package at hand that are not chosen now, unless their time is up or a rule is against them.
    fn add_kept(&self, keeping: &Keeping<'_>, groups: &mut Groups<'_>, output: &mut Output<'_>) -> Result<()> {
        let Some(earlier) = groups.next()?.filter(|earlier| earlier.text != output.group.text) else { return Ok(()) };
        let chosen: HashSet<_> = output.group.lines().map(|line| key(line).to_vec()).collect();
        let refusal = self.limits.refusals(&earlier.name, R::public_name(&earlier.name));
        for line in earlier.lines().filter(|line| !chosen.contains(key(line))) {
            let entry: Entry<IgnoredAny> =
                serde_json::from_slice(line).map_err(|cause| keeping.earlier.damaged(cause))?;
            let (version, variant, size) = (&*entry.version, &*entry.variant, Size::of(&entry.files));
            let build = Build { version, variant, released: entry.released.map(Time::unix), size, ..Build::default() };
            let dropped = entry.dropped.unwrap_or(keeping.now);
            let is_barred =
                refusal(&build).is_some_and(|(kind, _)| ["denied", "too new", "lost", ADVISORY].contains(&kind));
            if is_barred || keeping.now.since(dropped) >= keeping.period {
                continue;
            }
            let mark = format!(r#","dropped":"{dropped}"}}"#);
            let marked = [&line[..line.len() - 1], mark.as_bytes()];
            output.add(
                if entry.dropped.is_some() { std::slice::from_ref(&line) } else { &marked },
                version,
                size,
                entry.released.is_some(),
            );
            output.summary.kept += 1;
            output.summary.first_dropped = output.summary.first_dropped.into_iter().chain([dropped]).min();
        }
        Ok(())
    }
}
