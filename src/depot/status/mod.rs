//! `status`: each channel's release and its age, what is waiting, and disk use.

mod check;
mod link;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use self::check::{Cause, Problem};
use self::link::LinkStatus;
use super::import::Needs;
use super::state::CLOCK_SLACK;
use super::teams::ChainReport;
use crate::console::{self, Error, Metrics, Result, Status, Table, units};
use crate::format::{Channel, Digest, Sequence, Time};
use crate::store::{Block, Channels, DamagedChannel, GapFinder, Store, Usage};
use crate::trust::{Ledger, State};

#[derive(clap::Args)]
pub struct Args {
    /// Exit 1 if a channel's active release was made longer ago than this, or if nothing is served
    ///
    /// A damaged channel fails too, and so does a release that is dated in the future. A retired channel is passed over.
    #[arg(long, value_name = "DURATION", value_parser = units::parse_duration)]
    max_age: Option<Duration>,

    #[command(flatten)]
    checking: check::Options,

    /// Also show the UDP link that fills this spool; a host that only receives needs no store
    #[arg(long, value_name = "DIR")]
    spool: Option<PathBuf>,

    /// Print metrics for Prometheus's textfile collector
    #[arg(long, conflicts_with = "json")]
    prometheus: bool,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Host {
    #[serde(flatten)]
    store: Option<Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spool: Option<LinkStatus>,
    /// Only under `--check`.
    #[serde(skip_serializing_if = "Option::is_none")]
    problems: Option<Vec<Problem>>,
}

#[derive(Serialize)]
struct Report {
    fingerprint: Digest,
    site: Digest,
    root: u32,
    teams: Vec<ChainReport>,
    blocks: Vec<Block>,
    channels: Vec<ChannelReport>,
    damaged: Vec<DamageReport>,
    disk: Usage,
}

#[derive(Serialize)]
struct DamageReport {
    name: Option<Channel>,
    /// The SHA-256 of the name.
    key: Digest,
    reason: String,
    hints: Vec<String>,
}

#[derive(Serialize)]
struct ChannelReport {
    name: Channel,
    active: Option<Active>,
    guard: Option<Sequence>,
    kept: Vec<Sequence>,
    waiting: Vec<Needs>,
    /// Incomplete, and older than a release that has been active.
    overtaken: Vec<Sequence>,
    retired: bool,
    on_hold: bool,
    /// The release that would be active but for the hold.
    held_back: Option<Sequence>,
}

#[derive(Serialize)]
struct Active {
    sequence: Sequence,
    snapshot: Digest,
    created: Time,
    age_seconds: u64,
    expires: Option<Time>,
    expired: bool,
    /// If so, `age_seconds` is meaningless.
    dated_in_future: bool,
}

fn channel(gaps: &mut GapFinder<'_>, ledger: &Ledger, now: Time) -> ChannelReport {
    let (waiting, overtaken) = ledger.waiting();
    ChannelReport {
        name: ledger.channel().clone(),
        active: ledger.active().map(|entry| &entry.release).map(|release| Active {
            sequence: release.sequence,
            snapshot: release.snapshot.sha256,
            created: release.created,
            age_seconds: now.since(release.created).as_secs(),
            expires: release.expires,
            expired: release.expired(now).is_some(),
            dated_in_future: release.created.since(now) > CLOCK_SLACK,
        }),
        guard: ledger.guard(),
        kept: ledger.in_state(State::Kept).map(|entry| entry.release.sequence).collect(),
        waiting: waiting.into_iter().map(|entry| Needs::of(gaps, ledger, entry, now)).collect(),
        overtaken: overtaken.iter().map(|entry| entry.release.sequence).collect(),
        retired: ledger.is_retired(),
        on_hold: ledger.on_hold,
        held_back: ledger.held_back(now).map(|release| release.sequence),
    }
}

fn damage(DamagedChannel { key, name, error, .. }: DamagedChannel) -> DamageReport {
    DamageReport { name, key, reason: error.to_string(), hints: error.hints().to_vec() }
}

fn ranges(sequences: &[Sequence]) -> String {
    units::ranges(&sequences.iter().map(|sequence| sequence.get()).collect::<Vec<_>>())
}

impl ChannelReport {
    fn future_date(&self) -> Option<String> {
        let Active { sequence, created, .. } = self.active.as_ref().filter(|active| active.dated_in_future)?;
        Some(format!(
            "{}.{sequence} is dated {created}, in the future: this clock or the builder's is wrong",
            self.name
        ))
    }

