//! From a manifest to a snapshot: read, resolve, fetch, render.

mod any_ecosystem;
mod fingerprint;
mod job;
mod lock;
pub mod locked_blobs;
pub mod overview;
mod plan;

use std::path::Path;

pub use self::any_ecosystem::AnyEcosystem;
pub use self::job::Job;
pub use self::plan::{Pinning, Plan, RENDERED};
use super::ecosystems;
use super::project::Project;
use crate::console::Result;
use crate::store::Store;

/// The manifest's key for the commands that `rehearse` runs.
pub const REHEARSE_KEY: &str = "rehearse";

pub fn open_project(manifest: &Path, store: &Store) -> Result<Project> {
    let sections: Vec<_> = AnyEcosystem::all().iter().map(|ecosystem| ecosystem.name).chain([REHEARSE_KEY]).collect();
    Project::open(manifest, &sections, &ecosystems::profiles(), store)
}
