//! Chooses a library: the wanted versions of the named packages, and all that installing each of them takes.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::marker::PhantomData;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::graph::{BuildId, Graph, PackageId};
use super::needs::NeedId;
use super::search::{Goal, Outcome, Search, Unknown};
use super::shortcut::Shortcut;
use super::{Build, Catalog, Kind, Rules, Settings, Source, Standing, Targets, all_targets};
use crate::builder::advisories::Database;
use crate::builder::model::{Policy, Purl};
use crate::builder::project::Screening;
use crate::console::{Progress, Result, units};
use crate::format::Time;
use crate::parallel;

/// How many packages are asked for, or solved, before the next are looked at.
pub const ROUND: usize = 2048;
/// How many packages' outlines are in memory at once.
const OUTLINES: usize = 512;
/// How often older versions take the place of newer ones that cannot be installed.
const PASSES: usize = 3;

/// By package, version and variant: what has been found against a build since it was first chosen.
pub type Lost = BTreeMap<String, BTreeMap<(String, String), Refusal>>;

/// The kind of a refusal for malware, or for a vulnerability.
pub const ADVISORY: &str = "with an advisory";

/// What keeps builds out.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub settings: &'a Settings,
    pub policy: &'a Policy,
    /// The type of its package URLs.
    pub kind: &'a str,
    pub lost: &'a Lost,
    pub advisories: Option<(&'a Database, &'a Screening)>,
}

/// A kind of reason for leaving a build out, and the reason in full.
pub type Refusal = (&'static str, String);

impl Limits<'_> {
    /// Gives a way to tell why a build of this package may not be carried.
    pub fn refusals(&self, name: &str, public_name: &str) -> impl Fn(&Build<&str>) -> Option<Refusal> {
        let rules: Vec<_> = self.policy.deny.iter().filter(|rule| rule.denies(self.kind, public_name, "")).collect();
        let (is_excluded, lost) = (self.settings.exclude.contains(public_name), self.lost.get(name));
        let advisories = self.advisories.filter(|(database, _)| database.names(self.kind, public_name));
        move |build| {
            if let Some(rule) = rules.iter().find(|rule| rule.denies(self.kind, public_name, build.version)) {
                return Some(("denied", format!("the policy denies {rule}")));
            }
            if let Some((time, end)) = build.released.map(Time::from_unix).zip(self.policy.released_before)
                && time >= end
            {
                return Some(("too new", format!("it was released at {time}, which is not before {end}")));
            }
            if let Some((database, screening)) = advisories
                && let Ok(purl) = Purl::keeping_case(self.kind, public_name, build.version, &[])
                && let Some(refusal) = database.refusal(&purl.into(), screening)
            {
                return Some((ADVISORY, refusal.to_string()));
            }
            if self.settings.max_file_size.is_some_and(|limit| build.size.largest > limit) {
                return Some(("too large", format!("it has a file of {}", units::bytes(build.size.largest))));
            }
            if let Some(why) = lost.and_then(|lost| lost.get(&(build.version.into(), build.variant.into()))) {
                return Some(why.clone());
            }
            let excluded = is_excluded.then(|| ("excluded", "`exclude` names it".into()));
            excluded.or_else(|| build.flaw.map(|flaw| ("unusable", flaw.into())))
        }
    }
}

#[derive(Clone, Copy)]
struct Task {
    goal: Goal,
    targets: Targets,
}

/// What some searches have led to.
#[derive(Default)]
struct Findings {
    tasks: Vec<Task>,
    unknown: HashSet<Unknown>,
    doubts: Vec<(BuildId, Doubt)>,
}

/// They are kept from round to round.
struct Solvers {
    shortcut: Shortcut,
    /// Those that no thread is using.
    searches: Mutex<Vec<Search>>,
}

/// Why a build that is carried may not install.
#[derive(Clone, Copy)]
pub enum Doubt {
    Undecided,
    /// Not with the feature that clients turn on.
    NotAsUsual(Option<NeedId>),
}

pub struct Choice<'a, R> {
    pub(super) graph: Graph,
    pub(super) catalog: Catalog,
    pub(super) limits: Limits<'a>,
    pub(super) targets: Vec<String>,
    /// They are the first packages of the graph.
    pub(super) named: Vec<PackageId>,
    pub(super) doubts: BTreeMap<BuildId, Doubt>,
    rules: PhantomData<fn() -> R>,
}

