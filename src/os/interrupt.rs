//! Ctrl-C, SIGTERM and SIGHUP: unfinished files are removed, and then the signal ends the process.
//!
//! A store survives being killed at any point, so this only tidies up. A second signal ends the process at once.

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

/// A thread polls for the signal: a handler may do very little, and a confined process cannot make a pipe to wake a
/// thread.
const POLL: Duration = Duration::from_millis(25);

static RECEIVED: AtomicI32 = AtomicI32::new(0);
static WORK: Mutex<Work> = Mutex::new(Work { unfinished: BTreeSet::new(), deferrals: 0 });

struct Work {
    unfinished: BTreeSet<PathBuf>,
    deferrals: usize,
}

/// While one of these exists, a signal does not end the process.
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
    // If the process ends here, it ends holding this lock, so no other thread starts or publishes a file.
    let work = work();
    if work.deferrals > 0 {
        return;
    }
    for path in &work.unfinished {
        remove(path);
    }
    console::note("interrupted; run the same command again to go on");
    // Ending by the signal lets a shell stop its loop too. Process 1 of a PID namespace ignores it, and exits below.
    _ = signal::raise(signal);
    std::process::exit(128 + signal as i32);
}

fn remove(path: &Path) {
    if fs::remove_file(path).is_err() && path.is_dir() {
        // A tool may still be writing there.
        for _attempt in 0..3 {
            make_writable(path);
            if fs::remove_dir_all(path).is_ok() {
                break;
            }
        }
    }
}

/// Some tools leave read-only folders.
fn make_writable(folder: &Path) {
    drop(fs::set_permissions(folder, fs::Permissions::from_mode(0o700)));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_writable(&entry.path());
        }
    }
}

/// Holds off signals until the result is dropped, for steps that must all happen once the first has.
pub fn defer() -> Deferral {
    obey();
    work().deferrals += 1;
    Deferral(())
}

impl Deferral {
    /// Registers a file or folder that was made under this deferral, to be removed if a signal ends the process.
    pub fn unfinished(&self, path: &Path) {
        work().unfinished.insert(path.to_owned());
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        work().deferrals -= 1;
    }
}

/// Unregisters a path that has been renamed or removed.
pub fn finished(path: &Path) {
    work().unfinished.remove(path);
}
