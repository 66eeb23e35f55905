//! One key that can sign: here, or through `ssh-keygen` for an encrypted file or ssh-agent.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use ssh_key::{HashAlg, PrivateKey};

use crate::builder::project::InputFile;
use crate::builder::toolkit::tool;
use crate::console::{Error, IoContext, Result};
use crate::format::PublicKey;
use crate::trust::{Namespace, Signature};

pub struct Signer {
    path: PathBuf,
    key: PublicKey,
    /// Absent when the file is encrypted, or holds only the public half.
    secret: Option<PrivateKey>,
}

impl Signer {
    /// Opens an OpenSSH private or public key file.
    pub fn open(path: &Path) -> Result<Self> {
        let file = InputFile::named(path);
        let text = file.read()?;
        let fault = |cause: &dyn fmt::Display| {
            file.error(None, format!("not a usable OpenSSH Ed25519 key: {cause}"))
                .hint("`ssh-keygen -t ed25519` makes one")
        };
        if !text.contains("PRIVATE KEY") {
            return Ok(Self {
                path: path.into(),
                key: text.trim().parse().map_err(|cause| fault(&cause))?,
                secret: None,
            });
        }
        let private = PrivateKey::from_openssh(format!("{}\n", text.trim())).map_err(|cause| fault(&cause))?;
        let key = PublicKey::from_ssh(private.public_key().key_data()).map_err(|cause| fault(&cause))?;
        Ok(Self { path: path.into(), key, secret: (!private.is_encrypted()).then_some(private) })
    }

    pub fn key(&self) -> PublicKey {
        self.key
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it signs without a passphrase or an agent.
    pub fn is_at_hand(&self) -> bool {
        self.secret.is_some()
    }

    pub fn sign(&self, namespace: Namespace, message: &[u8]) -> Result<Signature> {
        let signature: Signature = match &self.secret {
            Some(secret) => secret
                .sign(namespace.as_str(), HashAlg::Sha512, message)
                .map_err(|cause| Error::failed(format!("cannot sign with {self}: {cause}")))?
                .try_into()?,
            None => self.ask_ssh_keygen(namespace, message)?,
        };
        signature.verify(namespace, message)?;
        if signature.signer() != self.key {
            return Err(Error::failed(format!("another key signed in place of {self}")));
        }
        Ok(signature)
    }

    fn ask_ssh_keygen(&self, namespace: Namespace, message: &[u8]) -> Result<Signature> {
        let scratch = tool::scratch()?;
        let document = scratch.path().join("document");
        fs::write(&document, message).cannot("write", &document)?;
        let mut command = Command::new("ssh-keygen");
        command.args(["-q", "-Y", "sign", "-n", namespace.as_str(), "-f"]).arg(&self.path).arg(&document);
        tool::run_with_terminal(&mut command, &format!("sign with {self}")).map_err(|error| {
            error.hint("load the key with `ssh-add`, or run this on a terminal to type its passphrase")
        })?;
        let signature = document.with_extension("sig");
        Ok(Signature::parse(&fs::read(&signature).cannot("read", &signature)?)?)
    }
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.path.display(), self.key.fingerprint())
    }
}