    /// Why it has no release that is known to be recent.
    fn staleness(&self, limit: Duration) -> Option<String> {
        match &self.active {
            Some(active) if active.age_seconds <= limit.as_secs() => self.future_date(),
            Some(active) => Some(format!("{}.{} was made at {}", self.name, active.sequence, active.created)),
            None if self.retired => None,
            None => Some(format!("{} has no active release", self.name)),
        }
    }

    fn print_notes(&self) -> Result<()> {
        self.future_date().iter().try_for_each(console::print)?;
        if self.on_hold {
            let held =
                self.held_back.map(|sequence| format!(", and keeps back release {sequence}")).unwrap_or_default();
            console::print(format_args!("{} is on hold{held}", self.name))?;
        }
        if !self.overtaken.is_empty() {
            let (name, overtaken) = (&self.name, ranges(&self.overtaken));
            console::print(format_args!(
                "{name}: a newer release has overtaken {overtaken}, which never arrived whole; `gc --keep N` forgets them"
            ))?;
        }
        self.waiting.iter().try_for_each(Needs::print)
    }
}

impl Report {
    fn read(store: &Store) -> Result<Self> {
        let (chains, now) = (store.trusted_chains()?, SystemTime::now().into());
        let chain = &chains.own;
        let (Channels { sound, damaged }, mut gaps) = (store.channels()?, GapFinder::new(store));
        Ok(Self {
            fingerprint: chain.newest_digest(),
            site: chain.site(),
            root: chain.version(),
            teams: ChainReport::of_teams(&chains),
            blocks: store.controls()?.blocks,
            channels: sound.iter().map(|ledger| channel(&mut gaps, ledger, now)).collect(),
            damaged: damaged.into_iter().map(damage).collect(),
            disk: store.usage()?,
        })
    }

    fn print(&self) -> Result<()> {
        console::print(format_args!("fingerprint {}, root {}", self.fingerprint, self.root))?;
        self.teams.iter().try_for_each(ChainReport::print)?;
        let mut table = Table::new(["CHANNEL", "ACTIVE", "AGE", "SNAPSHOT", "EXPIRES", "KEPT"]);
        for ChannelReport { name, active, kept, retired, .. } in &self.channels {
            let cell = |show: fn(&Active) -> String| active.as_ref().map_or("-".into(), show);
            table.row([
                name.to_string(),
                if *retired { "retired".into() } else { cell(|active| active.sequence.to_string()) },
                cell(|active| {
                    let age = Duration::from_secs(active.age_seconds);
                    if active.dated_in_future { "unknown".into() } else { units::duration(age) }
                }),
                cell(|active| active.snapshot.short()),
                cell(|active| {
                    active.expires.map_or("never".into(), |time| {
                        format!("{time}{}", if active.expired { " (expired)" } else { "" })
                    })
                }),
                ranges(kept),
            ]);
        }
        if !self.channels.is_empty() {
            table.print()?;
        } else if self.damaged.is_empty() {
            console::print("nothing is imported yet")?;
        }
        self.channels.iter().try_for_each(ChannelReport::print_notes)?;
        for DamageReport { reason, hints, .. } in &self.damaged {
            console::print(reason)?;
            hints.iter().try_for_each(|hint| console::print(format_args!("  {hint}")))?;
        }
        for Block { target, reason, since } in &self.blocks {
            console::print(format_args!("blocked {target} at {since}: {reason}"))?;
        }
        let Usage { blobs, bytes, staged_bytes, free_bytes } = self.disk;
        let staged =
            if staged_bytes > 0 { format!(", {} in pieces", units::bytes(staged_bytes)) } else { String::new() };
        console::print(format_args!(
            "disk: {} in {}{staged}, {} free",
            units::bytes(bytes),
            units::count(blobs, "file"),
            units::bytes(free_bytes)
        ))
    }

