//! An ecosystem of any type, and which one a lock file belongs to.

use std::path::Path;

use super::job::{self, Job};
use crate::builder::ecosystem::Ecosystem;
use crate::builder::ecosystems::{self, ForEcosystem};
use crate::builder::model::{Handover, Install, Purl};
use crate::builder::project::{InputFile, Project, Secrets};
use crate::builder::routes::RouteTable;
use crate::builder::toolkit::recording::{Recorder, Web};
use crate::console::Result;
use crate::format::NameRule;

/// What can be asked of an ecosystem before a project is read. Each function is that of the same name in its trait.
#[derive(Clone, Copy)]
pub struct AnyEcosystem {
    pub name: &'static str,
    claims_name: fn(&str) -> bool,
    claims_project: fn(&str) -> bool,
    pub has_dependencies: fn(&InputFile) -> bool,
    pub covers: fn(&InputFile) -> Vec<InputFile>,
    resolved_after: Option<&'static str>,
    may_be_lock: fn(&Path) -> bool,
    claims_text: fn(&str) -> bool,
    pins: fn(&InputFile, &Secrets) -> Result<Vec<Purl>>,
    pub new_section: fn(bool) -> &'static str,
    pub read: ReadJob,
    pub only_keeping: fn(&Project) -> Box<dyn Job>,
    pub install_lock: fn(&Project, &InputFile) -> Result<Install>,
    pub install_section: fn(&Project) -> Result<Vec<Install>>,
    pub left_to_user: Option<&'static str>,
    pub with_version: fn(&str, &str) -> Option<String>,
    pub render_absent: fn(&mut RouteTable<'_>) -> Result<()>,
    pub name_rules: fn() -> Vec<NameRule>,
    pub recorder: for<'a> fn(&'a Web<'a>) -> Box<dyn Recorder + 'a>,
    pub recording_setup: (&'static str, &'static [(&'static str, &'static str)]),
    pub surveyed: &'static [&'static str],
}

type ReadJob = fn(&Project, &[InputFile], &mut Handover) -> Result<Option<Box<dyn Job>>>;

impl ForEcosystem for AnyEcosystem {
    fn of<E: Ecosystem>() -> Self {
        Self {
            name: E::NAME,
            claims_name: E::claims_name,
            claims_project: E::claims_project,
            has_dependencies: E::has_dependencies,
            covers: E::covers,
            resolved_after: E::RESOLVED_AFTER,
            may_be_lock: E::may_be_lock,
            claims_text: E::claims_text,
            pins: E::pins,
            new_section: E::new_section,
            read: job::read::<E>,
            only_keeping: job::only_keeping::<E>,
            install_lock: E::install_lock,
            install_section: E::install_section,
            left_to_user: E::LEFT_TO_USER,
            with_version: E::with_version,
            render_absent: E::render_absent,
            name_rules: E::name_rules,
            recorder: E::recorder,
            recording_setup: (E::SETUP, E::VARIABLES),
            surveyed: E::SURVEYED,
        }
    }
}

impl AnyEcosystem {
    pub fn all() -> Vec<Self> {
        ecosystems::all()
    }

    pub fn in_order_of_resolving() -> Vec<Self> {
        let mut all = Self::all();
        let position = |name| Self::all().iter().position(|other| other.name == name);
        all.sort_by_key(|one| (position(one.resolved_after.unwrap_or(one.name)), one.resolved_after.is_some()));
        all
    }

    /// Every ecosystem, in order, with the project's lock files that are its own.
    pub fn with_locks(project: &Project) -> Result<Vec<(Self, Vec<InputFile>)>> {
        let owners =
            project.locks.iter().map(|lock| Ok((Self::owner_of(lock)?.name, lock))).collect::<Result<Vec<_>>>()?;
        let locks_of =
            |name| owners.iter().filter(|(owner, _)| *owner == name).map(|(_, lock)| (*lock).clone()).collect();
        Ok(Self::all().into_iter().map(|ecosystem| (ecosystem, locks_of(ecosystem.name))).collect())
    }

    /// Whether a file's path, from the project's folder, suggests a lock file.
    pub fn is_like_lock(path: &Path) -> bool {
        let name = InputFile::named(path).name();
        Self::all().iter().any(|ecosystem| (ecosystem.claims_name)(&name) || (ecosystem.may_be_lock)(path))
    }

    /// Whose project a file describes, if it is of that kind.
    pub fn of_project(file: &InputFile) -> Option<Self> {
        let name = file.name();
        Self::all().into_iter().find(|ecosystem| (ecosystem.claims_project)(&name))
    }

    /// Whose lock file this is: by its name, and failing that by its content.
    pub fn owner_of(lock: &InputFile) -> Result<Self> {
        let name = lock.name();
        if let Some(owner) = Self::all().into_iter().find(|ecosystem| (ecosystem.claims_name)(&name)) {
            return Ok(owner);
        }
        if let Some(owner) = Self::of_project(lock) {
            return Ok(owner);
        }
        let text = lock.read()?;
        Self::all().into_iter().find(|ecosystem| (ecosystem.claims_text)(&text)).ok_or_else(|| {
            lock.error(None, "it is not a lock file of any known format")
                .hint("name the file that the project's own tool writes to pin versions, such as Cargo.lock")
        })
    }

    /// What one of its lock files pins.
    pub fn pins(&self, lock: &InputFile) -> Result<Vec<Purl>> {
        (self.pins)(lock, &Secrets::none(&ecosystems::profiles()))
    }
}
