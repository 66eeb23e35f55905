//! Facts that come by netlink. Numbers and offsets are those of the kernel's `uapi/linux` headers.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use rustix::io::Errno;
use rustix::net::netlink::{GENERIC, NETFILTER};

use super::facts::{Facts, Interface, Network, Parent, Route, Unread};
use super::netlink::{Netlink, address, after, attribute, attributes, number, records, text, u16_at, u32_at};

const RTM_GETLINK: u16 = 18;
const RTM_GETADDR: u16 = 22;
const RTM_GETROUTE: u16 = 26;
const RTM_GETNEIGH: u16 = 30;
const RTM_GETTFILTER: u16 = 46;

pub fn gather(facts: &mut Facts) -> io::Result<()> {
    let routing = Netlink::open(None)?;
    let addresses = routing.dump(RTM_GETADDR, &[0; 8])?;
    let neighbours = routing.dump(RTM_GETNEIGH, &[0; 12])?;
    for message in routing.dump(RTM_GETLINK, &[0; 16])? {
        let mut interface = interface(&message).ok_or_else(|| io::Error::other("an interface has no name"))?;
        // Both kinds of message have the interface's index at the same offset.
        let index = interface.index;
        let its_own = |message: &&Vec<u8>| u32_at(message, 4) == Some(index);
        interface.networks = addresses.iter().filter(its_own).filter_map(|message| network(message)).collect();
        interface.answering = neighbours.iter().filter(its_own).filter_map(|message| answering(message)).collect();
        traffic_control(&routing, &mut interface, &mut facts.redirects)?;
        facts.interfaces.push(interface);
    }
    facts.routes = routing.dump(RTM_GETROUTE, &[0; 12])?.iter().filter_map(|message| route(message)).collect();
    facts.radios.extend(wifi_radios()?);
    match nftables_redirects() {
        Ok(redirects) => facts.redirects.extend(redirects),
        // This kernel has no nftables.
        Err(cause) if matches!(Errno::from_io_error(&cause), Some(Errno::PROTONOSUPPORT | Errno::INVAL)) => {}
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => facts.unread.push(Unread::Nftables),
        Err(cause) => return Err(cause),
    }
    Ok(())
}

fn interface(message: &[u8]) -> Option<Interface> {
    const IFF_UP: u32 = 1;
    const IFF_LOOPBACK: u32 = 8;
    const IFLA_IFNAME: u16 = 3;
    const IFLA_LINK: u16 = 5;
    const IFLA_MASTER: u16 = 10;
    const IFLA_LINKINFO: u16 = 18;
    const IFLA_INFO_KIND: u16 = 1;
    const IFLA_LINK_NETNSID: u16 = 37;
    const IFLA_XDP: u16 = 43;
    const IFLA_XDP_ATTACHED: u16 = 2;
    const IFLA_PROP_LIST: u16 = 52;
    const IFLA_ALT_IFNAME: u16 = 53;

    let (index, flags, rest) = (u32_at(message, 4)?, u32_at(message, 8)?, after(message, 16));
    let nested = |outer, inner| attributes(attribute(rest, outer).unwrap_or_default(), inner);
    let kind = nested(IFLA_LINKINFO, IFLA_INFO_KIND).next().map(text).unwrap_or_default();
    let parent = match number(rest, IFLA_LINK) {
        // For a pair, the link is the far end of the cable.
        _ if matches!(kind.as_str(), "veth" | "netkit") => None,
        Some(_) if attribute(rest, IFLA_LINK_NETNSID).is_some() => Some(Parent::InAnotherNamespace),
        link => link.filter(|&link| link != 0 && link != index).map(Parent::Here),
    };
    Some(Interface {
        index,
        name: text(attribute(rest, IFLA_IFNAME)?),
        other_names: nested(IFLA_PROP_LIST, IFLA_ALT_IFNAME).map(text).collect(),
        kind,
        hardware: u16_at(message, 2)?,
        up: flags & IFF_UP != 0,
        loopback: flags & IFF_LOOPBACK != 0,
        master: number(rest, IFLA_MASTER),
        parent,
        has_program: nested(IFLA_XDP, IFLA_XDP_ATTACHED).any(|mode| mode != [0]),
        ..Interface::default()
    })
}

fn network(message: &[u8]) -> Option<Network> {
    const IFA_ADDRESS: u16 = 1;
    const IFA_LOCAL: u16 = 2;
    let rest = after(message, 8);
    let own = attribute(rest, IFA_LOCAL).or_else(|| attribute(rest, IFA_ADDRESS))?;
    Some(Network { address: address(own)?, prefix: *message.get(1)? })
}

fn answering(message: &[u8]) -> Option<IpAddr> {
    const NUD_REACHABLE: u16 = 2;
    const NDA_DST: u16 = 1;
    if u16_at(message, 8) != Some(NUD_REACHABLE) {
        return None;
    }
    address(attribute(after(message, 12), NDA_DST)?)
}

