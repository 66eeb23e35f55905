//! Cargo's part in a rehearsal.

use super::{Cargo, Section};
use crate::builder::ecosystem::{Ecosystem, Rehearse};
use crate::builder::model::Install;
use crate::builder::project::{InputFile, Project};
use crate::builder::toolkit::shell::{self, quote};
use crate::console::Result;

impl Rehearse for Cargo {
    fn with_version(name: &str, rest: &str) -> Option<String> {
        let spec =
            format!("{name}@{}", rest.strip_prefix('@').filter(|range| range.contains(|c: char| c.is_ascii_digit()))?);
        spec.parse::<super::Spec>().ok().map(|_| spec)
    }

    /// Checking runs the build scripts, which are what downloads things.
    fn install_lock(_project: &Project, lock: &InputFile) -> Result<Install> {
        if Self::claims_project(&lock.name()) {
            return Ok(lock.install().with("cargo", "rm -f Cargo.lock\ncargo fetch\ncargo check --workspace"));
        }
        let script = shell::with_lock_named("Cargo.lock", "cargo fetch --locked\ncargo check --locked --workspace");
        Ok(lock.install().beside(&["Cargo.toml"]).with("cargo", script))
    }

    /// Each spec alone, as it was solved. One with no library is only fetched.
    fn install_section(project: &Project) -> Result<Vec<Install>> {
        let Section { packages, .. } = project.manifest.get(Self::NAME)?.unwrap_or_default();
        if packages.is_empty() {
            return Ok(Vec::new());
        }
        let mut script = String::from(": >none.rs\n");
        for spec in packages {
            script +=
                &format!("printf %s {} >Cargo.toml\nrm -f Cargo.lock\ncargo check\n", quote(&spec.get_ref().project()));
        }
        Ok(vec![Install::of_section("[cargo] packages").with("cargo", script)])
    }
}
