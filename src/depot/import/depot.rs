//! A locked store with its trust state, and the three things that change it: a root, a bundle, and settling.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use crate::bundle::inputs;
use crate::bundle::intake::{self, Taken};
use crate::console::{self, Result};
use crate::format::{Channel, Release, ReleaseName, Time};
use crate::store::{Event, Store, Writer};
use crate::trust::{Chain, Ledger, State, TrustError};

/// Clocks that differ by less are not worth a word.
const CLOCK_SLACK: Duration = Duration::from_secs(3600);

pub struct Depot {
    pub writer: Writer,
    pub chain: Chain,
    pub now: Time,
    /// Whether a forgotten release may be kept again.
    pub revive: bool,
    pub activated: Vec<ReleaseName>,
    pub dropped: Vec<ReleaseName>,
    /// Whether a sound bundle has come since the last settling. A refusal alone never changes what is served.
    pub has_news: bool,
    /// As they are on disk.
    ledgers: BTreeMap<Channel, Ledger>,
}

impl Depot {
    pub fn open(store: &Store, now: Time) -> Result<Self> {
        let writer = store.lock()?;
        let mut ledgers = BTreeMap::new();
        for key in store.channel_keys()? {
            match store.ledger_by_key(key) {
                Ok(found) => ledgers.extend(found.map(|(_, ledger)| (ledger.channel().clone(), ledger))),
                // One damaged channel must not stop the others' updates.
                Err(error) => console::warn(format_args!("{error}; see `fsck`")),
            }
        }
        let mut depot = Self {
            chain: store.trusted_chain()?,
            writer,
            now,
            revive: false,
            activated: Vec::new(),
            dropped: Vec::new(),
            has_news: false,
            ledgers,
        };
        // A run may have been killed between storing a root and acting on it.
        depot.rejudge().map(|()| depot)
    }

    fn save(&mut self, ledger: Ledger) -> Result<()> {
        self.writer.save_ledger(&ledger)?;
        self.ledgers.insert(ledger.channel().clone(), ledger);
        Ok(())
    }

    /// Moves on to a chain that was verified against the trusted one.
    pub fn trust(&mut self, chain: &Chain) -> Result<()> {
        if chain.version() <= self.chain.version() {
            return Ok(());
        }
        // Bundles that came just before it count as they would have in a run of their own.
        self.settle_under(chain)?;
        self.writer.save_chain(chain)?;
        self.chain = chain.clone();
        self.writer.journal(&Event::Root { version: chain.version(), sha256: chain.newest_digest() });
        console::note(format_args!("root {} is now in force", chain.version()));
        self.rejudge()
    }

    fn rejudge(&mut self) -> Result<()> {
        let root = self.chain.version();
        for stored in
            self.ledgers.values_mut().filter(|ledger| ledger.entries().any(|entry| !entry.stands(&self.chain)))
        {
            let mut ledger = stored.clone();
            let dropped = ledger.rejudge(&self.chain);
            self.writer.save_shrinking_ledger(&ledger)?;
            for release in dropped.iter().map(Release::name) {
                console::warn(format_args!("{release} is dropped: root {root} does not accept its signatures"));
                self.writer.journal(&Event::Drop { release: release.clone(), root });
                self.dropped.push(release);
            }
            match ledger.active().map(|entry| &entry.release) {
                now if now == stored.active().map(|entry| &entry.release) => {}
                Some(release) => {
                    console::warn(format_args!("{} is active in its place", release.name()));
                    self.writer.journal(&Event::Activate {
                        release: release.name(),
                        snapshot: release.snapshot.sha256,
                        by_operator: false,
                    });
                }
                None => console::warn(format_args!(
                    "the channel {} serves nothing until a new release arrives",
                    ledger.channel()
                )),
            }
            *stored = ledger;
        }
        Ok(())
    }

    /// Reads one bundle. Its release is recorded, as waiting, only if the whole file was sound.
    pub fn take(&mut self, path: &Path) -> Result<(Option<ReleaseName>, Taken)> {
        self.read_bundle(path).inspect(|_| self.has_news = true)
    }

    fn read_bundle(&mut self, path: &Path) -> Result<(Option<ReleaseName>, Taken)> {
        let opened = inputs::open(path, "importing")?;
        let label = opened.label().clone();
        let roots = opened.verify_roots(&self.chain)?;
        self.trust(roots.chain())?;
        let Some((verified, indexes)) = roots.verify_release()? else { return Ok((None, Taken::default())) };
        let release = verified.release();
        if release.created.since(self.now) > CLOCK_SLACK {
            let (name, created, now) = (release.name(), release.created, self.now);
            console::warn(format_args!(
                "{name} was made at {created}, but the time here is {now}: one of the clocks is wrong"
            ));
        }
        let mut ledger = self.writer.ledger(&release.channel)?;
        let taken = match ledger.admit(&verified, self.now, self.revive) {
            Ok(admission) => {
                let taken = intake::take(&self.writer, indexes, label.bytes)?;
                ledger.record(admission, &label.part);
                self.save(ledger)?;
                taken
            }
            Err(conflict @ TrustError::Conflict { .. }) => return Err(conflict.into()),
            // It cannot count as a release, but its blobs may be what a held one lacks.
            Err(why) => {
                let held: Vec<_> =
                    self.ledgers.values().flat_map(Ledger::held).map(|entry| entry.release.clone()).collect();
                let taken = intake::salvage(&self.writer, indexes.into_donor(), &held)?;
                // An interrupted run may have taken its blobs and not yet acted on them.
                self.has_news = true;
                if taken.is_nothing() && !matches!(why, TrustError::Forgotten { .. }) {
                    return Err(why.into());
                }
                console::note(format_args!("{why}; only files that other releases lack are taken from it"));
                return Ok((None, taken));
            }
        };
        Ok((Some(release.name()), taken))
    }

    /// Keeps every waiting release that has all its blobs, and activates the highest.
    pub fn settle(&mut self) -> Result<()> {
        self.settle_under(&self.chain.clone())
    }

    /// Leaves out what `chain` has revoked, so that it is not served even for a moment.
    fn settle_under(&mut self, chain: &Chain) -> Result<()> {
        if !std::mem::take(&mut self.has_news) {
            return Ok(());
        }
        let unsettled = self.ledgers.values().filter(|ledger| ledger.in_state(State::Waiting).next().is_some());
        for mut ledger in unsettled.cloned().collect::<Vec<_>>() {
            let mut newly_active = None;
            let waiting = ledger.in_state(State::Waiting).filter(|entry| !entry.is_revoked(chain));
            for release in waiting.map(|entry| entry.release.clone()).collect::<Vec<_>>() {
                let complete = ledger.in_state(State::Kept).next_back().map(|entry| entry.release.snapshot);
                // A release whose pages turn out malformed must not block the ones after it.
                let gap = self.writer.gap(release.snapshot, complete);
                let gap = gap.inspect_err(|error| {
                    console::warn(format_args!("{} cannot be completed: {error}", release.name()))
                });
                if gap.is_ok_and(|gap| gap.is_closed()) && ledger.complete(release.sequence, self.now) {
                    newly_active = Some(release);
                }
            }
            if self.ledgers.get(ledger.channel()) != Some(&ledger) {
                self.save(ledger)?;
            }
            if let Some(release) = newly_active {
                self.writer.journal(&Event::Activate {
                    release: release.name(),
                    snapshot: release.snapshot.sha256,
                    by_operator: false,
                });
                self.activated.retain(|earlier| earlier.channel != release.channel);
                self.activated.push(release.name());
            }
        }
        Ok(())
    }
}
