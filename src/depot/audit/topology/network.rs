//! A topology in which every name has been resolved.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::file::{self, Enforcement, Name, Source};
use crate::console::{Error, Result};

const MAX_NAME_BYTES: usize = 200;

/// A position in [`Network::nodes`].
pub type Id = usize;

pub struct Network {
    pub zones: Vec<Zone>,
    pub nodes: Vec<Node>,
    pub links: Vec<Link>,
}

pub struct Zone {
    pub name: String,
    pub sandbox: bool,
}

pub struct Node {
    pub name: String,
    /// A position in [`Network::zones`].
    pub zone: usize,
    pub radio: bool,
    pub kind: Kind,
}

pub enum Kind {
    Host { upstream: Option<Id> },
    Forwarder(Forwarder),
}

/// A port is known by the neighbour at its far end.
pub struct Forwarder {
    pub address_on: BTreeSet<Id>,
    pub managed_on: BTreeSet<Id>,
    /// Frames pass among the ports of a group. Every port is in at least one.
    pub groups: Vec<BTreeSet<Id>>,
}

pub struct Link {
    pub from: Id,
    pub to: Id,
    pub one_way: Option<Enforcement>,
}

impl Network {
    pub fn load(path: &Path) -> Result<Self> {
        let source = Source::read(path)?;
        let file = source.parse()?;
        let zones = Names::define(&source, "zone", file.zone.iter().map(|zone| &zone.name))?;
        let names = file.host.iter().map(|host| &host.name).chain(file.forwarder.iter().map(|each| &each.name));
        let names = Names::define(&source, "host or forwarder", names)?;
        let links = links(&file, &names)?;

        let node = |name: &Name, zone, radio, kind| -> Result<Node> {
            Ok(Node { name: name.get_ref().clone(), zone: zones.find(zone)?, radio, kind })
        };
        let mut nodes = Vec::new();
        for host in &file.host {
            let upstream = host.upstream.as_ref().map(|name| names.find(name)).transpose()?;
            nodes.push(node(&host.name, &host.zone, host.radio, Kind::Host { upstream })?);
        }
        let mut ports = vec![BTreeSet::new(); names.defined.len()];
        for link in &links {
            ports[link.from].insert(link.to);
            ports[link.to].insert(link.from);
        }
        for written in &file.forwarder {
            let kind = Kind::Forwarder(forwarder(written, &ports[nodes.len()], &names)?);
            nodes.push(node(&written.name, &written.zone, written.radio, kind)?);
        }
        let zones = file.zone.iter().map(|zone| Zone { name: zone.name.get_ref().clone(), sandbox: zone.sandbox });
        let network = Self { zones: zones.collect(), nodes, links };

        // Without both sides, any description would pass.
        if network.sandbox_hosts().next().is_none() {
            return Err(source
                .error("no host is in the sandbox")
                .hint("add a [[zone]] with `sandbox = true`, and a [[host]] whose `zone` names it"));
        }
        if (0..network.nodes.len()).all(|id| network.inside(id)) {
            return Err(source
                .error("nothing is outside the sandbox, so no path out could be found")
                .hint("add a [[zone]] with `sandbox = false`, and in it the host that packages come from"));
        }
        Ok(network)
    }

    pub fn inside(&self, id: Id) -> bool {
        self.zones[self.nodes[id].zone].sandbox
    }

    pub fn name(&self, id: Id) -> &str {
        &self.nodes[id].name
    }

    pub fn forwarder(&self, id: Id) -> Option<&Forwarder> {
        match &self.nodes[id].kind {
            Kind::Forwarder(forwarder) => Some(forwarder),
            Kind::Host { .. } => None,
        }
    }

    pub fn sandbox_hosts(&self) -> impl Iterator<Item = Id> {
        (0..self.nodes.len()).filter(|&id| self.inside(id) && self.forwarder(id).is_none())
    }
}

