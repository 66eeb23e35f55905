//! Gives each row a SHA-256 and a record, asking upstream only for what no input says.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::fs::File;
use std::path::PathBuf;

use md5::Md5;

use super::address::{Address, FileName};
use super::channels::Source;
use super::package::{Package, Pin, Record, Row};
use super::repodata::Upstreams;
use crate::builder::ecosystem::Resolver;
use crate::builder::fetch::Wanted;
use crate::builder::model::{Artifact, Checksum, Missing, PublicUrl, UNDATED, digest_of};
use crate::builder::project::folders::{files_to_carry, files_under};
use crate::builder::toolkit::pin::{self, WrongCopy};
use crate::console::{Error, Result};
use crate::format::{Digest, hex};

/// Where conda and mamba are usually installed, from the home folder.
const ROOTS: [&str; 7] =
    [".local/share/mamba", ".mamba", ".conda", "micromamba", "miniforge3", "miniconda3", "/opt/conda"];

/// Where conda and mamba may have left a download.
pub fn cached(url: &PublicUrl) -> Vec<PathBuf> {
    let named = env::var("CONDA_PKGS_DIRS").unwrap_or_default();
    let named = named.split([',', ':']).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let usual = env::home_dir().into_iter().flat_map(|home| ROOTS.map(|root| home.join(root)));
    let roots = env::var_os("MAMBA_ROOT_PREFIX").map(PathBuf::from).into_iter().chain(usual);
    // Newer versions of mamba keep each channel apart.
    let nested = format!("{}/{}/{}", url.as_url().scheme(), url.host().replace(':', "_"), url.path());
    let folders = named.chain(roots.map(|root| root.join("pkgs")));
    folders.flat_map(|folder| [folder.join(url.file_name()), folder.join(&nested)]).collect()
}

/// Everything that asks for one file.
struct Asked {
    rows: Vec<Row>,
    record: Record,
    sha256: Option<Digest>,
    md5: Option<String>,
    /// Whether an input pins it by MD5 alone. Only its bytes can confirm that: an index may list any two digests together.
    must_check_md5: bool,
}

impl Asked {
    fn new(rows: Vec<Row>) -> Result<Self> {
        let must_check_md5 = rows.iter().any(|row| row.record.text("md5").is_some() && row.record.sha256().is_none());
        let record = Record::Patch(BTreeMap::new());
        let mut asked = Self { rows: Vec::new(), record, sha256: None, md5: None, must_check_md5 };
        for row in &rows {
            asked.learn(&row.record).map_err(|error| error.context("the inputs pin different files"))?;
        }
        Ok(Self { rows, ..asked })
    }

    /// Takes in another record, unless it is of other bytes.
    fn learn(&mut self, record: &Record) -> Result<()> {
        let md5 = record.text("md5").map(str::to_ascii_lowercase);
        let by_sha256 = self.sha256.zip(record.sha256()).map(|(ours, theirs)| (ours.to_string(), theirs.to_string()));
        if let Some((ours, theirs)) = by_sha256.or(self.md5.clone().zip(md5.clone())).filter(|(a, b)| a != b) {
            return Err(Error::refused(format!("{ours} is pinned, but so is {theirs}"))
                .hint("the channel's file has changed, or was tampered with; find out why before you lock it anew"));
        }
        (self.sha256, self.md5) = (self.sha256.or(record.sha256()), self.md5.take().or(md5));
        if record.worth() > self.record.worth() {
            self.record = record.clone();
        }
        Ok(())
    }

    /// An earlier pin of the same bytes keeps its record, unless an input now brings one of its own.
    fn recall(&mut self, (artifact, package): &Pin) {
        let md5_differs = self.md5.as_ref().is_some_and(|ours| package.record.text("md5") != Some(ours));
        if self.sha256.map_or(!md5_differs, |ours| artifact.checksum.sha256() == Some(ours)) {
            self.sha256 = artifact.checksum.sha256();
            self.must_check_md5 &= md5_differs;
            if !self.knows_dependencies() {
                self.record = package.record.clone();
            }
        }
    }

    fn knows_dependencies(&self) -> bool {
        matches!(self.record, Record::Whole(_)) || self.record.fields().contains_key("depends")
    }

    /// A file of this name on this machine. A client's cache mixes channels, so it counts only with an MD5.
    fn local(&self, from: &[PathBuf]) -> Vec<PathBuf> {
        let Row { address, url, .. } = &self.rows[0];
        let named = from.iter().filter(|path| path.ends_with(&address.file)).cloned();
        if self.md5.is_some() { named.chain(cached(url)).collect() } else { named.collect() }
    }

    fn check_md5(&self, file: File) -> Result<()> {
        let Some(pinned) = &self.md5 else { return Ok(()) };
        let found = hex(&digest_of::<Md5>(file).map_err(|cause| Error::failed(format!("cannot read it: {cause}")))?);
        if found != *pinned {
            return Err(Error::refused(format!(
                "it does not match its digest: md5 {pinned} is pinned, but it has {found}"
            ))
            .hint("the channel's file has changed, or was tampered with; find out why before you lock it anew"));
        }
        Ok(())
    }

