//! Loose requirements, solved by uv for one target, with building off.
//!
//! With building off uv takes no sdist. So each version of a package that has no wheel is offered
//! as a stub; the one that uv takes is read, its stub is filled in, and uv is asked again.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::{Catalog, Location, Picked};
use super::stub::Stub;
use crate::builder::ecosystems::pypi::Listing;
use crate::builder::ecosystems::pypi::pep::{self, Marker, Name, Requirement, Version};
use crate::builder::ecosystems::pypi::settings::CutOffs;
use crate::builder::ecosystems::pypi::target::{Python, Target};
use crate::builder::ecosystems::pypi::wants::{Entry, Files, Loose, Source};
use crate::builder::model::fingerprint::{Fingerprint, Json};
use crate::builder::model::{Place, Rule};
use crate::console::{Error, Result};

const MOST_ROUNDS: usize = 200;

#[derive(Clone)]
pub struct Problem<'a> {
    pub sources: &'a [Source],
    pub target: Target,
    pub scope: Scope,
    pub loose: Vec<Loose>,
    pub constraints: Vec<&'a Requirement>,
    pub overrides: Vec<&'a Requirement>,
    pub pinned: &'a [Stub],
    pub provided: &'a [Name],
    pub from_source: &'a [Option<Name>],
    pub allows_prereleases: bool,
    pub cut_offs: &'a CutOffs,
}

/// Which machines one solution is for.
#[derive(Clone)]
pub enum Scope {
    /// The target, with this patch release of its Python.
    Patch(u8),
    /// Every platform, and every Python from this one on, as for a lock.
    Everywhere(Version),
}

/// Problems with the same fingerprint are solved once in a run. No lock holds this.
impl Fingerprint for Problem<'_> {
    fn fingerprint(&self) -> Json {
        let Self {
            sources,
            target,
            scope,
            loose,
            constraints,
            overrides,
            pinned,
            provided,
            from_source,
            allows_prereleases,
            cut_offs,
        } = self;
        let stub =
            |Stub { name, version, extras, requires }: &Stub| ((name, version), (extras, requires)).fingerprint();
        let marked = |one: &Requirement| (one, one.marker.text()).fingerprint();
        Json::list([
            Json::list(*sources),
            target.fingerprint(),
            match scope {
                Scope::Patch(patch) => Json::text(patch),
                Scope::Everywhere(oldest) => Json::case("Everywhere", oldest),
            },
            Json::list(loose.iter().map(|one| (marked(&one.requirement), &one.home))),
            Json::list(constraints.iter().copied().map(marked)),
            Json::list(overrides.iter().copied().map(marked)),
            Json::list(pinned.iter().map(stub)),
            Json::list(*provided),
            Json::list(*from_source),
            allows_prereleases.fingerprint(),
            cut_offs.fingerprint(),
        ])
    }
}

impl Problem<'_> {
    /// Where a package is looked for.
    fn sources_of(&self, name: &Name) -> Vec<Source> {
        let own = || self.loose.iter().filter(|one| one.requirement.name == *name);
        let homes = own().filter_map(|one| one.home.clone()).map(Source::Index);
        let is_tied = own().next().is_some() && own().all(|one| one.home.is_some());
        homes.chain(self.sources.iter().filter(|_| !is_tied).cloned()).collect()
    }
}

/// A package that uv chose, with its files, and the packages that need it.
#[derive(Clone)]
pub struct Chosen {
    pub name: Name,
    pub version: Version,
    pub files: Vec<Picked>,
    pub needed_by: Vec<Name>,
    /// Whether it is only for other machines, so that a client that locks reads it and installs nothing.
    pub is_foreign: bool,
}

