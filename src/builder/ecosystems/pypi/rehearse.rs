//! Python's part in a rehearsal.

use toml::Spanned;

use super::read::Format;
use super::{Pypi, Section};
use crate::builder::ecosystem::{Ecosystem, Rehearse};
use crate::builder::model::Install;
use crate::builder::project::{InputFile, Project};
use crate::builder::toolkit::shell;
use crate::console::Result;

const PIP: &str = "[ -d .venv ] || \"$python\" -m venv --without-pip .venv\n\
                   install() { \"$pip\" --python .venv/bin/python install --requirement \"$1\"; }";
const READS_PYLOCK: &str =
    "[ \"$(pip --version | sed 's/^pip //; s/[.].*//')\" -ge 26 ] || unfit 'it needs uv, or pip 26'";
const UV_PIP: &str = "[ -d .venv ] || uv venv --python \"$python\"\ninstall() { uv pip install --requirement \"$1\"; }";

fn section(project: &Project) -> Result<Section> {
    Ok(project.manifest.get(Pypi::NAME)?.unwrap_or_default())
}

/// Sets `$python` to an interpreter that the snapshot has wheels for.
fn choose_python(section: &Section) -> String {
    let named = section.python.iter().flat_map(|list| list.get_ref()).map(|version| format!("python{version}"));
    let named = named.collect::<Vec<_>>().join(" ");
    let (names, for_uv) = if named.is_empty() { ("python3", "") } else { (&*named, "UV_PYTHON=\"$python\"") };
    format!(
        "for name in {names}; do python=$(\"$name\" -c 'import sys; print(sys.executable)' 2>/dev/null) && break; done\n\
         [ -n \"$python\" ] || unfit 'no Python of the snapshot is installed ({names})'\n\
         export UV_PYTHON_DOWNLOADS=never {for_uv}\n"
    )
}

/// For a script that calls `install FILE`.
fn by_pip_or_uv(install: Install, python: &str, script: &str) -> Install {
    install
        .with("pip", format!("{python}pip=pip\n{PIP}\n{script}"))
        .with("pip3", format!("{python}pip=pip3\n{PIP}\n{script}"))
        .with("uv", format!("{python}{UV_PIP}\n{script}"))
}

impl Rehearse for Pypi {
    fn with_version(name: &str, rest: &str) -> Option<String> {
        // `uvx` writes a version after `@`.
        let spec = format!("{name}{}", rest.replacen('@', "==", 1));
        let read = super::pep::Requirement::read(&spec).ok()?;
        (read.name.as_str() == name && !read.specifiers.is_empty()).then_some(spec)
    }

    fn install_lock(project: &Project, lock: &InputFile) -> Result<Install> {
        let (text, python) = (lock.read()?, choose_python(&section(project)?));
        let install = lock.install().programs_in(".venv/bin");
        let as_named = |name: &str, script: &str| format!("{python}{}", shell::with_lock_named(name, script));
        let in_venv = |command: &str| {
            format!("[ -d .venv ] || \"$python\" -m venv --without-pip .venv\n. .venv/bin/activate\n{command}")
        };
        Ok(match Format::by_name(&lock.name()).or_else(|| Format::by_text(&text)).unwrap_or(Format::Requirements) {
            Format::Requirements => by_pip_or_uv(install, &python, "install \"./$lock\""),
            Format::Project => by_pip_or_uv(install, &python, "echo . >wanted.txt; install wanted.txt"),
            Format::Pylock => install
                .with("uv", as_named("pylock.toml", &format!("{UV_PIP}\ninstall pylock.toml")))
                .with("pip", as_named("pylock.toml", &format!("pip=pip\n{READS_PYLOCK}\n{PIP}\ninstall pylock.toml"))),
            Format::Uv if lock.name().ends_with(".py.lock") => {
                install.with("uv", format!("{python}uv sync --frozen --script \"./${{lock%.lock}}\""))
            }
            Format::Uv => install.beside(&["pyproject.toml"]).with("uv", as_named("uv.lock", "uv sync --frozen")),
            Format::Poetry => (install.beside(&["pyproject.toml"]).needing_stand_in())
                .with("poetry", as_named("poetry.lock", &in_venv("poetry install --no-interaction"))),
            Format::Pdm => install
                .beside(&["pyproject.toml"])
                .with("pdm", as_named("pdm.lock", &in_venv("PDM_CHECK_UPDATE=false pdm sync"))),
            Format::Pipfile => {
                install.beside(&["Pipfile"]).with("pipenv", as_named("Pipfile.lock", &in_venv("pipenv sync --dev")))
            }
        })
    }

    fn install_section(project: &Project) -> Result<Vec<Install>> {
        let section = section(project)?;
        let is_option = |line: &&Spanned<String>| {
            let line = line.get_ref().trim_start();
            line.starts_with('-')
                && !["-e", "--editable", "-r", "--requirement"].iter().any(|start| line.starts_with(start))
        };
        let (options, wanted): (Vec<_>, Vec<_>) = section.packages.iter().cloned().partition(|line| is_option(&line));
        let (options, lines) = (shell::words(&options), shell::words(&wanted));
        let script =
            format!("for line in {lines}; do printf '%s\\n' {options} \"$line\" >wanted.txt; install wanted.txt; done");
        let may_name_files = section.packages.iter().any(|line| line.get_ref().trim_start().starts_with(['-', '.']));
        let install = match may_name_files {
            true => Install::of_lock("[pypi] packages".into(), project.manifest.file.path.clone()),
            false => Install::of_section("[pypi] packages"),
        };
        let install = by_pip_or_uv(install, &choose_python(&section), &script);
        Ok((!lines.is_empty()).then_some(install).into_iter().collect())
    }
}
