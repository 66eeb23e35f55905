//! `fsck`: reads every blob that a release needs, and names what is damaged.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use super::walk::Step;
use super::{Event, Marker, Store, Writer, remove};
use crate::console::{self, Error, Progress, Result, units};
use crate::format::{BlobRef, Digest, ReleaseName, RoutePath};
use crate::trust::{Entry, Ledger, State};

#[derive(clap::Args)]
pub struct Options {
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Report {
    blobs: u64,
    bytes: u64,
    damaged: Vec<Damage>,
    /// Faults in channels and signatures.
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Damage {
    sha256: Digest,
    problem: &'static str,
    packages: BTreeSet<String>,
    /// Empty for a snapshot or a page.
    paths: BTreeSet<RoutePath>,
    releases: BTreeSet<ReleaseName>,
}

/// Checks and reports. A blob with the wrong bytes is removed, so that it is never served or
/// packed, and so that whatever brings it again is seen to mend it.
pub fn run(store: &Store, options: &Options) -> Result<()> {
    let writer = store.lock()?;
    let mut report = Report::default();
    let corrupt = remove_corrupt(&writer, &mut report)?;
    let mut hints = Vec::new();
    let mut damaged = BTreeMap::new();
    for key in store.channel_keys()? {
        match store.ledger_by_key(key) {
            Ok(None) => {}
            Ok(Some((_, ledger))) => {
                check_signatures(store, &ledger, &mut report)?;
                ledger.held().try_for_each(|entry| find_damage(store, entry, &corrupt, &mut damaged))?;
            }
            Err(error) => {
                report.problems.push(error.to_string());
                hints.extend_from_slice(error.hints());
            }
        }
    }
    report.damaged = damaged.into_values().collect();
    let faults = report.damaged.len() + report.problems.len();
    writer.journal(&Event::Fsck { damaged: faults as u64 });
    if options.json { console::print_json(&report) } else { report.print() }?;
    if faults == 0 {
        return Ok(());
    }
    let newest: BTreeSet<_> = report.damaged.iter().filter_map(|damage| damage.releases.last()).collect();
    hints.extend(newest.into_iter().map(|release| match store.marker {
        Marker::Builder => format!("to mend {release}, build again, or run `sealift restore` on its bundles"),
        Marker::Depot { .. } => {
            format!("to mend {release}, import it again; `sealift pack {release} --out DIR` makes a full bundle")
        }
    }));
    Err(hints.into_iter().fold(Error::failed(format!("the store has {}", units::count(faults, "fault"))), Error::hint))
}

fn remove_corrupt(writer: &Writer, report: &mut Report) -> Result<HashSet<Digest>> {
    let progress = Progress::new("checking", writer.usage()?.bytes);
    let mut corrupt = HashSet::new();
    writer.each_blob(|blob| {
        report.blobs += 1;
        report.bytes += blob.size;
        // A file that cannot even be opened may be whole, and is not ours to remove.
        writer.open_blob(blob)?;
        if !writer.is_intact(blob) {
            corrupt.insert(blob.sha256);
            remove(&writer.blob_path(blob.sha256))?;
        }
        progress.advance(blob.size);
        Ok(())
    })?;
    Ok(corrupt)
}

fn check_signatures(store: &Store, ledger: &Ledger, report: &mut Report) -> Result<()> {
    // The builder may hold releases that are not signed yet.
    if store.marker == Marker::Builder {
        return Ok(());
    }
    let chain = store.trusted_chain()?;
    for entry in ledger.held() {
        if let Err(cause) = chain.verify_release(entry.signed()?) {
            report.problems.push(format!("{}: {cause}", entry.release.name()));
        }
    }
    Ok(())
}

fn find_damage(
    store: &Store,
    entry: &Entry,
    corrupt: &HashSet<Digest>,
    damaged: &mut BTreeMap<Digest, Damage>,
) -> Result<()> {
    // What a waiting release has not received yet is no damage.
    let is_damaged =
        |blob: &BlobRef| corrupt.contains(&blob.sha256) || (entry.state == State::Kept && !store.has_blob(*blob));
    store.walk(entry.release.snapshot, &mut HashSet::new(), |step| {
        let (blobs, route): (Vec<_>, _) = match step {
            Step::Index { blob, .. } => (vec![blob], None),
            Step::Route(route) => (route.blobs().collect(), Some(route)),
        };
        for BlobRef { sha256, .. } in blobs.into_iter().filter(is_damaged) {
            let damage = damaged.entry(sha256).or_insert_with(|| Damage {
                sha256,
                problem: if corrupt.contains(&sha256) { "corrupt" } else { "missing" },
                packages: BTreeSet::new(),
                paths: BTreeSet::new(),
                releases: BTreeSet::new(),
            });
            damage.releases.insert(entry.release.name());
            damage.paths.extend(route.map(|route| route.path.clone()));
            damage.packages.extend(route.and_then(|route| route.package.clone()));
        }
        Ok(())
    })
}

impl Report {
    fn print(&self) -> Result<()> {
        for damage in &self.damaged {
            let releases: Vec<_> = damage.releases.iter().map(ToString::to_string).collect();
            console::print(format_args!("{} blob {}, in {}", damage.problem, damage.sha256, releases.join(", ")))?;
            if damage.paths.is_empty() {
                console::print("  part of the index")?;
            }
            damage.packages.iter().try_for_each(|package| console::print(format_args!("  package {package}")))?;
            damage.paths.iter().try_for_each(|path| console::print(format_args!("  path /{path}")))?;
        }
        self.problems.iter().try_for_each(console::print)?;
        console::print(format_args!("checked {}, {}", units::count(self.blobs, "blob"), units::bytes(self.bytes)))
    }
}
