//! `sealift build`: from manifests to the bundles of each one's next release.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::diff::{self, Since};
use super::earlier;
use super::pack::{Packing, Report};
use super::shared::{KeysArg, ProjectArgs, make_snapshot, shown};
use crate::builder::pipeline::open_project;
use crate::builder::project::Project;
use crate::builder::release::keys::{Keys, shortfall};
use crate::builder::release::outbox::Packed;
use crate::bundle::Sent;
use crate::console::{self, Error, Expiry, IoContext, Result, Status, units};
use crate::format::{Document, Release, ReleaseName, Sequence, Snapshot};
use crate::os::{durable, interrupt};
use crate::parallel;
use crate::store::{Event, Store, Writer};
use crate::trust::{Chain, Entry, Ledger, Namespace, Signed, State};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    keys: KeysArg,

    /// Sign with this OpenSSH key file instead of the folder's; a .pub file means ssh-agent
    #[arg(long, value_name = "FILE")]
    key: Vec<PathBuf>,

    /// Write the release for others to sign, and no bundle yet
    #[arg(long, conflicts_with = "key")]
    unsigned: bool,

    /// Give the release this number instead of the next
    #[arg(long, value_name = "N")]
    sequence: Option<Sequence>,

    /// When depots stop accepting it: a duration such as 30d, or a date
    #[arg(long, value_name = "WHEN", value_parser = Expiry::parse)]
    expires: Option<Expiry>,

    #[command(flatten)]
    packing: Packing,

    #[command(flatten)]
    project: ProjectArgs,

    /// More manifests. Each channel's bundles then leave out what those before it carry
    #[arg(value_name = "MANIFEST")]
    more: Vec<PathBuf>,
}

fn sequence(asked: Option<Sequence>, ledger: &Ledger) -> Result<Sequence> {
    let next = ledger.next_sequence();
    if let Some(asked) = asked.filter(|asked| asked.get() < next && ledger.get(*asked).is_none()) {
        console::warn(format_args!("a depot that has release {} will refuse release {asked} as a rollback", next - 1));
    }
    Ok(asked.map_or_else(|| next.try_into(), Ok)?)
}

/// The release to sign. Running one `--sequence N` again gives the same release, not a rival.
fn choose(new: Release, ledger: &Ledger) -> Result<(Release, Signed)> {
    match ledger.get(new.sequence) {
        Some(earlier) if (earlier.release.snapshot, earlier.release.site) == (new.snapshot, new.site) => {
            console::note(format_args!(
                "{} was already built with this snapshot; it is packed again, as it was",
                new.name()
            ));
            Ok((earlier.release.clone(), earlier.signed()?))
        }
        Some(_) => Err(Error::bad_input(format!("{} was already built, with other contents or keys", new.name()))
            .hint("leave out `--sequence`, to take the next number")),
        None => Ok((new.clone(), Signed { bytes: new.encode()?, signatures: Vec::new() })),
    }
}

fn record(
    writer: &Writer,
    mut ledger: Ledger,
    chain: &Chain,
    release: &Release,
    snapshot: &Snapshot,
    signed: &Signed,
    state: State,
) -> Result<()> {
    ledger.record_built(release, chain.version(), state)?.add_signatures(signed.signatures.iter().cloned());
    writer.save_ledger(&ledger)?;
    writer.journal(&Event::Build { release: release.name(), snapshot: release.snapshot.sha256 });
    let routes = units::count(snapshot.routes(), "path");
    let earlier = ledger.entries().rfind(|entry| entry.release.sequence < release.sequence);
    let change = match earlier.map(|entry| &entry.release) {
        Some(earlier) if earlier.snapshot == release.snapshot => {
            format!(", unchanged since release {}", earlier.sequence)
        }
        _ => String::new(),
    };
    console::note(format_args!("built {}: snapshot {}, {routes}{change}", release.name(), release.snapshot.sha256));
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Built {
    Packed,
    NeedsSignatures,
}

/// What the channels of one command share.
struct Builder<'a> {
    args: &'a Args,
    store: &'a Store,
    writer: Writer,
    keys: Keys,
    chain: Chain,
    sent: Sent,
}

impl Built {
    fn status(self, args: &Args) -> Status {
        if self == Self::Packed || args.unsigned { Status::Done } else { Status::Incomplete }
    }
}

pub fn run(args: Args, store: &Store) -> Result<Status> {
    // Whatever can be wrong with the arguments is found before the fetching.
    let writer = store.lock()?;
    let first = args.project.open(store)?;
    let keys = args.keys.open();
    let chain = keys.chain_kept_in(&writer)?;
    args.expires.map(|expiry| expiry.time(SystemTime::now().into())).transpose()?;
    let mut builder = Builder { args: &args, store, writer, keys, chain, sent: Sent::default() };
    if !args.more.is_empty() {
        return build_each(builder);
    }
    let name = builder.name_of(&first)?;
    let (report, built) = build(&mut builder, &first, name)?;
    args.packing.show(&report)?;
    if built == Built::Packed {
        args.packing.note_next_step();
    }
    Ok(built.status(&args))
}

