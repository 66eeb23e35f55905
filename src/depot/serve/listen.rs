//! Listening sockets: TCP, Unix, and those that systemd hands over.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io};

use rustix::fs::Mode;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::umask;
use tokio_rustls::TlsAcceptor;

use super::admin::Admin;
use super::connection::{Client, ConnectionLimiter};
use super::protocol::Stream;
use super::view::View;
use super::{Args, faults};
use crate::console::{self, Error, IoContext, Result};
use crate::format::Reference;

/// The kernel lowers it to its own limit.
const BACKLOG: i32 = 65_535;
const FIRST_INHERITED: RawFd = 3;

/// One `--listen`.
#[derive(Clone)]
pub struct Listen {
    address: Address,
    only: Option<Reference>,
    /// Whether it was written with `http://`, and so never speaks TLS.
    is_plain: bool,
}

#[derive(Clone)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (address, only) = match text.rsplit_once('=').filter(|(_, only)| !only.contains('/')) {
            Some((address, only)) => (address, Some(only.parse::<Reference>().map_err(|cause| cause.to_string())?)),
            None => (text, None),
        };
        let plain = address.strip_prefix("http://");
        Ok(Self { address: plain.unwrap_or(address).parse()?, only, is_plain: plain.is_some() })
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let port = |prefix| text.strip_prefix(prefix)?.parse().ok();
        // The depot has no resolver, so it knows one name only.
        let tcp = text.parse().ok().or_else(|| Some(SocketAddr::from((Ipv4Addr::LOCALHOST, port("localhost:")?))));
        let tcp = tcp.or_else(|| Some(SocketAddr::from((Ipv4Addr::UNSPECIFIED, port(":")?))));
        let unix = text.strip_prefix("unix:").filter(|path| !path.is_empty()).map(|path| Self::Unix(path.into()));
        let address = tcp.map(Self::Tcp).or(unix);
        address.ok_or("write it like 0.0.0.0:8080, [::1]:8080 or unix:/run/depot.sock; names are not resolved")
    }
}

impl Address {
    fn bind(&self, mode: Option<Mode>) -> Result<Bound> {
        let listener = match self {
            Self::Tcp(address) => bind_tcp(*address)?,
            Self::Unix(path) => bind_unix(path, mode)?,
        };
        console::verbose(format_args!("listener {} is bound", listener.name()));
        Ok(listener)
    }
}

pub struct Sockets {
    pub sandboxes: Vec<Socket>,
    pub admin: Vec<Bound>,
}

pub struct Socket {
    pub listener: Bound,
    pub name: String,
    pub only: Option<Reference>,
    pub tls: Option<TlsAcceptor>,
}

pub enum Bound {
    Tcp(std::net::TcpListener),
    Unix(UnixListener),
}

pub enum Listener {
    Tcp(tokio::net::TcpListener),
    Unix(tokio::net::UnixListener),
}

pub fn parse_mode(text: &str) -> Result<Mode, &'static str> {
    let bits = u32::from_str_radix(text, 8).ok().filter(|bits| *bits <= 0o777);
    bits.map(Mode::from_bits_truncate).ok_or("write it like 660 or 666")
}

pub(super) fn open(args: &Args) -> Result<Sockets> {
    let (mut bound, mut admin) = (Vec::new(), Vec::new());
    let names = env::var("LISTEN_FDNAMES").unwrap_or_default();
    for (listener, name) in inherited()?.into_iter().zip(names.split(':').chain(std::iter::repeat(""))) {
        console::verbose(format_args!("listener {} was passed by socket activation", listener.name()));
        if name == "admin" { admin.push(listener) } else { bound.push((listener, None, name == "http")) }
    }
    let tls = args.tls.open()?;
    for Listen { address, only, is_plain } in &args.listen {
        bound.push((address.bind(args.socket_mode)?, only.clone(), *is_plain));
    }
    if bound.is_empty() {
        return Err(Error::bad_input("there is nothing to listen on")
            .hint("add `--listen 0.0.0.0:8080`, or the sandbox port's own address"));
    }
    // `--socket-mode` lets sandboxes in, so it is not for this one.
    admin.extend(args.admin_listen.as_ref().map(|address| address.bind(None)).transpose()?);
    let socket = |(listener, own, is_plain): (Bound, Option<Reference>, bool)| {
        let tls = tls.clone().filter(|_| !is_plain && matches!(listener, Bound::Tcp(_)));
        let name = if tls.is_some() { listener.name().replacen("http:", "https:", 1) } else { listener.name() };
        Socket { name, listener, only: own.or_else(|| args.only.clone()), tls }
    };
    Ok(Sockets { sandboxes: bound.into_iter().map(socket).collect(), admin })
}

fn bind_tcp(address: SocketAddr) -> Result<Bound> {
    let listener = std::net::TcpListener::bind(address)
        .and_then(|listener| Ok(rustix::net::listen(&listener, BACKLOG).map(|()| listener)?));
    listener.map(Bound::Tcp).map_err(|cause| {
        Error::failed(format!("cannot listen on {address}: {cause}")).hint(match cause.kind() {
            io::ErrorKind::AddrInUse => "stop the program that has that port, or choose another",
            io::ErrorKind::PermissionDenied => {
                "ports below 1024 need root or socket activation; choose one such as 8080"
            }
            _ => "`ip address` lists the addresses of this host",
        })
    })
}

