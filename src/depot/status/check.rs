//! `status --check`: all that needs an operator's attention.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::fmt::{self, Display};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::link::LinkStatus;
use super::{Args, Host, Report};
use crate::console::{self, Error, IoContext, Result, units};
use crate::depot::import::Waiting;
use crate::store::{GapFinder, Store};
use crate::trust::State;

const USUAL_MAX_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// How much of the store is read and checked, and in at most how many files. `fsck` reads the rest.
const READ_BYTES: u64 = 256 << 20;
const READ_FILES: usize = 10_000;
/// A disk is nearly full with less than this fraction of its blocks or inodes free.
const FREE_SHARE: u64 = 20;

#[derive(clap::Args, Clone)]
#[group(id = "checking")]
pub struct Options {
    /// Exit 1 for damage, a spool's backlog, a refused bundle, an expired or stale release, or a nearly full disk
    ///
    /// A release is stale after `--max-age`, or else after 30 days. Only `--spool` tells it of a spool.
    #[arg(long)]
    pub check: bool,

    /// A disk is nearly full with less than this free [default: a twentieth of it]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size, requires = "check")]
    min_free: Option<u64>,

    /// How long a bundle may wait in the spool
    #[arg(long, value_name = "DURATION", value_parser = units::parse_duration, default_value = "1h", requires = "check")]
    max_wait: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Damage,
    Backlog,
    Link,
    Refused,
    Expired,
    Stale,
    Disk,
}

impl Cause {
    pub const ALL: [Self; 7] =
        [Self::Damage, Self::Backlog, Self::Link, Self::Refused, Self::Expired, Self::Stale, Self::Disk];

    /// Its name, and what to do.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Damage => ("damage", "`fsck` names what is damaged, and how to mend it"),
            Self::Backlog => ("backlog", "start `sealift-depot import --watch SPOOL`, or read its log"),
            Self::Link => ("link", "start `sealift-depot receive`"),
            Self::Refused => {
                ("refused", "a refusal counts until a bundle is imported, and while its .reason file is there")
            }
            Self::Expired => ("expired", "ask for a renewal from `sealift build`"),
            Self::Stale => {
                ("stale", "check that deliveries arrive; `--max-age` sets the limit, and `retire` gives a channel up")
            }
            Self::Disk => ("disk", "`gc --keep N` frees space in the store"),
        }
    }
}

impl Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.words().0)
    }
}

impl Serialize for Cause {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Serialize)]
pub struct Problem {
    pub cause: Cause,
    what: String,
}

#[derive(Default)]
struct Problems(Vec<Problem>);

impl Problems {
    fn add(&mut self, cause: Cause, what: impl Display) {
        self.0.push(Problem { cause, what: what.to_string() });
    }

    fn of_disk(&mut self, dir: &Path, min_free: Option<u64>) -> Result<()> {
        let disk = rustix::fs::statvfs(dir).cannot("measure the free space in", dir)?;
        let [free, all] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
        // Some file systems count no blocks, or no inodes.
        if all > 0 && free < min_free.unwrap_or(all / FREE_SHARE) {
            self.add(Cause::Disk, format_args!("{} is nearly full: {} is free", dir.display(), units::bytes(free)));
        } else if disk.f_favail < disk.f_files / FREE_SHARE {
            let files = units::count(disk.f_favail, "more file");
            self.add(Cause::Disk, format_args!("{} is nearly full: it has room for {files}", dir.display()));
        }
        Ok(())
    }

    fn of_releases(&mut self, report: &Report, max_age: Duration) {
        report.damaged.iter().for_each(|damage| self.add(Cause::Damage, &damage.reason));
        for (name, active) in report.channels.iter().filter_map(|one| Some((&one.name, one.active.as_ref()?))) {
            if let Some(time) = active.expires.filter(|_| active.expired) {
                self.add(Cause::Expired, format_args!("{name}.{} expired at {time}", active.sequence));
            }
        }
        report.late(max_age).iter().for_each(|why| self.add(Cause::Stale, why));
    }

