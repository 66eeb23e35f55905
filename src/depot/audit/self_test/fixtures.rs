//! The sockets and files that one round of acts is aimed at.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{array, fs};

use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::Pid;

use crate::console::{Error, IoContext, Result};

/// Stands for the store, or the spool.
pub const OWN: &str = "own";
pub const INPUTS: &str = "inputs";
const ELSEWHERE: &str = "elsewhere";

pub struct Fixtures {
    pub own: PathBuf,
    pub inputs: PathBuf,
    pub elsewhere: PathBuf,
    pub sockets: Sockets,
    /// The audit itself, which is sent only the null signal.
    pub parent: Option<Pid>,
}

/// All on loopback. No job has unconnected sockets like these, but the policy must hold even if it had.
pub struct Sockets {
    /// Has a client waiting.
    pub listener: TcpListener,
    pub tcp_address: SocketAddr,
    _client: TcpStream,
    pub unconnected: [OwnedFd; 3],
    /// Has a datagram waiting.
    pub datagrams: UdpSocket,
    pub udp_address: SocketAddr,
}

impl Fixtures {
    pub fn make(folder: &Path, round: &str) -> Result<Self> {
        let [own, inputs, elsewhere] = [OWN, INPUTS, ELSEWHERE].map(|place| folder.join(place).join(round));
        for place in [&own, &inputs, &elsewhere] {
            fs::create_dir_all(place).cannot("create", place)?;
            for file in ["kept", "moved", "removed"].map(|name| place.join(name)) {
                fs::write(&file, "prop").cannot("create", &file)?;
            }
        }
        let sockets = Sockets::make().map_err(|cause| {
            Error::failed(format!("cannot make sockets on loopback to test against: {cause}"))
                .hint("bring loopback up with `ip link set lo up`")
        })?;
        Ok(Self { own, inputs, elsewhere, sockets, parent: rustix::process::getppid() })
    }
}

impl Sockets {
    fn make() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let datagrams = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        let (tcp_address, udp_address) = (listener.local_addr()?, datagrams.local_addr()?);
        let client = TcpStream::connect(tcp_address)?;
        datagrams.send_to(b"prop", udp_address)?;
        datagrams.set_read_timeout(Some(std::time::Duration::from_secs(5)))?;
        let [a, b, c] = array::from_fn(|_| {
            rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)
        });
        Ok(Self { listener, tcp_address, _client: client, unconnected: [a?, b?, c?], datagrams, udp_address })
    }
}
