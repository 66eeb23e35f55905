//! The packages that have been loaded, as numbers. Their texts stay in the catalog, so that millions fit in memory.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::catalog::Outline;
use super::{Build, Catalog, Kind, Need, Rules, Targets};
use crate::console::{Error, Result};
use crate::parallel;

pub type PackageId = u32;
pub type BuildId = u32;
pub type NeedId = u32;
pub type FeatureId = u32;

#[derive(Default)]
pub struct Graph {
    pub packages: Vec<Package>,
    package_ids: HashMap<Arc<str>, PackageId>,
    /// The loaded packages that have builds, in the order of those.
    owners: Vec<PackageId>,
    pub builds: Vec<Node>,
    /// Each build's needs are a run of these.
    lists: Vec<NeedId>,
    pub needs: Vec<Edge>,
    need_ids: HashMap<Box<str>, NeedId>,
    pub features: Vec<String>,
    feature_ids: HashMap<String, FeatureId>,
    /// The needs that have no candidates yet.
    unmatched: Vec<NeedId>,
    /// For a build that cannot be installed, a need that could not be met.
    blame: Mutex<HashMap<BuildId, NeedId>>,
}

pub struct Package {
    pub name: Arc<str>,
    /// `None` until it is loaded.
    pub builds: Option<Range<BuildId>>,
}

pub struct Node {
    /// The first build that has its slot.
    pub slot: BuildId,
    /// The first build of its version.
    pub version: BuildId,
    needs: Range<u32>,
    /// Where nothing yet speaks against it.
    usable: AtomicU64,
    /// Where it is wanted. It is carried there if it stays usable.
    asked: AtomicU64,
}

/// In the place of the needs of a build that is not described.
const UNDESCRIBED: Range<u32> = u32::MAX..u32::MAX;

pub struct Edge {
    pub kind: Kind,
    pub options: Box<[(PackageId, Box<str>)]>,
    pub features: Box<[FeatureId]>,
    pub when: Option<FeatureId>,
    pub except: Targets,
    /// The builds that it names, the preferred first. `None` until all its packages are loaded.
    pub candidates: Option<Box<[BuildId]>>,
    /// The one slot that all those have, in which case they are in ascending order.
    pub slot: Option<BuildId>,
    /// Where it has been looked at as a wish.
    pub wished: AtomicU64,
}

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

impl Edge {
    pub fn allows(&self, build: BuildId) -> bool {
        let candidates = self.candidates.as_deref().unwrap_or_default();
        let is_named =
            if self.slot.is_some() { candidates.binary_search(&build).is_ok() } else { candidates.contains(&build) };
        is_named != (self.kind == Kind::Conflict)
    }
}

fn next_id(count: usize) -> Result<u32> {
    u32::try_from(count).ok().filter(|id| *id < 1 << 30).ok_or_else(|| Error::failed("the library has too many parts"))
}

impl Graph {
    pub fn package_id(&mut self, name: &str) -> Result<PackageId> {
        if let Some(id) = self.package_ids.get(name) {
            return Ok(*id);
        }
        let (id, name) = (next_id(self.packages.len())?, Arc::<str>::from(name));
        self.package_ids.insert(name.clone(), id);
        self.packages.push(Package { name, builds: None });
        Ok(id)
    }

    pub fn name(&self, package: PackageId) -> &str {
        &self.packages[package as usize].name
    }

    pub fn builds_of(&self, package: PackageId) -> Range<BuildId> {
        self.packages[package as usize].builds.clone().unwrap_or_default()
    }

    pub fn owner(&self, build: BuildId) -> PackageId {
        self.owners[self.owners.partition_point(|package| self.builds_of(*package).end <= build)]
    }

    pub fn node(&self, build: BuildId) -> &Node {
        &self.builds[build as usize]
    }

    pub fn edge(&self, need: NeedId) -> &Edge {
        &self.needs[need as usize]
    }

    /// `None` until the build is described.
    pub fn needs_of(&self, build: BuildId) -> Option<&[NeedId]> {
        let Range { start, end } = self.node(build).needs;
        self.lists.get(start as usize..end as usize)
    }

    pub fn feature(&self, name: &str) -> Option<FeatureId> {
        self.feature_ids.get(name).copied()
    }

    fn feature_id(&mut self, name: String) -> FeatureId {
        *self.feature_ids.entry(name).or_insert_with_key(|name| {
            self.features.push(name.clone());
            self.features.len() as FeatureId - 1
        })
    }

    fn need_id(&mut self, text: &str) -> Result<NeedId> {
        if let Some(id) = self.need_ids.get(text) {
            return Ok(*id);
        }
        let (id, Need { kind, options, features, when, except }) = (next_id(self.needs.len())?, Need::decode(text)?);
        let options = options.into_iter().map(|(name, range)| Ok((self.package_id(&name)?, range.into())));
        let options = options.collect::<Result<_>>()?;
        let features = features.into_iter().map(|name| self.feature_id(name)).collect();
        let (when, wished) = (when.map(|name| self.feature_id(name)), AtomicU64::new(0));
        self.needs.push(Edge { kind, options, features, when, except, candidates: None, slot: None, wished });
        self.need_ids.insert(text.into(), id);
        self.unmatched.push(id);
        Ok(id)
    }

