//! The root chain, and the check of a release's signatures against it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Namespace, Signature, Signed, TrustError};
use crate::format::{Digest, Document, PublicKey, Release, Role, Root};

/// A site's roots, from version 1 to the newest. It says which keys may sign a release.
///
/// It can only be made by checking signatures: each root needs its own root threshold, and that of the root before it.
/// That does not make it trusted, since anybody can make a chain. A depot trusts the one that `init` stored, and moves
/// on only through [`Chain::updated`].
#[derive(Clone, Debug)]
pub struct Chain {
    older: Vec<Link>,
    newest: Link,
    /// Every key that any of the roots revoked.
    revoked: BTreeSet<PublicKey>,
}

/// One verified root, with the exact bytes that were signed and their digest.
#[derive(Clone, Debug)]
struct Link {
    signed: Signed,
    digest: Digest,
    root: Root,
}

/// A release that names the chain's site, and has enough good signatures under one of its roots.
///
/// Only [`Chain::verify_release`] makes one. It proves who signed the release, but not that it is current: rollback and
/// expiry are for the channel's [`super::Ledger`].
#[derive(Clone, Debug)]
pub struct VerifiedRelease {
    /// The signed bytes, with only the signatures that counted.
    signed: Signed,
    release: Release,
    root: u32,
    /// Why the newest root does not accept it, if only an older one does.
    rejection_by_newest_root: Option<TrustError>,
}

impl Link {
    /// Checks a root against its own keys, and against those of the root before it.
    fn verify(signed: Signed, before: Option<&Self>) -> Result<Self, TrustError> {
        let signatures = signed.by_signer(Namespace::Root)?;
        let root = Root::decode(&signed.bytes)?;
        let expected = before.map_or(1, |before| before.root.version + 1);
        if root.version != expected || root.previous != before.map(|before| before.digest) {
            return Err(TrustError::BrokenChain { expected, found: root.version });
        }
        for signing_root in before.map(|before| &before.root).into_iter().chain([&root]) {
            let counted = signatures.keys().filter(|key| signing_root.root.keys.contains(key)).count();
            if counted < signing_root.root.threshold as usize {
                return Err(TrustError::BelowThreshold {
                    document: format!("root {}", root.version),
                    counted,
                    threshold: signing_root.root.threshold,
                    root: signing_root.version,
                    ignored: Vec::new(),
                });
            }
        }
        Ok(Self { digest: Digest::of(&signed.bytes), signed, root })
    }
}

impl Chain {
    /// Checks that roots form a chain. [`Chain::updated`] checks that it is also the trusted one.
    pub fn verify(roots: impl IntoIterator<Item = Signed>) -> Result<Self, TrustError> {
        let mut roots = roots.into_iter();
        let first = Link::verify(roots.next().ok_or(TrustError::BrokenChain { expected: 1, found: 0 })?, None)?;
        let chain = Self { older: Vec::new(), revoked: first.root.revoked.clone(), newest: first };
        roots.try_fold(chain, Self::extended)
    }

    /// The chain with one more root.
    pub fn extended(mut self, next: Signed) -> Result<Self, TrustError> {
        let next = Link::verify(next, Some(&self.newest))?;
        if let Some(key) = next.root.keys().find(|key| self.revoked.contains(key)) {
            return Err(TrustError::RevokedKeyListed { version: next.root.version, key: *key });
        }
        self.revoked.extend(&next.root.revoked);
        self.older.push(std::mem::replace(&mut self.newest, next));
        Ok(self)
    }

    /// The longer of this trusted chain and an offered one, provided that they agree.
    pub fn updated(&self, offered: Vec<Signed>) -> Result<Self, TrustError> {
        let mut offered = offered.into_iter();
        let first = Self::verify(offered.next())?;
        if first.site() != self.site() {
            return Err(TrustError::OtherSite { found: first.site(), trusted: self.site() });
        }
        let offered = offered.try_fold(first, Self::extended)?;
        if let Some((fork, _)) = self.links().zip(offered.links()).find(|(ours, theirs)| ours.digest != theirs.digest) {
            return Err(TrustError::ForkedRoot { version: fork.root.version });
        }
        Ok(if offered.version() > self.version() { offered } else { self.clone() })
    }

    /// The same, for an offered chain that was read from a folder.
    pub fn merged(&self, offered: &Self) -> Result<Self, TrustError> {
        self.updated(offered.links().map(|link| link.signed.clone()).collect())
    }

