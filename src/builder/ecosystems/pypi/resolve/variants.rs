//! Solves a problem for every machine of its target. uv solves for one patch release of Python, and for no kernel.
//!
//! The newest patch release comes first, and then each earlier one for which the last solution would not be the same.
//! What only some kernels need is asked for in a further solve.

use std::collections::{BTreeSet, HashSet};

use super::catalog::Catalog;
use super::solve::{self, Chosen, Problem, Scope};
use super::stub::{self, Stub};
use crate::builder::ecosystems::pypi::machines::Machines;
use crate::builder::ecosystems::pypi::pep::{Marker, Name, Requirement, Specifiers};
use crate::builder::ecosystems::pypi::target::{LAST_PATCH, patches};
use crate::builder::ecosystems::pypi::wants::Loose;
use crate::builder::model::Place;
use crate::console::{Error, Result, Status};

#[derive(Clone, Default)]
pub struct Solution {
    /// A package may be there in several versions.
    pub chosen: Vec<Chosen>,
    pub warnings: Vec<String>,
}

struct Variants<'s, 'c> {
    catalog: &'s mut Catalog<'c>,
    problem: &'s Problem<'s>,
    kept: &'s BTreeSet<String>,
    place: &'s Place,
    solution: Solution,
}

/// What one solution depends on.
#[derive(Default)]
struct Conditions {
    pythons: Vec<Specifiers>,
    /// Each with the extras that it is judged with.
    requirements: Vec<(Requirement, Vec<Name>)>,
    stubs: Vec<Stub>,
}

/// Whether a failure must be reported even where the thing is not vital.
pub fn is_grave(error: &Error) -> bool {
    error.is_passing() || error.status() == Status::Refused
}

pub fn solve(
    catalog: &mut Catalog<'_>,
    problem: &Problem<'_>,
    kept: &BTreeSet<String>,
    place: &Place,
) -> Result<Solution> {
    if matches!(problem.scope, Scope::Everywhere(_)) {
        return Ok(Solution { chosen: solve::solve(catalog, problem, kept, place)?, warnings: Vec::new() });
    }
    let mut variants = Variants { catalog, problem, kept, place, solution: Solution::default() };
    let mut next = match variants.add(LAST_PATCH) {
        // An early patch release may do without what is lacking.
        Err(error) if !is_grave(&error) && variants.may_be_due_to_patch(&error) => {
            let next = variants.add(0).map_err(|_| error.clone())?;
            variants.warn("the later patch releases of a Python", &error);
            next
        }
        outcome => outcome?,
    };
    while let Some(patch) = next {
        next = match variants.add(patch) {
            Ok(next) => next,
            Err(error) if is_grave(&error) => return Err(error),
            // No client can install it there.
            Err(error)
                if error
                    .details()
                    .iter()
                    .any(|line| ["Python>", "Python!", "requires Python"].iter().any(|words| line.contains(words))) =>
            {
                None
            }
            Err(error) => {
                variants.warn(format_args!("Python {} and earlier", problem.target.python.with_patch(patch)), &error);
                None
            }
        };
    }
    Ok(variants.solution)
}

impl Variants<'_, '_> {
    fn holds(&self, patch: u8, has_any_kernel: bool, marker: Marker, extras: &[Name]) -> bool {
        Machines { target: self.problem.target, patch: Some(patch), has_any_kernel }.include(marker, extras)
    }

    fn may_be_due_to_patch(&self, error: &Error) -> bool {
        let differs = |one: &Loose| !self.holds(0, false, one.requirement.marker.with_any_extras(), &[]);
        self.problem.loose.iter().any(differs)
            || error.details().iter().any(|line| line.contains("python_full_version"))
    }

    fn warn(&mut self, machines: impl std::fmt::Display, error: &Error) {
        let why = error.details().iter().fold(error.to_string(), |text, line| format!("{text} {}", line.trim()));
        self.solution.warnings.push(format!("not all that {} needs is carried for {machines}: {why}", self.place.file));
    }

