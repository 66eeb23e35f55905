//! One release in a channel's ledger.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::forgotten::History;
use super::{Chain, Signature, Signed};
use crate::format::{Document, FormatError, Part, PublicKey, Release, Sequence};

/// Labels are unsigned, so a stream of invented pack ids must not grow the ledger.
const PACKS_REMEMBERED: usize = 8;

/// What a ledger knows of one release: its signatures, its state, and which of its parts have arrived.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// Canonical, so encoding it gives the bytes that were signed.
    pub release: Release,
    pub signatures: Vec<Signature>,
    /// The version of the root that accepted it.
    pub(super) root: u32,
    pub state: State,
    /// Whether it was ever active. The rollback guard is the highest such release.
    pub(super) activated: bool,
    /// It came after a newer one was active, so only the operator can activate it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) late: bool,
    /// In a builder's store: it was restored from a bundle, not built here, so it is trusted only for its signatures.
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
    /// Its blobs may be collected. A depot then keeps less than an entry: see [`super::Ledger::compact`].
    Forgotten,
}

/// The parts of one pack that have arrived, according to their labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SeenPack {
    /// The label of the part that came last.
    pub last: Part,
    pub parts: BTreeSet<u32>,
}

impl Entry {
    pub(super) fn waiting(release: &Release, root: u32) -> Self {
        Self {
            release: release.clone(),
            signatures: Vec::new(),
            root,
            state: State::Waiting,
            activated: false,
            late: false,
            restored: false,
            packs: Vec::new(),
        }
    }

    /// Whether it may become active without the operator, under this rollback guard.
    pub(super) fn may_advance(&self, guard: Option<Sequence>) -> bool {
        !self.late && Some(self.release.sequence) > guard
    }

    pub(super) fn history(&self) -> History {
        History { signers: self.signers(), root: self.root, activated: self.activated, late: self.late }
    }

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

    pub(super) fn note_part(&mut self, part: &Part) {
        let same_pack = |seen: &SeenPack| Part { number: part.number, ..seen.last.clone() } == *part;
        let mut parts = match self.packs.iter().position(same_pack) {
            Some(position) => self.packs.remove(position).parts,
            None => BTreeSet::new(),
        };
        parts.insert(part.number);
        self.packs.push(SeenPack { last: part.clone(), parts });
        self.packs.drain(..self.packs.len().saturating_sub(PACKS_REMEMBERED));
    }

    /// Whether it needs the signature of a key that a chain has revoked.
    pub fn is_revoked(&self, chain: &Chain) -> bool {
        !chain.accepts(&self.signers(), 1)
    }

    /// Whether a chain still accepts it. A release that is waiting and was never active needs the newest root. Any
    /// other needs only the root that first accepted it, so only revoking a key can drop it.
    pub fn is_accepted_by(&self, chain: &Chain) -> bool {
        let needs_newest_root = self.state == State::Waiting && !self.activated;
        let oldest_root = if needs_newest_root { chain.version() } else { self.root };
        chain.accepts(&self.signers(), oldest_root)
    }
}
