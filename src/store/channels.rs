//! Channels: `channels/<SHA-256 of the name>` points at `ledgers/<hex>`.
//!
//! The pointer has a fixed length and a checksum, because a network file system can show a
//! short or missing file during a rename. One rename changes everything about a channel.
//!
//! A ledger on disk can be older than the newest root, because a root is stored first and rewriting the ledgers may
//! fail. So whatever decides what is served revalidates each ledger against the stored chain.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{CHANNELS, COPIES, DamagedChannel, LEDGERS, Marker, Store, Writer, list, list_if_any};
use crate::console::{Error, Result};
use crate::format::{Channel, Digest, Document, Reference};
use crate::os::file::{read_capped, remove};
use crate::trust::{Chains, Entry, Ledger, State};

/// Two lines: the ledger's digest, and the digest of the first line.
pub(super) const POINTER_BYTES: usize = 130;

/// Every channel of a store, in order of name.
#[derive(Default)]
pub struct Channels {
    pub sound: Vec<Ledger>,
    pub damaged: Vec<DamagedChannel>,
}

pub(super) fn pointer(ledger: Digest) -> String {
    let line = format!("{ledger}\n");
    format!("{line}{}\n", Digest::of(line.as_bytes()))
}

pub(super) fn parse_pointer(bytes: &[u8]) -> Option<Digest> {
    let digest = str::from_utf8(bytes.get(..64)?).ok()?.parse().ok()?;
    (pointer(digest).as_bytes() == bytes).then_some(digest)
}

impl Store {
    fn channel_path(&self, key: Digest) -> PathBuf {
        self.dir.join(format!("{CHANNELS}/{key}"))
    }

    pub fn ledger_path(&self, digest: Digest) -> PathBuf {
        self.dir.join(format!("{LEDGERS}/{digest}"))
    }

    /// The digest of each channel's name. A channel that has lost its file is still found by the copy of its ledger.
    pub fn channel_keys(&self) -> Result<BTreeSet<Digest>> {
        let copies = list_if_any(&self.dir.join(COPIES)).unwrap_or_default();
        Ok(list(&self.dir.join(CHANNELS))?.iter().chain(&copies).filter_map(|name| name.parse().ok()).collect())
    }

    /// When a channel file was last replaced, as far as their folder's time shows.
    pub fn channels_changed(&self) -> Option<std::time::SystemTime> {
        std::fs::metadata(self.dir.join(CHANNELS)).and_then(|folder| folder.modified()).ok()
    }

    /// The digest of a channel's ledger. It changes whenever anything about the channel does.
    pub fn ledger_digest(&self, key: Digest) -> Result<Option<Digest>> {
        let path = self.channel_path(key);
        let mut bytes = read_capped(&path, POINTER_BYTES as u64)?;
        if bytes.is_none() && self.copy_path(key).exists() {
            // A writer may have made both since the first look.
            bytes = Some(read_capped(&path, POINTER_BYTES as u64)?.unwrap_or_default());
        }
        let Some(bytes) = bytes else { return Ok(None) };
        parse_pointer(&bytes)
            .map(Some)
            .ok_or_else(|| Error::failed(format!("{} is missing or damaged", path.display())))
    }

    /// `None` if the ledger is absent or has other bytes.
    pub(super) fn ledger_bytes(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        Ok(read_capped(&self.ledger_path(digest), Ledger::MAX_BYTES)?.filter(|bytes| Digest::of(bytes) == digest))
    }

    /// A channel's ledger as it is on disk, with its digest.
    pub fn stored_ledger(&self, key: Digest) -> Result<Option<(Digest, Ledger)>> {
        let mut tried = None;
        while let Some(digest) = self.ledger_digest(key)? {
            let path = self.ledger_path(digest);
            if let Some(bytes) = self.ledger_bytes(digest)? {
                let ledger = Ledger::decode(&bytes).map_err(|cause| super::damaged(&path, cause))?;
                if Ledger::key(ledger.channel()) == key {
                    return Ok(Some((digest, ledger)));
                }
            }
            if tried == Some(digest) {
                return Err(Error::failed(format!("{} is missing or damaged", path.display())));
            }
            // A writer may have replaced the ledger between the two reads.
            tried = Some(digest);
        }
        Ok(None)
    }

    /// Every channel as it is on disk, not revalidated. One that cannot be read is listed as damaged.
    pub fn stored_channels(&self) -> Result<Channels> {
        let mut channels = Channels::default();
        for key in self.channel_keys()? {
            match self.stored_ledger(key) {
                Ok(found) => channels.sound.extend(found.map(|(_, ledger)| ledger)),
                Err(cause) => channels.damaged.push(self.damaged_channel(key, cause)),
            }
        }
        channels.sound.sort_by(|a, b| a.channel().cmp(b.channel()));
        channels.damaged.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(channels)
    }

    /// The chains that ledgers are revalidated against. A builder has none, since it holds releases that are not signed
    /// yet.
    fn validating_chains(&self) -> Result<Option<Chains>> {
        match self.marker {
            Marker::Builder => Ok(None),
            Marker::Depot { .. } => self.trusted_chains().map(Some),
        }
    }

