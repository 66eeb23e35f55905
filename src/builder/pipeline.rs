//! From a manifest to a snapshot: read, resolve, fetch, render.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::ecosystem::{Handover, Resolver};
use super::ecosystems;
use super::fetch::{Fetcher, Wanted};
use super::job::Job;
use super::lock::{self, Lock};
use super::model::Missing;
use super::project::Project;
use super::site::Site;
use crate::console::{self, Error, IoContext, Result, units};
use crate::format::{BlobRef, Digest, encode_line};
use crate::os::durable;
use crate::os::file::read_capped;
use crate::store::{Store, Writer};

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

pub fn open_project(manifest: &Path, store: &Store) -> Result<Project> {
    let sections: Vec<_> = ecosystems::ALL.iter().map(|kind| kind.name).chain([super::rehearse::KEY]).collect();
    Project::open(manifest, &sections, store)
}

/// A project with everything pinned that could be.
pub struct Plan {
    pub jobs: Vec<Box<dyn Job>>,
    pub missing: Vec<Missing>,
    /// Whether the lock on disk says otherwise.
    pub is_new: bool,
    about_secrets: Vec<String>,
    lock: Lock,
    lock_path: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Rendered {
    snapshot: BlobRef,
    warnings: Vec<String>,
}

fn read(project: &Project) -> Result<Vec<Box<dyn Job>>> {
    let owners =
        project.locks.iter().map(|lock| Ok((ecosystems::owner(lock)?.name, lock))).collect::<Result<Vec<_>>>()?;
    let mut handover = Handover::default();
    let mut jobs = Vec::new();
    for kind in ecosystems::ALL {
        let locks: Vec<_> =
            owners.iter().filter(|(owner, _)| *owner == kind.name).map(|(_, lock)| (*lock).clone()).collect();
        jobs.extend((kind.read)(project, &locks, &mut handover)?);
    }
    Ok(jobs)
}

impl Plan {
    pub fn new(project: &Project, fetcher: &Fetcher<'_>, pinning: Pinning) -> Result<Self> {
        let mut missing = Vec::new();
        let mut jobs = read(project)?;
        // One file may spell out a secret that a later one shows to be a variable's value.
        if project.secrets.with_hidden(|hidden| hidden.has_addresses) {
            jobs = read(project)?;
        }
        let mut about_secrets = project.secrets.warnings();
        let lock_path = project.manifest.lock_path();
        let stored = if pinning == Pinning::Upgrade {
            lock::check_header(&lock_path).map(|_| None)
        } else {
            lock::read(&lock_path)
        }?;
        let is_absent = stored.is_none();
        let mut stored = stored.unwrap_or_default();
        let mut stale = Vec::new();
        let mut holds_secrets = false;
        let mut lock = Lock::new();
        for job in &mut jobs {
            let mut section = stored.remove(job.name());
            if let Some(section) = &mut section {
                holds_secrets |= job.conceal(section, &project.secrets);
                job.load(section).map_err(|error| error.context(lock_path.display()))?;
            }
            let has_same_inputs = section.as_ref().is_some_and(|section| job.input().matches(section.input));
            // A solver may find a way round a new rule. Where it may not try, the pin is refused below.
            let must_avoid_rule = pinning != Pinning::Locked && !job.refusals(project).is_empty();
            if !has_same_inputs || must_avoid_rule || job.follows_lifted_rule(&project.policy) {
                stale.push(job.name().to_owned());
            } else if let Some(fresh) = section.filter(|section| section.input == job.input().current) {
                lock.insert(job.name().into(), fresh);
            }
        }
        stale.extend(stored.into_keys());
        let is_new = is_absent || !stale.is_empty() || (holds_secrets && pinning != Pinning::Locked);
        if holds_secrets {
            about_secrets.push(format!(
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
        for job in jobs.iter_mut().filter(|job| stale.iter().any(|name| name == job.name())) {
            job.resolve(&mut Resolver { project, fetcher, missing: &mut missing })?;
        }
        for job in &jobs {
            if !lock.contains_key(job.name()) {
                lock.insert(job.name().into(), job.section()?);
            }
            missing.extend(job.refusals(project));
        }
        Ok(Self { jobs, missing, is_new, about_secrets, lock, lock_path })
    }

    pub fn warnings(&self, project: &Project) -> Vec<String> {
        let mut warnings: Vec<_> = self.jobs.iter().flat_map(|job| job.warnings()).cloned().collect();
        warnings.extend(self.about_secrets.iter().cloned().chain(project.policy.warnings()));
        if project.policy.released_before.is_some() {
            let undated =
                self.jobs.iter().flat_map(|job| job.artifacts()).filter(|artifact| artifact.released.is_none());
            let mut undated: Vec<_> = undated.map(|artifact| &artifact.purl).collect();
            undated.dedup();
            warnings.extend(
                undated
                    .iter()
                    .map(|purl| format!("{purl} has no known release date to check against `released-before`")),
            );
        }
        if self.jobs.is_empty() && self.missing.is_empty() {
            warnings.push(format!("{} asks for nothing", project.manifest.file.path.display()));
        }
        warnings
    }

    /// Writes the lock if it is new, and has `gc` keep what it names. One that leaves something out is never written.
    pub fn save(&self, writer: &Writer, project: &Project) -> Result<()> {
        if !self.missing.is_empty() {
            return Ok(());
        }
        let artifacts: Vec<_> = self.jobs.iter().flat_map(|job| job.artifacts()).collect();
        if self.is_new {
            lock::write(&self.lock_path, &self.lock)?;
            let files = units::count(artifacts.len(), "file");
            console::note(format_args!("pinned {files} in {}", self.lock_path.display()));
        }
        let blobs = artifacts.iter().filter_map(|artifact| project.hints.sha256_of(&artifact.checksum));
        super::pinned::note(writer, &project.channel, &self.lock_path, blobs.collect())
    }

    /// Every artifact of every job, in order.
    pub fn wanted(&self) -> Vec<Wanted> {
        let of_job = |job: &dyn Job| -> Vec<_> {
            let artifacts = job.artifacts().into_iter().enumerate();
            artifacts.map(|(index, artifact)| Wanted { local: job.caches(index), ..artifact.into() }).collect()
        };
        self.jobs.iter().flat_map(|job| of_job(job.as_ref())).collect()
    }

    /// Fetches and renders, unless this very program has already done so for this lock.
    pub fn snapshot(mut self, writer: &Writer, fetcher: &Fetcher<'_>) -> Result<BlobRef> {
        let memo = writer.dir().join(RENDERED).join(self.memo_name().to_string());
        let remembered =
            read_capped(&memo, 64 << 20)?.and_then(|bytes| serde_json::from_slice::<Rendered>(&bytes).ok());
        let rendered = match remembered.filter(|_| self.missing.is_empty()) {
            Some(rendered) if writer.is_whole(rendered.snapshot)? => rendered,
            _ => {
                let rendered = self.render(writer, fetcher)?;
                std::fs::create_dir_all(writer.dir().join(RENDERED)).cannot("create the folder of", &memo)?;
                durable::write(&memo, &encode_line(&rendered), durable::READ_ONLY)?;
                rendered
            }
        };
        rendered.warnings.iter().for_each(console::warn);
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
        let owners: Vec<_> = self
            .jobs
            .iter()
            .flat_map(|job| {
                job.artifacts().into_iter().enumerate().map(move |(index, artifact)| (job, index, artifact))
            })
            .collect();
        let obtained = fetcher.obtain(&self.wanted(), |at| owners[at].0.locate(owners[at].1, fetcher))?;
        let mut blobs = Vec::with_capacity(obtained.len());
        for (outcome, (_, _, artifact)) in obtained.into_iter().zip(&owners) {
            match outcome {
                Ok(blob) => blobs.push(blob),
                Err(reason) => self.missing.push(Missing::new(&artifact.purl, &artifact.by, reason)),
            }
        }
        Missing::none_of(&self.missing)?;
        let mut site = Site::new(writer);
        let mut rest = blobs.as_slice();
        for job in &self.jobs {
            let own;
            (own, rest) = rest.split_at(job.artifacts().len());
            job.render(own, &mut site)?;
        }
        let (snapshot, warnings) = site.finish()?;
        Ok(Rendered { snapshot, warnings })
    }
}
