//! A channel's ledger: every release that it has known, and which one is active.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::forgotten::{Forgotten, History};
use super::{Chain, Entry, State, TrustError, VerifiedRelease};
use crate::format::{Channel, Digest, Document, FormatError, Part, Release, ReleaseName, Sequence, Time, ensure};

/// One channel's record of releases: which are waiting, kept or forgotten, and which is active.
///
/// The chain says who may sign. The ledger says whether a well-signed release may count here and now, and so it is what
/// refuses a rollback, a replay, an expired release, or two releases with one sequence. A depot passes each release
/// through [`Ledger::admit`], [`Ledger::record`] and, once it has every blob, [`Ledger::complete`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ledger {
    channel: Channel,
    /// The site of the team whose releases these are. Without one, they are of the store's own site.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    team: Option<Digest>,
    /// Only the operator activates a release.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub on_hold: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    active: Option<Sequence>,
    /// The operator took the channel out of service.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    withdrawn: bool,
    /// When the operator retired the channel. An unseen release that was made earlier is refused, whatever its
    /// sequence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retired: Option<Time>,
    releases: BTreeMap<Sequence, Entry>,
    #[serde(default, skip_serializing_if = "Forgotten::is_empty")]
    forgotten: Forgotten,
}

/// Refusals that the operator has lifted. Anybody can replay a bundle, so none is lifted by default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exceptions {
    /// A forgotten release, or one from before its channel was retired, may be kept.
    pub revive: bool,
    /// An unseen release below the rollback guard may be kept, though it does not become active.
    pub keep_late: bool,
}

/// Proof that [`Ledger::admit`] accepted a release. [`Ledger::record`] needs one, so a depot cannot skip the check.
pub struct Admission<'a> {
    verified: &'a VerifiedRelease,
    is_late: bool,
}

fn digest_of(release: &Release) -> Result<Digest, FormatError> {
    Ok(Digest::of(&release.encode()?))
}

