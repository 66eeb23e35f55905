//! Garbage collection: forget old releases, then remove what no held release lists.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::Serialize;

use super::walk::Step;
use super::{Event, LEDGERS, Store, Writer, list, remove};
use crate::console::{self, Error, Result, units};
use crate::format::{Digest, ReleaseName, Sequence};
use crate::trust::{Ledger, State};

#[derive(clap::Args)]
pub struct Options {
    /// Also forget all but the newest N complete releases of each channel
    ///
    /// The active release, the newest complete one, the waiting ones, and the bases that their
    /// labels name are always kept.
    #[arg(long, value_name = "N")]
    keep: Option<usize>,

    /// Say what would go, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Report {
    dry_run: bool,
    forgotten: Vec<ReleaseName>,
    files: u64,
    bytes: u64,
}

/// Collects and reports. `scratch` names the caller's own folders of files that may all go.
pub fn run(store: &Store, options: &Options, scratch: &[&str]) -> Result<()> {
    let writer = (!options.dry_run).then(|| store.lock()).transpose()?;
    let mut report = Report { dry_run: options.dry_run, ..Report::default() };
    let mut ledgers = store.ledgers()?;
    for folder in scratch.iter().map(|name| store.dir.join(name)).filter(|folder| folder.exists()) {
        list(&folder)?.iter().try_for_each(|name| report.discard(writer.as_ref(), &folder.join(name)))?;
    }
    // Plain garbage goes first: on a full disk it makes the room that a new ledger needs.
    if writer.is_some() && options.keep.is_some() {
        sweep(store, writer.as_ref(), &ledgers, &mut report)?;
    }
    for ledger in &mut ledgers {
        let expendable = options.keep.map(|keep| expendable(ledger, keep)).unwrap_or_default();
        let channel = ledger.channel().clone();
        let forgotten = expendable.into_iter().filter(|sequence| ledger.forget(*sequence));
        let forgotten: Vec<_> = forgotten.map(|sequence| ReleaseName { channel: channel.clone(), sequence }).collect();
        if let Some(writer) = writer.as_ref().filter(|_| !forgotten.is_empty()) {
            writer.save_shrinking_ledger(ledger)?;
            forgotten.iter().for_each(|release| writer.journal(&Event::Forget { release: release.clone() }));
        }
        report.forgotten.extend(forgotten);
    }
    sweep(store, writer.as_ref(), &ledgers, &mut report)?;
    if let Some(writer) = &writer {
        writer.journal(&Event::Gc { files: report.files, bytes: report.bytes });
        writer.keep_reserve();
    }
    if options.json { console::print_json(&report) } else { report.print() }
}

/// The complete releases beyond the newest `keep` that nothing depends on.
fn expendable(ledger: &Ledger, keep: usize) -> Vec<Sequence> {
    let newest = ledger.in_state(State::Kept).next_back();
    let needed = ledger.active().into_iter().chain(newest).chain(ledger.in_state(State::Waiting));
    let needed: BTreeSet<_> = needed.flat_map(|entry| entry.bases().chain([entry.release.sequence])).collect();
    let older = ledger.in_state(State::Kept).rev().skip(keep).map(|entry| entry.release.sequence);
    let mut expendable: Vec<_> = older.filter(|sequence| !needed.contains(sequence)).collect();
    expendable.sort_unstable();
    expendable
}

/// Every digest that a held release lists.
fn mark(store: &Store, ledgers: &[Ledger]) -> Result<HashSet<Digest>> {
    let mut entries: Vec<_> = ledgers.iter().flat_map(Ledger::held).collect();
    // Kept releases first, so that damage is not taken for a waiting release's gap.
    entries.sort_by_key(|entry| entry.state != State::Kept);
    let (mut marked, mut seen) = (HashSet::new(), HashSet::new());
    for entry in entries {
        store.walk(entry.release.snapshot, &mut seen, |step| {
            match step {
                Step::Index { present: false, .. } if entry.state == State::Kept => {
                    let name = entry.release.name();
                    return Err(Error::failed(format!("the index of {name} is damaged, so what it needs is unknown"))
                        .hint(format_args!("`fsck` says how to mend it; or give it up with `forget {name}`")));
                }
                Step::Index { blob, .. } => drop(marked.insert(blob.sha256)),
                Step::Route(route) => marked.extend(route.blobs().map(|blob| blob.sha256)),
            }
            Ok(())
        })?;
    }
    Ok(marked)
}

fn sweep(store: &Store, writer: Option<&Writer>, ledgers: &[Ledger], report: &mut Report) -> Result<()> {
    let marked = mark(store, ledgers)?;
    // A killed run may have renamed a channel file without syncing it. It must not come back.
    writer.map_or(Ok(()), Writer::sync)?;
    store.each_blob(|blob| {
        if marked.contains(&blob.sha256) { Ok(()) } else { report.discard(writer, &store.blob_path(blob.sha256)) }
    })?;
    for (digest, path) in store.piece_files()? {
        if !marked.contains(&digest) || store.find_blob(digest).is_some_and(|blob| store.is_intact(blob)) {
            report.discard(writer, &path)?;
        }
    }
    let mut current = HashSet::new();
    for key in store.channel_keys()? {
        current.extend(store.ledger_digest(key)?);
    }
    let stored = list(&store.dir.join(LEDGERS))?;
    let mut stale = stored.iter().filter_map(|name| name.parse().ok()).filter(|digest| !current.contains(digest));
    stale.try_for_each(|digest| report.discard(writer, &store.ledger_path(digest)))
}

impl Report {
    /// Open downloads survive: the server holds the file, not its name.
    fn discard(&mut self, writer: Option<&Writer>, path: &Path) -> Result<()> {
        self.files += 1;
        // A file of pieces has holes.
        self.bytes += fs::metadata(path).map_or(0, |file| file.len().min(file.blocks() * 512));
        writer.map_or(Ok(()), |_| remove(path))
    }

    fn print(&self) -> Result<()> {
        let (forgot, removed) = if self.dry_run { ("would forget", "would remove") } else { ("forgot", "removed") };
        self.forgotten.iter().try_for_each(|release| console::print(format_args!("{forgot} {release}")))?;
        console::print(format_args!("{removed} {}, {}", units::count(self.files, "file"), units::bytes(self.bytes)))
    }
}
