//! `verify`: reads bundles as `import` would, and changes nothing.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;

use super::confine::{self, Policy};
use super::preview::{Changes, Preview};
use crate::bundle::inputs::{self, Input};
use crate::bundle::{Donor, Indexes, Item, intake};
use crate::console::{self, Error, Result, Status, units};
use crate::format::{BlobRef, Channel, Digest, Hasher, Part, ReleaseName, Time, limits};
use crate::os::durable;
use crate::store::{DamagedChannel, Store};
use crate::trust::{Chain, Exceptions, Ledger, State, TrustError};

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
    /// Stored releases that it would disown.
    drops: Vec<ReleaseName>,
    release: Option<Found>,
}

#[derive(Serialize)]
struct Found {
    name: ReleaseName,
    snapshot: Digest,
    created: Time,
    expires: Option<Time>,
    signers: Vec<String>,
    part: Part,
    /// `new`, `known`, `forgotten`, or `donor` if it is too old to count but has files that another release needs.
    standing: &'static str,
    active: Option<ReleaseName>,
    new_blobs: u64,
    space_needed: u64,
}

/// The store as it would be after the files so far.
struct DryRun<'a> {
    store: &'a Store,
    now: Time,
    chain: Chain,
    exceptions: Exceptions,
    /// A damaged channel has its copy here, which is what an import would mend it from.
    ledgers: HashMap<Channel, Ledger>,
    beyond_mending: Vec<DamagedChannel>,
    /// Blobs whose pieces have come in order from the first.
    pieces: HashMap<BlobRef, Hasher>,
    preview: Preview<'a>,
}

impl DryRun<'_> {
    fn check(&mut self, path: &Path, report: &mut FileReport) -> Result<()> {
        let opened = inputs::open(path, "verifying")?;
        let label = opened.label().clone();
        let roots = opened.verify_roots(&self.chain)?;
        if roots.chain().version() > self.chain.version() {
            self.chain = roots.chain().clone();
            report.new_root = Some(self.chain.version());
            for ledger in self.ledgers.values_mut() {
                report.drops.extend(ledger.rejudge(&self.chain)?);
            }
            report.drops.sort();
        }
        let Some((verified, indexes)) = roots.verify_release()? else { return Ok(()) };
        let release = verified.release();
        if let Some(damaged) = self.beyond_mending.iter().find(|damaged| damaged.key == Ledger::key(&release.channel)) {
            return Err(damaged.error.clone());
        }
        let mut ledger =
            self.ledgers.get(&release.channel).cloned().unwrap_or_else(|| Ledger::new(release.channel.clone()));
        let active = ledger.active().map(|entry| entry.release.name());
        let is_known = ledger.state(release.sequence).is_some();
        let (standing, carried) = match ledger.admit(&verified, self.now, self.exceptions) {
            Ok(admission) => {
                let carried = self.new_blobs(indexes)?;
                ledger.record(admission, &label.part);
                self.preview.add_release(release);
                complete_by_labels(&mut ledger, self.now);
                (if is_known { "known" } else { "new" }, carried)
            }
            Err(conflict @ TrustError::Conflict { .. }) => return Err(conflict.into()),
            Err(why) => match self.gifts(indexes.into_donor())? {
                gifts if matches!(why, TrustError::Forgotten { .. }) => ("forgotten", gifts),
                gifts if gifts.is_empty() => return Err(why.into()),
                gifts => ("donor", gifts),
            },
        };
        report.release = Some(Found {
            name: release.name(),
            snapshot: release.snapshot.sha256,
            created: release.created,
            expires: release.expires,
            signers: verified.signed().signatures.iter().map(|signature| signature.signer().fingerprint()).collect(),
            part: label.part,
            standing,
            active,
            new_blobs: carried.len() as u64,
            space_needed: intake::room_needed(self.store, carried.into_iter(), label.bytes),
        });
        self.ledgers.insert(release.channel.clone(), ledger);
        Ok(())
    }

    fn would_wait(&self, release: &ReleaseName) -> bool {
        let entry = self.ledgers.get(&release.channel).and_then(|ledger| ledger.get(release.sequence));
        entry.is_some_and(|entry| entry.state == State::Waiting)
    }

    /// Verifies every member, and gives the blobs that the store lacks.
    fn new_blobs(&mut self, indexes: Indexes<Input>) -> Result<HashSet<BlobRef>> {
        let mut carried = HashSet::new();
        let mut contents = indexes.read(|blob, bytes| {
            carried.insert(blob);
            self.preview.add_index(blob, bytes)
        })?;
        while let Some(item) = contents.next()? {
            carried.insert(match item {
                Item::Blob(blob) => blob,
                Item::Piece { blob, index, bytes } => self.piece(blob, index, &bytes).map(|()| blob)?,
            });
        }
        carried.retain(|blob| !self.store.has_blob(*blob));
        Ok(carried)
    }

    /// What a bundle whose release does not count has for the others.
    fn gifts(&mut self, mut donor: Donor<Input>) -> Result<HashSet<BlobRef>> {
        let held: Vec<_> = self.ledgers.values().flat_map(Ledger::held).map(|entry| entry.release.clone()).collect();
        let mut gifts = HashSet::new();
        while let Some(gift) = donor.next(self.store, &held, || Ok(()))? {
            donor.read(&gift, |_| Ok(()))?.map_or(Ok(()), |(index, bytes)| self.piece(gift.blob, index, &bytes))?;
            gifts.insert(gift.blob);
        }
        Ok(gifts)
    }

    /// A piece can be checked against the signature only together with all the others.
    fn piece(&mut self, blob: BlobRef, index: u32, bytes: &[u8]) -> Result<()> {
        let so_far = if index == 0 { Some(Hasher::default()) } else { self.pieces.remove(&blob) };
        let Some(mut hasher) = so_far.filter(|hasher| hasher.size() == u64::from(index) * limits::PIECE_BYTES) else {
            return Ok(());
        };
        hasher.update(bytes);
        if hasher.size() < blob.size {
            self.pieces.insert(blob, hasher);
        } else if hasher.finish() != blob {
            return Err(Error::refused(format!(
                "the pieces of blob {} do not add up to its digest: at least one was changed",
                blob.sha256
            )));
        }
        Ok(())
    }
}

