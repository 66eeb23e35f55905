//! Pins what is wanted. Registries are asked only for what no input says: some checksums, and dates for a policy.

use std::collections::HashMap;

use serde_json::Value;

use super::entry::{Entry, Source, is_usual};
use super::project::Unlocked;
use super::review::Review;
use super::settings::Settings;
use super::solve::{Solver, Spec};
use super::wants::{self, Input, Want};
use super::{Elsewhere, Facts, Npm, Package, Solved, folders};
use crate::builder::ecosystem::{Pinned, Resolver};
use crate::builder::fetch::Wanted;
use crate::builder::model::{Artifact, Checksum, Missing, Place, Purl, UNDATED};
use crate::builder::toolkit::pin;
use crate::console::{Error, Result};

struct Run<'a, 'r> {
    npm: &'a Npm,
    resolver: &'a mut Resolver<'r>,
    previous: &'a Pinned<Npm>,
    earlier: HashMap<&'a Purl, (&'a Artifact, &'a Facts)>,
    pinned: Pinned<Npm>,
    wants: Vec<Want>,
}

pub fn resolve(npm: &Npm, resolver: &mut Resolver<'_>, previous: &Pinned<Npm>) -> Result<Pinned<Npm>> {
    let earlier = previous.artifacts.iter().map(|(artifact, facts)| (&artifact.purl, (artifact, facts))).collect();
    let mut run = Run { npm, resolver, previous, earlier, pinned: Pinned::default(), wants: Vec::new() };
    let built_in = previous.shared.default_registry.as_ref().or_else(|| npm.upstreams.built_in());
    run.pinned.shared.default_registry = built_in.cloned();
    run.pinned.shared.platforms = run.resolver.project.platforms.clone();
    for ((entries, settings), additions) in npm.locks.iter().zip(&npm.additions) {
        let mut all = [&entries[..], &additions.entries].concat();
        for entry in all.iter_mut().filter(|_| additions.wants_all_platforms) {
            entry.only_for = None;
        }
        run.add(&all, &Input::new(entries, settings, built_in), None);
        run.review(entries);
        run.pinned.warnings.extend(additions.warnings.iter().cloned());
    }
    for project in &npm.projects {
        match run.solve_project(project) {
            Ok(entries) => run.add(&entries, &Input::new(&[], &project.settings, built_in), None),
            Err(reason) => run.resolver.missing.push(Missing::new("the project's packages", [&project.place], reason)),
        }
        run.pinned.warnings.extend(project.warnings.iter().cloned());
    }
    for (spec, place) in &npm.loose {
        match run.solve_spec(spec, place) {
            Ok(entries) => run.add(&entries, &Input::new(&[], &npm.settings, built_in), Some(spec)),
            Err(reason) => run.resolver.missing.push(Missing::new(spec, [place], reason)),
        }
    }
    run.resolver.missing.extend(wants::confusions(&run.wants, &npm.upstreams));
    run.add_folders()?;
    let packages = || run.wants.iter().filter_map(|want| want.facts.package());
    run.pinned.warnings.extend(npm.managers.iter().filter_map(|manager| manager.warning(packages())));
    run.wants = wants::merge(run.wants);
    for want in &run.wants {
        run.pinned.shared.elsewhere.remove(&want.purl);
    }
    run.keep_earlier_pins();
    run.ask_registries();
    run.fetch_unpinned()?;
    run.pinned.artifacts = run.wants.into_iter().filter_map(Want::pin).collect();
    Ok(run.pinned)
}

impl Run<'_, '_> {
    fn add(&mut self, entries: &[Entry], input: &Input<'_>, spec: Option<&Spec>) {
        for entry in entries {
            let why = spec.filter(|spec| spec.name != entry.name).map(|spec| format!("needed by {spec}"));
            match input.want(entry, &self.resolver.project.platforms) {
                Ok(None) => {}
                Ok(Some(want)) => {
                    let platforms = &self.resolver.project.platforms;
                    let foreign =
                        entry.only_for.clone().filter(|limits| !platforms.iter().any(|one| limits.allow(*one)));
                    // What a lock has pinned before stays.
                    match foreign.filter(|_| !self.earlier.contains_key(&want.purl)).zip(want.facts.package().cloned())
                    {
                        Some((limits, package)) => {
                            self.pinned
                                .shared
                                .elsewhere
                                .insert(want.purl, Elsewhere { package, checksum: want.checksum, limits });
                        }
                        None => self.wants.push(Want { why: why.or(want.why), ..want }),
                    }
                }
                Err(reason) => self.resolver.missing.push(Missing::new(&entry.name, [&entry.place], reason)),
            }
        }
    }

