//! Appends to one log, within its size and each client's share of that.
//!
//! Lines are queued and then written together, since a write costs as much as the rest of a small response.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::fs::OFlags;

use super::line::{Line, Outcome, Wanted};
use crate::console::{self, IoContext, Result, Throttle};
use crate::format::{Time, encode_line};

/// A client may add a line only while the log has this many bytes free for each byte that it has written. So one client
/// can fill a quarter of the log, the next a quarter of the rest, and so on.
const ROOM_FOR_EACH_BYTE: u64 = 3;
/// More than any line takes.
const LEAST_ROOM_TO_RESUME: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Access,
    Misses,
}

impl Kind {
    pub fn takes(self, outcome: Outcome) -> bool {
        self == Self::Access || outcome == Outcome::Miss
    }

    /// What its lines are of, and the flag that sets its size.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Access => ("requests", "--access-log-size"),
            Self::Misses => ("misses", "--miss-log-size"),
        }
    }
}

pub struct Log {
    pub kind: Kind,
    path: PathBuf,
    /// Where the file really is, unless it is a pipe or a device.
    real_path: Option<PathBuf>,
    most_bytes: u64,
    queue: Mutex<Vec<Queued>>,
    state: Mutex<State>,
    share_warnings: Throttle,
    /// For a pipe, which can fill and drain at any rate.
    failure_warnings: Throttle,
}

struct Queued {
    bytes: Vec<u8>,
    time: Time,
    client: String,
    run: Option<String>,
}

/// Whose share a line counts against.
#[derive(PartialEq, Eq, Hash)]
enum Holder {
    Client(String),
    Run(String),
}

impl Queued {
    fn holder(&self) -> Holder {
        self.run.clone().map_or_else(|| Holder::Client(self.client.clone()), Holder::Run)
    }
}

struct State {
    file: File,
    /// As it was after the last line.
    length: u64,
    /// Since the file was opened or emptied.
    shares: HashMap<Holder, Share>,
    /// Whether the last line could not be written, which the operator has then been told.
    is_failing: bool,
    /// Whether lines were lost, and the mark that says so could not be written yet.
    owes_mark: bool,
}

#[derive(Clone, Copy, Default)]
struct Share {
    written: u64,
    is_used_up: bool,
}

pub fn open_file(path: &Path, flags: i32) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).custom_flags(flags).open(path)
}

impl Log {
    pub fn open(kind: Kind, path: &Path, most_bytes: u64) -> Result<Self> {
        let file = open_file(path, 0).cannot_use("write", path)?;
        // A reader that falls behind must lose lines, and not stop the server.
        rustix::fs::fcntl_setfl(&file, OFlags::APPEND | OFlags::NONBLOCK).cannot_use("write", path)?;
        Ok(Self {
            kind,
            path: path.into(),
            real_path: path.canonicalize().ok().filter(|real| real.is_file()),
            failure_warnings: Throttle::new(Duration::from_secs(1)),
            most_bytes,
            queue: Mutex::default(),
            state: Mutex::new(State { file, length: 0, shares: HashMap::new(), is_failing: false, owes_mark: false }),
            share_warnings: Throttle::new(Duration::from_secs(60)),
        })
    }

    pub fn file_to_reopen(&self) -> Option<&Path> {
        self.real_path.as_deref()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If the file is a new one, it is shorter, and so every client's share starts again.
    pub fn continue_in(&self, file: File) -> io::Result<()> {
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is no longer a plain file"));
        }
        self.state().file = file;
        Ok(())
    }

