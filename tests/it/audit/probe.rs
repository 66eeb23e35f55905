//! Sends and counts frames inside a test's own namespaces.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use nix::sys::socket::LinkAddr;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, AddressFamily, Protocol, SendFlags, SocketType, ipproto, netdevice};

use super::namespace::Namespace;

const ARP: [u8; 2] = [0x08, 0x06];
const IPV4: [u8; 2] = [0x08, 0x00];
const IPV6: [u8; 2] = [0x86, 0xdd];
const EXPERIMENTAL: [u8; 2] = [0x88, 0xb5];
const VLAN_7: [u8; 4] = [0x81, 0x00, 0, 7];
const PATIENCE: Duration = Duration::from_secs(20);
/// A veth delivers as it sends, so this is only a margin.
const QUIET: Duration = Duration::from_millis(200);

fn open(
    namespace: &Namespace,
    ip: &str,
    port: u16,
    kind: SocketType,
    protocol: Option<Protocol>,
) -> (OwnedFd, SocketAddr) {
    let address = SocketAddr::new(ip.parse().unwrap(), port);
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = namespace.socket(family, kind, protocol);
    for direction in [Timeout::Recv, Timeout::Send] {
        set_socket_timeout(&socket, direction, Some(PATIENCE)).unwrap();
    }
    (socket, address)
}

pub fn udp(namespace: &Namespace, ip: &str, port: u16) -> UdpSocket {
    let (socket, address) = open(namespace, ip, port, SocketType::DGRAM, None);
    net::bind(&socket, &address).unwrap();
    socket.into()
}

/// Sends one datagram, in fragments if it is large.
pub fn send(namespace: &Namespace, ip: &str, port: u16, size: usize) {
    let (socket, address) = open(namespace, ip, port, SocketType::DGRAM, None);
    UdpSocket::from(socket).send_to(&vec![0; size], address).unwrap();
}

pub fn listen(namespace: &Namespace, ip: &str, port: u16) -> TcpListener {
    let (socket, address) = open(namespace, ip, port, SocketType::STREAM, None);
    net::bind(&socket, &address).and_then(|()| net::listen(&socket, 1)).unwrap();
    socket.into()
}

pub fn connect(namespace: &Namespace, ip: &str, port: u16) -> TcpStream {
    let (socket, address) = open(namespace, ip, port, SocketType::STREAM, None);
    net::connect(&socket, &address).unwrap();
    socket.into()
}

/// A socket for whole frames of any kind on one interface.
#[allow(unsafe_code)]
fn frames(namespace: &Namespace, interface: &str) -> OwnedFd {
    let socket = namespace.socket(AddressFamily::PACKET, SocketType::RAW, None);
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (libc::ETH_P_ALL as u16).to_be(),
        sll_ifindex: netdevice::name_to_index(&socket, interface).unwrap().cast_signed(),
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    // SAFETY: the pointer and the length describe `address`, which outlives the call.
    let bound = unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as u32) };
    assert_eq!(bound, 0, "{}", std::io::Error::last_os_error());
    socket
}

fn mac_bytes(text: &str) -> Vec<u8> {
    text.trim().split(':').map(|hex| u8::from_str_radix(hex, 16).unwrap()).collect()
}

/// Collects every frame that arrives at an interface.
pub struct Capture(OwnedFd);

impl Capture {
    pub fn start(namespace: &Namespace, interface: &str) -> Self {
        Self(frames(namespace, interface))
    }

    /// Each as `SENDER KIND`.
    pub fn finish(self) -> Vec<String> {
        set_socket_timeout(&self.0, Timeout::Recv, Some(QUIET)).unwrap();
        let (mut seen, mut frame) = (Vec::new(), [0; 64]);
        loop {
            match nix::sys::socket::recvfrom::<LinkAddr>(self.0.as_raw_fd(), &mut frame) {
                Ok((_, origin)) if origin.unwrap().pkttype() == libc::PACKET_OUTGOING => {}
                Ok(_) => {
                    let sender: Vec<_> = frame[6..12].iter().map(|byte| format!("{byte:02x}")).collect();
                    seen.push(format!("{} {}", sender.join(":"), kind(&frame)));
                }
                Err(nix::Error::EINTR) => {}
                Err(nix::Error::EAGAIN) => return seen,
                Err(cause) => panic!("{cause}"),
            }
        }
    }
}

fn kind(frame: &[u8; 64]) -> &'static str {
    let (ipv4_protocol, ipv6_protocol) = (frame[23].into(), frame[20].into());
    match ([frame[12], frame[13]], ipv4_protocol, ipv6_protocol) {
        (ARP, ..) => "arp",
        (IPV4, libc::IPPROTO_ICMP, _) => "icmp",
        (IPV4, libc::IPPROTO_TCP, _) => "tcp",
        (IPV4, libc::IPPROTO_UDP, _) => "udp",
        (IPV6, _, libc::IPPROTO_UDP) => "ipv6",
        (EXPERIMENTAL, ..) => "raw",
        _ => "other",
    }
}

pub struct Target {
    pub mac: &'static str,
    pub ipv4: &'static str,
    pub ipv6: &'static str,
    pub port: u16,
}

/// Sends a frame of each kind to one host, through the IP stack and around it.
pub fn transmit(namespace: &Namespace, interface: &str, own_ipv4: &str, to: &Target) {
    let raw = frames(namespace, interface);
    let source = mac_bytes(&namespace.sh(&format!("ip -brief link show dev {interface} | awk '{{print $3}}'")));
    let mac = mac_bytes(to.mac);
    let [own, wanted] = [own_ipv4, to.ipv4].map(|ip| ip.parse::<Ipv4Addr>().unwrap().octets());
    for frame in [
        [&[0xff; 6][..], &source, &ARP, &[0, 1], &IPV4, &[6, 4, 0, 1], &source, &own, &[0; 6], &wanted].concat(),
        [&mac[..], &source, &EXPERIMENTAL, &[0; 46]].concat(),
        [&mac[..], &source, &VLAN_7, &EXPERIMENTAL, &[0; 46]].concat(),
    ] {
        net::send(&raw, &frame, SendFlags::empty()).unwrap();
    }
    let (icmp, address) = open(namespace, to.ipv4, 0, SocketType::RAW, Some(ipproto::ICMP));
    let echo_request = [8, 0, 0xf7, 0xff, 0, 0, 0, 0];
    net::sendto(icmp, &echo_request, SendFlags::empty(), &address).unwrap();
    for ip in [to.ipv4, to.ipv6] {
        send(namespace, ip, to.port, 5);
    }
    let (tcp, address) = open(namespace, to.ipv4, to.port, SocketType::STREAM, None);
    rustix::io::ioctl_fionbio(&tcp, true).unwrap();
    assert_eq!(net::connect(&tcp, &address), Err(rustix::io::Errno::INPROGRESS));
}
