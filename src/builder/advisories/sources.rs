//! `[advisories] from`: each source is pinned as one zip. A folder's records are put in one.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::record::is_record_name;
use crate::builder::fetch::{Fetcher, Wanted};
use crate::builder::model::fingerprint::{Fingerprint, Json};
use crate::builder::model::{Checksum, Place, PublicUrl};
use crate::builder::project::folders::{self, Listing, LocalFile};
use crate::builder::project::{ADVISORIES, InputFile, Project};
use crate::builder::toolkit::pin;
use crate::console::{Error, Result};
use crate::format::{BlobRef, Digest};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    from: Spanned<Vec<Spanned<String>>>,
}

pub struct Sources(Vec<Source>);

struct Source {
    name: String,
    place: Place,
    origin: Origin,
}

enum Origin {
    Url(PublicUrl),
    Zip(BlobRef),
    Records(Vec<LocalFile>),
}

/// A source, as the lock has it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub name: String,
    /// The digest of its address or its files.
    input: Digest,
    pub blob: BlobRef,
}

fn in_folder(Listing { named, files, place }: Listing, project: &Project) -> Result<Vec<Source>> {
    let is_zip = |path: &PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("zip"));
    let is_record = |path: &PathBuf| is_record_name(&path.strip_prefix(&named).unwrap_or(path).to_string_lossy());
    // A file that is named by itself is a zip unless it is a record.
    let (zips, others): (Vec<_>, Vec<_>) = files.into_iter().partition(|path| match *path == named {
        true => path.extension().is_none_or(|end| !end.eq_ignore_ascii_case("json")),
        false => is_zip(path),
    });
    let records = Vec::from_iter(others.into_iter().filter(|path| *path == named || is_record(path)));
    let source = |name: String, origin| Source { name, place: place.clone(), origin };
    let zips = folders::hash(project, &zips, &place)?.into_iter();
    let mut sources = Vec::from_iter(zips.map(|LocalFile { path, blob }| source(path, Origin::Zip(blob))));
    if !records.is_empty() {
        let records = Origin::Records(folders::hash(project, &records, &place)?);
        sources.push(source(named.to_string_lossy().into(), records));
    }
    if sources.is_empty() {
        return Err(Error::bad_input(format!("{} has no .zip and no .json file", named.display()))
            .context(place)
            .hint("records must be in OSV's JSON; YAML is not read"));
    }
    Ok(sources)
}

/// Nothing is compressed and no time is written, so the same records always give the same bytes.
fn write_zip(records: &[LocalFile], dir: &Path, file: File) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| Error::failed(format!("cannot put the advisories in a zip: {cause}"));
    let mut zip = ZipWriter::new(BufWriter::new(file));
    for (number, record) in records.iter().enumerate() {
        let text = InputFile::new(dir.join(&record.path), record.path.as_ref()).read()?;
        let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
        zip.start_file(format!("{number}/{}", record.name()), options).map_err(|cause| failed(&cause))?;
        zip.write_all(text.as_bytes()).map_err(|cause| failed(&cause))?;
    }
    zip.finish().map_err(|cause| failed(&cause))?.flush().map_err(|cause| failed(&cause))
}

impl Source {
    fn input(&self) -> Digest {
        let origin = match &self.origin {
            Origin::Url(url) => url.fingerprint(),
            Origin::Zip(blob) => blob.fingerprint(),
            Origin::Records(files) => Json::list(files.iter().map(|file| (&file.path, file.blob))),
        };
        Digest::of(Json::case(&self.name, origin).as_str().as_bytes())
    }

    /// Gets it into the store.
    fn fetch(&self, pinned: Option<BlobRef>, project: &Project, fetcher: &Fetcher<'_>) -> Result<BlobRef> {
        let wanted = |blob: Option<BlobRef>| Wanted {
            checksum: blob.map(|blob| Checksum::Sha256(blob.sha256)),
            size: blob.map(|blob| blob.size),
            ..Wanted::default()
        };
        let (dir, in_store) = (project.manifest.dir(), pinned.and_then(|blob| fetcher.blobs().find(blob.sha256)));
        match (&self.origin, in_store) {
            (_, Some(blob)) => Ok(blob),
            (Origin::Url(url), None) => pin::fetch_one(fetcher, wanted(pinned), &url.into())?.map_err(|error| match pinned {
                Some(_) => error.hint("`--upgrade-advisories` pins today's, and `sealift restore` takes the pinned ones from a bundle"),
                None => error,
            }),
            (Origin::Zip(blob), None) => {
                let wanted = Wanted { local: vec![dir.join(&self.name)], ..wanted(Some(*blob)) };
                let changed = || Error::failed("it changed while it was read");
                fetcher.obtain(&[wanted], |_| Err(changed()))?.pop().unwrap_or_else(|| Err(changed()))
            }
            (Origin::Records(records), None) => match fetcher.keep_written(|file| write_zip(records, dir, file))? {
                blob if pinned.is_none_or(|pinned| pinned == blob) => Ok(blob),
                _ => Err(Error::failed("its records no longer give the zip that is pinned").hint("use `--upgrade-advisories`")),
            },
        }
    }
}

impl Sources {
    /// `None` if the manifest has no such section.
    pub fn read(project: &Project) -> Result<Option<Self>> {
        let Some(Section { from }) = project.manifest.get(ADVISORIES)? else { return Ok(None) };
        if from.get_ref().is_empty() {
            return Err(project
                .manifest
                .error_at(&from, "`from` is empty")
                .hint("name a zip or a folder of OSV records"));
        }
        let mut sources = Vec::new();
        for entry in from.get_ref() {
            if entry.get_ref().contains("://") {
                let (url, place) = (project.url(entry)?, project.manifest.place(entry));
                sources.push(Source { name: url.to_string(), place, origin: Origin::Url(url) });
                continue;
            }
            for listing in folders::list(&project.manifest, std::slice::from_ref(entry))? {
                sources.extend(in_folder(listing, project)?);
            }
        }
        let mut names = BTreeSet::new();
        sources.retain(|source| names.insert(source.name.clone()));
        Ok(Some(Self(sources)))
    }

    /// The digest by which their part of the lock goes stale.
    pub fn input(&self) -> Digest {
        Digest::of(Json::list(self.0.iter().map(Source::input)).as_str().as_bytes())
    }

    /// Gets each into the store, as it was pinned if it has not changed.
    pub fn pin(&self, earlier: &[Pin], project: &Project, fetcher: &Fetcher<'_>) -> Result<Vec<Pin>> {
        let pin = |source: &Source| {
            let (name, input) = (source.name.clone(), source.input());
            let pinned = earlier.iter().find(|pin| pin.input == input).map(|pin| pin.blob);
            let blob =
                source.fetch(pinned, project, fetcher).map_err(|error| error.context(&name).context(&source.place))?;
            Ok(Pin { name, input, blob })
        };
        self.0.iter().map(pin).collect()
    }
}