/// One channel that fails stops no other.
fn build_each(mut builder: Builder<'_>) -> Result<Status> {
    let (args, store) = (builder.args, builder.store);
    let mut named: Vec<(&Path, ReleaseName)> = Vec::new();
    let mut manifest_of = HashMap::new();
    for path in std::iter::once(&args.project.manifest).chain(&args.more) {
        let name = open_project(path, store).and_then(|project| builder.name_of(&project));
        let name = name.map_err(|error| error.context(path.display()))?;
        if let Some(other) = manifest_of.insert(name.channel.clone(), path) {
            let (path, other) = (path.display(), other.display());
            return Err(Error::bad_input(format!("{other} and {path} both name the channel {}", name.channel)));
        }
        named.push((path, name));
    }
    let (mut status, mut reports, mut failed, mut packed) = (Status::Done, Vec::new(), Vec::new(), 0);
    for (path, name) in named {
        match open_project(path, store).and_then(|project| build(&mut builder, &project, name)) {
            Ok((report, built)) => {
                status = status.worst(built.status(args));
                packed += usize::from(built == Built::Packed);
                if !args.packing.json {
                    report.print_paths()?;
                }
                reports.push(report);
            }
            Err(error) => {
                status = status.worst(error.status());
                console::report(&error.context(path.display()));
                failed.push(path.to_string_lossy());
            }
        }
    }
    if args.packing.json {
        console::print_json(&serde_json::json!({ "releases": reports, "failed": failed }))?;
    }
    if !failed.is_empty() {
        console::warn(format_args!("{} failed: {}", units::count(failed.len(), "manifest"), failed.join(", ")));
    }
    if packed > 0 {
        console::note("these bundles share their files, so they must all cross");
        args.packing.note_next_step();
    }
    Ok(status)
}

impl Builder<'_> {
    /// The release that is to be built. Its bases count as sent from here on.
    fn name_of(&mut self, project: &Project) -> Result<ReleaseName> {
        let sequence = sequence(self.args.sequence, &self.store.ledger(&project.channel)?)?;
        let name = ReleaseName { channel: project.channel.clone(), sequence };
        self.args.packing.add_bases(self.store, &name, &mut self.sent)?;
        Ok(name)
    }
}

fn build(builder: &mut Builder<'_>, project: &Project, name: ReleaseName) -> Result<(Report, Built)> {
    let Builder { args, store, writer, keys, chain, sent } = builder;
    let ledger = store.ledger(&name.channel)?;
    if ledger.next_sequence() == 1 && args.sequence.is_none() {
        console::note(format_args!(
            "starting the channel {} at release 1; if a depot already has it, use `--sequence N` or `sealift restore` first",
            name.channel
        ));
    }

    let base = Packing::base(store, sent)?;
    let is_listed =
        |entry: &&Entry| entry.state == State::Kept || sent.partial_bases().any(|base| base == entry.release.snapshot);
    let earlier = ledger.entries().filter(is_listed).rfind(|entry| entry.release.sequence < name.sequence);
    let make = || make_snapshot(writer, project, args.project.fetching, args.project.pinning(), Some(&keys.dir), &base);
    let (snapshot, earlier, sketches) = earlier::read_beside(store, earlier.map(|entry| entry.release.clone()), make);
    let snapshot = snapshot?;
    sent.sketches = sketches;
    // Over a base of which only the index is here, the release is whole only in the depot.
    let state = if base.snapshots.is_empty() || store.is_whole(snapshot)? { State::Kept } else { State::Waiting };
    drop(base);
    let created = SystemTime::now().into();
    let expires = args.expires.map(|expiry| expiry.time(created)).transpose()?;
    let ReleaseName { channel, sequence } = name.clone();
    let (release, mut signed) =
        choose(Release { site: chain.site(), channel, sequence, created, expires, snapshot }, &ledger)?;
    let role = &chain.newest().release;
    if !args.unsigned {
        keys.sign(&args.key, Namespace::Release, &[role], &mut signed)?;
        if signed.signatures.is_empty() {
            console::warn(format_args!(
                "no key in {} could sign it; if yours is elsewhere, run `sealift sign {name} --keys {} --key FILE`",
                keys.private_dir().display(),
                shown(&keys.dir)
            ));
        }
    }

    let (table, earlier) = (store.snapshot(snapshot)?, earlier.filter(|earlier| earlier.release.snapshot != snapshot));
    let compare = || earlier.map(|earlier| Since::new(store, &table, earlier, &sent.sketches));

    // The number is used up only once the bundles are whole, and before any can be seen.
    let lacking = shortfall(role, &signed.signatures);
    if lacking == 0 {
        let verified = chain.verify_release(signed.clone())?;
        let (staged, since) = parallel::join(|| args.packing.stage(store, chain, &verified, sent), compare);
        let (pack, staged) = staged?;
        let all_or_none = interrupt::defer();
        record(writer, ledger, chain, &release, &table, &signed, state)?;
        let files = staged.publish()?;
        drop(all_or_none);
        diff::summarize(store, &release, &table, since, !project.keep.is_zero());
        let report = args.packing.conclude(store, chain, &verified, &pack, Report::new(&release, sent, files))?;
        sent.add_pack(&pack);
        return Ok((report, Built::Packed));
    }
    let out = &args.packing.out;
    fs::create_dir_all(out).cannot("create", out)?;
    let all_or_none = interrupt::defer();
    record(writer, ledger, chain, &release, &table, &signed, state)?;
    let path = out.join(format!("{name}.release.json"));
    durable::write(&path, &signed.bytes, durable::ORDINARY)?;
    drop(all_or_none);
    diff::summarize(store, &release, &table, compare(), !project.keep.is_zero());
    console::note(format_args!("{name} needs {} before it can be packed", units::count(lacking, "more signature")));
    console::note(format_args!("each co-signer runs `sealift sign {name} --release {} --keys DIR`", shown(&path)));
    console::note(format_args!(
        "then: `sealift sign {name} --signature FILE`, and `sealift pack {name} {}`",
        args.packing.flags()
    ));
    Ok((Report::new(&release, sent, vec![Packed { path, size: signed.bytes.len() as u64 }]), Built::NeedsSignatures))
}
