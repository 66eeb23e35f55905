//! `sealift restore`: fills a builder's store from bundles, with their releases and their count.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::shared::KeysArg;
use crate::builder::project::HashCache;
use crate::builder::release::index;
use crate::bundle::{Opened, inputs, intake};
use crate::console::{self, Result, Status};
use crate::format::{Channel, Reference, Release, ReleaseName};
use crate::parallel;
use crate::store::{Event, Step, Store, Writer};
use crate::trust::{Chain, Ledger, State};

/// Locks pin larger files by SHA-256, so their other checksums are not worth the reading.
const LARGEST_WITH_OTHER_SUMS: u64 = 512 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Bundles, folders of them, or releases' indexes
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    keys: KeysArg,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

/// Gives the release, unless the file has only roots.
fn take_file(writer: &Writer, chain: &mut Chain, path: &Path) -> Result<Option<Release>> {
    if !index::is_one(path) {
        return take(writer, chain, inputs::open(path, "restoring")?, path);
    }
    let (bundle, notes) = index::open(path)?;
    let release = take(writer, chain, Opened::new(bundle)?, path)?;
    release.as_ref().map(|release| notes.keep(writer, release.snapshot)).transpose()?;
    Ok(release)
}

fn take(writer: &Writer, chain: &mut Chain, opened: Opened<impl Read>, path: &Path) -> Result<Option<Release>> {
    let carried = opened.label().bytes;
    let roots = opened.verify_roots(chain)?;
    *chain = roots.chain().clone();
    writer.save_chain(chain)?;
    let Some((verified, indexes)) = roots.verify_release()? else { return Ok(None) };
    let release = verified.release();
    let key = Ledger::key(&release.channel);
    if let Err(cause) = writer.stored_ledger(key) {
        writer.mend(&writer.damaged_channel(key, cause), &release.channel, true)?;
    }
    let mut ledger = writer.ledger(&release.channel)?;
    let is_kept = ledger.known(release)? == Some(State::Kept);
    let is_new = ledger.get(release.sequence).is_none();
    if let (Some(why), true) = (verified.rejection_by_newest_root(), is_new) {
        console::warn(format_args!("{} can serve as a base, but is not signed again, since {why}", release.name()));
    }
    let taken = intake::take(writer, indexes, carried)?;
    let entry = ledger.record_built(release, verified.root(), if is_kept { State::Kept } else { State::Waiting })?;
    entry.restored |= is_new;
    entry.add_signatures(verified.signed().signatures.iter().cloned());
    writer.save_ledger(&ledger)?;
    let (file, name) = (path.to_string_lossy().into(), Some(release.name()));
    let (site, signers) = (Some(release.site), verified.signer_fingerprints());
    writer.journal(&Event::Import { file, release: name, site, signers, blobs: taken.blobs, bytes: taken.bytes });
    Ok(Some(release.clone()))
}

/// Keeps the waiting releases that are now whole, and sorts a channel's releases into those two kinds.
fn complete_channel(
    writer: &Writer,
    channel: &Channel,
    kept: &mut Vec<ReleaseName>,
    incomplete: &mut Vec<ReleaseName>,
) -> Result<()> {
    let mut ledger = writer.ledger(channel)?;
    let (mut seen, mut packages) = (HashSet::new(), BTreeSet::new());
    for entry in ledger.held().cloned().collect::<Vec<_>>() {
        if entry.state == State::Waiting && !writer.is_whole(entry.release.snapshot)? {
            incomplete.push(entry.release.name());
            continue;
        }
        kept.push(ledger.record_built(&entry.release, 0, State::Kept)?.release.name());
        writer.walk(entry.release.snapshot, &mut seen, |step| {
            if let Step::Route(route) = step {
                packages.extend(route.package.as_ref().map(|_| route.content.blob));
            }
            Ok(())
        })?;
    }
    // So that a lock that pins by SHA-512 or SHA-1 finds these blobs.
    let hash_cache = HashCache::in_store(writer);
    let packages: Vec<_> =
        packages.into_iter().filter(|blob| blob.size <= LARGEST_WITH_OTHER_SUMS && writer.has_blob(*blob)).collect();
    parallel::map(&packages, |blob| hash_cache.scan(&writer.blob_path(blob.sha256), true))
        .into_iter()
        .try_for_each(|scan| scan.map(drop))?;
    writer.save_ledger(&ledger)
}

pub fn run(args: Args, store: &Store) -> Result<Status> {
    let writer = store.lock()?;
    let mut chain = args.keys.open().chain_kept_in(&writer)?;
    let mut status = Status::Done;
    let (mut channels, mut indexed) = (BTreeSet::new(), Vec::new());
    for path in inputs::in_order(inputs::list(&args.paths)?) {
        match take_file(&writer, &mut chain, &path).map_err(|error| error.context(path.display())) {
            Ok(release) => {
                indexed.extend(release.iter().filter(|_| index::is_one(&path)).map(Release::name));
                channels.extend(release.map(|release| release.channel));
            }
            Err(error) => {
                console::report(&error);
                status = status.worst(error.status());
            }
        }
    }
    let (mut kept, mut incomplete) = (Vec::new(), Vec::new());
    channels.iter().try_for_each(|channel| complete_channel(&writer, channel, &mut kept, &mut incomplete))?;
    // With an index, what has all its pages is as complete as it is meant to be.
    let is_base = |name: &mut ReleaseName| {
        let reference = Reference { channel: name.channel.clone(), sequence: Some(name.sequence) };
        indexed.iter().any(|own| own.channel == name.channel) && store.listed_release(&reference).is_ok()
    };
    let bases: Vec<_> = incomplete.extract_if(.., is_base).collect();
    if args.json {
        let mut report = serde_json::json!({ "kept": kept, "incomplete": incomplete });
        if !bases.is_empty() {
            report["bases"] = serde_json::json!(bases);
        }
        console::print_json(&report)?;
    } else {
        kept.iter().try_for_each(|name| console::print(format_args!("{name} is complete")))?;
        bases.iter().try_for_each(|name| console::print(format_args!("{name} can be the base of a delta")))?;
        incomplete.iter().try_for_each(|name| {
            console::print(format_args!("{name} is incomplete: restore its other parts, or its base"))
        })?;
    }
    Ok(if incomplete.is_empty() { status } else { status.worst(Status::Incomplete) })
}
