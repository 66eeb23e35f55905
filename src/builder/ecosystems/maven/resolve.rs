//! From Gradle's entries and the folders' files to artifacts, each at its place in the repository.

use std::collections::{BTreeMap, BTreeSet};

use super::gradle::{self, Locked};
use super::layout::Coordinates;
use super::{Maven, Repositories};
use crate::builder::ecosystem::{Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Wanted};
use crate::builder::model::{Artifact, Checksum, Missing};
use crate::console::{Result, units};
use crate::format::BlobRef;

/// A larger `.module` is carried, but not read.
const MODULE_BYTES: u64 = 16 << 20;

fn obtain(
    maven: &Maven,
    files: &[(&Coordinates, Option<Checksum>)],
    fetcher: &Fetcher<'_>,
) -> Result<Vec<Result<BlobRef>>> {
    let want = |(id, checksum): &(&Coordinates, _)| Wanted {
        name: id.file.clone(),
        checksum: *checksum,
        size: None,
        local: maven.copies(id, *checksum),
    };
    let wanted: Vec<_> = files.iter().map(want).collect();
    fetcher.obtain(&wanted, |index| maven.upstreams.request(files[index].0, fetcher))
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
    let modules = locked().filter(|file| needed.contains(&file.id)).map(|file| (&file.id, known(file)));
    let modules: Vec<_> = modules.collect();
    let blobs = obtain(maven, &modules, resolver.fetcher)?;
    let modules: BTreeMap<_, _> = modules.iter().map(|(id, _)| *id).zip(blobs).collect();
    let mut placed = Vec::new();
    for file in locked() {
        let id = match modules.get(&file.id.with_extension("module")) {
            Some(Ok(blob)) if blob.size <= MODULE_BYTES => {
                gradle::true_place(&file.id, &resolver.fetcher.writer.read_blob(*blob)?)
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
    let (settled, open): (Vec<_>, Vec<_>) = files.partition(|(file, _)| known(file).is_some());
    let wanted: Vec<_> = open.iter().map(|(file, _)| (&file.id, None)).collect();
    let obtained = obtain(maven, &wanted, resolver.fetcher)?;
    let settled = settled.into_iter().filter_map(|(file, why)| Some((file, why, Ok(known(file)?))));
    let fetched = open
        .into_iter()
        .zip(obtained)
        .map(|((file, why), blob)| (file, why, blob.map(|blob| Checksum::Sha256(blob.sha256))));
    for (Locked { id, place, .. }, why, checksum) in settled.chain(fetched) {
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
    for folder in &maven.folders {
        pinned.warnings.extend(folder.warnings());
        for (id, blob) in &folder.files {
            let artifact = Artifact::new(id.purl()?, &id.file, Checksum::Sha256(blob.sha256), &folder.place);
            pinned.artifacts.push((Artifact { size: Some(blob.size), ..artifact }, id.clone()));
        }
    }
    Ok(pinned)
}
