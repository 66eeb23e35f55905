//! Kinds of interface, and ports, that the rules single out.

use super::facts::Interface;

const TUNNEL_KINDS: [&str; 22] = [
    "amt",
    "bareudp",
    "erspan",
    "geneve",
    "gre",
    "gretap",
    "gtp",
    "ip6erspan",
    "ip6gre",
    "ip6gretap",
    "ip6tnl",
    "ipip",
    "ovpn",
    "ovpn-dco",
    "ppp",
    "sit",
    "tun",
    "vti",
    "vti6",
    "vxlan",
    "wireguard",
    "xfrm",
];
/// The kernel makes these in every namespace once their module is loaded, and they cannot be deleted.
pub const PLACEHOLDER_TUNNELS: [&str; 9] =
    ["erspan0", "gre0", "gretap0", "ip6_vti0", "ip6gre0", "ip6tnl0", "ip_vti0", "sit0", "tunl0"];
pub const TCP_MANAGEMENT: [(u16, &str); 10] = [
    (22, "SSH"),
    (23, "Telnet"),
    (830, "NETCONF"),
    (2375, "the Docker API"),
    (2376, "the Docker API"),
    (3389, "RDP"),
    (5900, "VNC"),
    (10250, "the kubelet API"),
    (16509, "libvirt"),
    (16514, "libvirt"),
];
pub const UDP_MANAGEMENT: [(u16, &str); 2] = [(161, "SNMP"), (623, "IPMI")];

pub fn is_tunnel(interface: &Interface) -> bool {
    // SLIP, PPP, IP in IP, IP in IPv6, SIT, GRE and GRE over IPv6, whatever their driver is called.
    TUNNEL_KINDS.contains(&interface.kind.as_str())
        || matches!(interface.hardware, 256..=259 | 512 | 768 | 769 | 776 | 778 | 823)
}

pub fn is_radio(interface: &Interface) -> bool {
    // AX.25, mobile raw IP, IrDA, 802.11, 802.15.4 and 6LoWPAN.
    matches!(interface.kind.as_str(), "wwan" | "rmnet" | "lowpan")
        || matches!(interface.hardware, 3 | 519 | 783 | 801..=805 | 825)
}
