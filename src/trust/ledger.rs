//! A channel's ledger: every release that it has known, and which one is active.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Chain, Signature, Signed, TrustError, VerifiedRelease};
use crate::format::{Channel, Digest, Document, FormatError, Part, PublicKey, Release, Sequence, Time, ensure};

/// Labels are unsigned, so a stream of invented pack ids must not grow the ledger.
const PACKS_REMEMBERED: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ledger {
    channel: Channel,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    active: Option<Sequence>,
    releases: BTreeMap<Sequence, Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// Canonical, so encoding it gives the bytes that were signed.
    pub release: Release,
    pub signatures: Vec<Signature>,
    /// The version of the root that accepted it.
    root: u32,
    pub state: State,
    /// Whether it was ever active, which is what raises the rollback guard.
    activated: bool,
    /// In a builder's store: it came from a bundle, so only its signatures speak for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restored: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packs: Vec<SeenPack>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Accepted, but incomplete or expired. Not served.
    Waiting,
    /// Complete, and served under its number.
    Kept,
    /// Only its identity is left.
    Forgotten,
}

/// What the labels of one pack have said.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SeenPack {
    /// The label of the part that came last.
    pub last: Part,
    pub parts: BTreeSet<u32>,
}

/// A release that [`Ledger::admit`] let in, and the only way to record one in a depot.
pub struct Admission<'a>(&'a VerifiedRelease);

impl Entry {
    pub fn signed(&self) -> Result<Signed, FormatError> {
        Ok(Signed { bytes: self.release.encode()?, signatures: self.signatures.clone() })
    }

    pub fn signers(&self) -> BTreeSet<PublicKey> {
        self.signatures.iter().map(Signature::signer).collect()
    }

    /// The releases that its labels named as bases.
    pub fn bases(&self) -> impl Iterator<Item = Sequence> {
        self.packs.iter().filter_map(|pack| pack.last.base)
    }

    pub fn add_signatures(&mut self, signatures: impl IntoIterator<Item = Signature>) {
        self.signatures.extend(signatures);
        self.signatures.sort_by_key(Signature::signer);
        self.signatures.dedup_by_key(|signature| signature.signer());
    }

    fn note_part(&mut self, part: &Part) {
        let same_pack = |seen: &SeenPack| Part { number: part.number, ..seen.last.clone() } == *part;
        let mut parts = self.packs.iter().position(same_pack).map(|at| self.packs.remove(at).parts).unwrap_or_default();
        parts.insert(part.number);
        self.packs.push(SeenPack { last: part.clone(), parts });
        self.packs.drain(..self.packs.len().saturating_sub(PACKS_REMEMBERED));
    }

    /// Whether it needs the signature of a key that a chain has revoked.
    pub fn is_revoked(&self, chain: &Chain) -> bool {
        chain.newest_root_met_by(&self.signers()).is_none()
    }

    /// Whether a chain still vouches for it. Only revocation reaches back to a complete release.
    pub fn stands(&self, chain: &Chain) -> bool {
        let is_unproven = self.state == State::Waiting && !self.activated;
        let oldest_root = if is_unproven { chain.version() } else { self.root };
        chain.newest_root_met_by(&self.signers()).is_some_and(|root| root.version >= oldest_root)
    }
}

