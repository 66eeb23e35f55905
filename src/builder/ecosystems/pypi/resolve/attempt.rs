//! Everything that one input needs on one target: its entries, what they leave out, and what builds them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Carried;
use super::catalog::{Catalog, Picked};
use super::solve::{Chosen, Problem, Scope};
use super::stub::{self, Stub};
use super::variants::{self, Solution, is_grave};
use crate::builder::ecosystems::pypi::Shared;
use crate::builder::ecosystems::pypi::pep::{self, Version};
use crate::builder::ecosystems::pypi::rust::Crates;
use crate::builder::ecosystems::pypi::settings::Settings;
use crate::builder::ecosystems::pypi::target::{LAST_PATCH, Target};
use crate::builder::ecosystems::pypi::wants::{Entry, Input, Loose, Unlocked};
use crate::builder::model::Place;
use crate::builder::model::fingerprint::Fingerprint;
use crate::console::{Error, Result};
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
    pub(super) unbuilt: Vec<(Picked, Place, bool)>,
    /// By sdist.
    pub crates: BTreeMap<String, Crates>,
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
            crates: BTreeMap::new(),
        }
    }

    /// Whether it failed for a reason that says nothing about its target.
    pub fn is_grave(&self) -> bool {
        self.failures.iter().any(|failure| is_grave(&failure.reason))
    }

    /// Takes in an attempt that may fail. Gives its first failure, unless that is grave.
    fn try_with(&mut self, other: Self) -> Option<Failure> {
        if !other.failures.is_empty() && !other.is_grave() {
            return other.failures.into_iter().next();
        }
        self.carried.extend(other.carried);
        self.failures.extend(other.failures);
        self.warnings.extend(other.warnings);
        self.solved.extend(other.solved);
        self.crates.extend(other.crates);
        None
    }

    pub(super) fn fail(&mut self, what: impl ToString, place: &Place, reason: Error) {
        self.failures.push(Failure { what: what.to_string(), place: place.clone(), reason });
    }

    pub(super) fn carry(&mut self, files: &[Picked], place: &Place, why: Option<String>) {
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
    solutions: HashMap<Digest, Result<Solution>>,
}

impl<'a> Attempts<'a> {
    pub fn new(catalog: Catalog<'a>, previous: &'a Shared) -> Self {
        Self { catalog, previous, solutions: HashMap::new() }
    }

    pub fn run(&mut self, input: &Input, target: Target) -> Attempt {
        let mut attempt = self.run_as_it_is(input, target);
        if input.settings.bind_one_client && !input.settings.is_empty() && attempt.failures.is_empty() {
            // pip does not read them, and is still served if it cannot have the newest.
            let settings = Settings { environments: input.settings.environments.clone(), ..Settings::default() };
            attempt.try_with(self.run_as_it_is(&Input { settings, ..input.clone() }, target));
        }
        attempt
    }

    fn run_as_it_is(&mut self, input: &Input, target: Target) -> Attempt {
        let mut together = self.one(input, target, Scope::Patch(LAST_PATCH));
        if let (Some(project), true) = (&input.unlocked, together.failures.is_empty()) {
            self.add_choices(&mut together, input, project);
        }
        if together.failures.is_empty()
            || together.is_grave()
            || !input.is_list
            || input.entries.len() + input.loose.len() < 2
        {
            return together;
        }
        let mut apart = Attempt::new(target);
        for part in input.split() {
            self.fill(&mut apart, &part, Scope::Patch(LAST_PATCH));
        }
        apart
    }

    fn one(&mut self, input: &Input, target: Target, scope: Scope) -> Attempt {
        let mut attempt = Attempt::new(target);
        self.fill(&mut attempt, input, scope);
        attempt
    }

    /// Adds a project's extras and groups: all at once, or else each alone. Then adds what locking it would read.
    fn add_choices(&mut self, attempt: &mut Attempt, input: &Input, project: &Unlocked) {
        let (target, place) = (attempt.target, &input.place);
        let with = |more: Vec<Loose>| Input {
            loose: [input.loose.clone(), more].concat(),
            unlocked: Some(Unlocked { choices: Vec::new(), ..project.clone() }),
            ..input.clone()
        };
        let all = with(project.choices.iter().flat_map(|(_, loose)| loose.clone()).collect());
        let fit_together =
            project.choices.is_empty() || attempt.try_with(self.one(&all, target, Scope::Patch(LAST_PATCH))).is_none();
        let mut sets = Vec::from_iter(fit_together.then_some(all));
        // One answer has each package from one index, while each choice may name its own.
        if !fit_together || project.choices.iter().flat_map(|(_, loose)| loose).any(|one| one.home.is_some()) {
            sets.push(input.clone());
            for (label, loose) in &project.choices {
                let set = with(loose.clone());
                match attempt.try_with(self.one(&set, target, Scope::Patch(LAST_PATCH))) {
                    None => sets.push(set),
                    Some(Failure { what, reason, .. }) => attempt.warnings.push(format!(
                        "{label} in {place} is not carried for every Python on {}, because of {what}: {reason}",
                        target.platform
                    )),
                }
            }
        }
        let oldest = project.oldest_python.clone().unwrap_or_else(|| target.python.with_patch(0));
        for set in sets.iter().filter(|_| project.is_lockable) {
            if attempt.try_with(self.one(set, target, Scope::Everywhere(oldest.clone()))).is_some() {
                attempt.warnings.push(format!(
                    "{place} cannot be solved for every platform and Python at once, so `uv sync` and `poetry install` \
                     may fail to lock it, though pip installs it; list a lock file instead"
                ));
            }
        }
    }

