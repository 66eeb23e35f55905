//! `report`: what one run was shown, what it downloaded, and what it went without.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

use super::line::{self, Line, Outcome, Wanted};
use crate::console::{self, Error, Result, Status, Table, units};
use crate::depot::recall::Target;
use crate::format::{Channel, Digest};
use crate::review::{Name, identity};

#[derive(clap::Args)]
pub struct Args {
    /// What `serve --access-log` wrote, with the files that it was rotated to
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// The run name of a ticket, or the address of a client that had none [default: each of them]
    #[arg(long, value_name = "NAME")]
    run: Option<String>,

    /// List only the runs that downloaded this package or file
    #[arg(long, value_name = "PURL|sha256:DIGEST", conflicts_with = "run")]
    package: Option<Target>,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    NotFound,
    /// The versions that are here may not have been the one that the client needed.
    UnusedIndex,
    /// The client wanted another port or protocol, or did not trust the certificate.
    UnusedName,
    Refused,
    Blocked,
    Fault,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::NotFound => "not-found",
            Self::UnusedIndex => "unused-index",
            Self::UnusedName => "unused-name",
            Self::Refused => "refused",
            Self::Blocked => "blocked",
            Self::Fault => "fault",
        }
    }
}

/// The lines of one run so far.
#[derive(Default)]
struct Tally {
    requests: u64,
    snapshots: BTreeSet<(Option<Channel>, Digest)>,
    downloads: BTreeMap<String, u64>,
    /// Indexes and names are here until the end shows whether they were used.
    misses: BTreeMap<(Kind, Wanted), u64>,
    hosts_asked: BTreeSet<String>,
    is_cut: bool,
}

#[derive(Serialize)]
struct Report {
    run: String,
    /// `None` if it was shown none, or more than one.
    snapshot: Option<Digest>,
    snapshots: Vec<Shown>,
    requests: u64,
    /// Whether the log has every line of it.
    complete: bool,
    downloads: Vec<Download>,
    misses: Vec<Miss>,
}

#[derive(Serialize)]
struct Shown {
    channel: Option<Channel>,
    snapshot: Digest,
}

#[derive(Serialize)]
struct Download {
    package: String,
    bytes: u64,
}

#[derive(Serialize)]
struct Miss {
    kind: &'static str,
    package: Option<String>,
    path: Option<String>,
    url: Option<String>,
    method: Option<String>,
    requests: u64,
    #[serde(skip)]
    shown: String,
}

fn host_of(url: &str) -> &str {
    url.split('/').nth(2).unwrap_or_default()
}

/// An index's path spells a name its own way, with other cases and marks than the purl of a file.
fn folded(purl: &str) -> String {
    let [ecosystem, name, _] = Name::of(purl).decoded();
    let letters: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
    format!("{ecosystem}/{}", letters.to_ascii_lowercase())
}

impl Tally {
    fn add(&mut self, Line { outcome, snapshot, bytes, status, wanted, .. }: Line) {
        self.snapshots.extend(snapshot.map(|snapshot| (wanted.channel.clone(), snapshot)));
        if !matches!(outcome, Outcome::Lookup | Outcome::Cut) {
            self.requests += u64::from(status.is_some());
            self.hosts_asked
                .extend(wanted.url.as_deref().and_then(|url| host_of(url).split(':').next()).map(Into::into));
        }
        let kind = match outcome {
            Outcome::Miss => Kind::NotFound,
            Outcome::Index => Kind::UnusedIndex,
            Outcome::Lookup => Kind::UnusedName,
            Outcome::Refused => Kind::Refused,
            Outcome::Blocked => Kind::Blocked,
            Outcome::Fault => Kind::Fault,
            Outcome::Download => {
                let package = identity(wanted.package.as_deref().unwrap_or_default());
                let total = self.downloads.entry(package.into()).or_default();
                *total = total.saturating_add(bytes.unwrap_or(0));
                return;
            }
            Outcome::Cut => {
                self.is_cut = true;
                return;
            }
            Outcome::Probe | Outcome::Other => return,
        };
        *self.misses.entry((kind, wanted)).or_default() += 1;
    }

