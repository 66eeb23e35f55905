//! One simple index for each that the inputs name, and the settings that point clients at them.

pub mod index_pages;
pub mod layout;
mod setup;

pub use self::index_pages::escape;
pub use self::layout::is_in_public_layout;
use std::collections::BTreeMap;

use self::index_pages::Listed;
use self::layout::Index;
use super::archive::{self, Metadata};
use super::pep::{self, Name};
use super::{Facts, Listing, Shared};
use crate::builder::model::Fetched;
use crate::builder::routes::{BINARY, RouteTable, TEXT};
use crate::console::Result;
use crate::format::Headers;
use crate::parallel;

/// How many files have their whole metadata in memory at once.
const ROUND: usize = 32;

/// pip looks for a newer pip.
const PIP_CHECK: &str = "simple/pip/";

type Package<'a> = &'a Fetched<'a, Facts>;

pub fn render(shared: &Shared, files: &[Fetched<'_, Facts>], table: &mut RouteTable<'_>) -> Result<()> {
    // The main index is always there, so that asking it for a package is a plain miss.
    let mut indexes: BTreeMap<Index<'_>, BTreeMap<&Name, Vec<Package<'_>>>> = [(Index::Main, BTreeMap::new())].into();
    for file in files {
        match (&file.facts.listing, &file.artifact.url) {
            (Listing::Unlisted, Some(url)) => {
                let metadata = archive::noted_metadata(&file.artifact.name, file.blob, table.blobs)?.ok().flatten();
                table.file_at(url, file, metadata.unwrap_or_default().license().as_deref())?;
            }
            (listing, _) => indexes
                .entry(Index::of(listing, shared))
                .or_default()
                .entry(&file.facts.project)
                .or_default()
                .push(file),
        }
    }
    for (page, linked) in &shared.pages {
        let on_page = files.iter().filter_map(|file| Some((linked.get(file.artifact.url.as_ref()?)?, file)));
        index_pages::links(page, on_page, table)?;
    }
    for (index, projects) in &indexes {
        let (prefix, folders) = (index.prefix(), index.folders(shared));
        index.claim_origins(shared, projects.values().flatten().copied(), table)?;
        // pip asks every index for every project.
        let probes: &[&str] = if indexes.len() > 1 && *index != Index::Main { &[""] } else { &[PIP_CHECK] };
        table.misses(&prefix, Headers::default(), probes)?;
        if table.lists_packages {
            index_pages::root(&prefix, projects.keys().map(|name| name.as_str()), table)?;
        }
        let (blobs, files) = (table.blobs, Vec::from_iter(projects.values().flatten()));
        let mut read = files.chunks(ROUND).flat_map(|round| {
            parallel::map(round, |file| archive::noted_metadata(&file.artifact.name, file.blob, blobs))
        });
        for (name, files) in projects {
            let listed = files.iter().zip(&mut read).map(|(file, metadata)| serve(&prefix, file, metadata?, table));
            let listed = listed.collect::<Result<_>>()?;
            index_pages::project(&prefix, &folders, name, listed, *index == Index::Main, table)?;
        }
    }
    for warning in setup::beyond_the_proxy(shared, &indexes) {
        table.warn(warning);
    }
    table.setup(setup::script(shared, &indexes));
    Ok(())
}

pub fn absent(table: &mut RouteTable<'_>) -> Result<()> {
    table.system_setup(setup::script(&Shared::default(), &BTreeMap::new()));
    table.misses(&Index::Main.prefix(), Headers::default(), &[PIP_CHECK])
}

/// Serves a file, and a wheel's metadata beside it.
fn serve<'a>(
    prefix: &str,
    file: Package<'a>,
    metadata: Result<Option<Metadata>>,
    table: &mut RouteTable<'_>,
) -> Result<Listed<'a>> {
    let is_wheel = pep::is_wheel(&file.artifact.name);
    if is_wheel && let Err(error) = &metadata {
        table.warn(format_args!("{error}; it is served as it is, but will not install"));
    }
    let metadata = metadata.ok().flatten();
    let path = format!("{prefix}packages/{}", layout::tail(file));
    table.artifact(&path, BINARY, file, metadata.as_ref().and_then(Metadata::license).as_deref())?;
    if let Some(Metadata(bytes)) = metadata.as_ref().filter(|_| is_wheel) {
        table.document(&format!("{path}.metadata"), TEXT, bytes.clone())?;
    }
    Ok(Listed::of_pin(file, metadata))
}