    fn fill(&mut self, attempt: &mut Attempt, input: &Input, scope: Scope) {
        let from_source = input.built_from_source();
        let (target, earlier_failures) = (attempt.target, attempt.failures.len());
        let mut installed = Vec::new();
        for entry in
            input.entries.iter().filter(|entry| entry.needed.contains(&target) || entry.possible.contains(&target))
        {
            match self.catalog.pick(entry, &input.sources, target, entry.is_among(&from_source)) {
                Ok(files) => {
                    attempt.carry(&files, &entry.place, None);
                    installed.extend(files.into_iter().next().map(|file| (entry, file)));
                }
                Err(reason) if entry.needed.contains(&target) || is_grave(&reason) => {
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
            self.close(attempt, input, &installed, scope);
        }
        self.add_builds(attempt, input);
    }

    /// Adds the loose requirements, and the dependencies that the input leaves out.
    fn close(&mut self, attempt: &mut Attempt, input: &Input, installed: &[(&Entry, Picked)], scope: Scope) {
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
        let applies = |one: &&Loose| matches!(scope, Scope::Everywhere(_)) || one.needed.contains(&target);
        let loose: Vec<_> = input.loose.iter().filter(applies).cloned().collect();
        let overrides = input.unlocked.iter().flat_map(|project| &project.overrides);
        if loose.is_empty() && gaps.is_empty() {
            return;
        }
        let problem = Problem {
            sources: &input.sources,
            target,
            loose: loose.clone(),
            constraints: input.constraints.iter().filter(applies).map(|one| &one.requirement).collect(),
            overrides: overrides.filter(applies).map(|one| &one.requirement).collect(),
            scope,
            pinned: &pinned,
            provided: &provided,
            from_source: &input.built_from_source(),
            allows_prereleases: input.allows_prereleases,
            cut_offs: &input.settings.cut_offs,
        };
        // An input may be solved in several ways, each of which keeps its own pins.
        let mut key = input.place.file.to_string();
        if matches!(problem.scope, Scope::Everywhere(_)) {
            key.push_str(", locked");
        } else if input.unlocked.as_ref().is_some_and(|project| project.choices.is_empty()) {
            key.push_str(", whole");
        }
        let names: BTreeSet<_> = loose.iter().map(|one| &one.requirement.name).collect();
        match (self.solve(attempt, key, &problem, &input.place), &loose[..]) {
            (Ok(solution), _) => {
                for Chosen { name, files, needed_by, is_foreign, .. } in solution {
                    let needers: Vec<_> = needed_by.iter().map(ToString::to_string).collect();
                    let why = (!names.contains(&name)).then(|| format!("needed by {}", needers.join(", ")));
                    if is_foreign {
                        let why = Some("read by a client that locks the project".to_owned());
                        attempt.carried.extend(files.into_iter().map(|file| (file, input.place.clone(), why.clone())));
                    } else {
                        attempt.carry(&files, &input.place, why);
                    }
                }
            }
            (Err(reason), [only]) if pinned.is_empty() => attempt.fail(&only.requirement, &only.place, reason),
            (Err(reason), _) => attempt.fail("the packages that are not pinned", &input.place, reason),
        }
    }

    pub(super) fn solve(
        &mut self,
        attempt: &mut Attempt,
        mut key: String,
        problem: &Problem<'_>,
        place: &Place,
    ) -> Result<Vec<Chosen>> {
        if problem.cut_offs.usual.is_some() || !problem.cut_offs.own.is_empty() {
            key.push_str(", with a cut-off");
        }
        let kept = self
            .previous
            .solved
            .get(&key)
            .and_then(|by_target| by_target.get(&problem.target.key()))
            .cloned()
            .unwrap_or_default();
        let solution = self.solutions.entry(Digest::of((problem, &kept).fingerprint().as_str().as_bytes()));
        let Solution { chosen: solution, warnings } =
            solution.or_insert_with(|| variants::solve(&mut self.catalog, problem, &kept, place)).clone()?;
        attempt.warnings.extend(warnings);
        attempt.solved.push((key, solution.iter().map(|one| format!("{}=={}", one.name, one.version)).collect()));
        Ok(solution)
    }
}
