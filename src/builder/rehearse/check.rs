//! What there is to rehearse: each ecosystem's installs, and the manifest's own commands.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

use super::stage::DEPOT_ADDRESS;
use super::{host, real_path};
use crate::builder::ecosystems;
use crate::builder::input::InputFile;
use crate::builder::model::Platform;
use crate::builder::project::Project;
use crate::builder::setup::quote;
use crate::console::Result;

/// In the manifest.
pub const KEY: &str = "rehearse";
/// Starts the last line of a script that cannot be rehearsed here.
pub(super) const UNFIT: &str = "sealift: not rehearsed: ";

/// How an ecosystem's real client installs one input.
pub struct Install {
    /// What is installed, as the user knows it.
    subject: String,
    /// Without one, the script runs in an empty folder.
    lock: Option<PathBuf>,
    /// The programs to try, each with its script.
    ways: Vec<(&'static str, String)>,
    obstacle: Option<String>,
    programs: Option<&'static str>,
    needs_stand_in: bool,
}

impl Install {
    /// Its scripts run in a copy of the lock's folder, with the lock's name in `$lock`.
    pub fn of_lock(lock: &InputFile) -> Self {
        let subject = lock.place(None).to_string();
        Self { lock: Some(lock.path.clone()), subject, ..Self::of_section("") }
    }

    /// For what the manifest itself lists. `subject` is like `[npm] packages`.
    pub fn of_section(subject: impl Into<String>) -> Self {
        Self {
            subject: subject.into(),
            lock: None,
            ways: Vec::new(),
            obstacle: None,
            programs: None,
            needs_stand_in: false,
        }
    }

    /// Adds a way to do it. The first whose client is on PATH is taken. A script that finds
    /// this host unable to do it, as with a client of the wrong version, calls `unfit REASON`.
    pub fn with(mut self, client: &'static str, script: impl Into<String>) -> Self {
        self.ways.push((client, script.into()));
        self
    }

    /// The client needs one of these files beside the lock.
    pub fn beside(mut self, names: &[&str]) -> Self {
        if self.lock.as_ref().is_some_and(|lock| !names.iter().any(|name| lock.with_file_name(name).exists())) {
            self.obstacle = Some(format!("there is no {} beside it", names.join(" or ")));
        }
        self
    }

    /// It installs programs in this folder below the lock's, which the manifest's commands then have on their PATH.
    pub fn programs_in(self, folder: &'static str) -> Self {
        Self { programs: Some(folder), ..self }
    }

    /// The client always goes to the original addresses, so a run without stand-in is not tried.
    pub fn needing_stand_in(self) -> Self {
        Self { needs_stand_in: true, ..self }
    }
}

/// One script of a check.
#[derive(Clone)]
pub struct Step {
    /// A real path, of which the script sees a copy.
    pub dir: Option<PathBuf>,
    pub script: String,
    /// A folder below `dir` that is on the PATH of later steps.
    pub programs: Option<&'static str>,
    pub needs_stand_in: bool,
}

pub struct Check {
    pub name: String,
    pub steps: Vec<Step>,
    /// Why it cannot be rehearsed here.
    pub obstacle: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    run: String,
    dir: Option<Spanned<String>>,
}

fn folder_of(file: &Path) -> Result<PathBuf> {
    real_path(file.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new(".")))
}

fn install_check(install: Install) -> Result<Check> {
    let Install { subject, lock, ways, obstacle, programs, needs_stand_in } = install;
    let found = ways.iter().find(|(client, _)| host::find_program(client).is_some());
    let obstacle = obstacle.or_else(|| match (found, ways.first()) {
        (Some(_), _) => None,
        (None, Some((client, _))) => Some(format!("`{client}` is not installed")),
        (None, None) => Some("no client is run for this; add a `[[rehearse]]` command".into()),
    });
    let (client, script) = found.map_or((String::new(), ""), |(client, script)| (format!(" with {client}"), script));
    let name = lock.as_ref().and_then(|lock| lock.file_name()).unwrap_or_default().to_string_lossy();
    // No server runs on loopback during an install, so what is asked of it is a download too.
    let direct = format!("export no_proxy={DEPOT_ADDRESS} NO_PROXY={DEPOT_ADDRESS}");
    let script = format!("unfit() {{ echo \"{UNFIT}$1\"; exit 1; }}\n{direct}\nlock={}\n{script}", quote(&name));
    let step = Step { dir: lock.as_deref().map(folder_of).transpose()?, script, programs, needs_stand_in };
    Ok(Check { name: subject + &client, steps: vec![step], obstacle })
}

