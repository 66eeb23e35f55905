//! Bounds on connections, so that one client cannot starve the rest: how many, how large a
//! request's head is, and how long a client may keep the server waiting.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::watch;
use tokio::time::Sleep;

use super::counters;
use super::faults::{Limit, Refusals};
use super::lobby::Lobby;
use super::protocol::Session;
use super::proxies::Proxies;
use super::view::View;
use crate::console::{self, Metrics, units};
use crate::depot::ticket::RunName;

pub const BUSY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
/// Up to this size, joining a head and its body costs less than the kernel's longer path for `writev`.
const JOINED_BYTES: usize = 4096;
/// Descriptors for listeners, logs and reading the store.
const SPARE_DESCRIPTORS: u64 = 128;

#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Open connections in all
    #[arg(long, value_name = "N", default_value_t = 16_384, value_parser = clap::value_parser!(u64).range(1..))]
    max_connections: u64,

    /// Open connections from one ticket's run, one address, or one user of a Unix socket. Behind a trusted proxy, open requests
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = clap::value_parser!(u64).range(1..))]
    max_client_connections: u64,

    /// How long a client may take to send a request's head or to go on reading, and how long a stop waits
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = units::parse_duration)]
    timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Client {
    Host(IpAddr),
    Local { listener: usize, user: Option<u32> },
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(address) => address.fmt(f),
            Self::Local { listener, user: Some(user) } => write!(f, "unix{listener}:{user}"),
            Self::Local { listener, user: None } => write!(f, "unix{listener}"),
        }
    }
}

/// Whose share of connections one counts against.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Holder {
    Client(Client),
    Run(RunName),
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Client(client) => client.fmt(f),
            Self::Run(run) => write!(f, "the run {run}"),
        }
    }
}

/// A client, and how its requests arrive.
#[derive(Clone, Copy)]
pub struct Peer {
    pub client: Client,
    /// Whether it has reached the depot's own name over TLS, here or at a trusted proxy.
    pub is_https: bool,
    /// Whether it speaks TLS to the stand-in.
    pub is_tls: bool,
    pub is_tunnelled: bool,
}

/// Counts open connections, in all and for each client. It turns away those over a limit, and drains the rest at a
/// stop.
pub struct ConnectionLimiter {
    limits: Limits,
    pub proxies: Proxies,
    counts: Mutex<Counts>,
    refusals: Arc<Refusals>,
    lobby: Arc<Lobby>,
    /// Each connection holds a receiver, so the channel closes when the last one ends.
    stopping: watch::Sender<()>,
}

#[derive(Default)]
struct Counts {
    all: u64,
    by_holder: HashMap<Holder, u64>,
}

impl Counts {
    fn release(&mut self, holder: &Holder) {
        match self.by_holder.get_mut(holder) {
            Some(own @ 2..) => *own -= 1,
            _ => {
                self.by_holder.remove(holder);
            }
        }
    }
}

/// Keeps one connection, or one request through a proxy, counted until it is dropped.
pub struct Slot {
    limiter: Arc<ConnectionLimiter>,
    holder: Option<Holder>,
    is_connection: bool,
}

