//! `sealift plan`: what a build would carry. It writes no lock.

use std::collections::BTreeSet;

use serde::Serialize;

use super::shared::PinArgs;
use crate::builder::fetch::{Fetcher, Wanted};
use crate::builder::model::{Missing, Purl};
use crate::builder::pipeline::{Job, Plan};
use crate::console::{self, Result, Status, Table, units};
use crate::store::Store;

#[derive(Serialize)]
struct Report<'a> {
    ecosystems: Vec<Share<'a>>,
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
    let size_of = |(index, artifact): (usize, &&_)| {
        fetcher.size_of(&Wanted { local: job.caches(index), ..Wanted::from(*artifact) })
    };
    let sizes: Vec<_> = artifacts.iter().enumerate().filter_map(size_of).collect();
    Share {
        name: job.name(),
        packages: artifacts.iter().map(|artifact| artifact.purl.without_qualifiers()).collect::<BTreeSet<_>>().len(),
        files: artifacts.len(),
        bytes: sizes.iter().fold(0, |sum, size| sum.saturating_add(*size)),
        unsized_files: artifacts.len() - sizes.len(),
        added: artifacts
            .iter()
            .filter_map(|one| Some(Added { purl: &one.purl, why: one.why.as_ref()?, by: &one.by }))
            .collect(),
    }
}

impl Report<'_> {
    fn print(&self) -> Result<()> {
        let mut table = Table::new(["ECOSYSTEM", "PACKAGES", "FILES", "SIZE"]);
        for share in &self.ecosystems {
            let size = match share.unsized_files {
                0 => units::bytes(share.bytes),
                files if files == share.files => "unknown until fetched".into(),
                files => format!("{}, and {} of unknown size", units::bytes(share.bytes), units::count(files, "file")),
            };
            table.row([share.name.into(), share.packages.to_string(), share.files.to_string(), size]);
        }
        table.print()?;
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
    let plan = Plan::new(&writer, &project, &fetcher, args.project.pinning())?;
    let ecosystems = plan.jobs.iter().map(|job| share(job.as_ref(), &fetcher)).collect();
    let report = Report { ecosystems, warnings: plan.warnings(&project), missing: &plan.missing };
    if args.json { console::print_json(&report) } else { report.print() }?;
    Missing::none_of(&plan.missing).map(|()| Status::Done)
}