    fn review(&mut self, entries: &[Entry]) {
        let Some(first) = entries.first() else { return };
        let mut review = Review::new(&first.place.file, &self.resolver.project.platforms);
        for entry in entries {
            review.add(&entry.name, &entry.version);
        }
        for (entry, declared) in entries.iter().filter_map(|entry| Some((entry, entry.declared.as_ref()?))) {
            let id = match (entry.name.as_str(), entry.version.as_str()) {
                ("", _) => "the project".into(),
                (name, "") => name.into(),
                (name, version) => format!("{name}@{version}"),
            };
            self.pinned.warnings.extend(review.dropped(&id, declared).into_iter().chain(review.script(&id, declared)));
        }
    }

    /// What was solved before, if the policy still allows that.
    fn kept(&self, solved: &Solved, place: &Place) -> Option<(Solved, Vec<Entry>)> {
        let policy = &self.resolver.project.policy;
        let entry = |purl| {
            if let Some(Elsewhere { package, checksum, limits }) = self.previous.shared.elsewhere.get(purl) {
                let source = Source::Registry(package.urls.first().cloned());
                let entry = Entry::new(&package.name, &package.version, source, place.clone()).ok()?;
                return Some(Entry { checksum: *checksum, only_for: Some(limits.clone()), ..entry });
            }
            let (artifact, facts) = self.earlier.get(purl)?;
            let (name, version, source) = match facts {
                Facts::Registry(one) => {
                    let url = artifact.url.clone().filter(|url| one.urls.contains(url));
                    (&one.name, &one.version, Source::Registry(url))
                }
                Facts::Url { name, version } => (name, version, Source::Tarball(artifact.url.clone()?)),
                Facts::Module { .. } => return None,
            };
            let is_in_time = policy.released_before.is_none_or(|cut_off| {
                artifact.released.map_or(solved.before.is_some_and(|before| before <= cut_off), |time| time < cut_off)
            });
            let entry = Entry::new(name, version, source, place.clone()).ok()?;
            (is_in_time && policy.rule_against("npm", name, version).is_none())
                .then_some(Entry { checksum: Some(artifact.checksum), ..entry })
        };
        Some((solved.clone(), solved.purls.iter().map(entry).collect::<Option<_>>()?))
    }

    fn solve(&self, manifests: &[Value], settings: &Settings, place: &Place) -> Result<(Solved, Vec<Entry>)> {
        let (entries, tags) =
            Solver { upstreams: &self.npm.upstreams, settings }.solve(manifests, place, self.resolver)?;
        let solved = Solved {
            version: entries.first().map(|entry| entry.version.clone()).unwrap_or_default(),
            purls: entries.iter().filter_map(|entry| entry.purl().transpose()).collect::<Result<_>>()?,
            before: self.resolver.project.policy.released_before,
            tags,
        };
        Ok((solved, entries))
    }

    fn solve_spec(&mut self, spec: &Spec, place: &Place) -> Result<Vec<Entry>> {
        let kept = self.previous.shared.packages.get(spec).and_then(|solved| self.kept(solved, place));
        let (solved, entries) = kept.map_or_else(|| self.solve(&[spec.manifest()], &self.npm.settings, place), Ok)?;
        if entries.is_empty() {
            return Err(Error::failed("npm solved it to nothing"));
        }
        self.pinned.shared.packages.insert(spec.clone(), solved);
        Ok(entries)
    }

    fn solve_project(&mut self, project: &Unlocked) -> Result<Vec<Entry>> {
        let (Unlocked { place, manifests, settings, .. }, version) = (project, project.digest().to_string());
        let earlier = self.previous.shared.projects.get(&*place.file).filter(|solved| solved.version == version);
        let kept = earlier.and_then(|solved| self.kept(solved, place));
        let (solved, entries) = kept.map_or_else(|| self.solve(manifests, settings, place), Ok)?;
        self.pinned.shared.projects.insert(place.to_string(), Solved { version, ..solved });
        Ok(entries)
    }

