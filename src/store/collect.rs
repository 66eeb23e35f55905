//! Garbage collection: forget old releases, then remove what no held release lists.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::Serialize;

use super::blobs::digests_in;
use super::walk::Step;
use super::{BLOBS, CHECKSUMS, Channels, Event, LEDGERS, Store, Writer, list, list_if_any};
use crate::console::{self, Error, Result, units};
use crate::format::{Digest, ReleaseName, Sequence};
use crate::os::file::remove;
use crate::trust::{Ledger, State};

#[derive(clap::Args)]
pub struct Options {
    /// Also forget all but the newest N complete releases of each channel
    ///
    /// The active release, the newest complete one, those that wait to become active, and the bases
    /// that their labels name are always kept. Incomplete ones that a newer release has overtaken are forgotten.
    #[arg(long, value_name = "N")]
    keep: Option<usize>,

    /// Say what would go, and change nothing
    #[arg(long)]
    pub dry_run: bool,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

/// What only the builder has in its store.
#[derive(Default)]
pub struct Extras<'a> {
    /// Folders whose files may all go.
    pub scratch: &'a [&'a str],
    /// Blobs that stay, though no release lists them.
    pub pinned: HashSet<Digest>,
}

#[derive(Default, Serialize)]
struct Report {
    dry_run: bool,
    forgotten: Vec<ReleaseName>,
    files: u64,
    bytes: u64,
}

struct Collector<'a> {
    store: &'a Store,
    /// `None` in a dry run.
    writer: Option<&'a Writer>,
    channels: Channels,
    pinned: &'a HashSet<Digest>,
    report: Report,
    /// Events that could not be journaled for lack of space. They are tried again after the sweep.
    unjournaled: Vec<Event>,
}

/// Collects and reports. Without a writer, it changes nothing.
pub fn run(store: &Store, writer: Option<&Writer>, options: &Options, extras: &Extras<'_>) -> Result<()> {
    let report = Report { dry_run: writer.is_none(), ..Report::default() };
    let channels = store.channels()?;
    let pinned = &extras.pinned;
    let mut collector = Collector { store, writer, channels, pinned, report, unjournaled: Vec::new() };
    for damaged in collector.channels.damaged.iter().filter(|damaged| damaged.copy.is_some()) {
        console::warn(format_args!("{}; its releases are all left as they are", damaged.error));
    }
    for folder in extras.scratch.iter().map(|name| store.dir.join(name)) {
        list_if_any(&folder)?.iter().try_for_each(|name| collector.discard(&folder.join(name)))?;
    }
    if let Some(keep) = options.keep {
        // Unneeded files are removed first: on a full disk, that makes room for the new ledgers.
        if writer.is_some()
            && let Ok(needed) = collector.mark()
        {
            collector.sweep(&needed)?;
        }
        collector.forget(keep)?;
    }
    let needed = collector.mark();
    if let Ok(needed) = &needed {
        collector.sweep(needed)?;
    }
    let Collector { report, mut unjournaled, .. } = collector;
    if let Some(writer) = writer {
        writer.prepare_for_faults();
        unjournaled.push(Event::Gc { files: report.files, bytes: report.bytes });
        writer.journal_all(&unjournaled);
    }
    if options.json { console::print_json(&report) } else { report.print() }?;
    needed.map(drop).map_err(|error| error.detail("no blob is removed while what a release needs is unknown"))
}

/// The complete releases beyond the newest `keep` that nothing depends on, and the overtaken ones.
fn expendable(ledger: &Ledger, keep: usize) -> Vec<Sequence> {
    let (waiting, overtaken) = ledger.waiting();
    let needed = ledger.active().into_iter().chain(ledger.in_state(State::Kept).next_back()).chain(waiting);
    let needed: BTreeSet<_> = needed.flat_map(|entry| entry.bases().chain([entry.release.sequence])).collect();
    let older = ledger.in_state(State::Kept).rev().skip(keep).map(|entry| entry.release.sequence);
    let mut expendable: Vec<_> = older.chain(overtaken.iter().map(|entry| entry.release.sequence)).collect();
    expendable.retain(|sequence| !needed.contains(sequence));
    expendable.sort_unstable();
    expendable
}

