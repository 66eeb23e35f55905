//! Both programs on a link, and files to send.

use std::fs;
use std::net::UdpSocket;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::netns::{FAR_V4, Link};
use crate::support::{Daemon, Run, eventually, noise, sha256};

const SENDER: &str = env!("CARGO_BIN_EXE_sealift");
pub const DEPOT: &str = env!("CARGO_BIN_EXE_sealift-depot");
/// At MTU 1500 over IPv4.
pub const SHARD: usize = 1408;
pub const BLOCK: usize = 4096 * SHARD;
/// Slow enough that four blocks get the repair that was asked for, and little more for the sake of an outage.
pub const GENTLE: [&str; 2] = ["--rate", "100Mbit"];

/// A file to send.
pub struct Sample {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub sha256: String,
    _folder: TempDir,
}

impl Sample {
    pub fn new(size: usize) -> Self {
        let (folder, bytes) = (TempDir::new().unwrap(), noise(size as u64, size));
        let path = folder.path().join("sample");
        fs::write(&path, &bytes).unwrap();
        Self { path, sha256: sha256(&bytes), bytes, _folder: folder }
    }

    /// A source shard of block 0, written from docs/diode.md and not with the sender's code.
    pub fn forge(&self, size: u64, index: u16, shard: &[u8]) -> Vec<u8> {
        let sequence = u64::from(index).to_be_bytes();
        let (size, index, sha256) = (size.to_be_bytes(), index.to_be_bytes(), Sha256::digest(&self.bytes));
        let body =
            [&b"SLD\x01evil"[..], &sequence[2..], &[1], &size[2..], &[0; 3], &index, &[0; 2], &sha256, shard].concat();
        [&crc32fast::hash(&body).to_be_bytes()[..], &body].concat()
    }
}

pub fn sender(to: &str, path: &Path, options: &[&str]) -> Command {
    let mut command = Command::new(SENDER);
    command.arg("send").arg(path).args(["--to", to]).args(options);
    command
}

/// A receiver at the far end.
pub struct Depot {
    pub address: String,
    pub spool: PathBuf,
    pub daemon: Daemon,
    command: Command,
    folder: TempDir,
}

impl Depot {
    pub fn start(link: &Link, options: &[&str]) -> Self {
        Self::start_at(link, &format!("{FAR_V4}:7600"), options)
    }

    pub fn start_at(link: &Link, listen: &str, options: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let spool = folder.path().join("spool");
        let mut command = link.far(DEPOT);
        let daemon = Daemon::start(command.args(["receive", "--listen", listen, "--spool"]).arg(&spool).args(options));
        Self { address: daemon.wait_for("listening on "), spool, daemon, command, folder }
    }

    pub fn stop(&mut self, signal: Signal) -> i32 {
        self.daemon.signal(signal);
        self.daemon.exit_code()
    }

    pub fn restart(&mut self) {
        self.daemon = Daemon::start(&mut self.command);
        self.logged("listening on ");
    }

    /// Gives the sender's report.
    pub fn send(&self, sample: &Sample, options: &[&str]) -> Value {
        sender(&self.address, &sample.path, options).arg("--json").ok().json()
    }

    pub fn inject(&self, datagram: &[u8]) {
        UdpSocket::bind("0.0.0.0:0").unwrap().send_to(datagram, &self.address).unwrap();
    }

    /// Waits for this text in the log, and gives the rest of its line.
    #[track_caller]
    pub fn logged(&self, text: &str) -> String {
        self.daemon.wait_for(text)
    }

    /// The status, on a host that has no store.
    pub fn show(&self, options: &[&str]) -> String {
        let mut status = Command::new(DEPOT);
        status.env("SEALIFT_STORE", self.folder.path().join("absent"));
        status.args(["status", "--spool"]).arg(&self.spool).args(options).ok().stdout
    }

    #[track_caller]
    pub fn status_when(&self, holds: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        eventually("the status", || {
            // Each look starts a process, which must not crowd out the transfer.
            std::thread::sleep(std::time::Duration::from_millis(50));
            status = serde_json::from_str::<Value>(&self.show(&["--json"])).unwrap()["spool"].take();
            holds(&status)
        });
        status
    }

    pub fn stalled(&self) -> Value {
        self.status_when(|status| status["transfers"][0]["state"] == "stalled")["transfers"][0].take()
    }

    pub fn path_of(&self, sample: &Sample) -> PathBuf {
        self.spool.join(format!("{}.sealift", sample.sha256))
    }

    #[track_caller]
    pub fn expect(&self, sample: &Sample) {
        eventually("the file", || self.path_of(sample).exists());
        let arrived = fs::read(self.path_of(sample)).unwrap();
        assert!(arrived == sample.bytes, "a file of {} bytes arrived wrong", sample.bytes.len());
    }

    /// How many files the importer would see.
    pub fn published(&self) -> usize {
        fs::read_dir(&self.spool).unwrap().filter(|entry| entry.as_ref().unwrap().file_name() != ".receive").count()
    }

    pub fn partial_files(&self) -> usize {
        fs::read_dir(self.spool.join(".receive/partial")).unwrap().count()
    }
}

impl Drop for Depot {
    fn drop(&mut self) {
        if std::thread::panicking() {
            drop(std::io::Write::write_all(&mut std::io::stderr(), self.daemon.log().as_bytes()));
        }
    }
}
