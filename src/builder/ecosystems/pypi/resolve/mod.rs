//! From what the inputs want to the files that are carried.
//!
//! Each input is tried on each target by itself (`attempt`). The attempts' files are then merged.

mod attempt;
mod builds;
mod catalog;
mod contents;
mod solve;
mod stub;
mod uv;
mod variants;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use self::attempt::{Attempt, Attempts, Failure};
use self::catalog::{Catalog, Picked};
use super::target::{self, Targets};
use super::wants::Input;
use super::{Facts, Listing, Pypi};
use crate::builder::ecosystem::{Pinned, Resolver};
use crate::builder::model::{Artifact, Checksum, Missing, Place, digest_of};
use crate::console::{IoContext, Result, units};
use crate::format::Digest;
use crate::parallel;

/// A file, the place that asked for it, and why it was added if that place does not name it.
type Carried = (Picked, Place, Option<String>);

pub fn resolve(wants: &Pypi, resolver: &mut Resolver<'_>, previous: &Pinned<Pypi>) -> Result<Pinned<Pypi>> {
    let mut pinned = Pinned::<Pypi>::default();
    let mut carried = Vec::new();
    if !wants.inputs.is_empty() {
        let catalog = Catalog::new(wants, resolver.project, resolver.fetcher, previous)?;
        let mut attempts = Attempts::new(catalog, &previous.shared);
        attempts.catalog.prefetch(
            wants.inputs.iter().flat_map(|input| input.entries.iter().map(|entry| (entry, &input.sources[..]))),
        );
        for input in &wants.inputs {
            let tried = input.targets.iter().map(|target| attempts.run(input, *target)).collect();
            for attempt in judge(wants, input, tried, &mut pinned.warnings, resolver.missing) {
                carried.extend(attempt.carried);
                pinned.warnings.extend(attempt.warnings);
                pinned.shared.crates.extend(attempt.crates);
                for (key, lines) in attempt.solved {
                    pinned.shared.solved.entry(key).or_default().entry(attempt.target.key()).or_default().extend(lines);
                }
            }
        }
        for page in wants.inputs.iter().flat_map(Input::pages) {
            let earlier = previous.shared.pages.get(page).into_iter().flatten();
            let linked: BTreeSet<_> = attempts.catalog.links_on(page).chain(earlier).collect();
            let as_index = Listing::Index(page.below(""));
            let urls = carried.iter().filter_map(|(one, ..)| {
                one.file.url.as_ref().filter(|url| linked.contains(url) || one.listing == as_index)
            });
            pinned.shared.pages.insert(page.clone(), urls.cloned().collect());
        }
        pinned.shared.limiting_rules = attempts.catalog.limiting_rules;
    }
    for (name, file) in wants.folders.files() {
        let picked = Picked {
            project: name.clone(),
            version: file.version(name),
            listing: Listing::Default,
            file: file.clone(),
        };
        carried.push((picked, wants.manifest.clone(), None));
    }
    if let Some(first) = wants.folders.strays.first() {
        let count = units::count(wants.folders.strays.len(), "archive");
        pinned.warnings.push(format!("`[pypi] folders` has {count} whose name is not a wheel's or an sdist's, such as {first}; those are left out"));
    }
    pinned.artifacts = artifacts(&carried, previous)?;
    choose_main(wants, &mut pinned);
    Ok(pinned)
}

/// Reports what failed, and gives the attempts that count.
fn judge(
    wants: &Pypi,
    input: &Input,
    tried: Vec<Attempt>,
    warnings: &mut Vec<String>,
    missing: &mut Vec<Missing>,
) -> Vec<Attempt> {
    warnings.extend(input.warnings.iter().cloned());
    let excluded = &wants.required - &input.targets;
    if !excluded.is_empty() && !input.has_own_python {
        warnings.push(format!(
            "{} is not meant for {}, so nothing is carried for it there",
            input.place,
            target::describe(&excluded)
        ));
    }
    let served: BTreeSet<_> =
        tried.iter().filter(|one| one.failures.is_empty()).map(|one| one.target.platform).collect();
    let (left_out, counted): (Vec<_>, Vec<_>) = tried.into_iter().partition(|one| {
        wants.required.is_empty()
            && served.contains(&one.target.platform)
            && !one.failures.is_empty()
            && !one.is_grave()
    });
    for (Failure { what, reason, .. }, targets) in merge(left_out.iter().map(|one| (one, &one.failures[..1]))) {
        warnings.push(format!(
            "nothing of {} is carried for {}, because of {what}: {reason}; set `python` in `[pypi]` to choose",
            input.place.file,
            target::describe(&targets)
        ));
    }
    for (Failure { what, place, reason }, targets) in merge(counted.iter().map(|one| (one, &one.failures[..]))) {
        missing.push(Missing::new(format!("{what} for {}", target::describe(&targets)), [place], reason.clone()));
    }
    counted
}