/// With nothing stored, labels are the best guess at which releases an import would complete.
fn complete_by_labels(ledger: &mut Ledger, now: Time) {
    for entry in ledger.in_state(State::Waiting).cloned().collect::<Vec<_>>() {
        let has_base = |base| ledger.get(base).is_some_and(|base| base.state == State::Kept);
        if entry
            .packs
            .iter()
            .any(|pack| pack.parts.len() == pack.last.of as usize && pack.last.base.is_none_or(has_base))
        {
            ledger.complete(entry.release.sequence, now);
        }
    }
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
        line(format!("active    {}", found.active.as_ref().map_or("nothing yet".into(), ToString::to_string)))?;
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
    let channels = store.channels()?;
    let (mendable, beyond_mending): (Vec<_>, _) = channels.damaged.into_iter().partition(|one| one.copy.is_some());
    let ledgers = channels.sound.into_iter().chain(mendable.into_iter().filter_map(|damaged| damaged.copy));
    let stored: HashMap<_, _> = ledgers.map(|ledger| (ledger.channel().clone(), ledger)).collect();
    let mut dry_run = DryRun {
        store,
        now: args.now.unwrap_or_else(|| SystemTime::now().into()),
        chain: store.trusted_chain()?,
        exceptions: Exceptions { keep_late: args.keep_late, ..Exceptions::default() },
        ledgers: stored.clone(),
        beyond_mending,
        pieces: HashMap::new(),
        preview: Preview::new(store),
    };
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
        if let Err(error) = dry_run.check(&path, &mut report) {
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
    let changes = dry_run.preview.changes(&stored)?;
    let found = files.iter().filter_map(|file| Some(file.release.as_ref()?.name.clone()));
    let waiting: BTreeSet<_> = found.filter(|name| dry_run.would_wait(name)).collect();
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
