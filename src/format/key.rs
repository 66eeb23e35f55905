//! Ed25519 public keys, written as OpenSSH writes them.

use std::fmt;
use std::str::FromStr;

use ed25519_dalek::VerifyingKey;
use ssh_key::public::{Ed25519PublicKey, KeyData};

use super::{FormatError, ensure, text_type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    pub fn from_ssh(key: &KeyData) -> Result<Self, FormatError> {
        key.ed25519()
            .map(|key| Self(key.0))
            .ok_or_else(|| FormatError::Invalid(format!("only Ed25519 keys can be used, not {}", key.algorithm())))
    }

    /// Refuses a key unless it is a point of prime order in its canonical encoding. Anybody can sign for a weak key,
    /// and with several encodings one holder could count as several.
    pub(super) fn check_sound(&self) -> Result<(), FormatError> {
        let is_sound = |key: VerifyingKey| {
            let point = key.to_edwards();
            !key.is_weak() && point.is_torsion_free() && point.compress().as_bytes() == &self.0
        };
        ensure!(
            VerifyingKey::from_bytes(&self.0).is_ok_and(is_sound),
            "the key {} is weak or is not a valid Ed25519 point",
            self.fingerprint()
        );
        Ok(())
    }

    pub fn to_ssh(self) -> KeyData {
        KeyData::Ed25519(Ed25519PublicKey(self.0))
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// What `ssh-keygen -l` prints.
    pub fn fingerprint(self) -> String {
        self.to_ssh().fingerprint(ssh_key::HashAlg::Sha256).to_string()
    }
}

impl FromStr for PublicKey {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        let key = ssh_key::PublicKey::from_openssh(text)
            .map_err(|cause| FormatError::Invalid(format!("not an OpenSSH public key: {cause}")))?;
        Self::from_ssh(key.key_data())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&ssh_key::PublicKey::from(self.to_ssh()).to_openssh().map_err(|_| fmt::Error)?)
    }
}

text_type!(PublicKey);
