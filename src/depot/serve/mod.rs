//! `serve`: answers GET and HEAD from the store's tables of routes.
//!
//! ```text
//! listen ─▶ connection ─▶ protocol ─▶ view ─▶ catalog (which snapshot) ─▶ lookup (which route) ─▶ respond ─▶ body
//! ```
//!
//! It takes no lock and writes nothing but its logs, and no request changes what another is answered.

mod base_url;
mod body;
mod buffers;
mod cache;
mod catalog;
mod connection;
mod entry;
mod faults;
mod file_stamp;
mod large;
mod listen;
mod lookup;
mod negotiate;
mod page_index;
mod protocol;
mod respond;
mod stand_in;
mod view;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

pub use base_url::BaseUrl;

use self::connection::{ConnectionLimiter, Limits};
use self::listen::{Listen, Socket};
use self::respond::ServerState;
use self::stand_in::{Authority, Origins};
use self::view::View;
use super::confine::{self, Policy};
use super::misses;
use crate::console::{self, Error, Result, Status, units};
use crate::format::Reference;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// IP:PORT or unix:PATH, with =REF to serve only that release there. Not needed under socket activation
    #[arg(long, value_name = "ADDR[=REF]")]
    listen: Vec<Listen>,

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

    /// Append what clients asked for and did not get to this file, for `misses` to rank
    #[arg(long, value_name = "FILE")]
    miss_log: Option<PathBuf>,

    /// Stop adding to the miss log at this size
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = units::parse_size, requires = "miss_log")]
    miss_log_size: u64,

    /// How many threads answer [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    #[command(flatten)]
    confinement: confine::Options,

    #[command(flatten)]
    limits: Limits,
}

fn cannot_start(cause: std::io::Error) -> Error {
    Error::failed(format!("cannot start the server: {cause}"))
}

/// An original URL names no channel, so each listener must.
fn open_authority(args: &Args, sockets: &[Socket]) -> Result<Authority> {
    match sockets.iter().find(|socket| socket.only.is_none()) {
        Some(Socket { name, .. }) => Err(Error::bad_input(format!("`--stand-in` needs one release to show on {name}"))
            .hint("add `--only REF`, or write each listener as `--listen ADDR=REF`")),
        None => Authority::open(args.stand_in_key.as_deref()),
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
    let sockets = listen::open(&args.listen, args.only.as_ref())?;
    let authority = if args.stand_in { Some(open_authority(&args, &sockets)?) } else { None };
    let misses = match &args.miss_log {
        Some(path) => Some(misses::Log::open(path, args.miss_log_size)?),
        None => None,
    };
    let limiter = Arc::new(ConnectionLimiter::new(args.limits));
    let threads = args.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);

    console::verbose(format_args!("answering on {}", units::count(threads, "thread")));
    let mut builder = if threads == 1 {
        tokio::runtime::Builder::new_current_thread()
    } else {
        tokio::runtime::Builder::new_multi_thread()
    };
    builder.worker_threads(threads).max_blocking_threads(64).enable_all();
    // Every socket and log is open, and there is still one thread.
    let policy = Policy::Serve { store: store.dir() };
    let runtime = args.confinement.confine_around(policy, || builder.build().map_err(cannot_start))?;

    for only in sockets.iter().filter_map(|socket| socket.only.as_ref()) {
        if let Err(error) = store.kept_release(only) {
            console::warn(format_args!("{error}; it is served once it is imported"));
        }
    }
    if args.stand_in {
        print_hosts_files(&sockets, &store, args.public_url.as_ref())?;
    }
    let shared = Arc::new(ServerState::new(store, args.public_url, authority, misses));
    let watched = shared.clone();
    std::thread::Builder::new().name("catalog".into()).spawn(move || watched.catalog.watch()).map_err(cannot_start)?;
    let outcome = runtime.block_on(serve(sockets, shared, limiter));
    runtime.shutdown_timeout(Duration::ZERO);
    outcome.map(|()| Status::Done)
}

async fn serve(sockets: Vec<Socket>, shared: Arc<ServerState>, limiter: Arc<ConnectionLimiter>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate()).map_err(cannot_start)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot_start)?;
    let mut accepting = tokio::task::JoinSet::new();
    for (index, Socket { listener, name, only }) in sockets.into_iter().enumerate() {
        console::note(format_args!(
            "listening on {name}{}",
            only.as_ref().map(|only| format!(" for {only} alone")).unwrap_or_default()
        ));
        let view = Arc::new(View { shared: shared.clone(), only, address: listener.address() });
        accepting.spawn(listener.register().map_err(cannot_start)?.accept_forever(index, view, limiter.clone()));
    }
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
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
