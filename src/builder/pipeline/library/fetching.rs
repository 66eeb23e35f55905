//! Gets a library's files into the store, a round at a time. A run that is stopped has kept what had arrived.

use std::sync::Arc;

use super::{Inputs, LostBuild, Survey, Typed};
use crate::builder::ecosystem::Library;
use crate::builder::fetch::{Base, Fetcher, Wanted};
use crate::builder::library::{Build, Entry, File, Lost, Size};
use crate::builder::model::Missing;
use crate::builder::pipeline::budget;
use crate::builder::project::Project;
use crate::console::{Error, Progress, Result, Status, Upstream, redact, units};
use crate::format::{BlobRef, Time};

const ROUND: usize = 8192;
/// How many failures are named.
const FAILURES_SHOWN: usize = 20;
/// More lost builds than this, and than a tenth of the library, mean that something else is wrong.
const FEW_LOST: usize = 100;

/// The bytes that the snapshot is known to have. It grows as files of unknown size arrive.
pub struct Allowance(pub u64);

/// What has become of a build.
enum Fate {
    Here,
    Lost(String),
    /// Another run may get it.
    Failed(Error),
}

fn is_final(error: &Error) -> bool {
    error.status() == Status::Refused
        || matches!(error.upstream(), Some(Upstream::Lacks | Upstream::Declined(403 | 451)))
}

type Named<L> = (String, Entry<<L as Library>::Facts>);

impl<L: Library> Inputs<L> {
    fn fault_of(&self, file: &File, blob: BlobRef) -> Option<String> {
        if let Some(size) = file.size.filter(|size| *size != blob.size) {
            return Some(format!("{} has {} bytes, and its index says {size}", file.name, blob.size));
        }
        let is_too_large = self.settings.max_file_size.is_some_and(|limit| blob.size > limit);
        is_too_large.then(|| format!("{} has {}, which is over `max-file-size`", file.name, units::bytes(blob.size)))
    }

    /// Gives each build's fate, and the bytes of the files whose size was not known.
    fn obtain(
        &self,
        shared: &L::Shared,
        builds: &[Named<L>],
        fetcher: &Fetcher<'_>,
        progress: Option<&Arc<Progress>>,
    ) -> Result<(Vec<Fate>, u64)> {
        let numbered = builds.iter().enumerate();
        let files: Vec<_> =
            numbered.flat_map(|(at, (_, entry))| entry.files.iter().map(move |file| (at, file))).collect();
        let wanted =
            |(at, file): &(usize, &File)| Wanted { local: self.wants.caches(&builds[*at].1, file), ..(*file).into() };
        let locate = |index: usize| {
            let ((at, file), secrets) = (files[index], fetcher.secrets());
            file.url.iter().for_each(|url| secrets.admit_locked(url));
            self.wants.locate(shared, &builds[at].0, &builds[at].1, file, fetcher)
        };
        let outcomes = fetcher.obtain_part(&Vec::from_iter(files.iter().map(wanted)), progress, locate)?;
        let (mut fates, mut learnt) = (Vec::from_iter(builds.iter().map(|_| Fate::Here)), 0);
        for ((at, file), outcome) in files.iter().zip(outcomes) {
            match outcome.map(|blob| (blob, self.fault_of(file, blob))) {
                Ok((blob, None)) => learnt += if file.size.is_none() { blob.size } else { 0 },
                Ok((_, Some(fault))) => fates[*at] = Fate::Lost(fault),
                Err(error) if is_final(&error) => fates[*at] = Fate::Lost(redact(&error.to_string())),
                Err(error) => fates[*at] = Fate::Failed(error),
            }
        }
        Ok((fates, learnt))
    }

    /// Asks again for what was lost, since an upstream may only have been in the middle of an update.
    pub(super) fn still_lost(
        &self,
        shared: &L::Shared,
        lost: Vec<LostBuild<L::Facts>>,
        fetcher: &Fetcher<'_>,
    ) -> Result<Vec<LostBuild<L::Facts>>> {
        let (builds, reasons): (Vec<_>, Vec<_>) =
            lost.into_iter().map(|one| ((one.name, one.entry), one.reason)).unzip();
        let (fates, _) = self.obtain(shared, &builds, fetcher, None)?;
        let all = builds.into_iter().zip(reasons).zip(fates).filter(|(_, fate)| !matches!(fate, Fate::Here));
        Ok(all.map(|(((name, entry), reason), _)| LostBuild { name, entry, reason }).collect())
    }
}

