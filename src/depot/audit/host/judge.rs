//! Checks a host's facts against the rules.

use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};

use super::facts::{Facts, Interface, Parent, Route, Setting, Socket, Unread};
use super::known::{PLACEHOLDER_TUNNELS, TCP_MANAGEMENT, UDP_MANAGEMENT, is_radio, is_tunnel};
use super::roles::{Role, Roles};
use crate::depot::audit::report::Report;
use crate::depot::audit::report::Rule::{
    AddresslessForwarders, NoForwardingOut, NoRadio, OneNetwork, OneWayIn, OutOfBandManagement,
};

const MAIN_TABLE: u32 = 254;

pub fn judge(facts: &Facts, roles: &Roles) -> Report {
    let mut judge = Judge { facts, roles, report: Report::default() };
    for interface in facts.interfaces.iter().filter(|interface| !interface.loopback) {
        judge.interface(interface);
    }
    for route in &facts.routes {
        judge.route(route);
    }
    for socket in &facts.sockets {
        judge.socket(socket);
    }
    for resolver in &facts.resolvers {
        judge.resolver(resolver);
    }
    judge.settings();
    judge.hardware();
    for unread in &facts.unread {
        judge.unread(unread);
    }
    judge.report
}

struct Judge<'a> {
    facts: &'a Facts,
    roles: &'a Roles,
    report: Report,
}

impl<'a> Judge<'a> {
    fn by_index(&self, index: u32) -> Option<&'a Interface> {
        self.facts.interfaces.iter().find(|interface| interface.index == index)
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &'a Interface> + use<'a> {
        let roles = self.roles;
        self.facts.interfaces.iter().filter(move |interface| roles.of(interface) == role)
    }

    fn interface(&mut self, interface: &Interface) {
        let (name, role) = (&interface.name, self.roles.of(interface));
        if is_radio(interface) {
            self.radio(format!("interface {name}"));
        } else if is_tunnel(interface) {
            let idle = !interface.up && interface.networks.is_empty() && role == Role::Other;
            if !(idle && PLACEHOLDER_TUNNELS.contains(&name.as_str())) {
                let evidence = format!("{} is a tunnel, whose far end can be anywhere", describe(interface));
                self.report.violation(OneNetwork, "tunnel", evidence, "delete it, and whatever sets it up");
            }
        } else {
            match role {
                Role::Other => self.report.violation(
                    OneNetwork,
                    "second-network",
                    format!("{} is neither a sandbox interface nor the diode", describe(interface)),
                    "remove the interface (root can bring up one that is only down), \
                     or name it with --sandbox if it leads only to the sandbox",
                ),
                Role::Sandbox => self.report.unproven(
                    OneNetwork,
                    "far-end",
                    format!("{} is said to lead only to the sandbox", describe(interface)),
                    "trace its cable, audit the other hosts on it, and check the whole with --topology",
                ),
                Role::Diode => self.diode(interface),
            }
        }
        if role != Role::Other {
            self.stacking(interface, role);
        }
        if matches!(interface.kind.as_str(), "bridge" | "openvswitch") {
            self.bridge(interface);
        }
        if interface.has_program {
            let evidence = format!("an XDP or tc program on {name} can send frames anywhere");
            self.report.unproven(NoForwardingOut, "packet-program", evidence, "read the program, or detach it");
        }
    }

    fn diode(&mut self, diode: &Interface) {
        self.report.unproven(
            OneWayIn,
            "direction",
            format!("the direction of the link on {} cannot be seen from this host", diode.name),
            "inspect the device that enforces it, and transmit from here while counting frames on the far side",
        );
        for neighbour in &diode.answering {
            self.two_way(format!("{neighbour} has answered this host on {}", diode.name));
        }
    }

    fn two_way(&mut self, evidence: String) {
        let fix = "put an optical diode or the addressless forwarder in the link";
        self.report.violation(OneWayIn, "two-way-diode", evidence, fix);
    }

