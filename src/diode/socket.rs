//! Addresses and interfaces, as both ends take them.

use std::net::{SocketAddr, SocketAddrV6};
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, SocketFlags, SocketType, netdevice};

use crate::console::{Error, Result};

/// Host names are not taken, since a one-way link has nobody to ask.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    text.parse()
        .map_err(|_| format!("`{text}` is not an IP address and port; write it like 192.0.2.2:7600 or [fd00::2]:7600"))
}

/// An unbound UDP socket, and the address that it is meant for.
pub struct Endpoint {
    pub socket: OwnedFd,
    pub address: SocketAddr,
    /// Zero leaves the choice to the routing table.
    pub interface: u32,
}

impl Endpoint {
    pub fn open(address: SocketAddr, interface: Option<&str>) -> Result<Self> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)
            .map_err(|cause| Error::failed(format!("cannot open a UDP socket for {address}: {cause}")))?;
        let Some(name) = interface else {
            let interface = if let SocketAddr::V6(address) = address { address.scope_id() } else { 0 };
            return Ok(Self { socket, address, interface });
        };
        let link_local = matches!(address, SocketAddr::V6(address) if address.ip().is_unicast_link_local());
        if !address.ip().is_multicast() && !link_local {
            return Err(Error::bad_input(format!("--interface has no effect on {address}"))
                .hint("leave it out: it is for multicast and link-local addresses, and routes decide for the rest"));
        }
        let interface = netdevice::name_to_index(&socket, name).map_err(|_| {
            Error::bad_input(format!("there is no network interface called `{name}`")).hint("`ip link` lists them")
        })?;
        let address = match address {
            SocketAddr::V6(address) => SocketAddrV6::new(*address.ip(), address.port(), 0, interface).into(),
            SocketAddr::V4(_) => address,
        };
        Ok(Self { socket, address, interface })
    }
}
