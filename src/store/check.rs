//! `fsck`: reads every blob, and names what is damaged.
//!
//! It removes a blob only when it has read all of it and found another digest. That blob is then never served or
//! packed, and the next bundle or build that has it puts it back. A file that cannot be read may be whole, so it stays.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File};
use std::io;

use serde::Serialize;

use super::blobs::digests_in;
use super::checksums::Checksums;
use super::walk::Step;
use super::{BLOBS, Event, LOCK, Marker, Store, Writer};
use crate::console::{self, Error, IoContext, Progress, Result, units};
use crate::format::{BlobRef, Digest, ReleaseName, RoutePath};
use crate::os::file::remove;
use crate::trust::{Entry, Ledger, State};

/// An empty file that says that a kept release may lack blobs.
const LOST_BLOBS: &str = "lost-blobs";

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
    /// Faults in channels and signatures, and files that could not be read or removed.
    problems: Vec<String>,
    /// Nothing was changed, since the store cannot be written.
    read_only: bool,
    /// Large blobs that were given the checksums that they lacked.
    checksums_added: u64,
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

struct Checker<'a> {
    store: &'a Store,
    writer: Option<&'a Writer>,
    report: Report,
    hints: Vec<String>,
    corrupt: HashSet<Digest>,
    unreadable: HashSet<Digest>,
    /// Why some checksums could not be saved. That is not a fault, since the server can do without them.
    unsaved_checksums: Option<Error>,
}

impl Store {
    /// Whether the last `fsck` found a fault. True if the mark cannot be checked.
    pub fn has_lost_blobs(&self) -> bool {
        fs::exists(self.dir.join(LOST_BLOBS)).unwrap_or(true)
    }
}

pub fn run(store: &Store, options: &Options) -> Result<()> {
    let writer = if store.is_writable() { Some(store.lock()?) } else { None };
    // Without this, what another user's `gc` removes meanwhile would look lost.
    let _shared_lock = if writer.is_none() { lock_shared(store) } else { None };
    let mut checker = Checker {
        store,
        writer: writer.as_ref(),
        report: Report { read_only: writer.is_none(), ..Report::default() },
        hints: Vec::new(),
        corrupt: HashSet::new(),
        unreadable: HashSet::new(),
        unsaved_checksums: None,
    };
    checker.read_blobs()?;
    checker.check_channels()?;
    if let Some(writer) = &writer {
        if let Err(error) = checker.remove_corrupt(writer) {
            checker.problem(&error);
        }
        writer.prepare_for_faults();
        writer.journal(&Event::Fsck { damaged: checker.report.faults() as u64 });
    }
    checker.finish(options)
}

fn lock_shared(store: &Store) -> Option<File> {
    let lock = File::open(store.dir.join(LOCK)).ok()?;
    lock.lock_shared().ok()?;
    Some(lock)
}