impl Collector<'_> {
    fn forget(&mut self, keep: usize) -> Result<()> {
        for ledger in &mut self.channels.sound {
            let mut forgotten = Vec::new();
            for sequence in expendable(ledger, keep) {
                if ledger.forget(sequence) {
                    forgotten.push(ReleaseName { channel: ledger.channel().clone(), sequence });
                }
            }
            if let Some(writer) = self.writer
                && !forgotten.is_empty()
            {
                writer.save_shrinking_ledger(ledger)?;
                let events: Vec<_> = forgotten.iter().cloned().map(|release| Event::Forget { release }).collect();
                if writer.try_journal(&events).is_err() {
                    self.unjournaled.extend(events);
                }
            }
            self.report.forgotten.extend(forgotten);
        }
        Ok(())
    }

    /// Every digest that must stay. Fails if damage leaves any of them unknown.
    fn mark(&self) -> Result<HashSet<Digest>> {
        let mut entries: Vec<_> = self.channels.sound.iter().flat_map(Ledger::held).collect();
        for damaged in &self.channels.damaged {
            entries.extend(damaged.copy.as_ref().ok_or_else(|| damaged.error.clone())?.held());
        }
        // Kept releases first: each page is visited once, and a missing page is damage only if a kept release lists it.
        entries.sort_by_key(|entry| entry.state != State::Kept);
        let (mut marked, mut seen) = (self.pinned.clone(), HashSet::new());
        for entry in entries {
            let before = (entry.state != State::Kept).then(|| seen.clone());
            let mut is_unreadable = false;
            let walked = self.store.walk(entry.release.snapshot, &mut seen, |step| {
                match step {
                    Step::Index { present: false, .. } if entry.state == State::Kept => {
                        let name = entry.release.name();
                        return Err(Error::failed(format!("the index of {name} is damaged"))
                            .hint(format_args!("`fsck` says how to mend it; or give it up with `forget {name}`")));
                    }
                    Step::Unreadable { error, .. } => {
                        is_unreadable = true;
                        return Err(error);
                    }
                    Step::Index { blob, .. } => {
                        marked.insert(blob.sha256);
                    }
                    Step::Route(route) => marked.extend(route.blobs().map(|blob| blob.sha256)),
                }
                Ok(())
            });
            match (walked, before) {
                // A release that was signed malformed never completes, and must not stop the clean-up for every team.
                (Err(_), Some(before)) if !is_unreadable => seen = before,
                (walked, _) => walked?,
            }
        }
        Ok(marked)
    }

    fn sweep(&mut self, needed: &HashSet<Digest>) -> Result<()> {
        let store = self.store;
        if let Some(writer) = self.writer {
            // A killed run may have renamed a channel file without syncing it. The old one must not come back.
            writer.sync()?;
        }
        store.each_blob(|blob| {
            if needed.contains(&blob.sha256) { Ok(()) } else { self.discard(&store.blob_path(blob.sha256)) }
        })?;
        // A run that was killed while it copied a blob into place leaves these.
        for folder in store.digest_folders(BLOBS)? {
            let mut copies =
                list(&folder)?.into_iter().filter(|name| name.starts_with('.') && name.ends_with(".partial"));
            copies.try_for_each(|name| self.discard(&folder.join(name)))?;
        }
        for (digest, path) in store.piece_files()? {
            if !needed.contains(&digest) || store.find_blob(digest).is_some_and(|blob| store.is_intact(blob)) {
                self.discard(&path)?;
            }
        }
        if self.writer.is_some() {
            for folder in store.digest_folders(CHECKSUMS)? {
                let mut unneeded = digests_in(&folder)?.into_iter().filter(|digest| !needed.contains(digest));
                unneeded.try_for_each(|digest| remove(&store.checksums_path(digest)))?;
            }
        }
        self.sweep_ledgers()
    }

    fn sweep_ledgers(&mut self) -> Result<()> {
        let mut current = HashSet::new();
        for key in self.store.channel_keys()? {
            // This channel's file is damaged, so any ledger could be its own. None is removed.
            let Ok(digest) = self.store.ledger_digest(key) else { return Ok(()) };
            current.extend(digest);
        }
        let stored = list(&self.store.dir.join(LEDGERS))?;
        let mut stale = stored.iter().filter_map(|name| name.parse().ok()).filter(|digest| !current.contains(digest));
        stale.try_for_each(|digest| self.discard(&self.store.ledger_path(digest)))
    }

    /// Counts a file and, unless this is a dry run, removes it. A download in progress keeps its open file.
    fn discard(&mut self, path: &Path) -> Result<()> {
        self.report.files += 1;
        // A file of pieces has holes.
        self.report.bytes += fs::metadata(path).map_or(0, |file| file.len().min(file.blocks() * 512));
        if self.writer.is_some() { remove(path) } else { Ok(()) }
    }
}

impl Report {
    fn print(&self) -> Result<()> {
        let (forgot, removed) = if self.dry_run { ("would forget", "would remove") } else { ("forgot", "removed") };
        self.forgotten.iter().try_for_each(|release| console::print(format_args!("{forgot} {release}")))?;
        console::print(format_args!("{removed} {}, {}", units::count(self.files, "file"), units::bytes(self.bytes)))
    }
}
