//! Which packages one snapshot adds to another, removes and changes.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::findings::{self, Statement};
use super::package::{Name, also_holds, identity, license};
use super::pages::{self, Source, UnsharedRoutes};
use crate::console::Result;
use crate::format::sketch::{Mark, Sketches};
use crate::format::{BlobRef, Route, Snapshot, page};
use crate::parallel;

/// The packages that one snapshot adds to another, removes and changes. `diff` and `verify` both show it.
#[derive(Default, Serialize)]
pub struct Diff {
    pub(super) added: Vec<Package>,
    pub(super) removed: Vec<Package>,
    pub(super) changed: Vec<Change>,
    /// The packages of the old snapshot that a lock file can no longer install as they were.
    pub(super) uninstallable: Vec<String>,
    /// Differing paths that are no package's file, such as indexes and `setup.sh`.
    pub(super) other_paths: u64,
    /// Pages that were not available. What they list is left out.
    pub(super) unread_pages: u64,
    pub(super) findings: findings::Changes,
}

#[derive(Serialize)]
pub(super) struct Package {
    pub purl: String,
    pub files: u64,
    pub bytes: u64,
    pub licenses: Vec<String>,
}

/// Other files or licences under one version, or one version in place of another.
#[derive(Serialize)]
pub(super) struct Change {
    pub from: Package,
    pub to: Package,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct File {
    blob: BlobRef,
    /// The purl's qualifiers say where a file is from, which can change while its bytes stay the same.
    qualifiers: Box<str>,
    license: Option<Box<str>>,
}

const OLD: usize = 0;
const NEW: usize = 1;

/// The packages that differing pages mention, with their files on each side.
#[derive(Default)]
struct FilesByPackage(BTreeMap<String, [Vec<File>; 2]>);

/// The further packages that each side's files hold, as a repository's pack holds several commits.
type Held = [HashSet<String>; 2];

impl FilesByPackage {
    fn add(&mut self, side: usize, route: &Route) {
        let Some(purl) = &route.package else { return };
        let package = identity(purl);
        let files = &mut self.0.entry(package.to_owned()).or_default()[side];
        if files.is_empty() {
            // Most packages have one file, and there may be a million.
            files.reserve_exact(1);
        }
        let (qualifiers, license) = (purl[package.len()..].into(), license(route).map(Into::into));
        files.push(File { blob: route.content.blob, qualifiers, license });
    }

    fn has(&self, purl: &str) -> bool {
        self.0.contains_key(identity(purl))
    }

    fn drop_equal(&mut self) {
        self.0.retain(|_, sides| {
            for files in sides.iter_mut() {
                files.sort_unstable();
                files.dedup();
            }
            sides[OLD] != sides[NEW]
        });
    }
}

impl Package {
    /// `files` are sorted.
    fn new(purl: String, files: &[File]) -> Self {
        let sizes = files.chunk_by(|a, b| a.blob == b.blob).map(|same| same[0].blob.size);
        let mut licenses: Vec<_> = files.iter().filter_map(|file| file.license.as_deref()).collect();
        licenses.sort_unstable();
        licenses.dedup();
        let licenses = licenses.into_iter().map(Into::into).collect();
        Self { purl, files: sizes.clone().count() as u64, bytes: sizes.fold(0, u64::saturating_add), licenses }
    }

    pub fn name(&self) -> Name<'_> {
        Name::of(&self.purl)
    }
}

impl Diff {
    pub fn between(old: &Snapshot, new: &Snapshot, source: Source<'_>, sketches: &Sketches) -> Result<Self> {
        let mut diff = Self::default();
        let (mut candidates, held) = diff.compare_unshared_pages(old, new, source)?;
        candidates.drop_equal();
        if !candidates.0.is_empty() {
            diff.add_shared_files(&mut candidates, old, new, source, sketches)?;
            candidates.drop_equal();
        }
        diff.classify(candidates, &held);
        let gone = diff
            .removed
            .iter()
            .chain(diff.changed.iter().filter(|one| one.from.purl != one.to.purl).map(|one| &one.from));
        let gone: HashSet<_> = gone.map(|package| package.purl.as_str()).collect();
        diff.findings.finish(|purl| gone.contains(purl));
        Ok(diff)
    }

