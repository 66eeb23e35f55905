//! The key that signs the repositories whose clients insist on a signature. Depots do not know it.

use std::path::PathBuf;

use ed25519_dalek::SigningKey;

use super::openpgp::TextSignature;
use super::random;
use crate::console::{self, Error, Result};
use crate::format::{hex, unhex};
use crate::os::durable;
use crate::os::file::read_capped;
use crate::store::Writer;

/// The key's file in the builder's store.
pub const KEY_FILE: &str = "apt-key";

/// It is read, or made, only when something is signed.
pub struct RepositoryKey(PathBuf);

impl RepositoryKey {
    pub fn in_store(writer: &Writer) -> Self {
        Self(writer.dir().join(KEY_FILE))
    }

    pub fn sign(&self, text: &str) -> Result<TextSignature> {
        Ok(TextSignature::new(&SigningKey::from_bytes(&self.seed()?), text))
    }

    fn seed(&self) -> Result<[u8; 32]> {
        let path = &self.0;
        if let Some(text) = read_capped(path, 1024)? {
            return unhex(String::from_utf8_lossy(&text).trim()).ok_or_else(|| {
                Error::failed(format!("{} is damaged: it is not 64 hexadecimal digits", path.display())).hint(
                    "put a copy back, or remove it to get a new key, after which sandboxes must run setup.sh again",
                )
            });
        }
        let seed = random::seed()?;
        durable::write(path, format!("{}\n", hex(&seed)).as_bytes(), 0o600)?;
        console::note(format_args!("made a new key for the apt repository; keep a copy of {}", path.display()));
        Ok(seed)
    }
}
