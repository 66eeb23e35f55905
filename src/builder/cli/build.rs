//! `sealift build`: from a manifest to the next release's bundles.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::diff;
use super::pack::Packing;
use super::shared::{KeysArg, ProjectArgs, make_snapshot, shown};
use crate::builder::release::keys::shortfall;
use crate::builder::release::outbox::Packed;
use crate::console::{self, Error, IoContext, Result, Status, units};
use crate::format::{Document, Release, ReleaseName, Sequence, Time};
use crate::os::{durable, interrupt};
use crate::store::{Event, Store, Writer};
use crate::trust::{Chain, Ledger, Namespace, Signed, State};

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
}

#[derive(Clone, Copy)]
enum Expiry {
    After(Duration),
    At(Time),
}

impl Expiry {
    fn parse(text: &str) -> Result<Self, String> {
        let at = Time::parse_typed(text).map(Self::At);
        at.or_else(|_| units::parse_duration(text).map(Self::After))
            .map_err(|_| "write it like 30d, 12h or 2027-01-31".into())
    }

    fn time(self, now: Time) -> Result<Time> {
        let time = match self {
            Self::After(span) => Time::from_unix(now.unix() + span.as_secs()),
            Self::At(time) => time,
        };
        if time <= now {
            Err(Error::bad_input(format!("`--expires` means {time}, which has already come")))
        } else {
            Ok(time)
        }
    }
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

fn record(writer: &Writer, mut ledger: Ledger, chain: &Chain, release: &Release, signed: &Signed) -> Result<()> {
    ledger.record_built(release, chain.version(), State::Kept)?.add_signatures(signed.signatures.iter().cloned());
    writer.save_ledger(&ledger)?;
    writer.journal(&Event::Build { release: release.name(), snapshot: release.snapshot.sha256 });
    let routes = units::count(writer.snapshot(release.snapshot)?.routes(), "path");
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

pub fn run(args: Args, store: &Store) -> Result<Status> {
    // Whatever can be wrong with the arguments is found before the fetching.
    let writer = store.lock()?;
    let project = args.project.open(store)?;
    let keys = args.keys.open();
    let chain = keys.chain_kept_in(&writer)?;
    let ledger = store.ledger(&project.channel)?;
    let name = ReleaseName { channel: project.channel.clone(), sequence: sequence(args.sequence, &ledger)? };
    args.packing.base(store, &name)?;
    args.expires.map(|expiry| expiry.time(SystemTime::now().into())).transpose()?;
    if ledger.next_sequence() == 1 && args.sequence.is_none() {
        console::note(format_args!(
            "starting the channel {} at release 1; if a depot already has it, use `--sequence N` or `sealift restore` first",
            name.channel
        ));
    }

    let snapshot = make_snapshot(&writer, &project, args.project.fetching, args.project.pinning())?;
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

    let earlier = ledger.in_state(State::Kept).rfind(|entry| entry.release.sequence < release.sequence);
    let earlier = earlier.map(|entry| entry.release.clone());

    // The number is used up only once the bundles are whole, and before any can be seen.
    let lacking = shortfall(role, &signed.signatures);
    if lacking == 0 {
        let staged = args.packing.stage(store, &chain, &chain.verify_release(signed.clone())?)?;
        let all_or_none = interrupt::defer();
        record(&writer, ledger, &chain, &release, &signed)?;
        let files = staged.publish()?;
        drop(all_or_none);
        diff::summarize(store, &release, earlier.as_ref());
        return args.packing.report_bundles(&release, &files);
    }
    let out = &args.packing.out;
    fs::create_dir_all(out).cannot("create", out)?;
    let all_or_none = interrupt::defer();
    record(&writer, ledger, &chain, &release, &signed)?;
    let path = out.join(format!("{name}.release.json"));
    durable::write(&path, &signed.bytes, durable::ORDINARY)?;
    drop(all_or_none);
    diff::summarize(store, &release, earlier.as_ref());
    console::note(format_args!("{name} needs {} before it can be packed", units::count(lacking, "more signature")));
    console::note(format_args!("each co-signer runs `sealift sign {name} --release {} --keys DIR`", shown(&path)));
    console::note(format_args!(
        "then: `sealift sign {name} --signature FILE`, and `sealift pack {name} {}`",
        args.packing.flags()
    ));
    args.packing.report(&release, &[Packed { path, size: signed.bytes.len() as u64 }])?;
    Ok(if args.unsigned { Status::Done } else { Status::Incomplete })
}
