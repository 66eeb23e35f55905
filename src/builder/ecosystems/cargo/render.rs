//! One sparse registry for each that the locks name, and the settings that point cargo at them.

use std::collections::{BTreeMap, BTreeSet};

use super::registry::{Registry, index_path};
use super::{Crate, index};
use crate::builder::ecosystem::Fetched;
use crate::builder::parallel;
use crate::builder::setup::quote;
use crate::builder::site::{BINARY, JSON, Site, TEXT, Template};
use crate::console::Result;
use crate::format::{Datum, encode_line};

pub fn render(crates: &[Fetched<'_, Crate>], site: &mut Site<'_>) -> Result<()> {
    let store = site.store;
    let lines = parallel::map(crates, |file| {
        index::derive(file.facts, file.blob.sha256, store.open_blob(file.blob)?).map_err(|error| {
            error.context(&file.artifact.purl).hint("pin another version of it, or take it out of `folders`")
        })
    });
    let mut files: BTreeMap<String, BTreeMap<_, _>> = BTreeMap::new();
    for (file, line) in crates.iter().zip(lines) {
        let (Crate { name, version, registry }, line) = (file.facts, line?);
        let prefix = registry.prefix();
        let route = site.artifact(&format!("{prefix}crates/{name}/{version}/download"), BINARY, file)?;
        route.about.extend(line.license.clone().map(|license| ("license".into(), Datum::Text(license))));
        let versions = files.entry(format!("{prefix}{}", index_path(name))).or_default();
        versions.insert((semver::Version::parse(version).ok(), version), encode_line(&line));
    }
    for (path, versions) in files {
        site.document(&path, TEXT, versions.into_values().flatten().collect::<Vec<_>>())?;
    }

    // The default registry is always there, so that asking it for a crate is a plain miss.
    let default = Registry::default();
    let registries: BTreeSet<_> = crates.iter().map(|file| &file.facts.registry).chain([&default]).collect();
    for registry in &registries {
        let prefix = registry.prefix();
        let mut config = Template::from(r#"{"dl":""#);
        config.url_of(&prefix).push("crates\"}\n");
        site.document(&format!("{prefix}config.json"), JSON, config)?;
        registry.sparse_url().map_or(Ok(()), |url| site.origin(&url, &prefix))?;
    }
    site.setup(setup(&registries));
    Ok(())
}

fn setup(registries: &BTreeSet<&Registry>) -> String {
    let others = registries.iter().filter_map(|registry| Some((registry.label()?, registry.url()?)));
    let words: String = others
        .map(|(label, url)| format!(" {} {}", quote(&label), quote(&toml::Value::from(url).to_string())))
        .collect();
    format!("{}\nsealift_cargo{words}\nunset -f sealift_cargo\n", include_str!("setup.sh"))
}
