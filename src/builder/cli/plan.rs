//! `sealift plan`: what a build would carry. It writes no lock.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::shared::PinArgs;
use crate::builder::fetch::{Fetcher, Wanted};
use crate::builder::library::{LeftOut, Size, Summary};
use crate::builder::model::{Missing, Purl};
use crate::builder::pipeline::{Chosen, Job};
use crate::console::{self, Result, Status, Table, units};
use crate::store::Store;

const LEFT_OUT_SHOWN: usize = 10;
/// How many of an ecosystem's pinned packages are named as its largest, and from what size on in text.
const LARGEST: usize = 5;
const LARGE_BYTES: u64 = 10 << 20;

#[derive(Serialize)]
struct Report<'a> {
    ecosystems: Vec<Share<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    libraries: Vec<Library<'a>>,
    warnings: Vec<String>,
    missing: &'a [Missing],
}

#[derive(Serialize)]
struct Share<'a> {
    name: &'static str,
    packages: usize,
    files: usize,
    bytes: u64,
    /// Files whose size is known only once they are fetched. `bytes` leaves them out.
    unsized_files: usize,
    added: BTreeSet<Added<'a>>,
    /// Files that only `keep` has here. They count above too.
    kept_files: usize,
    largest: Vec<Large<'a>>,
}

#[derive(Serialize)]
struct Large<'a> {
    package: &'a str,
    bytes: u64,
}

#[derive(Serialize)]
struct Library<'a> {
    name: &'a str,
    names: u64,
    packages: u64,
    files: u64,
    bytes: u64,
    unsized_files: u64,
    kept_builds: u64,
    largest: Vec<Large<'a>>,
    left_out_counts: &'a BTreeMap<String, u64>,
    /// All of them in JSON, and otherwise the first few of each kind.
    left_out: Vec<LeftOut>,
}

fn library(chosen: &dyn Chosen, most_of_a_kind: usize) -> Result<Library<'_>> {
    let Summary { names, versions, size: Size { files, bytes, unsized_files, .. }, kept, .. } = *chosen.summary();
    let (mut left_out, mut counts) = (Vec::new(), BTreeMap::<_, usize>::new());
    chosen.lines().each_left_out(|one| {
        let count = counts.entry(one.kind.clone()).or_default();
        *count += 1;
        left_out.extend((*count <= most_of_a_kind).then_some(one));
    })?;
    let largest = chosen.summary().largest.iter().map(|(package, bytes)| Large { package, bytes: *bytes }).collect();
    let (name, left_out_counts) = (&chosen.lines().id, &chosen.summary().left_out);
    Ok(Library {
        name,
        names,
        packages: versions,
        files,
        bytes,
        unsized_files,
        kept_builds: kept,
        largest,
        left_out_counts,
        left_out,
    })
}

fn size(bytes: u64, files: u64, unsized_files: u64) -> String {
    match unsized_files {
        0 => units::bytes(bytes),
        _ if unsized_files == files => "unknown until fetched".into(),
        _ => format!("{}, and {} of unknown size", units::bytes(bytes), units::count(unsized_files, "file")),
    }
}

fn print_largest(of: &str, largest: &[Large<'_>]) -> Result<()> {
    let each = largest.iter().map(|Large { package, bytes }| format!("{package} ({})", units::bytes(*bytes)));
    if largest.is_empty() {
        Ok(())
    } else {
        console::print(format_args!("largest of {of}: {}", Vec::from_iter(each).join(", ")))
    }
}

impl Library<'_> {
    fn print(&self) -> Result<()> {
        let name = self.name;
        print_largest(&format!("the {name} library"), &self.largest)?;
        for (kind, count) in self.left_out_counts {
            console::print(format_args!("left out of the {name} library, {kind}: {count}"))?;
            self.left_out
                .iter()
                .filter(|one| one.kind == *kind)
                .try_for_each(|one| console::print(format_args!("  {one}")))?;
            if *count > LEFT_OUT_SHOWN as u64 {
                console::print(format_args!("  and {} more, which `--json` lists", count - LEFT_OUT_SHOWN as u64))?;
            }
        }
        Ok(())
    }
}