impl Ledger {
    pub fn new(channel: Channel) -> Self {
        Self {
            channel,
            team: None,
            on_hold: false,
            active: None,
            withdrawn: false,
            retired: None,
            releases: BTreeMap::new(),
            forgotten: Forgotten::default(),
        }
    }

    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// In order of sequence.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.releases.values()
    }

    pub fn in_state(&self, state: State) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries().filter(move |entry| entry.state == state)
    }

    /// The kept and the waiting releases: those whose blobs the store must hold on to.
    pub fn held(&self) -> impl Iterator<Item = &Entry> {
        self.entries().filter(|entry| entry.state != State::Forgotten)
    }

    /// The waiting releases that become active once they are whole, and those that a newer one has overtaken.
    pub fn waiting(&self) -> (Vec<&Entry>, Vec<&Entry>) {
        let guard = self.guard();
        self.in_state(State::Waiting).partition(|entry| entry.may_advance(guard))
    }

    /// Whether a waiting release can no longer become active by itself.
    pub fn is_overtaken(&self, entry: &Entry) -> bool {
        !entry.may_advance(self.guard())
    }

    pub fn get(&self, sequence: Sequence) -> Option<&Entry> {
        self.releases.get(&sequence)
    }

    /// `None` for a sequence that the channel has never known.
    pub fn state(&self, sequence: Sequence) -> Option<State> {
        self.get(sequence).map(|entry| entry.state).or(self.forgotten.get(sequence).map(|_| State::Forgotten))
    }

    pub fn active(&self) -> Option<&Entry> {
        self.get(self.active?)
    }

    /// Whether the operator has taken the channel out of service, and given up all its releases.
    pub fn is_retired(&self) -> bool {
        self.withdrawn && self.held().next().is_none()
    }

    /// The rollback guard: the highest sequence that was ever active.
    pub fn guard(&self) -> Option<Sequence> {
        let highest = self.entries().rfind(|entry| entry.activated).map(|entry| entry.release.sequence);
        highest.max(self.forgotten.highest(|history| history.activated))
    }

    pub fn next_sequence(&self) -> u64 {
        let highest = self.releases.keys().next_back().copied().max(self.forgotten.highest(|_| true));
        highest.map_or(1, |highest| highest.get() + 1)
    }

    /// The state of this release, if it is known. Fails if a different release has its sequence.
    pub fn known(&self, release: &Release) -> Result<Option<State>, TrustError> {
        let is_conflict = match (self.get(release.sequence), self.forgotten.get(release.sequence)) {
            (Some(entry), _) => entry.release != *release,
            (None, Some((digest, _))) => digest != digest_of(release)?,
            (None, None) => false,
        };
        if is_conflict {
            return Err(TrustError::Conflict { release: release.name(), next: self.next_sequence() });
        }
        Ok(self.state(release.sequence))
    }

    /// Whether a known release was once active here. Only such a release may be admitted under an older root.
    fn was_active(&self, verified: &VerifiedRelease) -> bool {
        let sequence = verified.release().sequence;
        match self.forgotten.get(sequence) {
            // Its signatures were not kept, so the bundle must bring them again, from the same keys. Otherwise a stolen
            // key could stand in for them.
            Some((_, History { signers, root, activated, .. })) => {
                let mut signatures = verified.signed().signatures.iter();
                *activated && verified.root() >= *root && signatures.all(|one| signers.contains(&one.signer()))
            }
            None => self.get(sequence).is_some_and(|entry| entry.activated),
        }
    }

    /// Decides whether a release may be recorded. It changes nothing.
    pub fn admit<'a>(
        &self,
        verified: &'a VerifiedRelease,
        now: Time,
        exceptions: Exceptions,
    ) -> Result<Admission<'a>, TrustError> {
        let release = verified.release();
        let known = self.known(release)?;
        if known == Some(State::Kept) {
            return Ok(Admission { verified, is_late: false });
        }
        if known == Some(State::Forgotten) && !exceptions.revive {
            return Err(TrustError::Forgotten { release: release.name() });
        }
        if let Some(why) = verified.rejection_by_newest_root()
            && !self.was_active(verified)
        {
            return Err(why.clone());
        }
        let below_guard = self.guard().filter(|guard| known.is_none() && release.sequence < *guard);
        if let Some(guard) = below_guard
            && !exceptions.keep_late
        {
            return Err(TrustError::Rollback { release: release.name(), guard });
        }
        if let Some(retired) = self.retired.filter(|retired| known.is_none() && release.created < *retired)
            && !exceptions.revive
        {
            return Err(TrustError::Retired { release: release.name(), retired });
        }
        match release.expired(now) {
            Some(expiry) => Err(TrustError::Expired { release: release.name(), expiry, now }),
            None => Ok(Admission { verified, is_late: below_guard.is_some() }),
        }
    }

    /// Records an admitted release as waiting, unless it is already kept.
    pub fn record(&mut self, Admission { verified, is_late }: Admission<'_>, part: &Part) {
        let revived = self.forgotten.remove(verified.release().sequence);
        let entry = self.entry_for(verified.release(), verified.root());
        entry.late |= is_late;
        // Signatures that count only under an older root are not added: they could be from a removed key that was
        // stolen.
        if verified.rejection_by_newest_root().is_none() || revived.is_some() {
            entry.add_signatures(verified.signed().signatures.iter().cloned());
        }
        if let Some(History { root, activated, late, .. }) = revived {
            entry.root = root;
            entry.activated = activated;
            entry.late = late;
        }
        if entry.state == State::Forgotten {
            entry.state = State::Waiting;
        }
        entry.note_part(part);
    }

    fn entry_for(&mut self, release: &Release, root: u32) -> &mut Entry {
        self.releases.entry(release.sequence).or_insert_with(|| Entry::waiting(release, root))
    }

    /// Records a release in the builder's own store, where signatures may come later.
    #[cfg(feature = "builder")]
    pub fn record_built(&mut self, release: &Release, root: u32, state: State) -> Result<&mut Entry, TrustError> {
        self.known(release)?;
        let entry = self.entry_for(release, root);
        entry.state = state;
        Ok(entry)
    }

    /// Notes that a waiting release has all its blobs. Returns whether that made it active.
    pub fn complete(&mut self, sequence: Sequence, now: Time) -> bool {
        let guard = self.guard();
        let Some(entry) = self.releases.get_mut(&sequence) else { return false };
        if entry.state != State::Waiting || entry.release.expired(now).is_some() {
            return false;
        }
        entry.state = State::Kept;
        if entry.may_advance(guard) && !self.on_hold { self.activate(sequence) } else { false }
    }

    /// The release that would be active by now, but for the hold.
    pub fn held_back(&self, now: Time) -> Option<&Release> {
        let guard = self.guard();
        let is_due = |entry: &&Entry| self.on_hold && entry.may_advance(guard) && entry.release.expired(now).is_none();
        self.in_state(State::Kept).rfind(is_due).map(|entry| &entry.release)
    }

    /// A channel that changes hands starts anew, so that no sequence of its earlier owner's can lock the new one out.
    /// Gives the releases that this drops.
    pub(super) fn give_to(&mut self, team: Option<Digest>) -> Vec<ReleaseName> {
        if self.team == team {
            return Vec::new();
        }
        let dropped = self.held().map(|entry| entry.release.name()).collect();
        *self = Self { team, on_hold: self.on_hold, ..Self::new(self.channel.clone()) };
        dropped
    }

    /// Makes a kept release active. Returns false, and changes nothing, if it is not kept. This never lowers the guard.
    pub fn activate(&mut self, sequence: Sequence) -> bool {
        let Some(entry) = self.releases.get_mut(&sequence).filter(|entry| entry.state == State::Kept) else {
            return false;
        };
        entry.activated = true;
        entry.late = false;
        self.active = Some(sequence);
        self.withdrawn = false;
        self.retired = None;
        true
    }

    /// Takes the channel out of service until another release is activated. The guard stays.
    pub fn withdraw(&mut self) {
        self.active = None;
        self.withdrawn = true;
    }

    /// Withdraws the channel, forgets all its releases, and gives their names.
    pub fn retire(&mut self, now: Time) -> Vec<ReleaseName> {
        self.withdraw();
        self.retired = Some(now);
        let held: Vec<_> = self.held().map(|entry| entry.release.name()).collect();
        for release in &held {
            self.forget(release.sequence);
        }
        held
    }

    /// Stops holding a release, and returns whether it could: the active one cannot be forgotten.
    pub fn forget(&mut self, sequence: Sequence) -> bool {
        if self.active == Some(sequence) {
            return false;
        }
        if let Some(entry) = self.releases.get_mut(&sequence) {
            entry.state = State::Forgotten;
            entry.packs.clear();
        }
        true
    }

    /// Reduces each forgotten release to its digest and history. The builder does not call this, since it may pack one
    /// again.
    pub fn compact(&mut self) -> Result<(), FormatError> {
        for (sequence, entry) in self.releases.extract_if(.., |_, entry| entry.state == State::Forgotten) {
            self.forgotten.insert(sequence, digest_of(&entry.release)?, entry.history());
        }
        Ok(())
    }

    /// Fails if this ledger has seen a root that the chain lacks. Revalidating against such a chain would drop the
    /// newest releases, and so roll the channel back.
    fn check_roots(&self, chain: &Chain) -> Result<(), TrustError> {
        let needed = self.entries().map(|entry| entry.root).chain(self.forgotten.newest_root()).max().unwrap_or(0);
        if needed > chain.version() {
            return Err(TrustError::RootLost { channel: self.channel.clone(), needed, stored: chain.version() });
        }
        Ok(())
    }

    /// Drops the releases that a chain no longer accepts, as if they had never come, and gives their names. If the
    /// active release is among them, the highest kept one that is not late becomes active, except under a hold.
    pub fn revalidate(&mut self, chain: &Chain) -> Result<Vec<ReleaseName>, TrustError> {
        self.check_roots(chain)?;
        let mut dropped = self.forgotten.drop_rejected(chain);
        dropped.extend(
            self.releases.extract_if(.., |_, entry| !entry.is_accepted_by(chain)).map(|(sequence, _)| sequence),
        );
        dropped.sort_unstable();
        if self.active.is_some() && self.active().is_none() {
            self.active = None;
            let fallback = self.in_state(State::Kept).rfind(|entry| !entry.late && !self.on_hold);
            let fallback = fallback.map(|entry| entry.release.sequence);
            if let Some(sequence) = fallback {
                self.activate(sequence);
            }
        }
        Ok(dropped.into_iter().map(|sequence| ReleaseName { channel: self.channel.clone(), sequence }).collect())
    }

    /// The name of the file that points at a channel's ledger.
    pub fn key(channel: &Channel) -> Digest {
        Digest::of(channel.as_str().as_bytes())
    }
}

impl Document for Ledger {
    const KIND: &'static str = "ledger";
    const MAX_BYTES: u64 = 1 << 30;
    /// Format 2 adds `team`, `on_hold`, `withdrawn`, `retired`, `forgotten` and an entry's `late`.
    const FORMAT: u64 = 2;

    fn check(&self) -> Result<(), FormatError> {
        for (sequence, Entry { release, .. }) in &self.releases {
            ensure!(release.channel == self.channel && release.sequence == *sequence, "a ledger misfiles a release");
            ensure!(self.forgotten.get(*sequence).is_none(), "a ledger has a release twice");
        }
        ensure!(
            self.active.is_none() || self.active().is_some_and(|entry| entry.state == State::Kept && entry.activated),
            "a ledger's active release is not a kept one"
        );
        Ok(())
    }
}
