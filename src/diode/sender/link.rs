//! The sending socket, and the pace at which it is fed.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::socket::{setsockopt, sockopt::UdpGsoSegment};
use rustix::io::Errno;
use rustix::net::sockopt::{self, Ipv4PathMtuDiscovery, Ipv6PathMtuDiscovery};
use rustix::net::{SendFlags, sendto};

use super::Settings;
use crate::console::{Error, Result};
use crate::diode::socket::Endpoint;
use crate::diode::wire::HEADER_BYTES;

/// How long a link that once worked may be down before the send fails.
const LINK_DOWN_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_EVERY: Duration = Duration::from_millis(10);
/// How much lost time is made up at once. More would flood a small buffer downstream.
const CATCH_UP: Duration = Duration::from_millis(2);

/// The socket is never connected, so no ICMP message from the far side can affect it.
pub(super) struct Link {
    socket: OwnedFd,
    to: SocketAddr,
    datagram_bytes: usize,
    /// Whether the kernel cuts a run into datagrams for us (GSO).
    segmenting: AtomicBool,
    has_worked: AtomicBool,
}

impl Link {
    pub fn open(settings: &Settings) -> Result<Self> {
        if settings.to.port() == 0 || settings.to.ip().is_unspecified() {
            return Err(Error::bad_input(format!("{} is not an address that can be sent to", settings.to))
                .hint("give the depot's own address, and the port that `sealift-depot receive` logs as it starts"));
        }
        let Endpoint { socket, address: to, interface } = Endpoint::open(settings.to, settings.interface.as_deref())?;
        // Fragments would multiply the loss, so a datagram that is too long must fail instead.
        let (any, hops) = (Ipv4Addr::UNSPECIFIED, settings.ttl.into());
        match to {
            SocketAddr::V4(_) => sockopt::set_ip_mtu_discover(&socket, Ipv4PathMtuDiscovery::PROBE)
                .and_then(|()| sockopt::set_ip_multicast_ttl(&socket, hops))
                .and_then(|()| sockopt::set_ip_multicast_if_with_ifindex(&socket, &any, &any, interface)),
            SocketAddr::V6(_) => sockopt::set_ipv6_mtu_discover(&socket, Ipv6PathMtuDiscovery::PROBE)
                .and_then(|()| sockopt::set_ipv6_multicast_if(&socket, interface))
                .and_then(|()| {
                    setsockopt(&socket, nix::sys::socket::sockopt::Ipv6MulticastHops, &settings.ttl.into())
                        .map_err(|cause| Errno::from_raw_os_error(cause as i32))
                }),
        }
        .map_err(|cause| Error::failed(format!("cannot set up the socket for {to}: {cause}")))?;
        let datagram_bytes = HEADER_BYTES + settings.mtu.shard_bytes(to);
        let segmenting = setsockopt(&socket, UdpGsoSegment, &(datagram_bytes as i32)).is_ok().into();
        Ok(Self { socket, to, datagram_bytes, segmenting, has_worked: false.into() })
    }

    /// Sends a heartbeat, or full datagrams laid end to end.
    pub fn send(&self, datagrams: &[u8]) -> Result<()> {
        if self.segmenting.load(Relaxed) {
            match self.send_with_retries(datagrams) {
                // Some drivers and tunnels cannot segment. Any other cause shows again below.
                Err(cause @ (Errno::IO | Errno::INVAL)) => {
                    setsockopt(&self.socket, UdpGsoSegment, &0).map_err(|_| self.explain(cause))?;
                    self.segmenting.store(false, Relaxed);
                }
                outcome => return outcome.map_err(|cause| self.explain(cause)),
            }
        }
        let mut each = datagrams.chunks(self.datagram_bytes);
        each.try_for_each(|datagram| self.send_with_retries(datagram)).map_err(|cause| self.explain(cause))
    }

    fn send_with_retries(&self, bytes: &[u8]) -> Result<(), Errno> {
        let mut down_since = None;
        loop {
            match sendto(&self.socket, bytes, SendFlags::empty(), &self.to) {
                Ok(_) => break,
                Err(Errno::INTR) => {}
                Err(
                    cause @ (Errno::NETDOWN
                    | Errno::NETUNREACH
                    | Errno::HOSTUNREACH
                    | Errno::ADDRNOTAVAIL
                    | Errno::NOBUFS),
                ) => {
                    let down_since = down_since.get_or_insert_with(Instant::now);
                    if !self.has_worked.load(Relaxed) || down_since.elapsed() >= LINK_DOWN_TIMEOUT {
                        return Err(cause);
                    }
                    thread::sleep(RETRY_EVERY);
                }
                Err(cause) => return Err(cause),
            }
        }
        self.has_worked.store(true, Relaxed);
        Ok(())
    }

    fn explain(&self, cause: Errno) -> Error {
        Error::failed(format!("cannot send to {}: {cause}", self.to)).hint(match cause {
            Errno::MSGSIZE => "give --mtu the smallest MTU on the path; `ip link` shows this host's",
            Errno::PERM | Errno::ACCESS => "allow this address and UDP port in this host's firewall",
            _ if self.to.ip().is_multicast() => "name the diode's interface with --interface, and check that it is up",
            _ => "check that the diode's interface is up, and that `ip route get` finds this address through it",
        })
    }

    /// Fails if the kernel is dropping everything while it waits for an ARP reply.
    pub fn ensure_neighbour(&self) -> Result<()> {
        let address = self.to.ip().to_string();
        let table = fs::read_to_string("/proc/net/arp").unwrap_or_default();
        let mut unanswered = None;
        for line in table.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [ip, _, "0x0", _, _, interface] if ip == address => unanswered = Some(interface),
                [ip, ..] if ip == address => return Ok(()),
                _ => {}
            }
        }
        let Some(interface) = unanswered else { return Ok(()) };
        Err(Error::failed(format!("{address} has not answered ARP, so nothing is leaving this host")).hint(format!(
            "on a one-way link it never will: run `ip neigh replace {address} lladdr DEPOT_MAC dev {interface} \
             nud permanent`, and send again"
        )))
    }
}

pub(super) struct Pacer {
    gap: Duration,
    next: Instant,
}

impl Pacer {
    pub fn new(gap: Duration) -> Self {
        Self { gap, next: Instant::now() }
    }

    /// Returns when the next datagrams may leave.
    pub fn wait(&mut self, datagrams: usize) {
        let now = Instant::now();
        match self.next.checked_duration_since(now) {
            Some(early) => thread::sleep(early),
            None => self.next += (now - self.next).saturating_sub(CATCH_UP),
        }
        self.next += self.gap * datagrams as u32;
    }
}
