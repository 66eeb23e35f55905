//! `sealift trust`: drafts the next root, gathers its signatures, and adds it to the chain.

mod draft;
mod show;

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};

use self::draft::Draft;
use super::shared::{KeysArg, StoreArg};
use crate::builder::release::keys::{Keys, Signer};
use crate::builder::release::outbox;
use crate::bundle::Pack;
use crate::console::{self, Error, Result, Status};
use crate::format::{PublicKey, Role, Root};

#[derive(clap::Args)]
#[command(after_help = "\
Changes gather in a draft of the next root, which counts once `trust sign` has enough root keys.
It then travels in every later bundle.

Example, replacing a stolen release key:
  sealift trust add release --generate release-2 --keys keys
  sealift trust revoke keys/private/release.pub --keys keys
  sealift trust sign --keys keys")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Clone, Copy, ValueEnum)]
enum RoleName {
    /// Signs roots
    Root,
    /// Signs releases
    Release,
}

#[derive(Subcommand)]
enum Action {
    /// Show the fingerprint, the keys, and any draft
    Show {
        #[command(flatten)]
        keys: KeysArg,
        /// Report as JSON
        #[arg(long)]
        json: bool,
    },
    /// Add a key to a role
    Add {
        role: RoleName,
        /// An OpenSSH key file
        #[arg(required_unless_present = "generate")]
        file: Option<PathBuf>,
        /// Make a new key, as private/NAME
        #[arg(long, value_name = "NAME", conflicts_with = "file")]
        generate: Option<String>,
        #[command(flatten)]
        keys: KeysArg,
    },
    /// Retire a key: it signs nothing new, and what depots already serve stays
    Remove(KeyArgs),
    /// Disown a stolen key: depots drop every release that needs its signature
    Revoke(KeyArgs),
    /// Set how many of a role's keys must sign
    Threshold {
        role: RoleName,
        count: u32,
        #[command(flatten)]
        keys: KeysArg,
    },
    /// Sign the draft, and add it to the chain once it has enough signatures
    Sign {
        #[command(flatten)]
        keys: KeysArg,
        /// Sign with this OpenSSH key file instead of the folder's; a .pub file means ssh-agent
        #[arg(long, value_name = "FILE")]
        key: Vec<PathBuf>,
        /// Add a signature that a root key's holder handed back
        #[arg(long, value_name = "FILE", num_args = 1..)]
        signature: Vec<PathBuf>,
    },
    /// Throw the draft away
    Discard(KeysArg),
    /// Write a bundle of the roots alone, to carry a change without a release
    Pack {
        #[command(flatten)]
        keys: KeysArg,
        /// The folder to write to
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

#[derive(clap::Args)]
struct KeyArgs {
    /// An OpenSSH key file, or a fingerprint from `trust show`
    key: String,
    #[command(flatten)]
    keys: KeysArg,
}

impl RoleName {
    fn of(self, root: &mut Root) -> &mut Role {
        match self {
            Self::Root => &mut root.root,
            Self::Release => &mut root.release,
        }
    }
}

/// A key that some root has listed.
fn known_key(text: &str, draft: &Draft) -> Result<PublicKey> {
    let fingerprint =
        if text.starts_with("SHA256:") { text.into() } else { Signer::open(text.as_ref())?.key().fingerprint() };
    let mut listed = draft.chain.roots().chain([&draft.root]).flat_map(Root::keys);
    listed.find(|key| key.fingerprint() == fingerprint).copied().ok_or_else(|| {
        Error::bad_input(format!("no root lists the key {fingerprint}")).hint("`sealift trust show` lists the keys")
    })
}

fn edit(keys: &KeysArg, change: impl FnOnce(&mut Draft, &Keys) -> Result<()>) -> Result<Status> {
    let keys = keys.open();
    let mut draft = Draft::open(&keys)?;
    change(&mut draft, &keys)?;
    draft.save_changes(&keys).map(|()| Status::Done)
}

fn withdraw(KeyArgs { key, keys }: KeyArgs, revoke: bool) -> Result<Status> {
    edit(&keys, |draft, _| {
        let key = known_key(&key, draft)?;
        draft.root.root.keys.remove(&key);
        draft.root.release.keys.remove(&key);
        draft.root.revoked.extend(revoke.then_some(key));
        Ok(())
    })
}

pub fn run(Args { action }: Args, store: &StoreArg) -> Result<Status> {
    match action {
        Action::Show { keys, json } => show::run(&keys.open(), json),
        Action::Add { role, file, generate, keys } => edit(&keys, |draft, keys| {
            let signer =
                file.map_or_else(|| keys.generate(&generate.unwrap_or_default()), |file| Signer::open(&file))?;
            if draft.chain.revoked().contains(&signer.key()) {
                return Err(Error::bad_input(format!("{signer} was revoked, and can never be trusted again")));
            }
            role.of(&mut draft.root).keys.insert(signer.key());
            Ok(())
        }),
        Action::Remove(args) => withdraw(args, false),
        Action::Revoke(args) => withdraw(args, true),
        Action::Threshold { role, count, keys } => edit(&keys, |draft, _| {
            role.of(&mut draft.root).threshold = count;
            Ok(())
        }),
        Action::Sign { keys, key, signature } => Draft::open(&keys.open())?.sign(&keys.open(), &key, &signature),
        Action::Discard(keys) => draft::discard(&keys.open()).map(|()| Status::Done),
        Action::Pack { keys, out } => {
            let writer = store.open()?.lock()?;
            let chain = keys.open().chain_kept_in(&writer)?;
            let files = outbox::stage(&out, &writer, &Pack::of_roots(&chain), None, &chain, None)?.publish()?;
            files.iter().try_for_each(|file| console::print(file.path.display())).map(|()| Status::Done)
        }
    }
}