impl<'a, R: Rules> Choice<'a, R> {
    pub fn make(id: &str, source: &mut impl Source, mut catalog: Catalog, limits: Limits<'a>) -> Result<Self> {
        let (Settings { names, exclude, .. }, mut graph) = (limits.settings, Graph::default());
        let listed = if names.has_patterns() { source.names(&mut catalog)? } else { Vec::new() };
        let mut wanted: Vec<_> = listed.iter().filter(|name| names.contains(name)).chain(&names.exact).collect();
        wanted.retain(|name| !exclude.contains(name) && R::public_name(name) == *name);
        wanted.sort_unstable();
        wanted.dedup();
        let named = wanted.into_iter().map(|name| graph.package_id(name)).collect::<Result<Vec<_>>>()?;
        drop(listed);
        let (targets, doubts) = (source.targets(), BTreeMap::new());
        let mut choice = Self { graph, catalog, limits, targets, named: named.clone(), doubts, rules: PhantomData };

        let progress = Progress::counting(&format!("reading the index for the {id} library"), "package");
        progress.grow(named.len() as u64);
        for round in named.chunks(source.round()) {
            choice.load(round, source)?;
            progress.advance(round.len() as u64);
        }
        drop(progress);
        let progress = Progress::counting(&format!("choosing the {id} library"), "package");
        progress.grow(named.len() as u64);
        let mut solvers =
            Solvers { shortcut: Shortcut::new(all_targets(choice.targets.len())), searches: Mutex::default() };
        for round in named.chunks(ROUND) {
            let mut packages = round.to_vec();
            for _ in 0..PASSES {
                let tasks = choice.wanted_builds(&packages)?;
                choice.settle(tasks, &mut solvers, source, &progress)?;
                let has_failed = |build| choice.graph.node(build).asked() & !choice.graph.node(build).usable() != 0;
                packages.retain(|package| choice.graph.builds_of(*package).any(has_failed));
            }
            progress.advance(round.len() as u64);
        }
        Ok(choice)
    }

    pub fn is_offered(&self, name: &str, version: &str, variant: &str) -> bool {
        let is_meant = |build: &Build<&str>| (build.version, build.variant) == (version, variant);
        self.catalog.builds(name, &mut Vec::new()).is_ok_and(|builds| builds.iter().any(is_meant))
    }

    fn load(&mut self, packages: &[PackageId], source: &mut impl Source) -> Result<()> {
        let names = packages.iter().map(|package| self.graph.name(*package));
        let is_asked = |name: &&str| !self.limits.settings.exclude.contains(R::public_name(name));
        source.load(&Vec::from_iter(names.filter(is_asked)), &mut self.catalog)?;
        self.read(packages)
    }

    fn read(&mut self, packages: &[PackageId]) -> Result<()> {
        let all = all_targets(self.targets.len());
        for round in packages.chunks(OUTLINES) {
            let places = Vec::from_iter(round.iter().map(|id| (*id, self.graph.name(*id).to_owned(), OnceLock::new())));
            let outlines = parallel::map(&Vec::from_iter(&places), |(_, name, buffer)| {
                self.catalog.outline(name, buffer).map(|outline| (self.graph.known_keys(&outline), outline))
            });
            for ((package, name, _), read) in places.iter().zip(outlines) {
                let (keys, outline) = read?;
                let refusal = self.limits.refusals(name, R::public_name(name));
                let usable = |build: &Build<&str>| if refusal(build).is_some() { 0 } else { build.targets & all };
                self.graph.load(*package, &outline, &keys, usable)?;
            }
        }
        Ok(())
    }

    /// For each target, the builds of the newest versions that are not known to be unusable there.
    fn wanted_builds(&self, packages: &[PackageId]) -> Result<Vec<Task>> {
        let found = parallel::map(&Vec::from_iter(packages.chunks(128)), |run| {
            let (mut tasks, mut buffer) = (Vec::new(), Vec::new());
            for package in *run {
                let builds = self.catalog.builds(self.graph.name(*package), &mut buffer)?;
                self.add_wanted(*package, &builds, &mut tasks);
            }
            Ok(tasks)
        });
        found.into_iter().collect::<Result<Vec<_>>>().map(|tasks| tasks.concat())
    }

