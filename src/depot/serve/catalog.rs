//! Which snapshot each channel and release has, and what is blocked, kept current by polling the store.
//!
//! It fails closed. Each ledger is revalidated here against the newest stored root, so a revocation holds even if no
//! ledger could be rewritten. If a ledger cannot be read, its channel is not served. If a root chain or the
//! controls cannot, no channel is.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use super::entry::Entry;
use super::file_stamp::FileStamp;
use crate::console::{self, Error, Metrics, Result, units};
use crate::depot::recall::Blocklist;
use crate::format::{BlobRef, Channel, Digest, Reference, Sequence};
use crate::store::{Block, Controls, Store};
use crate::trust::{Chain, Chains, Ledger, State};

const POLL: Duration = Duration::from_millis(100);
/// A folder's modification time is coarse, and can be stale on a network file system. So every channel file is read
/// this often, even if that time has not changed.
const FULL_READ_EVERY: Duration = Duration::from_millis(800);
/// A network file system can show a short or missing file for a moment during a rename.
const GRACE: Duration = Duration::from_millis(500);
/// With no look at the store for so long, its disk is taken to hang.
const STALLED: Duration = Duration::from_secs(60);
const PERMISSIONS: &str = "if this user may not read some of the store, run `chmod -R a+rX` on it";

/// The server's map from a channel or release name to its snapshot.
///
/// Requests only read this map. A thread runs [`Catalog::watch`] to follow the store, which is how an import or a
/// revocation takes effect in a running server.
pub struct Catalog {
    store: Store,
    served: RwLock<Served>,
    poller: Mutex<Poller>,
}

/// The store is too damaged to tell what a reference means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Unavailable;

/// A release's number and snapshot.
pub type Found = (Sequence, BlobRef);

/// What requests see.
#[derive(Default)]
struct Served {
    channels: HashMap<Channel, Releases>,
    /// By the digest of their name.
    damaged: HashSet<Digest>,
    /// A root chain, the controls or the list of channels cannot be read.
    is_unreadable: bool,
    blocks: Blocklist,
    last_look: Option<Instant>,
}

struct Releases {
    active: Option<Found>,
    kept: BTreeMap<Sequence, BlobRef>,
}

/// What the last look at the store found.
#[derive(Default)]
struct Poller {
    controls: Controls,
    chains: Option<Chains>,
    channels: HashMap<Digest, ChannelState>,
}

enum ChannelState {
    Sound {
        name: Channel,
        ledger: Digest,
        stamp: Option<FileStamp>,
    },
    /// Its ledger has been unreadable since then. Its last good state is served until `GRACE` has passed.
    Failing {
        name: Channel,
        since: Instant,
    },
    Damaged,
}

fn stamp(path: &Path) -> Option<FileStamp> {
    std::fs::metadata(path).ok().as_ref().map(FileStamp::from)
}

impl Catalog {
    pub fn new(store: Store) -> Self {
        let catalog = Self { store, served: RwLock::default(), poller: Mutex::default() };
        catalog.refresh();
        catalog
    }

    fn served(&self) -> RwLockReadGuard<'_, Served> {
        self.served.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn served_mut(&self) -> RwLockWriteGuard<'_, Served> {
        self.served.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn poller(&self) -> MutexGuard<'_, Poller> {
        self.poller.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A bare channel means its active release.
    pub fn find(&self, reference: &Reference) -> Result<Option<Found>, Unavailable> {
        let served = self.served();
        if served.is_unreadable {
            return Err(Unavailable);
        }
        match (served.channels.get(&reference.channel), reference.sequence) {
            (Some(releases), None) => Ok(releases.active),
            (Some(releases), Some(sequence)) => Ok(releases.kept.get(&sequence).map(|snapshot| (sequence, *snapshot))),
            (None, _) if served.damaged.contains(&Ledger::key(&reference.channel)) => Err(Unavailable),
            (None, _) => Ok(None),
        }
    }

    pub fn block_of(&self, entry: &Entry) -> Option<Block> {
        self.served().blocks.find(entry.packages(), entry.files()).cloned()
    }

