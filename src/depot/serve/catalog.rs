//! Which snapshot each channel and release has, kept current by polling the store.
//!
//! It fails closed. Each ledger is judged here by the newest stored root, so a revocation holds even if no ledger
//! could be rewritten. What cannot be read is not served: one channel for its ledger, and all for the root chain.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use super::stamp::Stamp;
use crate::console::{self, Error, Result, units};
use crate::format::{BlobRef, Channel, Digest, Reference, Sequence};
use crate::store::Store;
use crate::trust::{Chain, Ledger, State};

const POLL: Duration = Duration::from_millis(100);
/// A folder's time is coarse, and on a network file system stale, so every channel file is read this often regardless.
const FULL_READ_EVERY: Duration = Duration::from_millis(800);
/// A network file system can show a short or missing file for a moment during a rename.
const GRACE: Duration = Duration::from_millis(500);
const PERMISSIONS: &str = "if this user may not read some of the store, run `chmod -R a+rX` on it";

pub struct Catalog {
    store: Store,
    shown: RwLock<Shown>,
    reader: Mutex<Reader>,
}

/// The store is too damaged to tell what a reference means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Unavailable;

/// A release's number and snapshot.
pub type Found = (Sequence, BlobRef);

/// What requests see.
#[derive(Default)]
struct Shown {
    channels: HashMap<Channel, Releases>,
    /// By the digest of their name.
    damaged: HashSet<Digest>,
    /// The root chain or the list of channels cannot be read.
    is_blind: bool,
}

struct Releases {
    active: Option<Found>,
    kept: BTreeMap<Sequence, BlobRef>,
}

/// What the last look at the store found.
#[derive(Default)]
struct Reader {
    chain: Option<Chain>,
    channels: HashMap<Digest, Seen>,
}

enum Seen {
    Sound {
        name: Channel,
        ledger: Digest,
        stamp: Option<Stamp>,
    },
    /// Its last good state is served until the grace is over.
    Doubtful {
        name: Channel,
        since: Instant,
    },
    Damaged,
}

impl Catalog {
    pub fn new(store: Store) -> Self {
        let catalog = Self { store, shown: RwLock::default(), reader: Mutex::default() };
        catalog.refresh();
        catalog
    }

    fn shown(&self) -> RwLockReadGuard<'_, Shown> {
        self.shown.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn shown_mut(&self) -> RwLockWriteGuard<'_, Shown> {
        self.shown.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn reader(&self) -> MutexGuard<'_, Reader> {
        self.reader.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A bare channel means its active release.
    pub fn find(&self, reference: &Reference) -> Result<Option<Found>, Unavailable> {
        let shown = self.shown();
        if shown.is_blind {
            return Err(Unavailable);
        }
        match (shown.channels.get(&reference.channel), reference.sequence) {
            (Some(releases), None) => Ok(releases.active),
            (Some(releases), Some(sequence)) => Ok(releases.kept.get(&sequence).map(|snapshot| (sequence, *snapshot))),
            (None, _) if shown.damaged.contains(&Ledger::key(&reference.channel)) => Err(Unavailable),
            (None, _) => Ok(None),
        }
    }

    pub fn active_channels(&self) -> BTreeSet<Channel> {
        let shown = self.shown();
        let active = shown.channels.iter().filter(|(_, releases)| releases.active.is_some() && !shown.is_blind);
        active.map(|(channel, _)| channel.clone()).collect()
    }

    pub fn watch(&self) {
        let (mut before, mut last_read) = (None, Instant::now());
        loop {
            std::thread::sleep(POLL);
            let now = Some((self.store.channels_changed(), self.store.newest_stored_root().ok()));
            let has_doubts = self.reader().channels.values().any(|seen| matches!(seen, Seen::Doubtful { .. }));
            if now != before || has_doubts || last_read.elapsed() >= FULL_READ_EVERY {
                (before, last_read) = (now, Instant::now());
                self.refresh();
            }
        }
    }

    fn refresh(&self) {
        let mut reader = self.reader();
        // A root and a release that needs it may both have come since the chain was read.
        let outcome = self.refresh_all(&mut reader).or_else(|_| self.refresh_all(&mut reader));
        let was_blind = std::mem::replace(&mut self.shown_mut().is_blind, outcome.is_err());
        match outcome {
            Err(error) if !was_blind => console::report(&error.context("no channel is served").hint(PERMISSIONS)),
            Ok(()) if was_blind => console::note("the store can be read again"),
            _ => {}
        }
    }

