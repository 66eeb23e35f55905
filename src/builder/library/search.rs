//! Finds builds that can be installed together with one build, the preferred first.
//!
//! That each requirement has some version is not enough: two of them may ask for different versions of a third. So
//! every build is solved by itself. That is done millions of times, and most are easy, so this is a plain depth-first
//! search on reused arrays. From a dead end it jumps to the latest choice that had a part in it, and a build that
//! fails whatever else is chosen is ruled out for all later searches.

use std::cell::Cell;
use std::collections::HashSet;

use super::graph::{BuildId, Graph, SlotId};
use super::needs::{FeatureId, NeedId};
use super::{Kind, Targets};

/// The most dead ends in one search.
const MOST_JUMPS: usize = 20_000;
const NONE: u32 = u32::MAX;

/// The number of a choice. Number 0 is the question itself.
type Level = u32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Goal {
    Build(BuildId),
    Feature(BuildId, FeatureId),
    Need(NeedId),
}

/// What the graph does not know yet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unknown {
    Needs(BuildId),
    Candidates(NeedId),
}

pub enum Outcome {
    Solved,
    /// With the need that could not be met.
    Impossible(Option<NeedId>),
    GaveUp,
}

#[derive(Clone, Copy)]
struct Item {
    goal: Goal,
    /// The choices because of which it must be met.
    causes: [Level; 2],
}

#[derive(Default)]
struct Choice {
    item: usize,
    /// How many options have been tried.
    tried: usize,
    /// What the present option has added.
    added: Option<Goal>,
    agenda_before: usize,
    bounds_before: usize,
    /// The earlier choices that stood in the way of its options.
    culprits: Vec<Level>,
}

/// A need that whatever is put in a slot must meet.
struct Bound {
    need: NeedId,
    level: Level,
    slot: SlotId,
    earlier: u32,
}

#[derive(Default)]
pub struct Search {
    /// By slot: the choice that has filled it, and its latest bound.
    slots: Vec<(Level, u32)>,
    bounds: Vec<Bound>,
    features: HashSet<(BuildId, FeatureId), foldhash::fast::RandomState>,
    agenda: Vec<Item>,
    choices: Vec<Choice>,
    target: Targets,
    /// The targets for which every step so far would have been the same.
    pub alike: Targets,
    /// Whether a need has come upon the build that was chosen first.
    pub has_met_goal: Cell<bool>,
    /// Each was taken to be no obstacle. A solution counts only if there is none.
    pub unknown: Vec<Unknown>,
}

impl Search {
    /// Solves for the first of `targets`, and for those that turn out alike.
    pub fn solve(&mut self, graph: &Graph, goal: Goal, targets: Targets) -> Outcome {
        self.unwind(graph, 0);
        self.slots.resize(graph.slot_count as usize, (NONE, NONE));
        (self.target, self.alike) = (1 << targets.trailing_zeros(), targets);
        self.unknown.clear();
        self.has_met_goal.set(false);
        self.choices.push(Choice::default());
        if let Goal::Feature(build, _) = goal {
            self.agenda.push(Item { goal: Goal::Build(build), causes: [0, 0] });
        }
        self.agenda.push(Item { goal, causes: [0, 0] });
        let (mut next, mut jumps) = (0, 0);
        while let Some(item) = self.agenda.get(next).copied() {
            if !self.is_met(graph, item) {
                let (agenda_before, bounds_before) = (self.agenda.len(), self.bounds.len());
                self.choices.push(Choice { item: next, agenda_before, bounds_before, ..Choice::default() });
                while !self.take_next_option(graph) {
                    jumps += 1;
                    if let Some(outcome) = self.jump_back(graph).or((jumps > MOST_JUMPS).then_some(Outcome::GaveUp)) {
                        return outcome;
                    }
                }
                next = self.choices.last().map_or(0, |choice| choice.item);
            }
            next += 1;
        }
        Outcome::Solved
    }

