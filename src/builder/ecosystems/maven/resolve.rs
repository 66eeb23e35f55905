//! From Gradle's entries and the folders' files to artifacts, each at its place in the repository.

use std::collections::{BTreeMap, BTreeSet};

use super::gradle::{self, Locked};
use super::layout::Coordinates;
use super::{Maven, Repositories, versions};
use crate::builder::ecosystem::{Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Wanted};
use crate::builder::model::{Artifact, Checksum, Missing};
use crate::builder::toolkit::pin::{self, Outcomes};
use crate::console::{Result, units};

/// A larger `.module` is carried, but not read.
pub const MODULE_BYTES: u64 = 16 << 20;

/// `pin_of` gives an item's file, and its checksum if that is known.
pub fn obtain<'a, T>(
    maven: &Maven,
    items: Vec<T>,
    pin_of: impl Fn(&T) -> (&'a Coordinates, Option<Checksum>),
    fetcher: &Fetcher<'_>,
) -> Result<Outcomes<T>> {
    let describe = |item: &T| {
        let (id, checksum) = pin_of(item);
        Wanted { name: id.file.clone(), checksum, local: maven.copies(id, checksum), ..Wanted::default() }
    };
    let unpinned =
        items.iter().map(&pin_of).filter(|(id, checksum)| checksum.is_none() && maven.copies(id, None).is_empty());
    maven.upstreams.find_homes(unpinned.map(|(id, _)| id), fetcher)?;
    let locate = |item: &T| match pin_of(item) {
        (id, Some(_)) => maven.upstreams.request(id),
        (id, None) => maven.upstreams.request_at_home(id),
    };
    pin::fetch(fetcher, items, describe, locate)
}

/// Gradle lists a file by the name that its `.module` gives it, so those are read first.
fn true_places(
    maven: &Maven,
    known: impl Fn(&Locked) -> Option<Checksum>,
    resolver: &mut Resolver<'_>,
) -> Result<Vec<Locked>> {
    let locked = || maven.locks.iter().flat_map(|lock| &lock.files);
    let has_content = locked().filter(|file| !file.id.file.ends_with(".module") && !file.id.file.ends_with(".pom"));
    let needed: BTreeSet<_> = has_content.map(|file| file.id.with_extension("module")).collect();
    let modules: Vec<_> = locked().filter(|file| needed.contains(&file.id)).collect();
    let modules = obtain(maven, modules, |file| (&file.id, known(file)), resolver.fetcher)?;
    let modules: BTreeMap<_, _> = modules.into_iter().map(|(file, blob)| (&file.id, blob)).collect();
    let mut placed = Vec::new();
    for file in locked() {
        let id = match modules.get(&file.id.with_extension("module")) {
            Some(Ok(blob)) if blob.size <= MODULE_BYTES => {
                gradle::true_place(&file.id, &resolver.fetcher.blobs().read(*blob)?)
            }
            Some(Err(reason)) if file.id.file.ends_with(".module") => {
                resolver.missing.push(Missing::new(file.id.path(), [&file.place], reason.clone()));
                continue;
            }
            _ => None,
        };
        placed.push(Locked { id: id.unwrap_or_else(|| file.id.clone()), ..file.clone() });
    }
    Ok(placed)
}

/// Gradle lists a `.module` in place of its POM, but finds it only by reading that POM.
fn unlisted_poms(placed: &[Locked]) -> Vec<Locked> {
    let listed: BTreeSet<_> = placed.iter().map(|file| &file.id).collect();
    let modules = placed.iter().filter(|file| file.id == file.id.with_extension("module"));
    let poms =
        modules.map(|file| Locked { id: file.id.with_extension("pom"), checksum: None, place: file.place.clone() });
    poms.filter(|pom| !listed.contains(&pom.id)).collect()
}

pub fn resolve(maven: &Maven, resolver: &mut Resolver<'_>, previous: &Pinned<Maven>) -> Result<Pinned<Maven>> {
    let shared = Repositories { repositories: maven.upstreams.repositories()? };
    let mut pinned = Pinned::<Maven> { shared, ..Pinned::default() };
    let earlier: BTreeMap<_, _> = previous.artifacts.iter().map(|(artifact, id)| (id, artifact.checksum)).collect();
    let known = |file: &Locked| file.checksum.or_else(|| earlier.get(&file.id).copied());
    let placed = true_places(maven, known, resolver)?;
    let poms = unlisted_poms(&placed);
    let files =
        placed.iter().map(|file| (file, None)).chain(poms.iter().map(|pom| (pom, Some("leads Gradle to the .module"))));
    let (mut checksums, mut unpinned) = (Vec::new(), Vec::new());
    for (file, why) in files {
        match known(file) {
            Some(checksum) => checksums.push((file, why, Ok(checksum))),
            None => unpinned.push((file, why)),
        }
    }
    for ((file, why), blob) in obtain(maven, unpinned, |(file, _)| (&file.id, None), resolver.fetcher)? {
        checksums.push((file, why, blob.map(|blob| Checksum::Sha256(blob.sha256))));
    }
    for (Locked { id, place, .. }, why, checksum) in checksums {
        match checksum {
            Ok(checksum) => {
                let artifact = Artifact::new(id.purl()?, &id.file, checksum, place);
                pinned.artifacts.push((Artifact { why: why.map(Into::into), ..artifact }, id.clone()));
            }
            Err(reason) => resolver.missing.push(Missing::new(id.path(), [place], reason)),
        }
    }
    let unhashed: Vec<_> = placed.iter().filter(|file| file.checksum.is_none()).collect();
    pinned.warnings.extend(unhashed.first().map(|Locked { id, place, .. }| {
        let count = units::count(unhashed.len(), "file");
        format!("{} gives no SHA checksum for {count}, such as {}; the first copy found is pinned", place.file, id.file)
    }));
    pinned.warnings.extend(maven.locks.iter().filter_map(|lock| lock.signatures.as_ref()).map(|place| {
        format!("{place} has Gradle check signatures, which are not carried; give every artifact in it a checksum too")
    }));
    for locked in &maven.versions {
        versions::add(maven, locked, &earlier, resolver, &mut pinned)?;
    }
    for folder in &maven.folders {
        pinned.warnings.extend(folder.warnings());
        for (id, blob) in &folder.files {
            pinned.artifacts.push((Artifact::of_blob(id.purl()?, &id.file, *blob, &folder.place), id.clone()));
        }
    }
    Ok(pinned)
}
