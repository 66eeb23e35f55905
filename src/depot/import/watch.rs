//! `import --watch`: imports what arrives in a spool, clears it, and sets refused files aside.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::bundle::{EXTENSION, inputs};
use crate::console::{self, Error, IoContext, Result, Status};
use crate::depot::confine::{self, Policy};
use crate::format::Time;
use crate::os::file::absent_is_fine;
use crate::os::{durable, interrupt};
use crate::store::Store;
use crate::trust::Exceptions;

const POLL: Duration = Duration::from_millis(250);
/// After a failure that is not the file's fault, such as a full disk.
const RETRY: Duration = Duration::from_secs(30);
const REFUSED: &str = "refused";
/// How many refused files are kept. Without a bound, whoever can reach the link could fill the disk. The journal keeps
/// every reason.
const REFUSED_KEPT: usize = 16;
/// Together they take at most this fraction of the space that is still free.
const REFUSED_SHARE: u64 = 8;

/// A file in the spool as it was at the last poll, and the earliest time at which to import it.
struct SeenFile {
    size: u64,
    modified: Option<SystemTime>,
    not_before: Instant,
}

/// What a spool shows of its importer.
pub struct Waiting {
    /// `None` if none has ever watched it.
    pub is_importer_running: Option<bool>,
    /// For each bundle, how long it has been there.
    pub bundles: Vec<Duration>,
    /// The files that say why some were refused.
    pub reasons: Vec<PathBuf>,
}

impl Waiting {
    pub fn in_spool(spool: &Path) -> Result<Self> {
        let refused = spool.join(REFUSED);
        let is_importer_running = match absent_is_fine(File::open(&refused)).cannot("read", &refused)? {
            None => None,
            Some(folder) => match folder.try_lock() {
                Ok(()) => Some(false),
                Err(TryLockError::WouldBlock) => Some(true),
                Err(TryLockError::Error(cause)) => return Err(Error::io("lock", &refused, &cause)),
            },
        };
        // A copy can keep a file's own time, and ctime is that of its arrival.
        let age = |path: &PathBuf| {
            let arrived = Time::from_unix(fs::metadata(path).ok()?.ctime().try_into().ok()?);
            Some(Time::from(SystemTime::now()).since(arrived))
        };
        let bundles = inputs::in_folder(spool)?.iter().filter_map(age).collect();
        let reasons = if is_importer_running.is_some() { reasons(&refused)? } else { Vec::new() };
        Ok(Self { is_importer_running, bundles, reasons })
    }
}

pub fn run(
    store: &Store,
    spool: &Path,
    exceptions: Exceptions,
    json: bool,
    confinement: &confine::Options,
) -> Result<Status> {
    let refused = spool.join(REFUSED);
    fs::create_dir_all(&refused).cannot_use("create", &refused)?;
    // `status` tells by this that an importer is alive. It is shared, since a standby may watch too.
    let _alive =
        File::open(&refused).and_then(|folder| folder.lock_shared().map(|()| folder)).cannot("lock", &refused)?;
    confinement.confine(Policy::Import { store: store.dir(), inputs: &[], spool: Some(spool) })?;
    interrupt::watch()?;
    if let Err(error) = super::import(store, &[], None, exceptions) {
        console::report(&error);
    }
    console::note(format_args!("watching {}", spool.display()));
    let mut seen = HashMap::new();
    loop {
        let ready = ready_files(spool, &mut seen)?;
        if !ready.is_empty() {
            // The import removes what it has dealt with, so this delay applies only to files that fail.
            for (path, file) in &mut seen {
                if ready.contains(path) {
                    file.not_before = Instant::now() + RETRY;
                }
            }
            if let Err(error) = import_and_clear(store, &ready, &refused, exceptions, json) {
                console::report(&error);
            }
        }
        std::thread::sleep(POLL);
    }
}

/// The bundles that have not changed since the last look, in case one is being copied in. Oldest first.
fn ready_files(spool: &Path, seen: &mut HashMap<PathBuf, SeenFile>) -> Result<Vec<PathBuf>> {
    let mut earlier = std::mem::take(seen);
    let (mut ready, mut arriving) = (Vec::new(), Vec::new());
    for path in inputs::in_folder(spool)? {
        let Ok(file) = fs::metadata(&path) else { continue };
        let (size, modified) = (file.len(), file.modified().ok());
        let same = earlier.remove(&path).filter(|before| (before.size, before.modified) == (size, modified));
        match &same {
            None => arriving.push(path.clone()),
            Some(before) if before.not_before <= Instant::now() => ready.push(path.clone()),
            Some(_) => {}
        }
        seen.insert(path, same.unwrap_or(SeenFile { size, modified, not_before: Instant::now() }));
    }
    Ok(inputs::in_turn(ready, &arriving))
}

fn import_and_clear(
    store: &Store,
    files: &[PathBuf],
    refused: &Path,
    exceptions: Exceptions,
    json: bool,
) -> Result<()> {
    let report = super::import(store, files, None, exceptions)?;
    report.show(json)?;
    for (path, file) in files.iter().zip(&report.files) {
        match &file.error {
            None => fs::remove_file(path).cannot("clear", path)?,
            Some(error) if error.status() == Status::Refused => set_aside(path, error, refused)?,
            Some(_) => console::note(format_args!("{} stays, and is tried again in {RETRY:?}", path.display())),
        }
    }
    Ok(())
}

fn set_aside(path: &Path, error: &Error, refused: &Path) -> Result<()> {
    let place = refused.join(path.file_name().unwrap_or_default()).with_extension(EXTENSION);
    let hints = error.hints().iter().map(|hint| format!("hint: {hint}"));
    let lines = std::iter::once(error.to_string()).chain(error.details().iter().cloned()).chain(hints);
    let reason: String = lines.map(|line| format!("{}\n", console::escape(&line))).collect();
    durable::write(&place.with_extension("reason"), reason.as_bytes(), durable::READ_ONLY)?;
    durable::move_file(path, &place).cannot("set aside", path)?;
    console::note(format_args!("moved it to {}", place.display()));

    prune(refused)
}

/// Newest first.
fn reasons(refused: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(refused).cannot("list", refused)?.flatten().map(|entry| entry.path());
    let mut reasons: Vec<_> = entries.filter(|path| path.extension().is_some_and(|end| end == "reason")).collect();
    reasons.sort_by_cached_key(|path| std::cmp::Reverse(fs::metadata(path).and_then(|file| file.modified()).ok()));
    Ok(reasons)
}

/// Keeps the newest reasons, and of their files those that fit.
fn prune(refused: &Path) -> Result<()> {
    let mut room = durable::free_bytes(refused)? / REFUSED_SHARE;
    for (age, reason) in reasons(refused)?.iter().enumerate() {
        let file = reason.with_extension(EXTENSION);
        if let Ok(metadata) = fs::metadata(&file) {
            if age < REFUSED_KEPT && metadata.len() <= room {
                room -= metadata.len();
            } else {
                fs::remove_file(&file).cannot("remove", &file)?;
                console::note(format_args!("removed {}, to leave room for what comes next", file.display()));
            }
        }
        if age >= REFUSED_KEPT {
            fs::remove_file(reason).cannot("remove", reason)?;
        }
    }
    Ok(())
}