/// A command runs after the installs of the locks in its folder and below.
fn command_check(project: &Project, entry: &Spanned<Entry>, installs: &[Check]) -> Result<Check> {
    let (manifest, Entry { run, dir }) = (&project.manifest, entry.get_ref());
    let named = dir.as_ref().map_or(".", |dir| dir.get_ref());
    let fault = |what: String| manifest.file.error(manifest.place(entry).line, what);
    if run.trim().is_empty() {
        return Err(fault("`run` is empty".into()));
    }
    let folder = manifest.dir().join(named).canonicalize().ok().filter(|folder| folder.is_dir());
    let folder = folder.ok_or_else(|| fault(format!("`dir` names no folder: {named}")))?;
    let is_below = |check: &&Check| check.steps.iter().flat_map(|step| &step.dir).any(|dir| dir.starts_with(&folder));
    let before: Vec<_> = installs.iter().filter(is_below).collect();
    let runnable = before.iter().filter(|check| check.obstacle.is_none());
    let mut steps: Vec<_> = runnable.flat_map(|check| check.steps.clone()).collect();
    steps.push(Step { dir: Some(folder), script: run.clone(), programs: None, needs_stand_in: false });
    let first_line = run.trim().lines().next().unwrap_or_default();
    let more = if first_line == run.trim() { "" } else { " …" };
    let place = dir.as_ref().map(|_| format!(" in {named}")).unwrap_or_default();
    Ok(Check { name: format!("`{first_line}{more}`{place}"), steps, obstacle: None })
}

fn own_platform() -> Option<Platform> {
    let is_musl = Path::new(&format!("/lib/ld-musl-{}.so.1", std::env::consts::ARCH)).exists()
        && !["/lib64", "/etc/ld.so.cache"].iter().any(|glibc| Path::new(glibc).exists());
    format!("linux-{}{}", std::env::consts::ARCH, if is_musl { "-musl" } else { "" }).parse().ok()
}

pub fn plan(project: &Project) -> Result<Vec<Check>> {
    let owners =
        project.locks.iter().map(|lock| Ok((ecosystems::owner(lock)?.name, lock))).collect::<Result<Vec<_>>>()?;
    let mut installs = Vec::new();
    for kind in ecosystems::ALL {
        for (_, lock) in owners.iter().filter(|(owner, _)| *owner == kind.name) {
            installs.push(install_check((kind.install_lock)(project, lock)?)?);
        }
        installs.extend((kind.install_section)(project)?.into_iter().map(install_check).collect::<Result<Vec<_>>>()?);
    }
    let entries: Vec<Spanned<Entry>> = project.manifest.get(KEY)?.unwrap_or_default();
    let commands = entries.iter().map(|entry| command_check(project, entry, &installs)).collect::<Result<Vec<_>>>()?;
    let mut checks: Vec<_> = installs.into_iter().chain(commands).collect();

    let own = own_platform();
    if own.is_none_or(|own| !project.platforms.contains(&own)) {
        checks.iter_mut().for_each(|check| check.obstacle = Some("this host is none of the `platforms`".into()));
    }
    checks.extend(project.platforms.iter().filter(|platform| Some(**platform) != own).map(|platform| Check {
        name: format!("platform {platform}"),
        steps: Vec::new(),
        obstacle: Some("it needs a host of that kind".into()),
    }));
    Ok(checks)
}