impl ConnectionLimiter {
    /// Raises the limit on descriptors as far as it goes, and fits the limit on connections to it.
    pub fn new(mut limits: Limits, proxies: Proxies) -> Self {
        let descriptors = crate::os::file::raise_open_limit();
        // A connection holds its socket and the file that it is being sent.
        let room = (descriptors.unwrap_or(u64::MAX).saturating_sub(SPARE_DESCRIPTORS) / 2).max(1);
        if room < limits.max_connections {
            console::note(format_args!(
                "at most {room} connections, for want of file descriptors; `ulimit -Hn` sets that"
            ));
            limits.max_connections = room;
        }
        // One client gets at most half of all connections, unless the operator has raised its limit to 1024 or more.
        if limits.max_client_connections < 1024 {
            limits.max_client_connections = limits.max_client_connections.min(limits.max_connections.div_ceil(2));
        }
        console::verbose(format_args!(
            "limits: {} connections in all, {} for one client, and a timeout of {:?}",
            limits.max_connections, limits.max_client_connections, limits.timeout
        ));
        let lobby = Lobby::new(limits.max_connections.div_ceil(4) as usize);
        Self {
            limits,
            proxies,
            lobby,
            counts: Mutex::default(),
            refusals: Arc::default(),
            stopping: watch::Sender::new(()),
        }
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open(&self) -> u64 {
        self.counts().all
    }

    pub fn measure(&self, metrics: &mut Metrics) {
        metrics.one("serve_open_connections", "Connections that are open.", self.open());
        metrics.one("serve_max_connections", "The limit on those.", self.limits.max_connections);
    }

    /// A proxy's connection serves many clients in turn, so each of its requests is counted instead.
    pub fn request_slot(self: &Arc<Self>, client: Client) -> Option<Slot> {
        let mut slot = Slot { limiter: self.clone(), holder: None, is_connection: false };
        slot.give_to(Holder::Client(client)).then_some(slot)
    }

    /// A connection that must show a ticket is nobody's until it has, and a trusted proxy's stays so.
    fn slot(self: &Arc<Self>, client: Client, needs_ticket: bool) -> Option<Slot> {
        let mut counts = self.counts();
        if counts.all >= self.limits.max_connections {
            self.refusals.add(Holder::Client(client), Limit::InAll(counts.all));
            return None;
        }
        counts.all += 1;
        drop(counts);
        let mut slot = Slot { limiter: self.clone(), holder: None, is_connection: true };
        (needs_ticket || self.proxies.has(client) || slot.give_to(Holder::Client(client))).then_some(slot)
    }

    /// Serves a connection on a task of its own, or turns it away.
    pub fn admit<S>(self: &Arc<Self>, stream: S, client: Client, view: &Arc<View>)
    where
        S: AsyncRead + AsyncWrite + AsFd + Unpin + Send + 'static,
    {
        counters::CONNECTIONS.add(1);
        let Some(mut slot) = self.slot(client, view.needs_ticket()) else {
            // The connection closes whether or not this is written.
            let _ = rustix::io::write(&stream, BUSY);
            return;
        };
        let place = view.needs_ticket().then(|| self.lobby.enter());
        let (view, stopping, timeout) = (view.clone(), self.stopping.subscribe(), self.limits.timeout);
        tokio::spawn(async move {
            // The slot is dropped before `stopping`, so the count is already right when `drain` wakes.
            let session = Session { view, limiter: slot.limiter.clone(), client, timeout, stopping: stopping.clone() };
            session.serve(WriteTimeout { stream, timeout, blocked: None }, &mut slot, place).await;
            drop((slot, stopping));
        });
    }

    /// Closes idle connections, and waits for the responses that are under way.
    pub async fn drain(&self) {
        self.stopping.send_replace(());
        if tokio::time::timeout(self.limits.timeout, self.stopping.closed()).await.is_err() {
            console::warn(format_args!("cut off {}", units::count(self.open(), "connection")));
        }
    }
}

impl Slot {
    /// Counts the connection against a holder's share, in place of any other. Gives whether there was room.
    pub fn give_to(&mut self, holder: Holder) -> bool {
        let mut counts = self.limiter.counts();
        let own = counts.by_holder.entry(holder.clone()).or_default();
        if *own >= self.limiter.limits.max_client_connections {
            self.limiter.refusals.add(holder, Limit::ForOneClient(*own));
            return false;
        }
        *own += 1;
        if let Some(earlier) = self.holder.replace(holder) {
            counts.release(&earlier);
        }
        true
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut counts = self.limiter.counts();
        counts.all -= u64::from(self.is_connection);
        if let Some(holder) = &self.holder {
            counts.release(holder);
        }
    }
}

/// A stream whose writes fail if they stay blocked for `timeout`. The kernel unblocks a write only when a good part of
/// its buffer has drained, so a client cannot keep the connection by reading a byte now and then.
struct WriteTimeout<S> {
    stream: S,
    timeout: Duration,
    blocked: Option<Pin<Box<Sleep>>>,
}

impl<S: AsyncRead + Unpin> AsyncRead for WriteTimeout<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for WriteTimeout<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let stream = Pin::new(&mut self.stream);
        let written = match slices {
            [head, body] if head.len() + body.len() <= JOINED_BYTES => {
                stream.poll_write(context, &[&head[..], body].concat())
            }
            _ => stream.poll_write_vectored(context, slices),
        };
        if let Poll::Ready(written) = written {
            self.blocked = None;
            return Poll::Ready(written);
        }
        let timeout = self.timeout;
        ready!(self.blocked.get_or_insert_with(|| Box::pin(tokio::time::sleep(timeout))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
