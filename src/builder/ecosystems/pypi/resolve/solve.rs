//! Loose requirements, solved by uv for one target, with building off.
//!
//! With building off uv takes no sdist. So each version of a package that has no wheel is offered
//! as a stub; the one that uv takes is read, its stub is filled in, and uv is asked again.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::{Catalog, Location, Picked};
use super::stub::Stub;
use crate::builder::ecosystems::pypi::pep::{self, Name, Requirement, Version};
use crate::builder::ecosystems::pypi::target::Target;
use crate::builder::ecosystems::pypi::wants::{Entry, Files, Source};
use crate::builder::model::fingerprint::{Fingerprint, Json};
use crate::builder::model::{Place, Rule};
use crate::console::{Error, Result};

const MOST_ROUNDS: usize = 200;

pub struct Problem<'a> {
    pub sources: &'a [Source],
    pub target: Target,
    pub loose: Vec<&'a Requirement>,
    pub constraints: Vec<&'a Requirement>,
    pub pinned: &'a [Stub],
    pub provided: &'a [Name],
    pub from_source: &'a [Option<Name>],
    pub allows_prereleases: bool,
}

/// Problems with the same fingerprint are solved once in a run. No lock holds this.
impl Fingerprint for Problem<'_> {
    fn fingerprint(&self) -> Json {
        let Self { sources, target, loose, constraints, pinned, provided, from_source, allows_prereleases } = self;
        let stub =
            |Stub { name, version, extras, requires }: &Stub| ((name, version), (extras, requires)).fingerprint();
        Json::list([
            Json::list(*sources),
            target.fingerprint(),
            loose.fingerprint(),
            constraints.fingerprint(),
            Json::list(pinned.iter().map(stub)),
            Json::list(*provided),
            Json::list(*from_source),
            allows_prereleases.fingerprint(),
        ])
    }
}

/// A package that uv chose, with its files, and the packages that need it.
#[derive(Clone)]
pub struct Chosen {
    pub name: Name,
    pub version: Version,
    pub files: Vec<Picked>,
    pub needed_by: Vec<Name>,
}

/// What has been learnt between rounds.
#[derive(Default)]
pub struct Learnt {
    /// Each with whether it has been read.
    pub sdists: BTreeMap<(Name, Version), (Stub, bool)>,
    /// Constraints that the policy sets.
    pub barred: BTreeSet<String>,
    /// The patch release of Python to solve for: the oldest, unless something needs a later one.
    pub patch: u8,
}

pub fn solve(
    catalog: &mut Catalog<'_>,
    problem: &Problem<'_>,
    kept: &BTreeSet<String>,
    place: &Place,
) -> Result<Vec<Chosen>> {
    let mut learnt = Learnt { barred: denied(catalog), ..Learnt::default() };
    for _ in 0..MOST_ROUNDS {
        match super::uv::run(catalog, problem, &learnt, kept) {
            Ok(output) => {
                if let Some(solution) = learnt.check(catalog, problem, &output, place)? {
                    return Ok(solution);
                }
            }
            Err(error) if learnt.offer_sdists(catalog, problem, &error)? => {}
            Err(error) if learnt.patch == 0 && error.details().iter().any(|line| line.contains("Python>")) => {
                learnt.patch = 99
            }
            Err(error) if !learnt.barred.is_empty() => {
                let rules = catalog.project.policy.rules_for("pypi");
                catalog.limiting_rules.extend(rules.map(|rule| rule.purl().clone()));
                return Err(error.hint("versions that `[policy]` forbids were not offered"));
            }
            Err(error) => return Err(error),
        }
    }
    Err(Error::failed(format!("uv found no solution in {MOST_ROUNDS} tries"))
        .hint("make a lock file with `uv lock`, and list it in `locks`"))
}

/// The rules for one name, and for all or one of its versions, as constraints. The others are learnt from uv's choices.
fn denied(catalog: &Catalog<'_>) -> BTreeSet<String> {
    let constraint = |rule: &Rule| {
        let name: Name = rule.purl().name().parse().ok()?;
        match rule.purl().version() {
            Some(version) => Some(format!("{name}!={}", pep::version(&version).ok()?)),
            None => Some(format!("{name}<0")),
        }
    };
    catalog.project.policy.rules_for("pypi").filter_map(constraint).collect()
}

impl Learnt {
    /// Whether uv's complaint names a package whose sdists it has not been offered.
    fn offer_sdists(&mut self, catalog: &mut Catalog<'_>, problem: &Problem<'_>, error: &Error) -> Result<bool> {
        let before = self.sdists.len();
        let named =
            error.details().iter().filter_map(|line| line.split_once("Wheels are required for `")?.1.split('`').next());
        for name in named.filter_map(|name| name.parse::<Name>().ok()) {
            for location in catalog.locations(problem.sources, false) {
                let files = catalog.listed(&location, &name)?;
                let sdists = files.iter().filter(|file| {
                    !pep::is_wheel(&file.name)
                        && file.requires_python.as_ref().is_none_or(|range| problem.target.python.is_in(range))
                });
                for version in sdists.filter_map(|file| file.version(&name)) {
                    let stub =
                        Stub { name: name.clone(), version: version.clone(), extras: Vec::new(), requires: Vec::new() };
                    self.sdists.entry((name.clone(), version)).or_insert((stub, false));
                }
                // As for uv, the first index that has a project hides it on the others.
                if matches!(location, Location::Index(_)) && !files.is_empty() {
                    break;
                }
            }
        }
        Ok(self.sdists.len() > before)
    }

