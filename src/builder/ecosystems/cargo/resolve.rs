//! Pins the crates of locks, folders and loose specs.

use std::collections::BTreeMap;

use super::lockfile::{Contents, Locked};
use super::{Cargo, SolvedProject, solve};
use crate::builder::ecosystem::{Pinned, Resolver};
use crate::builder::model::{Artifact, Missing};
use crate::console::Result;

pub fn resolve(cargo: &Cargo, resolver: &mut Resolver<'_>, previous: &Pinned<Cargo>) -> Result<Pinned<Cargo>> {
    let earlier: BTreeMap<_, _> = previous.artifacts.iter().map(|(artifact, id)| (id, artifact)).collect();
    let policy = &resolver.project.policy;
    let needs_dates = policy.released_before.is_some();
    let mut pinned = Pinned::<Cargo>::default();
    let mut wanted: Vec<_> =
        cargo.locked.iter().chain(&cargo.folders.crates).map(|locked| (locked.clone(), None)).collect();
    wanted.extend(cargo.handed.iter().map(|(locked, why)| (locked.clone(), Some(why.clone()))));
    // A solution is kept unless the policy is new, and may refuse part of it.
    let is_allowed = |id| {
        earlier.get(id).is_some_and(|pin| policy.violation(pin).is_none() && (pin.released.is_some() || !needs_dates))
    };
    for project in &cargo.projects {
        let (file, place, manifests) = (project.place.to_string(), &project.place, project.digest());
        let kept = previous.shared.projects.get(&file);
        let kept = kept.filter(|kept| kept.manifests == manifests && kept.crates.iter().all(is_allowed));
        let (solved, checksums) = match kept {
            Some(kept) => (kept.clone(), vec![None; kept.crates.len()]),
            None => match solve::solve_project(project, &cargo.upstreams, resolver) {
                Ok(Contents { crates, git }) => {
                    let (crates, checksums) = crates.into_iter().map(|locked| (locked.id, locked.checksum)).unzip();
                    let git = git.into_iter().map(|(.., pin)| (pin.url, pin.reference, pin.commit)).collect();
                    (SolvedProject { manifests, crates, git }, checksums)
                }
                Err(reason) => {
                    resolver.missing.push(Missing::new("the project's crates", [place], reason));
                    continue;
                }
            },
        };
        let each = solved.crates.iter().cloned().zip(checksums);
        wanted.extend(each.map(|(id, checksum)| (Locked { id, checksum, place: place.clone() }, None)));
        pinned.shared.projects.insert(file, solved);
    }
    for (spec, place) in &cargo.loose {
        let kept = previous.shared.packages.get(&spec.to_string()).filter(|ids| ids.iter().all(is_allowed));
        let kept = kept.map(|ids| ids.iter().map(|id| (id.clone(), None)).collect());
        match kept.map_or_else(|| solve::solve(spec, &cargo.upstreams, resolver), Ok) {
            Ok(solved) => {
                pinned.shared.packages.insert(spec.to_string(), solved.iter().map(|(id, _)| id.clone()).collect());
                wanted.extend(solved.into_iter().map(|(id, checksum)| {
                    let why = (id.name != spec.name).then(|| format!("needed by {spec}"));
                    (Locked { id, checksum, place: place.clone() }, why)
                }));
            }
            Err(reason) => resolver.missing.push(Missing::new(spec, [place], reason)),
        }
    }

    // The index is asked only for what no lock says: the checksums of very old ones, and dates for a policy.
    let is_open = |locked: &&Locked| {
        let earlier = earlier.get(&locked.id);
        (locked.checksum.is_none() && earlier.is_none())
            || (needs_dates && earlier.is_none_or(|pin| pin.released.is_none()))
    };
    let open = wanted.iter().map(|(locked, _)| locked).filter(is_open).map(|locked| &locked.id);
    let published = cargo.upstreams.published(open, resolver.fetcher);
    for (Locked { id, checksum, place }, why) in wanted {
        let (earlier, listed) = (earlier.get(&id), published.version(&id));
        let checksum =
            checksum.or(earlier.map(|pin| pin.checksum)).map_or_else(|| listed.clone().map(|line| line.checksum), Ok);
        let released = earlier.and_then(|pin| pin.released).map_or_else(|| published.date(&id), |time| Ok(Some(time)));
        match (checksum.map_err(|reason| reason.context("its lock has no checksum")), released) {
            (Err(reason), _) => resolver.missing.push(Missing::new(id.purl()?, [place], reason)),
            (_, Err(reason)) if needs_dates => resolver.missing.push(Missing::new(id.purl()?, [place], reason)),
            (Ok(checksum), released) => {
                let released = released.ok().flatten().filter(|_| needs_dates);
                let artifact = Artifact::new(id.purl()?, id.file_name(), checksum, &place);
                pinned.artifacts.push((Artifact { released, why, ..artifact }, id));
            }
        }
    }
    Ok(pinned)
}
