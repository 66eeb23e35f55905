//! What a depot does with a bundle. `import` and `verify` both run this one state machine.
//!
//! [`Depot`] makes the decisions, and hands their results to its [`Effects`]. For `import` those are the store's
//! writer (`writing`). For `verify` they are a [`DryRun`], which writes nothing.

mod dry_run;
mod effects;
mod writing;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

pub use dry_run::DryRun;
use effects::Effects;

use crate::bundle::inputs;
use crate::console::{self, Result};
use crate::format::{Channel, Digest, Label, Release, ReleaseName, Sequence, Time};
use crate::store::{Channels, DamagedChannel};
use crate::trust::{Chain, Chains, Entry, Exceptions, Ledger, TrustError, VerifiedRelease};

/// A release may be dated this far ahead before the operator is warned about the clocks.
pub const CLOCK_SLACK: Duration = Duration::from_secs(3600);

/// A depot's trust state during one command: the root chains, and each channel's ledger.
///
/// Three things change it. [`Self::trust`] moves to a newer root, [`Self::read_bundle`] records a release as waiting,
/// and [`Self::complete`] keeps and activates the waiting releases that have all their blobs. A change that could
/// make something be served goes to the effects first, and is made here only if they succeed.
pub struct Depot<E> {
    pub effects: E,
    pub now: Time,
    pub exceptions: Exceptions,
    /// The releases that have become active during this command, at most one for each channel.
    pub activated: Vec<ReleaseName>,
    /// The releases that a new root has dropped during this command.
    pub dropped: Vec<ReleaseName>,
    /// The last chain that this command has moved on to.
    pub new_root: Option<Chain>,
    chains: Chains,
    /// Each has been revalidated against `chains`.
    ledgers: BTreeMap<Channel, Ledger>,
    damaged: BTreeMap<Digest, DamagedChannel>,
    /// Set while a ledger needs a root that its chain lacks.
    root_lost: Option<TrustError>,
    /// Whether a sound bundle has been read since waiting releases were last checked. Without one they are not
    /// checked, so a forged or damaged file never changes what is served.
    completion_due: bool,
    /// Each channel's oldest release among the bundles read. An overtaken release is checked only if a bundle at least
    /// as old as it has come, since a newer one is unlikely to have its blobs.
    oldest_read: BTreeMap<Channel, Sequence>,
}

/// A release whose bundle was read to its end and not refused.
pub struct Received<Taken> {
    pub verified: VerifiedRelease,
    pub label: Label,
    pub verdict: Verdict,
    /// The channel's active release before this bundle.
    pub was_active: Option<ReleaseName>,
    pub taken: Taken,
}

/// What the channel's ledger made of a release.
pub enum Verdict {
    /// Recorded for the first time.
    New,
    /// Recorded before.
    Known,
    /// Not recorded, for this reason. Only blobs that other releases lack were taken from its bundle.
    Salvaged(TrustError),
}

impl<E: Effects> Depot<E> {
    fn new(effects: E, chains: Chains, channels: Channels, now: Time) -> Self {
        let mut depot = Self {
            effects,
            now,
            exceptions: Exceptions::default(),
            activated: Vec::new(),
            dropped: Vec::new(),
            new_root: None,
            chains,
            ledgers: channels.sound.into_iter().map(|ledger| (ledger.channel().clone(), ledger)).collect(),
            damaged: channels.damaged.into_iter().map(|damaged| (damaged.key, damaged)).collect(),
            root_lost: None,
            completion_due: false,
            oldest_read: BTreeMap::new(),
        };
        // A run may have been killed between storing a root and acting on it.
        depot.revalidate_ledgers();
        depot
    }

    pub fn chains(&self) -> &Chains {
        &self.chains
    }

    /// The ledgers of the channels that are not damaged.
    pub fn ledgers(&self) -> &BTreeMap<Channel, Ledger> {
        &self.ledgers
    }

    /// A channel's ledger; an empty one if the channel is new. For a damaged one, what [`Self::mend`] would give it.
    pub fn ledger(&self, channel: &Channel) -> Result<Ledger> {
        let mut ledger = match self.damaged.get(&Ledger::key(channel)) {
            Some(damaged) => damaged.replacement(channel, self.exceptions.revive)?,
            None => self.ledgers.get(channel).cloned().unwrap_or_else(|| Ledger::new(channel.clone())),
        };
        self.ensure_no_root_is_lost()?;
        self.chains.revalidate(&mut ledger)?;
        Ok(ledger)
    }

