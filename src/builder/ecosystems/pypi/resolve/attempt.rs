//! Everything that one input needs on one target: its entries, what they leave out, and what builds them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Carried;
use super::catalog::{Catalog, Picked};
use super::solve::{self, Chosen, Problem};
use super::stub::{self, Stub};
use crate::builder::ecosystems::pypi::Shared;
use crate::builder::ecosystems::pypi::pep::{self, Requirement, Version};
use crate::builder::ecosystems::pypi::pyproject::BuildSystem;
use crate::builder::ecosystems::pypi::target::Target;
use crate::builder::ecosystems::pypi::wants::{Entry, Input, Loose};
use crate::builder::model::Place;
use crate::builder::model::fingerprint::Fingerprint;
use crate::console::{Error, Result, Status};
use crate::format::Digest;

pub struct Failure {
    pub what: String,
    pub place: Place,
    pub reason: Error,
}

pub struct Attempt {
    pub target: Target,
    pub carried: Vec<Carried>,
    pub failures: Vec<Failure>,
    pub warnings: Vec<String>,
    /// The solutions found, in the form that [`Shared::solved`] keeps.
    pub solved: Vec<(String, BTreeSet<String>)>,
    /// Sdists whose build requirements are still to be found, each with whether no machine has a wheel instead.
    unbuilt: Vec<(Picked, Place, bool)>,
}

impl Attempt {
    fn new(target: Target) -> Self {
        Self {
            target,
            carried: Vec::new(),
            failures: Vec::new(),
            warnings: Vec::new(),
            solved: Vec::new(),
            unbuilt: Vec::new(),
        }
    }

    pub fn is_refused(&self) -> bool {
        self.failures.iter().any(|failure| failure.reason.status() == Status::Refused)
    }

    fn fail(&mut self, what: impl ToString, place: &Place, reason: Error) {
        self.failures.push(Failure { what: what.to_string(), place: place.clone(), reason });
    }

    fn carry(&mut self, files: &[Picked], place: &Place, why: Option<String>) {
        for (at, one) in files.iter().enumerate() {
            if !pep::is_wheel(&one.file.name) {
                self.unbuilt.push((one.clone(), place.clone(), at == 0));
            }
            self.carried.push((one.clone(), place.clone(), why.clone()));
        }
    }
}

pub struct Attempts<'a> {
    pub catalog: Catalog<'a>,
    previous: &'a Shared,
    solutions: HashMap<Digest, Result<Vec<Chosen>>>,
}

impl<'a> Attempts<'a> {
    pub fn new(catalog: Catalog<'a>, previous: &'a Shared) -> Self {
        Self { catalog, previous, solutions: HashMap::new() }
    }

    pub fn run(&mut self, input: &Input, target: Target) -> Attempt {
        let mut together = Attempt::new(target);
        self.fill(&mut together, input);
        if together.failures.is_empty() || !input.is_list || input.entries.len() + input.loose.len() < 2 {
            return together;
        }
        let mut apart = Attempt::new(target);
        for part in input.split() {
            self.fill(&mut apart, &part);
        }
        apart
    }

    fn fill(&mut self, attempt: &mut Attempt, input: &Input) {
        let (target, earlier_failures) = (attempt.target, attempt.failures.len());
        let mut installed = Vec::new();
        for entry in
            input.entries.iter().filter(|entry| entry.needed.contains(&target) || entry.possible.contains(&target))
        {
            match self.catalog.pick(entry, &input.sources, target, entry.is_among(&input.from_source)) {
                Ok(files) => {
                    attempt.carry(&files, &entry.place, None);
                    installed.extend(files.into_iter().next().map(|file| (entry, file)));
                }
                Err(reason) if entry.needed.contains(&target) || reason.status() == Status::Refused => {
                    attempt.fail(entry.label(), &entry.place, reason)
                }
                Err(reason) => attempt.warnings.push(format!(
                    "{} may need {} on {}, but it is not carried for every Python there: {reason}",
                    input.place,
                    entry.label(),
                    target.platform
                )),
            }
        }
        // What the policy refuses is not even fetched. The plan names it.
        let policy = &self.catalog.project.policy;
        let is_barred =
            |(one, place, _): &Carried| one.artifact(place).is_ok_and(|artifact| policy.violation(&artifact).is_some());
        if attempt.failures.len() > earlier_failures || attempt.carried.iter().any(is_barred) {
            attempt.unbuilt.clear();
            return;
        }
        if input.is_open {
            self.close(attempt, input, &installed);
        }
        for build in &input.builds {
            self.build(attempt, input, &build.system, "the project", &build.place, true);
        }
        self.build_sdists(attempt, input);
    }

