//! conda's part in a rehearsal.

use super::Conda;
use super::lockfile::Format;
use super::wants::Section;
use crate::builder::ecosystem::Rehearse;
use crate::builder::model::Install;
use crate::builder::project::{InputFile, Project};
use crate::builder::toolkit::shell;
use crate::console::Result;

/// micromamba tells a file's format by its name.
fn from_file(install: Install, name: &str) -> Install {
    let script = |client| {
        format!(
            "cp -- \"$lock\" /tmp/{name}\nrm -rf .conda-env\n{client} create --yes --prefix ./.conda-env --file /tmp/{name}"
        )
    };
    let install = install.needing_stand_in().programs_in(".conda-env/bin");
    install.with("micromamba", script("micromamba")).with("mamba", script("mamba"))
}

impl Rehearse for Conda {
    fn install_lock(_project: &Project, lock: &InputFile) -> Result<Install> {
        let install = lock.install();
        Ok(match Format::of(&lock.read()?) {
            Some(Format::Pixi) => {
                (install.beside(&["pixi.toml", "pyproject.toml"]).programs_in(".pixi/envs/default/bin"))
                    .with("pixi", shell::with_lock_named("pixi.lock", "pixi install --locked --all"))
            }
            Some(Format::Explicit) => from_file(install, "explicit.txt"),
            Some(Format::CondaLock) => from_file(install, "conda-lock.yml"),
            None => {
                let script = |client| {
                    format!("rm -rf .conda-env\n{client} env create --yes --prefix ./.conda-env --file \"./$lock\"")
                };
                ["micromamba", "mamba", "conda"]
                    .into_iter()
                    .fold(install.programs_in(".conda-env/bin"), |install, client| install.with(client, script(client)))
            }
        })
    }

    /// Together, or else each alone, as they were solved.
    fn install_section(project: &Project) -> Result<Vec<Install>> {
        let Section { packages, .. } = project.manifest.get("conda")?.unwrap_or_default();
        let specs = shell::words(&packages);
        let script = format!(
            "create() {{ rm -rf env; micromamba create --yes --prefix ./env \"$@\"; }}\n\
         create {specs} || for spec in {specs}; do create \"$spec\"; done"
        );
        Ok((!specs.is_empty())
            .then(|| Install::of_section("[conda] packages").with("micromamba", script))
            .into_iter()
            .collect())
    }
}
