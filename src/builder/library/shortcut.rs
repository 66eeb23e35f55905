//! Solves the builds for which every first choice fits, without walking their whole closure.
//!
//! Most builds are such, and their closures overlap. So each slot gets one *holder*, and a need is *proven* once it has
//! led only to holders. Proven needs cannot clash with each other, so a later build may stop at them. The answer is the
//! one that the search would give, which is left whatever does not fit this pattern.

use super::graph::{BuildId, Graph, SlotId};
use super::needs::{FeatureId, NeedId};
use super::search::Goal;
use super::{Kind, Targets};

/// The number of an attempt.
type Moment = u32;
const NEVER: Moment = Moment::MAX;

pub struct Shortcut {
    /// All of the library's. It deals only with what is the same on each.
    targets: Targets,
    now: Moment,
    /// By slot: its holder, and since when.
    holders: Vec<(BuildId, Moment)>,
    /// By need: when it was proven. It leads to no slot that got its holder later.
    proven: Vec<Moment>,
    /// The needs that this attempt follows, each with what `proven` had for it.
    agenda: Vec<(NeedId, Moment)>,
    taken: Vec<BuildId>,
}

impl Shortcut {
    pub fn new(targets: Targets) -> Self {
        Self { targets, now: 0, holders: Vec::new(), proven: Vec::new(), agenda: Vec::new(), taken: Vec::new() }
    }

    /// Gives those builds of the solution that no earlier one had, and perhaps more of it. `None` says nothing about the goal.
    pub fn solve(&mut self, graph: &Graph, goal: Goal, targets: Targets) -> Option<&[BuildId]> {
        let (build, feature) = match goal {
            Goal::Build(build) => (build, None),
            Goal::Feature(build, feature) => (build, Some(feature)),
            Goal::Need(_) => return None,
        };
        if targets != self.targets || graph.node(build).usable() != targets || self.now + 1 == NEVER {
            return None;
        }
        self.now += 1;
        self.holders.resize(graph.slot_count as usize, (0, NEVER));
        self.proven.resize(graph.needs.count(), NEVER);
        self.taken.clear();
        let walked = self.walk(graph, build, feature.as_slice());
        for (need, before) in self.agenda.drain(..) {
            self.proven[need as usize] = if walked.is_some() { before.min(self.now) } else { before };
        }
        walked.map(|()| self.taken.as_slice())
    }

    fn walk(&mut self, graph: &Graph, goal: BuildId, features: &[FeatureId]) -> Option<()> {
        let own = graph.node(goal).slot;
        // The goal may be an older version than its slot's holder, and must then be sure not to need that.
        let (holder, since) = self.holders[own as usize];
        let safe_before = if holder == goal { NEVER } else { since };
        self.add_needs(graph, goal, features, safe_before)?;
        let mut next = 0;
        while let Some((need, _)) = self.agenda.get(next) {
            let edge = graph.edge(*need);
            let build = *edge.candidates?.iter().find(|build| graph.node(**build).usable() != 0)?;
            let node = graph.node(build);
            if edge.has_several_options() || node.usable() != self.targets || (node.slot == own && build != goal) {
                return None;
            }
            self.hold(graph, node.slot, build)?;
            self.taken.push(build);
            self.add_needs(graph, build, &edge.terms.features, safe_before)?;
            next += 1;
        }
        Some(())
    }

    fn hold(&mut self, graph: &Graph, slot: SlotId, build: BuildId) -> Option<()> {
        let (holder, since) = &mut self.holders[slot as usize];
        if *since == NEVER {
            // Most needs lead to a slot's newest build, so an older one would be in their way.
            let newer = build.checked_sub(1).map(|newer| graph.node(newer));
            if newer.is_some_and(|newer| newer.slot == slot && newer.usable() != 0) {
                return None;
            }
            (*holder, *since) = (build, self.now);
        }
        (*holder == build).then_some(())
    }

    fn add_needs(&mut self, graph: &Graph, build: BuildId, features: &[FeatureId], safe_before: Moment) -> Option<()> {
        for need in graph.needs_of(build)? {
            let proven = &mut self.proven[*need as usize];
            if *proven < safe_before || *proven == self.now {
                continue;
            }
            let terms = graph.edge(*need).terms;
            if terms.kind == Kind::Wanted
                || terms.when.is_some_and(|feature| !features.contains(&feature))
                || terms.except & self.targets == self.targets
            {
                continue;
            }
            if terms.kind != Kind::Required || terms.except & self.targets != 0 {
                return None;
            }
            self.agenda.push((*need, std::mem::replace(proven, self.now)));
        }
        Some(())
    }
}