    fn of_files(&mut self, store: &Store) -> Result<()> {
        if store.has_lost_blobs() {
            self.add(Cause::Damage, "the last `fsck` found faults");
        }
        let (mut gaps, mut whole) = (GapFinder::new(store), HashSet::new());
        for release in
            store.channels()?.sound.iter().flat_map(|ledger| ledger.in_state(State::Kept)).map(|entry| &entry.release)
        {
            if whole.contains(&release.snapshot) || gaps.is_whole(release.snapshot, None).unwrap_or(false) {
                whole.insert(release.snapshot);
            // `gc` may be removing it.
            } else if store.ledger(&release.channel)?.state(release.sequence) == Some(State::Kept) {
                self.add(Cause::Damage, format_args!("{} has lost files, for which clients get 500", release.name()));
            }
        }
        // What was last written to is the likeliest to be wrong.
        let mut newest = BinaryHeap::new();
        store.each_blob(|blob| {
            newest.extend(fs::metadata(store.blob_path(blob.sha256)).ok().map(|file| Reverse((file.ctime(), blob))));
            if newest.len() > READ_FILES {
                newest.pop();
            }
            Ok(())
        })?;
        let mut left = READ_BYTES;
        for Reverse((_, blob)) in newest.into_sorted_vec() {
            let Some(rest) = left.checked_sub(blob.size) else { continue };
            left = rest;
            if !store.is_intact(blob) && store.has_blob(blob) {
                self.add(Cause::Damage, store.damaged_blob(blob));
            }
        }
        Ok(())
    }

    fn of_spool(&mut self, spool: &Path, link: &LinkStatus, max_wait: Duration, has_store: bool) -> Result<()> {
        let Waiting { is_importer_running, bundles, reasons } = Waiting::in_spool(spool)?;
        let only_receives = link.has_had_receiver && is_importer_running.is_none();
        if !has_store && !only_receives {
            self.add(Cause::Damage, "the store is not there; mount its disk, or name it with `--store`");
        }
        let waiting = format!("{} has a backlog of {}", spool.display(), units::count(bundles.len(), "bundle"));
        match (bundles.iter().max(), is_importer_running) {
            (None, Some(false)) => {
                self.add(Cause::Backlog, format_args!("the importer of {} is not running", spool.display()))
            }
            (Some(_), Some(false)) => {
                self.add(Cause::Backlog, format_args!("{waiting}, and its importer is not running"))
            }
            (Some(_), None) => self.add(Cause::Backlog, format_args!("{waiting}, and no importer watches it")),
            (Some(oldest), _) if *oldest > max_wait => {
                self.add(
                    Cause::Backlog,
                    format_args!("{waiting}, of which the first came {} ago", units::duration(*oldest)),
                );
            }
            _ => {}
        }
        for reason in reasons {
            self.add(Cause::Refused, format_args!("a bundle was refused; {} says why", reason.display()));
        }
        if link.has_had_receiver && !link.receiver_running {
            self.add(Cause::Link, format_args!("the receiver of {} is not running", spool.display()));
        }
        if link.disk_full {
            self.add(Cause::Disk, format_args!("{} is full, so the link drops files", spool.display()));
        }
        Ok(())
    }
}

pub(super) fn problems(host: &Host, store: Option<&Store>, args: &Args) -> Result<Vec<Problem>> {
    let (mut problems, Options { min_free, max_wait, .. }) = (Problems::default(), args.checking.clone());
    if let Some((store, report)) = store.zip(host.store.as_ref()) {
        problems.of_releases(report, args.max_age.unwrap_or(USUAL_MAX_AGE));
        problems.of_files(store)?;
        if let Some((file, reason)) = store.last_refusal()? {
            problems.add(Cause::Refused, format_args!("the last bundle, {file}, was refused: {reason}"));
        }
        problems.of_disk(store.dir(), min_free)?;
    }
    match args.spool.as_deref().zip(host.spool.as_ref()) {
        Some((spool, link)) => {
            problems.of_spool(spool, link, max_wait, store.is_some())?;
            problems.of_disk(spool, min_free)?;
        }
        None => console::note("no spool is checked without `--spool DIR`"),
    }
    Ok(problems.0)
}

pub fn conclude(problems: &[Problem]) -> Result<()> {
    if problems.is_empty() {
        console::note("the check found no problem");
        return Ok(());
    }
    let error = Error::failed(format!("the check found {}", units::count(problems.len(), "problem")));
    Err(problems.iter().fold(error, |error, Problem { cause, what }| {
        error.detail(format_args!("{cause}: {what}")).hint(cause.words().1)
    }))
}