    /// The builds of the solution.
    pub fn builds(&self) -> impl Iterator<Item = BuildId> {
        self.choices
            .iter()
            .filter_map(|choice| if let Some(Goal::Build(build)) = choice.added { Some(build) } else { None })
    }

    fn holds(&mut self, targets: Targets) -> bool {
        let holds = targets & self.target != 0;
        self.alike &= if holds { targets } else { !targets };
        holds
    }

    /// The build in a slot, and the choice that put it there.
    fn holder(&self, slot: SlotId) -> Option<(BuildId, Level)> {
        let (level, _) = self.slots[slot as usize];
        if level == 1 {
            self.has_met_goal.set(true);
        }
        match self.choices.get(level as usize)?.added? {
            Goal::Build(build) => Some((build, level)),
            _ => None,
        }
    }

    fn is_met(&mut self, graph: &Graph, Item { goal, causes }: Item) -> bool {
        match goal {
            Goal::Build(_) => false,
            Goal::Feature(build, feature) => self.features.contains(&(build, feature)),
            Goal::Need(need) => {
                let edge = graph.edge(need);
                let Some(candidates) = edge.candidates else {
                    self.unknown.push(Unknown::Candidates(need));
                    return true;
                };
                let is_chosen =
                    |build: &BuildId| self.holder(graph.node(*build).slot).filter(|(held, _)| held == build);
                let held = match edge.slot {
                    Some(slot) => self.holder(slot).filter(|(held, _)| edge.allows(*held)),
                    // Of several packages that would do, a client takes one that it already has.
                    None if edge.has_several_options() => candidates.iter().find_map(is_chosen),
                    None => None,
                };
                held.map(|(build, level)| self.turn_on(graph, &edge.terms.features, build, [level, causes[0]]))
                    .is_some()
            }
        }
    }

    fn turn_on(&mut self, graph: &Graph, features: &[FeatureId], build: BuildId, causes: [Level; 2]) {
        if !graph.has_features(build) {
            return;
        }
        self.agenda.extend(features.iter().map(|feature| Item { goal: Goal::Feature(build, *feature), causes }));
    }

    /// Gives false if the latest choice has no option left.
    fn take_next_option(&mut self, graph: &Graph) -> bool {
        let level = self.choices.len() - 1;
        let Item { goal, causes } = self.agenda[self.choices[level].item];
        loop {
            self.undo_option(graph, level);
            let tried = self.choices[level].tried;
            self.choices[level].tried += 1;
            let taken = match goal {
                Goal::Build(build) if tried == 0 => self.add_build(graph, build),
                Goal::Feature(build, feature) if tried == 0 => {
                    self.features.insert((build, feature));
                    self.choices[level].added = Some(goal);
                    self.add_needs(graph, build, Some(feature))
                }
                Goal::Need(need) => {
                    let edge = graph.edge(need);
                    let Some(build) = edge.candidates.and_then(|all| all.get(tried)) else { return false };
                    let added = self.add_build(graph, *build);
                    added.map(|()| self.turn_on(graph, &edge.terms.features, *build, [level as Level, causes[0]]))
                }
                _ => return false,
            };
            match taken {
                Ok(()) => return true,
                Err(culprit) if culprit as usize == level || self.choices[level].culprits.contains(&culprit) => {}
                Err(culprit) => self.choices[level].culprits.push(culprit),
            }
        }
    }

    /// The error is the choice that is in the way. It is the latest if nothing else has a part in it.
    fn add_build(&mut self, graph: &Graph, build: BuildId) -> Result<(), Level> {
        let (level, node) = (self.choices.len() as Level - 1, graph.node(build));
        if !self.holds(node.usable()) {
            return Err(level);
        }
        if let Some((held, culprit)) = self.holder(node.slot) {
            return if held == build { Ok(()) } else { Err(culprit) };
        }
        let latest = self.bounds.get(self.slots[node.slot as usize].1 as usize);
        let bounds = std::iter::successors(latest, |bound| self.bounds.get(bound.earlier as usize));
        if let Some(earliest) = bounds.filter(|bound| !graph.edge(bound.need).allows(build)).last() {
            return Err(earliest.level);
        }
        self.slots[node.slot as usize].0 = level;
        self.choices[level as usize].added = Some(Goal::Build(build));
        self.add_needs(graph, build, None)
    }