    /// Walks both sides in order of path.
    fn compare_unshared_pages(
        &mut self,
        old: &Snapshot,
        new: &Snapshot,
        source: Source<'_>,
    ) -> Result<(FilesByPackage, Held)> {
        let (mut candidates, mut held) = (FilesByPackage::default(), Held::default());
        let mut sides = [UnsharedRoutes::new(old, new, source), UnsharedRoutes::new(new, old, source)];
        let mut next = [sides[OLD].next()?, sides[NEW].next()?];
        loop {
            let at_path: &[usize] = match &next {
                [None, None] => break,
                [Some(_), None] => &[OLD],
                [None, Some(_)] => &[NEW],
                [Some(old), Some(new)] => match old.path.cmp(&new.path) {
                    Ordering::Less => &[OLD],
                    Ordering::Equal => &[OLD, NEW],
                    Ordering::Greater => &[NEW],
                },
            };
            let routes = at_path.iter().filter_map(|side| Some((*side, next[*side].as_ref()?)));
            let routes = routes.filter(|(side, route)| !sides[1 - side].may_be_on_absent_page(route));
            let (mut is_other, mut statements) = (false, [None, None]);
            for (side, route) in routes {
                statements[side] = Statement::of(route)?;
                candidates.add(side, route);
                held[side].extend(also_holds(route).map(Into::into));
                is_other |= route.package.is_none() && statements[side].is_none();
            }
            self.findings.compare(statements);
            self.other_paths += u64::from(is_other && next[OLD] != next[NEW]);
            for side in at_path {
                next[*side] = sides[*side].next()?;
            }
        }
        self.unread_pages = sides.iter().map(|side| side.absent.len() as u64).sum();
        Ok((candidates, held))
    }

    /// A package's files can lie on many pages. Without this, one that lost a file could pass for removed.
    fn add_shared_files(
        &mut self,
        candidates: &mut FilesByPackage,
        old: &Snapshot,
        new: &Snapshot,
        source: Source<'_>,
        sketches: &Sketches,
    ) -> Result<()> {
        let (shared, marks) =
            (pages::split(new, old).0, candidates.0.keys().map(|purl| Mark::of(purl.as_bytes())).collect());
        let may_matter = |index: &usize| -> Result<bool> {
            if !sketches.may_have(new.pages[*index].blob, &marks) {
                return Ok(false);
            }
            let Some(bytes) = source(new.pages[*index].blob)? else { return Ok(true) };
            Ok(str::from_utf8(&bytes).map_or(true, |text| pages::skim(text).any(|purl| candidates.has(&purl))))
        };
        for (matters, index) in parallel::map(&shared, may_matter).into_iter().zip(shared) {
            if !matters? {
                continue;
            }
            let Some(bytes) = source(new.pages[index].blob)? else {
                self.unread_pages += 1;
                continue;
            };
            for route in page::routes(&bytes, new, index) {
                let route = route?;
                if route.package.as_ref().is_some_and(|purl| candidates.has(purl)) {
                    candidates.add(OLD, &route);
                    candidates.add(NEW, &route);
                }
            }
        }
        Ok(())
    }

    fn classify(&mut self, candidates: FilesByPackage, held: &Held) {
        let dropped = held[OLD].difference(&held[NEW]);
        self.uninstallable.extend(dropped.filter(|purl| !candidates.has(purl)).cloned());
        for (purl, [old, new]) in candidates.0 {
            let is_gone = |file: &File| new.binary_search_by_key(&file.blob, |now| now.blob).is_err();
            if old.iter().any(is_gone) && !held[NEW].contains(&purl) {
                self.uninstallable.push(purl.clone());
            }
            match (old.is_empty(), new.is_empty()) {
                (true, _) => self.added.push(Package::new(purl, &new)),
                (_, true) => self.removed.push(Package::new(purl, &old)),
                _ => self.changed.push(Change { from: Package::new(purl.clone(), &old), to: Package::new(purl, &new) }),
            }
        }
        self.uninstallable.sort_unstable();
        if !self.removed.is_empty() {
            self.pair_versions();
        }
    }

    /// Where one version of a name went and one came, that is a change.
    fn pair_versions(&mut self) {
        let unversioned = |package: &Package| {
            let Name { ecosystem, path, .. } = package.name();
            format!("{ecosystem}/{path}")
        };
        let mut counts = BTreeMap::<_, [usize; 2]>::new();
        for package in &self.removed {
            counts.entry(unversioned(package)).or_default()[OLD] += 1;
        }
        for package in &self.added {
            counts.entry(unversioned(package)).and_modify(|count| count[NEW] += 1);
        }
        let [went, came] = [&mut self.removed, &mut self.added].map(|packages| {
            let paired = packages.extract_if(.., |package| counts.get(&unversioned(package)) == Some(&[1, 1]));
            paired.map(|package| (unversioned(&package), package)).collect::<BTreeMap<_, _>>()
        });
        self.changed.extend(went.into_values().zip(came.into_values()).map(|(from, to)| Change { from, to }));
        self.changed.sort_by(|a, b| a.to.purl.cmp(&b.to.purl));
    }
}