    /// Root on this host can change a VLAN tag or a second MAC address, so neither separates two networks on one port.
    fn stacking(&mut self, interface: &Interface, role: Role) {
        let name = &interface.name;
        match interface.parent {
            Some(Parent::InAnotherNamespace) => self.report.unproven(
                OneNetwork,
                "hidden-parent",
                format!("{name} is stacked on an interface in another network namespace"),
                "audit that namespace too",
            ),
            Some(Parent::Here(index)) => {
                if let Some(parent) = self.by_index(index).filter(|parent| self.roles.of(parent) != role) {
                    let evidence = format!("{name} shares the port {} with another network", parent.name);
                    self.report.violation(OneNetwork, "shared-port", evidence, "give each network a port of its own");
                }
            }
            None => {}
        }
    }

    fn bridge(&mut self, bridge: &Interface) {
        let ports: Vec<_> = self.facts.interfaces.iter().filter(|port| port.master == Some(bridge.index)).collect();
        let (inside, outside): (Vec<&Interface>, Vec<_>) =
            ports.iter().partition(|port| self.roles.of(port) == Role::Sandbox);
        if inside.is_empty() && self.roles.of(bridge) != Role::Sandbox {
            return;
        }
        if !outside.is_empty() {
            let outside = list(outside.iter().map(|port| &port.name));
            let evidence = format!("the bridge {} joins the sandbox to {outside}", bridge.name);
            let fix = "take each such port off the bridge (`ip link set PORT nomaster`)";
            self.report.violation(NoForwardingOut, "bridge", evidence, fix);
        }
        if ports.len() > 1 && !bridge.networks.is_empty() {
            let evidence = format!("{} forwards for the sandbox and has an address", describe(bridge));
            let fix =
                "remove the bridge's addresses, IPv6 link-local too, and serve from a host behind one of its ports";
            self.report.violation(AddresslessForwarders, "bridge-address", evidence, fix);
        }
    }

    fn route(&mut self, route: &Route) {
        let interface = route.interface.and_then(|index| self.by_index(index));
        let mut evidence = format!("there is a route to {}", route.to);
        if !route.gateways.is_empty() {
            evidence += &format!(" via {}", list(&route.gateways));
        }
        if let Some(interface) = interface {
            evidence += &format!(" on {}", interface.name);
        }
        if route.table != MAIN_TABLE {
            evidence += &format!(" in table {}", route.table);
        }
        let fix = "delete the route, and its source: network settings, DHCP or router advertisements";
        let attached = |interface: &Interface| {
            interface.loopback || interface.networks.iter().any(|network| network.covers(route.to))
        };
        if route.to.prefix == 0 {
            self.report.violation(OneNetwork, "default-route", format!("{evidence}, a default route"), fix);
        } else if !route.gateways.is_empty() {
            let evidence = format!("{evidence}, so a router has an address that this host can reach");
            self.report.violation(AddresslessForwarders, "gateway", evidence, fix);
        } else if !route.from_address && !route.to.is_link_local() && !interface.is_some_and(attached) {
            let evidence = format!("{evidence}, beyond that interface's own networks");
            self.report.violation(OneNetwork, "foreign-route", evidence, fix);
        }
    }

    fn on_diode(&self, address: IpAddr) -> bool {
        self.with_role(Role::Diode).flat_map(|diode| &diode.networks).any(|network| network.address == address)
    }

    fn in_sandbox(&self, address: IpAddr) -> bool {
        self.with_role(Role::Sandbox).flat_map(|interface| &interface.networks).any(|network| network.contains(address))
    }

    fn socket(&mut self, socket: &Socket) {
        match *socket {
            Socket::Udp(local) => self.management("UDP", local, &UDP_MANAGEMENT),
            Socket::TcpListener(local) if self.on_diode(local.ip()) => self.report.violation(
                OneWayIn,
                "diode-listener",
                format!("a program listens for TCP on the diode's address, at {local}"),
                "bind it to a sandbox address or a Unix socket: TCP works only over a two-way link",
            ),
            Socket::TcpListener(local) => self.management("TCP", local, &TCP_MANAGEMENT),
            Socket::TcpConnection { local, peer } => {
                let inside = peer.ip() == local.ip() || peer.ip().is_loopback() || self.in_sandbox(peer.ip());
                let evidence = format!("a TCP connection is open between {local} and {peer}");
                if !inside && self.on_diode(local.ip()) {
                    self.two_way(format!("{evidence}, across the diode"));
                } else if !inside && !self.on_diode(peer.ip()) {
                    let fix = "find the program with `ss -tp`, and remove the path that it uses";
                    self.report.violation(OneNetwork, "connection", format!("{evidence}, outside the sandbox"), fix);
                }
            }
        }
    }

