//! conda's part in a rehearsal.

use super::lockfile::Format;
use super::wants::Section;
use crate::builder::input::InputFile;
use crate::builder::project::Project;
use crate::builder::rehearse::Install;
use crate::builder::setup::quote;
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

pub fn install_lock(_project: &Project, lock: &InputFile) -> Result<Install> {
    let install = Install::of_lock(lock);
    Ok(match Format::of(&lock.read()?) {
        Some(Format::Pixi) => (install.beside(&["pixi.toml", "pyproject.toml"]).programs_in(".pixi/envs/default/bin"))
            .with("pixi", "[ \"$lock\" = pixi.lock ] || cp -- \"$lock\" pixi.lock\npixi install --locked --all"),
        Some(Format::Explicit) => from_file(install, "explicit.txt"),
        Some(Format::CondaLock) => from_file(install, "conda-lock.yml"),
        None => install,
    })
}

/// Together, or else each alone, as they were solved.
pub fn install_section(project: &Project) -> Result<Vec<Install>> {
    let Section { packages, .. } = project.manifest.get("conda")?.unwrap_or_default();
    let specs = packages.iter().map(|spec| quote(spec.get_ref())).collect::<Vec<_>>().join(" ");
    let script = format!(
        "create() {{ rm -rf env; micromamba create --yes --prefix ./env \"$@\"; }}\n\
         create {specs} || for spec in {specs}; do create \"$spec\"; done"
    );
    Ok((!specs.is_empty())
        .then(|| Install::of_section("[conda] packages").with("micromamba", script))
        .into_iter()
        .collect())
}