    fn measure(&self, metrics: &mut Metrics) {
        let mut each = |name, help, value: fn(&ChannelReport) -> Option<u64>| {
            let samples = self.channels.iter().filter_map(|channel| Some((&channel.name, value(channel)?)));
            metrics.by("channel", name, help, samples);
        };
        each("active_sequence", "The active release, or 0.", |channel| {
            Some(channel.active.as_ref().map_or(0, |active| active.sequence.get()))
        });
        each("release_created_timestamp_seconds", "When the active release was made.", |channel| {
            Some(channel.active.as_ref()?.created.unix())
        });
        each("release_expires_timestamp_seconds", "When the active release expires.", |channel| {
            Some(channel.active.as_ref()?.expires?.unix())
        });
        each("kept_releases", "Complete releases.", |channel| Some(channel.kept.len() as u64));
        each("waiting_releases", "Incomplete releases.", |channel| Some(channel.waiting.len() as u64));
        each("overtaken_releases", "Incomplete releases that a newer one has overtaken.", |channel| {
            Some(channel.overtaken.len() as u64)
        });
        each("channel_retired", "Whether the operator has retired it.", |channel| Some(channel.retired.into()));
        each("channel_on_hold", "Whether only the operator activates its releases.", |channel| {
            Some(channel.on_hold.into())
        });
        let name = |damage: &DamageReport| damage.name.as_ref().map_or(damage.key.to_string(), Channel::to_string);
        let sound = self.channels.iter().map(|channel| (channel.name.to_string(), 0));
        let samples = sound.chain(self.damaged.iter().map(|damage| (name(damage), 1)));
        metrics.by("channel", "channel_damaged", "Whether its ledger cannot be read.", samples);
        metrics.one("root_version", "The newest trusted root.", self.root);
        metrics.one("blocks", "Packages and files that are blocked.", self.blocks.len());
        metrics.one("store_blobs", "Files in the store.", self.disk.blobs);
        metrics.one("store_bytes", "Their size, with staged pieces.", self.disk.bytes + self.disk.staged_bytes);
        metrics.one("store_free_bytes", "Free space on the store's file system.", self.disk.free_bytes);
    }

    /// Why some channels have no release that is known to be recent, or why there are none.
    fn late(&self, limit: Duration) -> Vec<String> {
        if self.damaged.is_empty() && self.channels.iter().all(|channel| channel.retired) {
            return vec![
                if self.channels.is_empty() { "nothing is imported" } else { "every channel is retired" }.into(),
            ];
        }
        self.channels.iter().filter_map(|channel| channel.staleness(limit)).collect()
    }

    fn check_age(&self, limit: Duration) -> Result<()> {
        let mut late = self.late(limit);
        late.extend(self.damaged.iter().map(|damage| damage.reason.clone()));
        if late.is_empty() {
            return Ok(());
        }
        let error = Error::failed(format!("not every channel has a release from the last {}", units::duration(limit)));
        Err(late
            .iter()
            .fold(error, Error::detail)
            .hint("check the link or the media, and that the connected side still builds")
            .hint("`retire CHANNEL` gives up a channel that is no longer wanted"))
    }
}

pub fn run(args: Args, dir: &Path) -> Result<Status> {
    let spool = args.spool.as_deref().map(link::read).transpose()?;
    let wants_store = spool.is_none() || args.max_age.is_some() || Store::exists(dir)?;
    let store = wants_store.then(|| Store::open_depot(dir)).transpose()?;
    let mut host = Host { store: store.as_ref().map(Report::read).transpose()?, spool, problems: None };
    host.problems = args.checking.check.then(|| check::problems(&host, store.as_ref(), &args)).transpose()?;
    if args.json {
        console::print_json(&host)?;
    } else if args.prometheus {
        let mut metrics = Metrics::default();
        if let Some(store) = &host.store {
            store.measure(&mut metrics);
        }
        if let Some(spool) = &host.spool {
            spool.measure(&mut metrics);
        }
        if let Some(problems) = &host.problems {
            let count = |cause: Cause| (cause, problems.iter().filter(|problem| problem.cause == cause).count());
            metrics.by("cause", "check_problems", "What `status --check` found.", Cause::ALL.map(count));
            metrics.one("check_timestamp_seconds", "When it looked.", Time::from(SystemTime::now()).unix());
        }
        metrics.print()?;
    } else {
        match &host.store {
            Some(store) => store.print()?,
            None => console::note(format_args!("{} is not a store, so this is the link alone", dir.display())),
        }
        host.spool.iter().try_for_each(LinkStatus::print)?;
    }
    if let Some(problems) = &host.problems {
        check::conclude(problems)?;
    } else if let (Some(store), Some(limit)) = (&host.store, args.max_age) {
        store.check_age(limit)?;
    }
    Ok(Status::Done)
}
