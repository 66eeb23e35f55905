//! The next root, while it is being changed and signed.

use std::fs;
use std::path::PathBuf;

use crate::builder::cli::shared::shown;
use crate::builder::release::keys::{Keys, read_signature, shortfall};
use crate::console::{self, Error, IoContext, Result, Status, units};
use crate::format::{Document, Root};
use crate::os::durable;
use crate::store::roots;
use crate::trust::{Chain, Namespace, Signed};

fn folder(keys: &Keys) -> PathBuf {
    keys.dir.join("next-root")
}

/// A `trust` command as it is typed for this folder.
fn command(keys: &Keys, words: &str) -> String {
    format!("`sealift trust {words} --keys {}`", shown(&keys.dir))
}

pub struct Draft {
    pub chain: Chain,
    pub root: Root,
    /// The draft that is on disk, if there is one.
    pub saved: Option<Signed>,
    folder: PathBuf,
}

pub fn discard(keys: &Keys) -> Result<()> {
    let folder = folder(keys);
    if !folder.exists() {
        return Err(Error::bad_input(format!("{} has no draft to discard", keys.dir.display())));
    }
    fs::remove_dir_all(&folder).cannot_use("discard the draft", &folder)
}

impl Draft {
    /// The saved draft, or else one that changes nothing yet.
    pub fn open(keys: &Keys) -> Result<Self> {
        let (chain, folder) = (keys.chain()?, folder(keys));
        let saved = roots::read_root(&folder)?;
        let (version, previous) = (chain.version() + 1, Some(chain.newest_digest()));
        let root = match &saved {
            Some(saved) => Root::decode(&saved.bytes).map_err(|cause| Error::from(cause).context(folder.display()))?,
            None => Root { version, previous, revoked: [].into(), ..chain.newest().clone() },
        };
        if (root.version, root.previous) != (version, previous) {
            return Err(Error::bad_input(format!(
                "the draft in {} does not follow root {}",
                folder.display(),
                chain.version()
            ))
            .hint(format_args!("throw it away with {}", command(keys, "discard"))));
        }
        Ok(Self { chain, root, saved, folder })
    }

    /// Signatures on the earlier text are void, so they go first.
    pub fn save_changes(self, keys: &Keys) -> Result<()> {
        let bytes = self.root.encode().map_err(|cause| {
            Error::bad_input(cause).hint(
                "add a key before you raise a threshold; add one, or lower the threshold, before you take one away",
            )
        })?;
        match &self.saved {
            Some(saved) if saved.bytes == bytes => {}
            Some(saved) => roots::replace_unsigned(&self.folder, saved.signatures.len(), &bytes)?,
            None => roots::write_root(&self.folder, &Signed { bytes, signatures: Vec::new() })?,
        }
        self.changes().iter().try_for_each(console::print)?;
        console::note(format_args!("drafted root {}; next: {}", self.root.version, command(keys, "sign")));
        Ok(())
    }

    /// What a signer would be agreeing to.
    pub fn changes(&self) -> Vec<String> {
        let (old, new) = (self.chain.newest(), &self.root);
        let mut changes = Vec::new();
        for (name, old, new) in [("root", &old.root, &new.root), ("release", &old.release, &new.release)] {
            changes
                .extend(new.keys.difference(&old.keys).map(|key| format!("add the {name} key {}", key.fingerprint())));
            changes.extend(
                old.keys.difference(&new.keys).map(|key| format!("remove the {name} key {}", key.fingerprint())),
            );
            changes.extend(
                (old.threshold != new.threshold).then(|| format!("set the {name} threshold to {}", new.threshold)),
            );
        }
        changes.extend(new.revoked.iter().map(|key| format!("revoke the key {}", key.fingerprint())));
        changes
    }

    pub fn sign(mut self, keys: &Keys, named: &[PathBuf], handed_in: &[PathBuf]) -> Result<Status> {
        let mut signed = self.saved.take().ok_or_else(|| {
            Error::bad_input("there is no draft to sign")
                .hint("`sealift trust add`, `remove`, `revoke` and `threshold` make one")
        })?;
        self.changes().iter().try_for_each(console::print)?;
        let (old, new, version) = (&self.chain.newest().root, &self.root.root, self.root.version);
        let already = signed.signatures.len();
        for path in handed_in {
            let signature = read_signature(path, Namespace::Root, &[old, new], &signed.bytes)?;
            if signed.signatures.iter().all(|earlier| earlier.signer() != signature.signer()) {
                signed.signatures.push(signature);
            }
        }
        keys.sign(named, Namespace::Root, &[old, new], &mut signed)?;
        for (number, signature) in (1..).zip(&signed.signatures).skip(already) {
            roots::write_signature(&self.folder, number, signature)?;
        }
        let (of_old, of_new) = (shortfall(old, &signed.signatures), shortfall(new, &signed.signatures));
        if of_old + of_new > 0 {
            let (of_old, file) = (units::count(of_old, "more signature"), shown(&self.folder.join("root.json")));
            console::note(format_args!(
                "root {version} needs {of_old} by the current root keys, and {of_new} by its own"
            ));
            console::note(format_args!(
                "a key's holder runs `ssh-keygen -Y sign -n {} -f KEY {file}`",
                Namespace::Root.as_str()
            ));
            console::note(format_args!("then: {}", command(keys, "sign --signature FILE")));
            return Ok(Status::Incomplete);
        }
        self.chain.extended(signed)?;
        let place = keys.trust_dir().join(version.to_string());
        fs::rename(&self.folder, &place).cannot("create", &place)?;
        durable::sync_parent(&place)?;
        console::note(format_args!(
            "root {version} is in force; the next bundle carries it, as does {}",
            command(keys, "pack --out DIR")
        ));
        Ok(Status::Done)
    }
}
