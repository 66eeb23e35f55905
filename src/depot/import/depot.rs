//! A locked store with its trust state, and what changes it: a root, a bundle, and completing the releases that wait.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use crate::bundle::inputs;
use crate::bundle::intake::{self, Taken};
use crate::console::{self, Result};
use crate::format::{Channel, Digest, Release, ReleaseName, Sequence, Time};
use crate::store::{DamagedChannel, Event, GapFinder, Store, Writer};
use crate::trust::{Chain, Exceptions, Ledger, State, TrustError};

/// Clocks that differ by less are not worth a word.
pub const CLOCK_SLACK: Duration = Duration::from_secs(3600);

pub struct Depot {
    pub writer: Writer,
    pub chain: Chain,
    pub now: Time,
    pub exceptions: Exceptions,
    pub activated: Vec<ReleaseName>,
    pub dropped: Vec<ReleaseName>,
    /// Whether a sound bundle has come since waiting releases were last looked at.
    /// A refusal alone never changes what is served.
    pub has_news: bool,
    /// Each channel's oldest release among those bundles. Only it, or an older one, is likely to complete a release
    /// that has been overtaken, so any other import spends nothing on those.
    oldest_news: BTreeMap<Channel, Sequence>,
    /// Judged by `chain`.
    ledgers: BTreeMap<Channel, Ledger>,
    damaged: BTreeMap<Digest, DamagedChannel>,
    root_lost: Option<TrustError>,
}

fn activation(release: &Release) -> Event {
    Event::Activate { release: release.name(), snapshot: release.snapshot.sha256, by_operator: false }
}

impl Depot {
    pub fn open(store: &Store, now: Time) -> Result<Self> {
        let writer = store.lock()?;
        let channels = store.stored_channels()?;
        let mut depot = Self {
            chain: store.trusted_chain()?,
            writer,
            now,
            exceptions: Exceptions::default(),
            activated: Vec::new(),
            dropped: Vec::new(),
            has_news: false,
            oldest_news: BTreeMap::new(),
            ledgers: channels.sound.into_iter().map(|ledger| (ledger.channel().clone(), ledger)).collect(),
            damaged: channels.damaged.into_iter().map(|damaged| (damaged.key, damaged)).collect(),
            root_lost: None,
        };
        // A run may have been killed between storing a root and acting on it.
        depot.rejudge();
        Ok(depot)
    }

    pub fn warn_of_damage(&self) {
        for damaged in self.damaged.values() {
            console::warn(format_args!("{}; `status` says how to mend it", damaged.error));
        }
    }

    /// A channel's ledger; an empty one if the channel is new. For a damaged one, what [`Self::mend`] would give it.
    pub fn ledger(&self, channel: &Channel) -> Result<Ledger> {
        let mut ledger = match self.damaged.get(&Ledger::key(channel)) {
            Some(damaged) => damaged.replacement(channel, self.exceptions.revive)?,
            None => self.ledgers.get(channel).cloned().unwrap_or_else(|| Ledger::new(channel.clone())),
        };
        self.check_roots()?;
        ledger.rejudge(&self.chain)?;
        Ok(ledger)
    }

    /// A root that is lost may have revoked a key, so no channel changes until a bundle has brought it back.
    fn check_roots(&self) -> Result<()> {
        self.root_lost.clone().map_or(Ok(()), |cause| Err(cause.into()))
    }

    /// Gives a channel a sound ledger, if it is damaged.
    pub fn mend(&mut self, channel: &Channel) -> Result<()> {
        let key = Ledger::key(channel);
        let Some(damaged) = self.damaged.get(&key) else { return Ok(()) };
        self.check_roots()?;
        let ledger = self.writer.mend(damaged, channel, self.exceptions.revive)?;
        self.damaged.remove(&key);
        self.ledgers.insert(channel.clone(), ledger);
        self.rejudge();
        Ok(())
    }

    fn save(&mut self, ledger: Ledger) -> Result<()> {
        self.writer.save_ledger(&ledger)?;
        self.ledgers.insert(ledger.channel().clone(), ledger);
        Ok(())
    }

    /// Moves on to a chain that was verified against the trusted one. Only storing its roots can fail this.
    pub fn trust(&mut self, chain: &Chain) -> Result<()> {
        if chain.version() <= self.chain.version() {
            return Ok(());
        }
        // Bundles that came just before it count as they would have in a run of their own.
        if let Err(error) = self.complete_under(chain) {
            console::warn(format_args!("{error}; the new root is stored all the same"));
            self.has_news = true;
        }
        self.writer.save_chain(chain)?;
        self.chain = chain.clone();
        self.writer.journal(&Event::Root { version: chain.version(), sha256: chain.newest_digest() });
        console::note(format_args!("root {} is now in force", chain.version()));
        self.rejudge();
        Ok(())
    }

