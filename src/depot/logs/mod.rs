//! The access log and the miss log: `serve` appends to them, and `report` and `misses` read them.
//!
//! Agents choose much of this text. It is cut short, reduced to printable ASCII, never served and never fetched from.

mod downloaders;
mod line;
pub mod misses;
pub mod opener;
pub mod report;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

pub use self::line::{Line, Outcome, Wanted, sanitised};
use self::opener::Opener;
use self::writer::{Kind, Log};
use crate::console::{self, Result, units};

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
#[group(id = "logs")]
pub struct Options {
    /// Append every request to this file, for `report`. SIGHUP reopens the logs
    #[arg(long, value_name = "FILE")]
    access_log: Option<PathBuf>,

    /// Stop adding to the access log at this size
    #[arg(long, value_name = "SIZE", default_value = "4GiB", value_parser = units::parse_size, requires = "access_log")]
    access_log_size: u64,

    /// Append what clients asked for and did not get to this file, for `misses` to rank
    #[arg(long, value_name = "FILE")]
    miss_log: Option<PathBuf>,

    /// Stop adding to the miss log at this size
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = units::parse_size, requires = "miss_log")]
    miss_log_size: u64,
}

/// The logs of one server.
pub struct Logs {
    logs: Vec<Log>,
    opener: Option<Mutex<Opener>>,
}

impl Logs {
    /// It starts a process, so it comes before confinement.
    pub fn open(options: &Options, confinement: &super::confine::Options) -> Result<Self> {
        let access = options.access_log.iter().map(|path| Log::open(Kind::Access, path, options.access_log_size));
        let misses = options.miss_log.iter().map(|path| Log::open(Kind::Misses, path, options.miss_log_size));
        let logs = access.chain(misses).collect::<Result<Vec<_>>>()?;
        let files: Vec<&Path> = logs.iter().filter_map(Log::file_to_reopen).collect();
        let opener = if files.is_empty() { None } else { Some(Opener::start(&files, confinement)?.into()) };
        Ok(Self { logs, opener })
    }

    /// The descriptor on which reopened logs arrive.
    pub fn opener_socket(&self) -> Option<std::os::fd::RawFd> {
        self.opener.as_ref().map(|opener| opener.lock().unwrap_or_else(PoisonError::into_inner).socket())
    }

    fn taking(&self, outcome: Outcome) -> impl Iterator<Item = &Log> {
        self.logs.iter().filter(move |log| log.kind.takes(outcome))
    }

    pub fn wants(&self, outcome: Outcome) -> bool {
        self.taking(outcome).next().is_some()
    }

    /// Call [`Logs::flush`] before the response is sent. That is the same whether or not there was room for the line, so
    /// clients cannot signal through the log.
    pub fn queue(&self, line: &Line) {
        self.taking(line.outcome).for_each(|log| log.queue(line));
    }

    /// A request waits for no log but those that take its line.
    pub fn flush(&self, outcome: Outcome) {
        self.taking(outcome).for_each(Log::flush);
    }

    /// For the lines of requests that were dropped before their turn.
    pub fn flush_all(&self) {
        self.logs.iter().for_each(Log::flush);
    }

    /// A log that cannot be reopened goes on in the file that it had.
    pub fn reopen(&self) {
        let Some(opener) = &self.opener else { return };
        let mut opener = opener.lock().unwrap_or_else(PoisonError::into_inner);
        let files = self.logs.iter().filter_map(|log| Some((log, log.file_to_reopen()?)));
        for (number, (log, path)) in (0..).zip(files) {
            match opener.open(number).and_then(|file| log.continue_in(file)) {
                Ok(()) => console::note(format_args!("reopened {}", path.display())),
                Err(cause) => {
                    console::warn(format_args!("cannot reopen {}, so its old file is kept: {cause}", path.display()));
                }
            }
        }
    }
}
