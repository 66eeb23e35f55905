//! `serve`: answers GET and HEAD from the store's tables of routes.
//!
//! ```text
//! listen ─▶ connection ─▶ protocol ─▶ view ─▶ catalog (which snapshot) ─▶ lookup (which route) ─▶ respond ─▶ body
//!                          (ticket)     └───▶ trace (what the logs say)
//! ```
//!
//! It takes no lock and writes nothing but its logs, and no request changes what another is answered.

mod admin;
mod base_url;
mod body;
mod buffers;
mod cache;
mod catalog;
mod connection;
mod counters;
mod entry;
mod faults;
mod file_stamp;
mod large;
mod listen;
mod lobby;
mod lookup;
mod negotiate;
mod own_responses;
mod page_index;
mod protocol;
mod proxies;
mod respond;
pub mod stand_in;
mod tls;
mod trace;
mod view;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::Mode;
use tokio::signal::unix::{SignalKind, signal};

pub use base_url::BaseUrl;

use self::admin::Admin;
use self::connection::{ConnectionLimiter, Limits};
use self::listen::{Address, Listen, Socket, Sockets, Taker};
use self::proxies::Proxies;
use self::respond::ServerState;
use self::stand_in::{Authority, Origins};
use self::view::View;
use super::confine::{self, Policy};
use super::logs::{self, Logs};
use super::ticket::TicketKey;
use crate::console::{self, Error, Result, Status, units};
use crate::format::Reference;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// IP:PORT or unix:PATH, with =REF to serve only that release there. Not needed under socket activation
    #[arg(long, value_name = "ADDR[=REF]")]
    listen: Vec<Listen>,

    /// Answer /healthz and /metrics here, where no sandbox may reach
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<Address>,

    /// Serve only this channel's active release, or this one release
    #[arg(long, value_name = "REF")]
    only: Option<Reference>,

    /// The address to put in documents, instead of each request's Host
    #[arg(long, value_name = "URL", env = "SEALIFT_PUBLIC_URL")]
    public_url: Option<BaseUrl>,

    /// Also answer for the release's original URLs, as a proxy that forwards nothing. Prints a hosts file
    #[arg(long)]
    stand_in: bool,

    /// Keep the stand-in's certificate authority in this file, which is made if absent [default: a new one each start]
    #[arg(long, value_name = "FILE", requires = "stand_in")]
    stand_in_key: Option<PathBuf>,

    /// Accept the tickets of this key, which is made if absent. A listener with no view then answers only their holders
    #[arg(long, value_name = "FILE")]
    ticket_key: Option<PathBuf>,

    /// The permissions of Unix sockets, such as 666. Connecting takes the right to write [default: by the umask]
    #[arg(long, value_name = "OCTAL", value_parser = listen::parse_mode)]
    socket_mode: Option<Mode>,

    /// How many threads answer [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    #[command(flatten)]
    proxies: Proxies,

    #[command(flatten)]
    confinement: confine::Options,

    #[command(flatten)]
    tls: tls::Options,

    #[command(flatten)]
    logs: logs::Options,

    #[command(flatten)]
    limits: Limits,
}

fn cannot_start(cause: std::io::Error) -> Error {
    Error::failed(format!("cannot start the server: {cause}"))
}

/// An original URL names no channel, so each listener or ticket must.
fn open_authority(args: &Args, sockets: &[Socket]) -> Result<Authority> {
    match sockets.iter().find(|socket| socket.only.is_none() && args.ticket_key.is_none()) {
        Some(Socket { name, .. }) => Err(Error::bad_input(format!("`--stand-in` needs one release to show on {name}"))
            .hint("add `--only REF` or `--ticket-key FILE`, or write each listener as `--listen ADDR=REF`")),
        None => stand_in::open_authority(args.stand_in_key.as_deref()),
    }
}