    /// Why this server should get no traffic. One damaged channel is no reason, since it serves the others.
    pub fn sickness(&self) -> Option<&'static str> {
        let served = self.served();
        if served.is_unreadable {
            return Some("the store cannot be read, so no channel is served; the server's log says why");
        }
        served.last_look.filter(|time| time.elapsed() > STALLED).map(|_| "the store's disk does not answer")
    }

    pub fn measure(&self, metrics: &mut Metrics) {
        metrics.one("serve_healthy", "Whether /healthz says so.", u8::from(self.sickness().is_none()));
        let served = self.served();
        metrics.one("serve_damaged_channels", "Channels that answer 503.", served.damaged.len());
        metrics.one("serve_blocks", "The blocks that are in force.", served.blocks.count());
        let active =
            served.channels.iter().map(|(name, all)| (name, all.active.map_or(0, |(sequence, _)| sequence.get())));
        metrics.by(
            "channel",
            "serve_active_sequence",
            "The release that is served, or 0.",
            BTreeMap::from_iter(active),
        );
    }

    pub fn active_channels(&self) -> BTreeSet<Channel> {
        let served = self.served();
        let active = served.channels.iter().filter(|(_, releases)| releases.active.is_some() && !served.is_unreadable);
        active.map(|(channel, _)| channel.clone()).collect()
    }

    pub fn watch(&self) {
        let (mut before, mut last_read) = (None, Instant::now());
        loop {
            std::thread::sleep(POLL);
            let sites = Vec::from_iter(self.poller().controls.teams.keys().copied().chain(self.store.expect_depot()));
            let roots = Vec::from_iter(sites.into_iter().map(|site| self.store.newest_stored_root(site).ok()));
            let now = Some((self.store.channels_changed(), stamp(&self.store.controls_path()), roots));
            let is_any_failing =
                self.poller().channels.values().any(|seen| matches!(seen, ChannelState::Failing { .. }));
            if now != before || is_any_failing || last_read.elapsed() >= FULL_READ_EVERY {
                before = now;
                last_read = Instant::now();
                self.refresh();
            }
        }
    }

    fn refresh(&self) {
        let mut poller = self.poller();
        // A failure is tried once more: a root, and a release that needs it, may both have come since the chain was
        // read.
        let mut outcome = self.refresh_all(&mut poller);
        if outcome.is_err() {
            outcome = self.refresh_all(&mut poller);
        }
        let was_unreadable = self.served().is_unreadable;
        self.served_mut().is_unreadable = outcome.is_err();
        self.served_mut().last_look = Some(Instant::now());
        match outcome {
            Err(error) if !was_unreadable => console::report(&error.context("no channel is served").hint(PERMISSIONS)),
            Ok(()) if was_unreadable => console::note("the store can be read again"),
            _ => {}
        }
    }

    /// A root that has been seen stays in force, even if its folder goes.
    fn newest_chain(&self, site: Digest, known: Option<&Chains>) -> Result<Chain> {
        let newest = self.store.newest_stored_root(site)?;
        let known = known.map(|chains| chains.of_site(site));
        if let Some(chain) = known.filter(|chain| chain.site() == site && chain.version() >= newest) {
            return Ok(chain.clone());
        }
        let chain = self.store.chain(site)?;
        if chain.version() < newest {
            return Err(Error::failed(format!("root {newest} in {} is damaged", self.store.dir().display()))
                .hint("copy its folder again from the keys' `trust` folder"));
        }
        console::verbose(format_args!("serving under root {}, fingerprint {}", chain.version(), chain.newest_digest()));
        Ok(chain)
    }

    /// Gives whether anything about who may sign has changed.
    fn refresh_controls(&self, poller: &mut Poller) -> Result<bool> {
        let (controls, known) = (self.store.controls()?, poller.chains.as_ref());
        if controls.blocks != poller.controls.blocks {
            let blocks = Blocklist::new(&controls.blocks)?;
            console::note(format_args!("{} in force", units::count(blocks.count(), "block")));
            self.served_mut().blocks = blocks;
            poller.controls.blocks.clone_from(&controls.blocks);
        }
        let chains = controls.chains(self.store.expect_depot()?, |site| self.newest_chain(site, known))?;
        let is_new = controls.teams != poller.controls.teams || known.is_none_or(|known| !known.has_roots_of(&chains));
        (poller.controls, poller.chains) = (controls, Some(chains));
        Ok(is_new)
    }

    fn refresh_all(&self, poller: &mut Poller) -> Result<()> {
        let mut keys = self.store.channel_keys()?;
        keys.extend(poller.channels.keys());
        let is_new_root = self.refresh_controls(poller)?;
        // Every channel must be revalidated against a new root, even after one has failed.
        let mut outcome = Ok(());
        for key in keys {
            let refreshed = self.refresh_key(poller, key, is_new_root);
            outcome = outcome.and(refreshed);
        }
        outcome
    }

    pub fn refresh_channel(&self, channel: &Channel) {
        let outcome = self.refresh_key(&mut self.poller(), Ledger::key(channel), false);
        if outcome.is_err() {
            self.refresh();
        }
    }

    fn is_unchanged(&self, key: Digest, seen: Option<&ChannelState>) -> bool {
        let Some(ChannelState::Sound { ledger, stamp, .. }) = seen else { return false };
        self.store.ledger_digest(key).is_ok_and(|now| now == Some(*ledger))
            && self::stamp(&self.store.ledger_path(*ledger)) == *stamp
    }

    /// Fails if the ledger needs a root that the chain lacks.
    fn refresh_key(&self, Poller { chains, channels, .. }: &mut Poller, key: Digest, is_new_root: bool) -> Result<()> {
        let Some(chains) = chains else { return Ok(()) };
        if !is_new_root && self.is_unchanged(key, channels.get(&key)) {
            return Ok(());
        }
        let seen = match self.store.stored_ledger(key) {
            Ok(Some((digest, mut ledger))) => {
                chains.revalidate(&mut ledger)?;
                self.publish(key, &ledger, channels.contains_key(&key));
                ChannelState::Sound {
                    name: ledger.channel().clone(),
                    ledger: digest,
                    stamp: stamp(&self.store.ledger_path(digest)),
                }
            }
            Ok(None) if !channels.contains_key(&key) => return Ok(()),
            Ok(None) => self.fail(key, channels.remove(&key), Error::failed("its file is gone"), is_new_root),
            Err(cause) => self.fail(key, channels.remove(&key), cause, is_new_root),
        };
        channels.insert(key, seen);
        Ok(())
    }

    /// The state of a channel whose ledger cannot be read. A new root may reject its last good state, so that ends the
    /// grace period at once.
    fn fail(&self, key: Digest, before: Option<ChannelState>, cause: Error, is_new_root: bool) -> ChannelState {
        let name = match before {
            Some(ChannelState::Damaged) => return ChannelState::Damaged,
            Some(ChannelState::Sound { name, .. }) if !is_new_root => {
                console::warn(format_args!("{name}: {cause}; its last good state is still served for a moment"));
                return ChannelState::Failing { name, since: Instant::now() };
            }
            Some(ChannelState::Failing { name, since }) if !is_new_root && since.elapsed() < GRACE => {
                return ChannelState::Failing { name, since };
            }
            Some(ChannelState::Sound { name, .. } | ChannelState::Failing { name, .. }) => Some(name),
            None => None,
        };
        let mut served = self.served_mut();
        served.damaged.insert(key);
        if let Some(name) = name {
            served.channels.remove(&name);
        }
        drop(served);
        let error = self.store.damaged_channel(key, cause).error;
        console::report(&error.detail("requests for it are answered with 503").hint(PERMISSIONS));
        ChannelState::Damaged
    }

    fn publish(&self, key: Digest, ledger: &Ledger, is_update: bool) {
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
        let mut served = self.served_mut();
        served.damaged.remove(&key);
        let before = served.channels.insert(ledger.channel().clone(), Releases { active, kept });
        drop(served);
        if is_update && before.and_then(|before| before.active) != active {
            let now = active.map_or("empty".into(), |(active, _)| format!("release {active}"));
            console::note(format_args!("{} is now {now}", ledger.channel()));
        }
    }
}