fn links(file: &file::File, names: &Names) -> Result<Vec<Link>> {
    let link = |from: &Name, to: &Name, one_way| match (names.find(from)?, names.find(to)?) {
        (a, b) if a == b => Err(names.error(to, "is linked to itself").hint("name the link's other end")),
        (from, to) => Ok(Link { from, to, one_way }),
    };
    let mut links = Vec::new();
    for file::Link { between } in &file.link {
        let [from, to] = between.get_ref().as_slice() else {
            let message = format!("a link has 2 ends, and this one has {}", between.get_ref().len());
            let hint = "write one [[link]] for each cable; a shared segment is a [[forwarder]]";
            return Err(names.source.error_at(between.span().start, message).hint(hint));
        };
        links.push(link(from, to, None)?);
    }
    for one_way in &file.one_way {
        links.push(link(&one_way.from, &one_way.to, Some(one_way.enforced_by))?);
    }
    Ok(links)
}

fn forwarder(written: &file::Forwarder, ports: &BTreeSet<Id>, names: &Names) -> Result<Forwarder> {
    let port = |name: &Name| match names.find(name)? {
        id if ports.contains(&id) => Ok(id),
        _ => Err(names
            .error(name, &format!("has no link to {:?}", written.name.get_ref()))
            .hint("a port is named after the neighbour at its far end: name that neighbour, or add the [[link]]")),
    };
    let set = |list: &Vec<Name>| list.iter().map(port).collect::<Result<BTreeSet<Id>>>();
    let groups = match &written.groups {
        Some(groups) => groups.iter().map(set).collect::<Result<_>>()?,
        None => vec![ports.clone()],
    };
    let grouped: BTreeSet<Id> = groups.iter().flatten().copied().collect();
    if let Some(&forgotten) = ports.difference(&grouped).next() {
        return Err(names
            .error(
                &written.name,
                &format!("has a link to {:?}, which is in none of its groups", names.defined[forgotten]),
            )
            .hint("add it to a group; a port that forwards nothing gets a group of its own"));
    }
    Ok(Forwarder { address_on: set(&written.address_on)?, managed_on: set(&written.managed_on)?, groups })
}

/// The names of one sort of thing, numbered in the order of their definitions.
struct Names<'a> {
    source: &'a Source<'a>,
    noun: &'static str,
    defined: Vec<&'a str>,
    ids: BTreeMap<&'a str, usize>,
}

impl<'a> Names<'a> {
    fn define(source: &'a Source<'a>, noun: &'static str, written: impl Iterator<Item = &'a Name>) -> Result<Self> {
        let mut names = Self { source, noun, defined: Vec::new(), ids: BTreeMap::new() };
        for name in written {
            let text = name.get_ref().as_str();
            if text.trim().is_empty() || text.len() > MAX_NAME_BYTES {
                let message = format!("the name of a {noun} cannot be blank, or longer than {MAX_NAME_BYTES} bytes");
                return Err(source.error_at(name.span().start, message));
            }
            if names.ids.insert(text, names.defined.len()).is_some() {
                return Err(names.error(name, "is defined twice").hint(format!("give each {noun} a name of its own")));
            }
            names.defined.push(text);
        }
        Ok(names)
    }

    fn find(&self, name: &Name) -> Result<usize> {
        self.ids.get(name.get_ref().as_str()).copied().ok_or_else(|| {
            let error = self.error(name, &format!("is not the name of any {}", self.noun));
            // The likeliest first: those that begin the same way, whatever their case.
            let wanted = name.get_ref().trim().to_lowercase();
            let shared =
                |known: &str| known.to_lowercase().chars().zip(wanted.chars()).take_while(|(a, b)| a == b).count();
            let mut known = self.defined.clone();
            known.sort_by_cached_key(|known| std::cmp::Reverse(shared(known)));
            known.truncate(5);
            error.hint(if known.is_empty() {
                format!("define the {}", self.noun)
            } else {
                format!("define it, or use a name that is defined, such as one of {known:?}")
            })
        })
    }

    fn error(&self, name: &Name, predicate: &str) -> Error {
        self.source.error_at(name.span().start, format_args!("{:?} {predicate}", name.get_ref()))
    }
}