    /// Solves for one patch release, and gives the next that needs a solution of its own.
    fn add(&mut self, patch: u8) -> Result<Option<u8>> {
        let applies = |one: &Requirement| self.holds(patch, false, one.marker.with_any_extras(), &[]);
        let mut problem = Problem { scope: Scope::Patch(patch), ..self.problem.clone() };
        problem.loose.retain(|one| applies(&one.requirement));
        problem.constraints.retain(|one| applies(one));
        problem.overrides.retain(|one| applies(one));
        let usual = self.solve(&problem)?;

        let (mut pending, mut tried) = (self.for_kernels(patch, &usual), HashSet::new());
        while let Some(requirement) = pending.pop() {
            if !tried.insert(requirement.to_string()) {
                continue;
            }
            let (label, place) = (format!("the kernels that need {requirement}"), self.place.clone());
            let alone =
                Loose { requirement, needed: [problem.target].into(), rarely: Default::default(), home: None, place };
            let together =
                Problem { loose: [&problem.loose[..], std::slice::from_ref(&alone)].concat(), ..problem.clone() };
            let alone = Problem { loose: vec![alone], pinned: &[], ..problem.clone() };
            match self.solve(&together).or_else(|error| if is_grave(&error) { Err(error) } else { self.solve(&alone) })
            {
                Ok(further) => pending.extend(self.for_kernels(patch, &further)),
                Err(error) if is_grave(&error) => return Err(error),
                Err(error) => self.warn(label, &error),
            }
        }

        let target = problem.target;
        let varies = |(one, extras): &&(Requirement, Vec<Name>)| {
            target.meets(one.marker, extras) && target.meets(one.marker.not(), extras)
        };
        let varying: Vec<_> = usual.requirements.iter().filter(varies).collect();
        let differs = |earlier: &u8| {
            let (now, then) = (target.python.with_patch(patch), target.python.with_patch(*earlier));
            usual.pythons.iter().any(|range| range.contains(&now) && !range.contains(&then))
                || varying.iter().any(|(one, extras)| {
                    self.holds(*earlier, false, one.marker, extras) != self.holds(patch, false, one.marker, extras)
                })
        };
        Ok(patches().rev().filter(|earlier| *earlier < patch).find(differs))
    }

    /// What some kernel needs, and a solution lacks.
    fn for_kernels(&self, patch: u8, conditions: &Conditions) -> Vec<Requirement> {
        let is_met = |one: &Requirement| {
            self.problem.provided.contains(&one.name)
                || conditions.stubs.iter().any(|stub| stub.name == one.name && one.specifiers.contains(&stub.version))
        };
        let depends_on_kernel = |(one, extras): &&(Requirement, Vec<Name>)| {
            self.holds(patch, true, one.marker, extras) && self.holds(patch, true, one.marker.not(), extras)
        };
        let lacking = conditions.requirements.iter().filter(depends_on_kernel).map(|(one, _)| one);
        lacking.filter(|one| one.url.is_none() && !is_met(one)).cloned().collect()
    }

    fn solve(&mut self, problem: &Problem<'_>) -> Result<Conditions> {
        let is_empty = problem.loose.is_empty() && problem.pinned.is_empty();
        let chosen = if is_empty { Vec::new() } else { solve::solve(self.catalog, problem, self.kept, self.place)? };
        let mut conditions = Conditions { stubs: problem.pinned.into(), ..Conditions::default() };
        let described: Vec<_> = chosen.iter().filter_map(|one| Some((one, one.files.first()?))).collect();
        let all_needs = self.catalog.contents.needs(&Vec::from_iter(described.iter().map(|(_, file)| *file)));
        for ((Chosen { name, version, .. }, picked), needs) in described.into_iter().zip(all_needs) {
            let needs = match needs {
                Ok(needs) => Some(needs),
                Err(error) if is_grave(&error) => return Err(error),
                // Fetching or serving the file reports it.
                Err(_) => None,
            };
            let python =
                picked.file.requires_python.as_ref().or(needs.as_ref().and_then(|needs| needs.python.as_ref()));
            conditions.pythons.extend(python.and_then(|range| range.parse().ok()));
            let requires = needs.map(|needs| needs.requires.clone()).unwrap_or_default();
            conditions.stubs.push(Stub { name: name.clone(), version: version.clone(), extras: Vec::new(), requires });
        }
        let asked = Vec::from_iter(problem.loose.iter().map(|one| &one.requirement));
        let inner = stub::requirements(&conditions.stubs, &asked, problem.target).into_iter();
        let own = self.problem.loose.iter().map(|one| &one.requirement);
        let own = own.map(|one| (Requirement { marker: one.marker.with_any_extras(), ..one.clone() }, Vec::new()));
        conditions.requirements = own.chain(inner.map(|(_, one, extras)| (one, extras))).collect();
        for one in chosen {
            if !self.solution.chosen.iter().any(|known| known.name == one.name && known.version == one.version) {
                self.solution.chosen.push(one);
            }
        }
        Ok(conditions)
    }
}
