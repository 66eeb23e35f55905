//! One sparse registry for each that the locks name, and the settings that point cargo at them.

use std::collections::{BTreeMap, BTreeSet};

use super::registry::{Registry, index_path};
use super::{Crate, index};
use crate::builder::model::Fetched;
use crate::builder::routes::{BINARY, JSON, RouteTable, TEXT, Template};
use crate::builder::toolkit::shell::quote;
use crate::console::Result;
use crate::parallel;

pub fn render(crates: &[Fetched<'_, Crate>], table: &mut RouteTable<'_>) -> Result<()> {
    let blobs = table.blobs;
    let lines = parallel::map(crates, |file| index::of(file, blobs));
    let mut files: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for (file, derived) in crates.iter().zip(lines) {
        let (line, license) = derived?;
        serve(file, license.as_deref(), table)?;
        let Crate { name, version, registry } = file.facts;
        files.entry(format!("{}{}", registry.prefix(), index_path(name))).or_default().push((version.as_str(), line));
    }
    files.into_iter().try_for_each(|(path, lines)| index_file(&path, lines, table))?;

    // The default registry is always there, so that asking it for a crate is a plain miss.
    let default = Registry::default();
    let registries: BTreeSet<_> = crates.iter().map(|file| &file.facts.registry).chain([&default]).collect();
    for registry in &registries {
        let prefix = registry.prefix();
        configure(&prefix, table)?;
        if let Some(url) = registry.sparse_url() {
            table.origin(&url, &prefix)?;
        }
    }
    table.setup_by_calling(include_str!("setup.sh"), "sealift_cargo", &setup_arguments(&registries));
    Ok(())
}

pub fn serve(file: &Fetched<'_, Crate>, license: Option<&str>, table: &mut RouteTable<'_>) -> Result<()> {
    let Crate { name, version, registry } = file.facts;
    table.artifact(&format!("{}crates/{name}/{version}/download", registry.prefix()), BINARY, file, license)?;
    table.came_from(registry.url().unwrap_or("the default upstream"));
    Ok(())
}

/// Each line comes after its version.
pub fn index_file(path: &str, lines: Vec<(&str, String)>, table: &mut RouteTable<'_>) -> Result<()> {
    let sorted =
        BTreeMap::from_iter(lines.into_iter().map(|(text, line)| ((semver::Version::parse(text).ok(), text), line)));
    table.document(path, TEXT, String::from_iter(sorted.into_values())).map(drop)
}

pub fn absent(table: &mut RouteTable<'_>) -> Result<()> {
    table.system_setup(format!("{}\nsealift_cargo", include_str!("setup.sh")));
    configure(&Registry::default().prefix(), table)
}

fn configure(prefix: &str, table: &mut RouteTable<'_>) -> Result<()> {
    let mut config = Template::from(r#"{"dl":""#);
    config.url_of(prefix).push("crates\"}\n");
    table.document(&format!("{prefix}config.json"), JSON, config).map(drop)
}

fn setup_arguments(registries: &BTreeSet<&Registry>) -> String {
    let others = registries.iter().filter_map(|registry| Some((registry.label()?, registry.url()?)));
    others.map(|(label, url)| format!(" {} {}", quote(&label), quote(&toml::Value::from(url).to_string()))).collect()
}
