//! Channels: `channels/<SHA-256 of the name>` points at `ledgers/<hex>`.
//!
//! The pointer has a fixed length and a checksum, because a network file system can show a
//! short or missing file during a rename. One rename changes everything about a channel.

use std::path::PathBuf;

use super::{CHANNELS, LEDGERS, Store, Writer, damaged, list, read_capped, remove};
use crate::console::{Error, Result};
use crate::format::{Channel, Digest, Document, Reference};
use crate::trust::{Entry, Ledger, State};

/// Two lines: the ledger's digest, and the digest of the first line.
const POINTER_BYTES: u64 = 130;

fn pointer(ledger: Digest) -> String {
    let line = format!("{ledger}\n");
    format!("{line}{}\n", Digest::of(line.as_bytes()))
}

impl Store {
    fn channel_path(&self, key: Digest) -> PathBuf {
        self.dir.join(format!("{CHANNELS}/{key}"))
    }

    pub(super) fn ledger_path(&self, digest: Digest) -> PathBuf {
        self.dir.join(format!("{LEDGERS}/{digest}"))
    }

    pub fn channel_keys(&self) -> Result<Vec<Digest>> {
        Ok(list(&self.dir.join(CHANNELS))?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// When a channel file was last replaced, as far as their folder's time shows.
    pub fn channels_changed(&self) -> Option<std::time::SystemTime> {
        std::fs::metadata(self.dir.join(CHANNELS)).and_then(|folder| folder.modified()).ok()
    }

    fn damaged_channel(&self, key: Digest, what: impl Into<Error>) -> Error {
        damaged(&self.channel_path(key), what).hint(
            "restore the store from a backup, or remove that file and import the channel's newest release again; \
             removing it forgets the channel's rollback guard",
        )
    }

    /// The digest of a channel's ledger. It changes whenever anything about the channel does.
    pub fn ledger_digest(&self, key: Digest) -> Result<Option<Digest>> {
        let Some(bytes) = read_capped(&self.channel_path(key), POINTER_BYTES)? else { return Ok(None) };
        let digest = bytes.get(..64).and_then(|hex| str::from_utf8(hex).ok()?.parse().ok());
        match digest.filter(|digest| pointer(*digest).as_bytes() == bytes) {
            None => Err(self.damaged_channel(key, Error::failed("the channel file is damaged"))),
            digest => Ok(digest),
        }
    }

    /// A channel's ledger, with its digest.
    pub fn ledger_by_key(&self, key: Digest) -> Result<Option<(Digest, Ledger)>> {
        let mut tried = None;
        while let Some(digest) = self.ledger_digest(key)? {
            let bytes = read_capped(&self.ledger_path(digest), Ledger::MAX_BYTES)?;
            if let Some(bytes) = bytes.filter(|bytes| Digest::of(bytes) == digest) {
                let ledger = Ledger::decode(&bytes).map_err(|cause| self.damaged_channel(key, cause))?;
                if Ledger::key(ledger.channel()) == key {
                    return Ok(Some((digest, ledger)));
                }
            }
            // A writer may have replaced the ledger between the two reads.
            if tried.replace(digest) == Some(digest) {
                return Err(self.damaged_channel(key, Error::failed("the channel's ledger is missing or damaged")));
            }
        }
        Ok(None)
    }

    /// A channel's ledger; an empty one if the channel is new.
    pub fn ledger(&self, channel: &Channel) -> Result<Ledger> {
        Ok(self.ledger_by_key(Ledger::key(channel))?.map_or_else(|| Ledger::new(channel.clone()), |(_, ledger)| ledger))
    }

    /// Every ledger, in order of name.
    pub fn ledgers(&self) -> Result<Vec<Ledger>> {
        let mut ledgers = Vec::new();
        for key in self.channel_keys()? {
            ledgers.extend(self.ledger_by_key(key)?.map(|(_, ledger)| ledger));
        }
        ledgers.sort_by(|a, b| a.channel().cmp(b.channel()));
        Ok(ledgers)
    }

    /// The complete release that a reference names. A bare channel means its active release,
    /// or in the builder's store, where nothing is active, its newest.
    pub fn kept_release(&self, reference: &Reference) -> Result<Entry> {
        let ledger = self.ledger(&reference.channel)?;
        let entry = match reference.sequence {
            Some(sequence) => ledger.get(sequence),
            None if self.marker == super::Marker::Builder => ledger.in_state(State::Kept).next_back(),
            None => ledger.active(),
        };
        let problem = match entry.map(|entry| (entry, entry.state)) {
            Some((entry, State::Kept)) => return Ok(entry.clone()),
            Some((_, State::Waiting)) => "is not complete",
            Some((_, State::Forgotten)) => "was forgotten",
            None => "is not a release",
        };
        let kept: Vec<_> = ledger.in_state(State::Kept).rev().take(10).map(|e| e.release.name().to_string()).collect();
        let error = Error::bad_input(format!("{reference} {problem} in {}", self.dir.display()));
        Err(match kept.as_slice() {
            [] => error.hint("that channel has no complete release here; check its name, and `--store`"),
            _ => error.hint(format_args!("the newest complete releases are {}", kept.join(", "))),
        })
    }
}

impl Writer {
    /// Replaces a channel's ledger, once everything that it may refer to is on disk.
    pub fn save_ledger(&self, ledger: &Ledger) -> Result<()> {
        let key = Ledger::key(ledger.channel());
        let bytes = ledger.encode()?;
        let digest = Digest::of(&bytes);
        let previous = self.ledger_digest(key)?;
        self.sync()?;
        if previous == Some(digest) {
            return Ok(());
        }
        self.write_file(&self.ledger_path(digest), &bytes)?;
        self.write_file(&self.channel_path(key), pointer(digest).as_bytes())?;
        previous.map_or(Ok(()), |previous| remove(&self.ledger_path(previous)))
    }
}
