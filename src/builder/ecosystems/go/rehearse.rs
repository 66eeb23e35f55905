//! Go's part in a rehearsal.

use super::Go;
use crate::builder::ecosystem::Rehearse;
use crate::builder::model::Install;
use crate::builder::project::{InputFile, Project};
use crate::console::Result;

impl Rehearse for Go {
    fn install_lock(_project: &Project, lock: &InputFile) -> Result<Install> {
        Ok(lock.install().beside(&["go.mod", "go.work"]).with("go", "go mod download"))
    }

    /// It names only an upstream.
    fn install_section(_project: &Project) -> Result<Vec<Install>> {
        Ok(Vec::new())
    }
}
