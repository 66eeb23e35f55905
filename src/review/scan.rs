//! `scan`: shows what a release says of known vulnerabilities. The builder has done the matching.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::findings::{Coverage, Finding, PREFIX, Source, Statement};
use super::pages::each_route;
use super::{Name, identity};
use crate::console::{self, Result, Status, Table, units};
use crate::format::{Digest, Reference, ReleaseName, Snapshot};
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// CHANNEL for its current release, or CHANNEL.SEQUENCE
    #[arg(value_name = "REF")]
    reference: Reference,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    release: ReleaseName,
    snapshot: Digest,
    #[serde(flatten)]
    scan: Scan,
}

#[derive(Default, Serialize)]
pub struct Scan {
    pub sources: Vec<Source>,
    pub findings: Vec<Finding>,
    pub covered: Vec<Coverage>,
    pub not_covered: Vec<Coverage>,
}

impl Coverage {
    pub fn add(&mut self, purl: &str) {
        const EXAMPLES: usize = 5;

        self.packages += 1;
        if self.examples.len() < EXAMPLES {
            self.examples.push(purl.into());
        }
    }
}

impl Scan {
    /// It has no sources if the snapshot was built without advisories.
    pub fn read(store: &Store, snapshot: &Snapshot) -> Result<Self> {
        let mut scan = Self::default();
        each_route(store, snapshot, PREFIX, |route| {
            match Statement::of(route)? {
                Some(Statement::Source(source)) => scan.sources.push(source),
                Some(Statement::Coverage(some)) if some.gap.is_empty() => scan.covered.push(some),
                Some(Statement::Coverage(some)) => scan.not_covered.push(some),
                Some(Statement::Finding(finding)) => scan.findings.push(finding),
                None => {}
            }
            Ok(())
        })?;
        scan.sources.sort_by(|a, b| a.name.cmp(&b.name));
        for list in [&mut scan.covered, &mut scan.not_covered] {
            list.sort_by(|a, b| a.ecosystem.cmp(&b.ecosystem));
        }
        Finding::sort(&mut scan.findings);
        Ok(scan)
    }

    /// Such as `3 findings (1 high, 2 low) in 40 packages; 2 packages not covered`.
    pub fn summary(&self) -> String {
        let [covered, others] = [&self.covered, &self.not_covered]
            .map(|list| list.iter().fold(0, |sum: u64, some| sum.saturating_add(some.packages)));
        let same = self.findings.chunk_by(|a, b| a.severity == b.severity);
        let kinds = Vec::from_iter(same.map(|same| format!("{} {}", same.len(), same[0].severity))).join(", ");
        let found = match (self.findings.len(), covered) {
            (0, 0) => "nothing was checked".into(),
            (0, _) => format!("no finding in {}", units::count(covered, "covered package")),
            (count, _) => format!(
                "{} ({kinds}), with {} covered",
                units::count(count, "finding"),
                units::count(covered, "package")
            ),
        };
        if others == 0 { found } else { format!("{found}; {} not covered", units::count(others, "package")) }
    }

    fn print(&self, release: &ReleaseName) -> Result<()> {
        if !self.findings.is_empty() {
            let mut table = Table::new(Finding::HEADINGS);
            self.findings.iter().for_each(|finding| table.row(finding.row()));
            table.print()?;
        }
        for Coverage { ecosystem, packages, gap, .. } in &self.not_covered {
            console::print(format_args!(
                "not covered: {} of {ecosystem}, since {gap}",
                units::count(*packages, "package")
            ))?;
        }
        for Source { name, records, newest, .. } in &self.sources {
            let newest = if newest.is_empty() { String::new() } else { format!(", the newest from {newest}") };
            console::print(format_args!("read {name}: {}{newest}", units::count(*records, "record")))?;
        }
        console::print(format_args!("{release}: {}", self.summary()))
    }
}

fn all_uncovered(store: &Store, snapshot: &Snapshot) -> Result<Vec<Coverage>> {
    let (mut seen, mut by_type) = (HashSet::new(), BTreeMap::<String, Coverage>::new());
    each_route(store, snapshot, "", |route| {
        if let Some(purl) =
            route.package.as_deref().map(identity).filter(|purl| seen.insert(Digest::of(purl.as_bytes())))
        {
            by_type.entry(Name::of(purl).ecosystem.into()).or_default().add(purl);
        }
        Ok(())
    })?;
    let gap = "the release was built without `[advisories]`";
    Ok(by_type.into_iter().map(|(ecosystem, some)| Coverage { ecosystem, gap: gap.into(), ..some }).collect())
}

pub fn run(args: Args, store: &Store) -> Result<Status> {
    let release = store.listed_release(&args.reference)?.release;
    let snapshot = store.snapshot(release.snapshot)?;
    let mut scan = Scan::read(store, &snapshot)?;
    if scan.sources.is_empty() {
        scan.not_covered = all_uncovered(store, &snapshot)?;
    }
    if args.json {
        console::print_json(&Report { release: release.name(), snapshot: release.snapshot.sha256, scan })?;
    } else {
        scan.print(&release.name())?;
    }
    Ok(Status::Done)
}