impl Checker<'_> {
    fn problem(&mut self, error: &Error) {
        self.report.problems.push(error.to_string());
        self.hints.extend_from_slice(error.hints());
    }

    fn read_blobs(&mut self) -> Result<()> {
        let progress = Progress::new("checking", self.store.usage().map_or(0, |usage| usage.bytes));
        for folder in self.store.digest_folders(BLOBS)? {
            match digests_in(&folder) {
                Ok(digests) => {
                    for digest in digests {
                        let size = self.read_blob(digest);
                        progress.advance(size);
                    }
                }
                Err(error) => self.problem(&error),
            }
        }
        Ok(())
    }

    /// Checks one blob, and gives its size.
    fn read_blob(&mut self, digest: Digest) -> u64 {
        let path = self.store.blob_path(digest);
        let (found, checksums) = match File::open(&path)
            .and_then(|file| Checksums::compute(&file))
            .cannot("read", &path)
        {
            Ok(read) => read,
            Err(error) => {
                self.unreadable.insert(digest);
                self.problem(&error.hint("a file that cannot be read is left where it is; check the disk and its log"));
                return 0;
            }
        };
        self.report.blobs += 1;
        self.report.bytes += found.size;
        if found.sha256 != digest {
            self.corrupt.insert(digest);
        } else if let Some(writer) = self.writer
            && writer.needs_checksums(found)
            && writer.checksums(found).as_ref() != Some(&checksums)
        {
            match writer.save_checksums(found, &checksums) {
                Ok(()) => self.report.checksums_added += 1,
                Err(error) => self.unsaved_checksums = Some(error),
            }
        }
        found.size
    }

    fn check_channels(&mut self) -> Result<()> {
        // A damaged chain is a finding like any other.
        let channels = match self.store.channels() {
            Ok(channels) => channels,
            Err(error) => {
                self.problem(&error);
                self.store.stored_channels()?
            }
        };
        for damaged in &channels.damaged {
            self.problem(&damaged.error);
        }
        let copies = channels.damaged.iter().filter_map(|damaged| damaged.copy.as_ref());
        let mut entries: Vec<_> = channels.sound.iter().chain(copies).flat_map(Ledger::held).collect();
        entries.sort_by_key(|entry| entry.state != State::Kept);
        self.check_signatures(&entries)?;

        // Releases share most of their pages, so the first pass reads each page once. If it finds damage, a second pass
        // walks each release in full, to name all that are affected.
        let (mut damaged, mut seen) = (BTreeMap::new(), HashSet::new());
        for entry in &entries {
            if let Err(error) = self.find_damage(entry, &mut seen, &mut damaged) {
                self.problem(&error.context(entry.release.name()));
            }
        }
        if !damaged.is_empty() {
            for entry in &entries {
                drop(self.find_damage(entry, &mut HashSet::new(), &mut damaged));
            }
        }
        self.report.damaged = damaged.into_values().collect();
        Ok(())
    }

    fn check_signatures(&mut self, entries: &[&Entry]) -> Result<()> {
        // The builder has no chain of its own, and may hold releases that are not signed yet.
        let Ok(chains) = self.store.trusted_chains() else { return Ok(()) };
        for entry in entries {
            if let Err(cause) = chains.of_channel(&entry.release.channel).verify_release(entry.signed()?) {
                self.report.problems.push(format!("{}: {cause}", entry.release.name()));
            }
        }
        Ok(())
    }

    fn problem_with(&self, blob: BlobRef, state: State) -> Option<&'static str> {
        if self.corrupt.contains(&blob.sha256) {
            return Some("corrupt");
        }
        match fs::metadata(self.store.blob_path(blob.sha256)) {
            _ if self.unreadable.contains(&blob.sha256) => Some("unreadable"),
            Ok(file) if file.len() == blob.size => None,
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Some("unreadable"),
            // What a waiting release has not received yet is no damage.
            _ => (state == State::Kept).then_some("missing"),
        }
    }

    fn find_damage(
        &self,
        entry: &Entry,
        seen: &mut HashSet<BlobRef>,
        damaged: &mut BTreeMap<Digest, Damage>,
    ) -> Result<()> {
        self.store.walk(entry.release.snapshot, seen, |step| {
            let (blobs, route): (Vec<_>, _) = match step {
                Step::Index { blob, .. } | Step::Unreadable { blob, .. } => (vec![blob], None),
                Step::Route(route) => (route.blobs().collect(), Some(route)),
            };
            for blob in blobs {
                let Some(problem) = self.problem_with(blob, entry.state) else { continue };
                let damage = damaged.entry(blob.sha256).or_insert_with(|| Damage {
                    sha256: blob.sha256,
                    problem,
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

    /// The `lost-blobs` mark is written first, so that no import assumes that a kept release still has all its blobs.
    fn remove_corrupt(&mut self, writer: &Writer) -> Result<()> {
        let mark = self.store.dir.join(LOST_BLOBS);
        if self.report.faults() == 0 {
            remove(&mark)?;
        } else {
            writer.with_reserve(|| writer.write_file(&mark, b""))?;
        }
        for digest in std::mem::take(&mut self.corrupt) {
            if let Err(error) = remove(&writer.blob_path(digest)) {
                self.problem(&error);
            }
        }
        Ok(())
    }

    fn finish(self, options: &Options) -> Result<()> {
        let Self { store, report, mut hints, unsaved_checksums, .. } = self;
        if report.read_only {
            console::note(format_args!("{} cannot be written, so it was only checked", store.dir.display()));
        }
        if report.checksums_added > 0 {
            console::note(format_args!(
                "saved the checksums of {}",
                units::count(report.checksums_added, "large blob")
            ));
        }
        if let Some(error) = unsaved_checksums {
            console::warn(format_args!("{error}; `serve` reads such a blob whole before it first sends it"));
        }
        if options.json { console::print_json(&report) } else { report.print() }?;
        if report.faults() == 0 {
            return Ok(());
        }
        let newest: BTreeSet<_> = report.damaged.iter().filter_map(|damage| damage.releases.last()).collect();
        hints.extend(newest.into_iter().map(|release| match store.marker {
            Marker::Builder => format!("to mend {release}, build again, or run `sealift restore` on its bundles"),
            Marker::Depot { .. } => {
                format!("to mend {release}, import it again; `sealift pack {release} --out DIR` makes a full bundle")
            }
        }));
        let error = Error::failed(format!("the store has {}", units::count(report.faults(), "fault")));
        Err(hints.into_iter().fold(error, Error::hint))
    }
}

impl Report {
    fn faults(&self) -> usize {
        self.damaged.len() + self.problems.len()
    }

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
