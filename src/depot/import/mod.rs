//! `import`: the only way for a bundle to enter a store, whether it came on media or over the link.

mod needs;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::Serialize;

pub use needs::Needs;
pub use watch::Waiting;

use crate::bundle::inputs;
use crate::bundle::intake::Taken;
use crate::console::{self, Error, Result, Status, units};
use crate::depot::confine::{self, Policy};
use crate::depot::state::{Depot, Received, Verdict};
use crate::format::{ReleaseName, Time};
use crate::os::interrupt;
use crate::store::{Event, GapFinder, Store, Writer};
use crate::trust::{Exceptions, State};

#[derive(clap::Args)]
pub struct Args {
    /// Bundles, or folders of them. They are only read
    #[arg(required_unless_present = "watch", value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Keep importing what arrives in this folder, and clear it
    #[arg(long, value_name = "SPOOL", conflicts_with_all = ["paths", "now"])]
    watch: Option<PathBuf>,

    /// Judge expiry by this time instead of a wrong clock. It is journaled
    #[arg(long, value_name = "TIME", value_parser = Time::parse_typed)]
    now: Option<Time>,

    /// Keep releases again that `forget`, `retire` or `gc --keep` gave up
    ///
    /// It also starts a channel anew if both its ledger and the copy of that are damaged.
    #[arg(long, conflicts_with = "watch")]
    revive: bool,

    /// Keep a release that comes after a newer one, under its own number. It never becomes active by itself
    #[arg(long)]
    keep_late: bool,

    /// Report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    confinement: confine::Options,
}

/// What became of some files.
#[derive(Default, Serialize)]
struct Report {
    files: Vec<FileReport>,
    activated: Vec<ReleaseName>,
    /// Releases that these files are of, and that are not complete.
    waiting: Vec<Needs>,
    /// Releases that a new root dropped.
    dropped: Vec<ReleaseName>,
}

#[derive(Serialize)]
struct FileReport {
    path: String,
    /// `imported`, `refused` or `failed`.
    outcome: &'static str,
    release: Option<ReleaseName>,
    new_blobs: u64,
    new_bytes: u64,
    reason: Option<String>,
    #[serde(skip)]
    error: Option<Error>,
}

fn import_file(depot: &mut Depot<Writer>, path: &std::path::Path) -> FileReport {
    let file = path.to_string_lossy().into_owned();
    let mut report = FileReport {
        path: file.clone(),
        outcome: "imported",
        release: None,
        new_blobs: 0,
        new_bytes: 0,
        reason: None,
        error: None,
    };
    match depot.read_bundle(path) {
        Ok(received) => {
            let (verified, taken) = match received {
                None => (None, Taken::default()),
                Some(Received { verdict: Verdict::Salvaged(why), taken, .. }) => {
                    console::note(format_args!("{why}; only files that other releases lack are taken from it"));
                    (None, taken)
                }
                Some(Received { verified, taken, .. }) => (Some(verified), taken),
            };
            let release = verified.as_ref().map(|verified| verified.release().name());
            let what = release.as_ref().map_or_else(|| "no release".into(), ToString::to_string);
            let news = match (taken.blobs, taken.pieces) {
                (0, 0) => "no new files".into(),
                (blobs, 0) => format!("{}, {}", units::count(blobs, "new file"), units::bytes(taken.bytes)),
                (blobs, pieces) => format!(
                    "{} and {}, {}",
                    units::count(blobs, "new file"),
                    units::count(pieces, "piece"),
                    units::bytes(taken.bytes)
                ),
            };
            console::note(format_args!("imported {file}: {what}, {news}"));
            depot.writer().journal(&Event::Import {
                file,
                release: release.clone(),
                site: verified.as_ref().map(|verified| verified.release().site),
                signers: verified.iter().flat_map(|verified| verified.signer_fingerprints()).collect(),
                blobs: taken.blobs,
                bytes: taken.bytes,
            });
            report.release = release;
            report.new_blobs = taken.blobs;
            report.new_bytes = taken.bytes;
        }
        Err(error) => {
            let (reason, is_refusal) = (error.to_string(), error.status() == Status::Refused);
            report.outcome = if is_refusal { "refused" } else { "failed" };
            report.reason = Some(reason.clone());
            let error = error.context(&file);
            console::report(&error);
            report.error = Some(error);
            depot.writer().journal(&if is_refusal {
                Event::Refusal { file, reason }
            } else {
                Event::Failure { file, reason }
            });
        }
    }
    report
}

