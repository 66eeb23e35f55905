//! Gives each row a SHA-256 and a record, asking upstream only for what no input says.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};

use md5::{Digest as _, Md5};

use super::address::{Address, FileName};
use super::channels::Source;
use super::package::{Package, Pin, Record, Row};
use super::repodata::Upstreams;
use crate::builder::ecosystem::Resolver;
use crate::builder::fetch::{Wanted, files_to_carry, files_under};
use crate::builder::model::{Artifact, Checksum, Missing, PublicUrl, Summer};
use crate::console::{Error, IoContext, Result};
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

fn md5_of(path: &Path) -> Result<String> {
    let mut md5 = Md5::new();
    let update = |chunk: &[u8]| {
        md5.update(chunk);
        Ok(())
    };
    File::open(path).and_then(|file| Summer::default().read_all(file, update)).cannot("read", path)?;
    Ok(hex(&md5.finalize()))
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
        match &self.md5 {
            Some(md5) => named.chain(cached(url)).filter(|path| md5_of(path).is_ok_and(|it| it == *md5)).collect(),
            None => named.collect(),
        }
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

pub fn pin(
    rows: Vec<Row>,
    previous: &[Pin],
    upstreams: &Upstreams<'_>,
    resolver: &mut Resolver<'_>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Pin>> {
    let mut by_address: BTreeMap<Address, Vec<Row>> = BTreeMap::new();
    rows.into_iter().for_each(|row| by_address.entry(row.address.clone()).or_default().push(row));
    let earlier: HashMap<_, _> = previous.iter().filter_map(|pin| Some((pin.0.url.as_ref()?, pin))).collect();
    let needs_dates = resolver.project.policy.released_before.is_some();
    let (mut pins, mut unpinned) = (Vec::new(), Vec::new());
    for (address, rows) in by_address {
        let places: Vec<_> = rows.iter().map(|row| row.place.clone()).collect();
        let complete = Asked::new(rows).and_then(|mut asked| {
            earlier.get(&asked.rows[0].url).into_iter().for_each(|pin| asked.recall(pin));
            if asked.sha256.is_none() || !asked.knows_dependencies() || (needs_dates && asked.record.built().is_none())
            {
                let index = upstreams.index(&address.channel, &address.subdir);
                match index.as_ref().ok().and_then(|index| index.as_ref()?.record(&address.file)) {
                    Some(record) => asked.learn(&record).map_err(|it| it.context("its channel lists another file"))?,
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
        });
        match complete {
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
    let want = |asked: &Asked| Wanted {
        checksum: asked.sha256.map(Checksum::Sha256),
        local: asked.local(&from),
        ..Wanted::default()
    };
    let wanted: Vec<_> = unpinned.iter().map(|(_, asked)| want(asked)).collect();
    let fetcher = upstreams.fetcher;
    let obtained = fetcher.obtain(&wanted, |index| {
        let (address, asked) = &unpinned[index];
        upstreams.request(&asked.rows[0].url, address)
    })?;
    let mut pins = Vec::new();
    for ((address, asked), outcome) in unpinned.into_iter().zip(obtained) {
        let checked = outcome.and_then(|blob| match (&asked.md5, md5_of(&fetcher.writer.blob_path(blob.sha256))?) {
            (Some(pinned), found) if *pinned != found => {
                Err(Error::refused(format!("it does not match its digest: md5 {pinned} is pinned, but it has {found}"))
                    .hint("the channel's file has changed, or was tampered with; find out why before you lock it anew"))
            }
            _ => Ok(blob.sha256),
        });
        match checked {
            Ok(sha256) => pins.push(asked.finish(address, sha256)?),
            Err(reason) => {
                resolver.missing.push(Missing::new(address.url(), asked.rows.iter().map(|row| &row.place), reason));
            }
        }
    }
    Ok(pins)
}
