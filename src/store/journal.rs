//! `journal.jsonl`: a line for every import, refusal and operator action. Nothing reads it back.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use serde::Serialize;

use super::Writer;
use crate::console::{self, IoContext, Result};
use crate::format::{Channel, Digest, ReleaseName, Time, encode_line};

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
    /// The newest root no longer accepts a stored release.
    Drop {
        release: ReleaseName,
        root: u32,
    },
    Forget {
        release: ReleaseName,
    },
    Retire {
        channel: Channel,
    },
    /// A damaged channel got a ledger again: its copy, or an empty one.
    Mend {
        channel: Channel,
        from_copy: bool,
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
        self.journal_all(std::slice::from_ref(event));
    }

    /// The same for many, with one sync.
    pub fn journal_all(&self, events: &[Event]) {
        let Some(first) = events.first() else { return };
        if let Err(error) = self.try_journal(events) {
            let more = if events.len() > 1 { format!(" and {} more", events.len() - 1) } else { String::new() };
            let first = encode_line(first);
            console::warn(format_args!("{error}; not journaled: {}{more}", String::from_utf8_lossy(&first).trim_end()));
        }
    }

    /// Appends all the events, or none.
    pub(super) fn try_journal(&self, events: &[Event]) -> Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            time: Time,
            uid: u32,
            #[serde(flatten)]
            event: &'a Event,
        }

        let path = self.dir.join("journal.jsonl");
        let (time, uid) = (SystemTime::now().into(), rustix::process::getuid().as_raw());
        let mut lines: Vec<_> = events.iter().flat_map(|event| encode_line(&Line { time, uid, event })).collect();
        let mut file = File::options().create(true).read(true).append(true).open(&path).cannot("open", &path)?;
        // A crash may have left the last line unfinished, so start on a new one.
        let mut last = [b'\n'];
        let length = file.metadata().cannot("read", &path)?.len();
        if let Some(offset) = length.checked_sub(1) {
            file.read_exact_at(&mut last, offset).cannot("read", &path)?;
        }
        if last != [b'\n'] {
            lines.insert(0, b'\n');
        }
        let written = file.write_all(&lines).and_then(|()| file.sync_data());
        if written.is_err() {
            drop(file.set_len(length));
        }
        written.cannot("write", &path)
    }
}
