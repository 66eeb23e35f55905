//! `folders`: every .deb file in a mirror's tree or a plain folder.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::Command;

use deb822_fast::{Deb822, Paragraph};
use toml::Spanned;

use super::os;
use super::package::{self, Package, Pin, blob_of};
use crate::builder::ecosystem::Resolver;
use crate::builder::model::{Missing, Place};
use crate::builder::project::folders::{self, Listing};
use crate::builder::project::{InputFile, Project};
use crate::builder::toolkit::archive::{self, Compression};
use crate::builder::toolkit::tool;
use crate::console::{Error, IoContext, Result, units};
use crate::format::{BlobRef, Digest};
use crate::parallel;

/// Several times the largest archive's `Packages`, unpacked.
pub const INDEX_BYTES: u64 = 256 << 20;

pub struct Folder {
    /// The package files, by path from the manifest's folder.
    pub(super) debs: Vec<(String, BlobRef)>,
    pub(super) place: Place,
    /// What else is there, among which may be indexes.
    pub(super) others: Vec<PathBuf>,
}

pub fn scan(project: &Project, patterns: &[Spanned<String>]) -> Result<Vec<Folder>> {
    let dir = project.manifest.dir();
    let scan = |Listing { named, files, place }| {
        let (debs, others): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|path| path.extension().is_some_and(|end| end == "deb"));
        if debs.is_empty() {
            let error = Error::bad_input(format!("{} holds no .deb file", named.display())).context(place);
            return Err(error.hint("`apt-get download NAME`, run in a folder, fills it"));
        }
        let debs = folders::hash(project, &debs, &place)?.into_iter().map(|file| (file.path, file.blob)).collect();
        Ok(Folder { debs, place, others: others.iter().map(|path| dir.join(path)).collect() })
    };
    folders::list(&project.manifest, patterns)?.into_iter().map(scan).collect()
}

impl Folder {
    fn named<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a PathBuf> {
        self.others.iter().filter(|path| names.iter().any(|name| path.ends_with(name)))
    }

    /// A field of its `Release`.
    fn field(&self, start: &str) -> Option<String> {
        let find = |text: String| text.lines().find_map(|line| line.strip_prefix(start)).map(String::from);
        self.named(&["Release", "InRelease"]).find_map(|path| find(InputFile::named(path).read().ok()?))
    }

    /// What the folder's own indexes say, which spares opening each file and has the archive's overrides.
    fn indexed(&self) -> Result<HashMap<Digest, Package>> {
        let mut indexed = HashMap::new();
        for path in self.named(&["Packages", "Packages.gz"]) {
            let file = File::open(path).cannot_use("read", path)?;
            let compression = if path.ends_with("Packages") { Compression::None } else { Compression::Gzip };
            let text = archive::unpack(file, compression, INDEX_BYTES).cannot("read", path)?;
            // A file that a damaged index leaves out is opened instead.
            let paragraphs = Deb822::iter_paragraphs_from_reader(BufReader::new(text)).map_while(Result::ok);
            indexed.extend(paragraphs.filter_map(|one| Some((blob_of(&one)?.sha256, Package::of(&one).ok()?))));
        }
        Ok(indexed)
    }
}

pub fn open(path: &Path) -> Result<Package> {
    let mut dpkg = Command::new("dpkg-deb");
    let control = tool::run(dpkg.args(["--field", "--"]).arg(path), "read a .deb file that no index lists")?;
    let paragraph: Paragraph = String::from_utf8_lossy(&control)
        .parse()
        .map_err(|cause| Error::bad_input(format!("its control file is malformed: {cause}")))?;
    Package::of(&paragraph)
}

pub fn packages(
    folders: &[Folder],
    previous: &[Pin],
    resolver: &mut Resolver<'_>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Pin>> {
    let earlier = previous.iter().filter(|(_, package)| package.path.is_some());
    let earlier: HashMap<_, _> = earlier.map(|(artifact, package)| (artifact.checksum.sha256(), package)).collect();
    let dir = resolver.project.manifest.dir();
    let mut pins = Vec::new();
    for folder in folders {
        let (vendor, indexed) = (folder.field("Origin:"), folder.indexed()?);
        let release =
            folder.field("Version:").and_then(|version| os::release(&package::vendor(vendor.as_deref()), &version));
        let present: HashSet<_> = folder.debs.iter().map(|(_, blob)| blob.sha256).collect();
        let absent = indexed.iter().filter(|(digest, _)| !present.contains(digest));
        let absent: BTreeSet<_> = absent.map(|(_, package)| package.file_name()).collect();
        warnings.extend(absent.first().map(|first| {
            format!(
                "apt: a folder in {} lacks {} that its index lists, such as {first}; what depends on those may not install",
                folder.place.file,
                units::count(absent.len(), "file")
            )
        }));
        let read = parallel::map(&folder.debs, |(path, blob)| {
            let known = indexed.get(&blob.sha256).or(earlier.get(&Some(blob.sha256)).copied());
            let package = known.cloned().map_or_else(|| open(&dir.join(path)), Ok)?;
            let name = path.rsplit('/').next().unwrap_or(path);
            let artifact = package.artifact(vendor.as_deref(), name, *blob, &folder.place)?;
            Ok((artifact, Package { path: Some(path.clone()), release: release.clone(), ..package }))
        });
        for ((path, _), pin) in folder.debs.iter().zip(read) {
            match pin {
                Ok(pin) => pins.push(pin),
                Err(reason) => resolver.missing.push(Missing::new(path, [&folder.place], reason)),
            }
        }
    }
    Ok(pins)
}
