//! What was seen on a host, as plain data.

use std::fmt::{self, Display};
use std::net::{IpAddr, SocketAddr};

#[derive(Debug, Default)]
pub struct Facts {
    pub interfaces: Vec<Interface>,
    pub routes: Vec<Route>,
    /// The forwarding switches that are on, as `sysctl` names them.
    pub forwarding: Vec<String>,
    /// Packet filter rules that copy or move frames to an interface.
    pub redirects: Vec<String>,
    pub radios: Vec<String>,
    pub sockets: Vec<Socket>,
    pub resolvers: Vec<Setting>,
    pub proxies: Vec<Setting>,
    pub has_vsock: bool,
    pub has_management_controller: bool,
    /// Sources that could not be read, and so were not judged.
    pub unread: Vec<Unread>,
}

#[derive(Debug)]
pub enum Unread {
    Nftables,
    Devices,
    Settings(String),
}

#[derive(Debug, Default)]
pub struct Interface {
    pub index: u32,
    pub name: String,
    pub other_names: Vec<String>,
    /// The driver of a virtual interface, as `ip link add … type` names it.
    pub kind: String,
    /// An `ARPHRD_` number.
    pub hardware: u16,
    pub up: bool,
    pub loopback: bool,
    /// The bridge or bond that this is a port of.
    pub master: Option<u32>,
    /// The interface that a VLAN or the like is stacked on.
    pub parent: Option<Parent>,
    pub networks: Vec<Network>,
    /// Neighbours that have lately answered this host.
    pub answering: Vec<IpAddr>,
    /// An XDP or tc program sees its frames.
    pub has_program: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parent {
    Here(u32),
    InAnotherNamespace,
}

/// An address with its prefix length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    pub address: IpAddr,
    pub prefix: u8,
}

impl Network {
    pub fn contains(self, other: IpAddr) -> bool {
        let shared_bits = match (self.address, other) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        shared_bits >= u32::from(self.prefix)
    }

    pub fn covers(self, other: Self) -> bool {
        self.prefix <= other.prefix && self.contains(other.address)
    }

    pub fn is_link_local(self) -> bool {
        matches!(self.address, IpAddr::V6(address) if address.is_unicast_link_local())
    }
}

impl Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.prefix)
    }
}

/// A route that sends packets somewhere: never a local, blackhole or unreachable one.
#[derive(Debug)]
pub struct Route {
    pub to: Network,
    pub table: u32,
    pub gateways: Vec<IpAddr>,
    pub interface: Option<u32>,
    /// The kernel made it for one of the host's addresses.
    pub from_address: bool,
}

#[derive(Debug)]
pub enum Socket {
    TcpListener(SocketAddr),
    TcpConnection { local: SocketAddr, peer: SocketAddr },
    Udp(SocketAddr),
}

/// A configured value, and where it was found.
#[derive(Debug)]
pub struct Setting {
    pub source: String,
    pub value: String,
}
