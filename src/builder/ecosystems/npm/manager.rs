//! `packageManager` in a project's package.json. No lock file lists that version, yet corepack and pnpm download it.

use serde_json::Value;

use super::Package;
use super::entry::{is_version, split_name};
use crate::builder::model::Place;
use crate::builder::project::InputFile;

pub struct Manager {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) place: Place,
}

impl Manager {
    /// A lock file may come without its project, so there need be no package.json.
    pub fn beside(lock: &InputFile) -> Option<Self> {
        let file = lock.sibling("package.json");
        let manifest: Value = serde_json::from_str(&file.read().ok()?).ok()?;
        let (name, version) = split_name(manifest["packageManager"].as_str()?)?;
        let version = version.split('+').next().filter(|version| is_version(version))?;
        let name = match name {
            "yarn" if !version.starts_with("1.") => "@yarnpkg/cli-dist",
            "yarn" | "pnpm" => name,
            _ => return None,
        };
        Some(Self { name: name.into(), version: version.into(), place: file.place(None) })
    }

    pub fn warning<'a>(&self, mut carried: impl Iterator<Item = &'a Package>) -> Option<String> {
        let Self { name, version, place } = self;
        (!carried.any(|package| package.name == *name && package.version == *version)).then(|| {
            format!(
                "{place} pins its package manager; unless the sandbox has that version, \
                 add \"{name}@{version}\" to `packages` in `[npm]`"
            )
        })
    }
}