    fn queued(&self) -> MutexGuard<'_, Vec<Queued>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn queue(&self, line: &Line) {
        let (bytes, client, run) = (encode_line(line), line.client.clone(), line.run.clone());
        self.queued().push(Queued { bytes, time: line.time, client, run });
    }

    /// Appends the queued lines for which there is room. If another thread has taken them, this waits for its write.
    pub fn flush(&self) {
        let mut state = self.state();
        let lines = std::mem::take(&mut *self.queued());
        // A pipe takes a line whole or not at all, and promises no more.
        for lines in lines.chunks(if self.real_path.is_some() { usize::MAX } else { 1 }) {
            let written = self.append(&mut state, lines);
            if let (Err(cause), false) = (&written, state.is_failing)
                && (self.real_path.is_some() || self.failure_warnings.allows())
            {
                let (lines, path) = (self.kind.words().0, self.path.display());
                console::warn(format_args!("{lines} are not being logged in {path}: {cause}"));
            }
            // The mark for everyone goes where the first line is lost, or on a full disk once there is room again.
            state.owes_mark |= written.is_err() != state.is_failing;
            state.is_failing = written.is_err();
            if state.owes_mark {
                state.owes_mark = state.file.write_all(&self.cut_mark(lines[0].time, "", None)).is_err();
            }
        }
    }

    fn append(&self, state: &mut State, lines: &[Queued]) -> io::Result<()> {
        // A pipe holds nothing, so it has no size to share out.
        if self.real_path.is_none() {
            return lines.iter().try_for_each(|line| state.file.write_all(&line.bytes));
        }
        // The length is asked each time, so that emptying the file starts it again.
        let length = state.file.metadata()?.len();
        if length < state.length {
            state.shares.clear();
            state.is_failing = false;
        }
        state.length = length;
        let (mut text, mut before) = (Vec::with_capacity(lines.iter().map(|line| line.bytes.len()).sum()), Vec::new());
        let admitted =
            lines.iter().try_for_each(|line| self.admit(state, line, &mut text).map(|share| before.push(share)));
        if let Err(cause) = state.file.write_all(&text) {
            // What was lost counts against nobody.
            state.shares.extend(lines[..before.len()].iter().map(Queued::holder).zip(before).rev());
            return Err(cause);
        }
        state.length += text.len() as u64;
        admitted
    }

    /// Adds a line to what is about to be written, unless its holder's share is used up. It gives that share as it was,
    /// and fails if the log is full.
    fn admit(&self, state: &mut State, line: &Queued, text: &mut Vec<u8>) -> io::Result<Share> {
        let (Queued { bytes, time, client, run }, (lines, flag)) = (line, self.kind.words());
        let Some(room) = self.most_bytes.checked_sub(state.length + (text.len() + bytes.len()) as u64) else {
            return Err(io::Error::other(format!("it has reached `{flag}`; move it away and send SIGHUP")));
        };
        // A short line might still fit, but a full log stays closed, so that it is marked and warned of once.
        if state.is_failing && room < LEAST_ROOM_TO_RESUME {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let share = state.shares.entry(line.holder()).or_default();
        let before = *share;
        if share.is_used_up {
            return Ok(before);
        }
        if share.written <= room / ROOM_FOR_EACH_BYTE {
            text.extend_from_slice(bytes);
            share.written += bytes.len() as u64;
            return Ok(before);
        }
        share.is_used_up = true;
        if self.share_warnings.allows() {
            let holder = run.as_ref().map_or_else(|| client.clone(), |run| format!("the run {run}"));
            let path = self.path.display();
            console::warn(format_args!(
                "{holder} has used its share of {path}, so its {lines} are left out until that file is emptied"
            ));
        }
        text.extend(self.cut_mark(*time, client, run.as_deref()));
        Ok(before)
    }

    /// Says in the access log that lines are lost, so that `report` cannot take a part of a run for the whole.
    fn cut_mark(&self, time: Time, client: &str, run: Option<&str>) -> Vec<u8> {
        if self.kind != Kind::Access {
            return Vec::new();
        }
        encode_line(&Line {
            time,
            client: client.into(),
            run: run.map(Into::into),
            snapshot: None,
            outcome: Outcome::Cut,
            status: None,
            bytes: None,
            sha256: None,
            holds: Vec::new(),
            wanted: Wanted::default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(run: &str) -> Line {
        serde_json::from_str(&format!(r#"{{"time":"2026-01-01T00:00:00Z","client":"c","run":"{run}"}}"#)).unwrap()
    }

    fn send(log: &Log, runs: &[&str]) {
        runs.iter().for_each(|run| log.queue(&line(run)));
        log.flush();
    }

    /// Each line's run, after a `!` if it is a mark.
    fn runs_in(path: &Path) -> Vec<String> {
        let lines = std::fs::read_to_string(path).unwrap();
        let lines = lines.lines().map(|line| serde_json::from_str::<Line>(line).unwrap());
        lines
            .map(|line| {
                format!("{}{}", if line.outcome == Outcome::Cut { "!" } else { "" }, line.run.unwrap_or_default())
            })
            .collect()
    }

    #[test]
    fn a_share_and_the_size_each_end_with_a_mark_in_the_middle_of_a_write() {
        let (dir, length) = (tempfile::tempdir().unwrap(), encode_line(&line("a")).len() as u64);
        let path = dir.path().join("log");
        send(&Log::open(Kind::Access, &path, 6 * length).unwrap(), &["a", "a", "a", "a", "b", "c", "d", "e", "f"]);
        assert_eq!(runs_in(&path), ["a", "a", "!a", "b", "c", "d", "!"]);
    }

    #[test]
    fn lines_that_a_full_disk_loses_cost_no_share_and_are_marked_in_the_next_file() {
        let dir = tempfile::tempdir().unwrap();
        let (first, second) = (dir.path().join("first"), dir.path().join("second"));
        let log = Log::open(Kind::Access, &first, 64 << 10).unwrap();
        log.state().file = File::options().append(true).open("/dev/full").unwrap();
        send(&log, &["a"; 500]);
        log.continue_in(open_file(&second, 0).unwrap()).unwrap();
        send(&log, &["a"]);
        assert_eq!(runs_in(&second), ["a", "!"]);
    }
}
