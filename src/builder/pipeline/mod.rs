//! From a manifest to a snapshot: read, resolve, fetch, render.

mod any_ecosystem;
mod budget;
mod fingerprint;
mod job;
mod library;
mod lock;
pub mod locked_blobs;
pub mod overview;
mod plan;
mod screen;
mod snapshot;

use std::collections::BTreeSet;
use std::path::Path;

pub use self::any_ecosystem::AnyEcosystem;
pub use self::job::Job;
pub use self::library::Chosen;
pub use self::library::memo::Memo;
pub use self::plan::{Pinning, Plan};
pub use self::snapshot::{RENDERED, Tools};
use super::advisories::Sources;
use super::ecosystems;
use super::model::{Found, Platform};
use super::project::{HashCache, Manifest, Project};
use crate::console::Result;
use crate::store::Store;

/// The manifest's key for the commands that `rehearse` runs.
pub const REHEARSE_KEY: &str = "rehearse";

fn sections() -> Vec<&'static str> {
    AnyEcosystem::all().iter().map(|ecosystem| ecosystem.name).chain([REHEARSE_KEY]).collect()
}

pub fn open_project(manifest: &Path, store: &Store) -> Result<Project> {
    Project::open(manifest, &sections(), &ecosystems::profiles(), store)
}

/// A recording needs no manifest. Of one that is named, only the upstreams count.
pub fn open_for_recording(manifest: Option<&Path>, platform: Platform, store: &Store) -> Result<Project> {
    let project = match manifest {
        Some(path) => open_project(path, store),
        None => Project::of(
            Manifest::of_channel("record"),
            &sections(),
            &ecosystems::profiles(),
            HashCache::in_store(store),
        ),
    };
    let mut project = project?;
    (project.platforms, project.from) = ([platform].into(), Vec::new());
    Ok(project)
}

/// Reads a manifest that is not yet written, and its inputs, as `plan` would. Gives the warnings.
pub fn check(folder: &Path, text: String) -> Result<BTreeSet<String>> {
    let project =
        Project::of(Manifest::of_text(folder, text), &sections(), &ecosystems::profiles(), HashCache::in_memory())?;
    Sources::read(&project)?;
    plan::read(&project, &Found::default()).and_then(|_| library::read(&project)).map(|_| project.warnings())
}
