//! Gradle's part in a rehearsal.

use super::{Maven, Section};
use crate::builder::ecosystem::{Ecosystem, Rehearse};
use crate::builder::model::Install;
use crate::builder::project::{InputFile, Project};
use crate::console::Result;

impl Rehearse for Maven {
    fn install_lock(_project: &Project, lock: &InputFile) -> Result<Install> {
        if super::is_lockfile(lock) {
            return Ok(lock
                .install()
                .beside(&["build.gradle", "build.gradle.kts"])
                .with("gradle", "gradle --no-daemon build"));
        }
        Ok(lock.install().with("gradle", "cd ..\ngradle --no-daemon --dependency-verification strict build"))
    }

    /// A repository folder does not say which project filled it.
    fn install_section(project: &Project) -> Result<Vec<Install>> {
        let Section { folders, .. } = project.manifest.get(Self::NAME)?.unwrap_or_default();
        Ok(folders.first().map(|_| Install::of_section("[maven] folders")).into_iter().collect())
    }
}
