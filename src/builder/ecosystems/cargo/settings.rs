//! The parts of cargo's configuration and credentials files that choose a registry.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::registry::Registry;
use crate::builder::project::InputFile;
use crate::console::Result;

#[derive(Default, Deserialize)]
pub struct Settings {
    #[serde(default)]
    source: BTreeMap<String, Source>,
    #[serde(default)]
    registries: BTreeMap<String, Source>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Source {
    replace_with: Option<String>,
    #[serde(alias = "index")]
    registry: Option<String>,
    token: Option<String>,
}

pub fn cargo_home() -> Option<PathBuf> {
    env::var_os("CARGO_HOME")
        .filter(|home| !home.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")))
}

impl Settings {
    /// Nearer files win, key by key, and variables win over files.
    pub fn read(dir: &Path) -> Result<Self> {
        let dir = std::path::absolute(dir).unwrap_or_default();
        let homes = dir.ancestors().map(|dir| dir.join(".cargo")).chain(cargo_home());
        let mut merged = Self::default();
        for (key, value) in
            env::vars_os().filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)))
        {
            let Some((name, field)) = key.strip_prefix("CARGO_REGISTRIES_").and_then(|rest| rest.rsplit_once('_'))
            else {
                continue;
            };
            let source = merged.registries.entry(fold(name)).or_default();
            match field {
                "INDEX" => source.registry = Some(value),
                "TOKEN" => source.token = Some(value),
                _ => {}
            }
        }
        let names = ["config", "config.toml", "credentials", "credentials.toml"];
        for path in homes.flat_map(|home| names.map(|name| home.join(name))).filter(|path| path.is_file()) {
            let file = InputFile::named(&path);
            let text = file.read()?;
            let Self { source, registries } = toml::from_str(&text).map_err(|cause| file.toml_error(&text, &cause))?;
            for (ours, theirs) in [(&mut merged.source, source), (&mut merged.registries, registries)] {
                for (name, Source { replace_with, registry, token }) in theirs {
                    let ours = ours.entry(fold(&name)).or_default();
                    ours.replace_with = ours.replace_with.take().or(replace_with);
                    ours.registry = ours.registry.take().or(registry);
                    ours.token = ours.token.take().or(token);
                }
            }
        }
        Ok(merged)
    }

    /// The address that source replacement puts in a registry's place.
    pub fn replacement(&self, locked: &Registry) -> Option<&str> {
        let is_locked =
            |(name, source): &(&String, &Source)| source.is(locked) || (locked.is_default() && *name == "crates-io");
        let first = self.source.iter().find(is_locked).map(|(_, source)| source);
        let next = |source: &&Source| {
            let name = fold(source.replace_with.as_ref()?);
            self.source.get(&name).or(self.registries.get(&name))
        };
        // A folder of vendored sources has no .crate files, so the last registry in the chain is asked.
        std::iter::successors(first, next).take(16).filter_map(|source| source.registry.as_deref()).last()
    }

    pub fn token(&self, registry: &Registry) -> Option<&str> {
        self.registries.values().find(|named| named.is(registry))?.token.as_deref()
    }
}

/// A name as both a file and a variable can spell it.
fn fold(name: &str) -> String {
    name.to_ascii_lowercase().replace('_', "-")
}

impl Source {
    fn is(&self, registry: &Registry) -> bool {
        self.registry.as_ref().is_some_and(|url| Registry::from_source(url, None).is_ok_and(|ours| ours == *registry))
    }
}
