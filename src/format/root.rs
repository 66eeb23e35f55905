//! The root: which keys may sign, and how many must.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Digest, Document, FormatError, PublicKey, ensure, limits};

/// One version of a site's keys. Root keys sign roots, and release keys sign releases.
///
/// To change a key, the site signs a new root with the next version. Roots travel in every bundle, so a depot needs no
/// other way to learn of the change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Root {
    pub version: u32,
    /// The digest of the root before, which ties this one to one site and one history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Digest>,
    pub root: Role,
    pub release: Role,
    /// Keys whose release signatures never counted. Later roots need not repeat them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub revoked: BTreeSet<PublicKey>,
}

/// The keys that may sign one type of document, and how many distinct ones must.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Role {
    pub threshold: u32,
    pub keys: BTreeSet<PublicKey>,
}

impl Role {
    fn check(&self, name: &str) -> Result<(), FormatError> {
        let keys = self.keys.len();
        ensure!(keys <= limits::KEYS_IN_ROLE, "there are more than {} {name} keys", limits::KEYS_IN_ROLE);
        ensure!(
            (1..=keys).contains(&(self.threshold as usize)),
            "the {name} threshold is {}, but must be from 1 to the number of {name} keys ({keys})",
            self.threshold
        );
        Ok(())
    }
}

impl Root {
    pub fn keys(&self) -> impl Iterator<Item = &PublicKey> {
        self.root.keys.iter().chain(&self.release.keys)
    }
}

impl Document for Root {
    const KIND: &'static str = "root";
    const FORMAT: u64 = 1;
    const MAX_BYTES: u64 = limits::ROOT_BYTES;

    fn check(&self) -> Result<(), FormatError> {
        ensure!(
            (1..=limits::ROOTS_IN_CHAIN).contains(&self.version),
            "a root's version is from 1 to the limit of {}",
            limits::ROOTS_IN_CHAIN
        );
        ensure!(self.previous.is_some() == (self.version > 1), "every root but the first names the one before it");
        self.root.check("root")?;
        self.release.check("release")?;
        ensure!(!self.keys().any(|key| self.revoked.contains(key)), "a key is both listed and revoked");
        self.keys().try_for_each(PublicKey::check_sound)
    }
}
