//! Keeps `sealift.lock` up to date with a project, and makes its snapshot.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::lock::{self, Lock};
use super::{AnyEcosystem, Job, locked_blobs, overview};
use crate::builder::ecosystem::Resolver;
use crate::builder::ecosystems;
use crate::builder::fetch::{Fetcher, Wanted};
use crate::builder::model::{Artifact, Found, Handover, Missing};
use crate::builder::project::record::Record;
use crate::builder::project::{Project, lock_header, own_files};
use crate::builder::routes::RouteTable;
use crate::builder::toolkit::pin;
use crate::builder::toolkit::repository_key::RepositoryKey;
use crate::console::{self, Error, IoContext, Result, units};
use crate::format::{BlobRef, Digest, encode_line};
use crate::os::durable;
use crate::os::file::read_capped;
use crate::store::Writer;

/// The folder of the store that remembers which snapshot a lock gave.
pub const RENDERED: &str = "rendered";

/// What to do about the pins in `sealift.lock`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pinning {
    /// Fail if they are absent or stale.
    Locked,
    /// Keep those whose input has not changed.
    Keep,
    Upgrade,
}

/// A project with everything pinned that could be.
///
/// Making one reads the inputs, keeps the lock's pins where they are fresh, and resolves the rest. `plan` shows it,
/// `lock` saves it, and `build` also turns it into a snapshot.
pub struct Plan {
    pub jobs: Vec<Box<dyn Job>>,
    pub missing: Vec<Missing>,
    /// Whether the lock on disk says otherwise.
    pub is_new: bool,
    about_lock: Vec<String>,
    lock: Lock,
    lock_path: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Rendered {
    snapshot: BlobRef,
    warnings: Vec<String>,
}

/// One artifact of one job.
struct Pin<'a> {
    job: &'a dyn Job,
    index: usize,
    artifact: &'a Artifact,
}

impl<'a> Pin<'a> {
    fn all_of(job: &'a dyn Job) -> impl Iterator<Item = Self> {
        job.artifacts().into_iter().enumerate().map(move |(index, artifact)| Self { job, index, artifact })
    }

    fn wanted(&self) -> Wanted {
        Wanted { local: self.job.caches(self.index), ..self.artifact.into() }
    }
}

pub fn read(project: &Project, found: &Found) -> Result<Vec<Box<dyn Job>>> {
    let mut handover =
        Handover { git: found.git.iter().cloned().collect(), found: found.clone(), ..Handover::default() };
    let mut jobs = Vec::new();
    for (ecosystem, locks) in AnyEcosystem::with_locks(project)? {
        jobs.extend((ecosystem.read)(project, &locks, &mut handover)?);
    }
    Ok(jobs)
}

/// Starts a job from the pins of an included manifest's lock, so that channels over one base carry the same files.
fn inherit(job: &mut dyn Job, project: &Project) -> Result<()> {
    for path in project.manifest.included_locks().filter(|path| lock_header::is_ours(path)) {
        if let Some(section) = lock::read(&path)?.and_then(|mut lock| lock.remove(job.name())) {
            return job.load(&section).map_err(|error| error.context(path.display()));
        }
    }
    Ok(())
}

/// Why a snapshot may not be enough for a recorded task.
fn doubts_about(record: &Record, project: &Project) -> Vec<String> {
    let (file, mut doubts) = (record.file.place(None), Vec::new());
    doubts.extend(record.uncaptured.iter().map(|one| format!("{file} has not captured {}: {}", one.what, one.why)));
    let failed = record.steps.iter().filter(|step| !step.is_good());
    doubts.extend(failed.map(|step| format!("when {file} was written, {} ended with {step}", step.name)));
    if !project.platforms.contains(&record.task.platform) {
        doubts.push(format!("{file} is for {}, which is none of the `platforms`", record.task.platform));
    }
    if own_files::digest(record.dir(), &project.hash_cache, &ecosystems::profiles()).ok() != Some(record.task.files) {
        doubts.push(format!("the files beside {file} have changed since it was written; `sealift record` renews it"));
    }
    doubts
}

fn undated(job: &dyn Job) -> Option<String> {
    let undated = job.artifacts().into_iter().filter(|artifact| artifact.released.is_none());
    let purls: BTreeSet<_> = undated.map(|artifact| &artifact.purl).collect();
    let first = purls.first()?;
    let which = match purls.len() {
        1 => format!("{first} has"),
        count => format!("{count} packages of {}, such as {first}, have", job.name()),
    };
    Some(format!("{which} no known release date to check against `released-before`"))
}

