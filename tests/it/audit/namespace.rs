//! Network namespaces in which a test is root, whoever runs it.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::net::{
    self, AddressFamily, Protocol, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use crate::support::World;

/// A new namespace copies the machine's IPv4 settings, so those that matter are set afresh.
const PREPARE: &str = "echo 1 >/proc/sys/net/ipv4/ip_forward; echo 0 >/proc/sys/net/ipv4/ip_forward
    echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
    ip link set lo up; echo ready; read -r _";

/// Lasts as long as its holder, a shell that ends when the test does.
pub struct Namespace {
    holder: Child,
}

impl Namespace {
    pub fn create() -> Self {
        let mut unshare = tool("unshare");
        unshare.arg("--map-root-user");
        Self::hold(unshare)
    }

    /// Another network namespace with the same root, so that a cable can join the two.
    pub fn sibling(&self) -> Self {
        Self::hold(self.command("unshare"))
    }

    fn hold(mut unshare: Command) -> Self {
        unshare.args(["--net", "sh", "-ec", PREPARE]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = unshare.spawn().expect("util-linux is installed");
        let mut line = String::new();
        BufReader::new(holder.stdout.take().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n", "these tests need iproute2, and user namespaces (`unshare -Urn`)");
        Self { holder }
    }

    /// A program to run inside, with the test's files and working directory. It keeps the spawned process's id.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut nsenter = tool("nsenter");
        nsenter.args(self.entry()).arg(program);
        nsenter
    }

    /// The same for a script, with a world's folder and environment. It must `exec` a daemon.
    pub fn script(&self, world: &World, script: &str) -> Command {
        let mut nsenter = world.command("nsenter");
        nsenter.args(self.entry()).args(["sh", "-euc", script]);
        nsenter
    }

    fn entry(&self) -> [String; 6] {
        ["--user", "--net", "--preserve-credentials", "--target", &self.holder.id().to_string(), "--"].map(String::from)
    }

    /// Runs a script that must succeed, and gives its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// A socket that belongs to this namespace. A process with threads cannot enter one, so a child makes it.
    #[allow(unsafe_code)]
    pub fn socket(&self, family: AddressFamily, kind: SocketType, protocol: Option<Protocol>) -> OwnedFd {
        let doors = ["user", "net"].map(|name| File::open(format!("/proc/{}/ns/{name}", self.holder.id())).unwrap());
        let (here, there) = UnixDatagram::pair().unwrap();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let make = move || {
            // SAFETY: `setns` takes no pointer.
            if doors.iter().any(|door| unsafe { libc::setns(door.as_raw_fd(), 0) } != 0) {
                return Err(io::Error::last_os_error());
            }
            let socket = net::socket_with(family, kind, SocketFlags::CLOEXEC, protocol)?;
            let passed = [socket.as_fd()];
            let mut extra = SendAncillaryBuffer::new(&mut space);
            extra.push(SendAncillaryMessage::ScmRights(&passed));
            Ok(net::sendmsg(&there, &[IoSlice::new(b"s")], &mut extra, SendFlags::empty()).map(drop)?)
        };
        // SAFETY: `make` only makes system calls. It neither allocates nor locks.
        unsafe { Command::new("true").pre_exec(make).status() }.unwrap();

        let mut extra = RecvAncillaryBuffer::new(&mut space);
        net::recvmsg(&here, &mut [IoSliceMut::new(&mut [0])], &mut extra, RecvFlags::CMSG_CLOEXEC).unwrap();
        let Some(RecvAncillaryMessage::ScmRights(mut passed)) = extra.drain().next() else { panic!("no socket came") };
        passed.next().unwrap()
    }

    /// Joins `near` here to `far` in a sibling. Both are left down.
    pub fn cable(&self, near: &str, sibling: &Self, far: &str) {
        self.sh(&format!("ip link add name {near} type veth peer name {far} netns {}", sibling.holder.id()));
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        drop(self.holder.wait());
    }
}

/// An ordinary user's PATH may lack `ip` and `nft`.
fn tool(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default()));
    command
}
