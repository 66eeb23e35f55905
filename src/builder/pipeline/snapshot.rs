//! Makes a plan's snapshot: fetches what the lock names, and renders it.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use super::library::memo::{Memo, NewMemo, Trailer};
use super::library::{Allowance, Chosen, Output, Survey};
use super::{AnyEcosystem, Job, Plan, budget, lock, overview, screen};
use crate::builder::ecosystems;
use crate::builder::fetch::{Base, Fetcher, Notes, Wanted};
use crate::builder::model::{Artifact, Missing, Profile};
use crate::builder::project::Project;
use crate::builder::routes::list::List;
use crate::builder::routes::{Finished, RouteTable};
use crate::builder::toolkit::pin;
use crate::console::{self, Error, IoContext, Result, Status, units};
use crate::format::page::Paginator;
use crate::format::{BlobRef, Digest, encode_line};
use crate::os::durable;
use crate::os::file::read_capped;
use crate::store::Writer;

/// The folder of the store that remembers which snapshot a lock gave.
pub const RENDERED: &str = "rendered";
/// A library's update changes packages all over the table, so its pages are as small as a snapshot has room for.
const FEWEST_ZERO_BITS: u32 = 5;
const MOST_PAGES: u64 = 50_000;
/// How many lost files are named.
const LOST_SHOWN: usize = 20;

#[derive(Serialize, Deserialize)]
struct Rendered {
    snapshot: BlobRef,
    warnings: Vec<String>,
}

/// One artifact of one job.
#[derive(Clone, Copy)]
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

/// What making a snapshot works with.
#[derive(Clone, Copy)]
pub struct Tools<'a> {
    pub writer: &'a Writer,
    pub project: &'a Project,
    pub fetcher: &'a Fetcher<'a>,
    pub base: &'a Base,
}

/// The libraries once their files are here.
struct Surveyed {
    zero_bits: u32,
    layout: Digest,
    earlier: Option<Memo>,
    surveys: Vec<Survey>,
}

/// Another program may render the same lock in another way.
fn with_program(inputs: impl Serialize) -> Digest {
    let program = std::env::current_exe().and_then(std::fs::metadata).ok();
    let program = program.map(|file| (file.len(), file.mtime(), file.mtime_nsec()));
    Digest::of(&encode_line(&(env!("CARGO_PKG_VERSION"), program, inputs)))
}

impl Tools<'_> {
    /// Gives each pin's blob, or fails with all that cannot be had.
    fn fetch(&self, pins: Vec<Pin<'_>>, mut missing: Vec<Missing>) -> Result<Vec<BlobRef>> {
        let mut blobs = Vec::with_capacity(pins.len());
        for (pin, outcome) in
            pin::fetch(self.fetcher, pins, Pin::wanted, |pin| pin.job.locate(pin.index, self.fetcher))?
        {
            match outcome {
                Ok(blob) => blobs.push(blob),
                Err(reason) if pin.artifact.dropped.is_some() => {
                    let reason = reason.hint("only `keep` asks for it; a shorter `keep` lets it go");
                    missing.push(Missing::new(&pin.artifact.purl, &pin.artifact.by, reason));
                }
                Err(reason) => missing.push(Missing::new(&pin.artifact.purl, &pin.artifact.by, reason)),
            }
        }
        Missing::none_of(&missing).map(|()| blobs)
    }
}

impl Plan {
    pub fn snapshot(mut self, tools: &Tools<'_>) -> Result<BlobRef> {
        let Rendered { snapshot, warnings } =
            if self.libraries.is_empty() { self.recall_or_render(tools) } else { self.render(tools) }?;
        warnings.iter().for_each(console::warn);
        screen::check_licenses(tools.writer, snapshot, &tools.project.screening)?;
        if tools.project.budget.is_some() {
            let totals = overview::totals(tools.writer, &tools.writer.snapshot(snapshot)?)?;
            budget::check(totals.values().fold(0, |sum, total| total.bytes.saturating_add(sum)), tools.project)?;
        }
        Ok(snapshot)
    }

    /// Fetches and renders, unless this very program has already done so for this lock.
    fn recall_or_render(&mut self, tools: &Tools<'_>) -> Result<Rendered> {
        let folder = tools.writer.dir().join(RENDERED);
        let memo = folder.join(with_program(Digest::of(&lock::to_bytes(&self.lock, false))).to_string());
        let remembered =
            read_capped(&memo, 64 << 20)?.and_then(|bytes| serde_json::from_slice::<Rendered>(&bytes).ok());
        if let Some(rendered) = remembered.filter(|_| self.missing.is_empty())
            && tools.writer.is_whole(rendered.snapshot)?
        {
            tracing::debug!("the store has this lock's snapshot already, so nothing is fetched or rendered");
            return Ok(rendered);
        }
        let rendered = self.render(tools)?;
        std::fs::create_dir_all(&folder).cannot("create", &folder)?;
        durable::write(&memo, &encode_line(&rendered), durable::READ_ONLY)?;
        Ok(rendered)
    }

