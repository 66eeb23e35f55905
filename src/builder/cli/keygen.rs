//! `sealift keygen`: keys, and the first root.

use std::path::PathBuf;

use super::shared::{KeysArg, shown};
use crate::builder::release::keys::{Keys, Signer};
use crate::console::{self, Error, Result, Status};
use crate::format::{Document, Role, Root};
use crate::store::roots;
use crate::trust::{Chain, Namespace, Signed};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    keys: KeysArg,

    /// An existing OpenSSH key for the root role, in place of a new one; a .pub file means ssh-agent
    #[arg(long, value_name = "FILE")]
    root_key: Option<PathBuf>,

    /// An existing OpenSSH key for the release role, in place of a new one
    #[arg(long, value_name = "FILE")]
    release_key: Option<PathBuf>,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

/// The named key, or else the folder's own. One that an interrupted run left there is used, never replaced.
fn key(keys: &Keys, named: Option<Signer>, name: &str) -> Result<Signer> {
    let own = keys.private_dir().join(name);
    named.map_or_else(|| if own.exists() { Signer::open(&own) } else { keys.generate(name) }, Ok)
}

pub fn run(args: Args) -> Result<Status> {
    let keys = args.keys.open();
    let open = |path: &Option<PathBuf>| path.as_deref().map(Signer::open).transpose();
    let (root_key, release_key) = (open(&args.root_key)?, open(&args.release_key)?);
    if keys.trust_dir().join("1").exists() {
        return Err(Error::bad_input(format!(
            "{} already has a root, and keys are never overwritten",
            keys.dir.display()
        ))
        .hint("`sealift trust` changes the keys of a site; a new site needs a new folder"));
    }
    let (root_key, release_key) = (key(&keys, root_key, "root")?, key(&keys, release_key, "release")?);
    let role = |signer: &Signer| Role { threshold: 1, keys: [signer.key()].into() };
    let bytes =
        Root { version: 1, previous: None, root: role(&root_key), release: role(&release_key), revoked: [].into() }
            .encode()?;
    let signed = Signed { signatures: vec![root_key.sign(Namespace::Root, &bytes)?], bytes };
    let chain = Chain::verify([signed.clone()])?;
    roots::write_root(&keys.trust_dir().join("1"), &signed)?;

    if args.json {
        console::print_json(&serde_json::json!({ "fingerprint": chain.newest_digest(), "site": chain.site() }))?;
    } else {
        console::print(format_args!("fingerprint {}, root 1", chain.newest_digest()))?;
    }
    console::note(format_args!("root key {root_key}: only `sealift trust` needs it, so it can be kept offline"));
    console::note(format_args!("release key {release_key}"));
    if args.release_key.is_some() {
        console::note(format_args!("sign with it by adding `--key {}` to `sealift build`", shown(release_key.path())));
    }
    console::note("give the fingerprint to the depot's operator, by another path than the media");
    console::note(format_args!("next: `sealift build --keys {} --out DIR --with-trust`", shown(&keys.dir)));
    Ok(Status::Done)
}
