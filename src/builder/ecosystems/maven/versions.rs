//! From the versions of a gradle.lockfile to the files that Gradle will ask for, which are pinned as first seen.

use std::collections::{BTreeMap, BTreeSet};

use super::gradle::{self, Locked};
use super::layout::Coordinates;
use super::lockfile::{Lineage, Pom};
use super::resolve::{MODULE_BYTES, obtain};
use super::{Maven, Pinned};
use crate::builder::ecosystem::Resolver;
use crate::builder::model::{Artifact, Checksum, Missing, Place};
use crate::console::{Error, Result, Upstream};
use crate::format::BlobRef;

/// How often a BOM may lead to a parent or to another BOM.
const MOST_ROUNDS: usize = 32;

type Files<'a> = BTreeMap<Coordinates, &'a Place>;

struct Walk<'a, 'r> {
    maven: &'a Maven,
    earlier: &'a BTreeMap<&'a Coordinates, Checksum>,
    resolver: &'a mut Resolver<'r>,
    pinned: &'a mut Pinned<Maven>,
}

pub fn add(
    maven: &Maven,
    locked: &[Locked],
    earlier: &BTreeMap<&Coordinates, Checksum>,
    resolver: &mut Resolver<'_>,
    pinned: &mut Pinned<Maven>,
) -> Result<()> {
    let mut walk = Walk { maven, earlier, resolver, pinned };
    let poms = walk.poms(locked)?;
    let versions: BTreeSet<_> = locked.iter().map(|one| &one.id).collect();
    let (mut modules, mut needed, mut optional, mut plain) = (Files::new(), Files::new(), Files::new(), Vec::new());
    for Locked { id, place, .. } in locked.iter().filter(|one| poms.contains_key(&one.id)) {
        let lineage = Lineage::of(id, &poms);
        optional.extend(lineage.classified(&versions).into_iter().map(|file| (file, place)));
        match lineage.module() {
            Some(module) => drop(modules.insert(module, place)),
            None => plain.push((lineage.own_files(), place)),
        }
    }
    for (id, blob) in walk.fetch(&modules, true)? {
        let files = gradle::files_of(&id, &walk.read(blob)?).unwrap_or_else(|| walk.unreadable(&id, modules[&id]));
        needed.extend(files.into_iter().map(|file| (file, modules[&id])));
    }
    walk.fetch(&needed, true)?;
    optional.extend(plain.iter().flat_map(|((files, _), place)| files.iter().map(|file| (file.clone(), *place))));
    let found = walk.fetch(&optional, false)?;
    for ((files, is_needed), place) in &plain {
        let has_classified =
            |file: &Coordinates| found.keys().any(|other| other.with_extension("pom") == file.with_extension("pom"));
        if let Some(first) = files.first().filter(|first| *is_needed && !has_classified(first)) {
            let reason = Error::failed("it is neither on this machine nor in the repository that has its POM");
            walk.resolver.missing.push(Missing::new(first.path(), [place], reason));
        }
    }
    walk.pinned.warnings.extend(locked.first().map(|first| {
        format!(
            "{} has no checksums, so its files are pinned as first seen, and it leaves out the plug-ins and classifiers that \
             a build script names; verification-metadata.xml has both",
            first.place.file
        )
    }));
    Ok(())
}

impl Walk<'_, '_> {
    /// The locked versions' POMs, with their parents and the BOMs that those import.
    fn poms(&mut self, locked: &[Locked]) -> Result<BTreeMap<Coordinates, Pom>> {
        let mut asked: Files<'_> = locked.iter().map(|one| (one.id.clone(), &one.place)).collect();
        let (mut poms, mut new) = (BTreeMap::new(), asked.clone());
        for _ in 0..MOST_ROUNDS {
            for (id, blob) in self.fetch(&new, true)? {
                let pom = Pom::read(&self.read(blob)?).unwrap_or_else(|| self.unreadable(&id, new[&id]));
                poms.insert(id, pom);
            }
            new = poms.iter().filter_map(|(id, pom)| Some((pom.parent.clone()?, asked[id]))).collect();
            new.retain(|id, _| !asked.contains_key(id));
            // A BOM's version may be a parent's property, so all of those come first.
            if new.is_empty() {
                new = asked
                    .iter()
                    .flat_map(|(id, place)| Vec::from_iter(Lineage::of(id, &poms).imports().map(|bom| (bom, *place))))
                    .collect();
                new.retain(|id, _| !asked.contains_key(id));
            }
            if new.is_empty() {
                return Ok(poms);
            }
            asked.extend(new.clone());
        }
        Err(Error::failed(format!("the POMs of a gradle.lockfile lead to others over {MOST_ROUNDS} deep")))
    }

    fn unreadable<T: Default>(&mut self, id: &Coordinates, place: &Place) -> T {
        let reason = Error::failed("it cannot be read, so the files that it leads to are not known")
            .hint("list the build's verification-metadata.xml instead");
        self.resolver.missing.push(Missing::new(id.path(), [place], reason));
        T::default()
    }

    fn read(&self, blob: BlobRef) -> Result<Vec<u8>> {
        if blob.size > MODULE_BYTES { Ok(Vec::new()) } else { self.resolver.fetcher.blobs().read(blob) }
    }

    /// Pins those that can be had.
    fn fetch(&mut self, files: &Files<'_>, are_needed: bool) -> Result<BTreeMap<Coordinates, BlobRef>> {
        let (fetcher, policy, mut found) = (self.resolver.fetcher, &self.resolver.project.policy, BTreeMap::new());
        let mut allowed = Vec::new();
        for (id, place) in files {
            match policy.refusal(&id.purl()?, None) {
                Some(reason) => self.resolver.missing.push(Missing::new(id.path(), [place], reason)),
                None => allowed.push((id, *place)),
            }
        }
        for ((id, place), outcome) in
            obtain(self.maven, allowed, |(id, _)| (*id, self.earlier.get(id).copied()), fetcher)?
        {
            match outcome {
                Ok(blob) => {
                    self.pinned.artifacts.push((Artifact::of_blob(id.purl()?, &id.file, blob, place), id.clone()));
                    found.insert(id.clone(), blob);
                }
                Err(reason)
                    if !are_needed && (reason.upstream() == Some(Upstream::Lacks) || fetcher.options.offline) => {}
                Err(reason) => self.resolver.missing.push(Missing::new(id.path(), [place], reason)),
            }
        }
        Ok(found)
    }
}
