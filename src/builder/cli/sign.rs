//! `sealift sign`: adds signatures to a release of this store, or co-signs another builder's.

use std::path::{Path, PathBuf};

use super::shared::make_snapshot;
use crate::builder::fetch;
use crate::builder::fetch::Base;
use crate::builder::pipeline::{self, Pinning};
use crate::builder::project::manifest;
use crate::builder::release::keys::{Keys, read_signature, shortfall};
use crate::console::{self, Error, Result, Status, units};
use crate::format::{Digest, Document, Reference, Release, limits};
use crate::os::durable;
use crate::os::file::read_capped;
use crate::store::{Event, Store, Writer};
use crate::trust::{Namespace, Signed, State, TrustError};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).multiple(true).args(["keys", "signature"]))]
pub struct Args {
    /// CHANNEL for its newest release, or CHANNEL.SEQUENCE
    #[arg(value_name = "REF")]
    reference: Reference,

    /// The folder of keys and roots to sign with
    #[arg(long, value_name = "DIR")]
    keys: Option<PathBuf>,

    /// Sign with this OpenSSH key file instead of the folder's; a .pub file means ssh-agent
    #[arg(long, value_name = "FILE", requires = "keys")]
    key: Vec<PathBuf>,

    /// Add a signature that a co-signer handed back
    #[arg(long, value_name = "FILE", num_args = 1..)]
    signature: Vec<PathBuf>,

    /// Co-sign this release file: rebuild it, compare the id, and write a signature beside it
    #[arg(long, value_name = "FILE", requires = "keys", conflicts_with = "signature")]
    release: Option<PathBuf>,

    /// The manifest to rebuild from, with its lock
    #[arg(long, value_name = "MANIFEST", default_value = manifest::DEFAULT_NAME)]
    manifest: PathBuf,

    /// Report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    fetching: fetch::Options,
}

fn journal(writer: &Writer, release: &Release, signed: &Signed) {
    let keys = signed.signatures.iter().map(|signature| signature.signer().fingerprint()).collect();
    writer.journal(&Event::Sign { release: release.name(), keys });
}

fn no_key(keys: &Keys) -> Error {
    Error::bad_input(format!("{} has no release key that could add a signature", keys.private_dir().display()))
        .hint("name one with `--key FILE`; `sealift trust show` lists the trusted ones")
}

fn co_sign(args: &Args, writer: &Writer, keys: &Keys, path: &Path) -> Result<Status> {
    let chain = keys.chain_kept_in(writer)?;
    let bytes = read_capped(path, limits::RELEASE_BYTES)?
        .ok_or_else(|| Error::bad_input(format!("{} does not exist", path.display())))?;
    let release = Release::decode(&bytes).map_err(|cause| Error::from(cause).context(path.display()))?;
    let name = release.name();
    if release.site != chain.site() {
        return Err(TrustError::OtherSite { found: release.site, trusted: chain.site() }.into());
    }
    let project = pipeline::open_project(&args.manifest, writer)?;
    let Reference { channel, sequence } = &args.reference;
    if *channel != name.channel
        || project.channel != name.channel
        || sequence.is_some_and(|sequence| sequence != name.sequence)
    {
        let (asked, built) = (&args.reference, &project.channel);
        return Err(Error::refused(format!(
            "{} is {name}, but {asked} was asked for and the manifest's channel is {built}",
            path.display()
        )));
    }
    // One key must never vouch for two releases of one number.
    let mut ledger = writer.ledger(channel)?;
    ledger.known(&release)?;
    let rebuilt = make_snapshot(writer, &project, args.fetching, Pinning::Locked, None, &Base::default())?;
    if rebuilt != release.snapshot {
        let (theirs, ours) = (release.snapshot.sha256, rebuilt.sha256);
        return Err(Error::refused(format!(
            "{name} has the snapshot {theirs}, but this lock gives {ours}; nothing is signed"
        ))
        .hint("compare the lock file and `sealift --version` with the builder's"));
    }
    let expiry = release.expires.map_or("never expires".into(), |time| format!("expires at {time}"));
    console::note(format_args!(
        "rebuilt {name}: the snapshot {} matches; it was made at {} and {expiry}",
        rebuilt.sha256, release.created
    ));

    let mut signed = Signed { bytes, signatures: Vec::new() };
    keys.sign(&args.key, Namespace::Release, &[&chain.newest().release], &mut signed)?;
    if signed.signatures.is_empty() {
        return Err(no_key(keys));
    }
    ledger.record_built(&release, chain.version(), State::Kept)?.add_signatures(signed.signatures.iter().cloned());
    writer.save_ledger(&ledger)?;
    journal(writer, &release, &signed);
    let mut files = Vec::new();
    for signature in &signed.signatures {
        let file = path.with_file_name(format!("{name}.{}.sig", Digest::of(signature.signer().as_bytes()).short()));
        durable::write(&file, signature.to_string().as_bytes(), durable::ORDINARY)?;
        files.push(file.to_string_lossy().into_owned());
    }
    if args.json {
        console::print_json(&serde_json::json!({ "release": name, "files": files }))
    } else {
        files.iter().try_for_each(console::print)
    }?;
    console::note(format_args!("next: hand that to the builder, for `sealift sign {name} --signature FILE`"));
    Ok(Status::Done)
}

fn add_signatures(args: &Args, writer: &Writer, keys: Option<&Keys>) -> Result<Status> {
    let entry = writer.listed_release(&args.reference)?;
    let (release, name) = (&entry.release, entry.release.name());
    let chain = keys.map_or_else(|| writer.chain(release.site), |keys| keys.chain_kept_in(writer))?;
    if chain.site() != release.site {
        return Err(TrustError::OtherSite { found: release.site, trusted: chain.site() }.into());
    }
    let role = &chain.newest().release;
    let mut signed = entry.signed()?;
    for path in &args.signature {
        signed.signatures.push(read_signature(path, Namespace::Release, &[role], &signed.bytes)?);
    }
    if let Some(keys) = keys {
        // Whoever held the old keys could have put anything among the restored bundles.
        if entry.restored && shortfall(role, &entry.signatures) > 0 {
            return Err(Error::refused(format!(
                "{name} was restored from a bundle whose keys no longer count, not built here"
            ))
            .hint("`sealift build` makes a new release from your own lock"));
        }
        keys.sign(&args.key, Namespace::Release, &[role], &mut signed)?;
        if signed.signatures == entry.signatures && shortfall(role, &signed.signatures) > 0 {
            return Err(no_key(keys));
        }
    }
    let mut ledger = writer.ledger(&release.channel)?;
    ledger.record_built(release, chain.version(), State::Kept)?.add_signatures(signed.signatures.iter().cloned());
    writer.save_ledger(&ledger)?;
    journal(writer, release, &signed);
    let lacking = shortfall(role, &signed.signatures);
    if args.json {
        console::print_json(&serde_json::json!({ "release": name, "signatures_needed": lacking }))?;
    }
    if lacking > 0 {
        console::note(format_args!("{name} needs {}", units::count(lacking, "more signature")));
        return Ok(Status::Incomplete);
    }
    console::note(format_args!("{name} has all its signatures; next: `sealift pack {name} --out DIR`"));
    Ok(Status::Done)
}

pub fn run(args: Args, store: &Store) -> Result<Status> {
    let writer = store.lock()?;
    match (args.keys.clone().map(|dir| Keys { dir }), &args.release) {
        (Some(keys), Some(path)) => co_sign(&args, &writer, &keys, path),
        (keys, _) => add_signatures(&args, &writer, keys.as_ref()),
    }
}