/// Imports files in order, and then activates what they have completed.
fn import(store: &Store, files: &[PathBuf], now: Option<Time>, exceptions: Exceptions) -> Result<Report> {
    let mut depot = Depot::open(store, now.unwrap_or_else(|| SystemTime::now().into()))?;
    depot.exceptions = exceptions;
    if files.is_empty() {
        // This finishes what an interrupted run began.
        depot.request_completion();
    }
    if let Some(now) = now {
        depot.writer().journal(&Event::ClockOverride { now });
    }
    let mut report = Report::default();
    for path in files {
        report.files.push(import_file(&mut depot, path));
    }
    depot.complete()?;
    depot.writer().prepare_for_faults();
    depot.warn_of_damage();
    report.activated = depot.activated.clone();
    report.waiting = report.follow_up(&depot)?;
    report.dropped = depot.dropped;
    Ok(report)
}

impl Report {
    /// Says what became of the releases that were not activated, and gives what the incomplete ones need.
    fn follow_up(&self, depot: &Depot<Writer>) -> Result<Vec<Needs>> {
        let mut by_channel = BTreeMap::<_, BTreeSet<_>>::new();
        for name in self.files.iter().filter_map(|file| file.release.as_ref()) {
            by_channel.entry(&name.channel).or_default().insert(name);
        }
        let (mut gaps, mut waiting) = (GapFinder::new(depot.writer()), Vec::new());
        for (channel, names) in by_channel {
            let ledger = depot.ledger(channel)?;
            let active = ledger.active().map(|entry| entry.release.name());
            for name in names.into_iter().filter(|name| !self.activated.contains(name)) {
                let Some(entry) = ledger.get(name.sequence) else { continue };
                match (entry.state, &active) {
                    (State::Waiting, _) => waiting.push(Needs::of(&mut gaps, &ledger, entry, depot.now)),
                    (State::Kept, Some(active)) if active == name => {
                        console::note(format_args!("{name} was already active"));
                    }
                    (State::Kept, _) if ledger.on_hold => console::note(format_args!(
                        "{name} is kept, and its channel is on hold; `sealift-depot activate {name}` serves it"
                    )),
                    (State::Kept, Some(active)) => {
                        console::note(format_args!("{name} is kept, and {active} is active"))
                    }
                    (State::Kept, None) => console::note(format_args!("{name} is kept, and no release is active")),
                    (State::Forgotten, _) => {}
                }
            }
        }
        Ok(waiting)
    }

    fn show(&self, json: bool) -> Result<()> {
        if json {
            return console::print_json(self);
        }
        self.activated.iter().try_for_each(|name| console::print(format_args!("{name} is active")))?;
        self.waiting.iter().try_for_each(Needs::print)
    }

    fn status(&self) -> Status {
        let waiting = if self.waiting.is_empty() { Status::Done } else { Status::Incomplete };
        self.files.iter().filter_map(|file| file.error.as_ref()).map(Error::status).fold(waiting, Status::worst)
    }
}

pub fn run(args: Args, store: &Store) -> Result<Status> {
    let exceptions = Exceptions { revive: args.revive, keep_late: args.keep_late };
    if let Some(spool) = &args.watch {
        return watch::run(store, spool, exceptions, args.json, &args.confinement);
    }
    let files = inputs::list(&args.paths)?;
    args.confinement.confine(Policy::Import { store: store.dir(), inputs: &files, spool: None })?;
    interrupt::watch()?;
    let report = import(store, &inputs::in_order(files), args.now, exceptions)?;
    report.show(args.json)?;
    Ok(report.status())
}
