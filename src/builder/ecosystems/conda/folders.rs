//! `folders`: every package in a channel's tree or a plain folder.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use toml::Spanned;

use super::address::{FileName, is_word};
use super::archive;
use super::channels::Source;
use super::package::{Package, Pin, Record};
use super::repodata::Repodata;
use crate::builder::ecosystem::Resolver;
use crate::builder::model::{Artifact, Checksum, Missing, Place};
use crate::builder::project::Project;
use crate::builder::project::folders::{self, Listing};
use crate::console::{Error, IoContext, Result};
use crate::format::BlobRef;
use crate::parallel;

const INDEX: &str = "repodata.json";

/// One folder that has packages directly in it.
pub struct Folder {
    /// The path from the manifest's folder.
    pub(super) path: PathBuf,
    pub(super) channel: Source,
    pub(super) files: Vec<(String, BlobRef)>,
    /// A channel changes its records without changing its files.
    pub(super) index: Option<BlobRef>,
    pub(super) place: Place,
}

pub fn scan(project: &Project, patterns: &[Spanned<String>]) -> Result<Vec<Folder>> {
    let manifest = &project.manifest;
    let mut scanned = Vec::new();
    for Listing { named, files, place } in folders::list(manifest, patterns)? {
        let mut by_folder: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
        for file in files {
            let name = file.to_string_lossy();
            if name.ends_with(".conda") || name.ends_with(".tar.bz2") {
                by_folder.entry(file.parent().unwrap_or(&named).into()).or_default().push(file);
            }
        }
        if by_folder.is_empty() {
            let error = Error::bad_input(format!("{} holds no .conda or .tar.bz2 file", named.display()));
            return Err(error.context(place).hint("name a channel's tree, or a folder of packages"));
        }
        for (path, files) in by_folder {
            let files =
                folders::hash(project, &files, &place)?.iter().map(|file| (file.name().into(), file.blob)).collect();
            let index = manifest.dir().join(&path).join(INDEX);
            let index = if index.is_file() { Some(project.hash_cache.scan(&index, false)?) } else { None };
            // A folder with an index is a subdir, and its parent is a channel.
            let channel = path.parent().filter(|_| index.is_some()).unwrap_or(&named);
            let channel = Source::Folder(channel.to_string_lossy().into());
            scanned.push(Folder { path, channel, files, index, place: place.clone() });
        }
    }
    Ok(scanned)
}

impl Folder {
    fn pin(&self, file: &str, blob: BlobRef, known: Option<Record>, dir: &Path) -> Result<Pin> {
        let (name, path) = (FileName::parse(file)?, self.path.join(file));
        let open = || archive::index(File::open(dir.join(&path)).cannot_use("read", &path)?, &name).map(Record::Whole);
        let record = known.map_or_else(open, Ok)?;
        let own_folder = self.index.and(self.path.file_name()).and_then(|name| name.to_str());
        let subdir = own_folder.or(record.text("subdir")).filter(|subdir| is_word(subdir)).ok_or_else(|| {
            Error::bad_input("it does not say which platform it is for").hint("put it in an indexed channel's tree")
        })?;
        let purl = name.purl(&self.channel.usual_name(), subdir)?;
        let artifact = Artifact { released: record.built(), ..Artifact::of_blob(purl, file, blob, &self.place) };
        let (channel, path) = (self.channel.clone(), Some(path.to_string_lossy().into()));
        Ok((artifact, Package { channel, subdir: subdir.into(), record, solved: false, path }))
    }
}

pub fn packages(folders: &[Folder], previous: &[Pin], resolver: &mut Resolver<'_>) -> Vec<Pin> {
    let earlier = previous.iter().filter(|(_, package)| package.path.is_some());
    let earlier: HashMap<_, _> = earlier.map(|(it, package)| ((&it.name, it.checksum), &package.record)).collect();
    let dir = resolver.project.manifest.dir();
    let mut pins = Vec::new();
    for folder in folders {
        let mut fault = |file, reason| {
            resolver.missing.push(Missing::new(folder.path.join(file).display(), [&folder.place], reason));
        };
        let path = dir.join(&folder.path).join(INDEX);
        let index = folder.index.map(|_| Repodata::parse(&fs::read(&path).cannot_use("read", &path)?)).transpose();
        let index = match index {
            Ok(index) => index.unwrap_or_default(),
            Err(reason) => {
                fault(INDEX, reason);
                Repodata::default()
            }
        };
        let read = parallel::map(&folder.files, |(file, blob)| {
            let listed = index.record(file).filter(|record| record.sha256().is_none_or(|it| it == blob.sha256));
            let earlier = || earlier.get(&(file, Checksum::Sha256(blob.sha256))).map(|record| (*record).clone());
            folder.pin(file, *blob, listed.or_else(earlier), dir)
        });
        for ((file, _), pin) in folder.files.iter().zip(read) {
            match pin {
                Ok(pin) => pins.push(pin),
                Err(reason) => fault(file, reason),
            }
        }
    }
    pins
}