    fn finish(self, address: Address, sha256: Digest) -> Result<Pin> {
        let Self { rows, mut record, md5, .. } = self;
        let (Record::Whole(fields) | Record::Patch(fields)) = &mut record;
        fields.extend(md5.map(|md5| ("md5".into(), md5.into())));
        let channel = Source::Url(address.channel);
        let purl = FileName::parse(&address.file)?.purl(&channel.usual_name(), &address.subdir)?;
        let artifact = Artifact {
            size: record.size(),
            url: Some(rows[0].url.clone()),
            released: record.built(),
            by: rows.iter().map(|row| row.place.file.to_string()).collect(),
            why: rows.iter().map(|row| row.why.clone()).min().flatten(),
            ..Artifact::new(purl, address.file, Checksum::Sha256(sha256), &rows[0].place)
        };
        let solved = rows.iter().any(|row| row.solved);
        Ok((artifact, Package { channel, subdir: address.subdir, record, solved, path: None }))
    }
}

/// Gathers what the rows and an earlier pin say about one file, and asks its channel's index for the rest.
fn complete(
    address: &Address,
    rows: Vec<Row>,
    earlier: &HashMap<&PublicUrl, &Pin>,
    needs_dates: bool,
    upstreams: &Upstreams<'_>,
    warnings: &mut Vec<String>,
) -> Result<Asked> {
    let mut asked = Asked::new(rows)?;
    if let Some(pin) = earlier.get(&asked.rows[0].url) {
        asked.recall(pin);
    }
    if asked.sha256.is_none() || !asked.knows_dependencies() || (needs_dates && asked.record.built().is_none()) {
        let index = match upstreams.index(&address.channel, &address.subdir) {
            Err(error) if error.is_passing() && needs_dates => return Err(error.context(UNDATED)),
            Err(error) if error.is_passing() && !asked.knows_dependencies() => {
                return Err(error.context("its dependencies are in its channel's index"));
            }
            index => index,
        };
        match index.as_ref().ok().and_then(|index| index.as_ref()?.record(&address.file)) {
            Some(record) => asked.learn(&record).map_err(|error| error.context("its channel lists another file"))?,
            None if asked.knows_dependencies() => {}
            None => warnings.push(format!(
                "some packages from {} are served with the dependencies that they were built with, without \
                 the channel's corrections: {}",
                address.channel,
                index.map_or_else(|error| format!("its index: {error}"), |_| "its index lacks them".into()),
            )),
        }
    }
    Ok(asked)
}

pub fn pin(
    rows: Vec<Row>,
    previous: &[Pin],
    upstreams: &Upstreams<'_>,
    resolver: &mut Resolver<'_>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Pin>> {
    let mut by_address: BTreeMap<Address, Vec<Row>> = BTreeMap::new();
    for row in rows {
        by_address.entry(row.address.clone()).or_default().push(row);
    }
    let earlier: HashMap<_, _> = previous.iter().filter_map(|pin| Some((pin.0.url.as_ref()?, pin))).collect();
    let needs_dates = resolver.project.policy.released_before.is_some();
    let (mut pins, mut unpinned) = (Vec::new(), Vec::new());
    for (address, rows) in by_address {
        let places: Vec<_> = rows.iter().map(|row| row.place.clone()).collect();
        match complete(&address, rows, &earlier, needs_dates, upstreams, warnings) {
            Ok(asked) => match asked.sha256.filter(|_| !asked.must_check_md5) {
                Some(sha256) => pins.push(asked.finish(address, sha256)?),
                None => unpinned.push((address, asked)),
            },
            Err(reason) => resolver.missing.push(Missing::new(address.url(), places, reason)),
        }
    }
    pins.extend(hash(unpinned, upstreams, resolver)?);
    Ok(pins)
}

/// Fetches the files whose SHA-256 nobody states, and those whose MD5 must be checked.
fn hash(unpinned: Vec<(Address, Asked)>, upstreams: &Upstreams<'_>, resolver: &mut Resolver<'_>) -> Result<Vec<Pin>> {
    if unpinned.is_empty() {
        return Ok(Vec::new());
    }
    // A file without any digest is taken as it is, so it must not be a link to some secret.
    let are_checked = unpinned.iter().all(|(_, asked)| asked.md5.is_some());
    let list = |top: &PathBuf| {
        if are_checked { files_under(top) } else { files_to_carry(resolver.project.manifest.dir(), top) }
    };
    let from = resolver.project.from.iter().map(list).collect::<Result<Vec<_>>>()?.concat();
    let outcomes = pin::fetch_checked(
        upstreams.fetcher,
        unpinned,
        |(_, asked)| Wanted {
            checksum: asked.sha256.map(Checksum::Sha256),
            local: asked.local(&from),
            ..Wanted::default()
        },
        |(address, asked)| upstreams.request(&asked.rows[0].url, address).map(Into::into),
        |(_, asked), file| asked.check_md5(file),
        WrongCopy::IsAnotherFile,
    )?;
    let mut pins = Vec::new();
    for ((address, asked), outcome) in outcomes {
        match outcome {
            Ok(blob) => pins.push(asked.finish(address, blob.sha256)?),
            Err(reason) => {
                resolver.missing.push(Missing::new(address.url(), asked.rows.iter().map(|row| &row.place), reason));
            }
        }
    }
    Ok(pins)
}
