//! Running programs, and saying what they should have done.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// Long enough for a loaded machine. It bounds a hang, and measures nothing.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Outcome {
    command: String,
    /// 128 and the signal's number for a program that was killed.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub trait Run {
    fn run(&mut self) -> Outcome;

    #[track_caller]
    fn ok(&mut self) -> Outcome {
        self.run().exits(0)
    }
}

impl Run for Command {
    fn run(&mut self) -> Outcome {
        let command = format!("{:?} {:?}", self.get_program(), self.get_args().collect::<Vec<_>>());
        let output = self
            .output()
            .unwrap_or_else(|cause| panic!("cannot run {command}: {cause}; tests/run installs the clients"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Outcome { command, code: code(output.status), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

fn code(status: std::process::ExitStatus) -> i32 {
    status.code().or(std::os::unix::process::ExitStatusExt::signal(&status).map(|signal| 128 + signal)).unwrap()
}

impl Outcome {
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.command, self.text());
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text().contains(text), "expected `{text}` from {}\n{}", self.command, self.text());
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.text().contains(text), "did not expect `{text}` from {}\n{}", self.command, self.text());
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {}\n{}", self.command, self.text()))
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A program that runs until the test ends.
pub struct Daemon {
    child: Child,
    log: Arc<Mutex<String>>,
}

impl Daemon {
    pub fn start(command: &mut Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let child = command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        let log = Arc::new(Mutex::new(String::new()));
        let written = log.clone();
        std::thread::spawn(move || {
            BufReader::new(reader)
                .lines()
                .map_while(Result::ok)
                .for_each(|line| written.lock().unwrap().extend([&line, "\n"]));
        });
        Self { child, log }
    }

    /// Both streams so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits for a line with some text, and gives what follows that text on the line.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let start = Instant::now();
        loop {
            let log = self.log();
            if let Some((_, rest)) = log.split_once(text) {
                return rest.lines().next().unwrap_or_default().into();
            }
            assert!(start.elapsed() < PATIENCE, "never saw `{text}` in:\n{log}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exit_code(&mut self) -> i32 {
        eventually("the program to end", || self.child.try_wait().unwrap().is_some());
        code(self.child.wait().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
