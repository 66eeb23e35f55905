//! Follows an intruder who starts on every sandbox host and takes over whatever answers.
//!
//! The routes through a network can be exponentially many, so a path is kept for each link that
//! leaves the sandbox. Cutting those links cuts every route.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::network::{Id, Network};

/// What the intruder can do at a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Foothold {
    /// Send frames through one group of a forwarder's ports.
    Passes { node: Id, group: usize },
    /// Send anything on any link.
    Controls(Id),
}

impl Foothold {
    fn node(self) -> Id {
        let (Self::Passes { node, .. } | Self::Controls(node)) = self;
        node
    }
}

/// One direction of a link.
#[derive(Clone, Copy)]
struct Hop {
    link: usize,
    to: Id,
}

/// A link by which frames leave the sandbox.
pub struct Exit {
    /// From a sandbox host to the link's near end.
    pub approach: Vec<Id>,
    pub beyond: Id,
    /// The near end is taken over, rather than forwarding as it was set up to.
    pub by_takeover: bool,
}

impl Exit {
    pub fn path(&self) -> Vec<Id> {
        self.approach.iter().copied().chain([self.beyond]).collect()
    }
}

/// Everything that the intruder reaches, and by which paths.
#[derive(Default)]
pub struct Spread {
    /// By position in [`Network::links`].
    pub exits: BTreeMap<usize, Exit>,
    /// Sandbox forwarders that answer the sandbox, each with the port that has the address.
    pub answering: BTreeMap<Id, Id>,
    /// Each foothold, with the one that it was gained from.
    gained: BTreeMap<Foothold, Option<Foothold>>,
    /// The first foothold at each node.
    first: BTreeMap<Id, Foothold>,
}

impl Spread {
    pub fn through(network: &Network) -> Self {
        let mut hops = vec![Vec::new(); network.nodes.len()];
        for (index, link) in network.links.iter().enumerate() {
            hops[link.from].push(Hop { link: index, to: link.to });
            if !link.one_way.is_some_and(|enforcement| enforcement.holds()) {
                hops[link.to].push(Hop { link: index, to: link.from });
            }
        }
        let mut search = Search { network, hops, queue: VecDeque::new(), spread: Self::default() };

        // Hosts on the border start last, so that a path shows how an inner host gets to them.
        let mut hosts: Vec<Id> = network.sandbox_hosts().collect();
        hosts.sort_by_key(|&host| search.hops[host].iter().any(|hop| !network.inside(hop.to)));
        for host in hosts {
            search.gain(Foothold::Controls(host), None);
            search.run(Stage::Inside);
        }
        search.queue = search.spread.gained.keys().copied().collect();
        search.run(Stage::Beyond);
        search.spread
    }

    pub fn reaches(&self, node: Id) -> bool {
        self.first.contains_key(&node)
    }

    pub fn controls(&self, node: Id) -> bool {
        self.gained.contains_key(&Foothold::Controls(node))
    }

    /// Empty if the node is not reached.
    pub fn path_to(&self, node: Id) -> Vec<Id> {
        self.first.get(&node).map(|&foothold| self.trace(foothold)).unwrap_or_default()
    }

    /// Each pair of neighbours on a path out, in the direction of travel.
    pub fn steps_out(&self) -> BTreeSet<(Id, Id)> {
        let steps = |path: Vec<Id>| path.windows(2).map(|pair| (pair[0], pair[1])).collect::<Vec<_>>();
        self.exits.values().map(Exit::path).flat_map(steps).collect()
    }

    fn trace(&self, end: Foothold) -> Vec<Id> {
        let back = std::iter::successors(Some(end), |foothold| self.gained.get(foothold).copied().flatten());
        let mut path: Vec<Id> = back.map(Foothold::node).collect();
        path.reverse();
        path.dedup();
        path
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Stop at the border, and note each exit.
    Inside,
    /// Go on through the exits, to see what they lead to.
    Beyond,
}

struct Search<'a> {
    network: &'a Network,
    hops: Vec<Vec<Hop>>,
    queue: VecDeque<Foothold>,
    spread: Spread,
}

impl Search<'_> {
    fn gain(&mut self, foothold: Foothold, from: Option<Foothold>) {
        if let Entry::Vacant(place) = self.spread.gained.entry(foothold) {
            place.insert(from);
            self.spread.first.entry(foothold.node()).or_insert(foothold);
            self.queue.push_back(foothold);
        }
    }

    fn run(&mut self, stage: Stage) {
        let network = self.network;
        while let Some(foothold) = self.queue.pop_front() {
            let node = foothold.node();
            let mut hops = self.hops[node].clone();
            if let (Foothold::Passes { group, .. }, Some(forwarder)) = (foothold, network.forwarder(node)) {
                let ports = &forwarder.groups[group];
                hops.retain(|hop| ports.contains(&hop.to));
                // An address on one port answers every port that frames reach it from.
                let addressed =
                    forwarder.managed_on.iter().chain(&forwarder.address_on).find(|port| ports.contains(port));
                if let Some(&port) = addressed {
                    if stage == Stage::Inside {
                        self.spread.answering.entry(node).or_insert(port);
                    }
                    self.gain(Foothold::Controls(node), Some(foothold));
                }
            }
            for hop in hops {
                if stage == Stage::Beyond || network.inside(hop.to) {
                    self.arrive(hop.to, foothold);
                } else if !self.spread.exits.contains_key(&hop.link) {
                    let by_takeover = matches!(foothold, Foothold::Controls(_));
                    let exit = Exit { approach: self.spread.trace(foothold), beyond: hop.to, by_takeover };
                    self.spread.exits.insert(hop.link, exit);
                }
            }
        }
    }

    fn arrive(&mut self, node: Id, from: Foothold) {
        let Some(forwarder) = self.network.forwarder(node) else {
            return self.gain(Foothold::Controls(node), Some(from));
        };
        for (group, _) in forwarder.groups.iter().enumerate().filter(|(_, ports)| ports.contains(&from.node())) {
            self.gain(Foothold::Passes { node, group }, Some(from));
        }
    }
}
