//! The operator's short commands: `init`, `activate`, `forget` and `setup`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::json;

use super::import::Depot;
use super::serve::BaseUrl;
use crate::console::{self, Error, Result, Status};
use crate::format::{Reference, ReleaseName, page};
use crate::store::{Event, Store, roots};

#[derive(clap::Args)]
pub struct InitArgs {
    /// The `trust` folder that `sealift build --with-trust` wrote, or a copy of the keys' own
    #[arg(long, value_name = "DIR")]
    trust: PathBuf,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ReleaseArgs {
    /// CHANNEL.SEQUENCE; for `activate`, a bare CHANNEL means its newest complete release
    #[arg(value_name = "REF")]
    reference: Reference,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ForgetArgs {
    #[command(flatten)]
    release: ReleaseArgs,

    /// Even if it is active, which leaves its channel serving nothing
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct SetupArgs {
    /// CHANNEL to follow its active release, or CHANNEL.SEQUENCE
    #[arg(value_name = "REF")]
    reference: Reference,

    /// The depot's address as sandboxes reach it
    #[arg(long, value_name = "URL", env = "SEALIFT_PUBLIC_URL")]
    public_url: Option<BaseUrl>,
}

pub fn init(args: InitArgs, dir: &Path) -> Result<Status> {
    let chain = roots::read_chain(&args.trust)?.ok_or_else(|| {
        Error::bad_input(format!("{} is not a trust folder: it has no 1/root.json", args.trust.display()))
            .hint("name the `trust` folder that `sealift build --with-trust` writes, or a copy of the one in the keys folder; `private` must not cross")
    })?;
    let store = Store::create_depot(dir, &chain)?;
    // A store that exists may learn newer roots this way too.
    let mut depot = Depot::open(&store, SystemTime::now().into())?;
    depot.trust(&depot.chain.merged(&chain)?)?;
    depot.writer.journal(&Event::Init { site: chain.site() });
    if args.json {
        console::print_json(
            &json!({ "fingerprint": depot.chain.newest_digest(), "site": chain.site(), "root": depot.chain.version() }),
        )?;
    } else {
        console::print(format_args!("fingerprint {}, root {}", depot.chain.newest_digest(), depot.chain.version()))?;
    }
    console::note("compare that with `sealift trust show` on the connected side, by another path than the media");
    console::note("next: `sealift-depot import PATH`");
    Ok(Status::Done)
}

pub fn activate(args: ReleaseArgs, store: &Store) -> Result<Status> {
    // Opening drops whatever the newest root disowns, so that cannot be activated.
    let Depot { writer, .. } = Depot::open(store, SystemTime::now().into())?;
    let mut ledger = store.ledger(&args.reference.channel)?;
    let newest = || ledger.in_state(crate::trust::State::Kept).next_back().map(|entry| entry.release.sequence);
    let release =
        store.kept_release(&Reference { sequence: args.reference.sequence.or_else(newest), ..args.reference })?.release;
    let name = release.name();
    if !store.gap(release.snapshot, None)?.is_closed() {
        return Err(
            Error::failed(format!("{name} has lost some of its files")).hint("`fsck` names them, and how to mend it")
        );
    }
    ledger.activate(release.sequence);
    writer.save_shrinking_ledger(&ledger)?;
    writer.journal(&Event::Activate { release: name.clone(), snapshot: release.snapshot.sha256, by_operator: true });
    if let Some(expiry) = release.expired(SystemTime::now().into()) {
        console::warn(format_args!("{name} expired at {expiry}"));
    }
    if let Some(guard) = ledger.guard().filter(|guard| *guard > release.sequence) {
        console::note(format_args!("it stays active until a release above {guard} arrives"));
    }
    if args.json {
        console::print_json(&json!({ "active": name }))
    } else {
        console::print(format_args!("{name} is active"))
    }?;
    Ok(Status::Done)
}

pub fn forget(ForgetArgs { release: args, force }: ForgetArgs, store: &Store) -> Result<Status> {
    let name: ReleaseName = args.reference.to_string().parse().map_err(Error::bad_input)?;
    let writer = store.lock()?;
    let mut ledger = store.ledger(&name.channel)?;
    if ledger.get(name.sequence).is_none() {
        return Err(Error::bad_input(format!("{name} is not a release in {}", store.dir().display()))
            .hint("`status` lists the releases"));
    }
    if force && ledger.active().is_some_and(|entry| entry.release.sequence == name.sequence) {
        ledger.deactivate();
    }
    if !ledger.forget(name.sequence) {
        return Err(Error::bad_input(format!("{name} is active, so it cannot be forgotten"))
            .hint("`activate` another release first, or take the channel out of service with `--force`"));
    }
    writer.save_shrinking_ledger(&ledger)?;
    writer.journal(&Event::Forget { release: name.clone() });
    if args.json {
        console::print_json(&json!({ "forgotten": name }))
    } else {
        console::print(format_args!("forgot {name}"))
    }?;
    console::note("next: `sealift-depot gc` frees its space");
    Ok(Status::Done)
}

pub fn setup(args: SetupArgs, store: &Store) -> Result<Status> {
    const SCRIPT: &str = "setup.sh";

    let snapshot = store.snapshot(store.kept_release(&args.reference)?.release.snapshot)?;
    let listing = snapshot.page_for(SCRIPT).map(|listed| store.read_blob(listed.blob)).transpose()?.unwrap_or_default();
    let route =
        page::find(&listing, SCRIPT)?.ok_or_else(|| Error::failed(format!("{} has no {SCRIPT}", args.reference)))?;
    let base = args.public_url.unwrap_or_else(|| {
        console::note("assuming that sandboxes reach this depot as http://depot; `--public-url` says otherwise");
        BaseUrl::usual()
    });
    let (template, mut script, mut done) = (store.read_blob(route.content.blob)?, Vec::new(), 0);
    for insertion in &route.content.insert {
        script.extend_from_slice(&template[done..insertion.at as usize]);
        script.extend_from_slice(base.of(&args.reference.to_string(), &insertion.prefix).as_bytes());
        done = insertion.at as usize;
    }
    script.extend_from_slice(&template[done..]);
    console::print_raw(&script).map(|()| Status::Done)
}
