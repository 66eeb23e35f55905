//! `budget`: the most bytes that a snapshot's packages may have.

use crate::builder::project::Project;
use crate::console::{Error, Result, units};

/// `bytes` are those that are known so far.
pub fn check(bytes: u64, project: &Project) -> Result<()> {
    match project.budget.filter(|budget| bytes > *budget) {
        None => Ok(()),
        Some(budget) => Err(Error::refused(format!(
            "the packages have at least {}, which is over the `budget` of {}",
            units::bytes(bytes),
            units::bytes(budget)
        ))
        .hint("`sealift plan` names the largest; narrow a library with `exclude`, `versions` or `max-file-size`, or raise `budget`")),
    }
}