    fn add_wanted(&self, package: PackageId, builds: &[Build<&str>], tasks: &mut Vec<Task>) {
        let Settings { versions, since, .. } = self.limits.settings;
        let has_usual = builds.iter().any(|build| build.standing == Standing::Usual);
        let is_wanted = |build: &Build<&str>| {
            let stands = match build.standing {
                Standing::Usual => true,
                Standing::Unusual => versions.is_none() || !has_usual,
                Standing::Yanked => versions.is_none(),
                Standing::Aside => false,
            };
            stands && build.released.zip(*since).is_none_or(|(released, since)| released >= since.unix())
        };
        let wanted: Vec<_> = self.graph.builds_of(package).zip(builds).filter(|(_, build)| is_wanted(build)).collect();
        let (mut counts, mut open) = (vec![0; self.targets.len()], all_targets(self.targets.len()));
        for version in wanted.chunk_by(|(_, a), (_, b)| a.version == b.version) {
            let mut usable = 0;
            for (id, build) in version {
                self.ask(*id, build.targets & open, tasks);
                usable |= self.graph.node(*id).usable();
            }
            for (target, count) in counts.iter_mut().enumerate() {
                *count += usize::from(usable >> target & 1 == 1);
                if Some(*count) == *versions {
                    open &= !(1 << target);
                }
            }
        }
    }

    fn ask(&self, build: BuildId, targets: Targets, tasks: &mut Vec<Task>) {
        let node = self.graph.node(build);
        let targets = node.ask(targets) & node.usable();
        if targets != 0 {
            tasks.push(Task { goal: Goal::Build(build), targets });
        }
    }

    /// Works until no task is left, asking the upstream whatever the searches come upon.
    fn settle(
        &mut self,
        mut tasks: Vec<Task>,
        solvers: &mut Solvers,
        source: &mut impl Source,
        progress: &Progress,
    ) -> Result<()> {
        while !tasks.is_empty() {
            self.graph.match_needs::<R>(&self.catalog)?;
            tasks = self.take_shortcuts(tasks, &mut solvers.shortcut);
            let found = parallel::map(&Vec::from_iter(tasks.chunks(256)), |run| {
                progress.advance(0);
                self.work(run, &solvers.searches)
            });
            let (mut packages, mut builds) = (BTreeSet::new(), BTreeSet::new());
            tasks.clear();
            for findings in found {
                tasks.extend(findings.tasks);
                self.doubts.extend(findings.doubts);
                for unknown in findings.unknown {
                    match unknown {
                        Unknown::Needs(build) => _ = builds.insert(build),
                        Unknown::Candidates(need) => {
                            packages.extend(self.graph.edge(need).options().map(|(package, _)| package));
                        }
                    }
                }
            }
            packages.retain(|package| !self.graph.is_loaded(*package));
            progress.grow(packages.len() as u64);
            for round in Vec::from_iter(packages).chunks(ROUND) {
                self.load(round, source)?;
                progress.advance(round.len() as u64);
            }
            for round in Vec::from_iter(builds).chunks(ROUND) {
                self.describe(round, source)?;
                progress.advance(0);
            }
        }
        Ok(())
    }

    fn describe(&mut self, builds: &[BuildId], source: &mut impl Source) -> Result<()> {
        let mut positions = BTreeMap::<_, Vec<_>>::new();
        for build in builds {
            let package = self.graph.owner(*build);
            positions.entry(package).or_default().push((build - self.graph.builds_of(package).start) as usize);
        }
        let packages: Vec<_> = positions.keys().copied().collect();
        let by_name = positions.into_iter().map(|(package, positions)| (self.graph.name(package), positions));
        source.describe(&Vec::from_iter(by_name), &mut self.catalog)?;
        self.read(&packages)?;
        for build in builds.iter().filter(|build| self.graph.needs_of(**build).is_none()) {
            self.graph.rule_out(*build, Targets::MAX, None);
        }
        Ok(())
    }