    fn refresh_all(&self, reader: &mut Reader) -> Result<()> {
        let mut keys = self.store.channel_keys()?;
        keys.extend(reader.channels.keys());
        // A root that has been seen stays in force, even if its folder goes.
        let newest = self.store.newest_stored_root()?;
        let is_new_root = reader.chain.as_ref().is_none_or(|chain| chain.version() < newest);
        if is_new_root {
            let chain = self.store.trusted_chain()?;
            if chain.version() < newest {
                return Err(Error::failed(format!("root {newest} in {} is damaged", self.store.dir().display()))
                    .hint("copy its folder again from the keys' `trust` folder"));
            }
            console::verbose(format_args!(
                "serving under root {}, fingerprint {}",
                chain.version(),
                chain.newest_digest()
            ));
            reader.chain = Some(chain);
        }
        // Every channel must meet a new root, even after one has failed.
        let outcomes: Vec<_> = keys.into_iter().map(|key| self.refresh_key(reader, key, is_new_root)).collect();
        outcomes.into_iter().collect()
    }

    pub fn refresh_channel(&self, channel: &Channel) {
        let outcome = self.refresh_key(&mut self.reader(), Ledger::key(channel), false);
        if outcome.is_err() {
            self.refresh();
        }
    }

    fn stamp(&self, ledger: Digest) -> Option<Stamp> {
        std::fs::metadata(self.store.ledger_path(ledger)).ok().as_ref().map(Stamp::from)
    }

    fn is_unchanged(&self, key: Digest, seen: Option<&Seen>) -> bool {
        let Some(Seen::Sound { ledger, stamp, .. }) = seen else { return false };
        self.store.ledger_digest(key).is_ok_and(|now| now == Some(*ledger)) && self.stamp(*ledger) == *stamp
    }

    /// Fails if the ledger needs a root that the chain lacks.
    fn refresh_key(&self, Reader { chain, channels }: &mut Reader, key: Digest, is_new_root: bool) -> Result<()> {
        let Some(chain) = chain else { return Ok(()) };
        if !is_new_root && self.is_unchanged(key, channels.get(&key)) {
            return Ok(());
        }
        let seen = match self.store.stored_ledger(key) {
            Ok(Some((digest, mut ledger))) => {
                ledger.revalidate(chain)?;
                self.show(key, &ledger, channels.contains_key(&key));
                Seen::Sound { name: ledger.channel().clone(), ledger: digest, stamp: self.stamp(digest) }
            }
            Ok(None) if !channels.contains_key(&key) => return Ok(()),
            Ok(None) => self.fail(key, channels.remove(&key), Error::failed("its file is gone"), is_new_root),
            Err(cause) => self.fail(key, channels.remove(&key), cause, is_new_root),
        };
        channels.insert(key, seen);
        Ok(())
    }

    /// A new root may disown the last good state, so it ends the grace.
    fn fail(&self, key: Digest, before: Option<Seen>, cause: Error, is_new_root: bool) -> Seen {
        let name = match before {
            Some(Seen::Damaged) => return Seen::Damaged,
            Some(Seen::Sound { name, .. }) if !is_new_root => {
                console::warn(format_args!("{name}: {cause}; its last good state is still served for a moment"));
                return Seen::Doubtful { name, since: Instant::now() };
            }
            Some(Seen::Doubtful { name, since }) if !is_new_root && since.elapsed() < GRACE => {
                return Seen::Doubtful { name, since };
            }
            Some(Seen::Sound { name, .. } | Seen::Doubtful { name, .. }) => Some(name),
            None => None,
        };
        let mut shown = self.shown_mut();
        shown.damaged.insert(key);
        if let Some(name) = name {
            shown.channels.remove(&name);
        }
        drop(shown);
        let error = self.store.damaged_channel(key, cause).error;
        console::report(&error.detail("requests for it are answered with 503").hint(PERMISSIONS));
        Seen::Damaged
    }

    fn show(&self, key: Digest, ledger: &Ledger, is_update: bool) {
        let active = ledger.active().map(|entry| (entry.release.sequence, entry.release.snapshot));
        let kept: BTreeMap<_, _> =
            ledger.in_state(State::Kept).map(|entry| (entry.release.sequence, entry.release.snapshot)).collect();
        let numbers: Vec<_> = kept.keys().map(|sequence| sequence.get()).collect();
        console::verbose(format_args!(
            "channel {}: {}; kept: {}",
            ledger.channel(),
            match active {
                Some((sequence, snapshot)) =>
                    format!("release {sequence} is active, with snapshot {}", snapshot.sha256),
                None => "no release is active".into(),
            },
            if numbers.is_empty() { "none".into() } else { units::ranges(&numbers) }
        ));
        let mut shown = self.shown_mut();
        shown.damaged.remove(&key);
        let before = shown.channels.insert(ledger.channel().clone(), Releases { active, kept });
        drop(shown);
        if is_update && before.and_then(|before| before.active) != active {
            let now = active.map_or("empty".into(), |(active, _)| format!("release {active}"));
            console::note(format_args!("{} is now {now}", ledger.channel()));
        }
    }
}