fn bind_unix(path: &Path, mode: Option<Mode>) -> Result<Bound> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    // An earlier server cannot remove its socket when it ends, since it may write nowhere.
    if is_socket && UnixStream::connect(path).is_err_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused) {
        fs::remove_file(path).cannot("replace", path)?;
    }
    // Through the umask, so that the socket is never more open than was asked. There is no other thread yet.
    let usual = mode.map(|mode| umask(!mode & (Mode::RWXU | Mode::RWXG | Mode::RWXO)));
    let bound = UnixListener::bind(path);
    if let Some(usual) = usual {
        umask(usual);
    }
    bound.map(Bound::Unix).cannot("listen on", path)
}

/// The sockets of systemd's activation protocol, sd_listen_fds(3).
fn inherited() -> Result<Vec<Bound>> {
    let number = |name| env::var(name).ok()?.parse::<u32>().ok();
    let is_for_this_process = number("LISTEN_PID") == Some(std::process::id());
    let count = if is_for_this_process { number("LISTEN_FDS").unwrap_or(0) } else { 0 };
    let adopt = |raw: RawFd| {
        let unusable = || {
            Error::bad_input(format!("LISTEN_FDS promises descriptor {raw}, which is not a listening stream socket"))
        };
        // SAFETY: F_GETFD only asks whether the number is open. If it is, the parent passed it for this purpose:
        // this process holds no file of its own yet, and takes each number once.
        #[allow(unsafe_code)]
        let socket = unsafe {
            if libc::fcntl(raw, libc::F_GETFD) < 0 {
                return Err(unusable());
            }
            OwnedFd::from_raw_fd(raw)
        };
        if rustix::net::sockopt::socket_acceptconn(&socket) != Ok(true) {
            return Err(unusable());
        }
        // The process that opens logs must not inherit it.
        fcntl_setfd(&socket, FdFlags::CLOEXEC).map_err(|_| unusable())?;
        match rustix::net::sockopt::socket_domain(&socket).map_err(|_| unusable())? {
            rustix::net::AddressFamily::UNIX => Ok(Bound::Unix(socket.into())),
            _ => Ok(Bound::Tcp(socket.into())),
        }
    };
    (FIRST_INHERITED..).take(count as usize).map(adopt).collect()
}

impl Bound {
    pub fn address(&self) -> Option<IpAddr> {
        match self {
            Self::Tcp(listener) => listener.local_addr().ok().map(|address| address.ip()),
            Self::Unix(_) => None,
        }
    }

    pub fn name(&self) -> String {
        let name = match self {
            Self::Tcp(listener) => listener.local_addr().ok().map(|address| format!("http://{address}")),
            Self::Unix(listener) => listener
                .local_addr()
                .ok()
                .and_then(|address| Some(format!("unix:{}", address.as_pathname()?.display()))),
        };
        name.unwrap_or_else(|| "an inherited socket".into())
    }

    /// Hands the socket to the running runtime.
    pub fn register(self) -> io::Result<Listener> {
        match self {
            Self::Tcp(listener) => {
                listener.set_nonblocking(true)?;
                // Accepted connections inherit it.
                rustix::net::sockopt::set_tcp_nodelay(&listener, true)?;
                tokio::net::TcpListener::from_std(listener).map(Listener::Tcp)
            }
            Self::Unix(listener) => listener
                .set_nonblocking(true)
                .and_then(|()| tokio::net::UnixListener::from_std(listener))
                .map(Listener::Unix),
        }
    }
}

/// Who takes a listener's connections.
pub enum Taker {
    Sandboxes { index: usize, view: Arc<View>, limiter: Arc<ConnectionLimiter> },
    Admin(Arc<Admin>),
}

impl Taker {
    fn take(&self, stream: impl Stream + AsFd, client: impl FnOnce(usize) -> Client) {
        match self {
            Self::Sandboxes { index, view, limiter } => limiter.admit(stream, client(*index), view),
            Self::Admin(admin) => admin.admit(stream),
        }
    }
}

impl Listener {
    async fn accept(&self, taker: &Taker) -> io::Result<()> {
        match self {
            Self::Tcp(listener) => {
                let (stream, peer) = listener.accept().await?;
                taker.take(stream, |_| Client::Host(peer.ip().to_canonical()));
            }
            Self::Unix(listener) => {
                let (stream, _) = listener.accept().await?;
                let user = stream.peer_cred().ok().map(|peer| peer.uid());
                taker.take(stream, |listener| Client::Local { listener, user });
            }
        }
        Ok(())
    }

    pub async fn accept_forever(self, taker: Taker) {
        loop {
            // The process may be out of descriptors or memory for a while, so an error only pauses the loop.
            if let Err(cause) = self.accept(&taker).await
                && cause.kind() != io::ErrorKind::ConnectionAborted
            {
                faults::log(&Error::failed(format!("cannot accept a connection: {cause}")));
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}