impl Plan {
    pub fn new(writer: &Writer, project: &Project, fetcher: &Fetcher<'_>, pinning: Pinning) -> Result<Self> {
        let mut missing = Vec::new();
        let mut found = Found::default();
        let mut waiting = read(project, &found)?;
        // One file may spell out a secret that a later one shows to be a variable's value.
        if project.secrets.with_hidden(|hidden| hidden.has_addresses) {
            waiting = read(project, &found)?;
        }
        let mut about_lock = project.secrets.warnings();
        let lock_path = project.manifest.lock_path();
        let stored = if pinning == Pinning::Upgrade {
            lock_header::check(&lock_path).map(|_| None)
        } else {
            lock::read(&lock_path)
        }?;
        let is_absent = stored.is_none();
        let mut stored = stored.unwrap_or_default();
        let mut stale = Vec::new();
        let mut holds_secrets = false;
        let mut lock = Lock::new();
        let repository_key = &RepositoryKey::in_store(writer);
        let mut jobs = Vec::new();
        for ecosystem in AnyEcosystem::in_order_of_resolving() {
            let Some(at) = waiting.iter().position(|job| job.name() == ecosystem.name) else { continue };
            let job = jobs.push_mut(waiting.remove(at));
            let mut section = stored.remove(job.name());
            if let Some(section) = &mut section {
                holds_secrets |= job.conceal(section, &project.secrets);
                job.load(section).map_err(|error| error.context(lock_path.display()))?;
            } else if pinning != Pinning::Locked {
                inherit(job.as_mut(), project)?;
            }
            let has_same_inputs = section.as_ref().is_some_and(|section| job.input().matches(section.input));
            // A solver may find a way round a new rule. Where it may not try, the pin is refused below.
            let must_avoid_rule = pinning != Pinning::Locked && !job.refusals(project).is_empty();
            let lacks_settings = section.as_ref().is_some_and(|section| job.input().lacks_settings(section.input));
            if has_same_inputs && lacks_settings && pinning == Pinning::Locked {
                about_lock.push(format!(
                    "{} does not take in all of the project's settings for {}; `sealift lock` does",
                    lock_path.display(),
                    job.name()
                ));
            }
            let must_follow_settings = lacks_settings && pinning != Pinning::Locked;
            if !has_same_inputs || must_avoid_rule || must_follow_settings || job.follows_lifted_rule(&project.policy) {
                stale.push(job.name().to_owned());
                if pinning != Pinning::Locked {
                    tracing::debug!("resolving {}, since the lock has no fresh pins for it", job.name());
                    job.resolve(&mut Resolver { project, fetcher, repository_key, missing: &mut missing })?;
                }
            } else if let Some(fresh) = section.filter(|section| section.input == job.input().current) {
                lock.insert(job.name().into(), fresh);
            }
            let before = found.clone();
            job.hand_on(&mut found);
            if found != before {
                waiting = read(project, &found)?;
            }
        }
        let order = AnyEcosystem::all();
        let position = |name: &str| order.iter().position(|ecosystem| ecosystem.name == name);
        jobs.sort_by_key(|job| position(job.name()));
        stale.sort_by_key(|name| position(name));
        if !project.lists_packages {
            lock.insert(lock::OVERVIEW.into(), lock::without_package_list());
            if stored.remove(lock::OVERVIEW).is_none() {
                stale.push(lock::OVERVIEW.into());
            }
        }
        stale.extend(stored.into_keys());
        let is_new = is_absent || !stale.is_empty() || (holds_secrets && pinning != Pinning::Locked);
        if holds_secrets {
            about_lock.push(format!(
                "{} was written with the value of a variable in it, as was any bundle built from it before; \
                 `sealift lock` takes the value out, and if it is a token, replace that",
                lock_path.display()
            ));
        }
        if is_new && pinning == Pinning::Locked {
            let problem = if is_absent {
                "does not exist".into()
            } else {
                format!("is stale: the inputs of {} have changed", stale.join(", "))
            };
            let mut error = Error::failed(format!("{} {problem}", lock_path.display()));
            for name in project.secrets.unset_variables().iter().filter(|_| !is_absent) {
                error = error.hint(format_args!("if the variable {name} was set when the lock was written, set it"));
            }
            return Err(error.hint("run `sealift lock`, and review what it changes"));
        }
        for job in &jobs {
            if !lock.contains_key(job.name()) {
                lock.insert(job.name().into(), job.section()?);
            }
            missing.extend(job.refusals(project));
        }
        Ok(Self { jobs, missing, is_new, about_lock, lock, lock_path })
    }