    fn report(self, run: String, is_log_whole: bool) -> Report {
        let downloaded: BTreeSet<_> = self.downloads.keys().map(|purl| folded(purl)).collect();
        // An index of many packages has a purl with no name, which any download of its type starts with.
        let is_downloaded = |purl: &str| match folded(purl) {
            any if any.ends_with('/') => downloaded.iter().any(|one| one.starts_with(&any)),
            one => downloaded.contains(&one),
        };
        let was_used = |(kind, wanted): &(Kind, Wanted)| match kind {
            Kind::UnusedIndex => wanted.package.as_deref().is_some_and(is_downloaded),
            Kind::UnusedName => wanted.url.as_deref().is_some_and(|url| self.hosts_asked.contains(host_of(url))),
            _ => false,
        };
        let misses = self.misses.into_iter().filter(|(miss, _)| !was_used(miss)).map(|((kind, wanted), requests)| {
            let (shown, Wanted { package, path, url, method, .. }) = (wanted.shown(), wanted);
            Miss { kind: kind.name(), package, path, url, method, requests, shown }
        });
        let ids: BTreeSet<_> = self.snapshots.iter().map(|(_, id)| *id).collect();
        Report {
            run,
            snapshot: ids.first().copied().filter(|_| ids.len() == 1),
            requests: self.requests,
            complete: is_log_whole && !self.is_cut,
            misses: misses.collect(),
            snapshots: self.snapshots.into_iter().map(|(channel, snapshot)| Shown { channel, snapshot }).collect(),
            downloads: self.downloads.into_iter().map(|(package, bytes)| Download { package, bytes }).collect(),
        }
    }
}

impl Report {
    fn print(&self) -> Result<()> {
        console::print(format_args!("run {}: {}", self.run, units::count(self.requests, "request")))?;
        for Shown { channel, snapshot } in &self.snapshots {
            let of = channel.as_ref().map(|channel| format!(" of {channel}")).unwrap_or_default();
            console::print(format_args!("snapshot {snapshot}{of}"))?;
        }
        let mut table = Table::new(["OUTCOME", "WHAT", "AMOUNT"]);
        for Download { package, bytes } in &self.downloads {
            table.row(["downloaded".into(), package.clone(), units::bytes(*bytes)]);
        }
        for Miss { kind, shown, requests, .. } in &self.misses {
            table.row([(*kind).into(), shown.clone(), units::count(*requests, "request")]);
        }
        table.print()
    }
}

pub fn run(args: Args) -> Result<Status> {
    if let Some(target) = &args.package {
        return super::downloaders::run(&args.files, target, args.json);
    }
    let mut tallies: BTreeMap<String, Tally> = BTreeMap::new();
    let (mut is_full, mut damaged) = (false, 0);
    for path in &args.files {
        let mut only_misses = None;
        damaged += line::read(path, "an access log", "--access-log", |line| {
            *only_misses.get_or_insert(true) &= line.outcome == Outcome::Miss;
            let run = line.run.as_ref().unwrap_or(&line.client);
            if run.is_empty() {
                is_full = true;
            } else if args.run.as_ref().is_none_or(|wanted| wanted == run) {
                tallies.entry(run.clone()).or_default().add(line);
            }
        })?;
        if only_misses == Some(true) {
            console::warn(format_args!("{} has only misses; a miss log shows no downloads", path.display()));
        }
    }
    let is_whole = !is_full && damaged == 0;
    let reports: Vec<_> = tallies.into_iter().map(|(run, tally)| tally.report(run, is_whole)).collect();
    match (&args.run, reports.first()) {
        (Some(run), None) => {
            let error = Error::failed(format!("the log has no request of the run `{run}`"));
            return Err(error.hint(if is_full {
                "the log was full for a time; raise `--access-log-size`, or rotate it more often"
            } else {
                "check the name, and that the relay started; without `--run`, every run is shown"
            }));
        }
        (Some(_), Some(only)) if args.json => console::print_json(only)?,
        _ if args.json => console::print_json(&serde_json::json!({ "runs": reports }))?,
        (None, None) => console::note("no requests"),
        _ => reports.iter().try_for_each(Report::print)?,
    }
    if is_whole && reports.iter().all(|report| report.complete) {
        return Ok(Status::Done);
    }
    console::warn("the log has lost lines, because it was full or damaged, or a run had used its share of it");
    Ok(Status::Incomplete)
}
