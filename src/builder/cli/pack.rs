//! `sealift pack`, and the packing that `build` ends with.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Serialize;

use super::shared::shown;
use crate::builder::fetch::Base;
use crate::builder::release::index;
use crate::builder::release::keys::Keys;
use crate::builder::release::outbox::{self, Packed, Staged};
use crate::bundle::{Pack, Sent};
use crate::console::{self, Error, Result, Status, units};
use crate::format::{Digest, FormatError, Reference, Release, ReleaseName, Sequence, limits};
use crate::store::Store;
use crate::trust::{Chain, State, VerifiedRelease};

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

    /// Write only the release's index, from which another builder can write a delta
    #[arg(long, conflicts_with_all = ["since", "part_size", "part", "with_index", "with_trust"])]
    index: bool,

    #[command(flatten)]
    packing: Packing,
}

#[derive(clap::Args)]
pub struct Packing {
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,

    /// Leave out what this release had: an earlier one of the channel, or one of any other. It may be repeated
    #[arg(long, value_name = "[CHANNEL.]SEQUENCE", value_parser = Since::parse)]
    since: Vec<Since>,

    /// Split into files of at most this size, such as 700MB, 25GB or fat32
    #[arg(long, value_name = "SIZE", value_parser = part_size)]
    part_size: Option<u64>,

    /// Write only this one of those files, so that one medium is filled at a time
    #[arg(long, value_name = "N", requires = "part_size")]
    part: Option<NonZeroU32>,

    /// Also write the release's index, from which another builder can write the next delta
    #[arg(long)]
    with_index: bool,

    /// Also write the public `trust` folder there, which a new depot needs
    #[arg(long)]
    with_trust: bool,

    /// Report as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone)]
enum Since {
    Own(Sequence),
    Named(ReleaseName),
}

impl Since {
    fn parse(text: &str) -> Result<Self, FormatError> {
        if text.bytes().all(|b| b.is_ascii_digit()) {
            text.parse().map(Self::Own)
        } else {
            text.parse().map(Self::Named)
        }
    }
}

impl fmt::Display for Since {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own(sequence) => sequence.fmt(f),
            Self::Named(name) => name.fmt(f),
        }
    }
}

fn part_size(text: &str) -> Result<u64, String> {
    if text.eq_ignore_ascii_case("fat32") {
        Ok(FAT32_BYTES)
    } else {
        units::parse_size(text).map(|size| size.min(limits::INTEGER))
    }
}

/// What was written for one release.
#[derive(Serialize)]
pub struct Report {
    release: ReleaseName,
    snapshot: Digest,
    since: Option<Sequence>,
    /// The further releases whose files are left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    other_bases: Vec<ReleaseName>,
    pub files: Vec<Packed>,
    /// How many files the whole has, if only one was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    parts: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<Packed>,
}

impl Report {
    pub fn new(release: &Release, sent: &Sent, files: Vec<Packed>) -> Self {
        let name = release.name();
        let (since, other_bases) = (sent.own_base(&name), sent.other_bases(&name).into_iter().cloned().collect());
        Self { release: name, snapshot: release.snapshot.sha256, since, other_bases, files, parts: None, index: None }
    }

    pub fn print_paths(&self) -> Result<()> {
        self.files.iter().try_for_each(|file| console::print(file.path.display()))
    }

    pub fn note_packed(&self) {
        let size = units::bytes(self.files.iter().map(|file| file.size).sum());
        let mut bases: Vec<_> = self.since.iter().map(|since| format!("release {since}")).collect();
        match self.other_bases.as_slice() {
            few @ ([] | [_] | [_, _]) => bases.extend(few.iter().map(ToString::to_string)),
            many => bases.push(units::count(many.len(), "other release")),
        }
        let needs =
            if bases.is_empty() { String::new() } else { format!(", for a depot that has {}", bases.join(" and ")) };
        let files = units::count(self.files.len(), "file");
        console::note(format_args!("packed {} as {files}, {size}{needs}", self.release));
    }
}