/// A package that no input names.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Added<'a> {
    purl: &'a Purl,
    why: &'a str,
    by: &'a BTreeSet<String>,
}

fn share<'a>(job: &'a dyn Job, fetcher: &Fetcher<'_>) -> Share<'a> {
    let artifacts = job.artifacts();
    let (mut sizes, mut by_package) = (Vec::new(), BTreeMap::<_, u64>::new());
    for (index, artifact) in artifacts.iter().enumerate() {
        let Some(size) = fetcher.size_of(&Wanted { local: job.caches(index), ..Wanted::from(*artifact) }) else {
            continue;
        };
        let total = by_package.entry(artifact.purl.without_qualifiers()).or_default();
        *total = total.saturating_add(size);
        sizes.push(size);
    }
    let mut largest: Vec<_> = by_package.into_iter().map(|(package, bytes)| Large { package, bytes }).collect();
    largest.sort_by_key(|large| std::cmp::Reverse(large.bytes));
    largest.truncate(LARGEST);
    Share {
        name: job.name(),
        packages: artifacts.iter().map(|artifact| artifact.purl.without_qualifiers()).collect::<BTreeSet<_>>().len(),
        files: artifacts.len(),
        bytes: sizes.iter().fold(0, |sum, size| sum.saturating_add(*size)),
        unsized_files: artifacts.len() - sizes.len(),
        kept_files: artifacts.iter().filter(|artifact| artifact.dropped.is_some()).count(),
        largest,
        added: artifacts
            .iter()
            .filter_map(|one| Some(Added { purl: &one.purl, why: one.why.as_ref()?, by: &one.by }))
            .collect(),
    }
}

impl Report<'_> {
    fn print(&self) -> Result<()> {
        let mut table = Table::new(["ECOSYSTEM", "PACKAGES", "FILES", "SIZE"]);
        for share in self.ecosystems.iter().filter(|share| share.files > 0 || self.libraries.is_empty()) {
            let size = size(share.bytes, share.files as u64, share.unsized_files as u64);
            table.row([share.name.into(), share.packages.to_string(), share.files.to_string(), size]);
        }
        for Library { name, packages, files, bytes, unsized_files, .. } in &self.libraries {
            table.row([
                format!("{name} library"),
                packages.to_string(),
                files.to_string(),
                size(*bytes, *files, *unsized_files),
            ]);
        }
        table.print()?;
        for Share { name, largest, .. } in &self.ecosystems {
            print_largest(name, &largest[..largest.partition_point(|large| large.bytes >= LARGE_BYTES)])?;
        }
        let of_libraries: u64 = self.libraries.iter().map(|library| library.kept_builds).sum();
        let kept = self.ecosystems.iter().map(|share| share.kept_files as u64).sum::<u64>() + of_libraries;
        if kept > 0 {
            console::print(format_args!("`keep` holds on to {} of those", units::count(kept, "file")))?;
        }
        self.libraries.iter().try_for_each(Library::print)?;
        for Added { purl, why, by } in self.ecosystems.iter().flat_map(|share| &share.added) {
            console::print(format_args!(
                "added {purl}: {why} ({})",
                by.iter().cloned().collect::<Vec<_>>().join(", ")
            ))?;
        }
        for warning in &self.warnings {
            console::warn(warning);
        }
        Ok(())
    }
}

pub fn run(args: PinArgs, store: &Store) -> Result<Status> {
    let writer = store.lock()?;
    let project = args.project.open(store)?;
    let fetcher = Fetcher::new(&writer, &project, args.project.fetching);
    let plan = args.plan(&writer, &project, &fetcher)?;
    let ecosystems = plan.jobs.iter().map(|job| share(job.as_ref(), &fetcher)).collect();
    let shown = if args.json { usize::MAX } else { LEFT_OUT_SHOWN };
    let libraries = plan.libraries.iter().map(|chosen| library(chosen.as_ref(), shown)).collect::<Result<_>>()?;
    let report = Report { ecosystems, libraries, warnings: plan.warnings(&project), missing: &plan.missing };
    if args.json { console::print_json(&report) } else { report.print() }?;
    Missing::none_of(&plan.missing)?;
    plan.check_budget(&project).map(|()| Status::Done)
}
