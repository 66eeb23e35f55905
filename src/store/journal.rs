//! `journal.jsonl`: a line for every import, refusal and operator action. Nothing reads it back.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use serde::Serialize;

use super::Writer;
use crate::console::{self, IoContext, Result};
use crate::format::{Digest, ReleaseName, Time, encode_line};

#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    Init {
        site: Digest,
    },
    /// The operator gave the time, in place of the clock's.
    ClockOverride {
        now: Time,
    },
    Root {
        version: u32,
        sha256: Digest,
    },
    Import {
        file: String,
        release: Option<ReleaseName>,
        blobs: u64,
        bytes: u64,
    },
    Refusal {
        file: String,
        reason: String,
    },
    Failure {
        file: String,
        reason: String,
    },
    Activate {
        release: ReleaseName,
        snapshot: Digest,
        by_operator: bool,
    },
    /// The newest root no longer vouches for a stored release.
    Drop {
        release: ReleaseName,
        root: u32,
    },
    Forget {
        release: ReleaseName,
    },
    Gc {
        files: u64,
        bytes: u64,
    },
    Fsck {
        damaged: u64,
    },
    #[cfg(feature = "builder")]
    Build {
        release: ReleaseName,
        snapshot: Digest,
    },
    #[cfg(feature = "builder")]
    Sign {
        release: ReleaseName,
        keys: Vec<String>,
    },
}

impl Writer {
    /// Appends an event. A failure is only a warning: the event has happened either way, and
    /// `gc` must work on a full disk.
    pub fn journal(&self, event: &Event) {
        if let Err(error) = self.append(event) {
            console::warn(format_args!(
                "{error}; not journaled: {}",
                String::from_utf8_lossy(&encode_line(event)).trim_end()
            ));
        }
    }

    fn append(&self, event: &Event) -> Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            time: Time,
            uid: u32,
            #[serde(flatten)]
            event: &'a Event,
        }

        let path = self.dir.join("journal.jsonl");
        let mut line =
            encode_line(&Line { time: SystemTime::now().into(), uid: rustix::process::getuid().as_raw(), event });
        let mut file = File::options().create(true).read(true).append(true).open(&path).cannot("open", &path)?;
        // A line that a crash cut short must not swallow this one.
        let mut last = [b'\n'];
        if let Some(offset) = file.metadata().cannot("read", &path)?.len().checked_sub(1) {
            file.read_exact_at(&mut last, offset).cannot("read", &path)?;
        }
        if last != [b'\n'] {
            line.insert(0, b'\n');
        }
        file.write_all(&line).and_then(|()| file.sync_data()).cannot("write", &path)
    }
}
