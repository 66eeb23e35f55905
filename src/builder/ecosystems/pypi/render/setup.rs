//! Python's piece of the set-up scripts.

use std::collections::BTreeMap;

use super::Package;
use super::layout::{self, Index};
use crate::builder::ecosystems::pypi::pep::Name;
use crate::builder::ecosystems::pypi::{Listing, Shared};
use crate::builder::model::PublicUrl;
use crate::builder::toolkit::shell::quote;

type Projects<'a> = BTreeMap<&'a Name, Vec<Package<'a>>>;

/// The folders that an index's files are in, with the number in each. uv maps one, and knows the public index's itself.
fn bases(projects: &Projects<'_>, address: &PublicUrl) -> BTreeMap<PublicUrl, usize> {
    let own =
        projects.values().flatten().filter(|file| matches!(&file.facts.listing, Listing::Index(url) if url == address));
    let mut counts = BTreeMap::new();
    own.filter_map(|file| file.artifact.url.as_ref())
        .for_each(|url| *counts.entry(layout::base(url)).or_default() += 1);
    counts
}

/// A warning for each index of a uv.lock whose files are in several such folders.
pub fn beyond_the_proxy(shared: &Shared, indexes: &BTreeMap<Index<'_>, Projects<'_>>) -> Vec<String> {
    let is_uvs =
        |file: &Package<'_>| file.artifact.by.iter().any(|by| by.ends_with("uv.lock") || by.ends_with(".py.lock"));
    let mut warnings = Vec::new();
    for (index, projects) in indexes.iter().filter(|(_, projects)| projects.values().flatten().any(is_uvs)) {
        for address in index.addresses(shared) {
            let bases = Vec::from_iter(bases(projects, address).keys().map(ToString::to_string));
            warnings.extend((bases.len() > 1).then(|| {
                format!(
                    "{address} has its files at {}, so `uv sync` finds them all only under stand-in",
                    bases.join(" and ")
                )
            }));
        }
    }
    warnings
}

pub fn script(shared: &Shared, indexes: &BTreeMap<Index<'_>, Projects<'_>>) -> String {
    let in_toml = |url: &PublicUrl| toml::Value::from(url.to_string()).to_string();
    let mut words = Vec::new();
    for (index, projects) in indexes {
        for (address, folder) in index.addresses(shared).into_iter().zip(index.folders(shared)) {
            let base = bases(projects, address).into_iter().max_by_key(|(_, count)| *count);
            let base = base.map_or_else(|| address.root(), |(base, _)| base);
            let keys = match &shared.public {
                Some(public) if public == address => "explicit = true".to_owned(),
                None if *index == Index::Main && words.is_empty() => {
                    format!("default = true, artifact-base-url = {}", in_toml(&base))
                }
                _ => format!("explicit = true, artifact-base-url = {}", in_toml(&base)),
            };
            let url = toml::Value::from(address.to_string().trim_end_matches('/'));
            words.push(format!(
                " {} {} {}",
                quote(&folder),
                quote(&layout::label(address)),
                quote(&format!("url = {url}, {keys}"))
            ));
        }
    }
    let has_default = shared.public.is_some() || !shared.main.is_empty();
    let (script, mode) = (include_str!("setup.sh"), if has_default { "proxied" } else { "direct" });
    format!(
        "{script}\nsealift_pypi {mode}{}\nunset -f sealift_pip sealift_uv sealift_uv_standing_in sealift_pypi\n",
        words.concat()
    )
}