    /// A lost root may have revoked a key, so no channel changes until a bundle has brought that root back.
    fn ensure_no_root_is_lost(&self) -> Result<()> {
        match &self.root_lost {
            Some(cause) => Err(cause.clone().into()),
            None => Ok(()),
        }
    }

    /// Gives a channel a sound ledger, if it is damaged.
    pub fn mend(&mut self, channel: &Channel) -> Result<()> {
        let key = Ledger::key(channel);
        let Some(damaged) = self.damaged.get(&key) else { return Ok(()) };
        self.ensure_no_root_is_lost()?;
        let ledger = damaged.replacement(channel, self.exceptions.revive)?;
        self.effects.mend_channel(damaged, &ledger)?;
        self.damaged.remove(&key);
        self.ledgers.insert(channel.clone(), ledger);
        self.revalidate_ledgers();
        Ok(())
    }

    /// Moves on to a chain that was verified against the trusted one. It fails only if the roots cannot be stored.
    pub fn trust(&mut self, chain: &Chain) -> Result<()> {
        if chain.version() <= self.chains.of_site(chain.site()).version() {
            return Ok(());
        }
        let chains = self.chains.with(chain);
        // Earlier bundles of this command are completed first, as they would have been by a command of their own.
        if let Err(error) = self.complete_unless_revoked_by(&chains) {
            console::warn(format_args!("{error}; the new root is stored all the same"));
            self.completion_due = true;
        }
        self.effects.store_chain(chain)?;
        (self.chains, self.new_root) = (chains, Some(chain.clone()));
        self.revalidate_ledgers();
        Ok(())
    }

    /// Drops the releases that the chain no longer accepts.
    fn revalidate_ledgers(&mut self) {
        self.root_lost = None;
        for ledger in self.ledgers.values_mut() {
            let was_active = ledger.active().map(|entry| entry.release.sequence);
            match self.chains.revalidate(ledger) {
                Ok(dropped) if dropped.is_empty() => {}
                Ok(dropped) => {
                    let root = self.chains.of_channel(ledger.channel()).version();
                    self.effects.record_dropped(ledger, &dropped, was_active, root);
                    self.dropped.extend(dropped);
                }
                Err(root_lost) if self.root_lost.is_none() => self.root_lost = Some(root_lost),
                Err(_) => {}
            }
        }
    }

    /// Reads one bundle, and gives its release, or `None` if it has only roots.
    ///
    /// New roots come into force even if the rest is refused. The release is recorded, as waiting, only after the
    /// whole file has proved sound.
    pub fn read_bundle(&mut self, path: &Path) -> Result<Option<Received<E::Taken>>> {
        let opened = inputs::open(path, E::JOB)?;
        let label = opened.label().clone();
        let roots = opened.verify_roots_by_site(|site| self.chains.of_site(site))?;
        self.trust(roots.chain())?;
        let Some((verified, indexes)) = roots.verify_release()? else {
            self.completion_due = true;
            return Ok(None);
        };
        let release = verified.release();
        self.chains.ensure_own_channel(release)?;
        self.warn_if_dated_ahead(release);

        let mut ledger = self.ledger(&release.channel)?;
        let was_active = ledger.active().map(|entry| entry.release.name());
        let (verdict, taken) = match ledger.admit(&verified, self.now, self.exceptions) {
            Ok(admission) => {
                let verdict = if ledger.state(release.sequence).is_some() { Verdict::Known } else { Verdict::New };
                let taken = self.effects.take_blobs(release, indexes, &label)?;
                self.mend(&release.channel)?;
                ledger.record(admission, &label.part);
                self.effects.store_ledger(&ledger)?;
                self.ledgers.insert(release.channel.clone(), ledger);
                self.note_read(release);
                (verdict, taken)
            }
            Err(conflict @ TrustError::Conflict { .. }) => return Err(conflict.into()),
            // The release does not count, but its bundle may have blobs that a kept or waiting release lacks.
            Err(why) => {
                console::verbose(format_args!("not recording the release: {why}"));
                let held = self.ledgers.values().flat_map(Ledger::held);
                let held: Vec<_> = held.map(|entry| entry.release.clone()).collect();
                let taken = self.effects.salvage_blobs(indexes.into_salvage(), &held)?;
                // Even if it had none: an interrupted run may have taken its blobs and not yet acted on them.
                self.note_read(release);
                if taken.is_none() && !matches!(why, TrustError::Forgotten { .. }) {
                    return Err(why.into());
                }
                (Verdict::Salvaged(why), taken.unwrap_or_default())
            }
        };
        Ok(Some(Received { verified, label, verdict, was_active, taken }))
    }