    pub fn warnings(&self, project: &Project) -> Vec<String> {
        let mut warnings: Vec<_> = self.jobs.iter().flat_map(|job| job.warnings()).cloned().collect();
        warnings.extend(self.about_lock.iter().cloned().chain(project.policy.warnings()));
        warnings.extend(project.warnings());
        warnings.extend(project.records.0.iter().flat_map(|record| doubts_about(record, project)));
        if project.policy.released_before.is_some() {
            warnings.extend(self.jobs.iter().filter_map(|job| undated(job.as_ref())));
        }
        if self.jobs.is_empty() && self.missing.is_empty() {
            warnings.push(format!("{} asks for nothing", project.manifest.file.path.display()));
        }
        warnings
    }

    /// Writes the lock if it is new, and has `gc` keep what it names. One that leaves something out is never written.
    pub fn save(&self, writer: &Writer, project: &Project, fetcher: &Fetcher<'_>) -> Result<()> {
        if !self.missing.is_empty() {
            return Ok(());
        }
        let artifacts: Vec<_> = self.jobs.iter().flat_map(|job| job.artifacts()).collect();
        if self.is_new {
            lock::write(&self.lock_path, &self.lock)?;
            let files = units::count(artifacts.len(), "file");
            console::note(format_args!("pinned {files} in {}", self.lock_path.display()));
        }
        fetcher.forget(|_| true);
        let blobs = artifacts.iter().filter_map(|artifact| project.hash_cache.sha256_of(&artifact.checksum));
        locked_blobs::note(writer, &project.channel, &self.lock_path, blobs.collect())
    }

    /// Fetches and renders, unless this very program has already done so for this lock.
    pub fn snapshot(mut self, writer: &Writer, fetcher: &Fetcher<'_>) -> Result<BlobRef> {
        let memo = writer.dir().join(RENDERED).join(self.memo_name().to_string());
        let remembered =
            read_capped(&memo, 64 << 20)?.and_then(|bytes| serde_json::from_slice::<Rendered>(&bytes).ok());
        let rendered = match remembered.filter(|_| self.missing.is_empty()) {
            Some(rendered) if writer.is_whole(rendered.snapshot)? => {
                tracing::debug!("the store has this lock's snapshot already, so nothing is fetched or rendered");
                rendered
            }
            _ => {
                let rendered = self.render(writer, fetcher)?;
                std::fs::create_dir_all(writer.dir().join(RENDERED)).cannot("create the folder of", &memo)?;
                durable::write(&memo, &encode_line(&rendered), durable::READ_ONLY)?;
                rendered
            }
        };
        for warning in &rendered.warnings {
            console::warn(warning);
        }
        Ok(rendered.snapshot)
    }

    fn memo_name(&self) -> Digest {
        let program = std::env::current_exe().and_then(std::fs::metadata).ok();
        let program = program.map(|file| (file.len(), file.mtime(), file.mtime_nsec()));
        Digest::of(&encode_line(&(env!("CARGO_PKG_VERSION"), program, Digest::of(&lock::to_bytes(&self.lock)))))
    }

    fn render(&mut self, writer: &Writer, fetcher: &Fetcher<'_>) -> Result<Rendered> {
        // A package that the policy refuses is not even fetched.
        if self.missing.iter().any(|item| item.reason.status() == console::Status::Refused) {
            Missing::none_of(&self.missing)?;
        }
        let pins: Vec<_> = self.jobs.iter().flat_map(|job| Pin::all_of(job.as_ref())).collect();
        let mut blobs = Vec::with_capacity(pins.len());
        for (pin, outcome) in pin::fetch(fetcher, pins, Pin::wanted, |pin| pin.job.locate(pin.index, fetcher))? {
            match outcome {
                Ok(blob) => blobs.push(blob),
                Err(reason) => self.missing.push(Missing::new(&pin.artifact.purl, &pin.artifact.by, reason)),
            }
        }
        Missing::none_of(&self.missing)?;
        let mut table = RouteTable::new(writer, !self.lock.contains_key(lock::OVERVIEW));
        let mut rest = blobs.as_slice();
        for job in &self.jobs {
            let own;
            (own, rest) = rest.split_at(job.artifacts().len());
            job.render(own, &mut table)?;
        }
        let (profiles, all) = (ecosystems::profiles(), AnyEcosystem::all());
        let name_rules: Vec<_> = all.iter().flat_map(|ecosystem| (ecosystem.name_rules)()).collect();
        let mut absent = all.iter().filter(|ecosystem| self.jobs.iter().all(|job| job.name() != ecosystem.name));
        let (snapshot, warnings) = table.finish(&profiles, &name_rules, |routes, table| {
            absent.try_for_each(|ecosystem| (ecosystem.render_absent)(table))?;
            overview::render(routes, &profiles, table)
        })?;
        Ok(Rendered { snapshot, warnings })
    }
}