/// Prints one hosts file for each release and address. Listeners on ports 80 and 443 of one address share theirs.
fn print_hosts_files(sockets: &[Socket], store: &Store, public_url: Option<&BaseUrl>) -> Result<()> {
    let mut printed = Vec::new();
    for Socket { listener, only, .. } in sockets {
        let Some(kept) = only.as_ref().and_then(|only| store.kept_release(only).ok()) else { continue };
        let origins = Origins::new(&store.snapshot(kept.release.snapshot)?.origins);
        let file = stand_in::hosts_file(&origins, public_url, listener.address());
        if !printed.contains(&file) {
            console::print_raw(file.as_bytes())?;
            printed.push(file);
        }
    }
    Ok(())
}

pub fn run(args: Args, store: Store) -> Result<Status> {
    let sockets = listen::open(&args)?;
    let authority = if args.stand_in { Some(open_authority(&args, &sockets.sandboxes)?) } else { None };
    let ticket_key = args.ticket_key.as_deref().map(TicketKey::open).transpose()?;
    let logs = Logs::open(&args.logs, &args.confinement)?;
    let limiter = Arc::new(ConnectionLimiter::new(args.limits, args.proxies));
    let threads = args.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);

    console::verbose(format_args!("answering on {}", units::count(threads, "thread")));
    let mut builder = if threads == 1 {
        tokio::runtime::Builder::new_current_thread()
    } else {
        tokio::runtime::Builder::new_multi_thread()
    };
    builder.worker_threads(threads).max_blocking_threads(64).enable_all();
    // Every socket and log is open, and there is still one thread.
    let policy = Policy::Serve { store: store.dir(), log_opener: logs.opener_socket() };
    let runtime = args.confinement.confine_around(policy, || builder.build().map_err(cannot_start))?;

    for only in sockets.sandboxes.iter().filter_map(|socket| socket.only.as_ref()) {
        if let Err(error) = store.kept_release(only) {
            console::warn(format_args!("{error}; it is served once it is imported"));
        }
    }
    if args.stand_in {
        print_hosts_files(&sockets.sandboxes, &store, args.public_url.as_ref())?;
    }
    let shared = Arc::new(ServerState::new(store, args.public_url, authority, ticket_key, logs));
    let watched = shared.clone();
    std::thread::Builder::new().name("catalog".into()).spawn(move || watched.catalog.watch()).map_err(cannot_start)?;
    let outcome = runtime.block_on(serve(sockets, shared.clone(), limiter));
    runtime.shutdown_timeout(Duration::ZERO);
    shared.logs.flush_all();
    outcome.map(|()| Status::Done)
}

async fn serve(sockets: Sockets, shared: Arc<ServerState>, limiter: Arc<ConnectionLimiter>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate()).map_err(cannot_start)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot_start)?;
    let mut hang_up = signal(SignalKind::hangup()).map_err(cannot_start)?;
    let mut accepting = tokio::task::JoinSet::new();
    for listener in sockets.admin {
        console::note(format_args!("health and metrics are at {}", listener.name()));
        let taker = Taker::Admin(Admin::new(shared.clone(), limiter.clone()));
        accepting.spawn(listener.register().map_err(cannot_start)?.accept_forever(taker));
    }
    for (index, Socket { listener, name, only, tls }) in sockets.sandboxes.into_iter().enumerate() {
        let view = Arc::new(View::new(shared.clone(), only, listener.address(), tls));
        let whom = match &view.only {
            Some(only) => format!(" for {only} alone"),
            None if view.needs_ticket() => " for ticket holders".into(),
            None => String::new(),
        };
        console::note(format_args!("listening on {name}{whom}"));
        let taker = Taker::Sandboxes { index, view, limiter: limiter.clone() };
        accepting.spawn(listener.register().map_err(cannot_start)?.accept_forever(taker));
    }
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hang_up.recv() => {
                let shared = shared.clone();
                tokio::task::spawn_blocking(move || shared.logs.reopen());
            }
        }
    }
    accepting.shutdown().await;
    console::note(format_args!("stopping: finishing what {} asked for", units::count(limiter.open(), "connection")));
    tokio::select! {
        () = limiter.drain() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}