    /// Gives the tasks that need a search, among them any that the others have led to.
    fn take_shortcuts(&self, mut tasks: Vec<Task>, shortcut: &mut Shortcut) -> Vec<Task> {
        let (mut next, mut left) = (0, Vec::new());
        while let Some(task) = tasks.get(next).copied() {
            match shortcut.solve(&self.graph, task.goal, task.targets) {
                Some(builds) => self.carry(task, builds.iter().copied(), &mut tasks),
                None => left.push(task),
            }
            next += 1;
        }
        left
    }

    fn carry(&self, Task { goal, targets }: Task, solution: impl Iterator<Item = BuildId>, tasks: &mut Vec<Task>) {
        solution.for_each(|build| self.ask(build, targets, tasks));
        if let Goal::Build(build) = goal {
            self.add_wishes(build, targets, tasks);
        }
    }

    fn work(&self, tasks: &[Task], searches: &Mutex<Vec<Search>>) -> Findings {
        let spare = || searches.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut search, mut findings) = (spare().pop().unwrap_or_default(), Findings::default());
        // Versions mostly repeat their needs, and then one solution does for all.
        let mut solved = None;
        for Task { goal, mut targets } in tasks.iter().copied() {
            if let (Goal::Build(build), Some((twin, its_targets))) = (goal, solved)
                && its_targets == targets
                && self.graph.are_twins(build, twin)
            {
                self.add_wishes(build, targets, &mut findings.tasks);
                continue;
            }
            while targets != 0 {
                let outcome = search.solve(&self.graph, goal, targets);
                if let (Goal::Build(build), Outcome::Solved) = (goal, &outcome)
                    && search.unknown.is_empty()
                    && !search.has_met_goal.get()
                {
                    solved = Some((build, search.alike));
                }
                targets &= !search.alike;
                self.conclude(Task { goal, targets: search.alike }, outcome, &search, &mut findings);
            }
        }
        spare().push(search);
        findings
    }

    fn conclude(&self, task: Task, outcome: Outcome, search: &Search, findings: &mut Findings) {
        let (Task { goal, targets }, graph) = (task, &self.graph);
        let is_usual = |feature| R::USUAL_FEATURE == Some(graph.needs.feature(feature));
        match (outcome, goal) {
            (Outcome::Impossible(unmet), Goal::Build(build)) => graph.rule_out(build, targets, unmet),
            (Outcome::Impossible(unmet), Goal::Feature(build, feature)) if is_usual(feature) => {
                findings.doubts.push((build, Doubt::NotAsUsual(unmet)));
            }
            (Outcome::Impossible(_), _) => {}
            _ if !search.unknown.is_empty() => {
                findings.unknown.extend(&search.unknown);
                findings.tasks.push(task);
            }
            (Outcome::GaveUp, Goal::Build(build) | Goal::Feature(build, _)) => {
                findings.doubts.push((build, Doubt::Undecided))
            }
            (Outcome::GaveUp, Goal::Need(_)) => {}
            (Outcome::Solved, _) => self.carry(task, search.builds(), &mut findings.tasks),
        }
    }

    /// What is carried beside a build, as far as it can be installed.
    fn add_wishes(&self, build: BuildId, targets: Targets, tasks: &mut Vec<Task>) {
        let graph = &self.graph;
        let has_extras = || self.limits.settings.extras && graph.owner(build) < self.named.len() as PackageId;
        let mut features = BTreeSet::new();
        for (need, edge) in graph.needs_of(build).unwrap_or_default().iter().map(|need| (*need, graph.edge(*need))) {
            match edge.terms.when {
                Some(feature) if R::USUAL_FEATURE == Some(graph.needs.feature(feature)) || has_extras() => {
                    features.insert(feature);
                }
                None if edge.terms.kind == Kind::Wanted => {
                    let targets = graph.wish(need, targets & !edge.terms.except);
                    tasks.extend((targets != 0).then_some(Task { goal: Goal::Need(need), targets }));
                }
                _ => {}
            }
        }
        tasks.extend(features.into_iter().map(|feature| Task { goal: Goal::Feature(build, feature), targets }));
        if R::CARRIES_WHOLE_VERSIONS {
            graph.version_of(build).for_each(|id| self.ask(id, targets & graph.node(id).usable(), tasks));
        }
    }
}