struct Run<'a, L: Library> {
    library: &'a Typed<L>,
    project: &'a Project,
    fetcher: &'a Fetcher<'a>,
    progress: Arc<Progress>,
    allowance: &'a mut Allowance,
    round: Vec<Named<L>>,
    done: u64,
    total: u64,
    lost: Vec<LostBuild<L::Facts>>,
    failures: Vec<Missing>,
    failed: u64,
}

pub fn fetch<L: Library>(
    library: &Typed<L>,
    survey: &Survey,
    project: &Project,
    fetcher: &Fetcher<'_>,
    base: &Base,
    allowance: &mut Allowance,
) -> Result<Vec<LostBuild<L::Facts>>> {
    let (inputs, nothing_lost) = (&library.inputs, Lost::new());
    let find = |file: &File| base.find(&file.checksum).or_else(|| fetcher.find(&file.checksum));
    let is_absent = |file: &&File| find(file).is_none_or(|blob| inputs.fault_of(file, blob).is_some());
    let (limits, mut absent, mut total) = (inputs.limits(project, &nothing_lost), Size::default(), 0);
    survey.changed.each::<serde::de::IgnoredAny>(|name, entries| {
        let refusal = limits.refusals(name, L::public_name(name));
        for entry in entries {
            let build =
                Build { version: &*entry.version, released: entry.released.map(Time::unix), ..Build::default() };
            if let Some(("denied" | "too new", reason)) = refusal(&build) {
                return Err(Error::refused(format!(
                    "the {} library has {name} {}, but {reason}",
                    inputs.id, entry.version
                ))
                .hint("the lock was edited or merged; write it anew with `sealift lock --upgrade`"));
            }
            let size = Size::of(entry.files.iter().filter(is_absent));
            (absent, total) = (absent.plus(size), total + u64::from(size.files > 0));
        }
        Ok(())
    })?;
    if total == 0 {
        return Ok(Vec::new());
    }
    fetcher.ensure_room(absent.bytes)?;
    let progress = Progress::new("", absent.bytes).into();
    let (round, lost, failures) = (Vec::new(), Vec::new(), Vec::new());
    let mut run =
        Run { library, project, fetcher, progress, allowance, round, done: 0, total, lost, failures, failed: 0 };
    survey.changed.each(|name, entries| {
        let absent = entries.into_iter().filter(|entry| entry.files.iter().any(|file| is_absent(&file)));
        run.round.extend(absent.map(|entry| (name.to_owned(), entry)));
        if run.round.len() >= ROUND { run.fetch_round() } else { Ok(()) }
    })?;
    run.fetch_round()?;
    Missing::none_of(&run.failures).map_err(|error| {
        let builds = units::count(run.failed, "build");
        let summary = Error::failed(format!("{builds} of the {} library could not be fetched", inputs.id));
        let error = error.hints().iter().fold(error.details().iter().fold(summary, Error::detail), Error::hint);
        error.hint("run the same command again: what has arrived is kept")
    })?;
    Ok(run.lost)
}

impl<L: Library> Run<'_, L> {
    fn fetch_round(&mut self) -> Result<()> {
        let (Typed { inputs, head, .. }, round) = (self.library, std::mem::take(&mut self.round));
        self.progress.describe(&format!(
            "fetching the {} library, build {} of {}",
            inputs.id,
            self.done + 1,
            self.total
        ));
        let (fates, learnt) = inputs.obtain(&head.own, &round, self.fetcher, Some(&self.progress))?;
        self.done += round.len() as u64;
        for ((name, entry), fate) in round.into_iter().zip(fates) {
            match fate {
                Fate::Here => {}
                Fate::Lost(reason) => self.lost.push(LostBuild { name, entry, reason }),
                Fate::Failed(reason) => {
                    self.failed += 1;
                    if self.failures.len() < FAILURES_SHOWN {
                        self.failures.push(Missing::new(
                            L::purl(&name, &entry.version)?,
                            [&inputs.settings.place],
                            reason,
                        ));
                    }
                }
            }
        }
        if let Some(first) =
            self.lost.first().filter(|_| self.lost.len() > FEW_LOST.max(head.summary.builds as usize / 10))
        {
            return Err(Error::failed(format!("{} builds of the {} library cannot be had", self.lost.len(), inputs.id))
                .detail(format_args!("{} {}: {}", first.name, first.entry.version, first.reason))
                .hint("that is too many to leave out; if the upstream has moved on since the lock was written, use `--upgrade`"));
        }
        self.allowance.0 = self.allowance.0.saturating_add(learnt);
        budget::check(self.allowance.0, self.project)
    }
}
