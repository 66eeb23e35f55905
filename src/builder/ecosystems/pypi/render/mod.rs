//! One simple index for each that the inputs name, and the settings that point clients at them.

mod layout;
mod pages;
mod setup;

use std::collections::BTreeMap;

use self::layout::Index;
use self::pages::Listed;
use super::archive::{self, Metadata};
use super::pep::{self, Name};
use super::{Facts, Listing, Shared};
use crate::builder::ecosystem::Fetched;
use crate::builder::parallel;
use crate::builder::site::{BINARY, Site, TEXT};
use crate::console::Result;
use crate::format::{Datum, Headers};

/// How many projects have their metadata in memory at once.
const ROUND: usize = 512;

type Package<'a> = &'a Fetched<'a, Facts>;

pub fn render(shared: &Shared, files: &[Fetched<'_, Facts>], site: &mut Site<'_>) -> Result<()> {
    // The main index is always there, so that asking it for a package is a plain miss.
    let mut indexes: BTreeMap<Index<'_>, BTreeMap<&Name, Vec<Package<'_>>>> = [(Index::Main, BTreeMap::new())].into();
    for file in files {
        match (&file.facts.listing, &file.artifact.url) {
            (Listing::Unlisted, Some(url)) => {
                let metadata = archive::metadata(&file.artifact.name, site.store.open_blob(file.blob)?).ok().flatten();
                site.file_at(url, file)?.about.extend(license(&metadata.unwrap_or_default()));
            }
            (listing, _) => indexes
                .entry(Index::of(listing, shared))
                .or_default()
                .entry(&file.facts.project)
                .or_default()
                .push(file),
        }
    }
    for (index, projects) in &indexes {
        let (prefix, folders) = (index.prefix(), index.folders(shared));
        index.claim_origins(shared, projects.values().flatten().copied(), site)?;
        // pip looks for a newer pip, and asks every index for every project.
        let probes: &[&str] = if indexes.len() > 1 && *index != Index::Main { &[""] } else { &["simple/pip/"] };
        site.misses(&prefix, Headers::default(), probes)?;
        pages::root(&prefix, projects.keys().copied(), site)?;
        for round in projects.iter().collect::<Vec<_>>().chunks(ROUND) {
            let store = site.store;
            let files: Vec<_> = round.iter().flat_map(|(_, files)| *files).collect();
            let mut read = parallel::map(&files, |file| {
                store.open_blob(file.blob).map(|blob| archive::metadata(&file.artifact.name, blob))
            })
            .into_iter();
            for (name, files) in round {
                let listed = files.iter().zip(&mut read).map(|(file, metadata)| serve(&prefix, file, metadata?, site));
                let listed = listed.collect::<Result<_>>()?;
                pages::project(&prefix, &folders, name, listed, *index == Index::Main, site)?;
            }
        }
    }
    site.setup(setup::script(shared, &indexes));
    Ok(())
}

fn license(metadata: &Metadata) -> Option<(String, Datum)> {
    metadata.license().map(|license| ("license".into(), Datum::Text(license)))
}

/// Serves a file, and a wheel's metadata beside it.
fn serve<'a>(
    prefix: &str,
    file: Package<'a>,
    metadata: Result<Option<Metadata>>,
    site: &mut Site<'_>,
) -> Result<Listed<'a>> {
    let is_wheel = pep::is_wheel(&file.artifact.name);
    let metadata = metadata.unwrap_or_else(|error| {
        if is_wheel {
            site.warn(format_args!("{error}; it is served as it is, but will not install"));
        }
        None
    });
    let tail = layout::tail(file);
    let path = format!("{prefix}packages/{tail}");
    site.artifact(&path, BINARY, file)?.about.extend(metadata.as_ref().and_then(license));
    let mut metadata_sha256 = None;
    if let Some(Metadata(bytes)) = metadata.as_ref().filter(|_| is_wheel) {
        metadata_sha256 = Some(site.document(&format!("{path}.metadata"), TEXT, bytes.clone())?.content.blob.sha256);
    }
    Ok(Listed { file, tail, metadata: metadata.unwrap_or_default(), metadata_sha256 })
}
