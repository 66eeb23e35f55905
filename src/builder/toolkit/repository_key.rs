//! The key that signs the repositories whose clients insist on a signature. Depots do not know it.
//!
//! It belongs in the keys folder. The store has one only from an earlier version, or while it knows no keys folder.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use ed25519_dalek::SigningKey;

use super::openpgp::TextSignature;
use super::random;
use crate::builder::project::keys_folder::{self, REPOSITORY_KEY};
use crate::console::{self, Error, Result};
use crate::format::{hex, unhex};
use crate::os::durable;
use crate::os::file::read_capped;
use crate::store::Writer;

/// A file of the store that names the keys folder last used, for commands that name none.
const LAST_KEYS: &str = "last-keys";

/// It is made only when something is signed.
pub struct RepositoryKey {
    in_keys: Option<PathBuf>,
    in_store: PathBuf,
}

fn read(path: &Path) -> Result<Option<SigningKey>> {
    let Some(text) = read_capped(path, 1024)? else { return Ok(None) };
    let seed = unhex(String::from_utf8_lossy(&text).trim()).ok_or_else(|| {
        Error::failed(format!("{} is damaged: it is not 64 hexadecimal digits", path.display()))
            .hint("put a copy back, or remove it to get a new key, after which sandboxes must run setup.sh again")
    })?;
    Ok(Some(SigningKey::from_bytes(&seed)))
}

fn write(path: &Path, key: &SigningKey) -> Result<()> {
    durable::write(path, format!("{}\n", hex(key.as_bytes())).as_bytes(), 0o600)
}

impl RepositoryKey {
    pub fn find(writer: &Writer, keys: Option<&Path>) -> Self {
        let note = writer.dir().join(LAST_KEYS);
        let last = std::fs::read(&note).ok().map(|bytes| PathBuf::from(OsString::from_vec(bytes)));
        let named = keys.and_then(|keys| keys.canonicalize().ok());
        if let Some(keys) = named.as_ref().filter(|keys| Some(*keys) != last.as_ref()) {
            // Without the note, a later command only needs `--keys`.
            drop(durable::write(&note, keys.as_os_str().as_encoded_bytes(), durable::ORDINARY));
        }
        let private = named.or(last).map(|keys| keys.join(keys_folder::PRIVATE)).filter(|folder| folder.is_dir());
        let key = Self {
            in_keys: private.map(|folder| folder.join(REPOSITORY_KEY)),
            in_store: writer.dir().join(REPOSITORY_KEY),
        };
        // A keys folder may be read-only, and the store's key is still found.
        if let (Some(_), Some(path), Ok(Some(old))) =
            (keys, key.in_keys.as_ref().filter(|path| !path.exists()), read(&key.in_store))
            && write(path, &old).is_ok()
        {
            console::note(format_args!(
                "copied the key for the apt repository to {}, where it now belongs",
                path.display()
            ));
        }
        key
    }

    /// Takes the key that made an earlier signature, if that is at hand.
    pub fn sign(&self, text: &str, earlier: Option<&TextSignature>) -> Result<TextSignature> {
        let mut signatures = Vec::new();
        for path in self.in_keys.iter().chain([&self.in_store]) {
            signatures.extend(read(path)?.map(|key| TextSignature::new(&key, text)));
        }
        signatures.sort_by_key(|signature| !earlier.is_some_and(|earlier| earlier.has_key_of(signature)));
        signatures.into_iter().next().map_or_else(|| Ok(TextSignature::new(&self.make()?, text)), Ok)
    }

    fn make(&self) -> Result<SigningKey> {
        let key = SigningKey::from_bytes(&random::seed()?);
        let path = match self.in_keys.as_ref().filter(|path| write(path, &key).is_ok()) {
            Some(path) => path,
            None => write(&self.in_store, &key).map(|()| &self.in_store)?,
        };
        console::note(format_args!("made a new key for the apt repository; keep a copy of {}", path.display()));
        Ok(key)
    }
}
