//! The packages that have been loaded, as numbers. Their texts stay in the catalog, so that millions fit in memory.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use super::catalog::Outline;
use super::needs::{Edge, Key, NeedId, Needs};
use super::numbers::{Numbered, next_id, number_of, numbered};
use super::{Build, Catalog, Kind, Rules, Targets};
use crate::console::Result;
use crate::parallel;

pub type PackageId = u32;
pub type BuildId = u32;
/// Two builds with the same slot cannot be installed together.
pub type SlotId = u32;

/// A need, the number of one of its options, and the builds that this names.
type Answer = (NeedId, u32, Box<[BuildId]>);

/// How many needs are matched at once.
const ROUND: usize = 1 << 17;

#[derive(Default)]
pub struct Graph {
    /// Each one's builds, once it is loaded.
    packages: Numbered<Box<str>, Option<Range<BuildId>>>,
    /// The loaded packages that have builds, in the order of those.
    owners: Vec<PackageId>,
    builds: Vec<Node>,
    /// For each build, whether it is the first of its version.
    starts_version: Vec<bool>,
    pub slot_count: SlotId,
    /// Each build's needs are a run of these, after their number.
    lists: Vec<u32>,
    pub needs: Needs,
    /// Where a need has been looked at as a wish.
    wished: Mutex<HashMap<NeedId, Targets>>,
    /// For a build that cannot be installed, a need that could not be met.
    blame: Mutex<HashMap<BuildId, NeedId>>,
}

pub struct Node {
    pub slot: SlotId,
    needs: u32,
    /// Where nothing yet speaks against it.
    usable: AtomicU64,
    /// Where it is wanted. It is carried there if it stays usable.
    asked: AtomicU64,
}

/// In the place of the needs of a build that is not described.
const UNDESCRIBED: u32 = u32::MAX;
/// Set in the number of a build's needs if any counts only under a feature.
const HAS_FEATURES: u32 = 1 << 31;

impl Node {
    pub fn usable(&self) -> Targets {
        self.usable.load(Ordering::Relaxed)
    }

    pub fn asked(&self) -> Targets {
        self.asked.load(Ordering::Relaxed)
    }

    /// Gives the targets for which it was not asked before.
    pub fn ask(&self, targets: Targets) -> Targets {
        if targets & !self.asked() == 0 { 0 } else { targets & !self.asked.fetch_or(targets, Ordering::Relaxed) }
    }
}

impl Graph {
    pub fn package_id(&mut self, name: &str) -> Result<PackageId> {
        number_of(&mut self.packages, name)
    }

    pub fn package_count(&self) -> PackageId {
        self.packages.len() as PackageId
    }

    pub fn name(&self, package: PackageId) -> &str {
        numbered(&self.packages, package).0
    }

    pub fn is_loaded(&self, package: PackageId) -> bool {
        self.packages[package as usize].is_some()
    }

    pub fn builds_of(&self, package: PackageId) -> Range<BuildId> {
        self.packages[package as usize].clone().unwrap_or_default()
    }

    /// All the builds of a build's version.
    pub fn version_of(&self, build: BuildId) -> Range<BuildId> {
        let starts = |id: &BuildId| self.starts_version.get(*id as usize).is_none_or(|starts| *starts);
        (0..=build).rfind(starts).unwrap_or(0)..(build + 1..).find(starts).unwrap_or(build)
    }

    pub fn owner(&self, build: BuildId) -> PackageId {
        self.owners[self.owners.partition_point(|package| self.builds_of(*package).end <= build)]
    }

    pub fn node(&self, build: BuildId) -> &Node {
        &self.builds[build as usize]
    }

