//! seccomp: the system calls that a job may make. Any other fails with EPERM.
//!
//! Failing, rather than killing, lets a library fall back from a call that is newer than this list.

use std::collections::BTreeMap;

use libc::*;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};

use self::Test::{Below, Is, IsNot, Masked, Null};
use super::{Outcome, Policy};
use crate::console::{Error, Result};

#[rustfmt::skip]
const EVERY_JOB: &[c_long] = &[
    // Memory, threads, signals and time.
    SYS_brk, SYS_munmap, SYS_mremap, SYS_futex, SYS_set_robust_list, SYS_rseq, SYS_sched_yield,
    SYS_sched_getaffinity, SYS_exit, SYS_exit_group, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,
    SYS_rt_sigtimedwait, SYS_sigaltstack, SYS_restart_syscall, SYS_clock_gettime, SYS_gettimeofday,
    SYS_clock_nanosleep, SYS_nanosleep, SYS_getrandom, SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid,
    // What is already open.
    SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_write, SYS_writev, SYS_lseek,
    SYS_ppoll, SYS_fadvise64, SYS_readahead,
    // Looking at files.
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_getdents64, SYS_readlinkat, SYS_getcwd,
    // The filter of `without_clone3` answers this.
    SYS_clone3,
    #[cfg(target_arch = "x86_64")] SYS_poll,
    #[cfg(target_arch = "x86_64")] SYS_stat,
    #[cfg(target_arch = "x86_64")] SYS_lstat,
    #[cfg(target_arch = "x86_64")] SYS_readlink,
];

/// This leaves out `chmod` and `truncate`, which can change a file by its name without Landlock seeing it.
#[rustfmt::skip]
const WRITING_FILES: &[c_long] = &[
    SYS_pwrite64, SYS_pwritev, SYS_ftruncate, SYS_fallocate, SYS_fsync, SYS_fdatasync, SYS_syncfs,
    SYS_sync_file_range, SYS_fchmod, SYS_umask, SYS_flock, SYS_mkdirat, SYS_unlinkat, SYS_renameat, SYS_renameat2,
    #[cfg(target_arch = "x86_64")] SYS_mkdir,
    #[cfg(target_arch = "x86_64")] SYS_rmdir,
    #[cfg(target_arch = "x86_64")] SYS_unlink,
    #[cfg(target_arch = "x86_64")] SYS_rename,
];

#[rustfmt::skip]
const ANSWERING: &[c_long] = &[
    SYS_accept4, SYS_recvfrom, SYS_sendfile, SYS_shutdown, SYS_getsockname, SYS_getpeername, SYS_getsockopt,
    SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2,
    #[cfg(target_arch = "x86_64")] SYS_epoll_wait,
];

const RECEIVING: &[c_long] = &[SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_getsockname, SYS_getsockopt];

/// Each call that opens a file, with the position of its flags.
const OPENING: &[(c_long, u8)] = &[
    (SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, 1),
];

pub fn restrict(policy: Policy) -> Result<Outcome> {
    let Ok(architecture) = TargetArch::try_from(std::env::consts::ARCH) else {
        return Ok(Outcome::Missing(format!("there is no filter for {}", std::env::consts::ARCH)));
    };
    let compile = || Ok([without_clone3(architecture)?, AllowList::of(policy).compile(architecture)?]);
    let filters = compile().map_err(|cause: BackendError| Error::failed(format!("bad seccomp filter: {cause}")))?;
    Ok(match filters.iter().try_for_each(|filter| seccompiler::apply_filter_all_threads(filter)) {
        Ok(()) => Outcome::InForce(None),
        Err(seccompiler::Error::Seccomp(cause) | seccompiler::Error::Prctl(cause)) => {
            Outcome::Missing(format!("this kernel refused the filter: {cause}"))
        }
        Err(cause) => return Err(Error::failed(format!("cannot confine every thread with seccomp: {cause}"))),
    })
}

/// A filter cannot read the flags of `clone3`. Told that it does not exist, the C library uses `clone`.
fn without_clone3(architecture: TargetArch) -> Result<BpfProgram, BackendError> {
    let absent = SeccompAction::Errno(ENOSYS.cast_unsigned());
    SeccompFilter::new([(SYS_clone3, Vec::new())].into(), SeccompAction::Allow, absent, architecture)?.try_into()
}

/// A test of the argument at a position.
#[derive(Clone, Copy)]
enum Test {
    Is(u8, c_int),
    IsNot(u8, c_int),
    Below(u8, c_int),
    Masked { position: u8, mask: c_int, is: c_int },
    Null(u8),
}

impl Test {
    fn lacks(position: u8, flags: c_int) -> Self {
        Masked { position, mask: flags, is: 0 }
    }

    fn compile(self) -> Result<SeccompCondition, BackendError> {
        let wide = |value: c_int| u64::from(value.cast_unsigned());
        let int = |position, op, value| SeccompCondition::new(position, SeccompCmpArgLen::Dword, op, wide(value));
        match self {
            Is(position, value) => int(position, SeccompCmpOp::Eq, value),
            IsNot(position, value) => int(position, SeccompCmpOp::Ne, value),
            Below(position, value) => int(position, SeccompCmpOp::Lt, value),
            Masked { position, mask, is } => int(position, SeccompCmpOp::MaskedEq(wide(mask)), is),
            Null(position) => SeccompCondition::new(position, SeccompCmpArgLen::Qword, SeccompCmpOp::Eq, 0),
        }
    }
}

