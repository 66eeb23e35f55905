//! `activate` and `forget`: the operator's say in which releases a channel serves.

use std::time::SystemTime;

use serde_json::json;

use super::import::Depot;
use crate::console::{self, Error, Result, Status};
use crate::format::{Reference, ReleaseName};
use crate::store::{Event, Store};
use crate::trust::State;

#[derive(clap::Args)]
pub struct ActivateArgs {
    /// CHANNEL for its newest complete release, or CHANNEL.SEQUENCE
    #[arg(value_name = "REF")]
    reference: Reference,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ForgetArgs {
    /// CHANNEL.SEQUENCE
    #[arg(value_name = "REF")]
    name: ReleaseName,

    /// Even if it is active, which leaves its channel serving nothing
    #[arg(long)]
    force: bool,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

pub fn activate(args: ActivateArgs, store: &Store) -> Result<Status> {
    // Opening drops whatever the newest root disowns, so that cannot be activated.
    let Depot { writer, .. } = Depot::open(store, SystemTime::now().into())?;
    let mut ledger = store.ledger(&args.reference.channel)?;
    let newest = || ledger.in_state(State::Kept).next_back().map(|entry| entry.release.sequence);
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
    if args.json {
        console::print_json(&json!({ "active": name }))
    } else {
        console::print(format_args!("{name} is active"))
    }?;
    if let Some(guard) = ledger.guard().filter(|guard| *guard > release.sequence) {
        console::note(format_args!("it stays active until a release above {guard} arrives"));
    }
    Ok(Status::Done)
}

pub fn forget(ForgetArgs { name, force, json }: ForgetArgs, store: &Store) -> Result<Status> {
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
    if json {
        console::print_json(&json!({ "forgotten": name }))
    } else {
        console::print(format_args!("forgot {name}"))
    }?;
    console::note("next: `sealift-depot gc` frees its space");
    Ok(Status::Done)
}