    /// Adds the loose requirements, and the dependencies that the input leaves out.
    fn close(&mut self, attempt: &mut Attempt, input: &Input, installed: &[(&Entry, Picked)]) {
        let target = attempt.target;
        let all_needs = self.catalog.contents.needs(&installed.iter().map(|(_, file)| file).collect::<Vec<_>>());
        let (mut pinned, mut provided) = (Vec::new(), input.provided.clone());
        for ((entry, file), needs) in installed.iter().zip(all_needs) {
            let requires = match needs {
                Ok(needs) => needs.requires.clone(),
                Err(reason) => return attempt.fail(entry.label(), &entry.place, reason),
            };
            // An archive without a version satisfies whatever asks for it.
            let name =
                if file.version.is_some() { Ok(entry.name.clone()) } else { format!("{}-archive", entry.name).parse() };
            if file.version.is_none() {
                provided.push(entry.name.clone());
            }
            let version = file.version.clone().unwrap_or_else(|| Version::new([0]));
            pinned.extend(name.map(|name| Stub { name, version, extras: entry.extras.clone(), requires }));
        }
        let (by_url, gaps): (Vec<_>, Vec<_>) =
            stub::gaps(&pinned, &provided, target).into_iter().partition(|(_, gap)| gap.url.is_some());
        for (needer, gap) in by_url {
            attempt.warnings.push(format!(
                "{needer} needs {} from a URL, which is not carried; list it in {}",
                gap.name, input.place
            ));
        }
        let on_target = |list: &'_ [Loose]| -> Vec<Loose> {
            list.iter().filter(|one| one.needed.contains(&target)).cloned().collect()
        };
        let (loose, constraints) = (on_target(&input.loose), on_target(&input.constraints));
        if loose.is_empty() && gaps.is_empty() {
            return;
        }
        let problem = Problem {
            sources: &input.sources,
            target,
            loose: loose.iter().map(|one| &one.requirement).collect(),
            constraints: constraints.iter().map(|one| &one.requirement).collect(),
            pinned: &pinned,
            provided: &provided,
            from_source: &input.from_source,
            allows_prereleases: input.allows_prereleases,
        };
        match (self.solve(attempt, input.place.file.to_string(), &problem, &input.place), &loose[..]) {
            (Ok(solution), _) => {
                for Chosen { name, files, needed_by, .. } in solution {
                    let needers: Vec<_> = needed_by.iter().map(ToString::to_string).collect();
                    let is_named = loose.iter().any(|one| one.requirement.name == name);
                    attempt.carry(
                        &files,
                        &input.place,
                        (!is_named).then(|| format!("needed by {}", needers.join(", "))),
                    );
                }
            }
            (Err(reason), [only]) if pinned.is_empty() => attempt.fail(&only.requirement, &only.place, reason),
            (Err(reason), _) => attempt.fail("the packages that are not pinned", &input.place, reason),
        }
    }

    fn solve(
        &mut self,
        attempt: &mut Attempt,
        key: String,
        problem: &Problem<'_>,
        place: &Place,
    ) -> Result<Vec<Chosen>> {
        let kept = self
            .previous
            .solved
            .get(&key)
            .and_then(|by_target| by_target.get(&problem.target.key()))
            .cloned()
            .unwrap_or_default();
        let solution = self.solutions.entry(Digest::of((problem, &kept).fingerprint().as_str().as_bytes()));
        let solution = solution.or_insert_with(|| solve::solve(&mut self.catalog, problem, &kept, place)).clone()?;
        attempt.solved.push((key, solution.iter().map(|one| format!("{}=={}", one.name, one.version)).collect()));
        Ok(solution)
    }

    fn build_sdists(&mut self, attempt: &mut Attempt, input: &Input) {
        let mut seen = HashSet::new();
        while !attempt.unbuilt.is_empty() {
            let mut round = Vec::new();
            for sdist in std::mem::take(&mut attempt.unbuilt) {
                let is_new = seen.insert(sdist.0.file.name.clone());
                if is_new {
                    round.push(sdist);
                }
            }
            let all_needs = self.catalog.contents.needs(&round.iter().map(|(one, ..)| one).collect::<Vec<_>>());
            for ((one, place, is_vital), needs) in round.iter().zip(all_needs) {
                let (needs, name) = match needs {
                    Ok(needs) => (needs, &one.file.name),
                    Err(reason) => {
                        attempt.fail(&one.file.name, place, reason);
                        continue;
                    }
                };
                if needs.is_build_guessed || (needs.are_guessed && input.is_open && *is_vital) {
                    attempt.warnings.push(format!(
                        "{name} is carried, but all that it needs cannot be read without running it; \
                         `sealift rehearse` shows whether it installs"
                    ));
                }
                if let Some(system) = &needs.build {
                    self.build(attempt, input, system, name, place, *is_vital);
                }
            }
        }
    }

    /// Carries what a build environment holds. What a backend is only likely to ask for may be absent.
    fn build(
        &mut self,
        attempt: &mut Attempt,
        input: &Input,
        system: &BuildSystem,
        built: &str,
        place: &Place,
        is_vital: bool,
    ) {
        let target = attempt.target;
        let mut solve_for = |attempt: &mut Attempt, lines: &[String]| {
            let mut requirements = lines.iter().map(|line| Requirement::read(line)).collect::<Result<Vec<_>>>()?;
            requirements.retain(|one| target.meets(one.marker, &[]));
            if let Some(one) = requirements.iter().find(|one| one.url.is_some()) {
                return Err(Error::failed(format!("it takes {} from a URL", one.name))
                    .hint("build a wheel of it, and carry that with `[pypi] folders`"));
            }
            if requirements.is_empty() {
                return Ok(Vec::new());
            }
            let key = format!("build: {}", requirements.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "));
            let problem = Problem {
                sources: &input.sources,
                target,
                loose: requirements.iter().collect(),
                constraints: Vec::new(),
                pinned: &[],
                provided: &[],
                from_source: &[],
                allows_prereleases: false,
            };
            self.solve(attempt, key, &problem, place)
        };
        let mut solution = solve_for(attempt, &[&system.requires[..], &system.likely].concat());
        if solution.is_err() {
            solution = solve_for(attempt, &system.requires);
            if solution.is_ok() {
                let likely = system.likely.join(" and ");
                attempt.warnings.push(format!("building {built} may also take {likely}, which could not be had"));
            }
        }
        match solution {
            Ok(solution) => {
                for one in solution {
                    attempt.carry(&one.files, place, Some(format!("needed to build {built}")));
                }
            }
            Err(reason) if is_vital => attempt.fail(format!("the build requirements of {built}"), place, reason),
            Err(reason) => attempt.warnings.push(format!(
                "some machines would build {built}, but its build requirements are not carried: {reason}"
            )),
        }
    }
}