    /// Every channel, without the releases that the stored chain rejects.
    pub fn channels(&self) -> Result<Channels> {
        let mut channels = self.stored_channels()?;
        if let Some(chains) = self.validating_chains()? {
            let copies = channels.damaged.iter_mut().filter_map(|damaged| damaged.copy.as_mut());
            for ledger in channels.sound.iter_mut().chain(copies) {
                chains.revalidate(ledger)?;
            }
        }
        Ok(channels)
    }

    /// A channel's ledger, without the releases that the stored chain rejects; an empty one if the channel is new.
    pub fn ledger(&self, channel: &Channel) -> Result<Ledger> {
        let key = Ledger::key(channel);
        let stored = self.stored_ledger(key).map_err(|cause| self.damaged_channel(key, cause).error)?;
        let mut ledger = stored.map_or_else(|| Ledger::new(channel.clone()), |(_, ledger)| ledger);
        if let Some(chains) = self.validating_chains()? {
            chains.revalidate(&mut ledger)?;
        }
        Ok(ledger)
    }

    /// The complete release that a reference names. A bare channel means its active release,
    /// or in the builder's store, where nothing is active, its newest.
    pub fn kept_release(&self, reference: &Reference) -> Result<Entry> {
        let ledger = self.ledger(&reference.channel)?;
        let entry = match reference.sequence {
            Some(sequence) => ledger.get(sequence),
            None if self.marker == Marker::Builder => ledger.in_state(State::Kept).next_back(),
            None => ledger.active(),
        };
        if let Some(entry) = entry.filter(|entry| entry.state == State::Kept) {
            return Ok(entry.clone());
        }
        let problem = match reference.sequence.and_then(|sequence| ledger.state(sequence)) {
            Some(State::Waiting) => "is not complete",
            Some(State::Forgotten) => "was forgotten",
            _ => "is not a release",
        };
        let kept: Vec<_> = ledger.in_state(State::Kept).rev().take(10).map(|e| e.release.name().to_string()).collect();
        let error = Error::bad_input(format!("{reference} {problem} in {}", self.dir.display()));
        Err(match kept.as_slice() {
            [] => error.hint("that channel has no complete release here; check its name, and `--store`"),
            _ => error.hint(format_args!("the newest complete releases are {}", kept.join(", "))),
        })
    }

    /// The same, or a builder's release of which it has every page and perhaps not every file.
    pub fn listed_release(&self, reference: &Reference) -> Result<Entry> {
        if self.marker != Marker::Builder {
            return self.kept_release(reference);
        }
        let ledger = self.ledger(&reference.channel)?;
        let has_pages = |entry: &&Entry| {
            self.snapshot(entry.release.snapshot)
                .is_ok_and(|snapshot| snapshot.pages.iter().all(|page| self.has_blob(page.blob)))
        };
        let meant =
            ledger.held().filter(|entry| reference.sequence.is_none_or(|sequence| sequence == entry.release.sequence));
        let newest = meant
            .filter(|entry| entry.state == State::Kept || has_pages(entry))
            .max_by_key(|entry| entry.release.sequence);
        newest.cloned().map_or_else(|| self.kept_release(reference), Ok)
    }
}

impl Writer {
    /// Replaces a channel's ledger, once everything that it may refer to is on disk.
    pub fn save_ledger(&self, ledger: &Ledger) -> Result<()> {
        let (key, bytes) = (Ledger::key(ledger.channel()), self.encode(ledger)?);
        // The reserve grows first, so that this ledger can later be replaced on a full disk.
        self.grow_reserve(bytes.len() as u64);
        self.replace_ledger(key, &bytes)
    }

    /// The same, for a change that adds no release, and so may draw on the reserve.
    pub fn save_shrinking_ledger(&self, ledger: &Ledger) -> Result<()> {
        let (key, bytes) = (Ledger::key(ledger.channel()), self.encode(ledger)?);
        self.with_reserve(|| self.replace_ledger(key, &bytes))
    }

    fn encode(&self, ledger: &Ledger) -> Result<Vec<u8>> {
        if self.marker == Marker::Builder || ledger.in_state(State::Forgotten).next().is_none() {
            return Ok(ledger.encode()?);
        }
        let mut compact = ledger.clone();
        compact.compact()?;
        Ok(compact.encode()?)
    }

    fn replace_ledger(&self, key: Digest, bytes: &[u8]) -> Result<()> {
        let digest = Digest::of(bytes);
        // What cannot be read is written anew, which is how a damaged channel is mended.
        let previous = self.ledger_digest(key).unwrap_or(None);
        self.sync()?;
        let replaced = previous.filter(|previous| *previous != digest);
        // A copy must never be older than its ledger, so it is removed first. It stays if the ledger is damaged, since
        // it is then all that the channel has.
        if replaced.is_some_and(|replaced| self.has_ledger(replaced)) {
            self.remove_copy(key)?;
        }
        if !self.has_ledger(digest) {
            self.write_file(&self.ledger_path(digest), bytes)?;
        }
        if previous != Some(digest) {
            self.write_file(&self.channel_path(key), pointer(digest).as_bytes())?;
        }
        if let Some(replaced) = replaced {
            remove(&self.ledger_path(replaced))?;
        }
        self.save_copy(key, bytes);
        Ok(())
    }

    fn has_ledger(&self, digest: Digest) -> bool {
        matches!(self.ledger_bytes(digest), Ok(Some(_)))
    }
}
