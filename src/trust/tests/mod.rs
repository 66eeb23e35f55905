//! One test for each trust rule, on roots and releases that are signed in memory.

mod ledger;
mod releases;
mod roots;

use ed25519_dalek::{Signer, SigningKey};
use ssh_key::public::{Ed25519PublicKey, KeyData};
use ssh_key::{Algorithm, HashAlg, SshSig};

use super::{Chain, Namespace, Signature, Signed};
use crate::format::{BlobRef, Document, PublicKey, Release, Role, Root, Sequence, Time};

/// A key pair, by the byte that its seed repeats.
#[derive(Clone, Copy)]
struct Key(u8);

const ROOT_A: Key = Key(1);
const ROOT_B: Key = Key(2);
const ROOT_C: Key = Key(3);
const RELEASE_A: Key = Key(4);
const RELEASE_B: Key = Key(5);
const RELEASE_C: Key = Key(6);
const STRANGER: Key = Key(7);

/// When every release is made, unless a test says otherwise.
const CREATED: u64 = 1_000_000;

impl Key {
    fn secret(self) -> SigningKey {
        SigningKey::from_bytes(&[self.0; 32])
    }

    fn public(self) -> PublicKey {
        PublicKey::from_ssh(&KeyData::Ed25519(Ed25519PublicKey(self.secret().verifying_key().to_bytes()))).unwrap()
    }

    fn sign(self, namespace: Namespace, bytes: &[u8]) -> Signature {
        self.sign_as(self, namespace, HashAlg::Sha512, bytes)
    }

    /// A signature by this key that claims to be by `claimed`.
    fn sign_as(self, claimed: Self, namespace: Namespace, hash: HashAlg, bytes: &[u8]) -> Signature {
        let raw = self.secret().sign(&SshSig::signed_data(namespace.as_str(), hash, bytes).unwrap());
        let raw = ssh_key::Signature::new(Algorithm::Ed25519, raw.to_bytes()).unwrap();
        SshSig::new(claimed.public().to_ssh(), namespace.as_str(), hash, raw).unwrap().try_into().unwrap()
    }
}

fn signed(namespace: Namespace, bytes: Vec<u8>, keys: &[Key]) -> Signed {
    Signed { signatures: keys.iter().map(|key| key.sign(namespace, &bytes)).collect(), bytes }
}

fn signed_root(root: &Root, keys: &[Key]) -> Signed {
    signed(Namespace::Root, root.encode().unwrap(), keys)
}

fn signed_release(release: &Release, keys: &[Key]) -> Signed {
    signed(Namespace::Release, release.encode().unwrap(), keys)
}

fn role(threshold: u32, keys: &[Key]) -> Role {
    Role { threshold, keys: keys.iter().map(|key| key.public()).collect() }
}

/// Root 1, with `ROOT_A` as its root key.
fn first_root(release: Role) -> Root {
    Root { version: 1, previous: None, root: role(1, &[ROOT_A]), release, revoked: [].into() }
}

fn chain_with(release: Role) -> Chain {
    Chain::verify([signed_root(&first_root(release), &[ROOT_A])]).unwrap()
}

/// A chain of one root, under which either of `RELEASE_A` and `RELEASE_B` can sign a release.
fn chain() -> Chain {
    chain_with(role(1, &[RELEASE_A, RELEASE_B]))
}

/// The root that follows a chain and changes no key.
fn next_root(chain: &Chain) -> Root {
    let previous = Some(chain.newest_digest());
    Root { version: chain.version() + 1, previous, revoked: [].into(), ..chain.newest().clone() }
}

fn extended(chain: &Chain, root: &Root) -> Chain {
    chain.clone().extended(signed_root(root, &[ROOT_A])).unwrap()
}

/// The chain with one more root, which no longer lists a release key.
fn removing(chain: &Chain, key: Key) -> Chain {
    let mut root = next_root(chain);
    root.release.keys.remove(&key.public());
    extended(chain, &root)
}

/// The chain with one more root, which revokes a release key.
fn revoking(chain: &Chain, key: Key) -> Chain {
    let mut root = next_root(chain);
    root.release.keys.remove(&key.public());
    root.revoked.insert(key.public());
    extended(chain, &root)
}

fn sequence(number: u64) -> Sequence {
    number.try_into().unwrap()
}

fn release(chain: &Chain, number: u64) -> Release {
    Release {
        site: chain.site(),
        channel: "agents".parse().unwrap(),
        sequence: sequence(number),
        created: Time::from_unix(CREATED),
        expires: None,
        snapshot: BlobRef::of(b"a snapshot"),
    }
}

/// Asserts that a result is an error that matches a pattern.
macro_rules! assert_refused {
    ($result:expr, $pattern:pat) => {{
        let error = $result.err();
        assert!(matches!(error, Some($pattern)), "{error:?}");
    }};
}
use assert_refused;
