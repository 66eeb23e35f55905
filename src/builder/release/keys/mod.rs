//! A keys folder: `private/` has OpenSSH key files, `trust/` the root chain, and `next-root/`
//! a root that is still gathering signatures.

mod signer;

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

pub use signer::Signer;

use crate::builder::project::keys_folder::{PRIVATE, REPOSITORY_KEY, TRUST};
use crate::builder::project::text;
use crate::console::{self, Error, IoContext, Result};
use crate::format::{PublicKey, Role};
use crate::os::durable;
use crate::os::file::read_capped;
use crate::store::{Store, Writer, roots};
use crate::trust::{Chain, Namespace, Signature, Signed};

pub struct Keys {
    pub dir: PathBuf,
}

impl Keys {
    pub fn private_dir(&self) -> PathBuf {
        self.dir.join(PRIVATE)
    }

    pub fn trust_dir(&self) -> PathBuf {
        self.dir.join(TRUST)
    }

    pub fn chain(&self) -> Result<Chain> {
        roots::read_chain(&self.trust_dir())?.ok_or_else(|| {
            Error::bad_input(format!("{} is not a keys folder: it has no trust/1/root.json", self.dir.display()))
                .hint("make one with `sealift keygen --keys DIR`")
        })
    }

    /// The newer of this folder's chain and the one that the store has seen, which it then keeps.
    /// A stale copy of the folder can therefore not bring a removed key back.
    pub fn chain_kept_in(&self, writer: &Writer) -> Result<Chain> {
        let chain = newer(writer, self.chain()?)?;
        writer.save_chain(&chain).map(|()| chain)
    }

    /// Brings `trust/` up to a chain, making it if need be. The roots of other keys are never replaced.
    pub fn copy_chain(&self, chain: &Chain) -> Result<()> {
        let dir = self.trust_dir();
        let present = roots::read_chain(&dir)?;
        let agrees = |present: &Chain| chain.merged(present).is_ok();
        if !present.as_ref().is_none_or(agrees) {
            return Err(Error::bad_input(format!("{} has the roots of other keys", dir.display()))
                .hint("move it away, or choose another `--out`"));
        }
        let mut absent = chain.documents().skip(present.map_or(0, |present| present.version() as usize));
        absent.try_for_each(|(version, root)| roots::write_root(&dir.join(version.to_string()), root))
    }

    /// Makes a key as `private/NAME`, with `NAME.pub` beside it.
    pub fn generate(&self, name: &str) -> Result<Signer> {
        let folder = self.private_dir();
        let path = folder.join(name);
        if name.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b)) {
            return Err(Error::bad_input(format!("`{name}` cannot name a key: use letters, digits, `-` and `_`")));
        }
        if path.symlink_metadata().is_ok() {
            return Err(Error::bad_input(format!("{} already exists, and a key is never overwritten", path.display())));
        }
        fs::create_dir_all(&self.dir)
            .and_then(|()| DirBuilder::new().recursive(true).mode(0o700).create(&folder))
            .cannot("create", &folder)?;
        let mut seed = [0; 32];
        // The kernel never cuts a request of this size short.
        rustix::rand::getrandom(&mut seed, rustix::rand::GetRandomFlags::empty())
            .cannot("get random bytes for", &path)?;
        let mut key = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
        key.set_comment(format!("sealift-{name}"));
        let encoded = key.to_openssh(LineEnding::LF).and_then(|private| Ok((private, key.public_key().to_openssh()?)));
        let (private, public) = encoded.map_err(|cause| Error::failed(format!("cannot encode a key: {cause}")))?;
        durable::write(&folder.join(".gitignore"), b"*\n", durable::ORDINARY)?;
        durable::write(&path, private.as_bytes(), 0o600)?;
        durable::write(&path.with_extension("pub"), format!("{public}\n").as_bytes(), durable::ORDINARY)?;
        Signer::open(&path)
    }

    /// The keys in `private/`. A public key with no private file beside it stands for one in ssh-agent.
    pub fn signers(&self) -> Vec<Signer> {
        let mut paths: Vec<_> =
            fs::read_dir(self.private_dir()).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let is_twin =
            |path: &Path| path.extension().is_some_and(|end| end == "pub") && path.with_extension("").exists();
        let mut signers = Vec::new();
        for path in paths.iter().filter(|path| !is_hidden(path) && !is_twin(path) && !path.ends_with(REPOSITORY_KEY)) {
            match Signer::open(path) {
                Ok(signer) => signers.push(signer),
                Err(error) => console::warn(error),
            }
        }
        signers
    }

    /// Adds the signatures that some roles still lack, with the named key files or else with this folder's.
    pub fn sign(&self, named: &[PathBuf], namespace: Namespace, roles: &[&Role], document: &mut Signed) -> Result<()> {
        let mut signers = if named.is_empty() {
            self.signers()
        } else {
            named.iter().map(|path| Signer::open(path)).collect::<Result<_>>()?
        };
        // Nobody is asked for a passphrase that is not needed.
        signers.sort_by_key(|signer| !signer.is_at_hand());
        for signer in signers {
            let mut own_roles = roles.iter().filter(|role| role.keys.contains(&signer.key())).peekable();
            if own_roles.peek().is_none() && !named.is_empty() {
                return Err(Error::refused(format!("{signer} may not sign this"))
                    .hint("`sealift trust show` lists the keys of each role"));
            }
            let is_new = document.signatures.iter().all(|signature| signature.signer() != signer.key());
            if !is_new || (named.is_empty() && own_roles.all(|role| shortfall(role, &document.signatures) == 0)) {
                continue;
            }
            match signer.sign(namespace, &document.bytes) {
                Ok(signature) => document.signatures.push(signature),
                Err(error) if named.is_empty() => {
                    console::warn(format_args!("{error}: {}", error.details().join("; ")))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn newer(store: &Store, offered: Chain) -> Result<Chain> {
    match store.find_chain(offered.site())? {
        Some(kept) => Ok(kept.merged(&offered)?),
        None => Ok(offered),
    }
}

/// How many more of a role's keys must sign.
pub fn shortfall(role: &Role, signatures: &[Signature]) -> usize {
    let signers: BTreeSet<PublicKey> = signatures.iter().map(Signature::signer).collect();
    (role.threshold as usize).saturating_sub(role.keys.intersection(&signers).count())
}

/// Reads a signature that somebody handed in, and checks that it is a good one by one of these roles' keys.
pub fn read_signature(path: &Path, namespace: Namespace, roles: &[&Role], message: &[u8]) -> Result<Signature> {
    let bytes =
        read_capped(path, 4096)?.ok_or_else(|| Error::bad_input(format!("{} does not exist", path.display())))?;
    let check = || {
        // Mail and Windows change line ends and the encoding.
        let text = text::decode(&bytes).map_err(Error::bad_input)?;
        let signature: Signature = format!("{}\n", text.trim()).parse()?;
        signature.verify(namespace, message)?;
        if !roles.iter().any(|role| role.keys.contains(&signature.signer())) {
            return Err(Error::refused(format!("the key {} may not sign this", signature.signer().fingerprint()))
                .hint("`sealift trust show` lists the keys of each role"));
        }
        Ok(signature)
    };
    check().map_err(|error: Error| error.context(path.display()))
}
