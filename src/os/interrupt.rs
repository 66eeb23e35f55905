//! Ctrl-C, SIGTERM and SIGHUP: unfinished files are removed, and then the signal ends the process.
//!
//! Stores are safe against any death, so this is for tidiness alone, and a second signal does not wait for it.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};

use crate::console::{self, Error, Result};

/// A handler can do next to nothing, and a confined process cannot make a pipe to be woken through.
const POLL: Duration = Duration::from_millis(25);

static RECEIVED: AtomicI32 = AtomicI32::new(0);
static WORK: Mutex<Work> = Mutex::new(Work { unfinished: BTreeSet::new(), deferrals: 0 });

struct Work {
    unfinished: BTreeSet<PathBuf>,
    deferrals: usize,
}

/// While one exists, an interruption waits.
pub struct Deferral(());

fn work() -> MutexGuard<'static, Work> {
    WORK.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn receive(signal: c_int) {
    RECEIVED.store(signal, Ordering::Relaxed);
}

/// Starts a thread, so a job that confines itself calls this afterwards.
pub fn watch() -> Result<()> {
    let cannot = |cause: std::io::Error| Error::failed(format!("cannot watch for Ctrl-C: {cause}"));
    let poll = || {
        loop {
            std::thread::sleep(POLL);
            obey();
        }
    };
    std::thread::Builder::new().name("interrupt".into()).spawn(poll).map_err(cannot)?;
    // Blocking the signals instead would block them in every tool that is run.
    let once =
        SigAction::new(SigHandler::Handler(receive), SaFlags::SA_RESETHAND | SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        #[allow(unsafe_code)]
        // SAFETY: the handler only stores to an atomic, and the one action that is put back has no handler.
        let installed = unsafe {
            signal::sigaction(signal, &once).and_then(|earlier| match earlier.handler() {
                // As under `nohup`.
                SigHandler::SigIgn => signal::sigaction(signal, &earlier),
                _ => Ok(earlier),
            })
        };
        installed.map_err(|cause| cannot(cause.into()))?;
    }
    Ok(())
}

/// Ends the process if a signal has come and nothing defers it.
pub fn obey() {
    let Ok(signal) = Signal::try_from(RECEIVED.load(Ordering::Relaxed)) else { return };
    // The lock is never given back, so no other thread starts or publishes a file.
    let work = work();
    if work.deferrals > 0 {
        return;
    }
    work.unfinished.iter().for_each(|path| remove(path));
    console::note("interrupted; run the same command again to go on");
    // Dying of the signal stops a shell's loop too. Only the first process of a namespace survives it.
    _ = signal::raise(signal);
    std::process::exit(128 + signal as i32);
}

fn remove(path: &Path) {
    if fs::remove_file(path).is_err() && path.is_dir() {
        // A tool may still be writing there.
        (0..3).find(|_| {
            make_writable(path);
            fs::remove_dir_all(path).is_ok()
        });
    }
}

/// Some tools leave read-only folders.
fn make_writable(folder: &Path) {
    drop(fs::set_permissions(folder, fs::Permissions::from_mode(0o700)));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .for_each(|entry| make_writable(&entry.path()));
}

/// For steps that must all happen once the first has.
pub fn defer() -> Deferral {
    obey();
    work().deferrals += 1;
    Deferral(())
}

impl Deferral {
    /// Has an interruption remove a file or folder that was made under this deferral.
    pub fn unfinished(&self, path: &Path) {
        work().unfinished.insert(path.to_owned());
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        work().deferrals -= 1;
    }
}

/// The path has been renamed or removed.
pub fn finished(path: &Path) {
    work().unfinished.remove(path);
}