    /// For each job, a blob for each of its pins. Those that the base has are not fetched.
    fn fetch_pins(&self, tools: &Tools<'_>) -> Result<Vec<Vec<BlobRef>>> {
        // A package that the policy refuses is not even fetched.
        if self.missing.iter().any(|item| item.reason.status() == Status::Refused) {
            Missing::none_of(&self.missing)?;
        }
        let in_base = |pin: &Pin<'_>| tools.base.find(&pin.artifact.checksum);
        let pins = self.jobs.iter().flat_map(|job| Pin::all_of(job.as_ref())).filter(|pin| in_base(pin).is_none());
        let mut fetched = tools.fetch(pins.collect(), self.missing.clone())?.into_iter();
        let mut blobs_of = |job| Pin::all_of(job).filter_map(|pin| in_base(&pin).or_else(|| fetched.next())).collect();
        Ok(self.jobs.iter().map(|job| blobs_of(job.as_ref())).collect())
    }

    fn job_of(&self, library: &dyn Chosen) -> Result<usize> {
        let position = self.jobs.iter().position(|job| job.name() == library.ecosystem());
        position.ok_or_else(|| Error::failed(format!("{} has a library, and nothing to serve it", library.ecosystem())))
    }

    fn zero_bits(&self) -> u32 {
        if self.libraries.is_empty() {
            return Paginator::USUAL_ZERO_BITS;
        }
        let of_libraries = self.libraries.iter().map(|library| {
            let summary = library.summary();
            summary.size.files + summary.names + if library.has_page_for_each_version() { summary.versions } else { 0 }
        });
        let routes: u64 = of_libraries.chain(self.jobs.iter().map(|job| 4 * job.artifacts().len() as u64)).sum();
        (FEWEST_ZERO_BITS..16).find(|bits| routes >> bits <= MOST_PAGES).unwrap_or(16)
    }

    /// Fetches what is new in the libraries. Where the upstream has lost a file, the library is chosen again without it.
    fn fetch_libraries(&mut self, blobs: &[Vec<BlobRef>], tools: &Tools<'_>) -> Result<Surveyed> {
        loop {
            let (zero_bits, mut layouts) = (self.zero_bits(), Vec::new());
            for library in &self.libraries {
                let job = self.job_of(library.as_ref())?;
                library.announce(self.jobs[job].as_mut());
                layouts.push(library.layout(self.jobs[job].as_ref())?);
            }
            let layout = with_program((zero_bits, layouts, &tools.base.snapshots));
            let earlier =
                Memo::find(tools.writer, &tools.project.channel, layout).filter(|_| !self.libraries.is_empty());
            let mut packages = earlier.as_ref().map(Memo::packages).transpose()?;
            let (mut allowance, mut surveys, mut has_lost) = (Allowance(self.known_bytes()), Vec::new(), false);
            for at in 0..self.libraries.len() {
                let job = self.job_of(self.libraries[at].as_ref())?;
                let library = &mut self.libraries[at];
                let survey = surveys.push_mut(library.survey(
                    self.jobs[job].as_ref(),
                    &blobs[job],
                    packages.as_mut(),
                    tools.fetcher,
                )?);
                let lost = library.fetch(survey, tools.project, tools.fetcher, tools.base, &mut allowance)?;
                if !lost.is_empty() {
                    has_lost = true;
                    self.leave_out(at, &lost, tools)?;
                }
            }
            if !has_lost {
                return Ok(Surveyed { zero_bits, layout, earlier, surveys });
            }
        }
    }

    fn leave_out(&mut self, library: usize, lost: &[String], tools: &Tools<'_>) -> Result<()> {
        let (builds, id) = (units::count(lost.len(), "build"), &self.libraries[library].lines().id);
        let problem = format!("{builds} of the {id} library cannot be had");
        if self.is_locked {
            let error = lost.iter().take(LOST_SHOWN).fold(Error::failed(problem), Error::detail);
            return Err(
                error.hint("without `--locked`, the build leaves those out of the lock, with what depends on them")
            );
        }
        console::warn(format_args!("{problem}, so it is chosen again without them"));
        lost.iter().take(LOST_SHOWN).for_each(|line| console::note(format_args!("  {line}")));
        self.choose_again(library, tools.project, tools.fetcher)?;
        self.libraries[library].warnings().iter().for_each(console::warn);
        self.save(tools.writer, tools.project, tools.fetcher)
    }

