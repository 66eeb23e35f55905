//! Plain files' part in a rehearsal.

use super::Files;
use crate::builder::ecosystem::Rehearse;
use crate::builder::model::{Install, Miss, Remedy};
use crate::builder::project::Project;
use crate::console::Result;

impl Rehearse for Files {
    /// Import has checked each file, and there is nothing to install.
    fn install_section(_project: &Project) -> Result<Vec<Install>> {
        Ok(Vec::new())
    }

    fn remedy(miss: &Miss) -> Option<Remedy> {
        let Some(path) = &miss.path else { return Remedy::file(miss.url.as_ref()?) };
        let address = path.strip_prefix("files/").filter(|address| !address.starts_with("local/"))?;
        Remedy::file(miss.url.as_ref().unwrap_or(&format!("https://{address}")))
    }
}
