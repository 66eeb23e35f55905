//! `import`: the one way in, for media and for the link alike.

mod depot;
mod needs;
mod watch;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::Serialize;

pub use depot::Depot;
pub use needs::Needs;

use crate::bundle::inputs;
use crate::console::{self, Error, Result, Status, units};
use crate::depot::confine::{self, Policy};
use crate::format::{ReleaseName, Time};
use crate::store::{Event, Store, interrupt};
use crate::trust::State;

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

    /// Keep releases again that `forget` or `gc --keep` gave up
    #[arg(long, conflicts_with = "watch")]
    revive: bool,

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
    /// Releases that a new root disowned.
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

fn import_file(depot: &mut Depot, path: &std::path::Path) -> FileReport {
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
    match depot.take(path) {
        Ok((release, taken)) => {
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
            depot.writer.journal(&Event::Import {
                file,
                release: release.clone(),
                blobs: taken.blobs,
                bytes: taken.bytes,
            });
            (report.release, report.new_blobs, report.new_bytes) = (release, taken.blobs, taken.bytes);
        }
        Err(error) => {
            let (reason, is_refusal) = (error.to_string(), error.status() == Status::Refused);
            (report.outcome, report.reason) = (if is_refusal { "refused" } else { "failed" }, Some(reason.clone()));
            console::report(report.error.insert(error.context(&file)));
            depot.writer.journal(&if is_refusal {
                Event::Refusal { file, reason }
            } else {
                Event::Failure { file, reason }
            });
        }
    }
    report
}

/// Imports files in order, and then activates what they have completed.
fn import(store: &Store, files: &[PathBuf], now: Option<Time>, revive: bool) -> Result<Report> {
    let mut depot = Depot::open(store, now.unwrap_or_else(|| SystemTime::now().into()))?;
    depot.revive = revive;
    // With no files, this finishes what an interrupted run began.
    depot.has_news = files.is_empty();
    now.into_iter().for_each(|now| depot.writer.journal(&Event::ClockOverride { now }));
    let mut report =
        Report { files: files.iter().map(|path| import_file(&mut depot, path)).collect(), ..Report::default() };
    depot.settle()?;
    depot.writer.keep_reserve();
    report.activated = std::mem::take(&mut depot.activated);
    for name in report.files.iter().filter_map(|file| file.release.as_ref()).collect::<BTreeSet<_>>() {
        let ledger = store.ledger(&name.channel)?;
        match ledger.get(name.sequence).map(|entry| (entry, entry.state)) {
            Some((entry, State::Waiting)) => report.waiting.push(Needs::of(store, &ledger, entry, depot.now)?),
            Some((_, State::Kept)) if !report.activated.contains(name) => {
                match ledger.active().map(|entry| entry.release.name()) {
                    Some(active) if active != *name => {
                        console::note(format_args!("{name} is kept, and {active} is active"))
                    }
                    _ => console::note(format_args!("{name} was already active")),
                }
            }
            _ => {}
        }
    }
    report.dropped = depot.dropped;
    Ok(report)
}

impl Report {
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
    if let Some(spool) = &args.watch {
        return watch::run(store, spool, args.json, &args.confinement);
    }
    let files = inputs::list(&args.paths)?;
    args.confinement.confine(Policy::Import { store: store.dir(), inputs: &files, spool: None })?;
    interrupt::watch()?;
    let report = import(store, &inputs::in_order(files), args.now, args.revive)?;
    report.show(args.json)?;
    Ok(report.status())
}