    fn askers_folder(&self) -> &str {
        let mut askers = self.jobs.iter().flat_map(|job| job.artifacts()).flat_map(|artifact| &artifact.by);
        let above = |path: &str| path.trim_end_matches('/').rfind('/').map_or(0, |slash| slash + 1);
        let mut folder = askers.next().map_or("", |first| &first[..above(first)]);
        for asker in askers {
            while !asker.starts_with(folder) {
                folder = &folder[..above(folder)];
            }
        }
        folder
    }

    /// Renders the pins. A file of the base is fetched after all if it must be read and the notes do not have it.
    fn render_pins<'a>(
        &self,
        blobs: &[Vec<BlobRef>],
        notes: &'a Notes,
        profiles: &'a [&'a Profile],
        tools: &Tools<'a>,
    ) -> Result<RouteTable<'a>> {
        let mut has_lacked = HashSet::new();
        'anew: loop {
            let reader = tools.fetcher.blobs().with_notes(notes);
            let mut table = RouteTable::new(tools.writer, reader, profiles, !self.lock.contains_key(lock::OVERVIEW));
            table.top = self.askers_folder().into();
            for (job, blobs) in self.jobs.iter().zip(blobs) {
                let (outcome, absent) = (job.render(blobs, &mut table), notes.take_absent());
                if absent.is_empty() {
                    outcome?;
                    continue;
                }
                // An error hides the files after it, so a job that lacks one a second time gets all of its own.
                let is_again = !has_lacked.insert(job.name());
                let pins = Pin::all_of(job.as_ref()).zip(blobs).filter(|(_, blob)| is_again || absent.contains(blob));
                tools.fetch(pins.map(|(pin, _)| pin).collect(), Vec::new())?;
                if let Some(blob) = absent.iter().find(|blob| !tools.writer.has_blob(**blob)) {
                    return Err(tools.writer.damaged_blob(*blob));
                }
                continue 'anew;
            }
            return Ok(table);
        }
    }

    fn render(&mut self, tools: &Tools<'_>) -> Result<Rendered> {
        let Tools { writer, project, fetcher, base } = *tools;
        let blobs = self.fetch_pins(tools)?;
        let Surveyed { zero_bits, layout, earlier, surveys } = self.fetch_libraries(&blobs, tools)?;
        let (profiles, all, mut notes) = (ecosystems::profiles(), AnyEcosystem::all(), Notes::default());
        for snapshot in &base.snapshots {
            overview::notes(writer, *snapshot)?.into_iter().try_for_each(|digest| notes.learn(writer, digest))?;
        }
        let mut table = self.render_pins(&blobs, &notes, &profiles, tools)?;
        let notes_digest = notes.save(writer)?;
        let (pinned_files, mut served) = table.take_pinned()?;
        let mut list = List::default();
        list.add_pinned(pinned_files, &mut table)?;

        let mut memo = None;
        if !self.libraries.is_empty() {
            let (packages, new) =
                (earlier.as_ref().map(Memo::packages).transpose()?, NewMemo::create(writer, &project.channel)?);
            let mut output = Output { fetcher, base, earlier: packages, memo: new, list };
            for (library, survey) in self.libraries.iter().zip(surveys) {
                let job = self.job_of(library.as_ref())?;
                library.render(self.jobs[job].as_ref(), &blobs[job], &survey, &mut output, &mut table)?;
                served.insert(library.profile().client.prefix);
            }
            (list, memo) = (output.list, Some(output.memo));
        }

        if let Some(database) = &self.advisories {
            self.screened.render(&self.jobs, database, fetcher, &mut table)?;
        }
        let mut absent = all.iter().filter(|ecosystem| self.jobs.iter().all(|job| job.name() != ecosystem.name));
        absent.try_for_each(|ecosystem| (ecosystem.render_absent)(&mut table))?;
        let clients = profiles.iter().map(|profile| &profile.client).filter(|client| served.contains(client.prefix));
        overview::render(clients.collect(), list.finish(&mut table)?, notes_digest, &mut table)?;
        let mut earlier_pages = Vec::new();
        if let Some(Memo { trailer, .. }) = &earlier {
            trailer.passing_paths.split_terminator('\n').try_for_each(|path| table.remove(path))?;
            earlier_pages = writer.snapshot(trailer.snapshot)?.pages;
        }
        let name_rules: Vec<_> = all.iter().flat_map(|ecosystem| (ecosystem.name_rules)()).collect();
        let Finished { snapshot, warnings, passing_paths } = table.finish(&name_rules, &earlier_pages, zero_bits)?;
        memo.map(|memo| memo.finish(&Trailer { layout, snapshot, passing_paths })).transpose()?;
        Ok(Rendered { snapshot, warnings })
    }
}
