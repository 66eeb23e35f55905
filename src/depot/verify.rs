//! `verify`: reads bundles as `import` would, and changes nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;

use super::confine::{self, Policy};
use super::preview::Changes;
use super::state::{Depot, DryRun, Received, Verdict};
use crate::bundle::{inputs, intake};
use crate::console::{self, Result, Status, units};
use crate::format::{Digest, Part, ReleaseName, Time};
use crate::os::durable;
use crate::store::Store;
use crate::trust::{State, Team, TrustError};

#[derive(clap::Args)]
pub struct Args {
    /// Bundles, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Judge expiry by this time instead of a wrong clock
    #[arg(long, value_name = "TIME", value_parser = Time::parse_typed)]
    now: Option<Time>,

    /// Judge as `import --keep-late` would
    #[arg(long)]
    keep_late: bool,

    /// Report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    confinement: confine::Options,
}

#[derive(Serialize)]
struct Report {
    files: Vec<FileReport>,
    changes: Vec<Changes>,
    /// Those of the files' releases that, by their labels, an import would leave incomplete.
    waiting: BTreeSet<ReleaseName>,
    space_needed: u64,
    space_free: u64,
}

#[derive(Serialize)]
struct FileReport {
    path: String,
    /// `sound`, `refused` or `failed`.
    outcome: &'static str,
    reason: Option<String>,
    /// The version of a root that the store does not have yet.
    new_root: Option<u32>,
    /// Stored releases that the new root would drop.
    drops: Vec<ReleaseName>,
    release: Option<ReleaseReport>,
}

#[derive(Serialize)]
struct ReleaseReport {
    name: ReleaseName,
    snapshot: Digest,
    created: Time,
    expires: Option<Time>,
    signers: Vec<String>,
    site: Digest,
    /// The channels of the team that has that site. `None` for the depot's own.
    team: Option<String>,
    on_hold: bool,
    part: Part,
    /// `new`, `known` or `forgotten`; or `donor` if the release is refused, but its bundle has files that another
    /// release lacks.
    standing: &'static str,
    active: Option<ReleaseName>,
    new_blobs: u64,
    space_needed: u64,
}

/// Runs one bundle through the depot, and notes in `report` what that changed.
fn check(depot: &mut Depot<DryRun<'_>>, store: &Store, path: &Path, report: &mut FileReport) -> Result<()> {
    let received = depot.read_bundle(path);
    // A new root counts even if the rest of its bundle is refused.
    if let Some(chain) = depot.new_root.take() {
        report.new_root = Some(chain.version());
        report.drops = std::mem::take(&mut depot.dropped);
        report.drops.sort();
    }
    let Some(Received { verified, label, verdict, was_active, taken }) = received? else { return Ok(()) };
    let release = verified.release();
    report.release = Some(ReleaseReport {
        name: release.name(),
        snapshot: release.snapshot.sha256,
        created: release.created,
        expires: release.expires,
        signers: verified.signer_fingerprints(),
        site: release.site,
        team: depot.chains().team_of(&release.channel).map(Team::patterns),
        on_hold: depot.ledgers().get(&release.channel).is_some_and(|ledger| ledger.on_hold),
        part: label.part,
        standing: match verdict {
            Verdict::New => "new",
            Verdict::Known => "known",
            Verdict::Salvaged(TrustError::Forgotten { .. }) => "forgotten",
            Verdict::Salvaged(_) => "donor",
        },
        active: was_active,
        new_blobs: taken.len() as u64,
        space_needed: intake::room_needed(store, taken.into_iter(), label.bytes),
    });
    // After each file, so that the next one's report shows what would be active by then.
    depot.complete()
}

fn would_wait(depot: &Depot<DryRun<'_>>, release: &ReleaseName) -> bool {
    depot.ledgers().get(&release.channel).and_then(|ledger| ledger.state(release.sequence)) == Some(State::Waiting)
}

impl FileReport {
    fn print(&self) -> Result<()> {
        let line = |text: String| console::print(format_args!("  {text}"));
        console::print(format_args!("{}: {}", self.path, self.outcome))?;
        self.new_root.iter().try_for_each(|version| line(format!("brings root {version}")))?;
        self.drops.iter().try_for_each(|release| {
            line(format!("would drop {release}, whose signatures that root does not accept"))
        })?;
        let Some(found) = &self.release else { return Ok(()) };
        let Part { base, number, of, .. } = found.part;
        let since = base.map(|base| format!(", a delta on release {base}")).unwrap_or_default();
        line(format!("release   {} ({}), part {number} of {of}{since}", found.name, found.standing))?;
        line(format!("snapshot  {}", found.snapshot))?;
        line(format!(
            "made      {}{}",
            found.created,
            found.expires.map(|time| format!(", expires {time}")).unwrap_or_default()
        ))?;
        line(format!("signed by {}", found.signers.join(", ")))?;
        if let Some(channels) = &found.team {
            line(format!("of        the team that has {channels}, whose site is {}", found.site))?;
        }
        let active = found.active.as_ref().map_or("nothing yet".into(), ToString::to_string);
        line(format!("active    {active}{}", if found.on_hold { ", and the channel is on hold" } else { "" }))?;
        line(format!(
            "adds      {}, which need {}",
            units::count(found.new_blobs, "file"),
            units::bytes(found.space_needed)
        ))
    }
}

pub fn run(args: Args, store: &Store) -> Result<Status> {
    let paths = inputs::list(&args.paths)?;
    args.confinement.confine(Policy::Verify { store: store.dir(), inputs: &paths })?;
    let mut depot = Depot::dry_run(store, args.now.unwrap_or_else(|| SystemTime::now().into()))?;
    depot.exceptions.keep_late = args.keep_late;
    let stored = depot.ledgers().clone();
    let mut status = Status::Done;
    let mut files = Vec::new();
    for path in inputs::in_order(paths) {
        let shown = path.to_string_lossy().into_owned();
        let mut report = FileReport {
            path: shown,
            outcome: "sound",
            reason: None,
            new_root: None,
            drops: Vec::new(),
            release: None,
        };
        if let Err(error) = check(&mut depot, store, &path, &mut report) {
            status = status.worst(error.status());
            report.outcome = if error.status() == Status::Refused { "refused" } else { "failed" };
            report.reason = Some(error.to_string());
            console::report(&error.context(&report.path));
        }
        if !args.json {
            report.print()?;
        }
        files.push(report);
    }
    let free = durable::free_bytes(store.dir())?;
    let needed = files
        .iter()
        .filter_map(|file| file.release.as_ref())
        .fold(0, |sum: u64, found| sum.saturating_add(found.space_needed));
    let changes = depot.effects.preview.changes(&stored)?;
    let found = files.iter().filter_map(|file| Some(file.release.as_ref()?.name.clone()));
    let waiting: BTreeSet<_> = found.filter(|name| would_wait(&depot, name)).collect();
    if args.json {
        return console::print_json(&Report { files, changes, waiting, space_needed: needed, space_free: free })
            .map(|()| status);
    }
    changes.iter().try_for_each(Changes::print)?;
    for name in waiting {
        console::warn(format_args!(
            "{name} may have to wait: a part of it, or its base, is neither in these files nor in the store; `import` says what to ask for"
        ));
    }
    if needed > free {
        console::warn(format_args!(
            "importing needs {}, and only {} is free",
            units::bytes(needed),
            units::bytes(free)
        ));
    }
    Ok(status)
}