    fn links(&self) -> impl DoubleEndedIterator<Item = &Link> {
        self.older.iter().chain([&self.newest])
    }

    /// The site's id: the digest of root 1, which never changes.
    pub fn site(&self) -> Digest {
        self.older.first().unwrap_or(&self.newest).digest
    }

    pub fn newest(&self) -> &Root {
        &self.newest.root
    }

    #[cfg(feature = "builder")]
    pub fn roots(&self) -> impl Iterator<Item = &Root> {
        self.links().map(|link| &link.root)
    }

    /// The fingerprint that people compare. Each root names the one before, so it covers the whole chain.
    pub fn newest_digest(&self) -> Digest {
        self.newest.digest
    }

    pub fn version(&self) -> u32 {
        self.newest.root.version
    }

    #[cfg(feature = "builder")]
    pub fn revoked(&self) -> &BTreeSet<PublicKey> {
        &self.revoked
    }

    /// Each root's version and exact bytes, oldest first.
    pub fn documents(&self) -> impl Iterator<Item = (u32, &Signed)> {
        self.links().map(|link| (link.root.version, &link.signed))
    }

    fn counts(&self, role: &Role, key: &PublicKey) -> bool {
        role.keys.contains(key) && !self.revoked.contains(key)
    }

    /// The newest root whose release threshold these distinct keys meet. Revoked keys count under none.
    fn newest_root_met_by(&self, signers: &BTreeSet<PublicKey>) -> Option<&Root> {
        self.links().rev().map(|link| &link.root).find(|root| {
            signers.iter().filter(|key| self.counts(&root.release, key)).count() >= root.release.threshold as usize
        })
    }

    /// Whether these keys meet the release threshold of `oldest_root`, or of a later one.
    pub(super) fn accepts(&self, signers: &BTreeSet<PublicKey>, oldest_root: u32) -> bool {
        self.newest_root_met_by(signers).is_some_and(|root| root.version >= oldest_root)
    }

    /// Checks the signatures, and only then parses the release.
    pub fn verify_release(&self, signed: Signed) -> Result<VerifiedRelease, TrustError> {
        let mut signatures = signed.by_signer(Namespace::Release)?;
        let below_threshold = self.below_threshold(&signatures);
        let Some(root) = self.newest_root_met_by(&signatures.keys().copied().collect()) else {
            return Err(below_threshold);
        };
        let release = Release::decode(&signed.bytes)?;
        if release.site != self.site() {
            return Err(TrustError::OtherSite { found: release.site, trusted: self.site() });
        }
        signatures.retain(|key, _| self.counts(&root.release, key));
        Ok(VerifiedRelease {
            signed: Signed { bytes: signed.bytes, signatures: signatures.into_values().collect() },
            release,
            root: root.version,
            rejection_by_newest_root: if root.version < self.version() { Some(below_threshold) } else { None },
        })
    }

    /// The error that says how these signatures fall short of the newest root's threshold.
    fn below_threshold(&self, signatures: &BTreeMap<PublicKey, Signature>) -> TrustError {
        let role = &self.newest().release;
        let why_ignored = |key: &PublicKey| {
            if self.revoked.contains(key) {
                "revoked"
            } else if self.links().any(|link| link.root.release.keys.contains(key)) {
                "removed"
            } else {
                "untrusted"
            }
        };
        let (counted, ignored): (Vec<&PublicKey>, Vec<&PublicKey>) =
            signatures.keys().partition(|key| self.counts(role, key));
        TrustError::BelowThreshold {
            document: "the release".into(),
            counted: counted.len(),
            threshold: role.threshold,
            root: self.version(),
            ignored: ignored.into_iter().map(|key| (*key, why_ignored(key))).collect(),
        }
    }
}

impl VerifiedRelease {
    pub fn release(&self) -> &Release {
        &self.release
    }

    pub fn signed(&self) -> &Signed {
        &self.signed
    }

    /// The keys whose signatures counted, as `ssh-keygen -l` prints them.
    pub fn signer_fingerprints(&self) -> Vec<String> {
        self.signed.signatures.iter().map(|signature| signature.signer().fingerprint()).collect()
    }

    /// The version of the newest root that accepts it.
    pub fn root(&self) -> u32 {
        self.root
    }

    /// Why the newest root rejects it, if only an older root accepts it. Such a release cannot be admitted as a new
    /// one.
    pub fn rejection_by_newest_root(&self) -> Option<&TrustError> {
        self.rejection_by_newest_root.as_ref()
    }
}
