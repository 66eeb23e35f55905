//! Git's part in a rehearsal.

use super::{Address, Entry, Git};
use crate::builder::ecosystem::Rehearse;
use crate::builder::model::{GitPin, Install, Miss, Remedy};
use crate::builder::project::Project;
use crate::builder::toolkit::shell::quote;
use crate::console::Result;

const SECTION: &str = "git";

impl Rehearse for Git {
    fn install_section(project: &Project) -> Result<Vec<Install>> {
        let install = |Entry { url, submodules, .. }| {
            let url = GitPin::new(url.get_ref(), None, None, project.manifest.place(&url)).url;
            let recurse = if submodules == Some(false) { "" } else { " --recurse-submodules" };
            Install::of_section(&url).with("git", format!("git clone{recurse} -- {} clone", quote(&url)))
        };
        Ok(project.manifest.get::<Vec<Entry>>(SECTION)?.into_iter().flatten().map(install).collect())
    }

    fn remedy(miss: &Miss) -> Option<Remedy> {
        let in_git = miss.path.as_ref().and_then(|path| path.strip_prefix("git/"));
        let url = miss.url.clone().or(in_git.map(|address| format!("https://{address}")))?;
        match url.strip_suffix("/info/refs") {
            Some(url) => {
                Address::parse(url).ok().map(|_| Remedy::Entry { section: SECTION, fields: vec![("url", url.into())] })
            }
            // A forge keeps a project's downloads below its repository's URL.
            None => Remedy::file(miss.url.as_ref().filter(|_| in_git.is_some())?),
        }
    }
}
