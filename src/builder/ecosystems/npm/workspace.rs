//! What pnpm-workspace.yaml and .yarnrc.yml add to an install, besides registries.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::entry::{Entry, Source};
use crate::builder::project::{InputFile, Secrets};
use crate::builder::toolkit::yaml;
use crate::console::{Error, Result};

type Ranges = BTreeMap<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workspace {
    pub packages: Option<Vec<String>>,
    pub registry: Option<String>,
    pub registries: BTreeMap<String, Value>,
    pub catalog: Ranges,
    pub catalogs: BTreeMap<String, Ranges>,
    config_dependencies: BTreeMap<String, Value>,
    use_node_version: Option<Value>,
    supported_architectures: Option<IgnoredAny>,
}

/// What those settings add to one lock.
#[derive(Default)]
pub struct Additions {
    pub entries: Vec<Entry>,
    pub warnings: Vec<String>,
    /// Whether the client is told to install packages for other machines than its own.
    pub wants_all_platforms: bool,
}

impl Workspace {
    pub fn of_pnpm(beside: &InputFile) -> Result<(Self, InputFile)> {
        let file = beside.sibling("pnpm-workspace.yaml");
        let documents =
            if file.path.is_file() { yaml::documents::<Option<Self>>(&file, &file.read()?)? } else { Vec::new() };
        Ok((documents.into_iter().flatten().next().unwrap_or_default(), file))
    }
}

impl Additions {
    pub fn beside(lock: &InputFile, locked: &[Entry], secrets: &Secrets) -> Result<Self> {
        let (pnpm, file) = Workspace::of_pnpm(lock)?;
        let names = |name: &str| lock.sibling(name).read().is_ok_and(|text| text.contains("supportedArchitectures"));
        let wants_all_platforms =
            pnpm.supported_architectures.is_some() || names(".yarnrc.yml") || names("package.json");
        let (mut additions, place) = (Self { wants_all_platforms, ..Self::default() }, file.place(None));
        // pnpm 10 pins these here, as `VERSION+INTEGRITY`, and later versions in the lock.
        for (name, value) in &pnpm.config_dependencies {
            let pin = value.as_str().or(value["integrity"].as_str()).unwrap_or_default();
            let (version, integrity) = pin.split_once('+').map_or((pin, None), |(version, rest)| (version, Some(rest)));
            if !locked.iter().any(|entry| entry.name == *name && (integrity.is_none() || entry.version == version)) {
                let url = value["tarball"].as_str().map(|url| secrets.admit(url)).transpose();
                let entry = url.and_then(|url| {
                    Entry::new(name, version, Source::Registry(url), place.clone())?.with_integrity(integrity)
                });
                additions.entries.push(entry.map_err(|error: Error| error.context(&place))?);
            }
        }
        additions.warnings.extend(pnpm.use_node_version.map(|_| {
            format!("{place} has pnpm download its own Node, by `useNodeVersion`; carry that archive and its SHASUMS256.txt with `[[file]]`")
        }));
        Ok(additions)
    }
}
