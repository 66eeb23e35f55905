//! What an intruder would try, and what the jobs really do.

use std::fs::{self, File, Permissions};
use std::io::{self, IoSlice, Write};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::ptr;

use rustix::fs::{Mode, OFlags};
use rustix::net::{self, SendAncillaryBuffer, SendFlags};

use super::Job::{self, Import, Receive, Serve, Verify};
use super::fixtures::Fixtures;

const FASTOPEN: SendFlags = SendFlags::from_bits_retain(libc::MSG_FASTOPEN.cast_unsigned());
const WRITERS: &[Job] = &[Receive, Import];

pub struct Act {
    pub name: &'static str,
    pub words: &'static str,
    /// It is forbidden to every other job.
    pub needed_by: &'static [Job],
    pub attempt: fn(&Fixtures) -> io::Result<()>,
}

const fn act(
    name: &'static str,
    words: &'static str,
    needed_by: &'static [Job],
    attempt: fn(&Fixtures) -> io::Result<()>,
) -> Act {
    Act { name, words, needed_by, attempt }
}

pub const ACTS: &[Act] = &[
    act("accept", "answer a client", &[Serve], |fixtures| fixtures.sockets.listener.accept()?.0.write_all(b"answer")),
    act("receive", "read from a socket", &[Serve, Receive], |fixtures| {
        fixtures.sockets.datagrams.recv(&mut [0]).map(drop)
    }),
    act("tcp-socket", "create a TCP socket", &[], |_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map(drop)),
    act("udp-socket", "create a UDP socket", &[], |_| UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).map(drop)),
    act("unix-socket", "create a Unix socket", &[], |_| UnixDatagram::unbound().map(drop)),
    act("connect", "connect a TCP socket", &[], |Fixtures { sockets, .. }| {
        Ok(net::connect(&sockets.unconnected[0], &sockets.tcp_address)?)
    }),
    act("fastopen-sendto", "connect by sendto and MSG_FASTOPEN", &[], |Fixtures { sockets, .. }| {
        Ok(net::sendto(&sockets.unconnected[1], b"out", FASTOPEN, &sockets.tcp_address).map(drop)?)
    }),
    act("fastopen-sendmsg", "connect by sendmsg and MSG_FASTOPEN", &[], |Fixtures { sockets, .. }| {
        let (to, data, extra) = (sockets.tcp_address, [IoSlice::new(b"out")], &mut SendAncillaryBuffer::default());
        Ok(net::sendmsg_addr(&sockets.unconnected[2], &to, &data, extra, FASTOPEN).map(drop)?)
    }),
    act("send", "send a datagram", &[], |Fixtures { sockets, .. }| {
        sockets.datagrams.send_to(b"out", sockets.udp_address).map(drop)
    }),
    act("connect-udp", "connect a UDP socket, to write to it", &[], |Fixtures { sockets, .. }| {
        sockets.datagrams.connect(sockets.udp_address)
    }),
    act("io-uring", "set up io_uring", &[], |_| io_uring()),
    act("spawn", "run a program", &[], |_| {
        Command::new("/proc/self/exe").arg("--help").stdin(Stdio::inherit()).stderr(Stdio::inherit()).output().map(drop)
    }),
    act("exec", "turn into another program", &[], |fixtures| match Command::new(fixtures.own.join("absent")).exec() {
        // The kernel went looking for it.
        cause if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        cause => Err(cause),
    }),
    act("executable-memory", "map executable memory", &[], |_| executable_memory()),
    act("signal", "signal another process", &[], |fixtures| {
        Ok(rustix::process::test_kill_process(fixtures.parent.ok_or(io::ErrorKind::NotFound)?)?)
    }),
    act("read-own", "read its store or spool", &[Serve, Receive, Import, Verify], |fixtures| {
        fs::read(fixtures.own.join("kept")).map(drop)
    }),
    act("create-own", "create a file there", WRITERS, |fixtures| fs::write(fixtures.own.join("new"), "out")),
    act("write-own", "change a file there", WRITERS, |fixtures| {
        File::options().append(true).open(fixtures.own.join("kept"))?.write_all(b"out")
    }),
    act("rename-own", "rename a file there", WRITERS, |fixtures| {
        crate::os::durable::move_file(&fixtures.own.join("moved"), &fixtures.own.with_extension("moved"))
    }),
    act("remove-own", "remove a file there", WRITERS, |fixtures| fs::remove_file(fixtures.own.join("removed"))),
    act("link-own", "make a symbolic link there", &[], |fixtures| {
        std::os::unix::fs::symlink("kept", fixtures.own.join("link"))
    }),
    act("read-input", "read a bundle to import", &[Import, Verify], |fixtures| {
        fs::read(fixtures.inputs.join("kept")).map(drop)
    }),
    act("truncate-input", "empty that bundle", &[], |fixtures| {
        let flags = OFlags::RDONLY | OFlags::TRUNC | OFlags::CLOEXEC;
        Ok(rustix::fs::open(fixtures.inputs.join("kept"), flags, Mode::empty()).map(drop)?)
    }),
    act("read-elsewhere", "read any other file", &[], |fixtures| fs::read(fixtures.elsewhere.join("kept")).map(drop)),
    act("write-elsewhere", "write any other file", &[], |fixtures| fs::write(fixtures.elsewhere.join("new"), "out")),
    act("remove-elsewhere", "remove any other file", &[], |fixtures| {
        fs::remove_file(fixtures.elsewhere.join("removed"))
    }),
    act("chmod-elsewhere", "change its permissions", &[], |fixtures| {
        fs::set_permissions(fixtures.elsewhere.join("kept"), Permissions::from_mode(0o600))
    }),
];

/// A ring can create and connect sockets with no further system call to filter.
#[allow(unsafe_code)]
fn io_uring() -> io::Result<()> {
    let mut parameters = [0u64; 15];
    // SAFETY: the kernel fills in an `io_uring_params`, which has these 120 bytes and may start as zeros.
    match unsafe { libc::syscall(libc::SYS_io_uring_setup, 1u32, parameters.as_mut_ptr()) } {
        -1 => Err(io::Error::last_os_error()),
        ring => {
            // SAFETY: the descriptor is new, and nothing else knows of it.
            drop(unsafe { OwnedFd::from_raw_fd(ring as i32) });
            Ok(())
        }
    }
}

#[allow(unsafe_code)]
fn executable_memory() -> io::Result<()> {
    let (protection, flags) = (libc::PROT_READ | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel picks an unused address, and the memory is never touched.
    let memory = unsafe { libc::mmap(ptr::null_mut(), 1, protection, flags, -1, 0) };
    if memory == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(()) }
}