/// A call is allowed if it has no list of tests, or passes all of any one list.
#[derive(Default)]
struct AllowList(BTreeMap<c_long, Vec<Vec<Test>>>);

impl AllowList {
    fn of(policy: Policy) -> Self {
        let mut list = Self::default();
        list.every_job();
        match policy {
            // The opener's socket cannot be closed, so no client's connection ever gets its number.
            Policy::Serve { log_opener: Some(socket), .. } => {
                list.allow_if(SYS_recvmsg, &[Is(0, socket)]);
                list.allow_if(SYS_close, &[IsNot(0, socket)]);
            }
            _ => list.allow(&[SYS_close]),
        }
        match policy {
            Policy::Serve { .. } => list.answering(),
            Policy::OpenLogs { .. } => list.opening_logs(),
            Policy::Receive { .. } => list.receiving(),
            Policy::Import { .. } => list.writing_files(),
            Policy::Verify { .. } => {}
        }
        list
    }

    fn allow(&mut self, calls: &[c_long]) {
        self.0.extend(calls.iter().map(|&call| (call, Vec::new())));
    }

    fn allow_if(&mut self, call: c_long, tests: &[Test]) {
        self.0.entry(call).or_default().push(tests.to_vec());
    }

    fn every_job(&mut self) {
        self.allow(EVERY_JOB);
        for &(call, flags) in OPENING {
            self.allow_if(call, &[Test::lacks(flags, O_ACCMODE | O_CREAT | O_TRUNC)]);
        }
        // Threads, but no process, and no new code.
        self.allow_if(SYS_clone, &[Masked { position: 0, mask: CLONE_THREAD | CLONE_NEWNET, is: CLONE_THREAD }]);
        self.allow_if(SYS_mmap, &[Test::lacks(2, PROT_EXEC)]);
        self.allow_if(SYS_mprotect, &[Test::lacks(2, PROT_EXEC)]);
        self.allow_if(SYS_madvise, &[Below(2, MADV_HWPOISON)]);
        // `abort` signals its own process.
        self.allow_if(SYS_tgkill, &[Is(0, std::process::id().cast_signed())]);
        self.allow_if(SYS_prlimit64, &[Is(0, 0)]);
        self.allow_if(SYS_prctl, &[Is(0, PR_SET_NAME)]);
        // Not F_SETOWN, which signals another process, nor TIOCSTI, which types into the operator's terminal.
        for command in [F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC] {
            self.allow_if(SYS_fcntl, &[Is(1, command)]);
        }
        for request in [TCGETS, TCGETS2, TIOCGWINSZ, TIOCOUTQ, FIONBIO, FIONREAD] {
            self.allow_if(SYS_ioctl, &[Is(1, request as c_int)]);
        }
    }

    fn writing_files(&mut self) {
        self.allow(WRITING_FILES);
        // Before Linux 6.2, Landlock sees O_TRUNC only if the file is also opened for writing.
        for &(call, position) in OPENING {
            for is in [O_WRONLY, O_RDWR] {
                self.allow_if(call, &[Masked { position, mask: O_ACCMODE, is }]);
            }
        }
    }

    fn opening_logs(&mut self) {
        for &(call, position) in OPENING {
            self.allow_if(call, &[Masked { position, mask: O_ACCMODE | O_APPEND | O_TRUNC, is: O_WRONLY | O_APPEND }]);
        }
        self.allow(&[SYS_recvfrom, SYS_sendmsg]);
    }

    fn receiving(&mut self) {
        self.allow(RECEIVING);
        self.writing_files();
        // Its workers lower their priority below that of the thread that reads the socket.
        for call in [SYS_getpriority, SYS_setpriority] {
            self.allow_if(call, &[Is(0, PRIO_PROCESS as c_int), Is(1, 0)]);
        }
    }

    fn answering(&mut self) {
        self.allow(ANSWERING);
        // MSG_FASTOPEN connects without `connect`, even on a listener that has been shut down.
        self.allow_if(SYS_sendto, &[Test::lacks(3, MSG_FASTOPEN), Null(4)]);
        self.allow_if(SYS_sendmsg, &[Test::lacks(2, MSG_FASTOPEN)]);
        // Nothing that steers packets, as source routes and TCP_REPAIR do.
        for option in [SO_KEEPALIVE, SO_LINGER, SO_SNDBUF, SO_RCVBUF] {
            self.allow_if(SYS_setsockopt, &[Is(1, SOL_SOCKET), Is(2, option)]);
        }
        for option in
            [TCP_NODELAY, TCP_CORK, TCP_NOTSENT_LOWAT, TCP_USER_TIMEOUT, TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT]
        {
            self.allow_if(SYS_setsockopt, &[Is(1, IPPROTO_TCP), Is(2, option)]);
        }
    }

    fn compile(self, architecture: TargetArch) -> Result<BpfProgram, BackendError> {
        let rule = |tests: Vec<Test>| SeccompRule::new(tests.into_iter().map(Test::compile).collect::<Result<_, _>>()?);
        let mut rules = BTreeMap::new();
        for (call, lists) in self.0 {
            rules.insert(call, lists.into_iter().map(rule).collect::<Result<_, _>>()?);
        }
        let denied = SeccompAction::Errno(EPERM.cast_unsigned());
        SeccompFilter::new(rules, denied, SeccompAction::Allow, architecture)?.try_into()
    }
}
