//! `journal.jsonl`: a line for every import, refusal and operator action. Only `status --check` reads it, and
//! only its end.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Store, Writer};
use crate::console::{self, IoContext, Result};
use crate::format::{Channel, ChannelPattern, Digest, ReleaseName, Time, encode_line};
use crate::os::file::absent_is_fine;

const FILE: &str = "journal.jsonl";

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
        site: Digest,
        version: u32,
        sha256: Digest,
    },
    Import {
        file: String,
        release: Option<ReleaseName>,
        /// Whose keys signed that release, and which.
        site: Option<Digest>,
        signers: Vec<String>,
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
    Hold {
        channel: Channel,
    },
    Unhold {
        channel: Channel,
    },
    Block {
        target: String,
        reason: String,
    },
    Unblock {
        target: String,
    },
    /// The channels that a team now has. With none, it is no longer trusted.
    Team {
        site: Digest,
        channels: BTreeSet<ChannelPattern>,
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
        self.journal_or_warn(events);
    }
}

impl Store {
    /// The file and the reason, if the last bundle that came was refused.
    pub fn last_refusal(&self) -> Result<Option<(String, String)>> {
        const END_BYTES: u64 = 1 << 20;

        #[derive(Deserialize)]
        #[serde(tag = "event", rename_all = "kebab-case")]
        enum Arrival {
            Import,
            Refusal { file: String, reason: String },
        }

        let (path, mut end) = (self.dir.join(FILE), Vec::new());
        let read = File::open(&path).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(END_BYTES)))?;
            file.read_to_end(&mut end)
        });
        absent_is_fine(read).cannot("read", &path)?;
        Ok(match end.rsplit(|byte| *byte == b'\n').find_map(|line| serde_json::from_slice(line).ok()) {
            Some(Arrival::Refusal { file, reason }) => Some((file, reason)),
            Some(Arrival::Import) | None => None,
        })
    }

    /// Open for appending, with a lock that nobody holds for long.
    pub(super) fn locked_journal(&self) -> Result<File> {
        let path = self.dir.join(FILE);
        let file = File::options().create(true).read(true).append(true).open(&path).cannot("open", &path)?;
        file.lock().cannot("lock", &path).map(|()| file)
    }

    pub(super) fn journal_or_warn(&self, events: &[Event]) {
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

        let path = self.dir.join(FILE);
        let (time, uid) = (SystemTime::now().into(), rustix::process::getuid().as_raw());
        let mut lines: Vec<_> = events.iter().flat_map(|event| encode_line(&Line { time, uid, event })).collect();
        let mut file = self.locked_journal()?;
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