    fn warn_if_dated_ahead(&self, release: &Release) {
        let (name, created, now) = (release.name(), release.created, self.now);
        if created.since(now) > CLOCK_SLACK {
            console::warn(format_args!(
                "{name} was made at {created}, but the time here is {now}: one of the clocks is wrong"
            ));
        }
    }

    fn note_read(&mut self, release: &Release) {
        self.completion_due = true;
        let oldest = self.oldest_read.entry(release.channel.clone()).or_insert(release.sequence);
        *oldest = release.sequence.min(*oldest);
    }

    /// Has the next [`Self::complete`] check the waiting releases although no bundle has been read.
    pub fn request_completion(&mut self) {
        self.completion_due = true;
    }

    /// Keeps every waiting release that has all its blobs, and activates the highest of each channel.
    pub fn complete(&mut self) -> Result<()> {
        self.complete_unless_revoked_by(&self.chains.clone())
    }

    /// `chains` may be newer than those in force. What they revoke is left out, so that it is not served even briefly.
    fn complete_unless_revoked_by(&mut self, chains: &Chains) -> Result<()> {
        if !self.completion_due {
            return Ok(());
        }
        self.completion_due = false;
        let mut is_whole = self.effects.completeness_test();
        // A channel that fails must not hold the others back, so the first error is kept until the end.
        let mut outcome = Ok(());
        for channel in Vec::from_iter(self.ledgers.keys().cloned()) {
            match self.complete_channel(&channel, chains.of_channel(&channel), &mut is_whole) {
                Ok(None) => {}
                Ok(Some(Completed { ledger, activated })) => {
                    self.ledgers.insert(channel.clone(), ledger);
                    if let Some(release) = activated {
                        self.effects.record_activation(&release);
                        self.activated.retain(|earlier| earlier.channel != channel);
                        self.activated.push(release.name());
                    }
                }
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    /// Completes what it can of one channel, and stores the ledger. `None` if nothing changed.
    fn complete_channel(
        &self,
        channel: &Channel,
        chain: &Chain,
        is_whole: &mut impl FnMut(&Ledger, &Entry) -> Result<bool>,
    ) -> Result<Option<Completed>> {
        let Some(before) = self.ledgers.get(channel) else { return Ok(None) };
        let candidates = self.candidates(before, chain);
        if candidates.is_empty() {
            return Ok(None);
        }
        let mut ledger = self.ledger(channel)?;
        let mut activated = None;
        for entry in candidates {
            let name = entry.release.name();
            match is_whole(&ledger, entry) {
                Ok(true) => {
                    console::verbose(format_args!("{name} is complete"));
                    let became_active = ledger.complete(name.sequence, self.now);
                    if became_active {
                        activated = Some(entry.release.clone());
                    }
                }
                Ok(false) => console::verbose(format_args!("{name} is still waiting")),
                // A release whose pages turn out malformed must not block the ones after it.
                Err(error) => console::warn(format_args!("{name} cannot be completed: {error}")),
            }
        }
        if ledger == *before {
            return Ok(None);
        }
        self.effects.store_ledger(&ledger)?;
        Ok(Some(Completed { ledger, activated }))
    }

    /// The waiting releases that the bundles read may have completed, oldest first.
    fn candidates<'a>(&self, ledger: &'a Ledger, chain: &Chain) -> Vec<&'a Entry> {
        let (waiting, mut overtaken) = ledger.waiting();
        let oldest_read = self.oldest_read.get(ledger.channel());
        overtaken.retain(|entry| oldest_read.is_some_and(|oldest| *oldest <= entry.release.sequence));
        overtaken.into_iter().chain(waiting).filter(|entry| !entry.is_revoked(chain)).collect()
    }
}

/// A ledger in which some releases have become complete, and the highest of them that became active.
struct Completed {
    ledger: Ledger,
    activated: Option<Release>,
}