impl Ledger {
    pub fn new(channel: Channel) -> Self {
        Self { channel, active: None, releases: BTreeMap::new() }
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

    pub fn get(&self, sequence: Sequence) -> Option<&Entry> {
        self.releases.get(&sequence)
    }

    pub fn active(&self) -> Option<&Entry> {
        self.get(self.active?)
    }

    /// The rollback guard: the highest sequence that was ever active.
    pub fn guard(&self) -> Option<Sequence> {
        self.entries().rfind(|entry| entry.activated).map(|entry| entry.release.sequence)
    }

    pub fn next_sequence(&self) -> u64 {
        self.releases.keys().next_back().map_or(1, |highest| highest.get() + 1)
    }

    /// The entry for this very release; an error if another has its sequence.
    pub fn known(&self, release: &Release) -> Result<Option<&Entry>, TrustError> {
        match self.get(release.sequence) {
            Some(entry) if entry.release != *release => {
                Err(TrustError::Conflict { release: release.name(), next: self.next_sequence() })
            }
            entry => Ok(entry),
        }
    }

    /// Decides whether a release may be recorded. It changes nothing.
    ///
    /// Anybody can replay a bundle, so a forgotten release comes back only if the operator says `revive`.
    pub fn admit<'a>(
        &self,
        verified: &'a VerifiedRelease,
        now: Time,
        revive: bool,
    ) -> Result<Admission<'a>, TrustError> {
        let release = verified.release();
        let known = self.known(release)?;
        if known.is_some_and(|entry| entry.state == State::Kept) {
            return Ok(Admission(verified));
        }
        if !revive && known.is_some_and(|entry| entry.state == State::Forgotten) {
            return Err(TrustError::Forgotten { release: release.name() });
        }
        if let (Some(why), false) = (verified.retired(), known.is_some_and(|entry| entry.activated)) {
            return Err(why.clone());
        }
        if let (None, Some(guard)) = (known, self.guard().filter(|guard| release.sequence < *guard)) {
            return Err(TrustError::Rollback { release: release.name(), guard });
        }
        match release.expired(now) {
            Some(expiry) => Err(TrustError::Expired { release: release.name(), expiry, now }),
            None => Ok(Admission(verified)),
        }
    }

    /// Records an admitted release as waiting, unless it is already kept.
    pub fn record(&mut self, Admission(verified): Admission<'_>, part: &Part) {
        let entry = self.entry_for(verified.release(), verified.root());
        // Signatures that count only under an older root are no news, and could be a thief's.
        if verified.retired().is_none() {
            entry.add_signatures(verified.signed().signatures.iter().cloned());
        }
        if entry.state == State::Forgotten {
            entry.state = State::Waiting;
        }
        entry.note_part(part);
    }

    fn entry_for(&mut self, release: &Release, root: u32) -> &mut Entry {
        self.releases.entry(release.sequence).or_insert_with(|| Entry {
            release: release.clone(),
            signatures: Vec::new(),
            root,
            state: State::Waiting,
            activated: false,
            restored: false,
            packs: Vec::new(),
        })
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
        let is_above_guard = self.guard().is_none_or(|guard| sequence > guard);
        let Some(entry) = self.releases.get_mut(&sequence) else { return false };
        if entry.state != State::Waiting || entry.release.expired(now).is_some() {
            return false;
        }
        entry.state = State::Kept;
        is_above_guard && self.activate(sequence)
    }

    /// Makes a kept release active, and returns whether it is one. The guard never falls.
    pub fn activate(&mut self, sequence: Sequence) -> bool {
        let Some(entry) = self.releases.get_mut(&sequence).filter(|entry| entry.state == State::Kept) else {
            return false;
        };
        entry.activated = true;
        self.active = Some(sequence);
        true
    }

    /// Leaves the channel with no active release. The guard stays.
    pub fn deactivate(&mut self) {
        self.active = None;
    }

    /// Stops holding a release, and returns whether it could: the active one cannot be forgotten.
    pub fn forget(&mut self, sequence: Sequence) -> bool {
        let Some(entry) = self.releases.get_mut(&sequence).filter(|_| self.active != Some(sequence)) else {
            return false;
        };
        entry.state = State::Forgotten;
        entry.packs.clear();
        true
    }

    /// Drops the releases that a chain no longer vouches for, as if they had never come,
    /// and falls back to the highest kept one if the active release is among them.
    pub fn rejudge(&mut self, chain: &Chain) -> Vec<Release> {
        let dropped = self.releases.extract_if(.., |_, entry| !entry.stands(chain));
        let dropped: Vec<_> = dropped.map(|(_, entry)| entry.release).collect();
        if self.active.is_some() && self.active().is_none() {
            self.active = None;
            let fallback = self.in_state(State::Kept).next_back().map(|entry| entry.release.sequence);
            fallback.map(|sequence| self.activate(sequence));
        }
        dropped
    }

    /// The name of the file that points at a channel's ledger.
    pub fn key(channel: &Channel) -> Digest {
        Digest::of(channel.as_str().as_bytes())
    }
}

impl Document for Ledger {
    const KIND: &'static str = "ledger";
    const MAX_BYTES: u64 = 1 << 30;

    fn check(&self) -> Result<(), FormatError> {
        for (sequence, Entry { release, .. }) in &self.releases {
            ensure!(release.channel == self.channel && release.sequence == *sequence, "a ledger misfiles a release");
        }
        ensure!(
            self.active.is_none() || self.active().is_some_and(|entry| entry.state == State::Kept && entry.activated),
            "a ledger's active release is not a kept one"
        );
        Ok(())
    }
}