    #[inline]
    pub fn edge(&self, need: NeedId) -> Edge<'_> {
        self.needs.edge(need)
    }

    /// `None` until the build is described.
    pub fn needs_of(&self, build: BuildId) -> Option<&[NeedId]> {
        let (count, rest) = self.lists.get(self.node(build).needs as usize..)?.split_first()?;
        rest.get(..(count & !HAS_FEATURES) as usize)
    }

    /// Whether turning on a feature can make it need more.
    pub fn has_features(&self, build: BuildId) -> bool {
        self.lists.get(self.node(build).needs as usize).is_some_and(|count| count & HAS_FEATURES != 0)
    }

    /// Whether two builds differ in nothing that a search sees, until a need names one of them.
    pub fn are_twins(&self, a: BuildId, b: BuildId) -> bool {
        let [a, b] = [a, b].map(|build| self.node(build));
        (a.slot, a.needs, a.usable()) == (b.slot, b.needs, b.usable())
    }

    /// Gives the targets for which it was not wished before.
    pub fn wish(&self, need: NeedId, targets: Targets) -> Targets {
        let mut wished = self.wished.lock().unwrap_or_else(PoisonError::into_inner);
        let before = wished.entry(need).or_default();
        targets & !std::mem::replace(before, *before | targets)
    }

    /// The keys of an outline's needs, as far as they are known. Finding them is most of the work of [`Self::load`].
    pub fn known_keys(&self, outline: &Outline<'_>) -> Vec<Vec<Option<Key>>> {
        let key = |text: &_| self.needs.known_key(*text, |name| self.packages.get_index_of(name));
        outline.lists.iter().map(|list| list.iter().map(key).collect()).collect()
    }

    /// Adds a package, or what has been found out about its builds since. `usable` gives a build's targets.
    pub fn load(
        &mut self,
        package: PackageId,
        outline: &Outline<'_>,
        keys: &[Vec<Option<Key>>],
        usable: impl Fn(&Build<&str>) -> Targets,
    ) -> Result<()> {
        if !self.is_loaded(package) {
            self.add_builds(package, &outline.builds)?;
        }
        let mut lists = vec![UNDESCRIBED; outline.lists.len()];
        for ((id, build), list) in self.builds_of(package).zip(&outline.builds).zip(&outline.list_of) {
            let usable = usable(build);
            *self.builds[id as usize].usable.get_mut() &= usable;
            let Some(list) = list.filter(|_| usable != 0 && self.node(id).needs == UNDESCRIBED) else { continue };
            if lists[list as usize] == UNDESCRIBED {
                let (start, mut has_features) = (self.lists.len(), false);
                lists[list as usize] = next_id(start)?;
                self.lists.push(next_id(outline.lists[list as usize].len())?);
                for (text, key) in outline.lists[list as usize].iter().zip(&keys[list as usize]) {
                    let key =
                        key.map_or_else(|| self.needs.key(*text, |name| number_of(&mut self.packages, name)), Ok)?;
                    let need = self.needs.add(key)?;
                    self.lists.push(need);
                    has_features |= self.edge(need).terms.when.is_some();
                }
                self.lists[start] |= if has_features { HAS_FEATURES } else { 0 };
            }
            self.builds[id as usize].needs = lists[list as usize];
        }
        Ok(())
    }

    fn add_builds(&mut self, package: PackageId, builds: &[Build<&str>]) -> Result<()> {
        let ids = next_id(self.builds.len())?..next_id(self.builds.len() + builds.len())?;
        let (mut slots, mut last) = (BTreeMap::new(), None);
        for build in builds {
            let next = self.slot_count + slots.len() as SlotId;
            let (slot, usable) = (*slots.entry(build.slot).or_insert(next), Targets::MAX.into());
            self.builds.push(Node { slot, needs: UNDESCRIBED, usable, asked: 0.into() });
            self.starts_version.push(last.replace(build.version) != Some(build.version));
        }
        self.slot_count += slots.len() as SlotId;
        self.owners.extend((!ids.is_empty()).then_some(package));
        self.packages[package as usize] = Some(ids);
        Ok(())
    }

    /// Finds the candidates of each need whose packages are all loaded.
    pub fn match_needs<R: Rules>(&mut self, catalog: &Catalog) -> Result<()> {
        let is_ready = |need: &NeedId| self.needs.edge(*need).options().all(|(package, _)| self.is_loaded(package));
        let (mut ready, waiting): (Vec<_>, _) = self.needs.unmatched.iter().copied().partition(is_ready);
        self.needs.unmatched = waiting;
        // A package is read once for each round that asks of it.
        ready.sort_by_cached_key(|need| self.edge(*need).first.0);
        ready.chunks(ROUND).try_for_each(|round| self.match_round::<R>(round, catalog))
    }

    fn match_round<R: Rules>(&mut self, ready: &[NeedId], catalog: &Catalog) -> Result<()> {
        let mut questions = Vec::new();
        for need in ready {
            questions.extend(
                (0_u32..)
                    .zip(self.edge(*need).options())
                    .map(|(option, (package, range))| (package, *need, option, range)),
            );
        }
        questions.sort_unstable();
        let by_package: Vec<_> = questions.chunk_by(|a, b| a.0 == b.0).collect();
        let mut answers = Vec::with_capacity(questions.len());
        for found in parallel::map(&Vec::from_iter(by_package.chunks(256)), |run| self.answer::<R>(run, catalog)) {
            answers.extend(found?);
        }
        answers.sort_unstable_by_key(|(need, option, _)| (*need, *option));
        ready.iter().try_for_each(|need| self.needs.set_candidates(*need, &[], None))?;
        for same in answers.chunk_by(|a, b| a.0 == b.0) {
            let candidates: Box<[_]> = same.iter().flat_map(|(.., builds)| builds.iter().copied()).collect();
            let edge = self.edge(same[0].0);
            // A limit that nothing meets still rules out the package.
            let limited = (edge.terms.kind == Kind::Limit).then_some(edge.first);
            let first = candidates.first().copied().or_else(|| self.builds_of(limited?.0).next());
            let is_shared =
                |slot: &SlotId| candidates.is_sorted() && candidates.iter().all(|id| self.node(*id).slot == *slot);
            let slot = first.map(|id| self.node(id).slot).filter(is_shared);
            self.needs.set_candidates(same[0].0, &candidates, slot)?;
        }
        Ok(())
    }

    fn answer<R: Rules>(&self, run: &[&[(PackageId, NeedId, u32, u32)]], catalog: &Catalog) -> Result<Vec<Answer>> {
        let (mut answers, mut buffer) = (Vec::new(), Vec::new());
        for questions in run {
            let (ids, builds) =
                (self.builds_of(questions[0].0), catalog.builds(self.name(questions[0].0), &mut buffer)?);
            let find = R::matcher(&builds);
            for (_, need, option, range) in *questions {
                let features = self.edge(*need).terms.features.iter().map(|id| self.needs.feature(*id).into());
                let found = find(self.needs.range(*range), &Vec::from_iter(features));
                answers.push((*need, *option, found.into_iter().map(|position| ids.start + position as u32).collect()));
            }
        }
        Ok(answers)
    }

    /// Notes that a build cannot be installed on some targets.
    pub fn rule_out(&self, build: BuildId, targets: Targets, unmet: Option<NeedId>) {
        self.node(build).usable.fetch_and(!targets, Ordering::Relaxed);
        if let Some(need) = unmet {
            self.blame.lock().unwrap_or_else(PoisonError::into_inner).entry(build).or_insert(need);
        }
    }

    pub fn blame(&self, build: BuildId) -> Option<NeedId> {
        self.blame.lock().unwrap_or_else(PoisonError::into_inner).get(&build).copied()
    }

    /// A need as a person would read it.
    pub fn describe(&self, need: NeedId) -> String {
        let options = self.edge(need).options().take(4);
        let options = options.map(|(package, range)| {
            format!("{} {}", self.name(package), self.needs.range(range)).trim_end().to_owned()
        });
        Vec::from_iter(options).join(" | ")
    }
}
