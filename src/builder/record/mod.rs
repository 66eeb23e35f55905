//! Recording: a task runs with the recorder as its only way out, and what it fetched is written down as pins.
//!
//! ```text
//! task ─relay─▶ server ─▶ session ─▶ an ecosystem's recorder ─guard─▶ upstream
//!                                        └─ findings ─▶ sealift.record, and blobs in the store
//! ```
//!
//! The recorder is a bridge, on purpose. It is for set-up scripts and reference solutions, and never for an agent.

mod server;
mod session;
mod setup;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use self::session::{Captured, SSH_NOTES, Session};
use super::ecosystems;
use super::fetch::{self, Allowed, Fetcher, Guard};
use super::model::Platform;
use super::pipeline::{self, AnyEcosystem, locked_blobs};
use super::project::record::{self, Record};
use super::project::{InputFile, Project, own_files};
use super::sandbox::plan::IMAGE_STEP;
use super::sandbox::trial::{Stage, Trial};
use super::sandbox::{host, task};
use super::toolkit::recording::{Base, Web};
use super::toolkit::shell;
use crate::authority::Authority;
use crate::console::{self, Error, Result};
use crate::format::{Digest, Time};
use crate::os::durable;
use crate::store::Writer;

/// All that is the same for each task of one command.
pub struct Recording<'a> {
    pub writer: &'a Writer,
    pub stage: Stage,
    pub authority: Arc<Authority>,
    /// Only for its upstreams.
    pub manifest: Option<PathBuf>,
    pub image: Option<String>,
    pub run: Vec<String>,
    pub before: Option<Time>,
    pub allowed: Vec<Allowed>,
    pub bases: Vec<Base>,
    pub is_proxy: bool,
    pub is_forced: bool,
    pub time_limit: Duration,
    pub timeout: Duration,
}

pub struct Recorded {
    pub record: Record,
    pub is_new: bool,
    /// The last lines of each step, if they were run now.
    pub output: Vec<Vec<String>>,
}

/// Under this the store remembers having made a record.
fn memo_key(record: &Record) -> String {
    format!("recorded {}", Digest::of(&record.to_bytes()))
}

impl Recording<'_> {
    fn describe(&self, dir: &Path, platform: Platform, project: &Project) -> Result<record::Task> {
        let mut options: BTreeSet<_> =
            self.allowed.iter().map(|one| format!("{} {:?}\n", one.host, one.port)).collect();
        for Base { name, layout, tag } in &self.bases {
            let index = project.hash_cache.scan(&layout.join("index.json"), false)?;
            options.insert(format!("{name} {} {}\n", index.sha256, tag.as_deref().unwrap_or_default()));
        }
        Ok(record::Task {
            platform,
            files: own_files::digest(dir, &project.hash_cache, &ecosystems::profiles())?,
            options: Digest::of(String::from_iter(options).as_bytes()),
            image: self.image.clone(),
            run: self.run.iter().map(|command| shell::without_secrets(command)).collect(),
            before: self.before,
            proxy: self.is_proxy,
        })
    }

    /// The record on disk, if recording again would only repeat it. One that came with the task's folder may say anything.
    fn earlier(&self, file: &InputFile, task: &record::Task, fetcher: &Fetcher<'_>) -> Result<Option<Record>> {
        if self.is_forced || !file.path.exists() {
            return Ok(None);
        }
        let record = Record::read(file)?;
        let mut files = record.pins.iter().filter_map(|pin| pin.checksum?.sha256());
        let is_stored = files.all(|sha256| self.writer.find_blob(sha256).is_some());
        let is_settled = !record.uncaptured.iter().any(|one| one.passing);
        let is_own = fetcher.recall(&memo_key(&record)) == Some(true);
        Ok((record.task == *task && is_stored && is_settled && is_own).then_some(record))
    }

    pub fn record(&self, dir: &Path) -> Result<Recorded> {
        let task::Task { mut plan, caveats } = task::read(dir, self.image.as_deref(), &self.run)?;
        for ecosystem in AnyEcosystem::all() {
            plan.surveyed.extend(ecosystem.surveyed.iter().map(|&name| (name.into(), ecosystem.name.into())));
        }
        // Each task has its own, so that what one's upstreams say cannot change another's requests.
        let platform = host::platform().ok_or_else(|| Error::failed("this machine is of no known platform"))?;
        let project = pipeline::open_for_recording(self.manifest.as_deref(), platform, self.writer)?;
        let (file, task) = (InputFile::named(&dir.join(record::NAME)), self.describe(dir, platform, &project)?);
        let fetcher =
            || Fetcher::new(self.writer, &project, fetch::Options::for_recording(self.timeout, self.time_limit));
        if let Some(record) = self.earlier(&file, &task, &fetcher())? {
            return Ok(Recorded { record, is_new: false, output: Vec::new() });
        }
        console::note(format_args!("recording {}", dir.display()));
        for caveat in caveats {
            console::warn(format_args!("{}: {caveat}", dir.display()));
        }
        let web =
            Web::new(&project, fetcher().guarded(Guard::new(&self.allowed)?), fetcher(), self.before, &self.bases);
        let session = Session::new(&web, setup::ports(dir, &self.run, &self.allowed, &self.bases));
        let trial = Trial::new(&self.stage, dir, &plan)?;
        let scripts = setup::scripts(&self.authority, &self.allowed, self.is_proxy);
        let notes: Vec<_> = AnyEcosystem::all().iter().map(|ecosystem| ecosystem.name).chain([SSH_NOTES]).collect();
        let run = || trial.run(&scripts, &notes, self.time_limit);
        let ran = server::serve_during(&trial.socket_folder(), &self.authority, &session, run)??;
        // An image takes a while to remove.
        let captured = std::thread::scope(|scope| {
            scope.spawn(|| drop(trial));
            session.finish(ran.notes)
        });
        let Captured { pins, absent, uncaptured } = captured?;

        let unbuilt = ran.steps.iter().find(|(step, _)| step.name == IMAGE_STEP && step.status != 0);
        let unbuilt =
            unbuilt.map(|(_, lines)| lines.iter().fold(Error::failed("its image could not be made"), Error::detail));
        if let Some(error) = ran.failure.or(unbuilt) {
            return Err(uncaptured
                .iter()
                .fold(error, |error, one| error.hint(format_args!("{}: {}", one.what, one.why))));
        }
        let (mut steps, output): (Vec<_>, _) = ran.steps.into_iter().unzip();
        for step in &mut steps {
            step.name = shell::without_secrets(&step.name);
        }
        let record = Record { file, task, steps, pins, absent, uncaptured };
        durable::write(&record.file.path, &record.to_bytes(), durable::ORDINARY)?;
        web.open.remember(&memo_key(&record), true)?;
        locked_blobs::note(self.writer, &project.channel, &record.file.path, web.stored(), Vec::new())?;
        Ok(Recorded { record, is_new: true, output })
    }
}
