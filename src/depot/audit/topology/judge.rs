//! Checks a described network against the rules.

use super::file::Enforcement;
use super::network::{Id, Kind, Link, Network};
use super::spread::{Exit, Spread};
use crate::depot::audit::report::Rule::{
    AddresslessForwarders, NoForwardingOut, NoRadio, OneNetwork, OneWayIn, OutOfBandManagement,
};
use crate::depot::audit::report::{Finding, Report};

pub fn judge(network: &Network, spread: &Spread) -> Report {
    let all = 0..network.nodes.len();
    let reached: Vec<Id> = all.clone().filter(|&id| !network.inside(id) && spread.reaches(id)).collect();
    let mut report = Report { reached: Some(names(network, &reached)), ..Report::default() };
    for (&link, exit) in &spread.exits {
        let mut finding = way_out(network, &network.links[link], exit);
        finding.path = names(network, &exit.path());
        report.violations.push(finding);
    }
    for (&forwarder, &port) in &spread.answering {
        report.violations.push(answering(network, forwarder, port));
    }
    for id in all.filter(|&id| network.inside(id)) {
        node(network, spread, id, &mut report);
    }
    ways_in(network, &mut report);
    report.unproven(
        OneNetwork,
        "description",
        "only what the file describes was checked",
        "compare it with the cables, and run `audit --sandbox` on each host",
    );
    report
}

fn names(network: &Network, ids: &[Id]) -> Vec<String> {
    ids.iter().map(|&id| network.name(id).to_owned()).collect()
}

fn way_out(network: &Network, link: &Link, exit: &Exit) -> Finding {
    let near_end = if link.to == exit.beyond { link.from } else { link.to };
    let (near, far) = (network.name(near_end), network.name(exit.beyond));
    let zone = &network.zones[network.nodes[exit.beyond].zone].name;
    match link.one_way {
        Some(_) if link.from == near_end => Finding::new(
            OneWayIn,
            "outward-link",
            format!("the one-way link from {near} to {far} leads out of the sandbox"),
            "remove it, or swap `from` and `to` if data flows the other way",
        ),
        Some(enforcement) => Finding::new(
            OneWayIn,
            "unenforced-link",
            format!("the link from {far} to {near} is kept one way by {}", enforcement.words()),
            "use a separate device, or media that are write-once, write-blocked in hardware or never returned",
        ),
        None if network.forwarder(near_end).is_none() => Finding::new(
            OneNetwork,
            "second-network",
            format!("{near} is in the sandbox and is linked to {far}, in the zone {zone}"),
            format!("remove the link between {near} and {far}, and bring data in one way"),
        ),
        None if exit.by_takeover => Finding::new(
            NoForwardingOut,
            "forwarder-takeover",
            format!("{near} answers the sandbox, and once taken over it can send to {far}, in the zone {zone}"),
            format!("give the sandbox a forwarder of its own, or take away the address of {near}"),
        ),
        None => Finding::new(
            NoForwardingOut,
            "forwarding",
            format!("{near} forwards the sandbox's frames to {far}, in the zone {zone}"),
            format!("remove the link between {near} and {far}"),
        ),
    }
}

fn answering(network: &Network, id: Id, port: Id) -> Finding {
    let place = format!("on its port to {}, which the sandbox can reach", network.name(port));
    let name = network.name(id);
    if network.forwarder(id).is_some_and(|forwarder| forwarder.managed_on.contains(&port)) {
        let fix = format!("manage {name} from its console, or on a port that forwards nothing");
        Finding::new(OutOfBandManagement, "in-band-management", format!("{name} is managed {place}"), fix)
    } else {
        let fix = format!("remove the address, so that {name} only passes frames");
        Finding::new(AddresslessForwarders, "forwarder-address", format!("{name} has an address {place}"), fix)
    }
}

fn node(network: &Network, spread: &Spread, id: Id, report: &mut Report) {
    let name = network.name(id);
    if network.nodes[id].radio {
        let mut finding = Finding::new(NoRadio, "radio", format!("{name} has a radio"), "take the hardware out");
        if spread.reaches(id) {
            finding.path = names(network, &spread.path_to(id));
            finding.path.push("(radio)".to_owned());
        }
        report.violations.push(finding);
    }
    match &network.nodes[id].kind {
        &Kind::Host { upstream: Some(upstream) } if !network.inside(upstream) => report.violation(
            OneWayIn,
            "proxy",
            format!("{name} fetches packages from {}, so requests from the sandbox leave it", network.name(upstream)),
            format!("replace {name} with a depot, which serves from its own disk"),
        ),
        Kind::Forwarder(forwarder) if forwarder.groups.len() > 1 && !spread.controls(id) => report.unproven(
            NoForwardingOut,
            "groups",
            format!("{name} is said to keep its groups of ports apart"),
            "read its configuration; separate hardware is stronger",
        ),
        _ => {}
    }
}

fn ways_in(network: &Network, report: &mut Report) {
    let mut wires = Vec::new();
    for link in network.links.iter().filter(|link| !network.inside(link.from) && network.inside(link.to)) {
        let Some(enforcement) = link.one_way.filter(|enforcement| enforcement.holds()) else { continue };
        let ends = format!("from {} to {}", network.name(link.from), network.name(link.to));
        let evidence = format!("the link {ends} is said to be kept one way by {}", enforcement.words());
        if enforcement == Enforcement::Device {
            let fix = "inspect the device, and transmit from inside while counting frames outside";
            report.unproven(OneWayIn, "direction", evidence, fix);
            wires.push(ends);
        } else {
            report.unproven(OneWayIn, "direction", evidence, "inspect the media, and how they are handled");
        }
    }
    if wires.len() > 1 {
        let evidence = format!("data enters by {} links: {}", wires.len(), wires.join("; "));
        report.violation(OneWayIn, "several-links", evidence, "keep one, and send everything through it");
    }
}