    fn add_folders(&mut self) -> Result<()> {
        let known = self.previous.artifacts.iter().filter_map(|(artifact, facts)| {
            let package = facts.package().filter(|package| package.path.is_some() && artifact.size.is_some())?;
            Some((artifact.checksum.sha256()?, (package.name.as_str(), package.version.as_str())))
        });
        let identities = folders::identify(&self.npm.found, &self.npm.dir, &known.collect());
        let mut paths = HashMap::new();
        for (found, identity) in self.npm.found.iter().zip(identities) {
            match identity {
                Ok((name, version)) => {
                    let purl = Purl::keeping_case("npm", &name, &version, &[])?;
                    paths.entry(purl.clone()).or_insert(&found.path);
                    let package = Package { name, version, path: Some(found.path.clone()), ..Package::default() };
                    let checksum = Some(Checksum::Sha256(found.blob.sha256));
                    let want = Want::new(purl, Facts::Registry(package.into()), checksum, &found.place);
                    self.wants.push(Want { size: Some(found.blob.size), ..want });
                }
                Err(reason) => self.resolver.missing.push(Missing::new(&found.path, [&found.place], reason)),
            }
        }
        // A locked package need not be downloaded if a folder has it.
        for want in &mut self.wants {
            if let Facts::Registry(package) = &mut want.facts {
                package.path = package.path.take().or_else(|| paths.get(&want.purl).map(ToString::to_string));
            }
        }
        Ok(())
    }

    fn keep_earlier_pins(&mut self) {
        let needs_dates = self.resolver.project.policy.released_before.is_some();
        for want in &mut self.wants {
            let Some((earlier, _)) = self.earlier.get(&want.purl) else { continue };
            want.released = earlier.released.filter(|_| needs_dates);
            if want.checksum.is_none() {
                (want.checksum, want.size) = (Some(earlier.checksum), earlier.size);
                want.url = want.url.take().or_else(|| earlier.url.clone());
            }
        }
    }

    fn ask_registries(&mut self) {
        let needs_dates = self.resolver.project.policy.released_before.is_some();
        let is_open = |want: &&mut Want| {
            let is_undated = |package: &Package| needs_dates && want.released.is_none() && package.path.is_none();
            want.facts.package().is_some_and(|one| (want.checksum.is_none() && want.url.is_none()) || is_undated(one))
        };
        let mut open: Vec<_> = self.wants.iter_mut().filter(is_open).collect();
        let packages: Vec<_> = open.iter().filter_map(|want| want.facts.package()).collect();
        let answers = self.npm.upstreams.listed(&packages, needs_dates, self.resolver.fetcher);
        for (want, answer) in open.iter_mut().zip(answers) {
            if let Some(reason) = answer.as_ref().err().filter(|reason| needs_dates && reason.is_passing()) {
                self.resolver.missing.push(Missing::new(&want.purl, &want.places, reason.clone().context(UNDATED)));
                continue;
            }
            want.released = answer.as_ref().ok().and_then(|listed| listed.released).filter(|_| needs_dates);
            let (None, None, Some(package)) = (want.checksum, &want.url, want.facts.package()) else { continue };
            match answer {
                Ok(listed) => {
                    // With no checksum here either, the file itself must be fetched to pin it.
                    want.url = listed
                        .tarball
                        .filter(|url| listed.checksum.is_none() || !is_usual(url, &package.name, &package.version));
                    want.checksum = listed.checksum;
                    if want.checksum.is_none() && want.url.is_none() {
                        let reason = Error::failed("its registry lists neither a checksum nor a tarball for it");
                        self.resolver.missing.push(Missing::new(&want.purl, &want.places, reason));
                    }
                }
                Err(reason) => {
                    let reason = reason.context("its lock has no checksum of its tarball");
                    self.resolver.missing.push(Missing::new(&want.purl, &want.places, reason));
                }
            }
        }
    }

    /// A file with nothing but a URL is pinned as it is first seen.
    fn fetch_unpinned(&mut self) -> Result<()> {
        let unpinned = self.wants.iter_mut().filter(|want| want.checksum.is_none());
        let unpinned: Vec<_> = unpinned.filter_map(|want| Some((want.url.clone()?, want))).collect();
        let Npm { upstreams, .. } = self.npm;
        let locate =
            |(url, want): &(_, &mut Want)| Ok(upstreams.at(url, want.facts.package(), self.npm.all_settings()));
        let outcomes = pin::fetch(self.resolver.fetcher, unpinned, |_| Wanted::default(), locate)?;
        for ((url, want), outcome) in outcomes {
            match outcome {
                Ok(blob) => (want.checksum, want.size) = (Some(Checksum::Sha256(blob.sha256)), Some(blob.size)),
                // A private repository has no public tarball.
                Err(reason) if want.is_spare && !reason.is_passing() => self.pinned.warnings.push(format!(
                    "{url} is left out, so its client must clone the repository; `lock --upgrade` tries again: {reason}"
                )),
                Err(reason) => self.resolver.missing.push(Missing::new(&want.purl, &want.places, reason)),
            }
        }
        Ok(())
    }
}
