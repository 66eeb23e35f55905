//! Which snapshot each channel and release has, kept current by polling the store.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use crate::console::{self, Error, Result};
use crate::format::{BlobRef, Channel, Digest, Reference, Sequence};
use crate::store::Store;
use crate::trust::{Ledger, State};

const POLL: Duration = Duration::from_millis(100);
/// A folder's time is coarse, and on a network file system stale, so every channel file is read this often regardless.
const FULL_READ_EVERY: Duration = Duration::from_millis(800);

pub struct Catalog {
    store: Store,
    channels: RwLock<HashMap<Channel, Releases>>,
    /// By channel file: the ledger last read from it, or the fault last reported of it.
    read: Mutex<HashMap<Digest, Result<Digest, String>>>,
}

struct Releases {
    active: Option<(Sequence, BlobRef)>,
    kept: BTreeMap<Sequence, BlobRef>,
}

impl Catalog {
    pub fn new(store: Store) -> Self {
        let catalog = Self { store, channels: RwLock::default(), read: Mutex::default() };
        catalog.refresh();
        catalog
    }

    /// A release's number and snapshot. A bare channel means its active release.
    pub fn find(&self, reference: &Reference) -> Option<(Sequence, BlobRef)> {
        let channels = self.channels.read().unwrap_or_else(PoisonError::into_inner);
        let releases = channels.get(&reference.channel)?;
        reference.sequence.map_or(releases.active, |sequence| Some((sequence, *releases.kept.get(&sequence)?)))
    }

    pub fn active_channels(&self) -> BTreeSet<Channel> {
        let channels = self.channels.read().unwrap_or_else(PoisonError::into_inner);
        channels.iter().filter(|(_, releases)| releases.active.is_some()).map(|(channel, _)| channel.clone()).collect()
    }

    pub fn watch(&self) {
        let (mut changed, mut last_read) = (None, Instant::now());
        loop {
            std::thread::sleep(POLL);
            let now = self.store.channels_changed();
            if now != changed || last_read.elapsed() >= FULL_READ_EVERY {
                (changed, last_read) = (now, Instant::now());
                self.refresh();
            }
        }
    }

    /// A channel whose file is missing or damaged keeps its last good state.
    fn refresh(&self) {
        self.store.channel_keys().unwrap_or_default().into_iter().for_each(|key| self.refresh_key(key));
    }

    pub fn refresh_channel(&self, channel: &Channel) {
        self.refresh_key(Ledger::key(channel));
    }

    fn refresh_key(&self, key: Digest) {
        let mut read = self.read.lock().unwrap_or_else(PoisonError::into_inner);
        let last = read.get(&key).and_then(|last| last.as_ref().ok()).copied();
        let changed = self
            .store
            .ledger_digest(key)
            .and_then(|now| if now == last { Ok(None) } else { self.store.ledger_by_key(key) });
        match changed.map_err(|error: Error| error.to_string()) {
            Ok(None) => {}
            Ok(Some((digest, ledger))) => {
                let is_update = read.insert(key, Ok(digest)).is_some();
                self.replace(&ledger, is_update);
            }
            Err(fault) if read.get(&key).is_some_and(|last| last.as_ref() == Err(&fault)) => {}
            Err(fault) => {
                console::warn(format_args!("{fault}; its last good state is still served"));
                read.insert(key, Err(fault));
            }
        }
    }

    fn replace(&self, ledger: &Ledger, is_update: bool) {
        let active = ledger.active().map(|entry| (entry.release.sequence, entry.release.snapshot));
        let kept = ledger.in_state(State::Kept).map(|entry| (entry.release.sequence, entry.release.snapshot)).collect();
        let before = self
            .channels
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(ledger.channel().clone(), Releases { active, kept });
        if is_update && before.and_then(|before| before.active) != active {
            console::note(format_args!(
                "{} is now {}",
                ledger.channel(),
                active.map_or("empty".into(), |(active, _)| format!("release {active}"))
            ));
        }
    }
}
