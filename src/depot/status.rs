//! `status`: each channel's release and its age, what is waiting, and disk use.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::import::Needs;
use super::link_status::{self, LinkStatus};
use crate::console::{self, Error, Metrics, Result, Status, Table, units};
use crate::format::{Channel, Digest, Sequence, Time};
use crate::store::{Store, Usage};
use crate::trust::{Ledger, State};

#[derive(clap::Args)]
pub struct Args {
    /// Exit 1 if a channel's active release was made longer ago than this, or if nothing is served
    #[arg(long, value_name = "DURATION", value_parser = units::parse_duration)]
    max_age: Option<Duration>,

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
}

#[derive(Serialize)]
struct Report {
    fingerprint: Digest,
    site: Digest,
    root: u32,
    channels: Vec<ChannelReport>,
    disk: Usage,
}

#[derive(Serialize)]
struct ChannelReport {
    name: Channel,
    active: Option<Active>,
    guard: Option<Sequence>,
    kept: Vec<Sequence>,
    waiting: Vec<Needs>,
}

#[derive(Serialize)]
struct Active {
    sequence: Sequence,
    snapshot: Digest,
    created: Time,
    age_seconds: u64,
    expires: Option<Time>,
    expired: bool,
}

fn channel(store: &Store, ledger: &Ledger, now: Time) -> Result<ChannelReport> {
    Ok(ChannelReport {
        name: ledger.channel().clone(),
        active: ledger.active().map(|entry| &entry.release).map(|release| Active {
            sequence: release.sequence,
            snapshot: release.snapshot.sha256,
            created: release.created,
            age_seconds: now.since(release.created).as_secs(),
            expires: release.expires,
            expired: release.expired(now).is_some(),
        }),
        guard: ledger.guard(),
        kept: ledger.in_state(State::Kept).map(|entry| entry.release.sequence).collect(),
        waiting: ledger
            .in_state(State::Waiting)
            .map(|entry| Needs::of(store, ledger, entry, now))
            .collect::<Result<_>>()?,
    })
}

impl Report {
    fn read(store: &Store) -> Result<Self> {
        let (chain, now) = (store.trusted_chain()?, SystemTime::now().into());
        let channels = store.ledgers()?.iter().map(|ledger| channel(store, ledger, now)).collect::<Result<_>>()?;
        Ok(Self {
            fingerprint: chain.newest_digest(),
            site: chain.site(),
            root: chain.version(),
            channels,
            disk: store.usage()?,
        })
    }

    fn print(&self) -> Result<()> {
        console::print(format_args!("fingerprint {}, root {}", self.fingerprint, self.root))?;
        let mut table = Table::new(["CHANNEL", "ACTIVE", "AGE", "SNAPSHOT", "EXPIRES", "KEPT"]);
        for ChannelReport { name, active, kept, .. } in &self.channels {
            let cell = |show: fn(&Active) -> String| active.as_ref().map_or("-".into(), show);
            table.row([
                name.to_string(),
                cell(|active| active.sequence.to_string()),
                cell(|active| units::duration(Duration::from_secs(active.age_seconds))),
                cell(|active| active.snapshot.short()),
                cell(|active| {
                    active.expires.map_or("never".into(), |time| {
                        format!("{time}{}", if active.expired { " (expired)" } else { "" })
                    })
                }),
                units::ranges(&kept.iter().map(|sequence| sequence.get()).collect::<Vec<_>>()),
            ]);
        }
        if self.channels.is_empty() { console::print("nothing is imported yet") } else { table.print() }?;
        self.channels.iter().flat_map(|channel| &channel.waiting).try_for_each(Needs::print)?;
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
        metrics.one("root_version", "The newest trusted root.", self.root);
        metrics.one("store_blobs", "Files in the store.", self.disk.blobs);
        metrics.one("store_bytes", "Their size, with staged pieces.", self.disk.bytes + self.disk.staged_bytes);
        metrics.one("store_free_bytes", "Free space on the store's file system.", self.disk.free_bytes);
    }

    fn check_age(&self, limit: Duration) -> Result<()> {
        let late = self.channels.iter().filter_map(|ChannelReport { name, active, .. }| match active {
            Some(active) if active.age_seconds <= limit.as_secs() => None,
            Some(active) => Some(format!("{name}.{} was made at {}", active.sequence, active.created)),
            None => Some(format!("{name} has no active release")),
        });
        let late: Vec<_> = late.chain(self.channels.is_empty().then(|| "nothing is imported".into())).collect();
        if late.is_empty() {
            return Ok(());
        }
        let error = Error::failed(format!("not every channel has a release from the last {}", units::duration(limit)));
        Err(late
            .iter()
            .fold(error, Error::detail)
            .hint("check the link or the media, and that the connected side still builds"))
    }
}

pub fn run(args: Args, dir: &Path) -> Result<Status> {
    let spool = args.spool.as_deref().map(link_status::read).transpose()?;
    let wants_store = spool.is_none() || args.max_age.is_some() || Store::exists(dir)?;
    let store = wants_store.then(|| Report::read(&Store::open_depot(dir)?)).transpose()?;
    let host = Host { store, spool };
    if args.json {
        console::print_json(&host)?;
    } else if args.prometheus {
        let mut metrics = Metrics::default();
        host.store.iter().for_each(|store| store.measure(&mut metrics));
        host.spool.iter().for_each(|spool| spool.measure(&mut metrics));
        metrics.print()?;
    } else {
        match &host.store {
            Some(store) => store.print()?,
            None => console::note(format_args!("{} is not a store, so this is the link alone", dir.display())),
        }
        host.spool.iter().try_for_each(LinkStatus::print)?;
    }
    host.store.zip(args.max_age).map_or(Ok(()), |(store, limit)| store.check_age(limit)).map(|()| Status::Done)
}
