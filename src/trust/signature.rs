//! Detached Ed25519 signatures in OpenSSH's SSHSIG format (its `PROTOCOL.sshsig`).

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use ed25519_dalek::VerifyingKey;
use ssh_key::{LineEnding, SshSig};

use super::TrustError;
use crate::format::{FormatError, PublicKey, ensure, limits, text_type};

/// One for each type of document, so that a signature on one never counts for the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Namespace {
    Root,
    Release,
}

impl Namespace {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Root => "sealift-root",
            Self::Release => "sealift-release",
        }
    }

    fn document(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::Release => "release",
        }
    }
}

/// One well-formed signature, not yet verified.
///
/// `ssh-key` lays out the signed bytes (`PROTOCOL.sshsig`, "Signed Data"): the magic `SSHSIG`, the namespace, an empty
/// reserved field, the hash's name, and the document's hash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The key that the signature claims. It only selects among a root's keys.
    signer: PublicKey,
    inner: Box<SshSig>,
}

impl Signature {
    pub fn parse(armoured: &[u8]) -> Result<Self, FormatError> {
        ensure!(
            armoured.len() as u64 <= limits::SIGNATURE_BYTES,
            "a signature is over the limit of {} bytes",
            limits::SIGNATURE_BYTES
        );
        SshSig::from_pem(armoured)
            .map_err(|cause| FormatError::Invalid(format!("a signature is malformed: {cause}")))?
            .try_into()
    }

    pub fn signer(&self) -> PublicKey {
        self.signer
    }

    pub fn verify(&self, namespace: Namespace, message: &[u8]) -> Result<(), TrustError> {
        let document = namespace.document();
        if self.inner.namespace() != namespace.as_str() {
            return Err(TrustError::WrongNamespace { document });
        }
        // ssh-key's own check uses the lax `verify`, which accepts weak keys and malleable signatures.
        let verified = || {
            let signed = SshSig::signed_data(namespace.as_str(), self.inner.hash_alg(), message).ok()?;
            let signature = ed25519_dalek::Signature::from_slice(self.inner.signature_bytes()).ok()?;
            VerifyingKey::from_bytes(self.signer.as_bytes()).ok()?.verify_strict(&signed, &signature).ok()
        };
        verified().ok_or(TrustError::BadSignature { document })
    }
}

impl TryFrom<SshSig> for Signature {
    type Error = FormatError;

    fn try_from(inner: SshSig) -> Result<Self, FormatError> {
        let signer = PublicKey::from_ssh(inner.public_key())?;
        ensure!(
            inner.version() == SshSig::VERSION && inner.reserved().is_empty() && inner.algorithm().is_ed25519(),
            "a signature is not a plain Ed25519 SSHSIG of version 1"
        );
        Ok(Self { signer, inner: Box::new(inner) })
    }
}

impl FromStr for Signature {
    type Err = FormatError;

    fn from_str(armoured: &str) -> Result<Self, FormatError> {
        Self::parse(armoured.as_bytes())
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.inner.to_pem(LineEnding::LF).map_err(|_| fmt::Error)?)
    }
}

text_type!(Signature);

/// A document's exact bytes and the signatures that came with it, all unchecked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signed {
    pub bytes: Vec<u8>,
    pub signatures: Vec<Signature>,
}

impl Signed {
    /// Verifies every signature, and gives one for each distinct key. A single bad signature is an error even if its
    /// key is not trusted, because it shows that the file was changed.
    pub(super) fn by_signer(&self, namespace: Namespace) -> Result<BTreeMap<PublicKey, Signature>, TrustError> {
        let mut by_signer = BTreeMap::new();
        for signature in &self.signatures {
            signature.verify(namespace, &self.bytes)?;
            by_signer.insert(signature.signer, signature.clone());
        }
        Ok(by_signer)
    }
}
