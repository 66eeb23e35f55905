//! The process itself: its threads, its privileges, and what its parent left open.

use std::fs;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use rustix::io::{FdFlags, fcntl_getfd};
use rustix::net::sockopt::socket_acceptconn;

use super::Outcome;
use crate::console::{Error, IoContext, Result};

pub fn ensure_one_thread() -> Result<()> {
    match list("/proc/self/task")?.len() {
        1 => Ok(()),
        threads => Err(Error::failed(format!("cannot confine a process that already has {threads} threads"))
            .hint("unset LD_PRELOAD if it is set; otherwise this is a bug in sealift")),
    }
}

pub fn forbid_new_privileges() -> Outcome {
    match nix::sys::prctl::set_no_new_privs() {
        Ok(()) => Outcome::InForce(None),
        Err(cause) => Outcome::Missing(cause.desc().to_owned()),
    }
}

/// A plain `write` sends on a connected socket, so one that a parent leaked would be a way out.
/// The standard streams stay, and so do listeners, which socket activation passes.
#[allow(unsafe_code)]
pub fn close_inherited_sockets() -> Result<()> {
    // The listing's own descriptor is closed by now, and fails this test.
    let still_open = list("/proc/self/fd")?.into_iter().filter(|link| link.is_symlink());
    for number in still_open.filter_map(|link| link.file_name()?.to_str()?.parse::<RawFd>().ok()).filter(|&fd| fd > 2) {
        // SAFETY: it was just seen to be open, and there is no other thread to close it.
        let fd = unsafe { BorrowedFd::borrow_raw(number) };
        let inherited = fcntl_getfd(fd).is_ok_and(|flags| !flags.contains(FdFlags::CLOEXEC));
        if inherited && socket_acceptconn(fd) == Ok(false) {
            // SAFETY: nothing owns it. All that this program opens is close-on-exec, and it adopts only listeners.
            drop(unsafe { OwnedFd::from_raw_fd(number) });
        }
    }
    Ok(())
}

fn list(folder: &str) -> Result<Vec<PathBuf>> {
    let entries: std::io::Result<_> =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    entries.cannot("list", Path::new(folder)).map_err(|error| error.hint("mount /proc, which confinement needs"))
}