    /// Adds a package, or what has been found out about its builds since. `usable` gives a build's targets.
    pub fn load(
        &mut self,
        package: PackageId,
        outline: &Outline<'_>,
        usable: impl Fn(&Build<&str>) -> Targets,
    ) -> Result<()> {
        if self.packages[package as usize].builds.is_none() {
            self.add_builds(package, &outline.builds)?;
        }
        let mut lists = vec![UNDESCRIBED; outline.lists.len()];
        for ((id, build), list) in self.builds_of(package).zip(&outline.builds).zip(&outline.list_of) {
            let usable = usable(build);
            *self.builds[id as usize].usable.get_mut() &= usable;
            let Some(list) = list.filter(|_| usable != 0 && self.node(id).needs == UNDESCRIBED) else { continue };
            if lists[list as usize] == UNDESCRIBED {
                let start = next_id(self.lists.len())?;
                for text in &outline.lists[list as usize] {
                    let need = self.need_id(text)?;
                    self.lists.push(need);
                }
                lists[list as usize] = start..next_id(self.lists.len())?;
            }
            self.builds[id as usize].needs = lists[list as usize].clone();
        }
        Ok(())
    }

    fn add_builds(&mut self, package: PackageId, builds: &[Build<&str>]) -> Result<()> {
        let ids = next_id(self.builds.len())?..next_id(self.builds.len() + builds.len())?;
        let (mut slots, mut last) = (std::collections::BTreeMap::new(), None);
        for (id, build) in ids.clone().zip(builds) {
            let (_, version) =
                *last.insert(last.filter(|(text, _)| *text == build.version).unwrap_or((build.version, id)));
            let (slot, usable) = (*slots.entry(build.slot).or_insert(id), Targets::MAX.into());
            self.builds.push(Node { slot, version, needs: UNDESCRIBED, usable, asked: 0.into() });
        }
        self.owners.extend((!ids.is_empty()).then_some(package));
        self.packages[package as usize].builds = Some(ids);
        Ok(())
    }

    /// Finds the candidates of each need whose packages are all loaded.
    pub fn match_needs<R: Rules>(&mut self, catalog: &Catalog) -> Result<()> {
        let is_loaded = |(package, _): &(PackageId, _)| self.packages[*package as usize].builds.is_some();
        let ready: Vec<_> =
            self.unmatched.extract_if(.., |need| self.needs[*need as usize].options.iter().all(is_loaded)).collect();
        let mut questions = Vec::new();
        for need in &ready {
            questions.extend(
                (0_u32..).zip(&self.edge(*need).options).map(|(option, (package, _))| (*package, *need, option)),
            );
        }
        questions.sort_unstable();
        let by_package: Vec<_> = questions.chunk_by(|a, b| a.0 == b.0).collect();
        let mut answers = Vec::with_capacity(questions.len());
        for found in parallel::map(&Vec::from_iter(by_package.chunks(256)), |run| self.answer::<R>(run, catalog)) {
            answers.extend(found?);
        }
        answers.sort_unstable_by_key(|(need, option, _)| (*need, *option));
        for need in ready {
            self.needs[need as usize].candidates = Some([].into());
        }
        for same in answers.chunk_by(|a, b| a.0 == b.0) {
            let candidates: Box<[_]> = same.iter().flat_map(|(.., builds)| builds.iter().copied()).collect();
            let edge = self.edge(same[0].0);
            // A limit that nothing meets still rules out the package.
            let limited = edge.options.first().filter(|_| edge.kind == Kind::Limit);
            let first = candidates.first().copied().or_else(|| self.builds_of(limited?.0).next());
            let is_shared =
                |slot: &BuildId| candidates.is_sorted() && candidates.iter().all(|id| self.node(*id).slot == *slot);
            let slot = first.map(|id| self.node(id).slot).filter(is_shared);
            let edge = &mut self.needs[same[0].0 as usize];
            (edge.candidates, edge.slot) = (Some(candidates), slot);
        }
        Ok(())
    }

    fn answer<R: Rules>(
        &self,
        run: &[&[(PackageId, NeedId, u32)]],
        catalog: &Catalog,
    ) -> Result<Vec<(NeedId, u32, Box<[BuildId]>)>> {
        let (mut answers, mut buffer) = (Vec::new(), Vec::new());
        for questions in run {
            let (ids, outline) =
                (self.builds_of(questions[0].0), catalog.outline(self.name(questions[0].0), &mut buffer)?);
            let find = R::matcher(&outline.builds);
            for (_, need, option) in *questions {
                let edge = self.edge(*need);
                let features: Vec<_> = edge.features.iter().map(|id| self.features[*id as usize].clone()).collect();
                let found = find(&edge.options[*option as usize].1, &features);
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
        let options = self.edge(need).options.iter().take(4);
        let options = options.map(|(package, range)| format!("{} {range}", self.name(*package)).trim_end().to_owned());
        Vec::from_iter(options).join(" | ")
    }
}