/// Each failure once, with the targets that it happened on.
fn merge<'a>(
    attempts: impl Iterator<Item = (&'a Attempt, &'a [Failure])>,
) -> impl Iterator<Item = (&'a Failure, Targets)> {
    let mut merged = BTreeMap::new();
    for (attempt, failures) in attempts {
        for failure in failures {
            let key = (&failure.place, &failure.what, failure.reason.to_string());
            merged.entry(key).or_insert((failure, Targets::new())).1.insert(attempt.target);
        }
    }
    merged.into_values()
}

fn artifacts(carried: &[Carried], previous: &Pinned<Pypi>) -> Result<Vec<(Artifact, Facts)>> {
    let mut known: HashMap<_, _> =
        previous.artifacts.iter().filter_map(|(one, facts)| Some((one.checksum, facts.blake2b?))).collect();
    let local = carried.iter().filter_map(|(picked, ..)| Some((picked.file.checksum?, picked.file.path.as_deref()?)));
    let unknown: Vec<(Checksum, &Path)> =
        local.filter(|(checksum, _)| !known.contains_key(checksum)).collect::<BTreeMap<_, _>>().into_iter().collect();
    for digest in parallel::map(&unknown, |(checksum, path)| blake2b(path).map(|digest| (*checksum, digest))) {
        known.extend([digest?]);
    }
    let mut artifacts = Vec::with_capacity(carried.len());
    for (picked, place, why) in carried {
        let artifact = Artifact { why: why.clone(), ..picked.artifact(place)? };
        let blake2b = known.get(&artifact.checksum).copied().filter(|_| artifact.url.is_none());
        let version = picked.version.as_ref().map(ToString::to_string);
        artifacts.push((
            artifact,
            Facts { project: picked.project.clone(), version, listing: picked.listing.clone(), blake2b },
        ));
    }
    Ok(artifacts)
}

/// A mirror's tree has it in each file's path.
fn blake2b(path: &Path) -> Result<Digest> {
    let folders: Vec<_> = path.iter().rev().skip(1).take(3).map(|part| part.to_string_lossy()).collect();
    if let Ok(digest) = folders.into_iter().rev().collect::<String>().parse() {
        return Ok(digest);
    }
    let digest = std::fs::File::open(path).and_then(digest_of::<blake2::Blake2b256>).cannot_use("read", path)?;
    Ok(Digest::from_bytes(digest.into()))
}

/// `pypi/simple/` is the default index. If nothing comes from that, it is the index that gives most.
pub fn choose_main(wants: &Pypi, pinned: &mut Pinned<Pypi>) {
    let shared = &mut pinned.shared;
    shared.public = wants.upstreams.public().cloned();
    shared.main = wants.upstreams.stated.iter().cloned().collect();
    let mut counts = BTreeMap::new();
    let mut is_used = false;
    for (_, facts) in &pinned.artifacts {
        match &facts.listing {
            Listing::Index(url) if shared.public.as_ref() == Some(url) => is_used = true,
            Listing::Index(url) => *counts.entry(url).or_insert(0usize) += 1,
            Listing::Default => is_used = true,
            Listing::Unlisted => {}
        }
    }
    let default =
        counts.keys().copied().find(|url| wants.upstreams.default_index().is_ok_and(|default| default == *url));
    let largest = counts.iter().max_by_key(|(_, count)| **count).map(|(url, _)| *url).filter(|_| !is_used);
    shared.main.extend(default.or(largest).cloned());
}