impl Packing {
    /// Adds the releases that `--since` means for this one.
    pub fn add_bases(&self, store: &Store, release: &ReleaseName, sent: &mut Sent) -> Result<()> {
        for since in &self.since {
            let ReleaseName { channel, sequence } = match since {
                Since::Own(sequence) => ReleaseName { channel: release.channel.clone(), sequence: *sequence },
                Since::Named(name) => name.clone(),
            };
            if channel == release.channel && sequence >= release.sequence {
                return Err(Error::bad_input(format!("`--since {since}` must name a release before {release}")).hint(
                    "give the number of the newest release that the depot has, or leave it out to pack everything",
                ));
            }
            let base = store.listed_release(&Reference { channel, sequence: Some(sequence) });
            let base = base
                .map_err(|error| error.hint("`sealift restore` on its index or its bundles brings a release back"))?;
            sent.add_base(&base.release, base.state == State::Kept);
        }
        Ok(())
    }

    /// The files of the bases that this store has only the indexes of.
    pub fn base(store: &Store, sent: &Sent) -> Result<Base> {
        Base::of(store, sent.partial_bases().collect())
    }

    /// Writes what else was asked for, and says what has been written.
    pub fn conclude(
        &self,
        store: &Store,
        chain: &Chain,
        verified: &VerifiedRelease,
        pack: &Pack,
        mut report: Report,
    ) -> Result<Report> {
        report.note_packed();
        report.parts = self.part.map(|_| pack.parts.len());
        if let Some(part) = self.part.filter(|part| (part.get() as usize) < pack.parts.len()) {
            let (name, flags, count) = (&report.release, self.flags(), pack.parts.len());
            console::note(format_args!(
                "that is part {part} of {count}; for the next: `sealift pack {name} {flags} --part {}`",
                part.get() + 1
            ));
        }
        if self.with_index {
            let written = index::write(&self.out, store, chain, verified)?;
            console::note(format_args!("wrote its index, {}, which stays on this side", written.path.display()));
            report.index = Some(written);
        }
        Ok(report)
    }

    pub fn stage(
        &self,
        store: &Store,
        chain: &Chain,
        verified: &VerifiedRelease,
        sent: &Sent,
    ) -> Result<(Pack, Staged)> {
        let pack = Pack::of_release(store, chain, verified, sent, self.part_size)?;
        if let Some(part) = self.part.filter(|part| part.get() as usize > pack.parts.len()) {
            return Err(Error::bad_input(format!(
                "there is no part {part}: it has {}",
                units::count(pack.parts.len(), "part")
            )));
        }
        if self.with_trust {
            Keys { dir: self.out.clone() }.copy_chain(chain)?;
        }
        let staged = outbox::stage(&self.out, store, &pack, self.part, chain, Some(verified.release()))?;
        Ok((pack, staged))
    }

    /// The flags that make the same pack later.
    pub fn flags(&self) -> String {
        let since: String = self.since.iter().map(|since| format!(" --since {since}")).collect();
        let part_size = self.part_size.map(|size| format!(" --part-size {size}")).unwrap_or_default();
        let with_trust = if self.with_trust { " --with-trust" } else { "" };
        format!("--out {}{since}{part_size}{with_trust}", shown(&self.out))
    }

    /// Names the files on stdout.
    pub fn show(&self, report: &Report) -> Result<()> {
        if self.json { console::print_json(report) } else { report.print_paths() }
    }

    pub fn note_next_step(&self) {
        console::note(if self.with_trust {
            "next: carry that folder across, and there run `sealift-depot init --trust DIR/trust` and `sealift-depot import DIR`"
        } else {
            "next: carry or `sealift send` that across, and run `sealift-depot import` on it there"
        });
    }
}

pub fn run(args: Args, store: &Store) -> Result<Status> {
    let writer = store.lock()?;
    let entry = store.listed_release(&args.reference)?;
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
    if args.index {
        let written = index::write(&args.packing.out, store, &chain, &verified)?;
        let report = Report::new(&entry.release, &Sent::default(), vec![written]);
        return args.packing.show(&report).map(|()| Status::Done);
    }
    let mut sent = Sent::default();
    args.packing.add_bases(store, &name, &mut sent)?;
    if entry.state != State::Kept && args.packing.since.is_empty() {
        return Err(Error::bad_input(format!("{name} is not complete in {}", store.dir().display()))
            .hint("give the `--since` that it was built with, or `sealift restore` the bundles that have the rest"));
    }
    let (pack, staged) = args.packing.stage(store, &chain, &verified, &sent)?;
    let report = Report::new(&entry.release, &sent, staged.publish()?);
    args.packing.show(&args.packing.conclude(store, &chain, &verified, &pack, report)?)?;
    args.packing.note_next_step();
    Ok(Status::Done)
}