    fn management(&mut self, protocol: &str, local: SocketAddr, services: &[(u16, &str)]) {
        let service = services.iter().find(|(port, _)| *port == local.port() && !local.ip().is_loopback());
        if let Some((_, service)) = service {
            let evidence = format!("a program listens on {protocol} {local}, the port of {service}");
            let fix = "stop and disable the service, and manage this host from its console";
            self.report.violation(OutOfBandManagement, "management-port", evidence, fix);
        }
    }

    fn resolver(&mut self, Setting { source, value }: &Setting) {
        let address = value.split('%').next().and_then(|text| text.parse::<IpAddr>().ok()).map(|ip| ip.to_canonical());
        if address.is_some_and(|address| address.is_loopback() || address.is_unspecified() || self.in_sandbox(address))
        {
            let evidence = format!("{source} names the resolver {value}, which could pass queries on");
            self.report.unproven(OneNetwork, "resolver", evidence, "see that it has no upstream, and audit its host");
        } else {
            let evidence = format!("{source} names the resolver {value}, which is not in the sandbox");
            self.report.violation(OneNetwork, "resolver", evidence, "remove it: a name in a query carries data out");
        }
    }

    fn settings(&mut self) {
        for switch in &self.facts.forwarding {
            let fix = format!("set {switch} to 0 with sysctl, and in /etc/sysctl.d");
            self.report.violation(NoForwardingOut, "forwarding", format!("{switch} is on"), fix);
        }
        for redirect in &self.facts.redirects {
            let fix = "delete it: it moves frames between interfaces even with forwarding off";
            self.report.violation(NoForwardingOut, "redirect", redirect, fix);
        }
        for Setting { source, value } in &self.facts.proxies {
            let fix = "remove the setting and the proxy, and point clients at the depot";
            self.report.violation(OneWayIn, "proxy", format!("{source} names the proxy {value}"), fix);
        }
    }

    fn radio(&mut self, radio: impl Display) {
        let fix = "take the hardware out, or disable it in firmware: root can undo rfkill and load drivers";
        self.report.violation(NoRadio, "radio", format!("this host has a radio: {radio}"), fix);
    }

    fn hardware(&mut self) {
        for radio in &self.facts.radios {
            self.radio(radio);
        }
        if self.facts.has_vsock {
            let evidence = "this kernel has vsock, which can reach a hypervisor without any interface";
            self.report.unproven(OneNetwork, "vsock", evidence, "see that this machine is given no vsock device");
        }
        if self.facts.has_management_controller {
            let evidence = "this host has a management controller, which root can talk to";
            let fix = "see that it shares no port with the host, and that its own port leads to no other network";
            self.report.unproven(OutOfBandManagement, "management-controller", evidence, fix);
        }
    }

    fn unread(&mut self, unread: &Unread) {
        let (rule, source, fix) = match unread {
            Unread::Nftables => (NoForwardingOut, "the nftables rules", "audit again as root"),
            Unread::Devices => (NoRadio, "the devices in /sys/class", "audit again as root, with /sys mounted"),
            Unread::Settings(file) => (OneWayIn, file.as_str(), "audit again as root"),
        };
        self.report.unproven(rule, "unread", format!("could not read {source}"), fix);
    }
}

/// Such as `eth1 (veth, down, 192.0.2.1/24)`.
fn describe(interface: &Interface) -> String {
    let kind = Some(interface.kind.clone()).filter(|kind| !kind.is_empty());
    let state = if interface.up { "up" } else { "down" }.to_owned();
    let details = kind.into_iter().chain([state]).chain(interface.networks.iter().map(ToString::to_string));
    format!("{} ({})", interface.name, list(details))
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
