//! `sealift diff`, and the summary that `build` ends with.

use serde::Serialize;

use super::earlier::Earlier;
use crate::builder::pipeline::overview;
use crate::console::{self, Result, Status, units};
use crate::format::sketch::Sketches;
use crate::format::{Digest, Reference, Release, ReleaseName, Snapshot};
use crate::review::Diff;
use crate::review::scan::Scan;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier release, as CHANNEL.SEQUENCE
    #[arg(value_name = "OLD")]
    old: Reference,

    /// The later one: CHANNEL for its newest release, or CHANNEL.SEQUENCE
    #[arg(value_name = "NEW")]
    new: Reference,

    /// Report as Markdown, for a change ticket
    #[arg(long, conflicts_with = "json")]
    markdown: bool,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    from: Side,
    to: Side,
    #[serde(flatten)]
    diff: Diff,
}

#[derive(Serialize)]
struct Side {
    release: ReleaseName,
    snapshot: Digest,
}

fn compare(store: &Store, old: &Snapshot, new: &Snapshot, sketches: &Sketches) -> Result<Diff> {
    Diff::between(old, new, &|page| store.read_blob(page).map(Some), sketches)
}

pub fn run(args: Args, store: &Store) -> Result<Status> {
    let (old, new) = (store.listed_release(&args.old)?.release, store.listed_release(&args.new)?.release);
    let diff = compare(store, &store.snapshot(old.snapshot)?, &store.snapshot(new.snapshot)?, &Sketches::default())?;
    let [from, to] = [old, new].map(|one| Side { release: one.name(), snapshot: one.snapshot.sha256 });
    if args.json {
        console::print_json(&Report { from, to, diff })?;
    } else if args.markdown {
        console::print_raw(format!("## Changes from {} to {}\n\n", from.release, to.release).as_bytes())?;
        for Side { release, snapshot } in [from, to] {
            console::print(format_args!("- {release} is snapshot `{snapshot}`"))?;
        }
        console::print_raw(format!("\n{}.\n\n", diff.summary()).as_bytes())?;
        diff.print_markdown_table()?;
        diff.print_markdown_findings()?;
    } else {
        diff.print_table(usize::MAX)?;
        diff.uninstallable()
            .iter()
            .try_for_each(|purl| console::print(format_args!("no longer installable: {purl}")))?;
        console::print(format_args!("from {} to {}: {}", from.release, to.release, diff.summary()))?;
    }
    Ok(Status::Done)
}

/// How a new release differs from an earlier one that is still kept.
pub struct Since(ReleaseName, Result<Diff>);

impl Since {
    pub fn new(store: &Store, new: &Snapshot, Earlier { release, snapshot }: Earlier, sketches: &Sketches) -> Self {
        Self(release.name(), snapshot.and_then(|old| compare(store, &old, new, sketches)))
    }
}

/// Says what a new release holds, and what it changes.
pub fn summarize(store: &Store, release: &Release, snapshot: &Snapshot, since: Option<Since>, keeps: bool) {
    let say = || -> Result<()> {
        for (ecosystem, total) in overview::totals(store, snapshot)? {
            let (packages, size) = (units::count(total.packages, "package"), units::bytes(total.bytes));
            console::note(format_args!("  {ecosystem:<11} {packages:>16} {size:>11}"));
        }
        let scan = Scan::read(store, snapshot)?;
        if !scan.sources.is_empty() {
            console::note(format_args!("advisories: {}; `sealift scan {}` has more", scan.summary(), release.name()));
        }
        if let Some(Since(old, diff)) = since {
            let (new, diff) = (release.name(), diff?);
            console::note(format_args!("since {old}: {}", diff.summary()));
            if let (Some(first), false) = (diff.uninstallable().first(), keeps) {
                console::note(format_args!(
                    "a lock file that names {first} now fails; `keep = \"90d\"` in the manifest prevents that"
                ));
            }
            console::note(format_args!("to review that: `sealift diff {old} {new}`"));
        }
        Ok(())
    };
    // The release is already recorded, so damage to an earlier one must not cost it its bundles.
    if let Err(error) = say() {
        console::warn(error.context("cannot sum up the release"));
    }
}