    /// uv's answer, unless it teaches something that calls for another round.
    fn check(
        &mut self,
        catalog: &mut Catalog<'_>,
        problem: &Problem<'_>,
        output: &str,
        place: &Place,
    ) -> Result<Option<Vec<Chosen>>> {
        let mut answers = Vec::new();
        for line in output.lines() {
            let (pin, comment) = line.split_once('#').unwrap_or((line, ""));
            let Some((name, version)) = pin.split_once("==").filter(|_| !pin.contains('@')) else { continue };
            let (name, version) = (Name::read(name)?, pep::version(version.split(';').next().unwrap_or(version))?);
            let needed_by =
                comment.trim().trim_start_matches("via ").split(',').filter_map(|name| name.parse().ok()).collect();
            let entry = Entry::new(
                name,
                Some(version.clone()),
                Files::Hashed(Vec::new()),
                [problem.target].into(),
                place.clone(),
            );
            answers.push((entry, version, needed_by));
        }
        let mut is_any_denied = false;
        for (entry, version, _) in &answers {
            is_any_denied |= self.bar_denied(catalog, problem, &entry.name, version)?;
        }
        if is_any_denied {
            return Ok(None);
        }
        catalog.prefetch(answers.iter().map(|(entry, ..)| (entry, problem.sources)));
        let (mut solution, mut is_final) = (Vec::new(), true);
        for (entry, version, needed_by) in answers {
            let files = catalog.pick(&entry, problem.sources, problem.target, entry.is_among(problem.from_source));
            let files = files.map_err(|error| error.context(entry.label()))?;
            is_final &= !self.bar_late(catalog, problem, &entry.name, &files)?;
            solution.push(Chosen { name: entry.name, version, files, needed_by });
        }
        for Chosen { name, version, files, .. } in solution.iter().filter(|_| is_final).collect::<Vec<_>>() {
            let Some((stub, is_read @ false)) = self.sdists.get_mut(&(name.clone(), version.clone())) else { continue };
            for needs in catalog.contents.needs(&files.iter().take(1).collect::<Vec<_>>()) {
                let needs = needs?;
                let is_pinned = problem
                    .constraints
                    .iter()
                    .chain(&problem.loose)
                    .any(|one| one.name == *name && one.pin().is_some());
                if needs.are_guessed && !is_pinned {
                    return Err(Error::failed(format!(
                        "{name} {version} has no wheel, and what its sdist needs cannot be read without running it"
                    ))
                    .hint(format_args!(
                        "make a lock file with `uv lock` and list it in `locks`, or pin `{name}=={version}`"
                    )));
                }
                (stub.requires, *is_read) = (needs.requires.clone(), true);
                is_final &= needs.requires.is_empty();
            }
        }
        Ok(is_final.then_some(solution))
    }

    /// If the policy denies a choice, bars every version of it that the policy denies.
    fn bar_denied(
        &mut self,
        catalog: &mut Catalog<'_>,
        problem: &Problem<'_>,
        name: &Name,
        chosen: &Version,
    ) -> Result<bool> {
        let policy = &catalog.project.policy;
        let is_denied = |version: &Version| policy.rule_against("pypi", name.as_str(), &version.to_string()).is_some();
        if !is_denied(chosen) {
            return Ok(false);
        }
        self.barred.insert(format!("{name}!={chosen}"));
        for location in catalog.locations(problem.sources, false) {
            let files = catalog.listed(&location, name)?;
            let versions = files.iter().filter_map(|file| file.version(name));
            self.barred.extend(versions.filter(is_denied).map(|version| format!("{name}!={version}")));
            // A private name is not told to the indexes that uv does not ask for it.
            if matches!(location, Location::Index(_)) && !files.is_empty() {
                break;
            }
        }
        Ok(true)
    }

    /// If a choice is too new for the policy, bars every such version of it. uv's own cut-off would bar undated ones too.
    fn bar_late(
        &mut self,
        catalog: &mut Catalog<'_>,
        problem: &Problem<'_>,
        name: &Name,
        files: &[Picked],
    ) -> Result<bool> {
        let Some(cut_off) = catalog.project.policy.released_before else { return Ok(false) };
        let Some(first) = files.first().filter(|first| first.file.released.is_some_and(|time| time >= cut_off)) else {
            return Ok(false);
        };
        let mut is_late = BTreeMap::new();
        for location in catalog.locations(problem.sources, false) {
            for file in catalog.listed(&location, name)?.iter() {
                *is_late.entry(file.version(name)).or_insert(true) &= file.released.is_some_and(|time| time >= cut_off);
            }
        }
        is_late.insert(first.version.clone(), true);
        self.barred.extend(
            is_late
                .into_iter()
                .filter(|(_, is_late)| *is_late)
                .filter_map(|(version, _)| Some(format!("{name}!={}", version?))),
        );
        Ok(true)
    }
}