    fn add_needs(&mut self, graph: &Graph, build: BuildId, feature: Option<FeatureId>) -> Result<(), Level> {
        let level = self.choices.len() as Level - 1;
        let Some(needs) = graph.needs_of(build) else {
            self.unknown.push(Unknown::Needs(build));
            return Ok(());
        };
        for (need, edge) in needs.iter().map(|need| (*need, graph.edge(*need))) {
            if edge.terms.when != feature || edge.terms.kind == Kind::Wanted || !self.holds(!edge.terms.except) {
                continue;
            }
            match (edge.candidates, edge.slot) {
                (None, _) => self.unknown.push(Unknown::Candidates(need)),
                (Some(_), Some(slot)) => self.bind(graph, slot, need)?,
                (Some(candidates), None) if edge.terms.kind == Kind::Conflict => {
                    candidates.iter().try_for_each(|other| self.bind(graph, graph.node(*other).slot, need))?;
                }
                (Some(_), None) => {}
            }
            if edge.terms.kind == Kind::Required {
                self.agenda.push(Item { goal: Goal::Need(need), causes: [level, level] });
            }
        }
        Ok(())
    }

    fn bind(&mut self, graph: &Graph, slot: SlotId, need: NeedId) -> Result<(), Level> {
        if let Some((held, culprit)) = self.holder(slot) {
            return if graph.edge(need).allows(held) { Ok(()) } else { Err(culprit) };
        }
        let earlier = std::mem::replace(&mut self.slots[slot as usize].1, self.bounds.len() as u32);
        self.bounds.push(Bound { need, level: self.choices.len() as Level - 1, slot, earlier });
        Ok(())
    }

    /// Leaves a choice that has no option left for the latest one that had a part in that.
    fn jump_back(&mut self, graph: &Graph) -> Option<Outcome> {
        let Choice { item, mut culprits, .. } = self.choices.pop()?;
        let Item { goal, causes } = self.agenda[item];
        let unmet = if let Goal::Need(need) = goal { Some(need) } else { None };
        culprits.extend(causes);
        let level = culprits.iter().copied().max().unwrap_or(0);
        culprits.retain(|culprit| *culprit != level);
        self.unwind(graph, level as usize + 1);
        let choice = &mut self.choices[level as usize];
        if let (true, Some(Goal::Build(build))) = (culprits.is_empty(), choice.added) {
            graph.rule_out(build, self.alike, unmet);
        }
        choice.culprits.extend(culprits);
        choice.culprits.sort_unstable();
        choice.culprits.dedup();
        (level == 0).then_some(Outcome::Impossible(unmet))
    }

    /// Leaves only so many choices.
    fn unwind(&mut self, graph: &Graph, count: usize) {
        while self.choices.len() > count {
            self.undo_option(graph, self.choices.len() - 1);
            self.choices.pop();
        }
    }

    fn undo_option(&mut self, graph: &Graph, level: usize) {
        let choice = &mut self.choices[level];
        match choice.added.take() {
            Some(Goal::Build(build)) => self.slots[graph.node(build).slot as usize].0 = NONE,
            Some(Goal::Feature(build, feature)) => _ = self.features.remove(&(build, feature)),
            _ => {}
        }
        self.agenda.truncate(choice.agenda_before);
        for bound in self.bounds.drain(choice.bounds_before..).rev() {
            self.slots[bound.slot as usize].1 = bound.earlier;
        }
    }
}
