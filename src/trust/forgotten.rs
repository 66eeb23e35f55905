//! What a depot remembers of the releases that it has forgotten.
//!
//! That is enough to recognise one that is imported again, to refuse a different release with its sequence, and to
//! recompute the rollback guard after a revocation. Releases with the same history are grouped, so each costs about 75
//! bytes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Chain;
use crate::format::{Digest, PublicKey, Sequence};

/// How a release came into its channel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct History {
    pub signers: BTreeSet<PublicKey>,
    /// The version of the root that accepted it.
    pub root: u32,
    pub activated: bool,
    pub late: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    history: History,
    /// The digest of each signed release.
    releases: BTreeMap<Sequence, Digest>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Forgotten(Vec<Group>);

impl Forgotten {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, sequence: Sequence) -> Option<(Digest, &History)> {
        self.0.iter().find_map(|group| Some((*group.releases.get(&sequence)?, &group.history)))
    }

    pub fn insert(&mut self, sequence: Sequence, digest: Digest, history: History) {
        match self.0.iter_mut().find(|group| group.history == history) {
            Some(group) => {
                group.releases.insert(sequence, digest);
            }
            None => self.0.push(Group { history, releases: [(sequence, digest)].into() }),
        }
    }

    pub fn remove(&mut self, sequence: Sequence) -> Option<History> {
        let history = self.get(sequence)?.1.clone();
        for group in &mut self.0 {
            group.releases.remove(&sequence);
        }
        self.0.retain(|group| !group.releases.is_empty());
        Some(history)
    }

    /// The highest sequence among those whose history passes a test.
    pub fn highest(&self, test: impl Fn(&History) -> bool) -> Option<Sequence> {
        let groups = self.0.iter().filter(|group| test(&group.history));
        groups.filter_map(|group| group.releases.keys().next_back().copied()).max()
    }

    pub fn newest_root(&self) -> Option<u32> {
        self.0.iter().map(|group| group.history.root).max()
    }

    /// Removes those that a chain no longer accepts, and gives their sequences.
    pub fn drop_rejected(&mut self, chain: &Chain) -> Vec<Sequence> {
        let rejected = self.0.extract_if(.., |group| !chain.accepts(&group.history.signers, group.history.root));
        rejected.flat_map(|group| group.releases.into_keys()).collect()
    }
}
