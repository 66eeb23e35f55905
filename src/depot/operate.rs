//! `activate`, `hold`, `forget`, `retire` and `gc`: the operator's control over which releases a channel keeps and serves.

use std::time::SystemTime;

use serde_json::json;

use super::state::Depot;
use crate::console::{self, Error, Result, Status, units};
use crate::format::{Channel, Reference, Release, ReleaseName};
use crate::store::{Event, Store, Writer, collect};
use crate::trust::{Exceptions, Ledger, State};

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

#[derive(clap::Args)]
pub struct ChannelArgs {
    /// The channel
    #[arg(value_name = "CHANNEL")]
    channel: Channel,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

/// Locks the store to change one channel, which is mended first if it is damaged.
fn open_channel(store: &Store, channel: &Channel, exceptions: Exceptions) -> Result<(Writer, Ledger)> {
    let mut depot = Depot::open(store, SystemTime::now().into())?;
    depot.exceptions = exceptions;
    depot.mend(channel)?;
    let ledger = depot.ledger(channel)?;
    Ok((depot.into_writer(), ledger))
}

fn make_active(ledger: &mut Ledger, release: &Release, store: &Store) -> Result<Event> {
    let name = release.name();
    if !store.is_whole(release.snapshot)? {
        return Err(
            Error::failed(format!("{name} has lost some of its files")).hint("`fsck` names them, and how to mend it")
        );
    }
    ledger.activate(release.sequence);
    Ok(Event::Activate { release: name, snapshot: release.snapshot.sha256, by_operator: true })
}

pub fn activate(args: ActivateArgs, store: &Store) -> Result<Status> {
    let (writer, mut ledger) = open_channel(store, &args.reference.channel, Exceptions::default())?;
    let newest = || ledger.in_state(State::Kept).next_back().map(|entry| entry.release.sequence);
    let release =
        store.kept_release(&Reference { sequence: args.reference.sequence.or_else(newest), ..args.reference })?.release;
    let name = release.name();
    let event = make_active(&mut ledger, &release, store)?;
    writer.save_shrinking_ledger(&ledger)?;
    writer.journal(&event);
    if let Some(expiry) = release.expired(SystemTime::now().into()) {
        console::warn(format_args!("{name} expired at {expiry}"));
    }
    if args.json {
        console::print_json(&json!({ "active": name }))
    } else {
        console::print(format_args!("{name} is active"))
    }?;
    if let Some(guard) = ledger.guard().filter(|guard| *guard > release.sequence && !ledger.on_hold) {
        console::note(format_args!("it stays active until a release above {guard} arrives"));
    }
    Ok(Status::Done)
}

pub fn hold(ChannelArgs { channel, json }: ChannelArgs, store: &Store) -> Result<Status> {
    let (writer, mut ledger) = open_channel(store, &channel, Exceptions::default())?;
    if ledger.next_sequence() == 1 {
        console::warn(format_args!("no release of {channel} has come yet; check its name"));
    }
    ledger.on_hold = true;
    writer.save_shrinking_ledger(&ledger)?;
    writer.journal(&Event::Hold { channel: channel.clone() });
    if json {
        console::print_json(&json!({ "on_hold": channel }))
    } else {
        console::print(format_args!("{channel} is on hold"))
    }?;
    console::note("its new releases are served only under their numbers, until `activate` or `unhold`");
    Ok(Status::Done)
}

pub fn unhold(ChannelArgs { channel, json }: ChannelArgs, store: &Store) -> Result<Status> {
    let (writer, mut ledger) = open_channel(store, &channel, Exceptions::default())?;
    if !ledger.on_hold {
        return Err(Error::bad_input(format!("{channel} is not on hold")).hint("`status` names the channels that are"));
    }
    let mut events = vec![Event::Unhold { channel: channel.clone() }];
    if let Some(release) = ledger.held_back(SystemTime::now().into()).cloned() {
        events.push(make_active(&mut ledger, &release, store)?);
    }
    ledger.on_hold = false;
    writer.save_shrinking_ledger(&ledger)?;
    writer.journal_all(&events);
    let active = ledger.active().map(|entry| entry.release.name());
    if json {
        console::print_json(&json!({ "off_hold": channel, "active": active }))
    } else {
        let active = active.map_or("no release".into(), |name| name.to_string());
        console::print(format_args!("{channel} is no longer on hold, and {active} is active"))
    }?;
    Ok(Status::Done)
}

pub fn forget(ForgetArgs { name, force, json }: ForgetArgs, store: &Store) -> Result<Status> {
    let (writer, mut ledger) = open_channel(store, &name.channel, Exceptions::default())?;
    if ledger.state(name.sequence).is_none() {
        return Err(Error::bad_input(format!("{name} is not a release in {}", store.dir().display()))
            .hint("`status` lists the releases"));
    }
    if force && ledger.active().is_some_and(|entry| entry.release.sequence == name.sequence) {
        ledger.withdraw();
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

pub fn retire(ChannelArgs { channel, json }: ChannelArgs, store: &Store) -> Result<Status> {
    if !store.channel_keys()?.contains(&Ledger::key(&channel)) {
        return Err(Error::bad_input(format!("{channel} is not a channel in {}", store.dir().display()))
            .hint("`status` lists the channels"));
    }
    // Even a channel that is beyond mending can be given up.
    let (writer, mut ledger) = open_channel(store, &channel, Exceptions { revive: true, ..Exceptions::default() })?;
    let forgotten = ledger.retire(SystemTime::now().into());
    writer.save_shrinking_ledger(&ledger)?;
    let mut events = vec![Event::Retire { channel: channel.clone() }];
    events.extend(forgotten.iter().cloned().map(|release| Event::Forget { release }));
    writer.journal_all(&events);
    if json {
        console::print_json(&json!({ "retired": channel, "forgotten": forgotten }))
    } else {
        console::print(format_args!("retired {channel}, and forgot {}", units::count(forgotten.len(), "release")))
    }?;
    console::note("it is served again only if a release that is made after now arrives");
    console::note("next: `sealift-depot gc` frees its space");
    Ok(Status::Done)
}

pub fn gc(options: &collect::Options, store: &Store) -> Result<Status> {
    // Opening journals what the newest root has dropped, before its files go.
    let writer = if options.dry_run { None } else { Some(Depot::open(store, SystemTime::now().into())?.into_writer()) };
    collect::run(store, writer.as_ref(), options, &collect::Extras::default()).map(|()| Status::Done)
}