fn route(message: &[u8]) -> Option<Route> {
    const AF_INET: u8 = 2;
    const AF_INET6: u8 = 10;
    const RTN_UNICAST: u8 = 1;
    const RTPROT_KERNEL: u8 = 2;
    const RTM_F_CLONED: u32 = 0x200;
    const RTA_DST: u16 = 1;
    const RTA_OIF: u16 = 4;
    const RTA_GATEWAY: u16 = 5;
    const RTA_MULTIPATH: u16 = 9;
    const RTA_TABLE: u16 = 15;
    const RTA_VIA: u16 = 18;

    let &[family, prefix, _, _, table, protocol, _, kind] = message.first_chunk()?;
    let everywhere = match family {
        AF_INET => IpAddr::from(Ipv4Addr::UNSPECIFIED),
        AF_INET6 => IpAddr::from(Ipv6Addr::UNSPECIFIED),
        _ => return None,
    };
    if kind != RTN_UNICAST || u32_at(message, 8)? & RTM_F_CLONED != 0 {
        return None;
    }
    let rest = after(message, 12);
    let hops = records(attribute(rest, RTA_MULTIPATH).unwrap_or_default()).map(|hop| after(hop, 8));
    let gateway = |hop| address(attribute(hop, RTA_GATEWAY).or_else(|| attribute(hop, RTA_VIA)?.get(2..))?);
    Some(Route {
        to: Network { address: attribute(rest, RTA_DST).and_then(address).unwrap_or(everywhere), prefix },
        table: number(rest, RTA_TABLE).unwrap_or(table.into()),
        gateways: hops.chain([rest]).filter_map(gateway).collect(),
        interface: number(rest, RTA_OIF),
        from_address: protocol == RTPROT_KERNEL,
    })
}

/// Reads the `tc` filters on frames that arrive at or leave an interface.
fn traffic_control(routing: &Netlink, interface: &mut Interface, redirects: &mut Vec<String>) -> io::Result<()> {
    const INGRESS_EGRESS_AND_ROOT: [u32; 3] = [0xffff_fff2, 0xffff_fff3, 0];
    let mut filters = Vec::new();
    for parent in INGRESS_EGRESS_AND_ROOT {
        filters
            .extend(routing.dump(RTM_GETTFILTER, &[0, interface.index, 0, parent, 0].map(u32::to_ne_bytes).concat())?);
    }
    // Each classifier nests its actions under a number of its own, but all spell out their names.
    let uses = |name: &[u8]| filters.iter().any(|filter| filter.windows(name.len()).any(|window| window == name));
    if uses(b"mirred\0") {
        redirects.push(format!("a tc filter on {} has a mirred action", interface.name));
    }
    interface.has_program |= uses(b"bpf\0");
    Ok(())
}

fn nftables_redirects() -> io::Result<Vec<String>> {
    const NFT_MSG_GETRULE: u16 = (10 << 8) | 7;
    const NFTA_RULE_TABLE: u16 = 1;
    const NFTA_RULE_CHAIN: u16 = 2;
    const NFTA_RULE_EXPRESSIONS: u16 = 4;
    const NFTA_LIST_ELEM: u16 = 1;
    const NFTA_EXPR_NAME: u16 = 1;

    let redirect = |rule: &[u8]| {
        let statement = attributes(attribute(rule, NFTA_RULE_EXPRESSIONS)?, NFTA_LIST_ELEM)
            .filter_map(|expression| attribute(expression, NFTA_EXPR_NAME).map(text))
            .find(|name| name == "fwd" || name == "dup")?;
        let (table, chain) = (text(attribute(rule, NFTA_RULE_TABLE)?), text(attribute(rule, NFTA_RULE_CHAIN)?));
        Some(format!("chain {chain} of nftables table {table} has a {statement} rule"))
    };
    let rules = Netlink::open(Some(NETFILTER))?.dump(NFT_MSG_GETRULE, &[0; 4])?;
    Ok(rules.iter().filter_map(|message| redirect(after(message, 4))).collect())
}

/// Wi-Fi radios in this namespace, which a sysfs that was mounted in another does not show.
fn wifi_radios() -> io::Result<Vec<String>> {
    const GENL_ID_CTRL: u16 = 16;
    const CTRL_CMD_GETFAMILY: u8 = 3;
    const CTRL_ATTR_FAMILY_ID: u16 = 1;
    const CTRL_ATTR_FAMILY_NAME: u16 = 2;
    const NL80211_CMD_GET_WIPHY: u8 = 1;
    const NL80211_ATTR_WIPHY_NAME: u16 = 2;

    let generic = Netlink::open(Some(GENERIC))?;
    // Asking for the family by name would load its module.
    let families = generic.dump(GENL_ID_CTRL, &[CTRL_CMD_GETFAMILY, 1, 0, 0])?;
    let id = families
        .iter()
        .map(|message| after(message, 4))
        .find(|family| attribute(family, CTRL_ATTR_FAMILY_NAME).is_some_and(|name| text(name) == "nl80211"))
        .and_then(|family| u16_at(attribute(family, CTRL_ATTR_FAMILY_ID)?, 0));
    let Some(id) = id else { return Ok(Vec::new()) };
    let radios = generic.dump(id, &[NL80211_CMD_GET_WIPHY, 1, 0, 0])?;
    let names = radios.iter().filter_map(|message| attribute(after(message, 4), NL80211_ATTR_WIPHY_NAME));
    Ok(names.map(|name| format!("Wi-Fi device {}", text(name))).collect())
}
