//! Root chains on disk: `<version>/root.json` with `<version>/<n>.sig` beside it.
//!
//! A keys folder's `trust/`, a store's `trust/<site>/` and a bundle's `roots/` all have this shape.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Store, TRUST, Writer, damaged};
use crate::console::{Error, IoContext, Result};
use crate::format::{Digest, limits};
use crate::os::durable;
use crate::os::file::{absent_is_fine, read_capped};
use crate::trust::{Chain, Signature, Signed};

const ROOT_FILE: &str = "root.json";

/// Reads one root's folder, unverified.
pub fn read_root(folder: &Path) -> Result<Option<Signed>> {
    let Some(bytes) = read_capped(&folder.join(ROOT_FILE), limits::ROOT_BYTES)? else { return Ok(None) };
    let mut signatures = Vec::new();
    for number in 1..=limits::SIGNATURES_ON_DOCUMENT {
        let path = folder.join(format!("{number}.sig"));
        let Some(armoured) = read_capped(&path, limits::SIGNATURE_BYTES)? else { break };
        signatures.push(Signature::parse(&armoured).map_err(|cause| Error::from(cause).context(path.display()))?);
    }
    Ok(Some(Signed { bytes, signatures }))
}

/// Writes a root's folder, which appears whole or not at all. It must not exist yet.
pub fn write_root(folder: &Path, root: &Signed) -> Result<()> {
    let _all_or_none = crate::os::interrupt::defer();
    let aside = durable::aside(folder);
    absent_is_fine(fs::remove_dir_all(&aside)).cannot("create", &aside)?;
    fs::create_dir_all(&aside).cannot("create", &aside)?;
    durable::write(&aside.join(ROOT_FILE), &root.bytes, durable::READ_ONLY)?;
    for (number, signature) in (1..).zip(&root.signatures) {
        write_signature(&aside, number, signature)?;
    }
    fs::rename(&aside, folder).cannot("create", folder)?;
    durable::sync_parent(folder)
}

pub fn write_signature(folder: &Path, number: usize, signature: &Signature) -> Result<()> {
    durable::write(&folder.join(format!("{number}.sig")), signature.to_string().as_bytes(), durable::READ_ONLY)
}

/// Changes a draft root, and drops the signatures that it had.
#[cfg(feature = "builder")]
pub fn replace_unsigned(folder: &Path, signatures: usize, bytes: &[u8]) -> Result<()> {
    (1..=signatures).rev().try_for_each(|number| crate::os::file::remove(&folder.join(format!("{number}.sig"))))?;
    durable::write(&folder.join(ROOT_FILE), bytes, durable::READ_ONLY)
}

/// Reads and verifies a chain. `None` if the folder has no root 1.
pub fn read_chain(dir: &Path) -> Result<Option<Chain>> {
    let mut roots = Vec::new();
    while let Some(root) = read_root(&dir.join((roots.len() + 1).to_string()))? {
        roots.push(root);
    }
    if roots.is_empty() {
        return Ok(None);
    }
    // A gap would silently bring back the keys that later roots removed.
    if let Some(stray) =
        super::list(dir)?.iter().filter_map(|name| name.parse::<usize>().ok()).find(|n| *n > roots.len())
    {
        return Err(Error::refused(format!(
            "{} has a folder for root {stray}, but lacks root {}",
            dir.display(),
            roots.len() + 1
        ))
        .hint("copy the whole trust folder again"));
    }
    Chain::verify(roots).map(Some).map_err(|cause| Error::from(cause).context(dir.display()))
}

impl Store {
    fn chain_dir(&self, site: Digest) -> PathBuf {
        self.dir.join(format!("{TRUST}/{site}"))
    }

    /// The highest root version that has a folder, without verifying it. It is a quick way to see that a root has come.
    pub fn newest_stored_root(&self, site: Digest) -> Result<u32> {
        let names = super::list(&self.chain_dir(site))?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).max().unwrap_or(0))
    }

    pub fn chain(&self, site: Digest) -> Result<Chain> {
        self.find_chain(site)?.ok_or_else(|| {
            damaged(&self.chain_dir(site), Error::failed("the trusted root is missing"))
                .hint("copy the contents of the keys' `trust` folder there")
        })
    }

    pub fn find_chain(&self, site: Digest) -> Result<Option<Chain>> {
        let dir = self.chain_dir(site);
        let chain = read_chain(&dir).map_err(|cause| {
            damaged(&dir, cause).hint("replace that folder's contents with those of the keys' `trust` folder")
        })?;
        Ok(chain.filter(|chain| chain.site() == site))
    }
}

impl Writer {
    /// Adds the roots that are not stored yet. The caller has checked that the chains agree.
    pub fn save_chain(&self, chain: &Chain) -> Result<()> {
        let dir = self.chain_dir(chain.site());
        for (version, root) in chain.documents() {
            let folder = dir.join(version.to_string());
            if !folder.exists() {
                // This uses the reserve, so that somebody with a stolen key cannot block its revocation by filling the
                // disk.
                self.with_reserve(|| if folder.exists() { self.sync() } else { write_root(&folder, root) })?;
            }
        }
        Ok(())
    }
}