/// What has been learnt between rounds.
#[derive(Default)]
pub struct Learnt {
    /// Each with whether it has been read.
    pub sdists: BTreeMap<(Name, Version), (Stub, bool)>,
    /// Constraints that the policy sets.
    pub barred: BTreeSet<String>,
    /// The indexes that answer 403 for a project that they lack.
    pub forbidding: BTreeSet<Listing>,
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
            Err(error) if learnt.find_forbidding(catalog, problem, &error) => {}
            Err(error) if error.is_passing() => return Err(error),
            Err(error) if learnt.offer_sdists(catalog, problem, &error)? => {}
            Err(error) if !learnt.barred.is_empty() => {
                let policy = &catalog.project.policy;
                catalog.limiting_rules.extend(policy.rules_for("pypi").map(|rule| rule.purl().clone()));
                let by_policy = policy.released_before.is_some() || policy.rules_for("pypi").next().is_some();
                let rule = if by_policy { "`[policy]`" } else { "the project's `exclude-newer`" };
                return Err(error.hint(format_args!("versions that {rule} forbids were not offered")));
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

/// A file of some version for another machine, which its metadata is read from.
fn pick_foreign(catalog: &mut Catalog<'_>, entry: &Entry, sources: &[Source], marker: Marker) -> Result<Vec<Picked>> {
    // The first index that has a project hides it on the others, whichever machines its files are for.
    let mut count = 0;
    for source in sources.chunks(1) {
        count += 1;
        let index = catalog.locations(source, false).into_iter().find(|one| matches!(one, Location::Index(_)));
        if index.map(|index| catalog.listed(&index, &entry.name)).transpose()?.is_some_and(|files| !files.is_empty()) {
            break;
        }
    }
    let sources = &sources[..count];
    let platforms = ["linux-x86_64", "linux-aarch64", "macos-aarch64", "macos-x86_64", "windows-x86_64"];
    let platforms = platforms.iter().filter_map(|name| name.parse().ok());
    let mut targets: Vec<_> =
        platforms.flat_map(|platform| Python::all().map(move |python| Target { platform, python })).collect();
    targets.sort_by_key(|target| !target.may_meet(marker, &[]));
    let mut outcome = Ok(Vec::new());
    for target in targets {
        outcome = catalog.pick(entry, sources, target, false);
        if outcome.as_ref().err().is_none_or(Error::is_passing) {
            break;
        }
    }
    outcome.map(|files| files.into_iter().take(1).collect())
}

impl Learnt {
    /// Whether uv's complaint is of a 403 that only means that an index lacks a project.
    fn find_forbidding(&mut self, catalog: &mut Catalog<'_>, problem: &Problem<'_>, error: &Error) -> bool {
        if !error.details().iter().any(|line| line.contains("403 Forbidden")) {
            return false;
        }
        let names =
            problem.loose.iter().map(|one| &one.requirement.name).chain(problem.pinned.iter().map(|one| &one.name));
        let (names, before) = (Vec::from_iter(names), self.forbidding.len());
        for location in catalog.locations(problem.sources, false) {
            if let Location::Index(listing) = location
                && catalog.forbids_absent(&listing, &names)
            {
                self.forbidding.insert(listing);
            }
        }
        self.forbidding.len() > before
    }

    /// Whether uv's complaint names a package whose sdists it has not been offered.
    fn offer_sdists(&mut self, catalog: &mut Catalog<'_>, problem: &Problem<'_>, error: &Error) -> Result<bool> {
        let before = self.sdists.len();
        let named =
            error.details().iter().filter_map(|line| line.split_once("Wheels are required for `")?.1.split('`').next());
        for name in named.filter_map(|name| name.parse::<Name>().ok()) {
            for location in catalog.locations(&problem.sources_of(&name), false) {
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
            let (version, marker) = version.split_once(';').unwrap_or((version, ""));
            let (name, version, marker) = (Name::read(name)?, pep::version(version)?, Marker::read(marker)?);
            let needed_by =
                comment.trim().trim_start_matches("via ").split(',').filter_map(|name| name.parse().ok()).collect();
            let entry = Entry::new(
                name,
                Some(version.clone()),
                Files::Hashed(Vec::new()),
                [problem.target].into(),
                place.clone(),
            );
            let sources = problem.sources_of(&entry.name);
            answers.push((
                Entry { before: problem.cut_offs.of(&entry.name), ..entry },
                version,
                needed_by,
                marker,
                sources,
            ));
        }
        let mut is_any_denied = false;
        for (entry, version, ..) in &answers {
            is_any_denied |= self.bar_denied(catalog, problem, &entry.name, version)?;
        }
        if is_any_denied {
            return Ok(None);
        }
        catalog.prefetch(answers.iter().map(|(entry, .., sources)| (entry, &sources[..])));
        let (mut solution, mut is_final) = (Vec::new(), true);
        for (entry, version, needed_by, marker, sources) in answers {
            let is_foreign = matches!(problem.scope, Scope::Everywhere(_)) && !problem.target.meets(marker, &[]);
            let files = if is_foreign {
                pick_foreign(catalog, &entry, &sources, marker)
            } else {
                catalog.pick(&entry, &sources, problem.target, entry.is_among(problem.from_source))
            };
            let files = files.map_err(|error| error.context(entry.label()))?;
            is_final &= !self.bar_late(catalog, &sources, &entry, &files)?;
            solution.push(Chosen { name: entry.name, version, files, needed_by, is_foreign });
        }
        for Chosen { name, version, files, .. } in solution.iter().filter(|_| is_final).collect::<Vec<_>>() {
            let Some((stub, is_read @ false)) = self.sdists.get_mut(&(name.clone(), version.clone())) else { continue };
            for needs in catalog.contents.needs(&files.iter().take(1).collect::<Vec<_>>()) {
                let needs = needs?;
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
        for location in catalog.locations(&problem.sources_of(name), false) {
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

    /// If a choice is too new for the policy or the project, bars every such version of it. uv's own cut-off would bar
    /// undated ones too.
    fn bar_late(
        &mut self,
        catalog: &mut Catalog<'_>,
        sources: &[Source],
        entry: &Entry,
        files: &[Picked],
    ) -> Result<bool> {
        let name = &entry.name;
        let Some(cut_off) = catalog.project.policy.released_before.into_iter().chain(entry.before).min() else {
            return Ok(false);
        };
        let Some(first) = files.first().filter(|first| first.file.released.is_some_and(|time| time >= cut_off)) else {
            return Ok(false);
        };
        let mut is_late = BTreeMap::new();
        for location in catalog.locations(sources, false) {
            let files = catalog.listed(&location, name)?;
            for file in files.iter() {
                *is_late.entry(file.version(name)).or_insert(true) &= file.released.is_some_and(|time| time >= cut_off);
            }
            if matches!(location, Location::Index(_)) && !files.is_empty() {
                break;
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
