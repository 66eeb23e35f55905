//! `sealift pack`, and the packing that `build` ends with.

use std::path::PathBuf;

use serde::Serialize;

use super::shared::shown;
use crate::builder::release::keys::Keys;
use crate::builder::release::outbox::{self, Packed, Staged};
use crate::bundle::Pack;
use crate::console::{self, Error, Result, Status, units};
use crate::format::{Digest, Reference, Release, ReleaseName, Sequence, limits};
use crate::store::Store;
use crate::trust::{Chain, VerifiedRelease};

/// One byte more would not fit a FAT32 file.
const FAT32_BYTES: u64 = (1 << 32) - 1;

#[derive(clap::Args)]
pub struct Args {
    /// CHANNEL for its newest release, or CHANNEL.SEQUENCE
    #[arg(value_name = "REF")]
    reference: Reference,

    /// Carry this keys folder's roots, if they are newer than the store's
    #[arg(long, value_name = "DIR")]
    keys: Option<PathBuf>,

    #[command(flatten)]
    packing: Packing,
}

#[derive(clap::Args)]
pub struct Packing {
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,

    /// Leave out what this earlier release had
    #[arg(long, value_name = "SEQUENCE")]
    since: Option<Sequence>,

    /// Split into files of at most this size, such as 700MB, 25GB or fat32
    #[arg(long, value_name = "SIZE", value_parser = part_size)]
    part_size: Option<u64>,

    /// Also write the public `trust` folder there, which a new depot needs
    #[arg(long)]
    with_trust: bool,

    /// Report as JSON
    #[arg(long)]
    json: bool,
}

fn part_size(text: &str) -> Result<u64, String> {
    if text.eq_ignore_ascii_case("fat32") {
        Ok(FAT32_BYTES)
    } else {
        units::parse_size(text).map(|size| size.min(limits::INTEGER))
    }
}

#[derive(Serialize)]
struct Report<'a> {
    release: ReleaseName,
    snapshot: Digest,
    since: Option<Sequence>,
    files: &'a [Packed],
}

impl Packing {
    /// The release that `--since` names.
    pub fn base(&self, store: &Store, release: &ReleaseName) -> Result<Option<Release>> {
        let Some(since) = self.since else { return Ok(None) };
        if since >= release.sequence {
            return Err(Error::bad_input(format!("`--since {since}` must name a release before {release}"))
                .hint("give the number of the newest release that the depot has, or leave it out to pack everything"));
        }
        let base = store.kept_release(&Reference { channel: release.channel.clone(), sequence: Some(since) });
        base.map(|entry| Some(entry.release))
            .map_err(|error| error.hint("`sealift restore` on its bundles brings a release back"))
    }

    pub fn stage(&self, store: &Store, chain: &Chain, verified: &VerifiedRelease) -> Result<Staged> {
        let base = self.base(store, &verified.release().name())?;
        let pack = Pack::of_release(store, chain, verified, base.as_ref(), self.part_size)?;
        if self.with_trust {
            Keys { dir: self.out.clone() }.copy_chain(chain)?;
        }
        outbox::stage(&self.out, store, &pack, chain, Some(verified.release()))
    }

    /// The flags that make the same pack later.
    pub fn flags(&self) -> String {
        let since = self.since.map(|since| format!(" --since {since}")).unwrap_or_default();
        let part_size = self.part_size.map(|size| format!(" --part-size {size}")).unwrap_or_default();
        let with_trust = if self.with_trust { " --with-trust" } else { "" };
        format!("--out {}{since}{part_size}{with_trust}", shown(&self.out))
    }

    /// Names the files on stdout.
    pub fn report(&self, release: &Release, files: &[Packed]) -> Result<()> {
        if self.json {
            return console::print_json(&Report {
                release: release.name(),
                snapshot: release.snapshot.sha256,
                since: self.since,
                files,
            });
        }
        files.iter().try_for_each(|file| console::print(file.path.display()))
    }

    pub fn report_bundles(&self, release: &Release, files: &[Packed]) -> Result<Status> {
        self.report(release, files)?;
        let size = units::bytes(files.iter().map(|file| file.size).sum());
        let needs = self.since.map(|since| format!(", for a depot that has release {since}")).unwrap_or_default();
        console::note(format_args!(
            "packed {} as {}, {size}{needs}",
            release.name(),
            units::count(files.len(), "file")
        ));
        console::note(if self.with_trust {
            "next: carry that folder across, and there run `sealift-depot init --trust DIR/trust` and `sealift-depot import DIR`"
        } else {
            "next: carry or `sealift send` that across, and run `sealift-depot import` on it there"
        });
        Ok(Status::Done)
    }
}

pub fn run(args: Args, store: &Store) -> Result<Status> {
    let writer = store.lock()?;
    let entry = store.kept_release(&args.reference)?;
    let name = entry.release.name();
    args.keys.map(|dir| Keys { dir }.chain_kept_in(&writer)).transpose()?;
    let chain = store.chain(entry.release.site)?;
    let sign_hint = format!("add signatures with `sealift sign {name} --keys DIR`");
    let verified =
        chain.verify_release(entry.signed()?).map_err(|cause| Error::from(cause).context(&name).hint(&sign_hint))?;
    if let Some(why) = verified.rejection_by_newest_root() {
        // Enough for an older root is not enough, unless the release was made under that root.
        if !entry.is_accepted_by(&chain) {
            return Err(Error::from(why.clone()).context(&name).hint(&sign_hint));
        }
        console::warn(format_args!("{name} can only mend a depot that already has it, since {why}; {sign_hint}"));
    }
    if let Some(expiry) = entry.release.expired(std::time::SystemTime::now().into()) {
        console::warn(format_args!(
            "{name} expired at {expiry}, so no depot will activate it; `sealift build` renews it"
        ));
    }
    let files = args.packing.stage(store, &chain, &verified)?.publish()?;
    args.packing.report_bundles(&entry.release, &files)
}