    /// Every reader judges ledgers by the stored chain, so this only records what is already in force.
    fn rejudge(&mut self) {
        let root = self.chain.version();
        self.root_lost = self.ledgers.values().find_map(|ledger| ledger.check_roots(&self.chain).err());
        for ledger in self.ledgers.values_mut() {
            let was_active = ledger.active().map(|entry| entry.release.sequence);
            let dropped = ledger.rejudge(&self.chain).unwrap_or_default();
            if dropped.is_empty() {
                continue;
            }
            let mut events = Vec::new();
            for release in &dropped {
                console::warn(format_args!("{release} is dropped: root {root} does not accept its signatures"));
                events.push(Event::Drop { release: release.clone(), root });
            }
            match ledger.active().map(|entry| &entry.release) {
                active if active.map(|release| release.sequence) == was_active => {}
                Some(release) => {
                    console::warn(format_args!("{} is active in its place", release.name()));
                    events.push(activation(release));
                }
                None => console::warn(format_args!(
                    "the channel {} serves nothing until a new release arrives",
                    ledger.channel()
                )),
            }
            match self.writer.save_shrinking_ledger(ledger) {
                Ok(()) => self.writer.journal_all(&events),
                Err(error) => console::warn(format_args!("{error}; what root {root} drops is not served all the same")),
            }
            self.dropped.extend(dropped);
        }
    }

    /// Reads one bundle. Its release is recorded, as waiting, only if the whole file was sound.
    pub fn take(&mut self, path: &Path) -> Result<(Option<ReleaseName>, Taken)> {
        let opened = inputs::open(path, "importing")?;
        let label = opened.label().clone();
        let roots = opened.verify_roots(&self.chain)?;
        self.trust(roots.chain())?;
        let Some((verified, indexes)) = roots.verify_release()? else {
            self.has_news = true;
            return Ok((None, Taken::default()));
        };
        let release = verified.release();
        if release.created.since(self.now) > CLOCK_SLACK {
            let (name, created, now) = (release.name(), release.created, self.now);
            console::warn(format_args!(
                "{name} was made at {created}, but the time here is {now}: one of the clocks is wrong"
            ));
        }
        let mut ledger = self.ledger(&release.channel)?;
        match ledger.admit(&verified, self.now, self.exceptions) {
            Ok(admission) => {
                let taken = intake::take(&self.writer, indexes, label.bytes)?;
                self.mend(&release.channel)?;
                ledger.record(admission, &label.part);
                self.save(ledger)?;
                self.note_news(release);
                Ok((Some(release.name()), taken))
            }
            Err(conflict @ TrustError::Conflict { .. }) => Err(conflict.into()),
            // It cannot count as a release, but its blobs may be what a held one lacks.
            Err(why) => {
                let held: Vec<_> =
                    self.ledgers.values().flat_map(Ledger::held).map(|entry| entry.release.clone()).collect();
                let taken = intake::salvage(&self.writer, indexes.into_donor(), &held)?;
                // Even if it gave nothing: an interrupted run may have taken its blobs and not yet acted on them.
                self.note_news(release);
                if taken.is_nothing() && !matches!(why, TrustError::Forgotten { .. }) {
                    return Err(why.into());
                }
                console::note(format_args!("{why}; only files that other releases lack are taken from it"));
                Ok((None, taken))
            }
        }
    }

    fn note_news(&mut self, release: &Release) {
        self.has_news = true;
        let oldest = self.oldest_news.entry(release.channel.clone()).or_insert(release.sequence);
        *oldest = release.sequence.min(*oldest);
    }

    /// Keeps every waiting release that has all its blobs, and activates the highest.
    pub fn complete(&mut self) -> Result<()> {
        self.complete_under(&self.chain.clone())
    }

    /// Leaves out what `chain` has revoked, so that it is not served even for a moment.
    fn complete_under(&mut self, chain: &Chain) -> Result<()> {
        if !std::mem::take(&mut self.has_news) {
            return Ok(());
        }
        let store = Store::clone(&self.writer);
        let mut gaps = GapFinder::new(&store);
        let candidates: Vec<_> = self.ledgers.values().map(|ledger| self.candidates(ledger, chain)).collect();
        // A channel that cannot be saved must not hold the others back.
        let outcomes: Vec<_> = candidates.iter().map(|releases| self.complete_channel(releases, &mut gaps)).collect();
        outcomes.into_iter().collect()
    }

    /// The waiting releases that the news may have completed, oldest first.
    fn candidates(&self, ledger: &Ledger, chain: &Chain) -> Vec<Release> {
        let (waiting, mut overtaken) = ledger.waiting();
        let oldest_news = self.oldest_news.get(ledger.channel());
        overtaken.retain(|entry| oldest_news.is_some_and(|oldest| *oldest <= entry.release.sequence));
        let entries = overtaken.into_iter().chain(waiting).filter(|entry| !entry.is_revoked(chain));
        entries.map(|entry| entry.release.clone()).collect()
    }

    fn complete_channel(&mut self, candidates: &[Release], gaps: &mut GapFinder<'_>) -> Result<()> {
        let Some(first) = candidates.first() else { return Ok(()) };
        let mut ledger = self.ledger(&first.channel)?;
        let mut newly_active = None;
        for release in candidates {
            let kept = ledger.in_state(State::Kept).next_back().map(|entry| entry.release.snapshot);
            match gaps.is_whole(release.snapshot, kept) {
                Ok(true) => {
                    if ledger.complete(release.sequence, self.now) {
                        newly_active = Some(release);
                    }
                }
                Ok(false) => {}
                // A release whose pages turn out malformed must not block the ones after it.
                Err(error) => console::warn(format_args!("{} cannot be completed: {error}", release.name())),
            }
        }
        if self.ledgers.get(&first.channel) != Some(&ledger) {
            self.save(ledger)?;
        }
        if let Some(release) = newly_active {
            self.writer.journal(&activation(release));
            self.activated.retain(|earlier| earlier.channel != release.channel);
            self.activated.push(release.name());
        }
        Ok(())
    }
}
